"""Several choices, where prompts and answers are cut, and who goes first."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from asking import ask, random_prompt
from contexts import new_context
from server import NO_DRAFTS, eventually, serve
from tiny_model import TinyModel

SAMPLED = {"temperature": 2, "max_tokens": 12, "ignore_eos": True, "return_token_ids": True}


def answers(reply):
    return [tuple(choice["token_ids"]) for choice in reply["choices"]]


def test_choices_differ_and_the_first_is_that_of_a_single_one(tiny_on_backend):
    server, prompts = tiny_on_backend, [random_prompt(20), random_prompt(9)]
    reply = server.complete(prompts, n=3, best_of=3, seed=1, **SAMPLED)
    assert [choice["prompt_token_ids"] for choice in reply["choices"]] == [
        prompt for prompt in prompts for _ in range(3)
    ]
    assert len(set(answers(reply))) == 6
    assert answers(reply)[::3] == answers(server.complete(prompts, seed=1, **SAMPLED))
    assert not set(answers(reply)) & set(answers(server.complete(prompts, n=3, seed=2, **SAMPLED)))
    assert (reply["usage"]["prompt_tokens"], reply["usage"]["completion_tokens"]) == (29, 72)


def test_streamed_choices_join_to_the_whole_ones(tiny):
    fields = {"prompt": "Once", "n": 3, "seed": 5, **SAMPLED}
    texts = [""] * 3
    with tiny.stream(**fields) as chunks:
        for chunk in chunks:
            texts[chunk["choices"][0]["index"]] += chunk["choices"][0]["text"]
    assert texts == [choice["text"] for choice in tiny.complete(**fields)["choices"]]


def test_a_chat_has_choices_too(tiny):
    messages = [{"role": "user", "content": "Hello"}]
    reply = tiny.call("/v1/chat/completions", messages=messages, n=2, seed=1, **SAMPLED)
    assert len(set(answers(reply))) == 2
    assert reply["usage"]["prompt_tokens"] == len(reply["prompt_token_ids"])


def test_the_prompt_is_computed_once_without_prefix_caching_and_with_few_slots(tiny, tiny_folder):
    fields = {"prompt": random_prompt(200), "n": 5, "seed": 3, **SAMPLED}
    with serve(
        tiny_folder, "--no-enable-prefix-caching", "--max-num-seqs", 2, *NO_DRAFTS
    ) as server:
        reply = server.complete(**fields)
        assert eventually(server.is_idle)
        assert server.metric("troupe:rank_tokens_total") == 200 + 4 + 5 * 11
        assert server.metric("vllm:prompt_tokens_total") == 200
    assert reply["usage"]["prompt_tokens_details"]["cached_tokens"] == 0
    assert answers(reply) == answers(tiny.complete(**fields))


def test_a_stop_sequence_ends_the_answer_with_or_without_its_text(tiny):
    letters = dict.fromkeys(tiny.call("/tokenize", prompt="a b c d e f g h")["tokens"][1:], 100)
    fields = {"prompt": "Go", "logit_bias": letters, "seed": 1, **SAMPLED}
    [tokens] = answers(tiny.complete(**fields))
    stop = tokens[6:9]
    start = next(at for at in range(7) if tokens[at : at + 3] == stop)
    for is_kept, end in ((False, start), (True, start + 3)):
        [choice] = tiny.complete(
            stop_token_sequences=[stop], include_stop_str_in_output=is_kept, **fields
        )["choices"]
        assert (choice["finish_reason"], choice["stop_reason"]) == ("stop", stop[-1])
        assert tuple(choice["token_ids"]) == tokens[: start + 3]
        assert choice["text"] == tiny.call("/detokenize", tokens=tokens[:end])["prompt"]


def test_a_truncated_prompt_answers_as_its_last_tokens_do(tiny):
    prompt = random_prompt(5000)
    assert ask(tiny, prompt, truncate_prompt_tokens=30) == ask(tiny, prompt[-30:])


@pytest.mark.parametrize(
    ("window", "fields", "param"),
    [
        (None, {"n": 2, "append": True}, "n"),
        ({"size": 64}, {"n": 2}, "n"),
        (None, {"truncate_prompt_tokens": 2}, "truncate_prompt_tokens"),
    ],
)
def test_what_cannot_go_with_a_context_is_refused(tiny, window, fields, param):
    context = new_context(tiny, prompt="Kept", window=window)
    for reply in (
        tiny.post("/v1/completions", prompt="More", context=context, **fields),
        tiny.post("/v1/contexts", prompt="New", **{param: fields[param]}),
    ):
        assert (reply.status_code, reply.json()["error"]["param"]) == (400, param)


@pytest.mark.parametrize("rival", [{"user": "other"}, {"priority": -1}], ids=str)
def test_a_rival_is_served_through_a_flood_that_fills_the_slots_and_the_queue(tmp_path, rival):
    # The flood would take minutes, which is longer than the test waits.
    folder = TinyModel(context=500_000).write(tmp_path)
    flood = {"prompt": "Go on", "n": 4, "max_tokens": 400_000, "ignore_eos": True}
    with serve(folder, "--max-num-seqs", 2, "--max-num-queued-reqs", 4) as server:
        expected = ask(server, "Me too")
        with server.stream("flood", **flood) as chunks, ThreadPoolExecutor(1) as pool:
            next(chunk for chunk in chunks if chunk["choices"][0]["index"] == 1)
            pool.submit(lambda: sum(1 for _ in chunks))
            try:
                assert server.post("/v1/completions", prompt="Me too").status_code == 429
                assert ask(server, "Me too", **rival) == expected
            finally:
                assert server.http.post("/v1/requests/flood/cancel").is_success
        assert eventually(server.is_idle)
