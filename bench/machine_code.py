"""Prints what the compiled code tells of the speed of the hot GPU kernels. It needs no GPU."""

import argparse
import re
from collections import defaultdict
from dataclasses import astuple, dataclass
from pathlib import Path

from disassembly import Kernel, architectures_of, output_of, read_kernels

BUILD = Path(__file__).resolve().parents[1] / "build/release"
HOT_KERNELS = (
    "tiled_product",
    "grouped_product",
    "packed_product",
    "tiled_attention",
    "tiled_shrink",
    "tiled_expand",
)
# KiB of shared memory, and resident warps.
MULTIPROCESSORS = {80: (164, 64), 87: (164, 48), 90: (228, 64), 100: (228, 64), 103: (228, 64)}
SMALLEST_MULTIPROCESSOR = (100, 48)
HEADINGS = (
    *("kernel", "launch", "registers", "stack", "local", "shared", "blocks", "by registers"),
    *("loop", "HMMA", "LDSM", "LDGSTS.128", "LDG.128", "narrower", "partials"),
)


@dataclass(frozen=True)
class Launch:
    case: str
    threads: int
    shared_bytes: int


@dataclass(frozen=True)
class Occupancy:
    """The blocks that a multiprocessor has room for."""

    by_registers: int
    by_shared_memory: int
    by_warps: int

    @property
    def blocks(self) -> int:
        return min(self.by_registers, self.by_shared_memory, self.by_warps)


def divide_up(number: int, divisor: int) -> int:
    return -(-number // divisor)


def occupancy(architecture: int, kernel: Kernel, launch: Launch) -> Occupancy:
    shared_kib, most_warps = MULTIPROCESSORS.get(architecture, SMALLEST_MULTIPROCESSOR)
    warps = divide_up(launch.threads, 32)
    # Each of four schedulers has 16,384 registers, and a warp takes them 256 at a time.
    resident_warps = 4 * (64 // divide_up(kernel.registers, 8))
    # CUDA keeps 1 KiB for each block, which from sm_90 on is listed as the kernel's own.
    shared_bytes = launch.shared_bytes + max(kernel.static_shared_bytes, 1024)
    return Occupancy(
        by_registers=resident_warps // warps,
        by_shared_memory=shared_kib * 8 // divide_up(shared_bytes, 128),
        by_warps=most_warps // warps,
    )


def read_launches(program: Path) -> dict[str, list[Launch]]:
    """By the kernel's signature, as `launch_shapes.cpp` prints them."""
    symbols = re.findall(r"^(\w+) [tTW] (.+)$", output_of("nm", "--demangle", program), re.M)
    [origin] = [int(address, 16) for address, name in symbols if name == "cudaGetDeviceCount"]
    at_distance = defaultdict(list)
    for line in output_of(program.resolve()).splitlines():
        distance, threads, shared_bytes, case = line.split("\t")
        at_distance[int(distance)].append(Launch(case, int(threads), int(shared_bytes)))
    return {name: at_distance.get(int(address, 16) - origin, []) for address, name in symbols}


def short_name(kernel: Kernel) -> str:
    name = re.sub(r"(\w+|\(anonymous namespace\))::|^void | ", "", kernel.signature)
    name = name.rpartition("(")[0]
    return name.replace("(number_type)1", "f16").replace("(number_type)2", "bf16")


def rows_of(architecture: int, kernel: Kernel, launches: list[Launch]) -> list[tuple[object, ...]]:
    name, loop = short_name(kernel), astuple(kernel.loop)
    own = (kernel.registers, kernel.stack_bytes, kernel.local_bytes)
    rows: list[tuple[object, ...]] = []
    for launch in launches:
        room = occupancy(architecture, kernel, launch)
        rows.append(
            (name, launch.case, *own, launch.shared_bytes, room.blocks, room.by_registers, *loop)
        )
    return rows or [(name, "none", *own, "", "", "", *loop)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--module", type=Path, default=BUILD / "libtroupe_gpu.so")
    parser.add_argument("--launch-shapes", type=Path, default=BUILD / "launch_shapes")
    parser.add_argument("--architecture", type=int, help="such as 90; by default, all")
    args = parser.parse_args()
    for path in (args.module, args.launch_shapes):
        if not path.exists():
            parser.error(f"{path} is missing; scripts/test builds it if there is a CUDA toolkit")
    present = architectures_of(args.module)
    if args.architecture not in (None, *present):
        parser.error(f"the module has code for {present}, and not for {args.architecture}")
    launches = read_launches(args.launch_shapes)
    for architecture in [args.architecture] if args.architecture else present:
        rows: list[tuple[object, ...]] = [HEADINGS, ("---",) * len(HEADINGS)]
        for kernel in sorted(read_kernels(args.module, architecture, HOT_KERNELS), key=short_name):
            rows += rows_of(architecture, kernel, launches.get(kernel.signature, []))
        widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
        print(f"\nsm_{architecture}\n")
        for row in rows:
            print("|", " | ".join(map(str.ljust, map(str, row), widths)), "|")


if __name__ == "__main__":
    main()
