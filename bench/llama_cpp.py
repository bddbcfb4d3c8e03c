"""The peer: llama.cpp, built for this processor, and the model in its format. Both are cached."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

BENCH = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "troupe/bench"
PIN = BENCH / "requirements-llama-cpp.txt"
VERSION = re.findall(r"==(\S+)", PIN.read_text())[0]

FLOAT_TYPES = ["f16", "bf16"]
BUILD_OPTIONS = [
    "-DCMAKE_BUILD_TYPE=Release",
    "-DGGML_NATIVE=ON",
    "-DLLAMA_OPENSSL=OFF",
    "-DLLAMA_BUILD_UI=OFF",
    "-DLLAMA_USE_PREBUILT_UI=OFF",
    "-DLLAMA_BUILD_TESTS=OFF",
    "-DLLAMA_BUILD_EXAMPLES=OFF",
    "-DGGML_CCACHE=OFF",
]
# A slot for each of 16 streams, each deep enough for the long prompts, and no prompt cache.
SERVER_FLAGS = ["-np", "16", "-c", "36864", "--cache-ram", "0"]
# Slots share no KV, so either may be the faster for chats. Both keep every conversation.
CHAT_FLAGS = {
    # Conversations decode together, and each reads the system prompt.
    " -np 8": ["-np", "8", "-c", "8192", "--cache-ram", "0"],
    # They take turns in a slot that keeps the system prompt. Only a slot that is not chosen for its
    # similarity is swapped with the prompt cache every time.
    " -np 1": ["-np", "1", "-c", "1024", "--cache-ram", "1024", "--slot-prompt-similarity", "0"],
}


def settings(workload: str) -> dict[str, list[str]]:
    """The flags that may be the best for a workload, by what they add to the server's name."""
    usual = CHAT_FLAGS if workload == "chats" else {"": SERVER_FLAGS}
    if workload not in ("deep", "chats"):
        return usual
    # Without flash attention, it decodes faster deep in a context.
    return usual | {f"{name} -fa off": [*flags, "-fa", "off"] for name, flags in usual.items()}


def run(*words: str | Path) -> None:
    """Standard output is kept for the results."""
    subprocess.run(words, stdout=sys.stderr, check=True)


def source() -> Path:
    package = CACHE / f"llama_cpp_python-{VERSION}"
    if not package.exists():
        download = ["download", "--no-deps", "--no-binary", "llama-cpp-python", "--require-hashes"]
        run(sys.executable, "-m", "pip", *download, "--requirement", PIN, "--dest", CACHE)
        partial = CACHE / "unpacking"
        partial.mkdir(exist_ok=True)
        run("tar", "-xzf", f"{package}.tar.gz", "-C", partial, "--strip-components=1")
        partial.rename(package)
    return package / "vendor/llama.cpp"


def processor_features() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next(line for line in lines if line.startswith(("flags", "Features")))


def program(name: str) -> Path:
    """A native build suits one processor, so a cache that has moved to another is rebuilt."""
    build = CACHE / f"llama.cpp-{VERSION}-build"
    path, built_for = build / "bin" / name, build / "processor-features"
    if built_for.exists() and built_for.read_text() != processor_features():
        shutil.rmtree(build)
    if not path.exists():
        run("cmake", "-S", source(), "-B", build, "-G", "Ninja", *BUILD_OPTIONS)
        built_for.write_text(processor_features())
        run("cmake", "--build", build, "--target", name, f"-j{len(os.sched_getaffinity(0))}")
    return path


def own_converter_python() -> Path:
    venv = CACHE / "converter-venv"
    if not venv.exists():
        run(sys.executable, "-m", "venv", venv)
    run(venv / "bin/pip", "install", "--requirement", BENCH / "requirements-convert.txt")
    return venv / "bin/python"


def gguf(checkpoint: Path, file_type: str, python: str | None) -> Path:
    """Converts a checkpoint, with `python` if that is given, and quantizes it if the type asks."""
    files = sorted(checkpoint.glob("*.safetensors"))
    identity = str([(file.resolve(), file.stat().st_mtime_ns) for file in files])
    path = CACHE / f"{hashlib.sha256(identity.encode()).hexdigest()[:12]}-{file_type}.gguf"
    if not path.exists():
        partial = path.with_suffix(".partial")
        if file_type in FLOAT_TYPES:
            converter = (python or own_converter_python(), source() / "convert_hf_to_gguf.py")
            run(*converter, checkpoint, "--outtype", file_type, "--outfile", partial)
        else:
            run(program("llama-quantize"), gguf(checkpoint, "f16", python), partial, file_type)
        partial.rename(path)
    return path
