"""What Linux tells of a server's processes."""

import contextlib
import re
from pathlib import Path


def children_of(pid: int) -> list[int]:
    found: list[int] = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):  # The thread has ended.
            found += map(int, listing.read_text().split())
    return sorted(found)


def memory_bytes(pid: int, kind: str = "VmRSS") -> int:
    """With its children's. Pages of the program that several of them use count for each."""
    family = (pid, *children_of(pid))
    statuses = "".join(Path(f"/proc/{each}/status").read_text() for each in family)
    return 1024 * sum(map(int, re.findall(rf"{kind}:\s*(\d+)", statuses)))
