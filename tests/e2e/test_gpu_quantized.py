"""Quantized weights on the tensor cores of a GPU, and of two emulated ones."""

import json

import pytest

from accuracy import check_defaults
from asking import ask, ask_at_once, random_prompt
from gpus import ON_GPU, PATIENT, emulated, needs_emulated_nccl
from quantized_cases import write_case
from server import serve
from tiny_model import TinyModel

TWO = ("--tensor-parallel-size", 2, *PATIENT)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("gptq-3-ordered", ()),
        pytest.param("awq-experts", (), marks=pytest.mark.variant),
        pytest.param("mxfp4", ("--dtype", "float16"), marks=pytest.mark.variant),
    ],
)
def test_a_checkpoint_errs_less_than_transformers_in_bfloat16(gpu, name, flags, tmp_path, report):
    with serve(write_case(name, tmp_path), *ON_GPU, *flags, env=gpu) as server:
        report(f"{name} on a GPU, {check_defaults(server, f'quantized-{name}', 20)}")


@needs_emulated_nccl
def test_so_do_experts_on_two_gpus(tmp_path):
    with serve(write_case("awq-experts", tmp_path), *ON_GPU, *TWO, env=emulated()) as server:
        check_defaults(server, "quantized-awq-experts", 20)


def test_a_model_quantized_at_load_answers_as_the_cpu_and_alike_in_any_batch(gpu, tmp_path):
    model = TinyModel(layers=1).write(tmp_path / "model")
    flags = ("--quantization", "int4", "--no-enable-prefix-caching")
    requests = [{"prompt": random_prompt(length), "tokens": 3} for length in (2, 20, 50)]
    with serve(model, *flags, "--dtype", "float32") as server:
        on_cpu = ask_at_once(server, requests)
    counters = tmp_path / "counters.json"
    on_gpu = (*ON_GPU, "--dtype", "float16")
    is_emulated = gpu == emulated()
    env = emulated(report=counters) if is_emulated else gpu
    with serve(model, *flags, *on_gpu, env=env) as server:
        alone = [ask(server, **request) for request in requests]
        assert ask_at_once(server, requests) == alone
    for ours, theirs in zip(alone, on_cpu, strict=True):
        assert ours.token_ids == theirs.token_ids
        assert ours.logprobs == pytest.approx(theirs.logprobs, abs=0.02)
    if is_emulated:
        counted = json.loads(counters.read_text())
        assert counted["graph_launches"] > 0
        assert counted["blas_products"] == 0
