"""What a crowd and a large request cost. It times things, so it is run by hand on an idle machine:

scripts/test tests/load -s -n0
"""

import contextlib
import http.client
import json
import resource
import select
import socket
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

from processes import memory_bytes
from server import PATIENCE_S, serve
from tiny_model import TinyModel

STREAMS = 10_000
KV_BYTES = 1 << 30
WATCH_S = 3


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With a sliding window, the model's own work is in proportion to a prompt too."""
    model = TinyModel("mistral", layers=1, context=65_536, config={"sliding_window": 256})
    return model.write(tmp_path_factory.mktemp("tiny"))


def health_times_ms(port):
    """As a probe does it: with a new connection each time."""
    times = []
    end = time.monotonic() + WATCH_S
    while time.monotonic() < end:
        start = time.perf_counter()
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("GET", "/health")
            assert connection.getresponse().status == 200
        times.append(1000 * (time.perf_counter() - start))
        time.sleep(0.01)
    return times


class Crowd:
    """Streams that are all read as fast as one thread can."""

    def __init__(self):
        self.poller = select.epoll()
        self.clients = {}
        self.accepted = set()
        self.speaking = set()

    def join(self, port, number):
        fields = {"prompt": f"Client {number}", "max_tokens": 60_000, "ignore_eos": True}
        body = json.dumps({**fields, "stream": True})
        client = socket.create_connection(("127.0.0.1", port))
        head = f"POST /v1/completions HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n"
        client.sendall((head + body).encode())
        self.clients[client.fileno()] = client
        self.poller.register(client, select.EPOLLIN)

    def read_until(self, is_done):
        deadline = time.monotonic() + PATIENCE_S
        while not is_done():
            assert time.monotonic() < deadline
            for descriptor, _ in self.poller.poll(0.05):
                piece = self.clients[descriptor].recv(65536)
                assert piece and b'"error"' not in piece, piece
                self.accepted.add(descriptor)
                if b"data: " in piece:
                    self.speaking.add(descriptor)

    def close(self):
        for client in self.clients.values():
            client.close()
        self.poller.close()


@pytest.mark.parametrize("running", [256, STREAMS])
def test_ten_thousand_streams_cost_little_and_health_stays_quick(folder, running):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    flags = ["--max-num-seqs", running, "--max-num-queued-reqs", STREAMS, "--threads", 1]
    flags += ["--kv-cache-memory-bytes", KV_BYTES]
    with (
        serve(folder, *flags) as server,
        ProcessPoolExecutor(1) as prober,
        contextlib.closing(Crowd()) as crowd,
    ):
        # Its process has to begin now, or it would inherit the crowd's sockets.
        prober.submit(int).result()
        for number in range(STREAMS):
            crowd.join(server.port, number)
        crowd.read_until(lambda: len(crowd.accepted) == STREAMS and len(crowd.speaking) >= running)
        tokens = server.metric("vllm:generation_tokens_total")
        probes = prober.submit(health_times_ms, server.port)
        crowd.read_until(probes.done)
        tokens = server.metric("vllm:generation_tokens_total") - tokens
        resident = memory_bytes(server.process.pid, "VmRSS")
        kv = server.metric("vllm:kv_cache_usage_perc") * KV_BYTES
    times = probes.result()
    # The whole server counts, with all that it holds when idle.
    each = (resident - kv) / STREAMS
    print(
        f"\n{STREAMS} streams, {running} running, {tokens / WATCH_S:.0f} tokens/s:"
        f" {each / 1000:.1f} KB each beside {kv / STREAMS / 1000:.1f} KB of KV; /health takes"
        f" {statistics.median(times):.1f} ms, and at most {max(times):.1f} ms of {len(times)}"
    )
    assert each < 100_000 and max(times) < 50


def words(count, salt):
    return " ".join(f"w{salt}x{number}" for number in range(count))


def read_prompt(size, salt):
    return "/v1/completions", {"prompt": [(salt + 7 * number) % 256 for number in range(size)]}


def tokenized_prompt(size, salt):
    return "/v1/completions", {"prompt": words(size, salt), "truncate_prompt_tokens": 16}


def conversation(size, salt):
    roles = ["user", "assistant"]
    messages = [{"role": roles[number % 2], "content": words(10, salt)} for number in range(size)]
    return "/v1/chat/completions", {"messages": messages, "truncate_prompt_tokens": 16}


def schema(size, salt):
    kinds = [{"type": "string"}, {"type": "integer"}, {"enum": ["yes", "no"]}]
    members = {name: kinds[index % 3] for index, name in enumerate(words(size, salt).split())}
    shape = {"type": "object", "properties": members, "required": list(members)}
    return "/v1/completions", {"prompt": "Fill it in", "structured_outputs": {"json": shape}}


def cost(folder, make, size):
    """The median seconds of five new requests, and the growth of the peak memory in bytes."""
    with serve(folder, "--threads", 1) as server:

        def seconds(path, fields):
            reply = server.post(path, max_tokens=1, **fields)
            assert reply.status_code == 200, reply.text
            return reply.elapsed.total_seconds()

        seconds(*make(1, 9))
        for pid in (server.process.pid, *server.workers()):
            Path(f"/proc/{pid}/clear_refs").write_text("5")  # Resets the peak.
        before = memory_bytes(server.process.pid, "VmRSS")
        times = [seconds(*make(size, 0))]
        growth = memory_bytes(server.process.pid, "VmHWM") - before
        times += [seconds(*make(size, salt)) for salt in range(1, 5)]
    return statistics.median(times), growth


@pytest.mark.parametrize(
    ("make", "usual"),
    [(read_prompt, 4000), (tokenized_prompt, 20_000), (conversation, 1000), (schema, 100)],
)
def test_ten_times_the_request_costs_about_ten_times_as_much(folder, make, usual):
    (seconds, memory), (more_seconds, more_memory) = (
        cost(folder, make, usual * n) for n in (1, 10)
    )
    print(
        f"\n{make.__name__}, {usual} and {10 * usual}: {1000 * seconds:.1f} and"
        f" {1000 * more_seconds:.1f} ms, {memory / 1e6:.1f} and {more_memory / 1e6:.1f} MB"
    )
    # A square would give 100. Memory comes in pieces, so less than a megabyte counts as one.
    assert more_seconds < 20 * seconds and more_memory < 20 * max(memory, 1e6)
