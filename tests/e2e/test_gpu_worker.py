"""What only an emulated GPU can show: how the worker drives it, and what happens when it fails."""

import json
import re
import subprocess

import pytest

from asking import ask, ask_at_once, random_prompt
from gpus import ON_GPU, SMALL_STEPS, emulated, has_driver, needs_emulator
from server import (
    NO_DRAFTS,
    ONE_PROCESS,
    PATIENCE_S,
    PROGRAM,
    environment,
    eventually,
    refusal,
    serve,
)

MIB = 1 << 20
GRAPHS_PER_STEP = 2  # Its layers, and its choice.


@needs_emulator
def test_decoding_replays_graphs_two_at_a_time_and_allocates_nothing(tiny_folder, tmp_path):
    path, steps = tmp_path / "counters.json", 40
    with serve(tiny_folder, *ON_GPU, *NO_DRAFTS, env=emulated(report=path)):
        pass
    at_start = json.loads(path.read_text())
    # So many polls give the scheduler time to send the next step, however busy the machine is.
    with serve(tiny_folder, *ON_GPU, *NO_DRAFTS, env=emulated(report=path, polls=20000)) as server:
        server.complete([1], max_tokens=steps, ignore_eos=True)
        server.complete(random_prompt(7), max_tokens=1, presence_penalty=1, logit_bias={"5": 1})
    grown = {key: count - at_start[key] for key, count in json.loads(path.read_text()).items()}
    assert grown["graph_launches"] == GRAPHS_PER_STEP * steps
    assert grown["most_queued_graph_launches"] == GRAPHS_PER_STEP * 2
    assert grown["allocations"] == grown["graphs_instantiated"] == 0
    assert grown["bytes_to_host"] == 4 * (steps + 1)


@needs_emulator
def test_a_cublaslt_that_splits_its_sums_is_set_aside_and_changes_no_bit(tiny_folder):
    requests = [{"prompt": random_prompt(length), "tokens": 2} for length in (3, 20, 40, 79)]
    answers, verdicts = {}, {}
    for blas in ("same", "split"):
        with serve(tiny_folder, *ON_GPU, env=emulated(blas=blas)) as server:
            answers[blas] = ask_at_once(server, requests)
            [verdicts[blas]] = re.findall(r"cuBLASLt for (\d+) of (\d+)", server.log())
    assert answers["same"] == answers["split"]
    assert verdicts["same"][0] == verdicts["same"][1]
    assert int(verdicts["split"][0]) < int(verdicts["split"][1])


@needs_emulator
def test_the_cache_takes_the_rest_of_the_share_of_memory(tiny_folder):
    def cache_mib(share):
        flags = ("--device", "cuda", *SMALL_STEPS, "--gpu-memory-utilization", share)
        with serve(tiny_folder, *flags, env=emulated(memory=128 * MIB)) as server:
            return float(re.findall(r"may grow to ([\d.]+) MiB", server.log())[0])

    small, large = cache_mib(0.25), cache_mib(0.75)
    assert 16 < small < 32
    assert large - small == pytest.approx(64, abs=1)


@needs_emulator
def test_in_one_process_a_fault_reaches_the_requests_and_nothing_hangs(tiny_folder, tmp_path):
    trigger = tmp_path / "fail"
    with serve(tiny_folder, *ON_GPU, *ONE_PROCESS, env=emulated(fail_when=trigger)) as server:
        with server.stream(prompt=[1], max_tokens=1000, ignore_eos=True) as chunks:
            next(chunks)
            trigger.touch()
            *_, last = chunks
        assert "CUDA could not" in last["error"]["message"]
        later = server.post("/v1/completions", prompt=[1])
        assert later.status_code >= 500 and "CUDA could not" in later.text
        assert eventually(lambda: server.http.get("/health").status_code == 503)


@needs_emulator
@pytest.mark.parametrize(
    ("settings", "flags", "words"),
    [
        ({"driver": 11080}, (), ["supports CUDA 11.8", "update the driver", "--device cpu"]),
        ({"capability": 75}, (), ["capability 7.5", "8.0 or later", "--device cpu"]),
        ({"image": 0, "capability": 89}, (), ["sm_89", "TROUPE_CUDA_ARCHITECTURES=89"]),
        ({"memory": MIB // 4}, (), ["the weights need", "256 KiB", "--device cpu"]),
        ({"memory": MIB}, (), ["too little GPU memory", "of 1.0 MiB", "--max-num-batched-tokens"]),
        ({}, ("--gpu-memory-utilization", 0.0001), ["--gpu-memory-utilization 0.0001 allows"]),
        ({}, ("--kv-cache-memory-bytes", "2G"), ["--kv-cache-memory-bytes is 2.0 GiB"]),
        ({"fail_at": 5}, (), ["CUDA could not"]),
    ],
)
def test_a_gpu_that_will_not_do_stops_the_start_with_one_line(tiny_folder, settings, flags, words):
    line = refusal(tiny_folder, "--device", "auto", *SMALL_STEPS, *flags, env=emulated(**settings))
    assert "\n" not in line and all(word in line for word in words), line


ABSENCES = [
    pytest.param(emulated(driver=0), "no NVIDIA driver", marks=needs_emulator),
    pytest.param(emulated(devices=0), "shows no GPU", marks=needs_emulator),
    pytest.param(
        {"TROUPE_GPU_MODULE": None},
        "no NVIDIA driver",
        marks=pytest.mark.skipif(has_driver(), reason="this machine has an NVIDIA driver"),
    ),
]


@pytest.mark.parametrize(("env", "reason"), ABSENCES)
def test_with_no_gpu_auto_says_why_and_cuda_is_an_error(tiny_folder, env, reason):
    with serve(tiny_folder, "--device", "auto", env=env) as server:
        [line] = [line for line in server.log().splitlines() if reason in line]
        assert "using the CPU" in line
        ask(server, [1], tokens=1)
    assert reason in refusal(tiny_folder, "--device", "cuda", env=env)


def test_a_module_that_does_not_load_is_named(tiny_folder, tmp_path):
    env = {"TROUPE_GPU_MODULE": str(tmp_path / "missing.so")}
    assert "missing.so" in refusal(tiny_folder, "--device", "auto", env=env)


def selftest(device, env):
    words = [PROGRAM, "selftest", "--quick", "--device", device]
    return subprocess.run(
        words, env=environment(env), capture_output=True, text=True, timeout=PATIENCE_S, check=False
    )


@needs_emulator
def test_selftest_fails_on_a_failing_gpu(tmp_path):
    (tmp_path / "fail").touch()
    result = selftest("cuda", emulated(fail_when=tmp_path / "fail"))
    assert result.returncode == 1
    assert "CUDA could not" in result.stdout and "rebuild" not in result.stdout + result.stderr
