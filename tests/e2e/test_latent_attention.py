"""DeepSeek's compressed KV is as small as it should be, and works wherever other KV does."""

import dataclasses
import re

import pytest

from accuracy import check_defaults, check_float32
from asking import ask, ask_and_count, ask_at_once, random_prompt
from backends import Backend
from contexts import export, imported, new_context
from gpus import ON_GPU, PATIENT, emulated, needs_emulated_nccl, needs_emulator, needs_real_gpu
from latent_layers import LATENT_SIZES
from model_cases import SHORT_CONTEXT, TINY_MODELS
from server import refusal, serve
from tiny_adapters import FEED_FORWARD, TinyAdapter
from tiny_model import LAYERS

VARIANT = pytest.mark.variant
NAME = "tiny-deepseek-v3"
MODEL = TINY_MODELS[NAME]
ROW = LATENT_SIZES["kv_lora_rank"] + LATENT_SIZES["qk_rope_head_dim"]
MICRO_BATCHES = ("--enable-dbo", "--dbo-prefill-token-threshold", 8)
TWO = ("-tp", 2, *PATIENT, *MICRO_BATCHES)
FOUR = (*TWO, "-dp", 2, "--enable-expert-parallel")
GPU = (*ON_GPU, "--max-num-batched-tokens", 40)
CPU = pytest.param(Backend(), id="cpu")
GPUS = [
    pytest.param(Backend(GPU, emulated()), id="emulated", marks=[needs_emulator, VARIANT]),
    pytest.param(Backend(GPU, {"TROUPE_GPU_MODULE": None}), id="real", marks=needs_real_gpu),
]
PROMPT = random_prompt(37)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return MODEL.write(tmp_path_factory.mktemp("deepseek"))


@pytest.mark.parametrize(
    "devices",
    [
        pytest.param(Backend(TWO), id="two-cpu"),
        pytest.param(Backend(FOUR), id="four-cpu", marks=VARIANT),
        pytest.param(Backend(env={"TROUPE_CPU_ISA": "plain"}), id="plain", marks=VARIANT),
        *GPUS,
        pytest.param(
            Backend(GPU + TWO, emulated()), id="two-emulated", marks=[needs_emulated_nccl, VARIANT]
        ),
    ],
)
def test_float32_gives_the_text_and_logprobs_of_transformers(devices, folder):
    with devices.serve(folder, "--dtype", "float32") as server:
        check_float32(server, NAME, most_tokens=SHORT_CONTEXT)


@pytest.mark.parametrize("device", GPUS)
def test_tensor_cores_err_less_than_transformers_in_bfloat16(device, folder):
    with device.serve(folder) as server:
        check_defaults(server, NAME, most_tokens=SHORT_CONTEXT)


@pytest.mark.parametrize(
    ("dtype", "row_bytes"),
    [
        ("float16", 2 * ROW),
        ("int8", ROW + 4),
        pytest.param("fp8", ROW + 4, marks=VARIANT),
        pytest.param("bfloat16", 2 * ROW, marks=VARIANT),
    ],
)
def test_a_token_takes_one_row_for_each_layer_and_keeps_its_bits(dtype, row_bytes, folder):
    flags = ("--kv-cache-dtype", dtype, "--kv-cache-memory-bytes", 2048 * LAYERS * row_bytes)
    requests = [{"prompt": random_prompt(length), "tokens": 3} for length in (1, 17, 270)]
    with serve(folder, *flags) as server:
        assert re.findall(r"which is (\d+) tokens", server.log()) == ["2048"]
        alone = [ask(server, **request) for request in requests]
        short, long = (export(server, new_context(server, prompt=PROMPT[:n])) for n in (20, 30))
        # Each token also has its id and a checksum.
        assert len(long) - len(short) == 10 * (LAYERS * row_bytes + 4 + 8)
    crowded = ("--block-size", 48, "--max-num-batched-tokens", 23, "--max-num-seqs", 5)
    with serve(folder, *flags, *crowded) as server:
        assert ask_at_once(server, requests) == alone
        assert ask(server, [5], context=imported(server, long)) == ask(server, [*PROMPT[:30], 5])


@pytest.mark.parametrize("device", [pytest.param(Backend(TWO), id="two-cpu"), *GPUS])
def test_kv_from_the_cache_the_disk_or_another_server_changes_no_bit(device, folder, tmp_path):
    with device.serve(folder, "--kv-disk", tmp_path) as server:
        first = ask(server, PROMPT, 4)
        assert ask_and_count(server, PROMPT) == (first, len(PROMPT) - 1)
    with device.serve(folder, "--kv-disk", tmp_path) as reader:
        assert ask_and_count(reader, PROMPT) == (first, 32)
        with device.serve(
            folder, "--prefill-url", reader.url, "--prefill-min-tokens", 16
        ) as writer:
            assert ask(writer, PROMPT, 4) == first
            assert writer.metric("troupe:split_prefill_tokens_total") == 32


@pytest.mark.parametrize("device", [CPU, *GPUS])
def test_with_one_layer_a_window_equals_a_prompt_of_what_it_holds(device, tmp_path):
    """The checkpoint's further layers are left alone, as the one that predicts ahead is."""
    model = dataclasses.replace(MODEL, config={**MODEL.config, "num_hidden_layers": 1})
    with device.serve(model.write(tmp_path), "--dtype", "float32") as server:
        context = new_context(server, prompt=PROMPT[:-1], window={"keep": 3, "size": 20})
        found = ask(server, PROMPT[-1:], 1, context=context).alternatives[0]
        expected = ask(server, PROMPT[:3] + PROMPT[-17:], 1, 20).alternatives[0]
    assert found == pytest.approx({token: expected[token] for token in found}, abs=1e-4)


def test_only_dense_layers_take_adapters(folder, tmp_path):
    dense = TinyAdapter(FEED_FORWARD, 4, 8, layers=(0,)).write(MODEL, tmp_path / "dense")
    with serve(folder, "--lora-modules", f"dense={dense}") as server:
        assert ask(server, PROMPT, model="dense").logprobs != ask(server, PROMPT).logprobs
    attention = TinyAdapter(("o_proj",), 4, 8).write(MODEL, tmp_path / "attention")
    assert "latent attention" in refusal(folder, "--lora-modules", f"attention={attention}")
