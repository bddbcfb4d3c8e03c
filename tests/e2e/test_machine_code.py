"""What the compiled code of the GPU's hot kernels has to keep."""

import pytest

from disassembly import Loop, architectures_of, hot_loop, read_kernels
from machine_code import HOT_KERNELS, occupancy, read_launches, short_name
from server import PROGRAM

MODULE = PROGRAM.with_name("libtroupe_gpu.so")
LAUNCH_SHAPES = PROGRAM.with_name("launch_shapes")

# The blocks on a multiprocessor of each of these, by the cases of bench/launch_shapes.cpp.
ARCHITECTURES = (80, 90)
LEAST_BLOCKS = {
    "batch 1": (3, 4),
    "batch 16": (2, 3),
    "batch 32": (2, 3),
    "batch 64": (2, 3),
    "batch 512": (2, 2),
    "batch 1, Q4_K": (4, 4),
    "batch 1, Q8_0": (2, 3),
    **{f"batch {rows}, Q4_K": (2, 3 if rows <= 32 else 2) for rows in (16, 32, 64, 512)},
    **{f"batch {rows}, Q8_0": (2, 2) for rows in (16, 32, 64, 512)},
    "head 64, 16 bits": (3, 3),
    "head 64, 8 bits": (2, 2),
    **{f"head {size}, {bits} bits": (1, 2) for size in (128, 256, 576) for bits in (8, 16)},
    "rank 64": (3, 3),
}
# Attention looks up the four pages of a tile, and the last place that each of two queries sees.
MOST_NARROW_LOADS = {"tiled_attention": 6}


@pytest.fixture(scope="module")
def architecture():
    if not MODULE.exists():
        pytest.skip("this build has no GPU module")
    present = architectures_of(MODULE)
    return 90 if 90 in present else present[0]


@pytest.fixture(scope="module")
def kernels(architecture):
    return read_kernels(MODULE, architecture, HOT_KERNELS)


@pytest.fixture(params=HOT_KERNELS)
def name(request):
    return request.param


@pytest.fixture
def instances(kernels, name):
    found = [kernel for kernel in kernels if short_name(kernel).startswith(f"{name}<")]
    assert found
    return found


def test_a_hot_loop_has_tensor_cores_and_wide_loads_and_no_local_memory(name, instances):
    is_adapters = name in ("tiled_shrink", "tiled_expand")
    for kernel in instances:
        loop = kernel.loop
        assert kernel.stack_bytes == kernel.local_bytes == 0, kernel
        assert loop.hmma > 0, kernel
        assert (loop.wide_loads if is_adapters else loop.wide_copies) > 0, kernel
        assert loop.ldsm > 0 or is_adapters or name == "packed_product", kernel
        assert loop.narrow_loads <= MOST_NARROW_LOADS.get(name, 0), kernel
        assert loop.partial_loads == 0 or name == "tiled_attention", kernel


@pytest.fixture(scope="module")
def launches(architecture):
    if architecture not in ARCHITECTURES or not LAUNCH_SHAPES.exists():
        pytest.skip("occupancy is checked for sm_80 or sm_90, and needs the CUDA emulator")
    return read_launches(LAUNCH_SHAPES)


def test_a_multiprocessor_holds_enough_blocks(architecture, instances, launches):
    for kernel in instances:
        assert launches.get(kernel.signature), f"no case launches {short_name(kernel)}"
        for launch in launches[kernel.signature]:
            room = occupancy(architecture, kernel, launch)
            least = LEAST_BLOCKS[launch.case][ARCHITECTURES.index(architecture)]
            assert room.blocks >= least, f"{short_name(kernel)}, {launch}: {room}"


@pytest.mark.parametrize(
    ("load", "ending", "counts"),
    [
        ("LDGSTS.E.BYPASS.128", "@!P1 BRA P2, 0x10", {"wide_copies": 1}),
        ("LDGSTS.E.64", "@P1 BRA 0x10", {"narrow_loads": 1}),
        ("@P0 LD.E.U16", "BRA 0x10", {"narrow_loads": 1}),
        ("LDG.E.128.CONSTANT", "BRA 0x10", {"wide_loads": 1}),
        ("LDG.E.64.STRONG.GPU", "BRA 0x10", {"partial_loads": 1}),
        ("LDS.128", "BRA 0x10", None),
        ("LDGSTS.E.BYPASS.128", "BRA 0x70", None),
    ],
)
def test_only_what_stands_in_the_hot_loop_counts(load, ending, counts):
    inner = ["LDSM.16.M88.4", "HMMA.16816.F32", "@P3 BRA 0x30"]
    lines = ["LDG.E", load, "LDGDEPBAR", *inner, ending, "HMMA.16816.F32"]
    listing = "\n".join(f"/*{16 * index:04x}*/  {line} ;" for index, line in enumerate(lines))
    assert hot_loop(listing) == (Loop(6, hmma=1, ldsm=1, **counts) if counts else Loop())
