"""What is timed. Prompts are random token ids, so that neither tokenizers nor caches count."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from random import Random
from typing import Any

from servers import Server

ORDINARY_TOKENS = range(1000, 20000)
LONG_PROMPT = 2048
# Two random prompts may begin alike, but not for longer than this.
CHANCE_TOKENS = 2


@dataclass(frozen=True)
class Timeline:
    sent: float
    chunks: list[float]
    cached_tokens: int

    def first_token_s(self) -> float:
        return self.chunks[0] - self.sent


def random_prompt(random: Random, length: int) -> list[int]:
    return random.choices(ORDINARY_TOKENS, k=length)


def cached_tokens(last_chunk: Any) -> int:
    return int(last_chunk["usage"]["prompt_tokens_details"]["cached_tokens"])


def require_cold(server: Server, cached: int) -> None:
    if cached > CHANCE_TOKENS:
        raise SystemExit(f"{server.process.args!r} had {cached} tokens of a new prompt cached")


def complete(server: Server, prompt: list[int], new_tokens: int, **fields: Any) -> Timeline:
    sent = time.perf_counter()
    options = {"max_tokens": new_tokens, "stream_options": {"include_usage": True}, **fields}
    chunks = list(server.stream("/v1/completions", prompt=prompt, ignore_eos=True, **options))
    usage = chunks[-1][1].get("usage") or {}
    asked = (len(prompt), new_tokens * fields.get("n", 1))
    if (usage.get("prompt_tokens"), usage.get("completion_tokens")) != asked:
        raise SystemExit(f"{server.process.args!r} did not do the work asked for: {chunks[-1][1]}")
    return Timeline(sent, [arrival for arrival, _ in chunks], cached_tokens(chunks[-1][1]))


def generate(server: Server, prompt: list[int], new_tokens: int) -> Timeline:
    """Completes a prompt that the server must not have seen."""
    timeline = complete(server, prompt, new_tokens)
    require_cold(server, timeline.cached_tokens)
    return timeline


def warm_up(server: Server, random: Random) -> None:
    generate(server, random_prompt(random, 64), 8)


@dataclass(frozen=True)
class Load:
    """Requests that are sent at once."""

    streams: int
    prompt_tokens: int
    new_tokens: int

    def prompts(self, random: Random) -> list[list[int]]:
        return [random_prompt(random, self.prompt_tokens) for _ in range(self.streams)]


def serve(server: Server, load: Load, random: Random) -> list[Timeline]:
    with ThreadPoolExecutor(load.streams) as pool:
        ask = partial(generate, server, new_tokens=load.new_tokens)
        return list(pool.map(ask, load.prompts(random)))


def reading_speed(load: Load, timelines: list[Timeline]) -> float:
    return load.prompt_tokens / timelines[0].first_token_s()


def writing_speed(load: Load, timelines: list[Timeline]) -> float:
    """The clock starts at the first token, which belongs to reading the prompt."""
    return (load.new_tokens - 1) / (timelines[0].chunks[-1] - timelines[0].chunks[0])


def output_speed(load: Load, timelines: list[Timeline]) -> float:
    seconds = max(t.chunks[-1] for t in timelines) - min(t.sent for t in timelines)
    return load.streams * load.new_tokens / seconds


@dataclass(frozen=True)
class Speed:
    """A workload whose figure is in tokens a second."""

    description: str
    load: Load
    figure: Callable[[Load, list[Timeline]], float]

    def measure(self, server: Server, random: Random) -> float:
        return self.figure(self.load, serve(server, self.load, random))


SPEEDS = {
    "prefill": Speed("reading 512 tokens", Load(1, 512, 1), reading_speed),
    "long": Speed("reading 2,048 tokens", Load(1, LONG_PROMPT, 1), reading_speed),
    "decode": Speed("one stream", Load(1, 16, 1 + 96), writing_speed),
    "deep": Speed("one stream after 2,048 tokens", Load(1, LONG_PROMPT, 1 + 48), writing_speed),
    "crowd": Speed("16 streams of 32 in and 64 out", Load(16, 32, 64), output_speed),
}


def stall(server: Server, random: Random) -> float:
    """The bystander streams from before the long prompt is sent until after it is answered."""
    short, long = random_prompt(random, 16), random_prompt(random, LONG_PROMPT)
    stream = server.stream("/v1/completions", prompt=short, ignore_eos=True, max_tokens=LONG_PROMPT)
    with closing(stream) as bystander, ThreadPoolExecutor(1) as pool:
        arrivals = [next(bystander)[0]]
        reading = pool.submit(generate, server, long, 1)
        for arrival, _ in bystander:
            arrivals.append(arrival)
            if reading.done():
                reading.result()
                return 1000 * max(later - earlier for earlier, later in pairwise(arrivals))
    raise SystemExit(f"{server.process.args!r} ended the stream before it had read the prompt")


@dataclass(frozen=True)
class Workload:
    description: str
    measure: Callable[[Server, Random], float]
    lower_is_better: bool = False


WORKLOADS = {
    **{name: Workload(f"{s.description}, tokens/s", s.measure) for name, s in SPEEDS.items()},
    "stall": Workload(
        "a stream's longest silence while 2,048 tokens are read, ms", stall, lower_is_better=True
    ),
}
