"""Weights that are quantized while they load, and checkpoints that come quantized."""

import json
import re
import struct
from statistics import mean

import pytest

from accuracy import ALTERNATIVES, TOLERANCE, cases, check_float32, greedy_tokens
from asking import ask, ask_and_count, random_prompt
from gpus import ON_GPU, PATIENT, emulated, needs_emulator
from mock_hub import MODEL, mock_hub
from model_cases import TINY_MODELS
from quantized_cases import (
    ADAPTER,
    CASES,
    compressed,
    gptq,
    group,
    read_tensors,
    write_case,
    write_tensors,
)
from server import refusal, serve
from tiny_model import TinyModel, model_config, weights, write_weights
from variants import sanitizing_only

TWO = ("--tensor-parallel-size", 2, *PATIENT)
F32 = ("--dtype", "float32")
PROMPT = random_prompt(70)
Q = "model.layers.0.self_attn.q_proj"


def held_as(server):
    return re.search(r"loaded .* of (.*) weights on", server.log())[1]


def prompt_logprobs(server):
    reply = server.complete(PROMPT, max_tokens=0, echo=True, logprobs=0)
    return reply["choices"][0]["logprobs"]["token_logprobs"][1:]


def distance(one, other):
    return mean(abs(a - b) for a, b in zip(one, other, strict=True))


# Quantized checkpoints

UNLIKE = ["awq", "gptq-3-ordered", "packed-mixed", "int8", "fp8-blocks", "mxfp4"]


@pytest.mark.parametrize("name", sanitizing_only(UNLIKE, CASES))
def test_a_checkpoint_equals_transformers_on_its_tools_weights(name, tmp_path, report):
    with serve(write_case(name, tmp_path), *F32) as server:
        report(f"{name} as {held_as(server)}, {check_float32(server, f'quantized-{name}')}")
        assert re.search(r"\d-bit|fp8", held_as(server))


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("gptq-4", TWO),
        ("awq-experts", TWO),
        pytest.param("gptq-8-gpt2", TWO, marks=pytest.mark.variant),
        pytest.param("fp8-latent", TWO, marks=pytest.mark.variant),
        pytest.param("mxfp4", TWO, marks=pytest.mark.variant),
        pytest.param("gptq-3-ordered", ("-dp", 2, "-ep", *PATIENT), marks=pytest.mark.variant),
    ],
)
def test_ranks_share_a_checkpoint(name, flags, tmp_path):
    with serve(write_case(name, tmp_path), *F32, *flags) as server:
        check_float32(server, f"quantized-{name}", 100)


@pytest.mark.parametrize(
    "name", sanitizing_only(["gptq-3-ordered"], ["gptq-3-ordered", "fp8-blocks", "mxfp4"])
)
def test_a_gpu_holds_a_checkpoint_as_exactly(gpu, name, tmp_path):
    with serve(write_case(name, tmp_path), *F32, *ON_GPU, env=gpu) as server:
        check_float32(server, f"quantized-{name}", 5)


@needs_emulator
@pytest.mark.variant
def test_a_gpu_computes_in_the_type_that_the_config_names(tmp_path):
    config = json.loads((write_case("awq", tmp_path) / "config.json").read_text())
    # The tensors that are not quantized are stored in float16.
    (tmp_path / "config.json").write_text(json.dumps(config | {"torch_dtype": "bfloat16"}))
    with serve(tmp_path, *ON_GPU, env=emulated()) as server:
        assert held_as(server) == "bfloat16 and 4-bit"


def test_an_adapter_on_a_quantized_base_equals_its_merged_weights(tmp_path):
    adapter = ADAPTER.write(CASES["awq"].model, tmp_path / "adapter")
    flags = (*F32, *TWO, "--quantization", "awq_marlin", "--lora-modules", f"tuned={adapter}")
    with serve(write_case("awq", tmp_path / "model"), *flags) as server:
        for prompt, reference in cases(server, "quantized-awq-adapted", 100):
            path = greedy_tokens(reference)
            answer = ask(server, prompt, len(path), ALTERNATIVES, model="tuned")
            chosen = [top[0] for top in reference["top_logprobs"]]
            assert answer.token_ids == path
            assert answer.logprobs == pytest.approx(chosen, abs=TOLERANCE)


def test_a_download_brings_the_older_settings_and_no_weights_that_cannot_be_read(tmp_path):
    with mock_hub() as hub:
        env = {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": None, "no_proxy": "*"}
        env |= {"HF_HOME": str(tmp_path / "home"), "HF_HUB_CACHE": None, "HF_TOKEN": None}
        hub.publish(write_case("awq-experts", tmp_path / "marlin", version="marlin"))
        assert "quant_config.json: version 'marlin' is not" in refusal(MODEL, env=env)
        hub.publish(write_case("awq-experts", tmp_path / "sound"))
        assert "already quantized, as awq" in refusal(MODEL, "-q", "int8", env=env)
        assert not [each for each in hub.requests if each.name.endswith(".safetensors")]
        with serve(MODEL, env=env) as server:
            assert "4-bit" in held_as(server)


INT4 = compressed("pack-quantized", group("Linear", 4, "group", group_size=32))


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({}, "quantization_config.quant_method is missing"),
        ({"quant_method": "bitsandbytes"}, "quant_method 'bitsandbytes' is not supported"),
        ({"quant_method": "awq", "version": "gemv"}, "version 'gemv' is not"),
        ({"quant_method": "fp8", "fmt": "e5m2"}, "fmt 'e5m2' is not"),
        ({"quant_method": "fp8", "weight_block_size": [0, 128]}, "weight_block_size must be"),
        (gptq(5, 32), "bits 5 is not"),
        (gptq(4, 24), "group_size has groups of 24 inputs"),
        (gptq(4, 32, checkpoint_format="marlin"), "checkpoint_format 'marlin' is not"),
        (gptq(4, 32, dynamic={"+:.*": {"bits": 7}}), "dynamic.+:.*.bits 7 is not"),
        (INT4 | {"format": "nvfp4-pack-quantized"}, "format 'nvfp4-pack-quantized' is not"),
        (INT4 | {"sparsity_config": {"format": "sparse-24-bitmask"}}, "'sparse-24-bitmask' is"),
        (INT4 | {"transform_config": {"config_groups": {"u": {}}}}, "transform_config is not"),
    ],
)
def test_other_quantizations_are_refused_by_name(settings, complaint, tmp_path):
    model = TinyModel(layers=1, config={"quantization_config": settings})
    assert complaint in refusal(model.write(tmp_path))


def ending_with(data):
    return lambda tensor: tensor._replace(data=tensor.data[: -len(data)] + data)


@pytest.mark.parametrize(
    ("name", "tensor", "change", "complaint"),
    [
        ("fp8-tensor", f"{Q}.weight", ending_with(b"\xff"), "holds NaN"),
        ("fp8-tensor", f"{Q}.weight", lambda it: it._replace(dtype="F8_E5M2"), "type 'F8_E5M2'"),
        ("fp8-tensor", f"{Q}.weight_scale", None, "lack tensor"),
        ("awq", f"{Q}.scales", ending_with(b"\x00\x7c"), "a scale that is not finite"),
        ("awq", f"{Q}.qzeros", lambda it: it._replace(shape=it.shape[::-1]), "shape [12, 3]"),
        ("gptq-4", f"{Q}.g_idx", ending_with(struct.pack("<i", -1)), "into groups of 64"),
        ("gptq-4", f"{Q}.qzeros", ending_with(b"\x87"), "the zero point 9"),
        ("packed-ordered", f"{Q}.weight_shape", ending_with(b"\x7f"), "sizes must be from 1"),
        ("mxfp4", "model.layers.0.mlp.experts.down_proj_scales", ending_with(b"\xff"), "finite"),
    ],
)
def test_an_unsound_tensor_is_named(name, tensor, change, complaint, tmp_path):
    path = write_case(name, tmp_path) / "model.safetensors"
    tensors = read_tensors(path)
    sound = tensors.pop(tensor)
    write_tensors(path, tensors | ({tensor: change(sound)} if change else {}))
    message = refusal(tmp_path)
    assert f"'{tensor}'" in message
    assert complaint in message


def test_combinations_that_cannot_work_are_refused(tmp_path, tiny_folder):
    ordered = write_case("packed-ordered", tmp_path / "ordered")
    assert "activation order" in refusal(ordered, *TWO)
    assert "already quantized, as compressed-tensors" in refusal(ordered, "-q", "gptq")
    assert "the model is not quantized" in refusal(tiny_folder, "--quantization", "awq")
    assert "'bitsandbytes', but must be" in refusal(tiny_folder, "--quantization", "bitsandbytes")

    case = CASES["awq-experts"]
    plain = read_tensors(case.model.write(tmp_path / "plain") / "model.safetensors")
    path = write_case("awq-experts", tmp_path / "partly") / "model.safetensors"
    tensors = {key: each for key, each in read_tensors(path).items() if "experts.1." not in key}
    write_tensors(path, tensors | {key: each for key, each in plain.items() if "experts.1." in key})
    assert "only some of them are" in refusal(path.parent, "--dtype", "float16")


# Quantizing while loading


def error_of_rounding(model, bits, exact, folder):
    """What becomes of the log-probabilities if each matrix has so few evenly spaced levels."""
    tensors = weights(model, model_config(model))
    for name, values in tensors.items():
        if values.ndim > 1:
            step = abs(values).max() / 2 ** (bits - 1)
            tensors[name] = (values / step).round() * step
    write_weights(model.write(folder), tensors, "f32", 1)
    with serve(folder) as server:
        return distance(prompt_logprobs(server), exact)


# Even levels suit the tiny models' uniform noise best, so each method is held to a bit less than
# it has. E4M3 is as fine as 5 to 6 of those bits there.
EVEN_BITS = {"int8": 7, "fp8": 5, "int4": 3}
HELD_AS = {"int8": "8-bit", "fp8": "fp8 and 8-bit", "int4": "4-bit and 8-bit"}


def test_each_method_errs_as_its_bits_allow_and_shares_kv_only_with_itself(tmp_path, report):
    model = TinyModel().write(tmp_path / "model")
    disk = ("--kv-disk", tmp_path / "kv")
    with serve(model, *disk) as server:
        ask(server, PROMPT)
        exact = prompt_logprobs(server)
    errors = {}
    for method, bits in EVEN_BITS.items():
        with serve(model, *disk, "--quantization", method, "--threads", 1) as server:
            answer, cached = ask_and_count(server, PROMPT)
            errors[method] = distance(prompt_logprobs(server), exact)
            assert (held_as(server), cached) == (HELD_AS[method], 0)
        assert errors[method] < error_of_rounding(TinyModel(), bits, exact, tmp_path / method)
    report(f"--quantization, mean errors: {errors}")
    assert 0 < errors["int8"] < errors["fp8"] < errors["int4"]
    with serve(model, *disk, "--quantization", "int4", "--threads", 3) as server:
        assert ask_and_count(server, PROMPT) == (answer, 64)


OTHER_LAYOUTS = ["tiny-gpt2", "tiny-granitemoe", "tiny-gpt-oss", "tiny-phi3"]


@pytest.mark.parametrize("name", sanitizing_only(OTHER_LAYOUTS[:2], OTHER_LAYOUTS))
def test_ranks_quantize_their_shares_of_any_layout(name, tmp_path):
    model = TINY_MODELS[name].write(tmp_path / "model")
    with serve(model) as server:
        exact = prompt_logprobs(server)
    with serve(model, "--quantization", "int8", *TWO) as server:
        assert "8-bit" in held_as(server)
        error = distance(prompt_logprobs(server), exact)
    # One more bit is for the tokens that any rounding sends to other experts.
    assert 0 < error < error_of_rounding(TINY_MODELS[name], 6, exact, tmp_path / "rounded")
