"""What SIGTERM and SIGINT do to open requests, to new ones and to probes."""

import json
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from server import PATIENCE_S, eventually, refusal, serve
from tiny_model import TinyModel

CONTEXT = 500_000
ENDLESS = {"prompt": "Go on", "max_tokens": CONTEXT - 100, "ignore_eos": True}
LONG_PROMPT = {"prompt": [7] * 20_000, "max_tokens": 1}
SHORT = {"prompt": "Hi", "max_tokens": 40, "ignore_eos": True}
# Longer than the tests wait, so a server that sits it out fails them.
NEVER = 10 * PATIENCE_S


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return TinyModel(context=CONTEXT).write(tmp_path_factory.mktemp("endless"))


def serve_slowly(folder, *flags):
    """It takes longer than the tests wait to read LONG_PROMPT, or to fill a socket with tokens.

    A stream whose socket is full would not be told that it is cut off.
    """
    return serve(folder, *flags, "--threads", 1, env={"TROUPE_CPU_ISA": "plain"})


def begin_to_stop(server):
    server.process.terminate()
    assert eventually(lambda: server.http.get("/health").status_code == 503)


def assert_cut_off(server, chunks):
    assert list(chunks)[-1]["error"]["code"] == "unavailable"
    assert server.process.wait(PATIENCE_S) == 0
    assert "cut off 1 open" in server.log()


@pytest.mark.parametrize("inherited", [signal.SIG_DFL, signal.SIG_IGN], ids=["plain", "nohup"])
def test_a_hangup_is_like_sigterm_unless_it_is_ignored(folder, inherited):
    before = signal.signal(signal.SIGHUP, inherited)
    try:
        with serve(folder) as server, server.stream(**SHORT | {"max_tokens": 300}) as chunks:
            next(chunks)
            for pid in (*server.workers(), server.process.pid):
                os.kill(pid, signal.SIGHUP)
            assert list(chunks)[-1]["choices"][0]["finish_reason"] == "length"
            if inherited == signal.SIG_DFL:
                assert server.process.wait(PATIENCE_S) == 0
            else:
                assert server.metric("troupe:worker_restarts_total") == 0 and server.is_healthy()
    finally:
        signal.signal(signal.SIGHUP, before)


def test_queued_requests_finish_while_new_ones_are_refused(folder):
    flags = ("--max-num-seqs", 1, "--shutdown-timeout", NEVER)
    with serve_slowly(folder, *flags) as server, ThreadPoolExecutor(1) as pool:
        expected = server.complete(**SHORT)["choices"]
        assert eventually(server.is_idle)
        # An answer would give up its place whenever its reader fell behind.
        with server.stream("busy", **LONG_PROMPT) as chunks:
            assert eventually(lambda: server.metric("vllm:num_requests_running") == 1)
            queued = pool.submit(server.post, "/v1/completions", temperature=0, **SHORT)
            assert eventually(lambda: server.metric("vllm:num_requests_waiting") == 1)
            begin_to_stop(server)

            assert server.metric("vllm:num_requests_running") == 1
            refused = server.post("/v1/completions", **SHORT)
            assert refused.status_code == 503
            assert (refused.headers["retry-after"], refused.headers["connection"]) == ("1", "close")
            assert server.post("/v1/messages").json()["error"]["type"] == "overloaded_error"

            assert server.http.post("/v1/requests/busy/cancel").is_success
            assert list(chunks)[-1]["error"]["code"] == "cancelled"
        assert queued.result().json()["choices"] == expected
        assert queued.result().headers["connection"] == "close"
        assert server.process.wait(PATIENCE_S) == 0
        assert "cut off" not in server.log()


def test_a_request_whose_body_is_still_coming_is_served(folder):
    body = json.dumps({**SHORT, "stream": True}).encode()
    head = f"POST /v1/completions HTTP/1.1\r\nContent-Length: {len(body)}\r\n"
    with (
        serve(folder, "--shutdown-timeout", NEVER) as server,
        socket.create_connection(("127.0.0.1", server.port), PATIENCE_S) as client,
        client.makefile("rb") as reply,
    ):
        client.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
        assert b"100 Continue" in reply.readline()
        begin_to_stop(server)
        client.sendall(body)
        events = reply.read()
        assert b'"finish_reason":"length"' in events and events.endswith(b"0\r\n\r\n")
        assert server.process.wait(PATIENCE_S) == 0


@pytest.mark.parametrize("seconds", [0, 0.3])
def test_the_timeout_ends_what_is_left(folder, seconds):
    flags = ("--shutdown-timeout", seconds)
    with serve_slowly(folder, *flags) as server, server.stream(**ENDLESS) as chunks:
        server.process.terminate()
        assert_cut_off(server, chunks)


@pytest.mark.parametrize("flag", ["--shutdown-timeout", "--shutdown-delay"])
def test_a_second_signal_ends_the_wait(folder, flag):
    with serve_slowly(folder, flag, NEVER) as server, server.stream(**ENDLESS) as chunks:
        begin_to_stop(server)
        server.process.terminate()
        assert_cut_off(server, chunks)


def test_ctrl_c_waits_for_nothing(folder):
    flags = ("--shutdown-timeout", NEVER, "--shutdown-delay", NEVER)
    with serve_slowly(folder, *flags) as server, server.stream(**ENDLESS) as chunks:
        server.process.send_signal(signal.SIGINT)
        assert_cut_off(server, chunks)


def test_connections_without_a_request_do_not_keep_the_server(folder):
    with (
        serve(folder, "--shutdown-timeout", NEVER) as server,
        socket.create_connection(("127.0.0.1", server.port)) as hesitant,
    ):
        hesitant.sendall(b"POST /v1/compl")
        server.complete(**SHORT)
        server.process.terminate()
        assert server.process.wait(PATIENCE_S) == 0


def test_during_the_delay_health_is_red_and_requests_are_served(folder):
    with serve(folder, "--shutdown-delay", NEVER) as server:
        begin_to_stop(server)
        reply = server.post("/v1/completions", **SHORT)
        assert (reply.status_code, reply.headers["connection"]) == (200, "close")
        assert server.http.get("/health").status_code == 503


def test_the_server_leaves_by_itself_after_the_delay(folder):
    with serve(folder, "--shutdown-delay", 0.2) as server:
        server.process.terminate()
        assert server.process.wait(PATIENCE_S) == 0


@pytest.mark.parametrize("seconds", ["-1", "nan", "25s"])
def test_a_wrong_time_is_refused(folder, seconds):
    assert "a number of seconds" in refusal(folder, f"--shutdown-timeout={seconds}")
