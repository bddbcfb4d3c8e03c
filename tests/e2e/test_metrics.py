"""/metrics counts what happened, under the names that vLLM's dashboards read."""

import re
import time

import pytest

from asking import ask, random_prompt
from exposition import EAGER_DRAFTS, ONLY_A, exercise, scrape
from server import NO_DRAFTS, ROOT, eventually, serve
from tiny_adapters import TinyAdapter
from tiny_model import TinyModel

HISTOGRAMS = ["vllm:time_to_first_token_seconds", "vllm:e2e_request_latency_seconds"]


@pytest.fixture(scope="module")
def server(tiny_folder):
    """It has served two requests, with 40 tokens in and 15 out."""
    with serve(tiny_folder, "--served-model-name", 'my "tiny" model') as running:
        ask(running, random_prompt(30), 10)
        ask(running, random_prompt(10), 5)
        assert eventually(running.is_idle)
        yield running


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("vllm:prompt_tokens_total", 40),
        ("vllm:generation_tokens_total", 15),
        ("vllm:request_success_total", 2),
        ("vllm:num_preemptions_total", 0),
        ("vllm:request_num_preemptions_count", 2),
        ("vllm:admission_rejections_total", 0),
        *((f"{histogram}_count", 2) for histogram in HISTOGRAMS),
    ],
)
def test_a_counter_adds_up_the_requests(server, name, value):
    assert eventually(lambda: server.metric(name) == value, 5), server.metric(name)


def test_the_first_token_comes_before_the_end(server):
    first_token, end = (server.metric(f"{histogram}_sum") for histogram in HISTOGRAMS)
    assert 0 < first_token < end


def test_every_vllm_sample_names_its_model(server):
    reply = server.http.get("/metrics")
    assert reply.headers["content-type"].startswith("text/plain")
    samples = re.findall(r"^vllm:.*", reply.text, re.MULTILINE)
    assert samples and all(r'model_name="my \"tiny\" model"' in sample for sample in samples)


def test_a_request_s_phases_add_up(server):
    queue, prefill, decode, inference = (
        server.metric(f"vllm:request_{phase}_time_seconds_sum")
        for phase in ("queue", "prefill", "decode", "inference")
    )
    assert inference == pytest.approx(prefill + decode)
    assert queue + inference == pytest.approx(server.metric("vllm:e2e_request_latency_seconds_sum"))


def test_the_build_and_the_process_are_described(server):
    [build] = scrape(server, "troupe:build_info")
    assert build.labels == server.http.get("/version").json()
    with open(f"/proc/{server.process.pid}/status") as status:
        kibibytes = int(re.search(r"VmRSS:\s*(\d+)", status.read())[1])
    assert server.metric("process_resident_memory_bytes") == pytest.approx(kibibytes * 1024, 0.2)
    assert server.metric("process_cpu_seconds_total") > 0
    assert 0 <= time.time() - server.metric("process_start_time_seconds") < 3600


def test_the_docs_list_every_metric(tiny):
    exercise(tiny)
    exposed = set(re.findall(r"^# TYPE (\S+)", tiny.http.get("/metrics").text, re.MULTILINE))
    listed = set(re.findall(r"`([\w:]+)`", (ROOT / "docs/monitoring.md").read_text()))
    assert exposed and not exposed - listed


def test_choices_cached_tokens_and_drafts_are_counted_as_the_replies_tell(tiny_folder):
    with serve(tiny_folder, *EAGER_DRAFTS) as server:
        replies = [
            server.complete("a" * 40, max_tokens=20, n=choices, logit_bias=ONLY_A)
            for choices in (1, 3)
        ]
        timings = [reply["timings"] for reply in replies]
        cached = sum(reply["usage"]["prompt_tokens_details"]["cached_tokens"] for reply in replies)
        prompts = sum(reply["usage"]["prompt_tokens"] for reply in replies)
        accepted = sum(each["accepted_draft_tokens"] for each in timings)
        decode_s = sum(each["total_ms"] - each["first_token_ms"] for each in timings) / 1000
        assert cached > 0 and accepted > 0
        expected = {
            "request_params_n_sum": 4,
            "request_params_max_tokens_sum": 40,
            "request_max_num_generation_tokens_sum": 40,
            "request_generation_tokens_sum": 80,
            "prompt_tokens_cached_total": cached,
            "request_prefill_kv_computed_tokens_sum": prompts - cached,
            "external_prefix_cache_queries_total": prompts - cached,
            "spec_decode_num_accepted_tokens_per_pos_total": accepted,
            "request_time_per_output_token_seconds_sum": pytest.approx(decode_s / 19, abs=1e-6),
        }
        assert {name: server.metric(f"vllm:{name}") for name in expected} == expected
        samples = scrape(server, "vllm:spec_decode_num_accepted_tokens_per_pos_total")
        by_position = {int(sample.labels["position"]): sample.value for sample in samples}
        # Every guess is right, so each draft counts at the first position.
        assert by_position[0] == server.metric("vllm:spec_decode_num_drafts_total") < accepted


def test_decoding_loses_time_only_to_prompts_that_share_its_steps(tiny_folder):
    with serve(tiny_folder, *NO_DRAFTS, "--max-num-batched-tokens", 64) as server:
        ask(server, random_prompt(200), 10)
        assert eventually(server.is_idle)
        alone = server.metric("troupe:decode_seconds_total")
        assert 0 < alone < server.metric("troupe:step_seconds_sum")
        assert server.metric("troupe:decode_lost_seconds_total") == 0

        # The short prompt decodes while the long one is still being read.
        server.complete([random_prompt(5), random_prompt(600)], max_tokens=30, ignore_eos=True)
        assert eventually(server.is_idle)
        lost = server.metric("troupe:decode_lost_seconds_total")
        assert 0 < lost < server.metric("troupe:decode_seconds_total") - alone


def test_a_full_queue_counts_as_a_rejection(tiny_folder):
    with serve(tiny_folder, "--max-num-queued-reqs", 8) as server:
        # Their logits are more than a socket holds, so they wait for their reader.
        unread = {"max_tokens": 1000, "ignore_eos": True, "return_logits": True, "n": 8}
        with server.stream(prompt="a", **unread):
            assert server.post("/v1/completions", prompt="b").status_code == 429
        assert server.metric("vllm:admission_rejections_total") == 1


def test_routers_learn_the_cache_s_size_and_the_adapters(tiny_folder, tmp_path):
    for name in ("one", "two"):
        TinyAdapter(("q_proj",), 2, 2).write(TinyModel(), tmp_path / name)
    adapters = ("--lora-dir", tmp_path, "--lora-modules", f"one={tmp_path}/one", "--max-loras", 3)
    # A token has 3 layers of 2 heads, with a key and a value of 16 numbers in 2 bytes.
    cache = ("--block-size", 32, "--kv-cache-memory-bytes", 100 * 32 * 384)
    with serve(tiny_folder, *adapters, *cache, "--served-model-name", "tiny") as server:

        def loaded():
            [info] = scrape(server, "vllm:lora_requests_info")
            assert info.labels["max_lora"] == "3" and abs(info.value - time.time()) < 3600
            return info.labels["running_lora_adapters"]

        assert loaded() == "one"
        server.post("/v1/load_lora_adapter", lora_name="two", lora_path="two")
        assert loaded() == "one,two"
        server.post("/v1/unload_lora_adapter", lora_name="one")
        assert loaded() == "two"
        assert scrape(server, "vllm:cache_config_info")[0].labels == {
            "model_name": "tiny",
            "block_size": "32",
            "num_gpu_blocks": "100",
            "kv_cache_size_tokens": "3200",
            "cache_dtype": "float16",
            "enable_prefix_caching": "True",
        }
