"""One server holds several models, and each answers as it does alone."""

import json
import os
import re
import signal
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from asking import ask, ask_and_count, random_prompt
from crashing import RESTARTS
from gpus import ON_GPU
from pooling_models import PoolingModel
from processes import state_of
from server import PATIENCE_S, PROGRAM, eventually, refusal, serve
from tiny_adapters import TinyAdapter
from tiny_model import TinyModel

PROMPT = random_prompt(70)
CHAT = [{"role": "user", "content": "Hello"}]
# It has the shapes of the tiny model, so only their names keep their blocks apart.
TWIN = TinyModel(seed=1, context=256)
ADAPTER = TinyAdapter(("q_proj", "v_proj"), 4, 8)
EXPORT = {"Content-Type": "application/octet-stream"}


@pytest.fixture(scope="module")
def twin_folder(tmp_path_factory):
    return TWIN.write(tmp_path_factory.mktemp("twin"))


@pytest.fixture(scope="module")
def adapter(tmp_path_factory):
    return ADAPTER.write(TWIN, tmp_path_factory.mktemp("adapters") / "one")


@pytest.fixture(scope="module")
def twin(twin_folder, adapter):
    with serve(twin_folder, "--lora-modules", f"tuned={adapter}") as server:
        yield server


@pytest.fixture(scope="module")
def several(tiny_folder, twin_folder, adapter, tmp_path_factory):
    folder = tmp_path_factory.mktemp("several")
    encoder = PoolingModel().write(folder / "encoder")
    named = folder / "contexts.json"
    named.write_text(json.dumps([{"id": "named", "model": "b", "prompt": PROMPT[:20]}]))
    module = json.dumps({"name": "tuned", "path": str(adapter), "base_model_name": "b"})
    flags = (
        *("--served-model-name", "a", "b", "encoder"),
        *("--lora-modules", module, "--lora-dir", adapter.parent),
        *("--max-model-len", 512, "--kv-host-bytes", "4M", "--contexts", named),
        *("--speculative-config", '{"method": "ngram"}'),
    )
    with serve(tiny_folder, twin_folder, encoder, *flags) as server:
        yield server


def test_a_request_gets_the_model_that_it_names_or_else_the_first(several, tiny, twin):
    assert ask(tiny, PROMPT) != ask(twin, PROMPT)
    assert ask(several, PROMPT, model="a") == ask(several, PROMPT, model=None) == ask(tiny, PROMPT)
    assert ask(several, PROMPT, model="b") == ask(twin, PROMPT)
    assert ask(several, PROMPT, model="tuned") == ask(twin, PROMPT, model="tuned")
    for path, body in [
        ("/v1/chat/completions", {"messages": CHAT, "max_tokens": 1}),
        ("/v1/messages", {"messages": CHAT, "max_tokens": 1}),
        ("/v1/responses", {"input": "Hello", "max_output_tokens": 1}),
    ]:
        assert several.call(path, model="b", **body)["model"] == "b"
    assert several.call("/v1/embeddings", model="encoder", input="a")["model"] == "encoder"


def test_the_list_has_all_and_each_keeps_its_own_length(several):
    listed = {one["id"]: one for one in several.http.get("/v1/models").json()["data"]}
    assert list(listed) == ["a", "b", "tuned", "encoder"]
    assert listed["tuned"]["parent"] == "b"
    assert several.http.get("/v1/models/b").json() == listed["b"]
    for name, length in [("a", 512), ("b", 256)]:
        assert several.call("/tokenize", model=name, prompt="a")["max_model_len"] == length


def test_a_wrong_model_or_body_is_refused(several):
    for path in ["/v1/completions", "/tokenize", "/v1/embeddings", "/v1/contexts"]:
        reply = several.post(path, model="c", prompt="a")
        assert reply.status_code == 404
        assert "ask for 'a', 'b' or 'encoder'" in reply.json()["error"]["message"]
    assert "generates no text" in several.post("/v1/completions", model="encoder", prompt="a").text
    assert several.post("/v1/completions", model=7, prompt="a").json()["error"]["param"] == "model"
    assert "not valid JSON" in several.http.post("/v1/completions", content="{").text


def test_metrics_have_each_family_once_with_a_series_for_each_model(several):
    lines = several.http.get("/metrics").text.splitlines()
    families = Counter(line.split()[2] for line in lines if line.startswith("# TYPE"))
    assert set(families.values()) == {1}
    family = None
    for line in lines:
        if line.startswith("#"):
            family = line.split()[2]
        else:
            assert line.startswith(family)
    running = [line for line in lines if line.startswith("vllm:num_requests_running")]
    assert [re.search('model_name="(.*?)"', line)[1] for line in running] == ["a", "b", "encoder"]


def test_a_context_is_found_in_its_model(several, twin):
    http = several.http
    several.call("/v1/contexts", model="b", id="doc", prompt=PROMPT)
    assert http.get("/v1/contexts/doc").json()["model"] == "b"
    assert http.post("/v1/contexts/doc/fork", json={"id": "copy"}).json()["model"] == "b"
    data = http.get("/v1/contexts/doc/content").content
    assert "another model" in http.post("/v1/contexts", content=data, headers=EXPORT).text
    http.post("/v1/contexts?model=b&id=back", content=data, headers=EXPORT).raise_for_status()
    assert ask(several, [5], model="b", context="back") == ask(twin, [*PROMPT, 5])
    assert ask(several, [5], model="b", context="named") == ask(twin, [*PROMPT[:20], 5])
    assert several.post("/v1/completions", model="a", context="doc", prompt="a").status_code == 404

    several.call("/v1/contexts", model="a", id="doc", prompt=PROMPT[:9])
    listed = [(one["model"], one["id"]) for one in http.get("/v1/contexts").json()["data"]]
    assert listed == [("a", "doc"), ("b", "back"), ("b", "copy"), ("b", "doc"), ("b", "named")]
    http.delete("/v1/contexts/doc?model=b").raise_for_status()
    assert http.get("/v1/contexts/doc").json()["tokens"] == 9
    assert http.get("/v1/contexts/doc?model=b").status_code == 404


def test_the_operators_contexts_may_have_one_id_in_two_models(tiny_folder, twin_folder, tmp_path):
    named, sizes = tmp_path / "contexts.json", {"a": 9, "b": 20}
    entries = [{"id": "doc", "model": name, "prompt": PROMPT[:n]} for name, n in sizes.items()]
    named.write_text(json.dumps(entries))
    flags = ("--served-model-name", "a", "b", "--contexts", named)
    with serve(tiny_folder, twin_folder, *flags) as server:
        listed = server.http.get("/v1/contexts").json()["data"]
        assert {one["model"]: one["tokens"] for one in listed} == sizes


def test_an_adapter_is_loaded_for_one_model_under_a_name_that_no_other_has(several, twin):
    def load(model, name):
        return several.post("/v1/load_lora_adapter", model=model, lora_name=name, lora_path="one")

    assert load("b", "late").status_code == 200
    assert ask(several, PROMPT, model="late") == ask(twin, PROMPT, model="tuned")
    for name in ["late", "b"]:
        assert "in use for the model 'b'" in load("a", name).text
    assert several.http.post("/v1/unload_lora_adapter", json={"lora_name": "late"}).is_success
    assert several.post("/v1/completions", model="late", prompt="a").status_code == 404


def test_the_models_share_a_tier_but_no_block(tiny_folder, twin_folder, tiny, twin):
    # Eight blocks for each.
    flags = ("--max-model-len", 112, "--kv-cache-memory-bytes", "96K", "--kv-host-bytes", "1M")
    with serve(tiny_folder, twin_folder, *flags) as server:
        for alone in (tiny, twin):
            expected = ask(alone, PROMPT, 4)
            assert ask_and_count(server, PROMPT, model=alone.model) == (expected, 0)
            ask(server, random_prompt(110), 1, model=alone.model)
            assert ask_and_count(server, PROMPT, model=alone.model) == (expected, 64)


def test_a_reader_finds_the_model_by_its_files(several, twin_folder, twin):
    prompt = random_prompt(100)
    with serve(twin_folder, "--prefill-url", several.url) as writer:
        assert ask_and_count(writer, prompt, split_prefill=True) == (ask(twin, prompt, 4), 96)


@pytest.mark.parametrize(
    "layout",
    [
        (),
        pytest.param(("-tp", 2), marks=pytest.mark.variant),
        pytest.param(("-dp", 2), marks=pytest.mark.variant),
        ("-dp", 2, "-ep"),
    ],
    ids=["one", "ranks", "replicas", "lockstep"],
)
def test_busy_models_take_turns_and_keep_their_answers(tmp_path, layout):
    folders = [TinyModel("mixtral", seed=seed).write(tmp_path / str(seed)) for seed in range(2)]
    draft = json.dumps({"model": str(folders[1]), "adaptive": False})
    # With min_tokens, a step's masks come late.
    requests = [
        {"model": str(folder), "prompt": random_prompt(40, seed), "min_tokens": 8 * (seed % 2)}
        for seed in range(4)
        for folder in folders
    ]
    with serve(*folders, *layout, "--speculative-config", draft) as server:
        with ThreadPoolExecutor(len(requests)) as pool:
            together = list(pool.map(lambda one: ask(server, tokens=24, **one), requests))
        assert together == [ask(server, tokens=24, cache_salt="anew", **one) for one in requests]
        assert "--speculative-config is for the first model only" in server.log()


def test_two_models_share_a_gpu(gpu, tiny_folder, twin_folder):
    with serve(twin_folder, *ON_GPU, env=gpu) as alone:
        expected = ask(alone, PROMPT[:20], 2)
    with serve(tiny_folder, twin_folder, *ON_GPU, env=gpu) as server:
        assert ask(server, PROMPT[:20], 2) != expected
        assert ask(server, PROMPT[:20], 2, model=str(twin_folder)) == expected


def test_a_model_that_will_not_do_is_named_before_any_loads(tiny_folder, tmp_path):
    broken = TinyModel().write(tmp_path / "broken")
    (broken / "config.json").write_text("{")
    [line] = refusal(tiny_folder, broken).splitlines()
    assert line.startswith(f"troupe: {broken}: ")


def test_each_model_outlives_its_own_worker(tiny_folder, twin_folder, tiny, twin):
    story = {"prompt": PROMPT, "tokens": 150}
    expected = [ask(alone, **story) for alone in (tiny, twin)]
    with serve(tiny_folder, twin_folder) as server, ThreadPoolExecutor(2) as pool:
        for restarts, worker in enumerate(server.workers(), 1):
            # Frozen, it may be holding its turn when it dies.
            os.kill(worker, signal.SIGSTOP)
            assert eventually(lambda frozen=worker: state_of(frozen) == "T")
            answers = [pool.submit(ask, server, model=one.model, **story) for one in (tiny, twin)]
            assert eventually(lambda: server.metric("vllm:num_requests_running"))
            os.kill(worker, signal.SIGKILL)
            assert [answer.result() for answer in answers] == expected
            # A restart is counted only after its streams have been told to go on.
            assert eventually(lambda count=restarts: server.metric(RESTARTS) == count)
        assert restarts == 2
        killed = re.findall(r"was killed.* model=(.*)", server.log())
        assert sorted(killed) == sorted([tiny.model, twin.model])


def test_the_caches_of_all_models_have_to_fit_together(tiny_folder, twin_folder):
    free = int(re.findall(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())[0]) * 1024
    message = refusal(tiny_folder, twin_folder, "--kv-cache-memory-bytes", free * 3 // 2)
    assert "too little memory" in message and "for each model" in message


def test_the_clients_pass_over_a_model_that_only_pools(tiny_folder, tmp_path):
    with serve(PoolingModel().write(tmp_path), tiny_folder) as server:
        words = [PROGRAM, "bench", "--base-url", server.url, "--num-prompts", "1"]
        words += ["--random-input-len", "4", "--random-output-len", "2"]
        subprocess.run(words, check=True, capture_output=True, timeout=PATIENCE_S)
        assert server.metric("vllm:generation_tokens_total") > 0


def test_a_switchs_value_is_not_taken_for_a_model(tiny_folder):
    assert "a switch takes no value" in refusal(tiny_folder, "--enable-prefix-caching", "false")
