"""What a JSON schema costs 16 streams, beside as many tokens without one."""

import statistics
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from random import Random
from typing import Any

from servers import Command, Server, running
from workloads import random_prompt, require_cold

STREAMS, PROMPT_TOKENS, NEW_TOKENS = 16, 32, 64
PERSON = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "age": {"type": "integer"},
        "role": {"enum": ["author", "editor", "reader"]},
        "tags": {"type": "array", "items": {"type": "string"}},
    },
    "required": ["name", "age", "role", "tags"],
}
# No answer is complete before its limit.
SCHEMA = {"type": "array", "items": PERSON, "minItems": 20}
FREE = {"ignore_eos": True}
GUIDED = {"structured_outputs": {"json": SCHEMA}}

HEADER = [f"`schema`: {STREAMS} streams", "free, tokens/s", "with a schema", "cost"]


def throughput(
    server: Server,
    random: Random,
    fields: dict[str, Any],
    tokens: int,
    models: Sequence[str] = ("bench",),
) -> float:
    """The streams are spread over `models`."""

    def complete(prompt: list[int], model: str) -> None:
        options = {"max_tokens": tokens, "stream_options": {"include_usage": True}, **fields}
        *_, (_, last) = server.stream("/v1/completions", prompt=prompt, model=model, **options)
        if last.get("usage", {}).get("completion_tokens") != tokens:
            raise SystemExit(f"{server.process.args!r} did not do the work asked for: {last}")
        require_cold(server, last["usage"]["prompt_tokens_details"]["cached_tokens"])

    prompts = [random_prompt(random, PROMPT_TOKENS) for _ in range(STREAMS)]
    start = time.perf_counter()
    with ThreadPoolExecutor(STREAMS) as pool:
        list(pool.map(complete, prompts, cycle(models)))
    return STREAMS * tokens / (time.perf_counter() - start)


def measure(troupe: Command, rounds: int) -> list[list[str]]:
    """The two take turns, after a warm-up that compiles the schema."""
    random = Random("schema")
    with running(troupe) as server:
        throughput(server, random, GUIDED, 2)
        pairs = [
            [throughput(server, random, fields, NEW_TOKENS) for fields in (FREE, GUIDED)]
            for _ in range(rounds)
        ]
    free, guided = (statistics.median(figures) for figures in zip(*pairs, strict=True))
    row = [f"{PROMPT_TOKENS} in and {NEW_TOKENS} out", f"{free:,.1f}", f"{guided:,.1f}"]
    return [[*row, f"{1 - guided / free:.1%}"]]
