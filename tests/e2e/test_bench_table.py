"""The arithmetic and the chart of bench/table, which need no server."""

from xml.etree import ElementTree

import pytest

import ceiling
import chart
from gguf_header import Tensor
from results import CEILING, LLAMA_CPP, OPENVINO, TROUPE, Refusal, Results, Sample, read
from workloads import SPEEDS

# SmolLM2-360M in 16 bits, on a processor without bf16.
DENSE = ceiling.Model(
    common=Tensor(314_572_800, 629_145_600),
    experts=Tensor(0, 0),
    output=Tensor(47_185_920, 94_371_840),
    active_share=0,
    kv_numbers=2 * 32 * 5 * 64,
    attention_products=2 * 32 * 15 * 64,
)
RATES = {"memory": 33e9, "f32": 200e9, "int8": 380e9}


@pytest.mark.parametrize(
    ("workload", "tokens_per_s"),
    [("decode", 45.4), ("deep", 40.8), ("prefill", 303), ("long", 265)],
)
def test_a_ceiling_is_that_of_reading_or_of_computing(workload, tokens_per_s):
    speed = SPEEDS[workload]
    timelines = ceiling.timelines(DENSE, "16-bit", RATES, speed.load)
    assert speed.figure(speed.load, timelines) == pytest.approx(tokens_per_s, rel=0.005)


def test_a_step_reads_only_the_experts_that_its_tokens_touch():
    nothing = Tensor(0, 0)
    mixture = ceiling.Model(nothing, Tensor(800, 1600), nothing, 1 / 4, 0, 0)
    assert [ceiling.step_bytes(mixture, streams, 1, 0) for streams in (1, 2, 999)] == [
        400,
        700,
        1600,
    ]
    assert ceiling.matrix_operations(mixture, 2, 1) == 2 * 2 * 200


def test_saved_figures_give_the_same_chart_with_the_median_of_the_best_setting(tmp_path):
    figures = {
        (CEILING, ""): [90],
        (TROUPE, ""): [70],
        (LLAMA_CPP, "steady"): [41, 42, 43],
        (LLAMA_CPP, "lucky once"): [10, 20, 60],
    }
    samples = [Sample("Q8_0", "deep", *key, each) for key in figures for each in figures[key]]
    results = Results("a & b", "a processor", 2, {}, [], samples, [Refusal("Q8_0", OPENVINO, "no")])
    results.save(tmp_path / "figures.json")
    drawn = chart.draw(read(tmp_path / "figures.json"))
    assert drawn == chart.draw(results)
    texts = [element.text for element in ElementTree.fromstring(drawn) if element.text]
    assert texts[-3:] == ["70.0", "42.0", "cannot open the model"]
