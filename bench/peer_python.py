"""Cached Python environments for peers."""

import sys
from pathlib import Path

from llama_cpp import CACHE, run


def with_only(pins: Path) -> Path:
    """The Python of an environment that has just these packages, and not what they depend on."""
    venv = CACHE / f"{pins.stem.removeprefix('requirements-')}-venv"
    installed = venv / pins.name
    if not installed.exists() or installed.read_text() != pins.read_text():
        run(sys.executable, "-m", "venv", "--clear", venv)
        run(venv / "bin/python", "-m", "pip", "install", "--no-deps", "--requirement", pins)
        installed.write_text(pins.read_text())
    return venv / "bin/python"
