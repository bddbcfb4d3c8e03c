"""A worker that is lost is replaced, and no stream or context notices."""

import itertools
import json
import os
import re
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from asking import ask, ask_and_count, random_prompt
from contexts import export, imported, new_context
from crashing import RESTARTS, replace_worker, signal_worker, trigger_for_this_worker
from exposition import scrape
from gpus import ON_GPU, PATIENT, emulated, needs_emulated_nccl, needs_emulator
from processes import state_of
from server import ONE_PROCESS, PATIENCE_S, eventually, serve
from stalls import runs
from tiny_adapters import TinyAdapter
from tiny_model import TinyModel

VARIANT = pytest.mark.variant
STORY = {"prompt": [1, 2, 3], "max_tokens": 900, "ignore_eos": True, "temperature": 1, "seed": 5}
STORY |= {"logprobs": 1, "repetition_penalty": 1.2}


def told(chunks):
    """By choice: each token with its log-probability."""
    answers = {}
    for chunk in chunks:
        assert "error" not in chunk, chunk
        for choice in chunk["choices"]:
            if logprobs := choice["logprobs"]:
                pairs = zip(logprobs["tokens"], logprobs["token_logprobs"], strict=True)
                answers.setdefault(choice["index"], []).extend(pairs)
    return answers


def tell_through(server, trouble, **fields):
    """The worker is frozen at the first token, so that the trouble cannot come too late."""
    [worker] = server.workers()
    with server.stream(**STORY | fields) as chunks:
        first = next(chunks)
        os.kill(worker, signal.SIGSTOP)
        trouble(server)
        rest = list(chunks)
    return told([first, *rest]), rest[-1]["timings"]


def tell(server, **fields):
    with server.stream(**STORY | fields) as chunks:
        return told(chunks)


def assert_story_survives(server, trouble=signal_worker, **fields):
    def is_interrupted():
        found, timings = tell_through(server, trouble, **fields)
        assert found == tell(server, **fields)
        return timings["preemptions"] > 0 and timings["recomputed_tokens"] > 0

    # A long answer may be over before its first token has been read.
    assert eventually(is_interrupted)
    assert eventually(server.is_idle)


@pytest.mark.parametrize(
    ("family", "flags", "fields"),
    [
        pytest.param("llama", (), {"n": 3}, id="choices"),
        pytest.param(
            "llama",
            (),
            {"guided_regex": "[a-f]{800}", "ignore_eos": False},
            id="guided",
            marks=VARIANT,
        ),
        pytest.param("gemma3_text", (), {}, id="sliding-layers"),
        pytest.param(
            "llama", ("-tp", 2, *PATIENT), {"max_tokens": 200}, id="two-ranks", marks=VARIANT
        ),
        pytest.param(
            "mixtral", ("-dp", 2, "-ep", *PATIENT), {"max_tokens": 200}, id="shared-experts"
        ),
    ],
)
def test_a_stream_goes_on_unchanged_when_its_worker_is_killed(family, flags, fields, tmp_path):
    with serve(TinyModel(family).write(tmp_path), *flags) as server:
        assert_story_survives(server, **fields)
        assert "the worker was killed" in server.log()


def test_so_it_does_with_an_adapter_a_draft_model_and_a_tier(tmp_path):
    model = TinyModel()
    folder = model.write(tmp_path / "model")
    adapter = TinyAdapter(("q_proj", "v_proj"), 4, 8).write(model, tmp_path / "tuned")
    drafts = json.dumps({"model": str(folder), "adaptive": False, "num_speculative_tokens": 2})
    flags = ("--lora-modules", f"tuned={adapter}", "--speculative-config", drafts)
    with serve(folder, *flags, "--kv-host-bytes", "16M") as server:
        expected = tell(server, model="tuned", cache_salt="before")
        assert tell_through(server, signal_worker, model="tuned")[0] == expected
        assert eventually(lambda: server.metric(RESTARTS) == 1)
        assert tell(server, model="tuned") == expected != tell(server)


def test_a_frozen_worker_is_replaced(tiny_folder):
    with serve(tiny_folder, "--worker-timeout-seconds", 3) as server:
        expected = ask(server, [1, 2, 3])
        signal_worker(server, signal.SIGSTOP)
        assert ask(server, [1, 2, 3]) == expected
        assert "the worker has been frozen" in server.log()


def used_blocks(server):
    [cache] = scrape(server, "vllm:cache_config_info")
    return round(server.metric("vllm:kv_cache_usage_perc") * int(cache.labels["num_gpu_blocks"]))


def test_contexts_come_back_by_themselves(tiny_folder):
    with serve(tiny_folder) as server:
        made = new_context(server, prompt=random_prompt(100), cache_salt="own")
        copy = imported(server, export(server, new_context(server, prompt=random_prompt(70))))
        blocks = 7 + 5 + 5
        questions = [{"context": made, "cache_salt": "own"}, {"context": copy}]
        expected = [ask_and_count(server, [7], **fields) for fields in questions]
        assert eventually(lambda: used_blocks(server) == blocks)
        exported = {context: export(server, context) for context in (made, copy)}
        replace_worker(server)
        # Blocks are in use before they are computed, so only an export shows that KV is back.
        assert eventually(lambda: all(export(server, one) == exported[one] for one in exported))
        assert eventually(lambda: used_blocks(server) == blocks)
        assert [ask_and_count(server, [7], **fields) for fields in questions] == expected


def test_a_window_goes_on_from_the_tokens_that_it_holds(tiny_folder):
    with serve(tiny_folder) as server:
        window = {"keep": 4, "size": 64}
        young = new_context(server, prompt=random_prompt(30), window=window)
        slid = new_context(server, prompt=random_prompt(200), window=window)
        held = server.http.get(f"/v1/contexts/{slid}").json()["token_ids"]
        afresh = ask(server, [7], context=new_context(server, prompt=held, window=window))
        expected = ask(server, [7], 100, context=young)
        replace_worker(server)
        assert ask(server, [7], 100, context=young) == expected
        assert ask(server, [7], context=imported(server, export(server, slid))) == afresh
        assert ask(server, [7], context=slid, append=True) == afresh
        assert ask_and_count(server, [7], context=slid)[1] >= 63


def test_a_worker_that_cannot_start_turns_health_red_until_one_can(tiny_folder, tmp_path):
    folder = shutil.copytree(tiny_folder, tmp_path / "model")
    weights, hidden = folder / "model.safetensors", tmp_path / "hidden"
    with serve(folder) as server:
        expected = ask(server, [1, 2, 3])
        weights.rename(hidden)
        signal_worker(server)
        assert eventually(lambda: not server.is_healthy())
        assert "the worker cannot start" in server.http.get("/health").text
        assert server.post("/v1/completions", prompt=[1]).status_code == 503
        hidden.rename(weights)
        assert eventually(server.is_healthy)
        assert ask(server, [1, 2, 3]) == expected


@pytest.mark.parametrize("changed", ["model", "draft"])
def test_other_weights_never_take_the_place_of_the_first(changed, tmp_path):
    model, draft = (TinyModel().write(tmp_path / name) for name in ("model", "draft"))
    with serve(model, "--speculative-config", json.dumps({"model": str(draft)})) as server:
        TinyModel(seed=1).write(tmp_path / changed)
        signal_worker(server)
        complaint = f"files have changed since the start, in {changed};"
        assert eventually(lambda: complaint in server.http.get("/health").text)


def test_a_link_that_is_moved_to_the_next_model_leaves_the_first_in_use(tiny_folder, tmp_path):
    link = tmp_path / "current"
    link.symlink_to(tiny_folder)
    with serve(link, "--speculative-config", json.dumps({"model": str(link)})) as server:
        expected = ask(server, [1, 2, 3])
        link.unlink()
        link.symlink_to(tmp_path / "not yet there")
        assert imported(server, export(server, new_context(server, prompt=[1, 2, 3])))
        replace_worker(server)
        assert ask(server, [1, 2, 3]) == expected


def test_a_request_that_crashes_the_worker_twice_fails(tiny_folder):
    def crash_under_it(request):
        assert eventually(lambda: server.metric("vllm:num_requests_running") or request.done())
        signal_worker(server, signal.SIGUSR1)

    with serve(tiny_folder) as server, ThreadPoolExecutor(1) as pool:
        endless = {"context": new_context(server, prompt=[1], window={"size": 64})}
        endless |= {"prompt": [1], "max_tokens": 4_000_000, "ignore_eos": True}
        request = pool.submit(server.post, "/v1/completions", **endless)
        for restarts in itertools.count(1):
            crash_under_it(request)
            assert eventually(lambda count=restarts: server.metric(RESTARTS) == count)
            if "keeps bringing" in server.log():
                break
            assert restarts < 20
        assert restarts >= 2
        assert request.result().status_code == 500
        assert "SIGUSR1" in request.result().json()["error"]["message"]
        assert server.is_healthy() and ask(server, [1, 2, 3])


@pytest.mark.parametrize(
    ("flags", "trouble"),
    [
        pytest.param((), "fail_when", id="one", marks=needs_emulator),
        pytest.param(
            ("-tp", 2, *PATIENT),
            "nccl_error_when",
            id="two",
            marks=[needs_emulated_nccl, pytest.mark.variant],
        ),
    ],
)
def test_a_cuda_error_costs_no_stream(tiny_folder, tmp_path, flags, trouble):
    trigger = tmp_path / "trigger"
    with serve(tiny_folder, *ON_GPU, *flags, env=emulated(**{trouble: trigger})) as server:
        expected = tell(server, max_tokens=20)
        trigger_for_this_worker(server, trigger)
        assert tell(server, max_tokens=20) == expected
        assert "the device has failed" in server.log()
        assert eventually(lambda: server.metric(RESTARTS) == 1)


@needs_emulator
def test_a_replicas_errors_end_its_request_the_second_time_and_spare_the_others(tmp_path):
    trigger = tmp_path / "trigger"
    folder = TinyModel(context=50_000).write(tmp_path / "model")
    env = emulated(fail_device=1, fail_when=trigger)
    with ThreadPoolExecutor(2) as pool, serve(folder, *ON_GPU, "-dp", 2, env=env) as server:
        body = {"max_tokens": 10_000, "ignore_eos": True}
        post = partial(server.http.post, "/v1/completions", headers={"X-Request-Id": "both"})
        # Each goes to the replica with less to do.
        requests = [pool.submit(post, json=body | {"prompt": [token]}) for token in (1, 2)]
        assert eventually(lambda: server.metric("vllm:num_requests_running") == 2)
        for restarts in (1, 2):
            trigger_for_this_worker(server, trigger)
            assert eventually(lambda count=restarts: server.metric(RESTARTS) == count)
        assert eventually(lambda: any(request.done() for request in requests))
        server.http.post("/v1/requests/both/cancel").raise_for_status()
        ends = {request.result().json()["error"]["code"] for request in requests}
        assert ends == {"internal_error", "cancelled"}
        assert server.log().count("keeps bringing the worker down") == 1


@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_worker_never_outlives_its_server(tiny_folder, is_frozen):
    with pytest.raises(AssertionError, match="exited with -9"), serve(tiny_folder) as server:
        [worker] = server.workers()
        if is_frozen:
            signal_worker(server, signal.SIGSTOP)
        server.process.kill()
    assert eventually(lambda: state_of(worker) in ("Z", ""))


def test_signals_to_stop_leave_a_worker_to_its_server(tiny_folder):
    with serve(tiny_folder) as server:
        signal_worker(server, signal.SIGINT)
        signal_worker(server, signal.SIGTERM)
        assert ask(server, [1, 2, 3]) and server.metric(RESTARTS) == 0


def test_one_process_gives_the_same_answers(tiny, tiny_folder):
    with serve(tiny_folder, *ONE_PROCESS) as server:
        assert not server.workers()
        assert tell(server) == tell(tiny)


def test_a_worker_needs_no_config_or_key_file_and_shows_no_secret(tiny_folder, tiny, tmp_path):
    keys, config = tmp_path / "keys", tmp_path / "config.yaml"
    keys.write_text("filed-secret")
    config.write_text(f"api-key-file: {keys}\nkv-secret: a-secret-of-some-length\ndtype: float32")
    with serve(tiny_folder, "--api-key", "typed-secret", "--config", config) as server:
        expected = ask(server, [1, 2, 3])
        keys.unlink()
        config.unlink()
        replace_worker(server)
        assert ask(server, [1, 2, 3]) == expected != ask(tiny, [1, 2, 3])
        for part in ("cmdline", "environ"):
            shown = Path(f"/proc/{server.workers()[0]}/{part}").read_bytes()
            assert not re.search(rb"filed-secret|typed-secret|a-secret-of-some-length", shown)


@VARIANT
@needs_emulated_nccl
def test_a_step_that_hangs_does_not_hold_up_the_exit(tiny_folder, tmp_path):
    trigger = tmp_path / "trigger"

    def stop_under_a_step():
        trigger.unlink(missing_ok=True)
        flags = (*ON_GPU, "-tp", 2, *PATIENT)
        with serve(tiny_folder, *flags, env=emulated(hang_when=trigger)) as server:
            trigger.touch()
            with server.stream(prompt=[1, 2]) as chunks:
                assert eventually(lambda: server.metric("vllm:num_requests_running"))
                server.process.send_signal(signal.SIGINT)
                assert server.process.wait(PATIENCE_S) == 0
                assert next(chunks)["error"]["code"] == "unavailable"
            return server.log()

    # The signal may overtake the step.
    assert any("killing the worker" in log for log in runs(stop_under_a_step))
