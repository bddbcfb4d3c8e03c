"""Starts those that take turns in bench/table, on one type of weights."""

import argparse
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from random import Random

import llama_cpp
import openvino_runner
from main import troupe_command
from results import LLAMA_CPP, OPENVINO, TROUPE, Refusal, Results
from servers import Command, running
from workloads import Load, Timeline, serve

# By the number of streams. llama.cpp writes all of its KV cache at the start, so several servers
# fit in memory only if each has no more than its loads need.
LLAMA_CPP_SLOTS = {1: ["-np", "1", "-c", "2304"], 16: ["-np", "16", "-c", "4096"]}


@dataclass(frozen=True)
class Entrant:
    name: str
    setting: str
    serve: Callable[[Load, Random], list[Timeline]]
    only_streams: int | None = None


@dataclass
class Lineup:
    """All that it starts runs until `stack` is closed."""

    args: argparse.Namespace
    checkpoint: Path
    weights: str
    results: Results
    stack: ExitStack

    def file(self, float_type: str) -> Path:
        kind = float_type if self.weights == "16-bit" else self.weights
        return llama_cpp.gguf(self.checkpoint, kind, self.args.torch_python)

    def over_http(self, command: Command) -> Callable[[Load, Random], list[Timeline]]:
        return partial(serve, self.stack.enter_context(running(command)))

    def troupe(self) -> Entrant:
        model = self.checkpoint if self.weights == "16-bit" else self.file(self.weights)
        return Entrant(TROUPE, "", self.over_http(troupe_command(model, self.args)))

    def llama_servers(self, stream_counts: set[int]) -> Iterator[Entrant]:
        common: Command = [llama_cpp.program("llama-server"), "--threads", str(self.args.threads)]
        common = [*common, "--alias", "bench", "--cache-ram", "0"]
        kinds = self.args.peer_types if self.weights == "16-bit" else [""]
        for kind, flash, streams in product(kinds, self.args.flash_attention, stream_counts):
            flags = ["--model", str(self.file(kind)), "-fa", flash, *LLAMA_CPP_SLOTS[streams]]
            setting = f"{kind} -fa {flash}".strip()
            yield Entrant(LLAMA_CPP, setting, self.over_http([*common, *flags]), streams)

    def openvino_if_it_opens(self) -> Iterator[Entrant]:
        model = self.file(openvino_runner.FLOAT_TYPE)
        try:
            pipeline = openvino_runner.running(model, self.args.threads)
            yield Entrant(OPENVINO, "", self.stack.enter_context(pipeline))
        except openvino_runner.CannotOpen as failure:
            self.results.refusals.append(Refusal(self.weights, OPENVINO, str(failure)))

    def start(self, loads: list[Load]) -> list[Entrant]:
        servers = [self.troupe()]
        if "llama.cpp" in self.args.peers:
            servers += self.llama_servers({load.streams for load in loads})
        if "openvino" in self.args.peers:
            servers += self.openvino_if_it_opens()
        for server in servers:
            server.serve(Load(1, 64, 4), Random("warm-up"))
        return servers
