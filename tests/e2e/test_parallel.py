"""A model on several ranks answers as on one, and its answers do not depend on company."""

import collections
import functools
import re

import pytest

from asking import ask, ask_and_count, ask_at_once, random_prompt
from backends import Backend
from context_exports import read_export
from contexts import export, imported, new_context
from gpus import ON_GPU, PATIENT, emulated, needs_emulated_nccl, needs_emulator, needs_real_gpus
from model_cases import TINY_MODELS
from server import NO_DRAFTS, eventually, refusal, serve, stop
from tiny_model import model_config
from variants import sanitizing_only

EXPERTS = "--enable-expert-parallel"
# A lone token stays whole, and other steps are cut wherever their middle is.
MICRO_BATCHES = ("--enable-dbo", "--dbo-prefill-token-threshold", 5)
MICRO_BATCHES += ("--dbo-decode-token-threshold", 2)
LAYOUTS = {
    "even heads": ("tiny-llama-biases", "-tp", 2),
    "repeated KV heads": ("tiny-llama", "-tp", 4),
    "one KV head and five queries": ("tiny-qwen2", "-tp", 2),
    "three heads": ("tiny-gpt2", "-tp", 2),
    "replicas of two ranks": ("tiny-qwen3", "-tp", 2, "-dp", 2),
    "columns of experts": ("tiny-qwen2-moe", "-tp", 2),
    "experts on two ranks": ("tiny-mixtral", "-tp", 2, EXPERTS),
    "experts on four ranks": ("tiny-qwen3-moe", "-tp", 4, EXPERTS),
    "experts on two replicas": ("tiny-granitemoe", "-dp", 2, EXPERTS),
    "experts on four replicas": ("tiny-qwen2-moe", "-dp", 4, EXPERTS),
    "experts on replicas of two ranks": ("tiny-dots1", "-tp", 2, "-dp", 2, EXPERTS),
}
KV_LAYOUTS = sanitizing_only(
    ["repeated KV heads"], ["repeated KV heads", "experts on replicas of two ranks"]
)
# On either side of the length from which the ranks divide a step's rows.
REQUESTS = [
    {"prompt": random_prompt(1), "tokens": 5},
    {"prompt": random_prompt(3), "tokens": 4, "temperature": 1.2, "top_k": 60, "seed": 1},
    {"prompt": random_prompt(7), "tokens": 4},
    {"prompt": random_prompt(35), "tokens": 3},
]
PROMPT = random_prompt(37)


@pytest.fixture(
    params=[
        pytest.param(Backend(), id="cpu"),
        pytest.param(
            Backend((*ON_GPU, *PATIENT), emulated()), id="emulated", marks=needs_emulated_nccl
        ),
        pytest.param(
            Backend(ON_GPU, {"TROUPE_GPU_MODULE": None}), id="real", marks=needs_real_gpus(4)
        ),
    ]
)
def backend(request):
    return request.param


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    return functools.cache(lambda name: TINY_MODELS[name].write(tmp_path_factory.mktemp(name)))


def series(server, name, *labels):
    """A metric, summed over all labels but these."""
    sums = collections.Counter()
    for tags, value in re.findall(
        rf"^{name}{{(.*)}} (\S+)", server.http.get("/metrics").text, re.M
    ):
        sums[tuple(int(re.search(rf'{label}="(\d+)"', tags)[1]) for label in labels)] += int(value)
    return sums


def assert_close(found, wanted, tolerance):
    assert found.token_ids == wanted.token_ids
    assert found.logprobs == pytest.approx(wanted.logprobs, abs=tolerance)


@pytest.mark.parametrize("layout", sanitizing_only(["three heads", "columns of experts"], LAYOUTS))
def test_a_layout_agrees_with_one_device(backend, folder_of, layout):
    name, *flags = LAYOUTS[layout]
    with serve(folder_of(name), "--dtype", "float32") as one:
        wanted = ask_at_once(one, REQUESTS)
    with backend.serve(folder_of(name), "--dtype", "float32", *flags) as several:
        for pair in zip(ask_at_once(several, REQUESTS), wanted, strict=True):
            assert_close(*pair, 2e-4)


@pytest.mark.parametrize(
    "layout",
    sanitizing_only(["one KV head and five queries", "experts on replicas of two ranks"], LAYOUTS),
)
def test_a_layout_gives_the_same_bits_alone_and_in_micro_batches(backend, folder_of, layout):
    name, *flags = LAYOUTS[layout]
    with backend.serve(folder_of(name), *flags, *MICRO_BATCHES) as server:
        together = ask_at_once(server, REQUESTS)
        assert [ask(server, **each, cache_salt="alone") for each in REQUESTS] == together
        assert eventually(server.is_idle)


def test_micro_batches_change_no_bit(folder_of):
    name, *flags = LAYOUTS["experts on replicas of two ranks"]
    with (
        serve(folder_of(name), *flags, *MICRO_BATCHES) as split,
        serve(folder_of(name), *flags, "--no-enable-dbo") as whole,
    ):
        assert ask_at_once(split, REQUESTS) == ask_at_once(whole, REQUESTS)


def test_the_metrics_tell_each_experts_tokens_and_rank(backend, folder_of):
    config = model_config(TINY_MODELS["tiny-granitemoe"])
    tokens = len(PROMPT) + 2
    pairs = tokens * config["num_experts_per_tok"] * config["num_hidden_layers"]
    with backend.serve(folder_of("tiny-granitemoe"), "-dp", 2, EXPERTS, *NO_DRAFTS) as server:
        ask(server, PROMPT, 3)
        assert eventually(lambda: server.metric("troupe:expert_tokens_total") == pairs)
        places = series(server, "troupe:expert_tokens_total", "rank", "expert")
        assert sorted(series(server, "troupe:rank_tokens_total", "rank").values()) == [0, tokens]
    # The replica without a request has computed its experts too.
    half = config["num_local_experts"] // 2
    assert {(rank, expert >= half) for rank, expert in places} == {(0, False), (1, True)}


@pytest.mark.parametrize("layout", KV_LAYOUTS)
def test_an_export_opens_under_another_layout(backend, folder_of, layout):
    name, *flags = LAYOUTS[layout]
    with (
        serve(folder_of(name), "--dtype", "float32") as one,
        backend.serve(folder_of(name), "--dtype", "float32", *flags) as several,
    ):
        wanted = ask(one, [*PROMPT, 5], 4)
        for maker, taker in ((one, several), (several, one)):
            data = export(maker, new_context(maker, prompt=PROMPT))
            context = imported(taker, data)
            assert (read_export(export(taker, context)).kv == read_export(data).kv).all()
            found, cached = ask_and_count(taker, [5], context=context)
            assert cached == len(PROMPT)
            assert_close(found, wanted, 2e-4)


@pytest.mark.parametrize("layout", KV_LAYOUTS)
def test_prefixes_tiers_and_split_prefill_change_no_bit(backend, folder_of, layout, tmp_path):
    name, *flags = LAYOUTS[layout]
    flags += ["--kv-cache-dtype", "int8"]
    with backend.serve(folder_of(name), *flags, "--kv-disk", tmp_path) as first:
        wanted = ask(first, [*PROMPT, 5], 4)
        branch, cached = ask_and_count(first, [*PROMPT, 6])
        assert (branch, cached) == (ask(first, [*PROMPT, 6], 4, cache_salt="cold"), len(PROMPT))
    with backend.serve(folder_of(name), *flags, "--kv-disk", tmp_path) as reader:
        assert ask_and_count(reader, [*PROMPT, 5]) == (wanted, 32)
        with backend.serve(folder_of(name), *flags, "--prefill-url", reader.url) as writer:
            assert ask_and_count(writer, [*PROMPT, 5], split_prefill=True) == (wanted, 32)


def test_a_tier_keeps_the_blocks_of_layouts_apart(tiny_folder, tmp_path):
    for ranks, cached in ((2, 0), (1, 0), (2, 32)):
        with serve(tiny_folder, "-tp", ranks, "--kv-disk", tmp_path) as server:
            assert ask_and_count(server, PROMPT)[1] == cached


def test_a_window_wraps_on_several_ranks_as_on_one(backend, tiny_folder):
    def answer(server):
        context = new_context(server, prompt=random_prompt(60), window={"keep": 3, "size": 30})
        return ask(server, PROMPT, 4, context=context)

    with (
        serve(tiny_folder, "--dtype", "float32") as one,
        backend.serve(tiny_folder, "--dtype", "float32", "-tp", 3, *MICRO_BATCHES) as several,
    ):
        assert_close(answer(several), answer(one), 2e-4)


def test_cancellations_and_preemptions_keep_the_ranks_in_step(folder_of):
    name, *flags = LAYOUTS["experts on replicas of two ranks"]
    # One request carries them all, so that they surely run together.
    prompts = [random_prompt(20, seed) for seed in range(3)]
    fields = {"max_tokens": 60, "ignore_eos": True, "logprobs": 1}
    tight = ("--max-model-len", 128, "--kv-cache-memory-bytes", "48K")
    with serve(folder_of(name), *flags, *tight) as server:
        for seed in range(8):
            with server.stream(
                prompt=random_prompt(9, seed), max_tokens=100, ignore_eos=True
            ) as chunks:
                next(chunks)
        together = server.complete(prompts, **fields)["choices"]
        assert server.metric("vllm:num_preemptions_total") > 0
        [alone] = server.complete(prompts[-1], **fields, cache_salt="alone")["choices"]
        assert together[-1]["logprobs"] == alone["logprobs"]
        assert eventually(server.is_idle)


def test_replicas_that_step_together_stop_in_the_middle(folder_of):
    name, *flags = *LAYOUTS["experts on four replicas"], "--shutdown-timeout", 0
    for _ in range(4):
        with (
            serve(folder_of(name), *flags, "--distributed-timeout-seconds", 9999) as server,
            server.stream(prompt=PROMPT, max_tokens=900, ignore_eos=True) as chunks,
        ):
            next(chunks)
            stop(server)


@pytest.mark.parametrize(
    ("flags", "cause", "way_out"),
    [
        (("-tp", 7), "6 attention heads cannot be divided among 7", "--tensor-parallel-size 6"),
        (("-tp", 2, EXPERTS), "no experts", f"--tensor-parallel-size 2 without {EXPERTS}"),
    ],
)
def test_a_layout_that_the_model_does_not_allow_is_refused(tiny_folder, flags, cause, way_out):
    line = refusal(tiny_folder, *flags)
    assert cause in line and line.endswith(f"; {way_out} would work") and "\n" not in line


@needs_emulator
def test_more_ranks_than_gpus_are_refused_with_a_layout_that_fits(tiny_folder):
    line = refusal(tiny_folder, *ON_GPU, "-tp", 2, "-dp", 4, env=emulated())
    assert "8 ranks, but 4 GPUs" in line
    assert line.endswith("--tensor-parallel-size 2 --data-parallel-size 2 would work")
