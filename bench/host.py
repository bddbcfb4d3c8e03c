"""Whether the host keeps up with a GPU: in streaming, in planning and in tokenizing."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import host_texts
import peer_python
from main import fetch_checkpoint, print_table

BENCH = Path(__file__).resolve().parent
PROGRAMS = BENCH.parent / "build/release"
PEER = BENCH / "host_peer.py"
PINS = BENCH / "requirements-tokenizers.txt"
MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"]
SECONDS = 3
# A pass over the texts takes a millisecond or two.
PASSES_A_ROUND = 20
CLIENTS = 1000
BATCH = 256
# Sequences, a step's milliseconds, and the flags of stream_load.cpp.
PACED: list[tuple[int, int, list[str]]] = [
    (BATCH, 1, ["whole"]),
    (BATCH, 1, []),
    (BATCH, 1, ["spin"]),
    (BATCH, 4, []),
    (128, 1, []),
    (64, 1, []),
]

HEADER = ["`host`", "Troupe", "target"]


def output_of(*command: object) -> Any:
    words = [str(word) for word in command]
    return json.loads(subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout)


def medians(results: list[dict[str, float]]) -> dict[str, float]:
    return {name: statistics.median(result[name] for result in results) for name in results[0]}


def streaming_rows(checkpoint: Path, rounds: int) -> list[list[str]]:
    def load(clients: int, slots: int, step_ms: int, *flags: str) -> dict[str, float]:
        shape = (clients, slots, 1000 * step_ms, SECONDS, *flags)
        program = PROGRAMS / "stream_load"
        return medians([output_of(program, checkpoint, *shape) for _ in range(rounds)])

    tokens = load(CLIENTS, CLIENTS, 0)["tokens_per_s"]
    rows = [[f"streamed tokens a second to {CLIENTS:,} clients", f"{tokens:,.0f}", "100,000"]]
    for slots, step_ms, flags in PACED:
        # Some clients wait, so that the batch stays full.
        paced = load(slots + slots // 8, slots, step_ms, *flags)
        answers = "whole answers" if "whole" in flags else "streams"
        wait = ", if the worker spins" if "spin" in flags else ""
        figure = f"{paced['busy']:.1%}, at {paced['tokens_per_step']:.0f} tokens a step"
        if "whole" not in flags:
            figure += f" and {paced['delay_ms']:.1f} ms to the client"
        rows.append([f"busy share: {slots} {answers}, {step_ms} ms a step{wait}", figure, "97%"])
    return rows


def planning_rows(rounds: int) -> list[list[str]]:
    results = [output_of(PROGRAMS / "plan_times", BATCH) for _ in range(rounds)]

    def times(core: str) -> str:
        middle = medians([result[core] for result in results])
        return f"{middle['mean']:.0f} µs; 99th percentile {middle['p99']:.0f} µs"

    return [
        [f"the scheduler's mean time for a step of {BATCH} sequences", times("scheduler"), "50 µs"],
        ["… and the cache manager's, while the step runs", times("cache"), ""],
    ]


def tokenizing_rows(name: str, folder: Path, python: Path, rounds: int) -> list[list[str]]:
    texts = host_texts.texts()
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump(texts, file)
        file.flush()
        job = (folder / "tokenizer.json", file.name, PASSES_A_ROUND * rounds)
        ours = output_of(PROGRAMS / "tokenizer_times", *job)
        theirs = output_of(python, PEER, *job)
    rows = []
    for kind, samples in texts.items():
        if ours[kind]["ids"] != theirs[kind]["ids"]:
            raise SystemExit(f"Troupe and `tokenizers` give other ids for {kind} with {name}")
        megabytes = len("".join(samples).encode()) / 1e6
        own, peer = (megabytes / side[kind]["seconds"] for side in (ours, theirs))
        rows.append([f"MB a second of {kind}, {name}", f"{own:.1f}", f"`tokenizers`: {peer:.1f}"])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/host", description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", default=MODELS, help="ids or folders; the first with a chat template")
    add("--rounds", type=int, default=3)
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    # The targets are for two cores, which the clients share.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    folders = {
        model: fetch_checkpoint(model, argparse.Namespace(threads=1)) for model in args.models
    }
    python = peer_python.with_only(PINS)
    rows = streaming_rows(folders[args.models[0]], args.rounds) + planning_rows(args.rounds)
    for model, folder in folders.items():
        rows += tokenizing_rows(model, folder, python, args.rounds)
    print_table(HEADER, rows)


if __name__ == "__main__":
    main()
