"""Compares a server with transformers, through the fixtures of make_model_cases.py."""

from collections.abc import Iterator
from math import inf
from statistics import mean
from typing import Any

import pytest

from asking import ask
from model_cases import REAL_MODELS, checksum, expected, prompts
from server import Server

TOLERANCE = 2e-3
# More than the reference's five, so that those are found even if rounding reorders them.
ALTERNATIVES = 20

Alternatives = list[dict[int, float]]


def cases(server: Server, name: str, most_tokens: float) -> Iterator[tuple[list[int], Any]]:
    """Each prompt's tokens, with the reference's answer."""
    recorded = expected(name)
    for prompt, case in zip(prompts(name), recorded["completions"], strict=True):
        ids = server.call("/tokenize", prompt=prompt)["tokens"]
        assert (len(ids), checksum(ids)) == (case["length"], case["crc"])
        if len(ids) <= most_tokens:
            yield ids, case["answer"]
    for case in recorded["conversations"]:
        yield case["ids"], case["answer"]


def greedy_tokens(reference: Any) -> list[int]:
    return [top[0] for top in reference["top_ids"]]


def errors(alternatives: Alternatives, reference: Any) -> list[float]:
    rows = zip(alternatives, reference["top_ids"], reference["top_logprobs"], strict=True)
    return [
        abs(ours[token] - logprob)
        for ours, tokens, logprobs in rows
        for token, logprob in zip(tokens, logprobs, strict=True)
    ]


def alternatives_along(server: Server, prompt: list[int], path: list[int]) -> Alternatives:
    """The alternatives at each token of `path`. An answer that strays is put back on it."""
    rows: Alternatives = []
    while len(rows) < len(path):
        done, rest = path[: len(rows)], path[len(rows) :]
        answer = ask(server, prompt + done, len(rest), ALTERNATIVES)
        for ours, theirs, row in zip(answer.token_ids, rest, answer.alternatives, strict=True):
            rows.append(row)
            if ours != theirs:
                break
    return rows


def check_float32(
    server: Server, name: str, most_tokens: float = inf, least_tokens: int = 0
) -> str:
    found = []
    for prompt, reference in cases(server, name, most_tokens):
        if len(prompt) < least_tokens:
            continue
        path = greedy_tokens(reference)
        answer = ask(server, prompt, len(path), ALTERNATIVES)
        assert (answer.token_ids, answer.text) == (path, reference["text"])
        chosen = [top[0] for top in reference["top_logprobs"]]
        assert answer.logprobs == pytest.approx(chosen, abs=TOLERANCE)
        found += errors(answer.alternatives, reference)
    assert all(error <= TOLERANCE for error in found), max(found)
    return f"--dtype float32: largest error {max(found):.1e}"


def check_defaults(server: Server, name: str, most_tokens: float = inf) -> str:
    ours, theirs, their_worst = [], [], 0
    for prompt, reference in cases(server, name, most_tokens):
        found = errors(alternatives_along(server, prompt, greedy_tokens(reference)), reference)
        ours += found
        theirs += [reference["bfloat16_mean_error"]] * len(found)
        their_worst = max(their_worst, reference["bfloat16_max_error"])
    assert mean(ours) < mean(theirs)
    # On noise for weights, which of two similar errors has the larger extreme is chance.
    assert max(ours) < their_worst * (1 if name in REAL_MODELS else 2)
    return (
        f"default flags: mean error {mean(ours):.1e}, largest {max(ours):.1e}"
        f" (transformers in bfloat16: {mean(theirs):.1e}, {their_worst:.1e})"
    )
