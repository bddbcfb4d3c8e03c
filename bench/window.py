"""What a window costs in perplexity beside reading it afresh, and whether its memory stays flat."""

import math
import statistics
from pydoc_data.topics import topics
from typing import Any

from footprint import status_bytes
from servers import Command, Server, running

KEEP, SIZE = 4, 1024
STRETCHES, STRETCH_TOKENS, SCORED_TOKENS = 20, 1000, 64
# Scoring begins once the window has wrapped.
FIRST_SCORED_STRETCH = 2

HEADER = [f"`window`: {SIZE:,} tokens", "perplexity", "afresh", "ratio", "resident memory, MB"]


def score(server: Server, prompt: list[int] | str, token: int, **fields: Any) -> float:
    """A bias makes the token the answer, and does not change its log-probability."""
    forced = {"max_tokens": 1, "temperature": 0, "logit_bias": {token: 100}, "logprobs": 0}
    reply = server.call("/v1/completions", prompt=prompt, return_token_ids=True, **forced, **fields)
    [choice] = reply["choices"]
    if choice["token_ids"] != [token]:
        raise SystemExit(f"{server.process.args!r} did not take the token {token}")
    return float(choice["logprobs"]["token_logprobs"][0])


def scored_positions(stretch: int) -> range:
    return range(stretch * STRETCH_TOKENS - SCORED_TOKENS, stretch * STRETCH_TOKENS)


def through_window(server: Server, text: list[int]) -> tuple[list[list[float]], list[int]]:
    """For each stretch, its last tokens' log-probabilities and the memory after it."""
    window = {"keep": KEEP, "size": SIZE}
    context = server.call("/v1/contexts", prompt=text[:KEEP], window=window)["id"]
    scores: list[list[float]] = []
    memory, read = [], KEEP
    for stretch in range(FIRST_SCORED_STRETCH, STRETCHES + 1):
        scores.append([])
        for position in scored_positions(stretch):
            unread, read = text[read:position], position + 1
            scores[-1].append(
                score(server, unread or "", text[position], context=context, append=True)
            )
        memory.append(status_bytes(server, "VmRSS"))
    return scores, memory


def afresh(server: Server, text: list[int], stretch: int) -> list[float]:
    """The first of the tokens sees what it does in the window, and the others a little more."""
    positions = scored_positions(stretch)
    first_recent = positions[0] - (SIZE - KEEP)
    return [score(server, text[:KEEP] + text[first_recent:at], text[at]) for at in positions]


def perplexity(stretches: list[list[float]]) -> float:
    return math.exp(-statistics.fmean(one for scores in stretches for one in scores))


def measure(command: Command) -> list[list[str]]:
    with running(command) as server:
        reference = "\n".join(topics.values())[: 8 * STRETCHES * STRETCH_TOKENS]
        text = server.call("/tokenize", prompt=reference)["tokens"]
        windowed, memory = through_window(server, text)
        fresh = [afresh(server, text, n) for n in range(FIRST_SCORED_STRETCH, STRETCHES + 1)]

    def row(first: int, last: int) -> list[str]:
        part = slice(first - FIRST_SCORED_STRETCH, last + 1 - FIRST_SCORED_STRETCH)
        ours, theirs = perplexity(windowed[part]), perplexity(fresh[part])
        return [
            f"from {first * STRETCH_TOKENS:,} to {last * STRETCH_TOKENS:,} tokens",
            *(f"{figure:.3f}" for figure in (ours, theirs, ours / theirs)),
            f"{min(memory[part]) / 1e6:.1f} to {max(memory[part]) / 1e6:.1f}",
        ]

    half = STRETCHES // 2
    spans = [(FIRST_SCORED_STRETCH, half), (half + 1, STRETCHES), (FIRST_SCORED_STRETCH, STRETCHES)]
    return [row(*span) for span in spans]
