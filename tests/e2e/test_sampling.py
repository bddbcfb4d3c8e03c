"""Penalties and min_p, against the fixture of tests/reference/make_sampling_cases.py."""

import json
from collections import Counter
from dataclasses import replace
from math import sqrt

import pytest

from asking import ask, ask_at_once, random_prompt
from model_cases import TINY_MODELS
from sampling_cases import DRAWN, FIXTURE, GREEDY, MODELS, PROMPT
from server import serve
from variants import sanitizing_only

DRAWS = 300
PENALTIES = {"repetition_penalty": 1.3, "frequency_penalty": 0.4, "presence_penalty": 0.6}


def recorded(name, case):
    [found] = [entry for entry in json.loads(FIXTURE.read_text())[name] if entry["case"] == case]
    return found


def first_token(server, **fields):
    return ask(server, PROMPT, 1, **fields).token_ids[0]


@pytest.fixture(scope="module", params=sanitizing_only(["tiny-qwen2"], MODELS))
def name(request):
    return request.param


@pytest.fixture(scope="module")
def exact(name, tmp_path_factory):
    folder = TINY_MODELS[name].write(tmp_path_factory.mktemp(name))
    with serve(folder, "--dtype", "float32") as server:
        yield server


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
