"""The second peer: OpenVINO GenAI, in a cached environment and a process of its own."""

import contextlib
import json
import re
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from typing import Any

import peer_python
from llama_cpp import BENCH
from workloads import Load, Timeline

PINS = BENCH / "requirements-openvino.txt"
VERSION = re.findall(r"openvino-genai==(\S+)", PINS.read_text())[0]
# It opens no bf16 file.
FLOAT_TYPE = "f16"


class CannotOpen(Exception):
    pass


@contextlib.contextmanager
def running(model: Path, threads: int) -> Iterator[Callable[[Load, Random], list[Timeline]]]:
    python = peer_python.with_only(PINS)
    words = [str(python), str(BENCH / "openvino_peer.py"), str(model), str(threads)]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:

        def answer() -> Any:
            assert child.stdout
            if not (line := child.stdout.readline()):
                raise SystemExit(f"OpenVINO GenAI exited with {child.wait()} on {model}")
            return json.loads(line)

        def serve(load: Load, random: Random) -> list[Timeline]:
            print(json.dumps([load.prompts(random), load.new_tokens]), file=child.stdin, flush=True)
            arrivals = answer()
            if any(len(times) != load.new_tokens for times in arrivals):
                raise SystemExit(f"OpenVINO GenAI did not do the work asked for: {load}")
            return [Timeline(0, times, 0) for times in arrivals]

        if (reason := answer()) is not None:
            raise CannotOpen(reason)
        yield serve
