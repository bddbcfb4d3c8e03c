"""Builds ceilings.cpp for this processor, and runs it."""

import hashlib
import json
import os
import shutil
import subprocess
from pathlib import Path

from llama_cpp import BENCH, CACHE, processor_features, run

SOURCE = BENCH / "ceilings.cpp"
FLAGS = ["-std=c++20", "-O2", "-march=native", "-pthread", "-Wno-ignored-attributes"]

# Bytes a second under "memory", and operations a second under each type of number.
Rates = dict[str, float]


def program() -> Path:
    features = processor_features()
    if "avx2" not in features.split():
        raise SystemExit("the ceilings can be measured only on x86-64 with AVX2")
    identity = str([SOURCE.read_text(), FLAGS, features])
    path = CACHE / f"ceilings-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        run(os.environ.get("CXX") or shutil.which("g++-12") or "g++", *FLAGS, SOURCE, "-o", path)
    return path


def measure(threads: int) -> Rates:
    return dict(json.loads(subprocess.check_output([program(), str(threads)])))
