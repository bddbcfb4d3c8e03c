"""Runs a program as a user does: to its end, or on a terminal."""

import contextlib
import os
import select
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass

from processes import state_of
from server import (
    PATIENCE_S,
    PROGRAM,
    SANITIZER_REPORT,
    Argument,
    Environment,
    environment,
    eventually,
)

NO_KEYS: Environment = {"TROUPE_API_KEY": None, "OPENAI_API_KEY": None}
# Ctrl-C reaches only a session whose controlling terminal this is.
TAKE_TERMINAL = """
import fcntl, os, sys, termios
fcntl.ioctl(0, termios.TIOCSCTTY, 0)
os.execvp(sys.argv[1], sys.argv[1:])
"""


@dataclass
class Outcome:
    status: int
    out: str
    err: str


def troupe(*words: Argument, stdin: bytes = b"", env: Environment | None = None) -> Outcome:
    result = subprocess.run(
        [PROGRAM, *map(str, words)],
        input=stdin,
        env=environment({**NO_KEYS, **(env or {})}),
        capture_output=True,
        timeout=PATIENCE_S,
        check=False,
    )
    outcome = Outcome(result.returncode, result.stdout.decode(), result.stderr.decode())
    assert not SANITIZER_REPORT.search(outcome.err), outcome.err
    return outcome


class Terminal:
    def __init__(self, process: subprocess.Popen[bytes], descriptor: int) -> None:
        self.process = process
        self._descriptor = descriptor
        self._unread = b""

    def type(self, keys: str) -> None:
        os.write(self._descriptor, keys.encode())

    def wait_until_asleep(self) -> None:
        """A signal interrupts only a read that has begun."""
        assert eventually(lambda: state_of(self.process.pid) == "S")

    def read_until(self, text: str) -> str:
        """What the program has written since the last call, up to and with `text`."""
        deadline = time.monotonic() + PATIENCE_S
        while text.encode() not in self._unread:
            patience = max(0, deadline - time.monotonic())
            assert select.select([self._descriptor], [], [], patience)[0], self._unread
            self._unread += os.read(self._descriptor, 65536)
        before, found, self._unread = self._unread.partition(text.encode())
        return (before + found).decode()


@contextlib.contextmanager
def on_terminal(*words: Argument, env: Environment | None = None) -> Iterator[Terminal]:
    ours, theirs = os.openpty()
    process = subprocess.Popen(
        [sys.executable, "-S", "-c", TAKE_TERMINAL, *map(str, words)],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        env=environment({**NO_KEYS, "TERM": "xterm", "NO_COLOR": None, **(env or {})}),
        start_new_session=True,
    )
    os.close(theirs)
    try:
        yield Terminal(process, ours)
    finally:
        process.kill()
        process.wait()
        os.close(ours)
