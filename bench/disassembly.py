"""Reads kernels out of a GPU module with NVIDIA's cuobjdump, and finds their hot loops."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

INSTRUCTION = re.compile(r"/\*([0-9a-f]{4,})\*/ +(?:@\S+ +)?([A-Z][\w.]*)([^;]*);")
RESOURCES = re.compile(r"Function (\w+):\s+REG:(\d+) STACK:(\d+) SHARED:(\d+) LOCAL:(\d+)")
# LD takes a generic address, which the compiler could not trace to shared memory.
GLOBAL_LOAD = re.compile(r"(LDGSTS|LDG|LD)(\.|$)")


@dataclass(frozen=True)
class Loop:
    """Counts instructions as they stand in the code, whether or not a round reaches them."""

    instructions: int = 0
    hmma: int = 0
    ldsm: int = 0
    wide_copies: int = 0  # LDGSTS of 16 bytes.
    wide_loads: int = 0  # 16 bytes into registers.
    narrow_loads: int = 0
    partial_loads: int = 0  # Narrow ones that bypass L1, as those of parked partial sums do.


@dataclass(frozen=True)
class Kernel:
    signature: str
    registers: int
    stack_bytes: int
    static_shared_bytes: int
    local_bytes: int
    loop: Loop


def count_loop(opcodes: list[str]) -> Loop:
    loads = [opcode for opcode in opcodes if GLOBAL_LOAD.match(opcode)]
    wide = [load for load in loads if ".128" in load]
    copies = sum(load.startswith("LDGSTS") for load in wide)
    partial = sum(".STRONG" in load and ".128" not in load for load in loads)
    return Loop(
        instructions=len(opcodes),
        hmma=sum(opcode.startswith("HMMA") for opcode in opcodes),
        ldsm=sum(opcode.startswith("LDSM") for opcode in opcodes),
        wide_copies=copies,
        wide_loads=len(wide) - copies,
        narrow_loads=len(loads) - len(wide) - partial,
        partial_loads=partial,
    )


def hot_loop(listing: str) -> Loop:
    """The innermost loop that both multiplies on tensor cores and reads global memory, if any.

    A loop is the code that a backward branch spans. Those that only multiply are passed over, since
    a quantized product has one inside its loop over the inputs.
    """
    code = [(int(at, 16), opcode, rest) for at, opcode, rest in INSTRUCTION.findall(listing)]
    index_at = {at: index for index, (at, _, _) in enumerate(code)}
    opcodes = [opcode for _, opcode, _ in code]
    spans = [
        range(index_at[target], index + 1)
        for index, (at, opcode, rest) in enumerate(code)
        if opcode.startswith("BRA") and (target := int(rest.rpartition("0x")[2], 16)) < at
    ]
    for span in sorted(spans, key=len):
        body = opcodes[span.start : span.stop]
        if any(opcode.startswith("HMMA") for opcode in body) and any(map(GLOBAL_LOAD.match, body)):
            return count_loop(body)
    return Loop()


def output_of(*words: str | Path, folder: str | None = None) -> str:
    # NVIDIA's Python packages come first. cuobjdump finds nvdisasm through PATH.
    packaged = [str(found) for entry in sys.path for found in Path(entry).glob("nvidia/cu*/bin")]
    path = os.pathsep.join([*packaged, os.environ.get("PATH", os.defpath)])
    if not shutil.which(words[0], path=path):
        raise FileNotFoundError(f"{words[0]} is missing; scripts/test builds or installs it")
    env = {**os.environ, "PATH": path}
    return subprocess.check_output(words, cwd=folder, env=env, text=True)


def architectures_of(module: Path) -> list[int]:
    listing = output_of("cuobjdump", "--list-elf", module)
    return sorted({int(number) for number in re.findall(r"\.sm_(\d+)\.cubin", listing)})


def read_cubin(cubin: Path, names: Iterable[str]) -> list[Kernel]:
    templates = [f"{len(name)}{name}I" for name in names]  # As they are mangled.
    resources = {
        symbol: [int(number) for number in numbers]
        for symbol, *numbers in RESOURCES.findall(output_of("cuobjdump", "-res-usage", cubin))
        if any(template in symbol for template in templates)
    }
    if not resources:
        return []
    functions = output_of("cuobjdump", "-sass", cubin).split("Function : ")[1:]
    listings = dict(function.split(maxsplit=1) for function in functions)
    signatures = output_of("c++filt", *resources).splitlines()
    return [
        Kernel(signature, registers, stack, shared, local, hot_loop(listings[symbol]))
        for signature, (symbol, (registers, stack, shared, local)) in zip(
            signatures, resources.items(), strict=True
        )
    ]


def read_kernels(module: Path, architecture: int, names: tuple[str, ...]) -> list[Kernel]:
    """All instances of the templates with these names."""
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        output_of("cuobjdump", "-xelf", f".sm_{architecture}.", module.resolve(), folder=folder)
        found = pool.map(lambda cubin: read_cubin(cubin, names), sorted(Path(folder).iterdir()))
        return [kernel for kernels in found for kernel in kernels]
