"""Troupe against transformers, through the fixtures of tests/reference/make_model_cases.py."""

import pytest

from accuracy import check_defaults, check_float32
from instruction_sets import INSTRUCTION_SETS, longest_prompt
from model_cases import KERNEL_MODELS, REAL_MODELS, TEXTS, TINY_MODELS, conversations, expected
from server import serve
from variants import sanitizing_only


def real(*names):
    return [pytest.param(name, marks=pytest.mark.real_model) for name in names]


@pytest.fixture
def model(name, tmp_path):
    return REAL_MODELS.get(name) or TINY_MODELS[name].write(tmp_path)


# They differ from the others only in data, or take paths that test_families.py takes too.
LIKE_OTHERS = ("mistral", "granite", "smollm3", "phi3", "gemma2", "gemma3_text", "olmo3", "gpt_oss")
UNLIKE = [
    name
    for name, model in TINY_MODELS.items()
    if model.family not in LIKE_OTHERS and "yarn" not in name
]


@pytest.mark.parametrize("name", [*sanitizing_only(UNLIKE, TINY_MODELS), *real(*REAL_MODELS)])
def test_float32_gives_the_text_and_logprobs_of_transformers(name, model, report):
    with serve(model, "--dtype", "float32") as server:
        report(f"{name}, {check_float32(server, name)}")


@pytest.mark.real_model
@pytest.mark.parametrize(
    "layout", ["--tensor-parallel-size 2", "--data-parallel-size 2 --enable-expert-parallel"]
)
def test_granite_is_as_accurate_on_two_ranks(layout, report):
    with serve(REAL_MODELS["granite"], "--dtype", "float32", *layout.split()) as server:
        report(f"granite, {layout} {check_float32(server, 'granite')}")


# Any rounding makes Granite choose other experts here and there, so its errors compare by chance.
@pytest.mark.parametrize(
    "name", [*sanitizing_only(KERNEL_MODELS, TINY_MODELS), *real("smollm2", "gpt2")]
)
def test_default_flags_err_less_than_transformers_in_bfloat16(name, model, report):
    with serve(model) as server:
        report(f"{name}, {check_defaults(server, name)}")


@pytest.mark.parametrize("name", sanitizing_only(["tiny-qwen3", "tiny-gpt2"], KERNEL_MODELS))
@pytest.mark.parametrize("instruction_set", INSTRUCTION_SETS)
def test_every_instruction_set_is_as_accurate(instruction_set, name, model):
    env = {"TROUPE_CPU_ISA": instruction_set}
    with serve(model, "--dtype", "float32", env=env) as server:
        check_float32(server, name, longest_prompt(instruction_set))
    with serve(model, env=env) as server:
        check_defaults(server, name, longest_prompt(instruction_set))


@pytest.mark.parametrize("name", ["tiny-llama", *real(*REAL_MODELS)])
def test_texts_and_conversations_become_the_references_tokens(name, model):
    recorded = expected(name)
    with serve(model) as server:
        for text, case in zip(TEXTS, recorded["texts"], strict=True):
            assert server.call("/tokenize", prompt=text)["tokens"] == case["ids"]
            assert server.call("/detokenize", tokens=case["ids"])["prompt"] == case["decoded"]
        for messages, case in zip(conversations(name), recorded["conversations"], strict=True):
            assert server.call("/tokenize", messages=messages)["tokens"] == case["ids"]
            assert server.call("/detokenize", tokens=case["ids"])["prompt"] == case["prompt"]
