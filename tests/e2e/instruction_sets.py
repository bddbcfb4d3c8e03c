"""The values of TROUPE_CPU_ISA as test parameters, skipped where this processor lacks them."""

import platform
from pathlib import Path

import pytest

AVX2 = {"avx2", "fma", "f16c"}
AVX512 = AVX2 | {"avx512f", "avx512bw", "avx512dq", "avx512vl"}
NEEDS = {"plain": set(), "avx2": AVX2, "avx512": AVX512, "avx512_bf16": AVX512 | {"avx512_bf16"}}
if platform.machine() == "aarch64":
    NEEDS = {"plain": set(), "neon": set(), "neon_dot": {"asimddp"}}
FEATURES = set(Path("/proc/cpuinfo").read_text().split())

INSTRUCTION_SETS = [
    pytest.param(
        name, marks=pytest.mark.skipif(not needs <= FEATURES, reason=f"this processor lacks {name}")
    )
    for name, needs in NEEDS.items()
]


def longest_prompt(instruction_set: str) -> int:
    """The plain code has no tiles for a long prompt to cross, and sanitized it takes minutes."""
    return 40 if instruction_set == "plain" else 1000
