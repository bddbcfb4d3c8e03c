"""What speculation gains where drafts are right, and costs where they are not."""

import json
import statistics
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from servers import Command, Server, running
from speculation_texts import CHATS, EDITS, QUOTES, SOURCE, STORIES

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
DRAFT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
HEADER = [
    "`speculation`, tokens/s",
    "plain",
    "with drafts",
    "gain",
    "llama.cpp",
    "with drafts",
    "gain",
]

PEER_LOOKUPS = [
    [
        "--spec-type",
        "ngram-simple",
        "--spec-ngram-simple-size-n",
        "3",
        "--spec-ngram-simple-size-m",
        "16",
    ],
    ["--spec-default"],
]
PEER_DRAFTS = [
    ["--spec-type", "draft-simple", "--spec-draft-n-max", "3"],
    ["--spec-type", "draft-simple", "--spec-draft-n-max", "8", "--spec-draft-p-min", "0.6"],
]


def write(server: Server, question: str, **fields: Any) -> tuple[int, float]:
    """The tokens after the first, and the seconds that they took."""
    messages = [{"role": "user", "content": question}]
    options = {"stream_options": {"include_usage": True}, **fields}
    chunks = list(server.stream("/v1/chat/completions", messages=messages, **options))
    first = next(at for at, chunk in chunks if chunk["choices"][0]["delta"].get("content"))
    return chunks[-1][1]["usage"]["completion_tokens"] - 1, chunks[-1][0] - first


def in_turn(questions: list[str], **fields: Any) -> Callable[[Server], float]:
    def speed(server: Server) -> float:
        tokens, seconds = zip(*(write(server, text, **fields) for text in questions), strict=True)
        return float(sum(tokens) / sum(seconds))

    return speed


def together(server: Server) -> float:
    questions = [f"{text} (Variant {n}.)" for n in range(4) for text in CHATS]
    start = time.perf_counter()
    with ThreadPoolExecutor(len(questions)) as pool:
        results = pool.map(
            lambda text: write(server, text, max_tokens=48, ignore_eos=True), questions
        )
        return sum(tokens for tokens, _ in results) / (time.perf_counter() - start)


@dataclass(frozen=True)
class Case:
    speed: Callable[[Server], float]
    has_draft_model: bool = False


CASES = {
    "editing a file, with `prediction`": Case(
        in_turn(EDITS, max_tokens=160, prediction={"type": "content", "content": SOURCE})
    ),
    "answers that quote their prompt": Case(in_turn(QUOTES, max_tokens=96)),
    "chat and code, with a draft model": Case(in_turn(CHATS, max_tokens=64), has_draft_model=True),
    "stories at temperature 1, where lookup fails": Case(
        in_turn(STORIES, max_tokens=64, temperature=1, seed=1)
    ),
    "16 streams of chat and code, with their prompts": Case(together),
}


def medians(case: Case, commands: Mapping[str, Command], rounds: int) -> dict[str, float]:
    """Each round has fresh servers, so that none has seen the answers."""
    figures: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            with running(command) as server:
                write(server, "Say hello.", max_tokens=8, ignore_eos=True)
                figures[name].append(case.speed(server))
            print(f"speculation, {name}: {figures[name][-1]:.1f}", file=sys.stderr)
    return {name: statistics.median(values) for name, values in figures.items()}


def measure(
    troupe: Command, peer: Command | None, peer_draft: Command, rounds: int
) -> list[list[str]]:
    """The peer is shown with the better of two settings."""
    rows = []
    for title, case in CASES.items():
        method = (
            {"method": "draft_model", "model": DRAFT_MODEL}
            if case.has_draft_model
            else {"method": "ngram"}
        )
        commands = {
            "plain": troupe,
            "drafts": [*troupe, "--speculative-config", json.dumps(method)],
        }
        if peer:
            commands["peer"] = peer
            settings: Sequence[Command] = (
                [[*peer_draft, *flags] for flags in PEER_DRAFTS]
                if case.has_draft_model
                else PEER_LOOKUPS
            )
            commands |= {f"peer drafts {n}": [*peer, *flags] for n, flags in enumerate(settings)}
        speeds = medians(case, commands, rounds)
        row = [title, *comparison(speeds["plain"], speeds["drafts"])]
        theirs = [speed for name, speed in speeds.items() if name.startswith("peer drafts")]
        rows.append(row + (comparison(speeds["peer"], max(theirs)) if peer else [""] * 3))
    return rows


def comparison(plain: float, drafted: float) -> list[str]:
    return [f"{plain:.1f}", f"{drafted:.1f}", f"{drafted / plain:.2f}×"]
