"""Many clients, some of them rude, while the worker is killed again and again."""

import argparse
import http.client
import json
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from random import Random
from typing import Any

from asking import random_prompt
from crashing import RESTARTS, signal_worker
from processes import memory_bytes
from server import PATIENCE_S, Server, eventually, serve
from tiny_model import TinyModel

KILL_PERIOD_S = 20
QUESTIONS = 300
MANNERS = ["reads"] * 7 + ["disconnects", "sets a deadline", "stalls"]
MOST_GROWTH = 1.05

Tokens = list[tuple[int, str, float]]  # The choice, the token and its log-probability.


def draw_question(seed: int) -> dict[str, Any]:
    draw = Random(seed)
    shared = random_prompt(draw.choice([0, 64, 200]), seed % 4)
    settings: Any = draw.choice(
        [{"temperature": 0}, {"top_k": 20}, {"repetition_penalty": 1.2}, {"n": 2}, {"top_p": 0.8}]
    )
    return {
        "prompt": shared + random_prompt(draw.randint(1, 100), seed),
        "max_tokens": draw.choice([8, 40, 150, 600]),
        "seed": seed,
        "logprobs": 0,
        "ignore_eos": True,
        "return_tokens_as_token_ids": True,
        "stream": True,
        **settings,
    }


def chunks_of(server: Server, question: dict[str, Any]) -> Iterator[Any]:
    link = http.client.HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE_S)
    with closing(link):
        link.request("POST", "/v1/completions", json.dumps(question))
        with link.getresponse() as reply:
            if reply.status != 200:
                yield json.load(reply)
            yield from (json.loads(line[6:]) for line in reply if line.startswith(b"data: {"))


def tokens_in(chunks: list[Any]) -> Tokens:
    tokens = [
        (choice["index"], token, logprob)
        for chunk in chunks
        for choice in chunk["choices"]
        if (told := choice["logprobs"])
        for token, logprob in zip(told["tokens"], told["token_logprobs"], strict=True)
    ]
    return sorted(tokens, key=lambda entry: entry[0])


def visit(server: Server, draw: Random, answers: list[Tokens]) -> str:
    """Gives what became of one request. A fault is in capitals."""
    seed, manner = draw.randrange(QUESTIONS), draw.choice(MANNERS)
    question = draw_question(seed)
    if manner == "sets a deadline":
        question["timeout_ms"] = draw.randint(1, 3000)
    chunks, turn = [], draw.randrange(1, 8)
    for chunk in chunks_of(server, question):
        if "error" in chunk:
            is_own = manner == "sets a deadline" and chunk["error"]["code"] == "timeout"
            return "timed out" if is_own else f"FAILED: {chunk['error']['message']}"
        chunks.append(chunk)
        if len(chunks) == turn and manner == "disconnects":
            return "disconnected"
        if len(chunks) == turn and manner == "stalls":
            time.sleep(draw.uniform(1, KILL_PERIOD_S))
    if tokens_in(chunks) != answers[seed]:
        return "DIFFERED"
    return "finished after a pause" if chunks[-1]["timings"]["preemptions"] else "finished"


def soak(server: Server, seconds: float, clients: int) -> list[str]:
    """Prints what happened, and gives the faults."""
    answers = [tokens_in(list(chunks_of(server, draw_question(n)))) for n in range(QUESTIONS)]
    start = time.monotonic()

    def client(number: int) -> Counter[str]:
        draw, outcomes = Random(f"client {number}"), Counter[str]()
        while time.monotonic() < start + seconds:
            outcomes[visit(server, draw, answers)] += 1
        return outcomes

    memory = []
    with ThreadPoolExecutor(clients) as pool:
        running = [pool.submit(client, number) for number in range(clients)]
        for moment in range(KILL_PERIOD_S, int(seconds), KILL_PERIOD_S):
            time.sleep(max(0, start + moment - time.monotonic()))
            memory.append(memory_bytes(server.process.pid) / 1e6)
            signal_worker(server)
        outcomes = sum((each.result() for each in running), Counter[str]())

    third = len(memory) // 3
    middle, last = (statistics.median(part) for part in (memory[third:-third], memory[-third:]))
    restarts = server.metric(RESTARTS)
    for outcome, count in outcomes.most_common():
        print(f"{count:8,} {outcome}")
    print(f"{restarts:.0f} restarts; resident MB: {middle:.1f} in the middle, {last:.1f} at last")
    checks = {
        "a block is still held": eventually(server.is_idle),
        "memory grows": last <= MOST_GROWTH * middle,
        "restarts and kills differ in number": restarts == len(memory),
        "no stream met a restart": outcomes["finished after a pause"] > 0,
    }
    faults = [outcome for outcome in outcomes if outcome[0].isupper()]
    return faults + [fault for fault, holds in checks.items() if not holds]


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/soak/run", description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--clients", type=int, default=200)
    args = parser.parse_args()
    if args.minutes < 1.5 or args.clients < 1:
        parser.error("it needs at least 1.5 minutes and one client")
    with tempfile.TemporaryDirectory() as folder:
        model = TinyModel().write(Path(folder))
        with serve(model, "--kv-cache-memory-bytes", "16M", "--threads", 1) as server:
            faults = soak(server, 60 * args.minutes, args.clients)
    sys.exit("; ".join(faults) or 0)


if __name__ == "__main__":
    main()
