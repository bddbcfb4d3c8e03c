"""Echo, the scores of a prompt, logits and hidden states."""

import json
from itertools import accumulate

import pytest

from accuracy import TOLERANCE
from asking import ask_and_count, random_prompt
from backends import Backend
from contexts import export, imported, new_context, show
from model_cases import TINY_MODELS
from scoring_cases import FIXTURE, PROMPT, some_numbers
from server import serve
from tiny_model import BOS, VOCABULARY, TinyModel

ROWS = {"return_logits": True, "return_hidden_states": True}
SCORES = {"echo": True, "logprobs": 1, "prompt_logprobs": 2, "return_loss": True}
EVERYTHING = {**SCORES, **ROWS, "ignore_eos": True, "return_token_ids": True}
CHAT = "/v1/chat/completions"


def scored(server, prompt, max_tokens=0, **fields):
    [choice] = server.complete(prompt, max_tokens=max_tokens, **EVERYTHING, **fields)["choices"]
    return choice


def check_against_transformers(server, name):
    [reference] = json.loads(FIXTURE.read_text())[name]
    choice = scored(server, PROMPT)
    first, *rows = choice["prompt_logprobs"]
    own = [row[str(token)] for token, row in zip(PROMPT[1:], rows, strict=True)]
    logprobs = [entry["logprob"] for entry in own]
    assert [first, *logprobs] == choice["logprobs"]["token_logprobs"]
    assert logprobs == pytest.approx(reference["logprobs"], abs=TOLERANCE)
    assert choice["loss"] == pytest.approx(reference["loss"], abs=TOLERANCE)
    ranks = zip(reference["best_ranks"], own, reference["worst_ranks"], strict=True)
    assert all(best <= entry["rank"] <= worst for best, entry, worst in ranks)
    for key in ("logits", "hidden_states"):
        assert some_numbers(choice[key]) == pytest.approx(reference[key], abs=TOLERANCE)
    for row, logits in zip(rows, choice["logits"], strict=False):
        order = sorted(range(VOCABULARY), key=logits.__getitem__, reverse=True)
        assert all(order[entry["rank"] - 1] == int(token) for token, entry in row.items())
        assert {1, 2} <= {entry["rank"] for entry in row.values()}
    return choice


def check_bits(server, choice):
    """The prompt is cached by now, and a list cuts it into other chunks."""
    company = server.complete([PROMPT[:9], PROMPT], max_tokens=0, **EVERYTHING)["choices"]
    assert company[1] == {**choice, "index": 1}
    generated = scored(server, PROMPT[:5], 4, temperature=1, seed=1)
    replayed = scored(server, PROMPT[:5] + generated["token_ids"])
    assert replayed["logprobs"]["token_logprobs"] == generated["logprobs"]["token_logprobs"]
    assert replayed["logprobs"]["top_logprobs"] == generated["logprobs"]["top_logprobs"]
    for key in ("logits", "hidden_states"):
        assert replayed[key][:-1] == generated[key]
        assert generated[key][:5] == choice[key][:5]


def check_model(backend, folder, name, *flags):
    with backend.serve(TINY_MODELS[name].write(folder), "--dtype", "float32", *flags) as server:
        check_bits(server, check_against_transformers(server, name))


def test_scores_are_those_of_transformers_and_of_generation(backend, tmp_path):
    check_model(backend, tmp_path, "tiny-granitemoe")


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("tiny-qwen2", "--max-num-batched-tokens 7 --max-num-seqs 2"),
        ("tiny-granitemoe", "--tensor-parallel-size 2"),
        pytest.param("tiny-gemma3", "--tensor-parallel-size 2", marks=pytest.mark.variant),
        ("tiny-granitemoe", "--data-parallel-size 2 --enable-expert-parallel"),
    ],
)
def test_scores_are_as_right_in_small_steps_and_on_two_ranks(name, layout, tmp_path):
    check_model(Backend(), tmp_path, name, *layout.split())


def test_a_prompt_that_fills_the_context_can_be_scored(tmp_path):
    folder = TINY_MODELS["tiny-gpt2"].write(tmp_path)
    with serve(folder, "--dtype", "float32", "--max-model-len", len(PROMPT)) as server:
        choice = check_against_transformers(server, "tiny-gpt2")
        assert scored(server, [1, 2, *PROMPT], truncate_prompt_tokens=-1) == choice
        for prompt, max_tokens in ((PROMPT, 1), ([1, *PROMPT], 0)):
            reply = server.post("/v1/completions", prompt=prompt, max_tokens=max_tokens)
            assert reply.json()["error"]["code"] == "context_length_exceeded"


def join(whole, part):
    for key, value in part.items():
        if isinstance(value, dict):
            join(whole.setdefault(key, {}), value)
        elif key in whole and (isinstance(value, list) or key == "text"):
            whole[key] += value
        else:
            whole[key] = value


@pytest.mark.parametrize("max_tokens", [0, 3])
def test_a_stream_joins_to_the_whole_reply_and_choices_share_their_scores(tiny, max_tokens):
    # The first is longer than a stream's credit, and its whole reply goes out in slices.
    prompts = [random_prompt(300), [5], random_prompt(4)]
    fields = {"prompt": prompts, "n": 2, "max_tokens": max_tokens, **EVERYTHING}
    computed = tiny.metric("troupe:rank_tokens_total")
    reply = tiny.complete(**fields)
    assert tiny.metric("troupe:rank_tokens_total") - computed < 400
    joined = [{} for _ in range(6)]
    with tiny.stream(**fields) as chunks:
        for last in chunks:
            join(joined[last["choices"][0]["index"]], last["choices"][0])
    assert joined == reply["choices"]
    for index, choice in enumerate(joined):
        assert choice == {**scored(tiny, prompts[index // 2], max_tokens), "index": index}
        assert len(choice["logits"]) == len(prompts[index // 2]) + max(max_tokens - 1, 0)
    assert (joined[2]["loss"], joined[2]["prompt_logprobs"]) == (None, [None])
    mean_loss = (299 * joined[0]["loss"] + 3 * joined[4]["loss"]) / 302
    assert last["loss"] == reply["loss"] == pytest.approx(mean_loss)
    assert reply["usage"]["completion_tokens"] == 6 * max_tokens


def test_an_echo_spells_the_prompt_without_the_tokenizers_additions(tiny):
    prompt = "the<|turn|> rest"
    fields = {"max_tokens": 2, "logprobs": 0, "logit_bias": {str(ord("x")): 100}, "echo": True}
    [choice] = tiny.complete(prompt, **fields)["choices"]
    logprobs = choice["logprobs"]
    first, *tokens = logprobs["tokens"]
    assert (first, "".join(tokens), choice["text"]) == ("<|begin|>", prompt + "xx", prompt + "xx")
    assert logprobs["text_offset"] == [0, 0, *accumulate(map(len, tokens[:-1]))]
    assert logprobs["token_logprobs"][0] is logprobs["top_logprobs"][0] is None
    [choice] = tiny.complete([BOS, *"é".encode()], **fields)["choices"]
    assert choice["text"] == "<|begin|>éxx"
    assert choice["logprobs"]["text_offset"] == [0, 9, 9, 10, 11]


def test_scored_blocks_serve_later_requests_and_rows_need_no_echo(tiny):
    prompt = random_prompt(50, seed=1)
    reply = tiny.complete(prompt, max_tokens=0, return_loss=True, **ROWS)
    [choice] = reply["choices"]
    assert (choice["text"], choice["logits"], choice["finish_reason"]) == ("", [], "length")
    assert 0 < reply["timings"]["first_token_ms"] <= reply["timings"]["total_ms"]
    assert ask_and_count(tiny, prompt)[1] == 49
    [plain] = tiny.complete(prompt, max_tokens=2, ignore_eos=True, **ROWS)["choices"]
    echoed = scored(tiny, prompt, 2)
    assert (plain["logits"], reply["loss"]) == (echoed["logits"][-2:], echoed["loss"])


def test_a_chat_scores_its_rendered_prompt_and_echoes_the_message_that_it_continues(tiny):
    messages = [{"role": "user", "content": "Count"}, {"role": "assistant", "content": "One,"}]
    fields = {"messages": messages, "continue_final_message": True, "max_tokens": 2}
    fields |= {**EVERYTHING, "logprobs": True, "temperature": 0}
    reply = tiny.call(CHAT, **fields, n=2)
    twin = scored(tiny, reply["prompt_token_ids"], 2)
    assert (reply["prompt_logprobs"], reply["loss"]) == (twin["prompt_logprobs"], twin["loss"])
    [plain] = tiny.call(CHAT, **{**fields, "echo": False})["choices"]
    for choice in reply["choices"]:
        assert choice["message"]["content"] == "One," + plain["message"]["content"]
        assert (choice["logits"], choice["logprobs"]) == (twin["logits"], plain["logprobs"])


def test_a_chat_without_an_answer_needs_something_to_append_and_echoes_within_a_limit(tiny):
    context = new_context(tiny, messages=[{"role": "user", "content": "Count"}])
    empty = tiny.post(CHAT, context=context, messages=[], append=True, max_tokens=0)
    assert "nothing to append" in empty.json()["error"]["message"]
    long = {"messages": [{"role": "assistant", "content": "a" * 140_000}], "max_tokens": 0}
    reply = tiny.post(CHAT, **long, echo=True, n=128, truncate_prompt_tokens=1)
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, "echo")


def test_a_beam_search_scores_its_prompt_but_has_no_rows(tiny):
    fields = {"prompt": PROMPT, "use_beam_search": True, "n": 2, "max_tokens": 3}
    twin = scored(tiny, PROMPT)
    for choice in tiny.complete(**fields, **SCORES)["choices"]:
        assert choice["prompt_logprobs"] == twin["prompt_logprobs"]
        assert choice["text"].startswith(twin["text"])
    for field, value in (("return_logits", True), ("max_tokens", 0)):
        reply = tiny.post("/v1/completions", **{**fields, field: value})
        assert (reply.status_code, reply.json()["error"]["param"]) == (400, field)


def test_a_context_is_scored_with_the_prompt_unless_it_is_a_window(tiny):
    own = new_context(tiny, prompt=PROMPT[:40])
    for context in (imported(tiny, export(tiny, own)), own):
        assert scored(tiny, PROMPT[40:], context=context, append=True) == scored(tiny, PROMPT)
        assert show(tiny, context)["token_ids"] == PROMPT
        assert ask_and_count(tiny, [1], context=context)[1] >= len(PROMPT)
    window = {"prompt": [1], "context": new_context(tiny, prompt=PROMPT, window={"size": 32})}
    for field, value in (("return_loss", True), ("prompt_logprobs", 0)):
        reply = tiny.post("/v1/completions", **window, **{field: value})
        assert (reply.status_code, reply.json()["error"]["param"]) == (400, field)
    assert len(tiny.complete(**window, max_tokens=1, **ROWS)["choices"][0]["logits"]) == 1


def test_too_many_numbers_are_refused_and_a_stalled_stream_of_them_holds_up_nobody(tmp_path):
    folder = TinyModel(padding_rows=30_000, layers=1, context=4096).write(tmp_path)
    fields = {"prompt": random_prompt(4000), "echo": True, "max_tokens": 0, "return_logits": True}
    with serve(folder, "--max-num-seqs", 1) as server:
        failure = server.post("/v1/completions", **fields).json()["error"]
        assert failure["param"] == "return_logits"
        assert "'stream'" in failure["message"]
        assert server.metric("troupe:rank_tokens_total") == 0
        with server.stream(**fields, n=2) as chunks:
            assert len(next(chunks)["choices"][0]["logits"][0]) == VOCABULARY + 30_000
            ask_and_count(server, fields["prompt"][:40])
            assert server.metric("troupe:rank_tokens_total") < 1000
