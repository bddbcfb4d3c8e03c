"""One server reads prompts for another. No bit changes, and no fault of it costs a request."""

import contextlib
import functools
import hashlib
import json
import re
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from asking import ask, ask_at_once, random_prompt
from gpus import ON_GPU
from server import PATIENCE_S, eventually, free_port, refusal, serve, stop
from tiny_model import TinyModel

ROUTE = "/prefill/v1"
SPLIT = "troupe:split_prefill_tokens_total"
COMPUTED = "troupe:rank_tokens_total"
KEY = "sesame-2718"
BLOCK = 16
# A record's header, and keys and values of 3 layers with 2 heads of 16 numbers in 16 bits.
FRAME_BYTES = 1 + 64 + 2 * 3 * 2 * 16 * 2 * BLOCK
# The plain kernels take longer to read this than the tests wait. A longer prompt on the tuned ones
# would not do: a sanitized reader is silent for seconds while it parses that.
ENDLESS_PROMPT = [7] * 20_000


@pytest.fixture(scope="module")
def reader(tiny_folder):
    with serve(tiny_folder, "--api-key", KEY, "--max-num-batched-tokens", 100) as server:
        yield server


@pytest.fixture(scope="module")
def writer(tiny_folder, reader):
    env = {"TROUPE_PREFILL_API_KEY": KEY}
    with serve(tiny_folder, "--prefill-url", f"{reader.url}/v1", env=env) as server:
        yield server


@pytest.fixture(scope="module")
def serve_slowly(tmp_path_factory):
    folder = TinyModel(context=21_000).write(tmp_path_factory.mktemp("endless"))
    return functools.partial(serve, folder, "--threads", 1, env={"TROUPE_CPU_ISA": "plain"})


def fingerprint_of(server):
    """From its complaint about an empty one."""
    reply = server.post(ROUTE, fingerprint="", tokens=[1])
    return "; ".join(re.findall(r"it has '(.*?)'", reply.json()["error"]["message"]))


def split_tokens(server, twin, prompt, **fields):
    """How many tokens came from the reader, for an answer that has to be the twin's."""
    before = server.metric(SPLIT)
    assert ask(server, prompt, **fields) == ask(twin, prompt, **fields)
    return server.metric(SPLIT) - before


def log_lines(server):
    return [line for line in server.log().splitlines() if "split prefill on" in line]


@contextlib.contextmanager
def mock_reader(answer):
    """Gives a URL. `answer` turns a request into a status and a body, or into None to hang."""
    over = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            reply = answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            if reply is None:
                over.wait(PATIENCE_S)
                return
            self.send_response(reply[0])
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                self.wfile.write(reply[1])

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as mock:
        threading.Thread(target=mock.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{mock.server_port}"
        finally:
            over.set()
            mock.shutdown()


def frames_of(body):
    """A reply's block frames, and what follows them."""
    frames = []
    while (body := body.lstrip(b".")).startswith(b"B"):
        frames.append(body[:FRAME_BYTES])
        body = body[FRAME_BYTES:]
    return frames, body


@pytest.mark.parametrize(("length", "sent"), [(511, 0), (512, 511), (513, 512), (1000, 992)])
def test_a_long_prompt_is_read_there_and_keeps_its_bits(writer, reader, tiny, length, sent):
    computed, read = writer.metric(COMPUTED), reader.metric("vllm:prompt_tokens_total")
    assert split_tokens(writer, tiny, random_prompt(length), tokens=1) == sent
    assert eventually(lambda: writer.metric(COMPUTED) - computed == length - sent)
    assert reader.metric("vllm:prompt_tokens_total") - read >= sent
    assert eventually(reader.is_idle) and eventually(writer.is_idle)


def test_only_what_is_lacking_is_sent_and_counts_as_cached(writer, tiny):
    head = random_prompt(200, seed=1)
    ask(writer, head, cache_salt="ünï")
    assert split_tokens(writer, tiny, head + random_prompt(700), cache_salt="ünï") == 896 - 192
    usage = writer.complete(random_prompt(700, seed=2))["usage"]
    assert usage["prompt_tokens_details"]["cached_tokens"] == 688


def test_a_request_opts_in_or_out(writer, tiny):
    assert split_tokens(writer, tiny, random_prompt(40), split_prefill=True) == 32
    assert split_tokens(writer, tiny, random_prompt(5), split_prefill=True) == 0
    assert split_tokens(writer, tiny, random_prompt(800), split_prefill=False) == 0
    assert "split_prefill" in writer.post("/v1/completions", prompt="a", split_prefill=1).text


def test_more_prompts_than_calls_are_all_read_there(writer, tiny):
    requests = [
        {"prompt": random_prompt(70, seed), "cache_salt": f"{seed}", "split_prefill": True}
        for seed in range(40)
    ]
    before = writer.metric(SPLIT)
    assert ask_at_once(writer, requests) == ask_at_once(tiny, requests)
    assert writer.metric(SPLIT) - before == 64 * len(requests)
    assert not log_lines(writer)


def test_a_cache_with_scales_splits_too(tiny_folder):
    flags = ("--kv-cache-dtype", "int8")
    with (
        serve(tiny_folder, *flags) as there,
        serve(tiny_folder, *flags, "--prefill-url", there.url) as here,
    ):
        assert split_tokens(here, there, random_prompt(600)) == 592


def test_gpus_split_too(gpu, tiny_folder):
    with serve(tiny_folder, *ON_GPU, env=gpu) as there:
        flags = ("--prefill-url", there.url, "--prefill-min-tokens", 32)
        with serve(tiny_folder, *ON_GPU, *flags, env=gpu) as here:
            found = ask(here, random_prompt(50), 2)
            assert here.metric(SPLIT) == 48
            assert found == ask(here, random_prompt(50), 2, cache_salt="b", split_prefill=False)


def test_a_cancellation_and_a_deadline_free_the_reader(serve_slowly):
    with serve_slowly() as there, serve_slowly("--prefill-url", there.url) as here:
        with here.stream(prompt=ENDLESS_PROMPT, max_tokens=1):
            assert eventually(lambda: there.metric("vllm:num_requests_running") == 1)
        assert eventually(there.is_idle, 30) and eventually(here.is_idle)
        reply = here.post("/v1/completions", prompt=ENDLESS_PROMPT, timeout_ms=1500)
        assert reply.status_code == 408
        assert eventually(there.is_idle, 30) and eventually(here.is_idle)
        assert here.metric(COMPUTED) == 0 and not log_lines(here)


def test_blocks_leave_while_later_ones_are_computed_and_a_queued_call_lives(serve_slowly):
    flags = ("--max-num-seqs", 1, "--max-num-queued-reqs", 2)
    with serve_slowly(*flags) as there:
        body = {"fingerprint": fingerprint_of(there), "tokens": ENDLESS_PROMPT}
        with there.http.stream("POST", ROUTE, json=body) as first:
            pieces = first.iter_bytes()
            assert next(filter(None, (piece.lstrip(b".") for piece in pieces))).startswith(b"B")
            with there.http.stream("POST", ROUTE, json={**body, "cache_salt": "b"}) as queued:
                signs_of_life = queued.iter_bytes(2)
                assert next(signs_of_life) == b".."
                assert there.post(ROUTE, **body).status_code == 429
            assert there.metric("vllm:prompt_tokens_total") == 0


def test_a_server_that_names_itself_does_not_loop(tiny_folder, tiny):
    port = free_port()
    with serve(tiny_folder, "--prefill-url", f"http://127.0.0.1:{port}", port=port) as server:
        assert split_tokens(server, tiny, random_prompt(600)) == 592
        assert not log_lines(server)


def test_a_dead_reader_is_logged_once_and_used_again_when_it_is_back(tiny_folder, tiny):
    port, seeds = free_port(), iter(range(10**6))
    with serve(tiny_folder, "--prefill-url", f"http://127.0.0.1:{port}") as here:

        def is_split():
            return split_tokens(here, tiny, random_prompt(520, next(seeds)), tokens=1) > 0

        assert not any(is_split() for _ in range(3))
        with serve(tiny_folder, port=port):
            assert eventually(is_split)
        failure, recovery = log_lines(here)
    assert "failed" in failure and "works again" in recovery


def flip(frame):
    return frame[:-1] + bytes([frame[-1] ^ 1])


FAULTS = {
    "hangs": (lambda _: None, 0, "silent for 5 s"),
    "garbage": (lambda _: (200, b"<html>" * 1000), 0, "not a stream of blocks"),
    "repeats the key": (lambda _: (403, f"no\n{KEY}".encode() * 999), 0, r"403: no\x0a[key]"),
    "dies": (lambda frames: (200, b"".join(frames)[: 3 * FRAME_BYTES + 99]), 3, "cut short"),
    "damages": (lambda frames: (200, frames[0] + flip(frames[1]) + frames[2]), 1, "damaged"),
    "skips": (lambda frames: (200, b"".join(frames[1:]) + b"E"), 0, "not the one"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_reader_costs_no_request_and_its_sound_blocks_count(tiny_folder, tiny, fault):
    spoil, blocks, words = FAULTS[fault]

    def answer(request):
        return spoil(frames_of(tiny.post(ROUTE, **request).content)[0])

    with (
        mock_reader(answer) as url,
        serve(tiny_folder, "--prefill-url", url, "--prefill-api-key", KEY) as here,
    ):
        assert split_tokens(here, tiny, random_prompt(600), cache_salt=fault) == blocks * BLOCK
        [line] = log_lines(here)
        assert words in line and KEY not in here.log()


@pytest.mark.parametrize(
    ("seed", "flags", "words"),
    [
        (1, (), "it has 'files "),
        (0, ("--block-size", 32), "it has 'blocks of 32' and the caller 'blocks of 16'; start"),
        (0, ("--kv-cache-dtype", "bfloat16"), "it has 'kv b"),
        (0, ("--no-enable-prefix-caching",), "--no-enable-prefix-caching"),
        (0, ("--api-key", KEY), "401: give one of its keys"),
        (0, ("--max-model-len", 100), "maximum context length is 100"),
    ],
)
def test_a_reader_that_will_not_do_says_why_once(tiny_folder, tiny, tmp_path, seed, flags, words):
    with (
        serve(TinyModel(seed=seed).write(tmp_path), *flags) as there,
        serve(tiny_folder, "--prefill-url", there.url) as here,
    ):
        assert not any(split_tokens(here, tiny, random_prompt(600, one)) for one in range(2))
        [line] = log_lines(here)
        assert words in line


def test_the_route_sends_records_with_the_documented_names(reader):
    def text(value):
        return struct.pack("<I", len(value)) + value.encode()

    fingerprint, tokens = fingerprint_of(reader), random_prompt(70)
    names = [hashlib.sha256(b"R" + text(fingerprint) + text("salt")).digest()]
    for start in range(0, 64, BLOCK):
        ids = struct.pack(f"<{BLOCK}I", *tokens[start : start + BLOCK])
        names.append(hashlib.sha256(b"B" + names[-1] + ids).digest())
    body = {"fingerprint": fingerprint, "tokens": tokens, "cache_salt": "salt", "first_block": 1}
    frames, rest = frames_of(reader.post(ROUTE, **body).content)
    assert ([frame[17:49] for frame in frames], rest) == (names[2:], b"E")


@pytest.mark.parametrize(
    ("changes", "status", "words"),
    [
        ({"fingerprint": None}, 400, "'fingerprint'"),
        ({"fingerprint": "another"}, 409, "the caller 'another'"),
        ({"tokens": None}, 400, "'tokens'"),
        ({"tokens": "text"}, 400, "'tokens'"),
        ({"tokens": []}, 400, "no tokens"),
        ({"tokens": [10**6] * 16}, 400, "1000000"),
        ({"tokens": [1] * 2000}, 400, "context_length_exceeded"),
        ({"first_block": 3}, 400, "'first_block'"),
        ({"first_block": -1}, 400, "'first_block'"),
        ({"cache_salt": "s" * 2000}, 400, "'cache_salt'"),
    ],
)
def test_the_route_refuses_a_bad_request(reader, changes, status, words):
    body = {"fingerprint": fingerprint_of(reader), "tokens": [1] * 40, **changes}
    reply = reader.post(ROUTE, **body)
    assert reply.status_code == status and words in reply.text, reply.text


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--prefill-url", "ftp://127.0.0.1:8000"), "must look like"),
        (("--prefill-url", f"http://me:{KEY}@127.0.0.1"), "--prefill-api-key"),
        (("--prefill-url", "http://127.0.0.1", "--prefill-api-key", f"{KEY}\n"), "control"),
        (("--prefill-url", "http://127.0.0.1", "--no-enable-prefix-caching"), "cannot go with"),
        (("--prefill-min-tokens", 9), "requires --prefill-url"),
    ],
)
def test_bad_flags_stop_the_start(tiny_folder, flags, words):
    line = refusal(tiny_folder, *flags)
    assert words in line and KEY not in line and "\n" not in line


def test_servers_whose_caches_are_full_change_no_bit(tiny_folder, tiny):
    tight = ("--kv-cache-memory-bytes", 66 * FRAME_BYTES)
    requests = [{"prompt": random_prompt(300, seed), "tokens": 100} for seed in range(12)]
    with serve(tiny_folder, *tight) as there:
        flags = ("--prefill-url", there.url, "--prefill-min-tokens", 64, "--kv-host-bytes", "1M")
        with serve(tiny_folder, *tight, *flags) as here:
            assert ask_at_once(here, requests) == ask_at_once(tiny, requests)
            # Those may have finished one by one, but these cannot all fit.
            crowd = {"prompt": random_prompt(300, 12), "n": 8, "max_tokens": 120, "logprobs": 0}
            crowd |= {"ignore_eos": True, "temperature": 1, "seed": 1}
            assert here.complete(**crowd)["choices"] == tiny.complete(**crowd)["choices"]
            assert here.metric(SPLIT) > 0 and here.metric("vllm:num_preemptions_total") > 0
            assert eventually(there.is_idle) and eventually(here.is_idle) and not log_lines(here)


@pytest.mark.parametrize("side", ["reader", "writer"])
def test_either_server_stops_cleanly_in_the_middle(serve_slowly, side):
    with (
        serve_slowly("--shutdown-timeout", 0) as there,
        serve_slowly("--shutdown-timeout", 0, "--prefill-url", there.url) as here,
        here.stream(prompt=ENDLESS_PROMPT, max_tokens=1),
    ):
        assert eventually(lambda: there.metric(COMPUTED) > 0)
        stop(there if side == "reader" else here)
        assert eventually(there.is_idle if side == "writer" else lambda: here.metric(COMPUTED))
