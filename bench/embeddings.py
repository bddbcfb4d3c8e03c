"""Sentences a second over HTTP, beside sentence-transformers called in a process of its own."""

import argparse
import array
import base64
import contextlib
import json
import re
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from random import Random

import llama_cpp
from servers import Command, Server, running

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
# The sentences of a round, and how many of them go into one call.
SHAPES = [(512, 512), (512, 32), (128, 1)]
TOLERANCE = 2e-3

HEADER = ["`embeddings`, sentences a second", "Troupe", "sentence-transformers", "lead"]

Calls = list[list[str]]
# Gives the seconds that the calls took, and the last sentence's vector.
Embedder = Callable[[Calls], tuple[float, list[float]]]


def sentences() -> list[str]:
    """The prose of Python's language reference."""
    text = " ".join(" ".join(topics.values()).split())
    found = re.findall(r"(?<=[.?] )[A-Z][\w ,;:()'\"“”’-]{15,600}[.?](?= )", text)
    return sorted(set(found))


def over_http(server: Server, calls: Calls) -> tuple[float, list[float]]:
    """In base64, as OpenAI's client asks for them."""
    began = time.perf_counter()
    for inputs in calls:
        body = {"model": "bench", "input": inputs, "encoding_format": "base64"}
        with server.request("/v1/embeddings", body) as reply:
            if reply.status != 200:
                raise SystemExit(f"Troupe answered {reply.read()!r}")
            items = json.load(reply)["data"]
        vectors = [array.array("f", base64.b64decode(item["embedding"])) for item in items]
    return time.perf_counter() - began, vectors[-1].tolist()


def own_python() -> Path:
    python = llama_cpp.own_converter_python()
    pins = llama_cpp.BENCH / "requirements-embeddings.txt"
    llama_cpp.run(python, "-m", "pip", "install", "--requirement", pins)
    return python


@contextlib.contextmanager
def peer(python: str | Path, threads: int) -> Iterator[Embedder]:
    words = [python, llama_cpp.BENCH / "embeddings_peer.py", MODEL, str(threads)]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:

        def embed(calls: Calls) -> tuple[float, list[float]]:
            assert child.stdin and child.stdout
            print(json.dumps(calls), file=child.stdin, flush=True)
            if not (answer := child.stdout.readline()):
                raise SystemExit(f"{python} could not run sentence-transformers")
            seconds, vector = json.loads(answer)
            return seconds, vector

        yield embed


def race(embedders: list[Embedder], count: int, per_call: int, rounds: int) -> list[str]:
    """They take turns on the same sentences, and have to agree on the last one's vector."""
    corpus = sentences()
    speeds = []
    for round_number in range(rounds):
        chosen = Random(round_number).sample(corpus, count)
        calls = [chosen[first : first + per_call] for first in range(0, count, per_call)]
        times, vectors = zip(*(embed(calls) for embed in embedders), strict=True)
        if max(max(column) - min(column) for column in zip(*vectors, strict=True)) > TOLERANCE:
            raise SystemExit(f"the vectors of {chosen[-1]!r} differ")
        speeds.append([count / seconds for seconds in times])
    own, *other = (statistics.median(column) for column in zip(*speeds, strict=True))
    beside = [f"{other[0]:,.0f}", f"{own / other[0]:.2f}×"] if other else ["", ""]
    return [f"{count} sentences, {per_call} in a call", f"{own:,.0f}", *beside]


def measure(troupe: Command, args: argparse.Namespace) -> list[list[str]]:
    """`troupe` lacks only the model."""
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(running(troupe))
        embedders: list[Embedder] = [partial(over_http, server)]
        if not args.no_peer:
            python = args.torch_python or own_python()
            embedders.append(stack.enter_context(peer(python, args.threads)))
        for embed in embedders:
            embed([sentences()[:256]])
        return [race(embedders, count, per_call, args.rounds) for count, per_call in SHAPES]
