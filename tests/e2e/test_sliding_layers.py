"""Layers with a sliding window give back the KV behind it, and no bit of an answer changes."""

import pytest

from asking import ask, ask_and_count, ask_at_once, random_prompt
from contexts import delete_all, export, fork, imported, new_context
from server import eventually, refusal, serve
from tiny_model import TinyModel
from variants import sanitizing_only

# All have a window of 21 tokens, and take 12 KiB for a whole block.
MODELS = {
    "mistral": TinyModel("mistral", config={"sliding_window": 21}),
    "gemma3": TinyModel("gemma3_text", layers=6, config={"sliding_window_pattern": 6}),
    "two layers a page": TinyModel("gemma3_text", layers=6, config={"sliding_window_pattern": 3}),
}
STEPS = ("--max-num-batched-tokens", 16, "--max-num-seqs", 4)
USAGE = "vllm:kv_cache_usage_perc"
PROMPT = random_prompt(400)


def room_for(tokens):
    """In whole blocks."""
    return (*STEPS, "--kv-cache-memory-bytes", f"{tokens // 16 * 12}K")


TIGHT = (*room_for(288), "--max-model-len", 480)


@pytest.fixture(scope="module", params=sanitizing_only(["two layers a page"], MODELS))
def folder(request, tmp_path_factory):
    return MODELS[request.param].write(tmp_path_factory.mktemp("sliding"))


@pytest.fixture(scope="module")
def roomy(folder):
    with serve(folder, "--no-enable-prefix-caching") as server:
        yield server


@pytest.fixture(scope="module")
def tight(folder):
    with serve(folder, *TIGHT) as server:
        yield server
        assert eventually(server.is_idle)


@pytest.mark.parametrize(
    ("model", "context"),
    [pytest.param("mistral", 1024, marks=pytest.mark.variant), ("gemma3", 448)],
)
def test_a_sequence_is_far_longer_than_the_whole_blocks_that_fit(backend, tmp_path, model, context):
    folder = MODELS[model].write(tmp_path)
    with backend.serve(folder) as server:
        expected = ask(server, PROMPT, 4)
    with backend.serve(folder, *room_for(128)) as server:
        assert server.http.get("/v1/models").json()["data"][0]["max_model_len"] == context
        assert ask(server, PROMPT, 4) == expected


def test_the_context_is_what_fits_and_the_log_says_so(tmp_path):
    folder = MODELS["gemma3"].write(tmp_path)
    # Of 48 pages, the five sliding layers need 4 each, which leaves 28 to the full one.
    with serve(folder, *room_for(128)) as server:
        assert "96.0 KiB, which is 128 tokens" in server.log()
        assert "5 of the 6 layers" in server.log()
        assert "a sequence of 448 tokens needs 96.0 KiB" in server.log()
        assert ask(server, PROMPT, 48).token_ids
        assert server.post("/v1/completions", prompt=PROMPT, max_tokens=49).status_code == 400
    message = refusal(folder, *room_for(128), "--max-model-len", 449)
    assert "holds 448 tokens, but one sequence of 449 needs 98.0 KiB" in message


def test_a_next_turn_is_found_and_an_early_branch_is_computed_again(tight, roomy):
    answer = ask(tight, PROMPT, 20).token_ids
    turn = [*PROMPT, *answer, 5, 6]
    assert ask_and_count(tight, turn) == (ask(roomy, turn, 4), len(PROMPT) + 19)
    for branch, cached in ((7, 0), (8, 100)):
        early = [*PROMPT[:100], branch]
        assert ask_and_count(tight, early) == (ask(roomy, early, 4), cached)


def test_crowds_choices_beams_and_scores_keep_their_bits(tight, roomy):
    requests = [{"prompt": random_prompt(90, seed), "tokens": 380} for seed in range(4)]
    assert ask_at_once(tight, requests) == ask_at_once(roomy, requests)
    for fields in (
        {"n": 3, "temperature": 1, "seed": 1},
        {"n": 2, "use_beam_search": True},
        {"echo": True},
    ):
        found, expected = (
            server.complete(PROMPT[:320], max_tokens=20, logprobs=1, **fields)["choices"]
            for server in (tight, roomy)
        )
        assert found == expected


def test_a_context_stays_whole_while_long_prompts_pass(tight, roomy):
    head = random_prompt(70, 1)
    context = new_context(tight, prompt=head)
    assert tight.metric(USAGE) == pytest.approx(5 / 18, abs=1e-5)
    ask(tight, random_prompt(450))
    assert export(tight, context) == export(roomy, new_context(roomy, prompt=head))
    copy = fork(tight, context)
    tight.call(f"/v1/contexts/{copy}/rewind", tokens=10)
    assert ask_and_count(tight, [5], context=copy) == (ask(roomy, [*head[:10], 5], 4), 10)
    assert ask_and_count(tight, PROMPT, context=context) == (ask(roomy, head + PROMPT, 4), 70)
    refused = tight.post("/v1/contexts", prompt=PROMPT)
    assert refused.json()["error"]["code"] == "context_length_exceeded"
    delete_all(tight)


def test_an_export_does_not_show_how_layers_are_grouped(folder, roomy):
    head = random_prompt(30)
    # So short a context leaves no block behind the window, and all layers are one group.
    with serve(folder, "--max-model-len", 37) as ungrouped:
        assert "give back" not in ungrouped.log()
        data = export(ungrouped, new_context(ungrouped, prompt=head))
        expected = ask(ungrouped, [*head, 5], 4)
    assert export(roomy, new_context(roomy, prompt=head)) == data
    assert ask_and_count(roomy, [5], context=imported(roomy, data)) == (expected, 30)


def test_a_long_prompt_comes_from_a_tier_and_from_a_prefill_server(folder, roomy, tmp_path):
    expected = ask(roomy, PROMPT, 4)
    with (
        serve(folder) as reader,
        serve(folder, *TIGHT, "--prefill-url", reader.url, "--kv-disk", tmp_path) as writer,
    ):
        assert ask_and_count(writer, PROMPT, split_prefill=True) == (expected, len(PROMPT) - 1)
    with serve(folder, *TIGHT, "--kv-disk", tmp_path) as later:
        assert ask_and_count(later, PROMPT) == (expected, len(PROMPT) - 1)


def test_ranks_and_replicas_give_back_alike(tmp_path):
    folder = MODELS["two layers a page"].write(tmp_path)
    ranks = ("--tensor-parallel-size", 2, "--data-parallel-size", 2)
    requests = [{"prompt": random_prompt(400, seed)} for seed in range(2)]
    with serve(folder, *ranks) as server:
        expected = ask_at_once(server, requests)
    with serve(folder, *ranks, *TIGHT) as server:
        assert ask_at_once(server, requests) == expected
        copy = imported(server, export(server, new_context(server, prompt=PROMPT[:30])))
        assert ask(server, [5], context=copy) == ask(server, [*PROMPT[:30], 5])
