"""What only some families do in the forward pass, on each backend and on two ranks."""

import pytest

from accuracy import check_float32
from asking import random_prompt
from backends import Backend
from contexts import export, imported, new_context, offer
from gpus import ON_GPU, PATIENT, emulated, needs_emulated_nccl, needs_emulator, needs_real_gpu
from model_cases import SEEDED_MODELS, SHORT_CONTEXT
from server import refusal, serve
from variants import sanitizing_only

VARIANT = pytest.mark.variant
TWO = ("--tensor-parallel-size", 2, *PATIENT)
MICRO_BATCHES = ("--enable-dbo", "--dbo-prefill-token-threshold", 8)
# The warm-up is as long as the largest step. The ranks divide the rows of one this long.
GPU = (*ON_GPU, "--max-num-batched-tokens", 40)


# Between them: norms of the updates, two kinds of rotations, none, partial ones and scaled ones;
# soft caps, sinks and the biases of experts.
@pytest.mark.parametrize(
    "name",
    sanitizing_only(
        ["tiny-gemma3", "tiny-phi4", "tiny-gpt-oss"],
        ["tiny-gemma3", "tiny-smollm3", "tiny-phi4", "tiny-gemma2", "tiny-gpt-oss"],
    ),
)
@pytest.mark.parametrize(
    "devices",
    [
        pytest.param(Backend(TWO + MICRO_BATCHES), id="two-cpu"),
        pytest.param(Backend(GPU, emulated()), id="emulated", marks=[needs_emulator, VARIANT]),
        pytest.param(
            Backend(GPU + TWO + MICRO_BATCHES, emulated()),
            id="two-emulated",
            marks=[needs_emulated_nccl, VARIANT],
        ),
        pytest.param(Backend(GPU, {"TROUPE_GPU_MODULE": None}), id="real", marks=needs_real_gpu),
    ],
)
def test_float32_gives_the_text_and_logprobs_of_transformers(devices, name, tmp_path):
    with devices.serve(SEEDED_MODELS[name].write(tmp_path), "--dtype", "float32") as server:
        check_float32(server, name, most_tokens=SHORT_CONTEXT)


@VARIANT
@pytest.mark.parametrize(
    ("name", "devices"),
    [
        pytest.param("tiny-gpt-oss", Backend((*TWO, "-ep")), id="whole-experts-keep-their-biases"),
        pytest.param("tiny-olmo2", Backend(("-dp", 2, *PATIENT)), id="olmo-replicas"),
        pytest.param(
            "tiny-olmo2", Backend(GPU, emulated()), id="olmo-emulated", marks=needs_emulator
        ),
    ],
)
def test_other_layouts_give_the_text_and_logprobs_of_transformers(name, devices, tmp_path):
    with devices.serve(SEEDED_MODELS[name].write(tmp_path), "--dtype", "float32") as server:
        check_float32(server, name, most_tokens=SHORT_CONTEXT)


@VARIANT
def test_heads_that_share_a_norm_are_not_divided(tmp_path):
    line = refusal(SEEDED_MODELS["tiny-olmo2"].write(tmp_path), *TWO)
    assert "span all heads" in line and "--tensor-parallel-size" in line


def kv_fingerprint(server):
    reply = server.post("/prefill/v1", fingerprint="", tokens=[1])
    assert reply.status_code == 409
    return reply.json()["error"]["message"]


@VARIANT
def test_the_served_length_chooses_longropes_factors_and_names_the_kv(tmp_path):
    model = (SEEDED_MODELS["tiny-phi4"].write(tmp_path), "--dtype", "float32")
    with serve(*model) as short, serve(*model, "--max-model-len", 1024) as long:
        assert short.http.get("/v1/models").json()["data"][0]["max_model_len"] == SHORT_CONTEXT
        check_float32(short, "tiny-phi4", most_tokens=SHORT_CONTEXT)
        check_float32(long, "tiny-phi4", least_tokens=SHORT_CONTEXT)
        assert "short factors" in short.log() and "long factors" in long.log()

        assert kv_fingerprint(short) != kv_fingerprint(long)
        context = export(short, new_context(short, prompt=random_prompt(20)))
        imported(short, context)
        message = offer(long, context).json()["error"]["message"]
        assert "-short" in message and "-long" in message


@VARIANT
def test_gemmas_embedding_scale_follows_the_dtype_and_names_the_kv(tmp_path):
    """The root of 72 is 8.485."""
    model = (SEEDED_MODELS["tiny-gemma3"].write(tmp_path), "--kv-cache-dtype", "float16")
    with serve(*model) as usual, serve(*model, "--dtype", "float32") as exact:
        assert "embeddings times 8.5" in kv_fingerprint(usual)
        assert "embeddings times 8.485281" in kv_fingerprint(exact)
