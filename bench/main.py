"""Times Troupe beside a native build of llama.cpp, and prints Markdown tables of the medians."""

import argparse
import contextlib
import os
import re
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import TypeVar

import adapters
import chats
import choices
import embeddings
import footprint
import llama_cpp
import paired_servers
import perplexity
import redis_server
import reuse
import schema
import speculation
import window
from servers import Command, Server, running
from workloads import WORKLOADS, warm_up

TROUPE = os.environ.get("TROUPE") or Path(__file__).resolve().parents[1] / "build/release/troupe"

Medians = dict[str, float]  # By server.
Figure = TypeVar("Figure", float, chats.Outcome)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parts = [*WORKLOADS, "chats", "choices", "footprint", "reuse", "window", "ranks"]
    parts += ["process"]
    parts += ["schema", "adapters", "perplexity", "embeddings", "speculation"]
    add = parser.add_argument
    add("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct", help="an id or a folder")
    add("--workloads", nargs="+", choices=parts, default=parts)
    add("--rounds", type=int, default=3)
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for every server")
    add("--no-peer", action="store_true", help="time Troupe alone")
    types = llama_cpp.FLOAT_TYPES
    add("--peer-types", nargs="+", choices=types, default=types, help="of its weights")
    add("--gguf", metavar="TYPE", help="both serve one GGUF file of this type, such as Q4_0")
    add("--torch-python", help="a Python with torch and transformers, to convert the model with")
    args = parser.parse_args()
    if args.rounds < 1 or args.threads < 1:
        parser.error("--rounds and --threads must be at least 1")
    if "ranks" in args.workloads and args.threads < 2:
        if args.workloads is not parts:
            parser.error("ranks needs --threads of at least 2")
        args.workloads.remove("ranks")
    if "reuse" in args.workloads and not redis_server.PROGRAM:
        parser.error("reuse needs redis-server or valkey-server; scripts/test installs one")
    return args


def checkpoint_folder(model: str) -> Path:
    """Where the model's files lie, once Troupe has started with it."""
    if Path(model).is_dir():
        return Path(model).resolve()
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    home = Path(os.environ.get("HF_HOME") or caches / "huggingface")
    named = os.environ.get("HF_HUB_CACHE") or os.environ.get("HUGGINGFACE_HUB_CACHE")
    repository = Path(named or home / "hub").expanduser() / f"models--{model.replace('/', '--')}"
    ref = repository / "refs/main"
    try:
        return repository / "snapshots" / ref.read_text().strip()
    except OSError as failure:
        sys.exit(f"cannot read {ref}: {failure.strerror}; give --model the model's folder")


def troupe_command(model: str | Path, args: argparse.Namespace) -> Command:
    flags = ["--served-model-name", "bench", "--device", "cpu", "--threads", str(args.threads)]
    # Answers to random tokens repeat themselves, so lookup would flatter Troupe.
    return [TROUPE, "serve", model, *flags, "--speculative-config", '{"method": "none"}']


def fetch_checkpoint(model: str, args: argparse.Namespace) -> Path:
    """Starting with a model downloads it."""
    with running(troupe_command(model, args)):
        return checkpoint_folder(model)


def peer_commands(workload: str, checkpoint: Path, args: argparse.Namespace) -> dict[str, Command]:
    if args.no_peer:
        return {}
    common: Command = [llama_cpp.program("llama-server"), "--threads", str(args.threads)]
    kinds = [args.gguf] if args.gguf else args.peer_types
    models = {kind: llama_cpp.gguf(checkpoint, kind, args.torch_python) for kind in kinds}
    return {
        f"llama.cpp {kind}{suffix}": [*common, "--alias", "bench", "--model", model, *flags]
        for suffix, flags in llama_cpp.settings(workload).items()
        for kind, model in models.items()
    }


def take_turns(
    workload: str,
    measure: Callable[[Server, Random], Figure],
    commands: dict[str, Command],
    rounds: int,
) -> dict[str, list[Figure]]:
    """The servers take turns within each round, so that a noisy spell hits them all.

    They are started afresh, and each round has its own seed, so that none sees a prompt twice.
    """
    figures: dict[str, list[Figure]] = {name: [] for name in commands}
    with contextlib.ExitStack() as stack:
        servers = {name: stack.enter_context(running(words)) for name, words in commands.items()}
        for server in servers.values():
            warm_up(server, Random("warm-up"))
        for round_number in range(rounds):
            for name, server in servers.items():
                figure = measure(server, Random(round_number))
                figures[name].append(figure)
                print(f"{workload}, {name}: {figure:.1f}", file=sys.stderr)
    return figures


def race(workload: str, commands: dict[str, Command], rounds: int) -> Medians:
    figures = take_turns(workload, WORKLOADS[workload].measure, commands, rounds)
    return {name: statistics.median(values) for name, values in figures.items()}


def lead(workload: str, medians: Medians) -> float:
    """How many times better Troupe is than the best of the others."""
    peers = [figure for name, figure in medians.items() if name != "Troupe"]
    if WORKLOADS[workload].lower_is_better:
        return min(peers) / medians["Troupe"]
    return medians["Troupe"] / max(peers)


def print_table(header: list[str], rows: list[list[str]]) -> None:
    print()
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |", flush=True)


def print_races(results: dict[str, Medians]) -> None:
    names = list(dict.fromkeys(name for medians in results.values() for name in medians))
    has_peers = len(names) > 1
    rows = [
        [
            f"`{workload}`: {WORKLOADS[workload].description}",
            *(f"{medians[name]:,.1f}" if name in medians else "" for name in names),
            *([f"{lead(workload, medians):.2f}×"] if has_peers else []),
        ]
        for workload, medians in results.items()
    ]
    print_table(["workload", *names, *(["lead over the best peer"] if has_peers else [])], rows)


def print_variant(title: str, commands: dict[str, Command], rounds: int) -> None:
    first, second = commands.values()
    print_table([f"`{title}`", *commands, "share"], paired_servers.measure(first, second, rounds))


def print_perplexities(checkpoint: Path, args: argparse.Namespace) -> None:
    ours = {"the checkpoint": troupe_command(args.model, args)}
    for kind in perplexity.QUANTIZATIONS:
        ours[f"`--quantization {kind}`"] = [*ours["the checkpoint"], "--quantization", kind]
    theirs: dict[str, Command] = {}
    for kind in [] if args.no_peer else perplexity.FILE_TYPES:
        file = llama_cpp.gguf(checkpoint, kind, args.torch_python)
        program = llama_cpp.program("llama-perplexity")
        ours[f"GGUF {kind}"] = troupe_command(file, args)
        theirs[f"GGUF {kind}"] = [program, "--threads", str(args.threads), "--model", file]
    print_table(perplexity.HEADER, perplexity.measure(ours, theirs))


def print_speculation(args: argparse.Namespace) -> None:
    files = []
    for model in [] if args.no_peer else [speculation.MODEL, speculation.DRAFT_MODEL]:
        folder = fetch_checkpoint(model, args)
        files.append(llama_cpp.gguf(folder, args.peer_types[0], args.torch_python))
    peer: Command | None = None
    if files:
        flags = ["--threads", str(args.threads), "--alias", "bench", "-np", "16", "-c", "8192"]
        peer = [llama_cpp.program("llama-server"), *flags, "--model", files[0]]
    troupe = troupe_command(speculation.MODEL, args)
    rows = speculation.measure(troupe, peer, ["--model-draft", *files[1:]], args.rounds)
    print_table(speculation.HEADER, rows)


def processor_name() -> str:
    names = re.findall(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    return str(names[0]) if names else os.uname().machine


def main() -> None:
    args = parse_arguments()
    troupe = troupe_command(args.model, args)
    print(f"loading {args.model}, after downloading it if need be", file=sys.stderr)
    checkpoint = fetch_checkpoint(args.model, args)
    weight_files = list(checkpoint.glob("*.safetensors"))
    if args.gguf:
        weight_files = [llama_cpp.gguf(checkpoint, args.gguf, args.torch_python)]
        troupe = troupe_command(weight_files[0], args)

    def entrants(workload: str) -> dict[str, Command]:
        return {"Troupe": troupe} | peer_commands(workload, checkpoint, args)

    workloads = [name for name in WORKLOADS if name in args.workloads]
    results = {name: race(name, entrants(name), args.rounds) for name in workloads}

    print(f"{args.model}, {args.threads} threads of {processor_name()}, medians of {args.rounds}")
    if results:
        print_races(results)
    if "chats" in args.workloads:
        outcomes = take_turns("chats", chats.measure, entrants("chats"), args.rounds)
        print_table(chats.HEADER, chats.rows(outcomes))
    if "choices" in args.workloads:
        print_table(choices.HEADER, choices.measure(troupe, args.rounds))
    if "footprint" in args.workloads:
        print_table(["Troupe", ""], footprint.measure(troupe, weight_files, args.rounds))
    if "perplexity" in args.workloads:
        print_perplexities(checkpoint, args)
    if "reuse" in args.workloads:
        print_table(reuse.HEADER, reuse.measure(troupe, checkpoint, args.rounds))
    if "window" in args.workloads:
        print_table(window.HEADER, window.measure(troupe))
    if "ranks" in args.workloads:
        # Both have the same threads in all, so the ratio is what dividing the model costs.
        two_ranks = [*troupe, "--tensor-parallel-size", "2"]
        print_variant("ranks", {"one rank": troupe, "two ranks": two_ranks}, args.rounds)
    if "process" in args.workloads:
        alone = [*troupe, "--distributed-executor-backend", "uni"]
        print_variant("process", {"one process": alone, "with a worker's": troupe}, args.rounds)
    if "schema" in args.workloads:
        print_table(schema.HEADER, schema.measure(troupe, args.rounds))
    if "adapters" in args.workloads:
        print_table(adapters.HEADER, adapters.measure(troupe, checkpoint, args.rounds))
    if "speculation" in args.workloads:
        print_speculation(args)
    if "embeddings" in args.workloads:
        print_table(
            embeddings.HEADER, embeddings.measure(troupe_command(embeddings.MODEL, args), args)
        )


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as failure:
        sys.exit(str(failure))
