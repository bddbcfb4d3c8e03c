"""Runs the programs that tests/deploy/run has installed."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from typing import Any

import httpx

from server import POLLER, Argument, Environment, environment, eventually

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def located(words: tuple[Argument, ...]) -> list[str]:
    program = shutil.which(str(words[0]), path=os.environ["DEPLOY_TOOLS"])
    return [program or str(words[0]), *map(str, words[1:])]


def attempt(
    *words: Argument, env: Environment | None = None, **options: Any
) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        located(words), env=environment(env), capture_output=True, text=True, check=False, **options
    )


def run(*words: Argument, **options: Any) -> str:
    """The output of a command that has to succeed."""
    result = attempt(*words, **options)
    assert result.returncode == 0, f"{words[:3]}: {result.stdout[-4000:]}{result.stderr[-4000:]}"
    return result.stdout


@contextlib.contextmanager
def running(
    *words: Argument, env: Environment | None = None, **options: Any
) -> Iterator[subprocess.Popen[bytes]]:
    """A process that is killed afterwards. pytest shows the end of its log if the test fails."""
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            located(words), env=environment(env), stdout=log, stderr=log, **options
        )
        try:
            yield process
        finally:
            process.kill()
            process.wait()
            log.seek(0)
            print(f"{words[0]} wrote:\n{log.read()[-3000:].decode(errors='replace')}")


def listens(host: str, port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def is_ok(url: str) -> bool:
    try:
        return POLLER.get(url).status_code == 200
    except httpx.TransportError:
        return False


def wait_for(url: str, process: subprocess.Popen[bytes]) -> None:
    eventually(lambda: process.poll() is not None or is_ok(url))
    assert is_ok(url), f"{url} does not answer with 200"
