"""What Linux tells of a server's processes."""

import re
import subprocess
from pathlib import Path


def children_of(pid: int) -> list[int]:
    listing = ["ps", "-o", "pid=", "--ppid", str(pid)]
    return list(map(int, subprocess.run(listing, capture_output=True, check=False).stdout.split()))


def state_of(pid: int) -> str:
    """Such as S for asleep, T for stopped and Z for ended. It is empty for one that is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return ""


def memory_bytes(pid: int, kind: str = "VmRSS") -> int:
    """With its children's. Pages of the program that several of them use count for each."""
    family = (pid, *children_of(pid))
    statuses = "".join(Path(f"/proc/{each}/status").read_text() for each in family)
    return 1024 * sum(map(int, re.findall(rf"{kind}:\s*(\d+)", statuses)))
