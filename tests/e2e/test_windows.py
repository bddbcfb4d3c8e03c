"""A context with a window goes on without end, and sees its first tokens and its latest."""

import dataclasses

import pytest

from asking import ask, ask_and_count, ask_at_once, random_prompt
from context_exports import read_export
from contexts import delete_all, export, fork, imported, new_context, show
from model_cases import LONGROPE_MODELS
from model_cases import WINDOW as SLIDING_LAYERS
from server import eventually, serve
from tiny_model import END_OF_TURN, TinyModel

KEEP, SIZE = 3, 30
WINDOW = {"keep": KEEP, "size": SIZE}
TEXT = random_prompt(100)
ONE_LAYER = {"num_hidden_layers": 1}


def visible(tokens):
    return tokens[:KEEP] + tokens[KEEP:][KEEP - SIZE :]


def append(server, context, tokens):
    """The last token is the answer, which a bias chooses."""
    ask(server, tokens[:-1] or "", 1, context=context, append=True, logit_bias={tokens[-1]: 100})


def assert_as_afresh(server, context, seen, tolerance):
    found = ask(server, seen[-1:], 1, context=context).alternatives[0]
    expected = ask(server, visible(seen), 1, 20).alternatives[0]
    assert found == pytest.approx({token: expected[token] for token in found}, abs=tolerance)


@pytest.mark.parametrize(
    "model",
    [
        TinyModel(config=ONE_LAYER),
        TinyModel("qwen3", config=ONE_LAYER),
        TinyModel("qwen2", config=ONE_LAYER | SLIDING_LAYERS | {"max_window_layers": 0}),
        TinyModel("smollm3", config=ONE_LAYER | {"no_rope_layers": [0]}),
        pytest.param(TinyModel("gemma3_text", config=ONE_LAYER), marks=pytest.mark.variant),
        pytest.param(
            TinyModel("phi3", config={**ONE_LAYER, **LONGROPE_MODELS["tiny-phi4"].config}),
            marks=pytest.mark.variant,
        ),
    ],
    ids=lambda model: model.family,
)
def test_with_one_layer_a_window_equals_a_prompt_of_what_it_holds(backend, model, tmp_path):
    """Only deeper layers remember tokens that are gone."""
    with backend.serve(model.write(tmp_path), "--dtype", "float32") as server:
        context = new_context(server, prompt=TEXT[:50], window=WINDOW)
        assert_as_afresh(server, context, TEXT[:51], 1e-4)

        old = read_export(export(server, context))
        assert (old.tokens, old.window) == (visible(TEXT[:50]), (KEEP, SIZE, 20))
        aged = imported(server, dataclasses.replace(old, window=(KEEP, SIZE, 10**10)).to_bytes())
        append(server, aged, TEXT[50:90])
        assert_as_afresh(server, aged, TEXT[:91], 1e-4)

        for tokens in (17, KEEP, 1):
            server.call(f"/v1/contexts/{aged}/rewind", tokens=tokens)
            assert_as_afresh(server, aged, [*visible(TEXT[:90])[:tokens], 5], 1e-4)


def test_until_it_is_full_a_window_gives_the_bits_of_a_prompt(tiny_on_backend):
    context = new_context(tiny_on_backend, prompt=TEXT[:20], window=WINDOW)
    answer, cached = ask_and_count(tiny_on_backend, TEXT[20:27], context=context)
    assert (answer, cached) == (ask(tiny_on_backend, TEXT[:27], 4), 20)


def test_a_wrapped_window_does_not_depend_on_its_requests_or_its_blocks(
    tiny_on_backend, backend, tiny_folder
):
    server = tiny_on_backend
    whole = new_context(server, prompt=TEXT, window=WINDOW)
    pieces = new_context(server, prompt=TEXT[:2], window=WINDOW)
    for first, end in ((2, 29), (29, 31), (31, 32), (32, 100)):
        append(server, pieces, TEXT[first:end])
    assert show(server, pieces)["token_ids"] == visible(TEXT)
    assert show(server, pieces)["window"] == {**WINDOW, "dropped": len(TEXT) - SIZE}
    requests = [{"prompt": [5], "tokens": 6, "context": one} for one in (whole, pieces)]
    expected, found = ask_at_once(server, requests)
    assert found == expected
    assert ask_and_count(server, visible(TEXT), cache_salt="")[1] < SIZE - 1
    with backend.serve(tiny_folder, "--block-size", 48) as other:
        assert ask(other, [5], 6, context=imported(other, export(server, pieces))) == expected
    delete_all(server)
    assert eventually(server.is_idle)


def test_one_answer_runs_far_past_the_length_limit_in_a_fixed_number_of_blocks(tiny_folder):
    with serve(tiny_folder, "--max-model-len", 32, "--kv-cache-memory-bytes", "360K") as server:
        context = new_context(server, prompt=TEXT[:10], window=WINDOW)
        copy = fork(server, context)
        answer = ask(server, [5], 1200, context=context, append=True)
        assert server.metric("vllm:kv_cache_usage_perc") <= 5 / 60
        append(server, copy, [5, *answer.token_ids[:-1]])
        assert ask(server, "", 1, context=copy, append=True).logprobs == answer.logprobs[-1:]
        assert export(server, copy) == export(server, context)


def test_the_next_turn_finds_the_quota_that_a_surplus_step_still_held(tiny_folder):
    """The quota has room for one ring. A stop string ends a turn while the next step runs."""
    with serve(tiny_folder, "--max-model-len", 32, "--kv-cache-memory-bytes", "300K") as server:
        context = new_context(server, prompt=TEXT, window=WINDOW)
        fields = {"max_tokens": 900, "stop": "aaa", "logit_bias": {"97": 100}, "append": True}
        for _ in range(50):
            server.complete("b", context=context, **fields)
        assert show(server, context)["token_ids"][-8:] == list(b"baaabaaa")
        assert server.post("/v1/completions", prompt=["a", "b"], context=context).status_code == 400


def test_a_conversation_goes_on_after_its_beginning_is_gone(tiny):
    """The window holds what the template writes for all the messages."""
    messages = [{"role": "system", "content": "Be brief."}]
    context = new_context(tiny, messages=messages, window=WINDOW)
    for turn, token in enumerate([ord("x"), END_OF_TURN, ord("y"), ord("z")]):
        question = {"role": "user", "content": f"Question {turn}"}
        fields = {"max_tokens": 1, "logit_bias": {token: 100}, "context": context, "append": True}
        reply = tiny.call("/v1/chat/completions", messages=[question], **fields)
        messages.append(question)
        written = tiny.call("/tokenize", messages=messages)["tokens"]
        assert show(tiny, context)["token_ids"] == visible([*written, token])
        messages.append(reply["choices"][0]["message"])
    assert read_export(export(tiny, context)).turns[-1][0] == SIZE


@pytest.mark.parametrize(
    ("model", "flags", "size", "cause"),
    [
        (TinyModel("gpt2"), (), 20, "rotary positions"),
        (TinyModel(), (), 1025, "maximum context length is 1024"),
        (TinyModel(), ("--kv-cache-memory-bytes", "480K"), 100, "contexts may take 256"),
    ],
)
def test_a_window_that_cannot_work_is_refused(model, flags, size, cause, tmp_path):
    with serve(model.write(tmp_path), *flags) as server:
        reply = server.post("/v1/contexts", prompt="a", window={"size": size})
        assert reply.status_code == 400
        assert cause in reply.json()["error"]["message"]
        assert eventually(server.is_idle)
