"""The log's formats, its line for each request, and what stays out of it."""

import datetime
import json
import re
import subprocess

import pytest

from crashing import replace_worker
from server import PATIENCE_S, Server, command, eventually, free_port, refusal, serve, stop

JSON = ("--log-format", "json")
PROMPT = "a private matter"


@pytest.fixture(scope="module")
def server(tiny_folder):
    with serve(tiny_folder, *JSON, env={"TZ": "XYZ-9"}) as running:
        yield running


def lines_of(server):
    return [json.loads(line) for line in server.log().split("\n")[:-1]]


def line_of(server, request_id):
    def found():
        return [line for line in lines_of(server) if line.get("request_id") == request_id]

    assert eventually(found)
    [line] = found()
    return line


def log_of_a_request(folder, *flags):
    with serve(folder, *flags) as server:
        server.complete(PROMPT)
        stop(server)
        return server.log()


def test_a_requests_line_agrees_with_its_reply_and_has_no_prompt(server):
    server.complete(PROMPT * 3)
    reply = server.complete(PROMPT * 3, n=2)
    line = line_of(server, reply["id"])
    usage = reply["usage"]
    expected = {
        "level": "info",
        "message": "request",
        "client": "127.0.0.1",
        "status": 200,
        "method": "POST",
        "path": "/v1/completions",
        "model": server.model,
        **{name: usage[name] for name in ["prompt_tokens", "completion_tokens"]},
        "cached_tokens": usage["prompt_tokens_details"]["cached_tokens"],
    }
    assert {name: line[name] for name in expected} == expected and line["cached_tokens"] > 0
    assert line["first_token_ms"] == pytest.approx(reply["timings"]["first_token_ms"], abs=0.01)
    assert line["queue_ms"] <= line["first_token_ms"] <= line["total_ms"]
    time = datetime.datetime.strptime(line["time"], "%Y-%m-%dT%H:%M:%S.%f%z")
    assert abs(datetime.datetime.now(datetime.timezone.utc) - time).total_seconds() < 600
    assert "private" not in server.log()


def test_a_stream_that_fails_has_its_error_and_its_tokens_so_far(server):
    request = {"prompt": [5, 6, 7], "n": 64, "max_tokens": 1000, "ignore_eos": True, "logprobs": 20}
    with server.stream('my "own" id', **request) as chunks:
        reply_id = next(chunks)["id"]
        assert server.http.post(f"/v1/requests/{reply_id}/cancel").is_success
        list(chunks)
    line = line_of(server, 'my "own" id')
    assert (line["status"], line["error"], line["prompt_tokens"]) == (200, "cancelled", 3)
    assert line["completion_tokens"] > 0


def test_a_refusal_has_an_id_that_leads_to_its_line(server):
    reply = server.http.get("/nowhere")
    assert line_of(server, reply.headers["x-request-id"])["status"] == 404


def test_a_request_whose_id_cannot_be_repeated_gets_its_replys(server):
    headers = {"X-Request-Id": "x" * 2000}
    reply = server.http.post("/v1/completions", json={"prompt": PROMPT}, headers=headers)
    assert reply.headers["x-request-id"] == reply.json()["id"]
    assert line_of(server, reply.json()["id"])["status"] == 200


def test_probes_are_logged_only_for_debugging(tiny_folder):
    assert "/health" not in log_of_a_request(tiny_folder)
    assert " debug request " in log_of_a_request(tiny_folder, "--log-level", "debug")


@pytest.mark.parametrize(
    ("flags", "shown"),
    [
        ("--enable-log-requests", {"ready", "/v1/models", "/v1/completions", PROMPT}),
        ("--enable-log-requests --max-log-len 9", {"ready", "/v1/models", "/v1/completions"}),
        (
            "--enable-log-requests --disable-uvicorn-access-log",
            {"ready", "/v1/completions", PROMPT},
        ),
        ("--disable-uvicorn-access-log", {"ready"}),
        ("--disable-log-requests --enable-log-requests", {"ready"}),
        ("--log-level warning", set()),
    ],
)
def test_the_flags_choose_what_is_logged(tiny_folder, flags, shown):
    log = log_of_a_request(tiny_folder, *flags.split())
    assert {
        part for part in ["ready", "/v1/models", "/v1/completions", PROMPT] if part in log
    } == shown


@pytest.mark.parametrize("flags", [(), JSON])
def test_a_body_stays_within_its_line(tiny_folder, flags):
    body = b'{"prompt": "\xff\xe2\x80\xa8\x1b[2J"}\nerror forged'
    with serve(tiny_folder, "--enable-log-requests", *flags) as server:
        server.http.post("/tokenize", content=body)
        stop(server)
        [line] = [line for line in server.log().splitlines() if "forged" in line]
    assert "/tokenize" in line and line.isascii() and line.isprintable()
    logged = json.loads(line)["body"] if flags else json.loads(line.partition("body=")[2])
    assert logged == body.decode(errors="replace")


def test_a_start_that_fails_says_so_in_json(tmp_path):
    line = json.loads(refusal(tmp_path, *JSON).splitlines()[-1])
    assert line["level"] == "error" and "config.json" in line["message"]


def has_caught_up(server, lines):
    """Whether the log has come to its end, and counts what it lacks of so many `lines`."""
    # The count of lost lines comes with a later line.
    server.http.get("/later")
    log = server.log()
    lost = sum(map(int, re.findall(r"(\d+) lines are lost", log)))
    return "path=/later" in log and 0 < lines - log.count("path=/nowhere") <= lost


@pytest.mark.parametrize("is_read_at_last", [True, False])
def test_a_log_that_nobody_reads_holds_up_no_request_restart_or_stop(
    tiny_folder, tmp_path, is_read_at_last
):
    port, copy = free_port(), tmp_path / "log"
    words = command(tiny_folder, ("--enable-log-requests",), port)
    with subprocess.Popen(words, stderr=subprocess.PIPE) as process, copy.open("wb") as sink:
        reader = None
        try:
            server = Server(process, port, copy)
            assert eventually(server.is_healthy)
            # Together they are more than the pipe and the lines that may wait.
            for _ in range(600):
                assert server.http.post("/nowhere", content=b"x" * 65536).status_code == 404
            replace_worker(server)
            server.complete(PROMPT)
            if is_read_at_last:
                # Before the stop, since a server that stops gives up on a reader that pauses.
                reader = subprocess.Popen(["cat"], stdin=process.stderr, stdout=sink)
                assert eventually(lambda: has_caught_up(server, 600))
            process.terminate()
            assert process.wait(PATIENCE_S) == 0
        finally:
            process.kill()
            if reader:
                reader.wait(PATIENCE_S)
