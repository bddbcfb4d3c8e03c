#!/usr/bin/env python3
"""Runs clang-tidy on the C++ sources in parallel, skipping those that have passed as they are.

A pass is remembered by a hash of all that decides it: the tool, its settings, the flags, and the
contents of the source and of all it includes. The checkout's path is no part of that, so clones
share their passes. Ninja knows the includes of what it has built; the rest is always checked.
"""

import argparse
import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

TOOL = "clang-tidy-22"
ROOT = Path(__file__).resolve().parents[1]
PASSES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "troupe/tidy"
UNUSED_PASS_LIFE_S = 30 * 24 * 3600

# Only the flags that shape the parsed code are passed on; clang does not know all the others.
JOINED_FLAGS = ("-D", "-U", "-I", "-std=", "-m", "-O", "-pthread")
SEPARATE_FLAGS = ("-isystem", "-include")
PRECOMPILED_HEADER = "cmake_pch.hxx"


@dataclass(frozen=True)
class Unit:
    source: Path
    flags: list[str]
    inputs: list[Path]  # The source and all that it includes; empty if Ninja does not know.


def parsing_flags(command: str) -> list[str]:
    flags = []
    words = iter(shlex.split(command))
    for word in words:
        if word in SEPARATE_FLAGS:
            value = next(words)
            if Path(value).name != PRECOMPILED_HEADER:
                flags += [word, value]
        elif word.startswith(JOINED_FLAGS):
            flags.append(word)
    return flags


@functools.cache
def resolved(build: Path, name: str) -> Path:
    return (build / name).resolve()


def inputs_by_object(build: Path) -> dict[str, list[Path]]:
    listing = subprocess.check_output(["ninja", "-t", "deps"], cwd=build, text=True)
    records = [record.splitlines() for record in listing.strip().split("\n\n") if record]
    return {
        title.partition(": #deps")[0]: [resolved(build, line.strip()) for line in lines]
        for title, *lines in records
        if title.endswith("(VALID)")
    }


def read_units(build: Path) -> list[Unit]:
    inputs = inputs_by_object(build)
    units = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        # Kernels are checked as the emulator compiles them.
        if any(Path(word).name == "nvcc" for word in words):
            continue
        if resolved(build, entry["file"]).is_relative_to(build):
            continue
        known = inputs.get(words[words.index("-o") + 1], [])
        units.append(Unit(resolved(build, entry["file"]), parsing_flags(entry["command"]), known))
    return units


@functools.cache
def contents(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


@functools.cache
def digest(path: Path) -> str:
    return hashlib.sha256(contents(path)).hexdigest()


@functools.cache
def tool_version() -> str:
    """Without the line that names this machine's processor."""
    lines = subprocess.check_output([TOOL, "--version"], text=True).splitlines()
    return next(line for line in lines if "version" in line)


def pass_marker(unit: Unit) -> Path:
    folders = [folder for folder in unit.source.parents if folder.is_relative_to(ROOT)]
    files = {*unit.inputs, *(folder / ".clang-tidy" for folder in folders)}
    facts = [tool_version(), str(unit.flags), *(f"{file} {digest(file)}" for file in files)]
    portable = sorted(fact.replace(str(ROOT), "") for fact in facts)
    return PASSES / hashlib.sha256("\n".join(portable).encode()).hexdigest()


def has_passed(unit: Unit) -> bool:
    marker = pass_marker(unit)
    if not unit.inputs or not marker.exists():
        return False
    marker.touch()
    return True


def check(unit: Unit) -> bool:
    start = time.monotonic()
    command = [TOOL, "--quiet", str(unit.source), "--", "-xc++", *unit.flags]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    passed = result.returncode == 0
    if passed and unit.inputs:
        pass_marker(unit).touch()
    title = f"{time.monotonic() - start:4.0f} s  {os.path.relpath(unit.source, ROOT)}"
    print(title if passed else f"{title} FAILED\n{result.stdout}{result.stderr}", flush=True)
    return passed


def select(units: list[Unit], files: list[Path]) -> list[Unit]:
    def reads(unit: Unit, file: Path) -> bool:
        return file.resolve() in (unit.source, *unit.inputs)

    for file in files:
        if not any(reads(unit, file) for unit in units):
            sys.exit(f"{file} is no part of the build; run scripts/test if it is new")
    return [unit for unit in units if not files or any(reads(unit, file) for file in files)]


def forget_unused_passes() -> None:
    for marker in PASSES.iterdir():
        if marker.stat().st_mtime < time.time() - UNUSED_PASS_LIFE_S:
            marker.unlink(missing_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="a header stands for its includers")
    parser.add_argument("--build", type=Path, default=ROOT / "build/release")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()
    if not (args.build / "compile_commands.json").exists():
        sys.exit(f"{args.build} holds no build; run scripts/test first")

    PASSES.mkdir(parents=True, exist_ok=True)
    units = select(read_units(args.build.resolve()), args.files)
    pending = [unit for unit in units if not has_passed(unit)]
    # Time follows the amount of code that is read. Long ones go first, so the cores end together.
    pending.sort(key=lambda unit: -sum(len(contents(file)) for file in unit.inputs))
    with ThreadPoolExecutor(args.jobs) as pool:
        failures = list(pool.map(check, pending)).count(False)
    forget_unused_passes()
    print(f"{len(units) - len(pending)} unchanged, {len(pending)} checked, {failures} failed")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
