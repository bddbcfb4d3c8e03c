"""Models served on a GPU, emulated and real."""

import pytest

from accuracy import cases, check_defaults, check_float32, greedy_tokens
from asking import ask, ask_at_once, random_prompt
from gpus import ON_GPU, SMALL_STEPS
from model_cases import KERNEL_MODELS, REAL_MODELS, TINY_MODELS
from server import eventually, serve
from tiny_model import TinyModel

SAMPLED = {"temperature": 1.2, "top_p": 0.95, "top_k": 60, "min_p": 0.01}
ADJUSTED = {"repetition_penalty": 1.3, "frequency_penalty": 0.4, "logit_bias": {"65": 2}}
# The last two decode across, and beyond, the position at which attention starts a new stretch.
REQUESTS = [
    {"prompt": random_prompt(length), "tokens": 6, "seed": length, **fields}
    for length, fields in [
        (1, {}),
        (7, SAMPLED),
        (16, ADJUSTED),
        (17, SAMPLED | ADJUSTED),
        (65, {"temperature": 0.8}),
        (509, {}),
        (530, SAMPLED),
    ]
]


@pytest.fixture(scope="module", params=KERNEL_MODELS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def folder(name, tmp_path_factory):
    return TINY_MODELS[name].write(tmp_path_factory.mktemp(name))


def test_a_gpu_is_used_with_no_flag_and_errs_less_than_transformers_in_bfloat16(gpu, name, folder):
    with serve(folder, *SMALL_STEPS, "--device", "auto", env=gpu) as server:
        assert "(sm_" in server.log() and "CPU" not in server.log()
        check_defaults(server, name)


def test_float32_gives_the_text_and_logprobs_of_transformers(gpu, name, folder):
    with serve(folder, *ON_GPU, "--dtype", "float32", env=gpu) as server:
        check_float32(server, name, most_tokens=100)


def test_a_gpu_and_the_cpu_draw_the_same_tokens(gpu, tiny_folder):
    with serve(tiny_folder, "--dtype", "float32") as server:
        on_cpu = ask_at_once(server, REQUESTS[:5])
    with serve(tiny_folder, *ON_GPU, "--dtype", "float32", env=gpu) as server:
        on_gpu = ask_at_once(server, REQUESTS[:5])
    for ours, theirs in zip(on_gpu, on_cpu, strict=True):
        assert ours.token_ids == theirs.token_ids
        assert ours.logprobs == pytest.approx(theirs.logprobs, abs=1e-4)


def test_a_mixed_batch_with_a_cancellation_gets_the_bits_that_each_gets_alone(gpu, tmp_path):
    # A real GPU has to be kept busy for seconds.
    folder = TinyModel(context=32768).write(tmp_path)
    endless = {"prompt": [1], "max_tokens": 32000, "ignore_eos": True}
    prompts = [request["prompt"] for request in REQUESTS[:5]]
    fields = {"max_tokens": 4, "ignore_eos": True, "logprobs": 2, "seed": 1, **SAMPLED}
    with serve(folder, *ON_GPU, env=gpu) as server:
        alone = [ask(server, **request) for request in REQUESTS]
        singly = [server.complete(prompt, **fields)["choices"][0]["logprobs"] for prompt in prompts]
    other_cuts = ("--max-num-batched-tokens", 37, "--block-size", 48)
    with serve(folder, *ON_GPU, *other_cuts, env=gpu) as server:
        with server.stream(**endless) as bystander:
            next(bystander)
            with server.stream(**endless) as cancelled:
                next(cancelled)
            assert ask_at_once(server, REQUESTS) == alone
            together = server.complete(prompts, **fields)["choices"]
            assert [choice["logprobs"] for choice in together] == singly
        assert eventually(server.is_idle)
        assert server.metric("troupe:request_failure_total") > 0


def test_preemption_changes_no_answer(gpu, tiny_folder):
    prompts = [random_prompt(14, seed) for seed in range(4)]
    fields = {"max_tokens": 24, "ignore_eos": True, "logprobs": 1, "seed": 3, **SAMPLED, **ADJUSTED}
    with serve(tiny_folder, *ON_GPU, env=gpu) as server:
        roomy = server.complete(prompts, **fields)
    with serve(tiny_folder, *ON_GPU, "--kv-cache-memory-bytes", "36K", env=gpu) as server:
        tight = server.complete(prompts, **fields)
    assert tight["choices"] == roomy["choices"]
    assert tight["timings"]["preemptions"] > 0


@pytest.mark.slow
@pytest.mark.real_model
def test_a_real_model_gives_the_first_tokens_of_transformers(gpu, report):
    with serve(REAL_MODELS["smollm2"], *ON_GPU, env=gpu) as server:
        for prompt, reference in cases(server, "smollm2", most_tokens=100):
            assert ask(server, prompt, tokens=4).token_ids == greedy_tokens(reference)[:4]
        report(f"smollm2 on a GPU, {check_defaults(server, 'smollm2', most_tokens=100)}")
