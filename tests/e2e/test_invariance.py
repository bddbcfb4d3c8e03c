"""An answer has the same tokens and log-probabilities, to the bit, however it was computed."""

import pytest

from asking import ask, ask_at_once, random_prompt
from instruction_sets import INSTRUCTION_SETS, longest_prompt
from model_cases import KERNEL_MODELS, TINY_MODELS
from server import eventually, serve
from variants import sanitizing_only

SAMPLED = {"temperature": 1.2, "top_p": 0.95, "top_k": 60}
# Lengths on either side of a block, of a tile, and of a window.
REQUESTS = [
    {"prompt": random_prompt(length), **({**SAMPLED, "seed": length} if index % 2 else {})}
    for index, length in enumerate([1, 2, 7, 15, 16, 17, 31, 33, 64, 65, 130, 300])
]
SETTINGS = {
    "default flags": (),
    "small chunks": ("--max-num-batched-tokens", 7, "--max-num-seqs", 3),
    "one thread": ("--threads", 1),
    "three threads": ("--threads", 3),
    "large blocks": ("--block-size", 128),
}


def one_by_one(server, requests):
    return [ask(server, **request) for request in requests]


@pytest.fixture(
    scope="module", params=sanitizing_only(["tiny-qwen2-windows", "tiny-dots1"], KERNEL_MODELS)
)
def folder(request, tmp_path_factory):
    return TINY_MODELS[request.param].write(tmp_path_factory.mktemp(request.param))


@pytest.fixture(scope="module")
def alone(folder):
    with serve(folder) as server:
        return one_by_one(server, REQUESTS)


@pytest.mark.parametrize("setting", SETTINGS)
def test_a_crowd_gets_the_answers_that_each_gets_alone(folder, alone, setting):
    with serve(folder, *SETTINGS[setting]) as server:
        assert ask_at_once(server, REQUESTS) == alone


@pytest.mark.parametrize("instruction_set", INSTRUCTION_SETS)
def test_that_holds_for_every_instruction_set(folder, instruction_set):
    env = {"TROUPE_CPU_ISA": instruction_set}
    requests = [each for each in REQUESTS if len(each["prompt"]) <= longest_prompt(instruction_set)]
    with serve(folder, "--threads", 1, env=env) as server:
        alone = one_by_one(server, requests)
    with serve(folder, "--max-num-batched-tokens", 37, "--max-num-seqs", 9, env=env) as server:
        assert ask_at_once(server, requests) == alone


def test_generated_tokens_count_the_same_when_they_come_back_as_a_prompt(folder, alone):
    prompt, first = REQUESTS[-2]["prompt"], alone[-2]
    with serve(folder) as server:
        rest = ask(server, prompt + first.token_ids[:5], len(first.token_ids) - 5)
    assert (rest.token_ids, rest.alternatives) == (first.token_ids[5:], first.alternatives[5:])


def test_a_crowd_whose_logits_come_in_several_slices_gets_the_same_answers(tiny):
    prompts = [random_prompt(2, seed) for seed in range(110)]
    fields = {"max_tokens": 4, "ignore_eos": True, "logprobs": 1, **SAMPLED, "seed": 3}
    together = tiny.complete(prompts, **fields)["choices"]
    for index in (0, 47, 48, 109):
        [alone] = tiny.complete(prompts[index], **fields)["choices"]
        assert together[index]["logprobs"] == alone["logprobs"]


def test_preemption_delays_answers_and_changes_none(tiny, tiny_folder):
    # All prompts fit the budget, but not half of the answers. One request carries them all, so
    # that they surely run together.
    prompts = [random_prompt(20, seed) for seed in range(6)]
    fields = {"max_tokens": 200, "ignore_eos": True, "logprobs": 2, "return_token_ids": True}
    fields |= {**SAMPLED, "seed": 3}
    roomy = tiny.complete(prompts, **fields)
    with serve(tiny_folder, "--max-model-len", 256, "--kv-cache-memory-bytes", "192K") as server:
        tight = server.complete(prompts, **fields)
        assert server.metric("vllm:num_preemptions_total") > 0
        assert eventually(server.is_idle)
    assert tight["choices"] == roomy["choices"]
    assert roomy["timings"]["preemptions"] == 0
    assert tight["timings"]["preemptions"] > 0 and tight["timings"]["recomputed_tokens"] > 0


@pytest.mark.real_model
def test_a_real_model_answers_the_same_alone_and_in_a_crowd_of_small_chunks():
    model, requests = "HuggingFaceTB/SmolLM2-135M-Instruct", REQUESTS[3:11]
    with serve(model) as server:
        alone = one_by_one(server, requests)
    with serve(model, "--max-num-batched-tokens", 29, "--max-num-seqs", 7) as server:
        assert ask_at_once(server, requests) == alone
