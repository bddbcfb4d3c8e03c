"""Brings a server's worker down."""

import os
import signal
from pathlib import Path

from processes import state_of
from server import Server, eventually

RESTARTS = "troupe:worker_restarts_total"


def signal_worker(server: Server, number: int = signal.SIGKILL) -> None:
    [worker] = server.workers()
    os.kill(worker, number)
    if number == signal.SIGSTOP:
        # Its other threads work on until the main one has had a turn.
        assert eventually(lambda: state_of(worker) in ("T", "Z", ""))


def trigger_for_this_worker(server: Server, trigger: Path) -> None:
    """The file exists for as long as this worker does, so the next one finds a sound device."""
    trigger.unlink(missing_ok=True)
    trigger.symlink_to(f"/proc/{server.workers()[0]}")


def replace_worker(server: Server, number: int = signal.SIGKILL) -> None:
    before = server.metric(RESTARTS)
    signal_worker(server, number)
    assert eventually(lambda: server.metric(RESTARTS) == before + 1)
