"""Penalties, min_p and beams, against the fixture of tests/reference/make_sampling_cases.py."""

import json
from collections import Counter
from dataclasses import replace
from math import sqrt
from statistics import NormalDist

import pytest

from accuracy import TOLERANCE
from asking import ask, ask_at_once, random_prompt
from model_cases import TINY_MODELS
from sampling_cases import BEAM_PROMPT, BEAM_TOKENS, BEAMS, DRAWN, FIXTURE, GREEDY, MODELS, PROMPT
from server import serve
from variants import sanitizing_only

DRAWS = 300
PENALTIES = {"repetition_penalty": 1.3, "frequency_penalty": 0.4, "presence_penalty": 0.6}


def recorded(name, case):
    [found] = [entry for entry in json.loads(FIXTURE.read_text())[name] if entry["case"] == case]
    return found


def first_token(server, **fields):
    return ask(server, PROMPT, 1, **fields).token_ids[0]


def passes_chi_square(counts, weights):
    """At the 99.9th percentile, in the approximation of Wilson and Hilferty."""
    expected = [sum(counts) * weight / sum(weights) for weight in weights]
    statistic = sum((seen - due) ** 2 / due for seen, due in zip(counts, expected, strict=True))
    freedom = len(counts) - 1
    root = NormalDist(1 - 2 / (9 * freedom), sqrt(2 / (9 * freedom))).inv_cdf(0.999)
    return statistic < freedom * root**3


@pytest.fixture(scope="module", params=sanitizing_only(["tiny-qwen2"], MODELS))
def name(request):
    return request.param


@pytest.fixture(scope="module")
def exact(name, tmp_path_factory):
    folder = TINY_MODELS[name].write(tmp_path_factory.mktemp(name))
    with serve(folder, "--dtype", "float32") as server:
        yield server


@pytest.fixture(scope="module")
def exact_on_backend(backend, name, tmp_path_factory):
    folder = TINY_MODELS[name].write(tmp_path_factory.mktemp(name))
    with backend.serve(folder, "--dtype", "float32") as server:
        yield server


@pytest.mark.parametrize("case", BEAMS)
def test_beams_are_those_of_transformers(exact_on_backend, name, case):
    search, reference = BEAMS[case], recorded(name, case)
    choices = exact_on_backend.complete(
        BEAM_PROMPT,
        use_beam_search=True,
        n=search.n,
        length_penalty=search.length_penalty,
        max_tokens=BEAM_TOKENS,
        stop_token_ids=reference["stop_token_ids"],
        return_token_ids=True,
    )["choices"]
    for choice, beam in zip(choices, reference["beams"], strict=True):
        assert choice["token_ids"] == beam["tokens"]
        assert choice["cumulative_logprob"] == pytest.approx(beam["logprob"], abs=TOLERANCE)
        has_stopped = beam["tokens"][-1] in reference["stop_token_ids"]
        assert choice["finish_reason"] == ("stop" if has_stopped else "length")


def test_the_repetition_penalty_is_that_of_transformers_on_each_backend(exact_on_backend, name):
    tokens = recorded(name, "repetition")["tokens"][:12]
    assert ask(exact_on_backend, PROMPT, len(tokens), **GREEDY["repetition"]).token_ids == tokens
    assert ask(exact_on_backend, PROMPT, len(tokens)).token_ids != tokens


def test_draws_pass_a_chi_square_test_that_another_temperature_fails(exact, name):
    reference, counts = recorded(name, "min_p and top_k"), Counter[int]()
    for seed in range(16):
        fields = {"n": 128, "seed": seed, "max_tokens": 1, "return_token_ids": True}
        reply = exact.complete(PROMPT, **fields, **DRAWN["min_p and top_k"])
        counts.update(choice["token_ids"][0] for choice in reply["choices"])
    seen = [counts[token] for token in reference["tokens"]]
    assert sum(seen) == counts.total()
    assert passes_chi_square(seen, reference["chances"])
    assert not passes_chi_square(seen, [chance**4 for chance in reference["chances"]])


@pytest.mark.parametrize("case", GREEDY)
def test_penalties_give_the_references_greedy_tokens(exact, name, case):
    fields, tokens = GREEDY[case], recorded(name, case)["tokens"]
    assert ask(exact, PROMPT, len(tokens), **fields).token_ids == tokens
    unpenalised = ask(exact, PROMPT, len(tokens), logit_bias=fields.get("logit_bias"))
    assert unpenalised.token_ids != tokens


@pytest.mark.parametrize("case", sanitizing_only(["min_p and top_p"], DRAWN))
def test_min_p_draws_the_tokens_that_transformers_keeps_as_often_as_it_would(exact, name, case):
    reference = recorded(name, case)
    counts = Counter(first_token(exact, seed=seed, **DRAWN[case]) for seed in range(DRAWS))
    assert sorted(counts) == reference["tokens"]
    for token, chance in zip(reference["tokens"], reference["chances"], strict=True):
        assert abs(counts[token] - DRAWS * chance) <= 4 * sqrt(DRAWS * chance * (1 - chance))


def test_logprobs_are_the_models_own_whatever_the_penalties(tiny):
    plain, penalised = (ask(tiny, PROMPT, 1, 20, **fields) for fields in ({}, PENALTIES))
    assert plain.alternatives[0].keys() & set(PROMPT)
    assert penalised.alternatives == plain.alternatives


def test_chat_applies_the_controls_as_completions_do(tiny):
    messages = [{"role": "user", "content": "Say it again and again."}]
    fields = {**PENALTIES, "temperature": 1, "min_p": 0.1, "seed": 5}
    options = {"max_tokens": 40, "ignore_eos": True, "return_token_ids": True}
    reply = tiny.call("/v1/chat/completions", messages=messages, **fields, **options)
    completion = ask(tiny, reply["prompt_token_ids"], 40, **fields)
    assert reply["choices"][0]["token_ids"] == completion.token_ids


def test_generation_config_sets_defaults_that_a_request_can_undo(tiny, tmp_path):
    defaults = {"repetition_penalty": 1.5, "min_p": 0.3}
    neutral = {"repetition_penalty": 1, "min_p": 0}
    folder = replace(TINY_MODELS["tiny-llama"], generation_config=defaults).write(tmp_path)

    def answer(server, **fields):
        return ask(server, PROMPT, 30, temperature=1, seed=2, **fields)

    with serve(folder) as server:
        by_default = answer(server)
        assert by_default == answer(tiny, **defaults)
        assert answer(server, **neutral) == answer(tiny)
        for key, value in neutral.items():
            assert answer(server, **{key: value}) != by_default


def test_penalised_answers_are_the_same_alone_and_in_a_crowd_that_shares_slots(tiny, tiny_folder):
    variants = [
        PENALTIES,
        {},
        {**PENALTIES, "temperature": 1, "min_p": 0.05, "seed": 1},
        GREEDY["frequency"],
    ]
    requests = [
        {"prompt": random_prompt(length), "tokens": 40, **variant}
        for length in (1, 17, 70)
        for variant in variants
    ]
    alone = [ask(tiny, **request) for request in requests]
    with serve(tiny_folder, "--max-num-batched-tokens", 13, "--max-num-seqs", 5) as server:
        assert ask_at_once(server, requests) == alone


def test_penalties_still_tell_the_answer_from_the_prompt_after_preemption(tiny, tiny_folder):
    prompts = [random_prompt(20, seed) for seed in range(6)]
    fields = {"max_tokens": 200, "ignore_eos": True, "logprobs": 2, "return_token_ids": True}
    roomy = tiny.complete(prompts, **fields, **PENALTIES)
    with serve(tiny_folder, "--max-model-len", 256, "--kv-cache-memory-bytes", "192K") as server:
        tight = server.complete(prompts, **fields, **PENALTIES)
    assert roomy["timings"]["preemptions"] == 0 < tight["timings"]["preemptions"]
    assert tight["choices"] == roomy["choices"]
