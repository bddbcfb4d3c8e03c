"""What Troupe costs apart from its speed: time to start, memory, and processor time when idle."""

import os
import re
import statistics
import subprocess
import time
from pathlib import Path
from random import Random

from servers import Command, Server, running
from workloads import LONG_PROMPT, cached_tokens, random_prompt, require_cold

KV_BUDGET_BYTES = 2 << 30
IDLE_S = 5
MB = 1e6


def first_chat_token_s(command: Command) -> float:
    messages = [{"role": "user", "content": "Hello!"}]
    with running(command) as server:
        for arrival, chunk in server.stream("/v1/chat/completions", messages=messages):
            if any(choice["delta"].get("content") for choice in chunk["choices"]):
                return arrival - server.started
    raise SystemExit("the model had nothing to say")


def processes(server: Server) -> list[Path]:
    """The server's folder in /proc, and its workers'."""
    listing = ["ps", "-o", "pid=", "--ppid", str(server.process.pid)]
    workers = subprocess.run(listing, capture_output=True, text=True, check=False).stdout.split()
    return [Path(f"/proc/{pid}") for pid in (server.process.pid, *workers)]


def status_bytes(server: Server, name: str) -> int:
    """Pages of the program that several of its processes use count for each."""
    statuses = "".join((folder / "status").read_text() for folder in processes(server))
    return 1024 * sum(map(int, re.findall(rf"{name}:\s*(\d+)", statuses)))


def processor_time_s(server: Server) -> float:
    stats = [(folder / "stat").read_text().rpartition(")")[2] for folder in processes(server)]
    ticks = sum(int(field) for stat in stats for field in stat.split()[11:13])
    return ticks / os.sysconf("SC_CLK_TCK")


def kv_share(server: Server) -> float:
    return float(re.findall(r"^vllm:kv_cache_usage_perc\S* (\S+)", server.get("/metrics"), re.M)[0])


def kv_bytes_after_a_long_prompt(server: Server) -> float:
    prompt = random_prompt(Random(0), LONG_PROMPT)
    options = {"max_tokens": 16, "ignore_eos": True, "stream_options": {"include_usage": True}}
    stream = server.stream("/v1/completions", prompt=prompt, **options)
    samples = [(kv_share(server), chunk) for _, chunk in stream]
    require_cold(server, cached_tokens(samples[-1][1]))
    return max(share for share, _ in samples) * KV_BUDGET_BYTES


def idle_share(server: Server) -> float:
    time.sleep(0.5)  # Threads may spin for a moment before they sleep.
    before = processor_time_s(server)
    time.sleep(IDLE_S)
    return (processor_time_s(server) - before) / IDLE_S


def measure(command: Command, weight_files: list[Path], rounds: int) -> list[list[str]]:
    """Rows of a table: what was measured, and the figure."""
    start_s = statistics.median(first_chat_token_s(command) for _ in range(rounds))
    weights = sum(file.stat().st_size for file in weight_files)
    with running([*command, "--kv-cache-memory-bytes", str(KV_BUDGET_BYTES)]) as server:
        kv = kv_bytes_after_a_long_prompt(server)
        peak = status_bytes(server, "VmHWM")
        idle = idle_share(server)
    return [
        ["from starting the program to the first chat token", f"{start_s:.2f} s"],
        ["peak resident memory, up to the answer to 2,048 tokens", f"{peak / MB:,.0f} MB"],
        ["… of which weights", f"{weights / MB:,.0f} MB"],
        ["… KV in use", f"{kv / MB:,.0f} MB"],
        ["… all else", f"{(peak - weights - kv) / MB:,.0f} MB"],
        [f"share of one core in {IDLE_S} idle seconds", f"{idle:.1%}"],
    ]
