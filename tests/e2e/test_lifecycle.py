"""Deadlines, cancellation, full queues, and clients that leave or stop reading."""

import contextlib
import http.client
import itertools
import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from asking import ask, random_prompt
from server import PATIENCE_S, chunks_in, eventually, serve, stop
from tiny_model import TinyModel

# Either of these takes even a tiny model minutes, which is longer than the tests wait.
CONTEXT = 500_000
ENDLESS = {"prompt": "Go on", "max_tokens": CONTEXT - 100, "ignore_eos": True}
ENDLESS_PROMPT = {"prompt": [7] * (CONTEXT - 100), "max_tokens": 1}
QUEUE = 2


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return TinyModel(context=CONTEXT).write(tmp_path_factory.mktemp("endless"))


@pytest.fixture(scope="module")
def one_at_a_time(folder):
    # The limit counts the running request too.
    with serve(folder, "--max-num-seqs", 1, "--max-num-queued-reqs", 1 + QUEUE) as server:
        yield server


@pytest.fixture
def server(one_at_a_time):
    """Whatever a test did, its work is freed and the next request is served."""
    yield one_at_a_time
    assert eventually(one_at_a_time.is_idle)
    ask(one_at_a_time, "Still there?")


@contextlib.contextmanager
def busy(server):
    """Fills the server's one place. An answer would give it up whenever its reader fell behind."""
    with server.stream("busy", **ENDLESS_PROMPT):
        assert eventually(lambda: count(server, "running") == 1)
        try:
            yield
        finally:
            assert server.http.post("/v1/requests/busy/cancel").is_success


@contextlib.contextmanager
def begun_within(server, field):
    """An endless stream whose first token came within the limit in `field`, and that limit.

    A busy machine can miss any one limit, so it doubles until it is met.
    """
    for limit_s in (1, 2, 4, 8, 16, 32):
        body = {"stream": True, "temperature": 0, field: 1000 * limit_s, **ENDLESS}
        with server.http.stream("POST", "/v1/completions", json=body) as reply:
            chunks = chunks_in(reply.iter_bytes())
            if reply.status_code == 200 and "error" not in (first := next(chunks)):
                yield itertools.chain([first], chunks), limit_s
                return
    pytest.fail(f"no token came within any {field}")


@contextlib.contextmanager
def unread(server, **body):
    """Sends a request and reads nothing, over a connection that buffers little."""
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    connection.sock = socket.socket()
    connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.sock.settimeout(PATIENCE_S)
    connection.sock.connect(("127.0.0.1", server.port))
    with contextlib.closing(connection):
        request = json.dumps({"model": server.model, **body})
        connection.request("POST", "/v1/completions", request, {"Content-Type": "application/json"})
        yield connection


def count(server, state):
    return server.metric(f"vllm:num_requests_{state}")


def assert_timed_out(reply):
    assert (reply.status_code, reply.json()["error"]["code"]) == (408, "timeout")
    assert reply.headers["x-should-retry"] == "false"


def test_a_deadline_ends_a_request_with_a_408_and_no_sooner(server):
    reply = server.post("/v1/completions", timeout_ms=200, **ENDLESS)
    assert_timed_out(reply)
    assert reply.elapsed.total_seconds() >= 0.2


def test_in_a_stream_the_timeout_is_the_last_event(server):
    with begun_within(server, "timeout_ms") as (chunks, _):
        *tokens, last = chunks
    assert tokens and all("error" not in chunk for chunk in tokens)
    assert last["error"]["code"] == "timeout"


def test_the_first_token_timeout_ends_a_long_prompt(server):
    assert_timed_out(server.post("/v1/completions", first_token_timeout_ms=300, **ENDLESS_PROMPT))


def test_the_first_token_timeout_spares_a_stream_that_has_begun(server):
    with begun_within(server, "first_token_timeout_ms") as (chunks, limit_s):
        past_the_deadline = time.monotonic() + limit_s + 0.3
        while time.monotonic() < past_the_deadline:
            assert "error" not in next(chunks)


@pytest.mark.parametrize("field", ["timeout_ms", "first_token_timeout_ms"])
def test_time_in_the_queue_counts(server, field):
    with busy(server):
        assert_timed_out(server.post("/v1/completions", prompt="Hi", **{field: 200}))


@pytest.mark.parametrize("request_id", [None, "my-own-id"])
def test_a_stream_is_cancelled_by_its_replys_id_or_its_callers(server, request_id):
    with server.stream(request_id, **ENDLESS) as chunks:
        reply_id = next(chunks)["id"]
        assert server.http.post(f"/v1/requests/{request_id or reply_id}/cancel").is_success
        assert list(chunks)[-1]["error"]["code"] == "cancelled"


def test_cancelling_an_unknown_id_is_a_404(server):
    assert server.http.post("/v1/requests/nobody/cancel").status_code == 404


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("work", [ENDLESS, ENDLESS_PROMPT], ids=["decoding", "in its prompt"])
def test_a_closed_connection_frees_a_running_request(server, work, stream):
    with unread(server, stream=stream, **work):
        assert eventually(lambda: server.metric("vllm:kv_cache_usage_perc") > 0)
    assert eventually(server.is_idle, 20)


def test_a_closed_connection_frees_its_place_in_the_queue(server):
    with busy(server):
        with unread(server, **ENDLESS):
            assert eventually(lambda: count(server, "waiting") == 1)
        assert eventually(lambda: count(server, "waiting") == 0)
        assert count(server, "running") == 1


def test_a_full_queue_answers_429_and_those_in_it_are_served(server):
    with ThreadPoolExecutor(QUEUE) as pool:
        with busy(server):
            queued = [pool.submit(ask, server, random_prompt(9, seed)) for seed in range(QUEUE)]
            assert eventually(lambda: count(server, "waiting") == QUEUE)
            refused = server.post("/v1/completions", prompt="One too many", stream=True)
        answers = [request.result() for request in queued]
    assert refused.status_code == 429 and int(refused.headers["retry-after"]) >= 0
    assert answers == [ask(server, random_prompt(9, seed)) for seed in range(QUEUE)]


def test_a_reader_that_stops_holds_up_nobody_and_misses_nothing(server):
    # Large events fill the connection's buffers sooner.
    bulky = {"logprobs": 20, "return_tokens_as_token_ids": True, "return_token_ids": True}
    before = server.metric("vllm:generation_tokens_total")
    with unread(server, stream=True, temperature=0, **bulky, **ENDLESS) as connection:
        assert eventually(lambda: server.metric("vllm:generation_tokens_total") > before)
        ask(server, "May I?")
        made = int(server.metric("vllm:generation_tokens_total") - before)
        chunks = chunks_in(connection.getresponse())
        tokens = (token for chunk in chunks for token in chunk["choices"][0]["token_ids"])
        read = list(itertools.islice(tokens, made + 50))
    assert len(read) == made + 50
    # A token that was lost, repeated or changed on the way would alter how the text goes on.
    prompt = server.call("/tokenize", prompt=ENDLESS["prompt"])["tokens"]
    last = ask(server, prompt + read[:-20], 20)
    assert last.token_ids == read[-20:]


def test_sigterm_ends_the_server_cleanly_while_it_works(folder):
    with (
        serve(folder, "--shutdown-timeout", 0) as server,
        unread(server, stream=True, **ENDLESS),
        unread(server, **ENDLESS),
    ):
        assert eventually(lambda: count(server, "running") + count(server, "waiting") == 2)
        stop(server)
