"""A model on two GPUs: what overlaps, what the waits are for, and what a failure does."""

import json
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import pytest

from asking import ask, random_prompt
from gpus import ON_GPU, PATIENT, emulated, needs_emulated_nccl, needs_real_gpus
from server import ONE_PROCESS, Environment, Server, eventually, refusal, serve
from tiny_model import TinyModel

ON_TWO = (*ON_GPU, *PATIENT, "--tensor-parallel-size", 2)
SPLIT = ("--enable-dbo", "--dbo-prefill-token-threshold", 8, "--dbo-decode-token-threshold", 2)
WHOLE = ("--no-enable-dbo",)
# One step that is launched kernel by kernel, and some that replay a graph.
PROMPT, TOKENS = random_prompt(24), 4


def serve_two(folder: Path, *flags: Any, env: Environment) -> AbstractContextManager[Server]:
    # The warm-up is as long as the largest step.
    return serve(folder, *ON_TWO, "--max-num-batched-tokens", 24, *flags, env=env)


def overlaps(trace: Path) -> int:
    """How many of the first GPU's kernels run while it communicates."""
    spans: dict[str, list[tuple[int, int]]] = {"compute": [], "communication": [], "copy": []}
    for event in json.loads(trace.read_text()):
        if event["pid"] == 0:
            spans[event["cat"]].append((event["ts"], event["ts"] + event["dur"]))
    assert spans["compute"] and spans["communication"]
    return sum(
        any(start < until and since < end for since, until in spans["communication"])
        for start, end in spans["compute"]
    )


@pytest.fixture(scope="module")
def unsplit(tiny_folder, tmp_path_factory):
    """The answer, and the trace, with one micro-batch."""
    trace = tmp_path_factory.mktemp("team") / "trace.json"
    with serve_two(tiny_folder, *WHOLE, env=emulated(trace=trace)) as server:
        return ask(server, PROMPT, TOKENS), trace


@needs_emulated_nccl
def test_only_two_micro_batches_overlap_and_they_change_no_bit(tiny_folder, unsplit, tmp_path):
    answer, unsplit_trace = unsplit
    trace = tmp_path / "trace.json"
    with serve_two(tiny_folder, *SPLIT, env=emulated(trace=trace)) as server:
        assert ask(server, PROMPT, TOKENS) == answer
    assert overlaps(unsplit_trace) == 0
    assert overlaps(trace) > 0


@needs_emulated_nccl
def test_one_replica_has_late_masks_and_readouts_while_the_other_only_keeps_step(tmp_path):
    folder = TinyModel("granitemoe", layers=1).write(tmp_path)
    flags = ("--data-parallel-size", 2, "--enable-expert-parallel", "--max-num-seqs", 2)
    guide = {"allowed_token_ids": [*b"ab"], "bad_words": ["aa", "bb"]}
    with serve_two(folder, *flags, env=emulated(polls=200)) as server:
        reply = server.complete(
            PROMPT[:3], max_tokens=TOKENS, temperature=0, return_logits=True, **guide
        )
    [choice] = reply["choices"]
    first = choice["logits"][0]
    assert choice["text"] == ("abab" if first[ord("a")] > first[ord("b")] else "baba")
    assert len(choice["logits"]) == TOKENS


@needs_emulated_nccl
@pytest.mark.parametrize("dropped", ["before_nccl", "after_nccl"])
def test_without_one_of_the_stream_waits_the_answer_is_lost(tiny_folder, unsplit, dropped):
    with serve_two(tiny_folder, *SPLIT, env=emulated(drop_waits=dropped)) as server:
        # One step each: ranks that have drawn different tokens would not take the same second one.
        probe = server.post("/v1/completions", prompt=PROMPT, max_tokens=1, cache_salt="probe")
        # Memory that was never written is NaN, from which no token can be chosen.
        is_lost = "not a number" in probe.text
        assert is_lost or ask(server, PROMPT, 1).alternatives != unsplit[0].alternatives[:1]


@needs_emulated_nccl
@pytest.mark.parametrize(
    ("trouble", "patience_s", "words"),
    [
        ("fail_when", 3600, ["rank 1: CUDA could not"]),
        ("nccl_error_when", 3600, ["rank 1: NCCL failed"]),
        ("hang_when", 15, ["rank ", "within 15 s", "--distributed-timeout-seconds"]),
    ],
)
def test_trouble_on_one_rank_ends_the_requests(tiny_folder, tmp_path, trouble, patience_s, words):
    trigger = tmp_path / "trigger"
    env = emulated(fail_device=1, **{trouble: trigger})
    flags = ("--distributed-timeout-seconds", patience_s, *ONE_PROCESS)
    with serve_two(tiny_folder, *flags, env=env) as server:
        with server.stream(prompt=[1], max_tokens=1000, ignore_eos=True) as chunks:
            next(chunks)
            trigger.touch()
            *_, last = chunks
        later = server.post("/v1/completions", prompt=[1])
        assert later.status_code >= 500
        for message in (last["error"]["message"], later.text):
            assert all(word in message for word in words), message
        assert eventually(lambda: server.http.get("/health").status_code == 503)


@needs_emulated_nccl
def test_without_nccl_two_gpus_are_refused(tiny_folder):
    assert "several GPUs need NCCL" in refusal(tiny_folder, *ON_TWO, env=emulated(nccl=0))


@needs_real_gpus(2)
def test_two_real_gpus_agree_with_one(tiny_folder):
    env = {"TROUPE_GPU_MODULE": None}
    answers = []
    for flags in (WHOLE, SPLIT, ("--tensor-parallel-size", 1)):
        with serve_two(tiny_folder, "--dtype", "float32", *flags, env=env) as server:
            answers.append(ask(server, PROMPT, TOKENS))
    whole, split, alone = answers
    assert split == whole
    assert whole.logprobs == pytest.approx(alone.logprobs, abs=2e-3)
