"""KV that is found again, in the cache or in a tier, changes no bit of an answer."""

import hashlib
import json
import resource

import pytest

from asking import ask, ask_and_count, ask_at_once, random_prompt
from instruction_sets import INSTRUCTION_SETS
from server import ROOT, eventually, serve

# Eight blocks of the tiny model.
TIGHT = ("--max-model-len", 112, "--kv-cache-memory-bytes", "48K")
PROMPT = random_prompt(70)
STORED_BLOCKS = ROOT / "tests/fixtures/stored_blocks.json"


def test_a_prefix_is_reused_to_the_token_within_its_salt(tiny_on_backend):
    prefix = random_prompt(37)
    ask(tiny_on_backend, [*prefix, 1, 2], 1)
    warm, cached = ask_and_count(tiny_on_backend, [*prefix, 3, 4])
    assert cached == 37
    assert ask_and_count(tiny_on_backend, [*prefix, 3, 4], cache_salt="other") == (warm, 0)
    next_turn = [*prefix, 3, 4, *warm.token_ids, 5]
    answer, cached = ask_and_count(tiny_on_backend, next_turn)
    assert cached >= len(next_turn) - 2
    assert answer == ask(tiny_on_backend, next_turn, 4, cache_salt="third")


def test_prompts_that_arrive_together_compute_their_prefix_once(tiny_on_backend):
    prompts = [[*random_prompt(64), last] for last in range(4)]
    usage = tiny_on_backend.complete(prompts, max_tokens=1)["usage"]
    assert usage["prompt_tokens_details"]["cached_tokens"] == 3 * 64


def test_without_prefix_caching_nothing_is_found(tiny_folder):
    with serve(tiny_folder, "--no-enable-prefix-caching") as server:
        first = ask(server, PROMPT, 4)
        assert ask_and_count(server, PROMPT) == (first, 0)


def test_evicted_blocks_come_back_from_host_memory(backend, tiny_folder):
    with backend.serve(tiny_folder, *TIGHT, "--kv-host-bytes", "1M") as server:
        first = ask(server, PROMPT, 4)
        ask(server, random_prompt(110), 1)
        assert ask_and_count(server, PROMPT) == (first, 64)
        assert server.metric("vllm:external_prefix_cache_hits_total") >= 48


def test_a_preempted_sequence_resumes_from_a_tier(tiny_folder, tiny):
    requests = [{"prompt": random_prompt(10, seed), "tokens": 100} for seed in range(4)]
    with serve(tiny_folder, *TIGHT, "--kv-host-bytes", "1M") as server:
        together = server.complete(
            [one["prompt"] for one in requests], max_tokens=100, ignore_eos=True, logprobs=0
        )
        assert together["timings"]["preemptions"] > 0
        assert server.metric("vllm:external_prefix_cache_hits_total") > 0
        assert eventually(server.is_idle)
    assert [choice["logprobs"]["token_logprobs"] for choice in together["choices"]] == [
        answer.logprobs for answer in ask_at_once(tiny, requests)
    ]


def test_the_disk_outlives_a_restart_and_damage_is_a_miss(backend, tiny_folder, tmp_path):
    def visit():
        with backend.serve(tiny_folder, "--kv-disk", tmp_path) as server:
            return ask_and_count(server, PROMPT)

    first, _ = visit()
    stranger = tmp_path / "troupe-kv-1/notes.txt"
    stranger.write_text("mine")
    assert visit() == (first, 64)
    for block in tmp_path.rglob("*.block"):
        block.write_bytes(block.read_bytes()[:-1] + b"\x7f")
    assert visit() == (first, 0)
    assert stranger.read_text() == "mine"


def test_a_disk_that_takes_no_block_costs_no_request(tiny_folder, tiny, tmp_path):
    with serve(tiny_folder, "--kv-disk", tmp_path) as server:
        # Room for the log, but not for a block.
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (5000, 5000))
        assert ask(server, PROMPT) == ask(tiny, PROMPT)
        assert eventually(lambda: "File too large" in server.log())
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_servers_share_blocks_through_a_store_and_outlive_it(backend, tiny_folder, store):
    url, process = store
    with backend.serve(tiny_folder, "--kv-store", url) as writer:
        first = ask(writer, PROMPT, 4)
    with serve(tiny_folder, "--kv-store", url, "--kv-cache-dtype", "bfloat16") as stranger:
        assert ask_and_count(stranger, PROMPT)[1] == 0
    with backend.serve(tiny_folder, "--kv-store", url) as reader:
        assert ask_and_count(reader, PROMPT) == (first, 64)
        process.kill()
        assert ask_and_count(reader, PROMPT, cache_salt="cold") == (first, 0)


@pytest.mark.parametrize("instruction_set", INSTRUCTION_SETS[:2])
def test_stored_blocks_keep_their_names_and_their_bytes(instruction_set, tiny_folder, tmp_path):
    """Other bytes under the same name would change answers after an upgrade."""
    with serve(tiny_folder, "--kv-disk", tmp_path, env={"TROUPE_CPU_ISA": instruction_set}) as one:
        ask(one, random_prompt(33), 1)
    found = {
        block.stem: hashlib.sha256(block.read_bytes()).hexdigest()
        for block in tmp_path.rglob("*.block")
    }
    recorded = json.loads(STORED_BLOCKS.read_text())[instruction_set]
    assert found == recorded, f"raise cpu_kernel_version, and then record {json.dumps(found)}"
