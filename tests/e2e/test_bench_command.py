"""`troupe bench`, against a mock with known delays and against Troupe."""

import itertools
import json
import resource
import socket
import statistics

import pytest

from mock_openai import DONE, MODEL, Crowd, Cut, Hang, Reply, delta, event, finish, refuse, usage
from server import PATIENCE_S, PROGRAM, eventually, serve
from stalls import runs
from terminal import on_terminal, troupe

SHORT = ("--random-input-len", 4)


@pytest.fixture
def bench(tmp_path):
    """Gives the run's outcome and its result file."""

    def run(server, *flags):
        file = tmp_path / "résult 1.json"
        outcome = troupe("bench", "--base-url", server.url, "--result-filename", file, *flags)
        assert file.exists(), outcome.err
        return outcome, json.loads(file.read_text())

    return run


def prompts(mock):
    return [request.body["prompt"] for request in mock.requests]


def test_the_figures_are_those_of_known_delays(mock, bench, report):
    # Five chunks of two tokens each. The chunks that open and close the answer are no tokens.
    steps = [Crowd(3), delta(role="assistant", content=""), 0.6, delta(content="ab")]
    steps += [0.2, delta(content="cd")] * 4 + [finish("length"), usage(7, 10), DONE]
    mock.script = lambda _: Reply(steps)
    flags = ["serve", "--backend", "openai-chat", "--num-prompts", 6, "--max-concurrency", 3]
    known_ms = {"ttft": 600, "itl": 200, "tpot": 800 / 9, "e2el": 1400}

    def is_close():
        outcome, result = bench(mock, *flags, *SHORT)
        assert outcome.status == 0 and "no usage" not in outcome.out
        assert (result["completed"], result["failed"], result["model_id"]) == (6, 0, MODEL)
        assert (result["total_input_tokens"], result["total_output_tokens"]) == (42, 60)
        assert mock.most_open == result["max_concurrent_requests"] == 3
        assert result["duration"] >= 2.8
        assert result["request_throughput"] == pytest.approx(6 / result["duration"])
        assert result["output_throughput"] == pytest.approx(60 / result["duration"])
        assert result["total_token_throughput"] == pytest.approx(102 / result["duration"])
        ratios = []
        for name, known in known_ms.items():
            measured = result[f"median_{name}_ms"]
            report(f"troupe bench: {name} is {measured:.1f} ms, where the mock takes {known:.1f}")
            assert f"{measured:.2f}" in outcome.out
            ratios.append(measured / known)
        return result["duration"] < 5.6 and all(0.8 < ratio < 1.5 for ratio in ratios)

    assert any(runs(is_close))


def test_a_thousand_streams_are_open_at_once(mock, bench):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    steps = [delta(content="a"), Crowd(1000), delta(content="b"), finish(), usage(4, 2), DONE]
    mock.script = lambda _: Reply(steps)
    _, result = bench(mock, *SHORT)
    assert (result["completed"], result["total_output_tokens"], mock.most_open) == (
        1000,
        2000,
        1000,
    )


def test_requests_arrive_at_the_rate_without_waiting_for_answers(mock, bench):
    mock.script = lambda _: Reply([Crowd(101), delta(content="a"), DONE])

    def gaps(*flags):
        mock.requests.clear()
        bench(mock, "--num-prompts", 101, "--request-rate", 100, *SHORT, *flags)
        return [b.arrival_s - a.arrival_s for a, b in itertools.pairwise(mock.requests)]

    assert any(0.8 < sum(even) < 2 for even in runs(lambda: gaps("--burstiness", 1000)))
    # A tenth of a Poisson process's gaps are over 2.3 times the mean.
    assert any(
        0.6 < sum(poisson) < 2.5 and statistics.quantiles(poisson, n=10)[-1] > 0.015
        for poisson in runs(gaps)
    )


def test_failures_are_counted_by_cause(mock, bench):
    token = delta(content="a")
    replies = [
        *[refuse(429, "full")] * 2,
        Reply([token, event(error={"message": "broke"}), DONE]),
        Reply([token]),
        Reply([token, Cut()]),
        Reply([b"data: 5\n\n"]),
        Reply([token, finish(), usage(3, 1), DONE]),
    ]
    mock.script = lambda _: replies.pop(0)
    outcome, result = bench(mock, "--num-prompts", 7, *SHORT)
    assert outcome.status == 1 and "2 failed: HTTP 429: full" in outcome.out
    assert result["failures"] == {
        "HTTP 429": 2,
        "error in the stream": 1,
        "stream ended early": 1,
        "connection lost": 1,
        "malformed stream": 1,
    }
    assert (result["completed"], result["failed"], result["total_output_tokens"]) == (1, 6, 1)
    assert result["mean_tpot_ms"] is None


def test_a_request_that_hangs_times_out_and_the_next_is_sent(mock, tmp_path):
    replies = {"hang": [delta(content="a"), Hang()], "end": [delta(content="a"), DONE]}
    mock.script = lambda request: Reply(replies[request.body["prompt"]])
    file = tmp_path / "prompts.txt"
    file.write_text("hang\nend\n")
    flags = ["--dataset-path", file, "--num-prompts", 2, "--max-concurrency", 1]
    outcomes = runs(lambda: troupe("bench", "--base-url", mock.url, "--timeout-seconds", 2, *flags))
    told = ("1 requests completed", "1 failed: timed out")
    assert any(each.status == 1 and all(line in each.out for line in told) for each in outcomes)


def test_without_usage_it_counts_chunks_and_says_so(mock, bench):
    mock.script = lambda _: Reply([event(choices=[{"text": "a"}])] * 3 + [DONE])
    outcome, result = bench(mock, "--num-prompts", 2, *SHORT)
    assert outcome.status == 0 and "gave no usage for 2 requests" in outcome.out
    assert (result["total_input_tokens"], result["total_output_tokens"]) == (None, 6)


def test_a_seed_fixes_the_prompts_and_their_lengths(mock, bench):
    flags = ["--num-prompts", 40, "--max-concurrency", 1, "--random-prefix-len", 5]
    flags += ["--random-input-len", 20, "--random-output-len", 10, "--random-range-ratio", "0.1"]
    for seed in (1, 1, 2):
        bench(mock, *flags, "--seed", seed)
    first, again, other = (prompts(mock)[start : start + 40] for start in (0, 40, 80))
    assert first == again and len({*first, *other}) == 80
    assert len({tuple(prompt.split()[:5]) for prompt in first}) == 1
    assert {len(prompt.split()) for prompt in first} == {23, 24, 25, 26, 27}
    assert {request.body["max_tokens"] for request in mock.requests} == {9, 10, 11}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_prompts_is_taken_in_order(mock, bench, tmp_path, encoding):
    plain, listed = tmp_path / "my prömpts.txt", tmp_path / "prompts.JSONL"
    plain.write_bytes("één \r\n\r\n{two}\r\n".encode(encoding))
    listed.write_bytes('{"prompt": "é\\n", "output_tokens": 3}\r{"prompt": "b"}'.encode(encoding))
    for file in (plain, listed):
        bench(mock, "--dataset-path", file, "--num-prompts", 3, "--max-concurrency", 1)
    assert prompts(mock) == ["één", "{two}", "één", "é\n", "b", "é\n"]
    assert [request.body["max_tokens"] for request in mock.requests[3:]] == [3, 256, 3]


def test_wrong_flags_and_files_cost_no_run(mock, tmp_path):
    def refusal(*flags):
        outcome = troupe("bench", "--base-url", mock.url, *flags)
        assert outcome.status == 1 and not mock.requests
        return outcome.err

    file = tmp_path / "prompts.jsonl"
    for content, cause in {
        b"\n": "holds no prompt",
        b'[\n {"prompt": "a"},\n "b"\n]': f"item 2 of {file} must be an object",
        b'{"prompt": "a"}\n\n{"text": "b"}': f"line 3 of {file} must be an object",
        b'{"prompt": "a", "output_tokens": 0}': "output_tokens",
        b'\n{"prompt": "\xe9"}': f"line 2 of {file} is not text in UTF-8",
    }.items():
        file.write_bytes(content)
        assert cause in refusal("--dataset-path", file)
    assert "excludes" in refusal("--dataset-path", file, *SHORT)
    assert "cannot write" in refusal("--result-dir", tmp_path / "none")
    assert "only 'serve'" in refusal("latency")
    for flag, value in {
        "--request-rate": "nan",
        "--num-prompts": "0",
        "--endpoint": "/v1/embeddings",
        "--dataset-name": "sharegpt",
        "--extra-body": "[]",
    }.items():
        assert flag in refusal(flag, value)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert "no server answers" in troupe("bench", "--port", deaf.getsockname()[1]).err


def test_ctrl_c_reports_what_has_been_measured(mock):
    replies = [Reply([delta(content="a"), DONE]), Reply([Hang()])]
    mock.script = lambda _: replies.pop(0)
    with on_terminal(PROGRAM, "bench", "--base-url", mock.url, "--max-concurrency", 1) as terminal:
        assert eventually(lambda: not replies)
        terminal.type("\x03")
        assert "1 requests completed and 1 failed" in terminal.read_until("1 failed: interrupted")
        assert terminal.process.wait(PATIENCE_S) == 130


@pytest.mark.parametrize("endpoint", ["/v1/completions", "/v1/chat/completions"])
def test_its_counts_are_those_of_troupes_metrics(tiny_folder, bench, endpoint):
    with serve(tiny_folder) as server:
        flags = [
            "--endpoint",
            endpoint,
            "--num-prompts",
            12,
            "--max-concurrency",
            4,
            "--ignore-eos",
        ]
        flags += ["--random-input-len", 8, "--random-prefix-len", 16, "--random-output-len", 20]
        outcome, result = bench(server, *flags, "--base-url", f"{server.url}/v1/")
        assert outcome.status == 0 and eventually(server.is_idle)
        assert result["total_output_tokens"] == server.metric("vllm:generation_tokens_total") == 240
        assert result["total_input_tokens"] == server.metric("vllm:prompt_tokens_total")
        assert result["total_cached_tokens"] == server.metric("vllm:prefix_cache_hits_total") > 0
        # The client's clock starts before the server's, and stops after it.
        servers_ms = 1000 * server.metric("vllm:time_to_first_token_seconds_sum") / 12
        assert servers_ms < result["mean_ttft_ms"] <= result["mean_e2el_ms"]


@pytest.mark.real_model
@pytest.mark.parametrize("model", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_a_random_word_is_one_token(bench, model):
    with serve(model) as server:
        flags = ["--num-prompts", 1, "--random-input-len", 600, "--random-output-len", 1]
        assert bench(server, *flags)[1]["total_input_tokens"] in (600, 601)
