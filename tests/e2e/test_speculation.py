"""Drafts save steps, and change neither a token nor a log-probability."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from asking import random_prompt
from contexts import new_context
from gpus import ON_GPU, PATIENT, emulated, needs_emulated_nccl
from server import NO_DRAFTS, serve
from tiny_adapters import TinyAdapter
from tiny_model import BOS, TinyModel

HEADS = Path(__file__).resolve().parents[1] / "fixtures/heads"
LETTERS = [*b"abcdef"]
# Answers of few letters repeat themselves, so lookup finds something.
FEW_LETTERS = {str(letter): 12 for letter in LETTERS[:3]}


def speculating(method, **keys):
    """Without `adaptive`, the number of drafts does not depend on the machine's speed."""
    return "--speculative-config", json.dumps({"method": method, "adaptive": False, **keys})


def draw_request(seed, most_tokens):
    draw = random.Random(seed)
    options = [
        {"temperature": draw.choice([0.5, 1.5]), "top_k": draw.choice([3, 20])},
        {"temperature": 1, "top_p": 0.7, "min_p": 0.05},
        {"repetition_penalty": 1.3},
        {"frequency_penalty": 0.05, "presence_penalty": 0.5},
        {"stop": ["".join(draw.choices("abc", k=3))]},
        {"stop_token_ids": [draw.choice(LETTERS)], "min_tokens": 5},
        # It always leaves a letter, whichever two the stop token and the bad word ban.
        {"guided_regex": "(a[b-e]|c{1,3}|[d-f][a-d])+"},
        {"thinking_token_budget": 5, "thinking_end_token_ids": [*b"</t>"]},
        {"bad_words": ["aab"]},
        {"n": 2, "temperature": 1},
        {"prompt_logprobs": 1},
        {"model": "tuned"},
    ]
    request = {
        "prompt": random_prompt(draw.randint(1, 40), seed % 3),
        "max_tokens": draw.randint(6, most_tokens),
        "seed": seed,
        "logprobs": 2,
        "logit_bias": FEW_LETTERS,
        "return_token_ids": True,
    }
    for option in [options[seed % len(options)], *draw.sample(options, 2)]:
        request |= option
    return request


def ask_all(server, requests):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(lambda request: server.complete(**request), requests))


def with_edited_prediction(request, reply):
    text = reply["choices"][0]["text"]
    edited = text[: len(text) // 2] + "zz" + text[len(text) // 2 + 1 :]
    return request | {"prediction": {"type": "content", "content": edited}}


def total(replies, timing):
    return sum(reply["timings"][timing] for reply in replies)


def compare_with_plain_decoding(start, model, folder, count, most_tokens):
    target = model.write(folder / "target")
    adapter = TinyAdapter(("q_proj", "v_proj"), 4, 8).write(model, folder / "tuned")
    flags = ("--lora-modules", f"tuned={adapter}", "--max-model-len", 128)
    requests = [draw_request(seed, most_tokens) for seed in range(count)]
    with start(target, *flags, *NO_DRAFTS) as server:
        expected = ask_all(server, requests)
    assert total(expected, "draft_tokens") == 0
    predicted = list(map(with_edited_prediction, requests, expected))
    for method, rounds in [
        (speculating("ngram", num_speculative_tokens=6), [requests, predicted]),
        (speculating("draft_model", model=str(target), num_speculative_tokens=3), [requests]),
    ]:
        with start(target, *flags, *method) as server:
            for asked in rounds:
                found = ask_all(server, asked)
                assert [r["choices"] for r in found] == [r["choices"] for r in expected]
                accepted = total(found, "accepted_draft_tokens")
                assert count < accepted < total(found, "draft_tokens")


def test_no_proposer_changes_an_answer_under_random_settings(backend, tmp_path):
    size = (12, 16) if backend.env else (48, 60)
    compare_with_plain_decoding(backend.serve, TinyModel(layers=2), tmp_path, *size)


@pytest.mark.parametrize(
    ("family", "flags", "env"),
    [
        pytest.param("llama", ("-tp", 2, *PATIENT), None, id="two-ranks"),
        pytest.param("gemma3_text", (), None, id="sliding-layers"),
        pytest.param("llama", ("--max-num-seqs", 1), None, id="one-slot"),
        pytest.param("mixtral", ("-dp", 2, "-ep", *PATIENT), None, id="shared-experts"),
        pytest.param(
            "llama",
            (*ON_GPU, "-tp", 2, *PATIENT),
            emulated(),
            id="two-emulated",
            marks=[needs_emulated_nccl, pytest.mark.variant],
        ),
    ],
)
def test_nor_under_other_layouts(family, flags, env, tmp_path):
    def start(folder, *more):
        return serve(folder, *flags, *more, env=env)

    size = (6, 28) if env else (12, 40)
    compare_with_plain_decoding(start, TinyModel(family), tmp_path, *size)


def test_a_model_that_drafts_for_itself_is_always_right_also_when_it_samples(tiny_folder):
    method = speculating("draft_model", model=str(tiny_folder), num_speculative_tokens=4)
    with serve(tiny_folder, *method) as server:
        # The second prompt finds the first one's blocks, and with them the draft model's KV.
        for fields in ({}, {"temperature": 1.2, "top_k": 10, "repetition_penalty": 1.1, "seed": 1}):
            reply = server.complete(random_prompt(600), max_tokens=100, ignore_eos=True, **fields)
            timings = reply["timings"]
            assert timings["accepted_draft_tokens"] == timings["draft_tokens"] >= 70
        accepted = server.metric("vllm:spec_decode_num_accepted_tokens_total")
        assert accepted == server.metric("vllm:spec_decode_num_draft_tokens_total") >= 140


@pytest.mark.parametrize(
    ("target", "method", "keys"),
    [("deepseek", "mtp", {}), ("llama", "eagle3", {"model": str(HEADS / "eagle3")})],
)
def test_a_head_on_a_gpu_guesses_as_on_the_cpu(gpu, target, method, keys):
    flags = ("--dtype", "float32", *speculating(method, num_speculative_tokens=2, **keys))
    # With nearly equal weights, the noise that both share makes some guesses right.
    request = {"max_tokens": 40, "ignore_eos": True, "temperature": 10, "seed": 1}
    with serve(HEADS / target, *flags) as server:
        expected = server.complete([1, 2, 3], **request)
    with serve(HEADS / target, *ON_GPU, *flags, env=gpu) as server:
        found = server.complete([1, 2, 3], **request)
    assert found["choices"] == expected["choices"]
    for count in ("draft_tokens", "accepted_draft_tokens"):
        assert total([found], count) == total([expected], count) > 0


def test_rejected_drafts_stay_out_of_contexts_and_windows(tiny_folder):
    def converse(*flags):
        with serve(tiny_folder, *flags) as server:
            replies = []
            for fields in ({}, {"window": {"keep": 4, "size": 48}}):
                context = new_context(server, prompt=random_prompt(20), **fields)
                turn = {"context": context, "append": True, "logit_bias": FEW_LETTERS}
                for stop in ("abc", "cab", "never"):
                    replies.append(
                        server.complete("a", max_tokens=70, stop=stop, logprobs=1, **turn)
                    )
            return replies

    expected, found = converse(*NO_DRAFTS), converse(*speculating("ngram"))
    assert [r["choices"] for r in found] == [r["choices"] for r in expected]
    assert 0 < total(found[3:], "accepted_draft_tokens") < total(found[3:], "draft_tokens")


def test_a_prediction_is_counted_and_a_useless_one_changes_nothing(tiny_folder):
    request = {"prompt": [BOS], "max_tokens": 80, "temperature": 1, "seed": 1, "logprobs": 0}
    request["allowed_token_ids"] = [*b"ABCDEFGHIJKLMNOPQRSTUVWXYZ"]
    with serve(tiny_folder, *speculating("ngram")) as server:
        expected = server.complete(**request)
        assert "completion_tokens_details" not in expected["usage"]

        def details_with(content):
            reply = server.complete(**request, prediction={"type": "content", "content": content})
            assert reply["choices"] == expected["choices"]
            return reply["usage"]["completion_tokens_details"]

        text = expected["choices"][0]["text"]
        right = details_with([{"type": "text", "text": part} for part in (text[:9], text[9:])])
        assert (right["accepted_prediction_tokens"] >= 70, right["rejected_prediction_tokens"]) == (
            True,
            0,
        )
        assert details_with(text[:40] + "x" * 40)["rejected_prediction_tokens"] > 0
        for useless in ("", "é" * 2_000_000):
            assert details_with(useless)["accepted_prediction_tokens"] == 0


@pytest.mark.parametrize(
    ("prediction", "param"),
    [
        ("text", "prediction"),
        ({"content": "text"}, "prediction.type"),
        ({"type": "other", "content": "text"}, "prediction.type"),
        ({"type": "content"}, "prediction.content"),
        ({"type": "content", "content": 5}, "prediction.content"),
        ({"type": "content", "content": [{"type": "image_url"}]}, "prediction.content[0].text"),
    ],
)
def test_a_malformed_prediction_is_refused_by_name(tiny, prediction, param):
    reply = tiny.post("/v1/completions", prompt="a", prediction=prediction)
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, param)
