"""What a beam search costs and goes with. test_sampling.py compares it with transformers."""

import pytest

from asking import ask, random_prompt
from contexts import delete_all, new_context
from server import eventually, serve

ROUNDS = 40
SEARCH = {
    "use_beam_search": True,
    "n": 4,
    "max_tokens": ROUNDS,
    "ignore_eos": True,
    "logprobs": 2,
    "return_token_ids": True,
}
MESSAGES = [{"role": "user", "content": "Hello"}]
COMPUTED = "troupe:rank_tokens_total"


def beams_of(choices):
    return [(choice["token_ids"], choice["cumulative_logprob"]) for choice in choices]


def test_a_round_takes_one_step_and_one_token_of_each_beam(tiny):
    names = [COMPUTED, "vllm:iteration_tokens_total_count", "vllm:request_success_total"]
    before = [tiny.metric(name) for name in names]
    reply = tiny.complete(random_prompt(45), cache_salt="new", **SEARCH)
    assert eventually(tiny.is_idle)
    grown = [tiny.metric(name) - earlier for name, earlier in zip(names, before, strict=True)]
    assert grown == [45 + 4 * (ROUNDS - 1), ROUNDS, 4]
    assert (reply["usage"]["prompt_tokens"], reply["usage"]["completion_tokens"]) == (45, 160)
    assert reply["usage"]["prompt_tokens_details"]["cached_tokens"] == 0
    assert reply["timings"]["preemptions"] == 0


def test_beams_need_neither_a_slot_each_nor_prefix_caching(tiny, tiny_folder):
    prompt = random_prompt(45)
    flags = ("--max-num-seqs", 3, "--max-num-queued-reqs", 4, "--no-enable-prefix-caching")
    with serve(tiny_folder, *flags) as server:
        assert (
            server.complete(prompt, **SEARCH)["choices"]
            == (tiny.complete(prompt, **SEARCH)["choices"])
        )
        assert server.metric(COMPUTED) == 45 + 4 * (ROUNDS - 1)


def test_a_beams_logprobs_are_those_of_its_tokens(tiny):
    prompt = random_prompt(9)
    last = tiny.complete(prompt, **SEARCH, return_tokens_as_token_ids=True)["choices"][-1]
    logprobs = last["logprobs"]["token_logprobs"]
    assert last["cumulative_logprob"] == pytest.approx(sum(logprobs))
    for length in range(0, ROUNDS, 3):
        [top] = ask(tiny, prompt + last["token_ids"][:length], 1, 4).alternatives
        assert top[last["token_ids"][length]] == logprobs[length]
        likeliest = {f"token_id:{token}": top[token] for token in list(top)[:2]}
        assert likeliest.items() <= last["logprobs"]["top_logprobs"][length].items()
        assert len(last["logprobs"]["top_logprobs"][length]) <= 3


def test_lists_chats_contexts_and_streams_give_the_same_beams(tiny):
    fields = {**SEARCH, "logprobs": None, "temperature": 2, "top_k": 1}
    chat = tiny.call("/v1/chat/completions", messages=MESSAGES, **fields)
    prompts = [random_prompt(5), chat["prompt_token_ids"]]
    first, second = (tiny.complete(prompt, **SEARCH)["choices"] for prompt in prompts)
    assert beams_of(chat["choices"]) == beams_of(second)
    assert beams_of(tiny.complete(prompts, **fields)["choices"]) == beams_of(first + second)

    context = new_context(tiny, prompt=prompts[0][:3])
    continued = tiny.complete(prompts[0][3:], context=context, **SEARCH)
    delete_all(tiny)
    assert beams_of(continued["choices"]) == beams_of(first)

    with tiny.stream(prompt=prompts[0], **fields) as chunks:
        pieces = [chunk["choices"][0] for chunk in chunks]
    for whole in first:
        own = [piece for piece in pieces if piece["index"] == whole["index"]]
        assert "".join(piece["text"] for piece in own) == whole["text"]
        assert own[-1]["cumulative_logprob"] == whole["cumulative_logprob"]


@pytest.mark.parametrize(
    ("param", "fields"),
    [
        ("logit_bias", {"logit_bias": {"5": 1}}),
        ("repetition_penalty", {"repetition_penalty": 1.1}),
        ("frequency_penalty", {"frequency_penalty": 1}),
        ("presence_penalty", {"presence_penalty": 1}),
        ("min_tokens", {"min_tokens": 1}),
        ("allowed_token_ids", {"allowed_token_ids": [1]}),
        ("bad_words", {"bad_words": ["a"]}),
        ("response_format", {"response_format": {"type": "json_object"}}),
        ("thinking_token_budget", {"thinking_token_budget": 1, "thinking_end_token_ids": [1]}),
        ("stop", {"stop": "a"}),
        ("stop_token_sequences", {"stop_token_sequences": [[1]]}),
        ("n", {"n": 19, "stop_token_ids": [1]}),
        ("length_penalty", {"length_penalty": 11}),
        ("length_penalty", {"length_penalty": 2, "use_beam_search": False}),
    ],
)
def test_what_a_search_cannot_honour_is_refused_by_name(tiny, param, fields):
    reply = tiny.post("/v1/completions", **{"prompt": "a", "use_beam_search": True, **fields})
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, param)


def test_a_search_neither_appends_nor_runs_on_a_window(tiny):
    plain = new_context(tiny, prompt="ab")
    window = new_context(tiny, prompt="ab", window={"keep": 1, "size": 32})
    for param, fields in [
        ("append", {"context": plain, "append": True}),
        ("context", {"context": window}),
    ]:
        reply = tiny.post("/v1/completions", prompt="c", use_beam_search=True, **fields)
        assert (reply.status_code, reply.json()["error"]["param"]) == (400, param)
    delete_all(tiny)


@pytest.mark.parametrize("field", ["use_beam_search", "trace"])
def test_other_routes_refuse_beams_and_traces(tiny, field):
    for path, body in [
        ("/v1/responses", {"input": "a"}),
        ("/v1/messages", {"messages": MESSAGES, "max_tokens": 1}),
        ("/v1/contexts", {"prompt": "a"}),
    ]:
        reply = tiny.post(path, **body, **{field: True})
        assert reply.status_code == 400
        assert field in reply.text
