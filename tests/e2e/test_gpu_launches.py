"""A launch costs a GPU microseconds, which is much of a decoded token's time in a small model."""

import json

import pytest

from gpus import ON_GPU, emulated, needs_emulator
from server import NO_DRAFTS, serve
from tiny_model import TinyModel

ATTENTION = ["norm", "queries, keys and values", "rotate and store", "attend", "output"]
DENSE = [*ATTENTION, "norm", "gate and up", "down"]
EXPERTS = [*ATTENTION, "norm", "router", "route", "sort", "gate and up", "down", "blend"]
STEPS = 2


def launches_per_step(folder, family, layers, flags):
    model = TinyModel(family, layers=layers).write(folder / str(layers))
    path = folder / "counters.json"
    with serve(model, *ON_GPU, *NO_DRAFTS, *flags, env=emulated(report=path)) as server:
        server.complete([1], max_tokens=STEPS, ignore_eos=True)
    return json.loads(path.read_text())["graph_kernels"] / STEPS


@needs_emulator
@pytest.mark.parametrize(
    ("family", "flags", "launches"),
    [
        pytest.param("llama", (), DENSE, id="dense"),
        pytest.param(
            "llama", ("--quantization", "int4"), DENSE, id="quantized", marks=pytest.mark.variant
        ),
        pytest.param("mixtral", (), EXPERTS, id="experts"),
    ],
)
def test_a_layer_of_a_decode_step_takes_few_launches(family, flags, launches, tmp_path, report):
    one, two = (launches_per_step(tmp_path, family, layers, flags) for layers in (1, 2))
    report(f"a decode step of {family} has {two - one:g} launches a layer, {2 * one - two:g} more")
    assert two - one == len(launches)
