"""LoRA adapters: against PEFT, in company, in the cache, and as clients load and unload them."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from accuracy import ALTERNATIVES, TOLERANCE, errors, greedy_tokens
from asking import ask, ask_and_count, ask_at_once, random_prompt
from contexts import export, fork, new_context, show
from gpus import ON_GPU, PATIENT, emulated, needs_emulated_nccl, needs_emulator, needs_real_gpu
from server import free_port, refusal, serve
from stalls import runs
from tiny_adapters import ADAPTERS, FIXTURE, MODELS, PROMPT, TinyAdapter
from wrappers import Wrapper

LLAMA = MODELS["llama"]
SMALL = TinyAdapter(("q_proj", "v_proj"), 4, 8)
Q = "base_model.model.model.layers.0.self_attn.q_proj"
LOAD, UNLOAD = "/v1/load_lora_adapter", "/v1/unload_lora_adapter"
CHAT = [{"role": "user", "content": "Hello"}]

TWO = ("--tensor-parallel-size", 2, *PATIENT)
# The prompts of a batch are then cut into chunks, and on two GPUs into micro-batches.
GPU = (*ON_GPU, "--max-num-batched-tokens", 32, "--dbo-prefill-token-threshold", 8)


@pytest.mark.parametrize(
    ("family", "flags", "env"),
    [
        pytest.param("llama", (), None, id="llama-cpu", marks=pytest.mark.variant),
        pytest.param("llama", TWO, None, id="llama-two-cpu"),
        pytest.param("gpt2", TWO, None, id="gpt2-two-cpu", marks=pytest.mark.variant),
        pytest.param("granitemoe", ("-dp", 2, "-ep", *PATIENT), None, id="granite-shared-experts"),
        pytest.param("phi3", TWO, None, id="phi-two-cpu"),
        pytest.param("gemma3_text", TWO, None, id="gemma-two-cpu", marks=pytest.mark.variant),
        pytest.param(
            "phi3", GPU, emulated(), id="phi-emulated", marks=[needs_emulator, pytest.mark.variant]
        ),
        pytest.param("gpt2", GPU, emulated(), id="gpt2-emulated", marks=needs_emulator),
        pytest.param(
            "llama", GPU + TWO, emulated(), id="llama-two-emulated", marks=needs_emulated_nccl
        ),
        pytest.param(
            "llama", GPU, {"TROUPE_GPU_MODULE": None}, id="llama-real", marks=needs_real_gpu
        ),
    ],
)
def test_adapters_equal_pefts_alone_and_keep_their_bits_in_company(family, flags, env, tmp_path):
    model = MODELS[family]
    modules = [
        f"{name}={adapter.write(model, tmp_path / name)}"
        for name, adapter in ADAPTERS[family].items()
    ]
    vllm_flags = ("--enable-lora", "--max-loras", 1, "--max-cpu-loras", 4)
    flags = (*flags, "--dtype", "float32", *vllm_flags, "--lora-modules", *modules)
    with serve(model.write(tmp_path / "model"), *flags, env=env) as server:
        request = {"prompt": PROMPT, "tokens": 4, "logprobs": ALTERNATIVES}
        alone = {name: ask(server, model=name, **request) for name in ["", *ADAPTERS[family]]}
        for case in json.loads(FIXTURE.read_text())[family]:
            answer = alone[case["name"]]
            assert answer.token_ids == greedy_tokens(case), case["name"]
            assert max(errors(answer.alternatives, case)) <= TOLERANCE, case["name"]
        company = [{"model": name, "cache_salt": "anew", **request} for name in alone]
        assert ask_at_once(server, company) == list(alone.values())


@pytest.mark.variant
def test_a_wrapped_model_takes_adapters_in_both_layouts_of_names(tmp_path):
    model, adapter = MODELS["gemma3_text"], ADAPTERS["gemma3_text"]["all"]
    bodies = {"older": "language_model.model.layers", "newer": "model.language_model.layers"}
    tensors = adapter.tensors(model)
    modules = []
    for name, body in bodies.items():
        renamed = {key.replace("model.layers", body): values for key, values in tensors.items()}
        modules.append(f"{name}={adapter.write(model, tmp_path / name, renamed)}")
    [case] = (each for each in json.loads(FIXTURE.read_text())["gemma3_text"] if each["name"])
    folder = replace(model, wrapper=Wrapper("gemma3")).write(tmp_path / "model")
    with serve(folder, "--dtype", "float32", "--lora-modules", *modules) as server:
        for name in bodies:
            answer = ask(server, PROMPT, 4, ALTERNATIVES, model=name)
            assert max(errors(answer.alternatives, case)) <= TOLERANCE, name


@pytest.fixture(scope="module")
def shelf(tmp_path_factory):
    """The folder to load from, beside one that is not."""
    root = tmp_path_factory.mktemp("adapters")
    SMALL.write(LLAMA, root / "outside")
    for seed, name in enumerate(["one", "two"]):
        replace(SMALL, seed=seed).write(LLAMA, root / "shelf" / name)
    replace(SMALL, alpha=9).write(LLAMA, root / "shelf/louder")
    return root / "shelf"


@pytest.fixture(scope="module")
def running(tiny_folder, shelf):
    """It has a tier, and would have a server that is not there read its long prompts."""
    contexts = shelf.parent / "contexts.json"
    contexts.write_text(json.dumps([{"id": "named", "model": "first", "prompt": PROMPT}]))
    first = json.dumps({"name": "first", "path": str(shelf / "one"), "base_model_name": "any"})
    flags = ("--lora-dir", shelf, "--lora-modules", first, "--max-loras", 3, "--max-lora-rank", 8)
    reuse = ("--kv-host-bytes", "8M", "--prefill-url", f"http://127.0.0.1:{free_port()}")
    with serve(tiny_folder, *flags, *reuse, "--contexts", contexts, *TWO) as server:
        yield server


@pytest.fixture
def server(running):
    yield running
    for name in listed(running) - {running.model, "first"}:
        unload(running, name)


def listed(server):
    return {entry["id"] for entry in server.http.get("/v1/models").json()["data"]}


def load(server, name, path, **fields):
    reply = server.post(LOAD, lora_name=name, lora_path=str(path), **fields)
    assert reply.text == f"Success: LoRA adapter '{name}' added successfully."


def unload(server, name):
    reply = server.post(UNLOAD, lora_name=name)
    assert reply.text == f"Success: LoRA adapter '{name}' removed successfully."


def complaint(reply, status=400):
    assert reply.status_code == status, reply.text
    return reply.json()["error"]["message"]


def test_every_api_picks_an_adapter_and_names_it(server, shelf):
    entry = server.http.get("/v1/models/first").json()
    assert (entry["parent"], entry["root"]) == (server.model, str(shelf / "one"))
    greedy = {"model": "first", "temperature": 0, "ignore_eos": True}
    chat = server.call("/v1/chat/completions", messages=CHAT, max_tokens=8, **greedy)
    response = server.call("/v1/responses", input=CHAT, max_output_tokens=8, **greedy)
    message = server.call("/v1/messages", messages=CHAT, max_tokens=8, **greedy)
    tokens = server.call("/tokenize", model="first", messages=CHAT)["tokens"]
    completion = server.complete(tokens, max_tokens=8, **greedy)
    assert {reply["model"] for reply in (chat, response, message, completion)} == {"first"}
    text = completion["choices"][0]["text"]
    assert text != server.complete(tokens, max_tokens=8, ignore_eos=True)["choices"][0]["text"]
    assert chat["choices"][0]["message"]["content"] == text
    assert response["output"][0]["content"][0]["text"] == text
    assert message["content"][0]["text"] == text
    count = server.call("/v1/messages/count_tokens", model="first", messages=CHAT)
    assert count["input_tokens"] == len(tokens)


def test_the_cache_knows_an_adapter_by_its_contents(server):
    prompt = random_prompt(70)
    base, _ = ask_and_count(server, prompt)
    first, cached = ask_and_count(server, prompt, model="first", split_prefill=True)
    assert cached == 0 and first != base
    assert "prefill" not in server.log()
    load(server, "it", "one")
    assert ask_and_count(server, prompt, model="it") == (first, len(prompt) - 1)
    for other in ["two", "louder"]:
        load(server, "it", other, load_inplace=True)
        answer, cached = ask_and_count(server, prompt, model="it")
        assert cached == 0 and answer not in (base, first)
    assert ask_and_count(server, prompt) == (base, len(prompt) - 1)


def test_scores_and_beams_are_the_adapters(server):
    answer = ask(server, PROMPT, 4, model="first")
    scoring = {"echo": True, "logprobs": 0, "max_tokens": 0}
    [scored] = server.complete(PROMPT + answer.token_ids, model="first", **scoring)["choices"]
    assert scored["logprobs"]["token_logprobs"][-4:] == answer.logprobs
    search = {"use_beam_search": True, "n": 3, "max_tokens": 4, "return_token_ids": True}
    for beam in server.complete(PROMPT, model="first", ignore_eos=True, **search)["choices"]:
        [scored] = server.complete(PROMPT + beam["token_ids"], model="first", **scoring)["choices"]
        total = sum(scored["logprobs"]["token_logprobs"][-4:])
        assert beam["cumulative_logprob"] == pytest.approx(total, abs=1e-5)


def test_a_tier_keeps_the_blocks_of_adapters_apart(tiny_folder, shelf, tmp_path_factory):
    def hits(disk, path, names):
        modules = ("--lora-modules", f"it={shelf / path}", f"same={shelf / 'one'}")
        with serve(tiny_folder, *modules, "--kv-disk", disk) as server:
            return [ask_and_count(server, random_prompt(40), model=name)[1] for name in names]

    def hits_of_the_same_contents():
        disk = tmp_path_factory.mktemp("kv")
        assert hits(disk, "one", ["it"]) == [0]
        *others, same = hits(disk, "two", ["it", "", "same"])
        assert others == [0, 0]
        return same

    assert 32 in runs(hits_of_the_same_contents)


def test_a_context_stays_with_its_adapters_contents(server):
    whole = ask(server, [*PROMPT, 7], model="first", cache_salt="whole")
    assert ask(server, [7], model="first", context=fork(server, "named")) == whole
    load(server, "it", "two")
    own, plain = new_context(server, model="it", prompt=PROMPT), new_context(server, prompt=PROMPT)
    assert show(server, own)["model"] == "it"
    load(server, "it", "one", load_inplace=True)
    assert show(server, own)["model"] is None
    for model, context in [("", "named"), ("it", own), ("it", plain)]:
        reply = server.post("/v1/completions", model=model, context=context, prompt=[7])
        assert "adapter" in complaint(reply)
    assert "cannot be exported" in complaint(server.http.get("/v1/contexts/named/content"))
    headers = {"Content-Type": "application/octet-stream"}
    data = export(server, plain)
    reply = server.http.post("/v1/contexts?model=first", content=data, headers=headers)
    assert "names an adapter" in complaint(reply)


def test_a_request_outlives_its_adapters_name(server):
    load(server, "it", "two")
    request = {"model": "it", "prompt": PROMPT, "max_tokens": 150, "ignore_eos": True}
    [expected] = server.complete(**request)["choices"]
    with server.stream(**request) as chunks:
        text = next(chunks)["choices"][0]["text"]
        unload(server, "it")
        assert server.post("/v1/completions", **request).status_code == 404
        load(server, "it", "one")
        text += "".join(chunk["choices"][0]["text"] for chunk in chunks)
    assert text == expected["text"]


def test_loading_and_unloading_disturb_no_answer(server):
    answers = {}
    for path in ["one", "two"]:
        load(server, path, path)
        answers[path] = ask(server, PROMPT, 4, model=path)
        unload(server, path)
    is_done = threading.Event()

    def keep_asking(model, expected):
        while not is_done.is_set():
            assert ask(server, PROMPT, 4, model=model) == expected

    bystanders = {"": ask(server, PROMPT, 4), "first": answers["one"]}
    with ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(keep_asking, *each) for each in bystanders.items()]
        try:
            for path in ["one", "two"] * 4:
                load(server, "it", path)
                assert ask(server, PROMPT, 4, model="it") == answers[path]
                unload(server, "it")
        finally:
            is_done.set()
        for job in jobs:
            job.result()


def test_an_adapter_that_does_not_fit_is_refused_by_name(server, shelf):
    before = ask(server, PROMPT, model="first", cache_salt="before")
    good = SMALL.tensors(LLAMA)
    a, b = f"{Q}.lora_A.weight", f"{Q}.lora_B.weight"
    settings = {
        "use_dora": True,
        "alora_invocation_tokens": [5],
        "bias": "lora_only",
        "lora_bias": True,
        "modules_to_save": ["lm_head"],
        "target_parameters": ["mlp.experts.down_proj"],
        "layer_replication": [[0, 2]],
        "a_later_variant": {"on": 1},
        "peft_type": "IA3",
        "init_lora_weights": "pissa_niter_4",
        "lora_alpha": 1e300,
        "rank_pattern": {"(": 4},
        "alpha_pattern": {r"(.*)*(.*)*\d\d": 4},
    }
    cases = [(key, replace(SMALL, config={key: value}), good) for key, value in settings.items()]
    cases += [
        ("--max-lora-rank is 8", replace(SMALL, rank=9), None),
        ("call for [5, 96]", replace(SMALL, rank=5), good),
        (f"{b} has the shape [95, 4]", SMALL, good | {b: good[b][1:]}),
        (f"{a} is missing", SMALL, {b: good[b]}),
        (f"{b} holds a number that is not finite", SMALL, good | {b: good[b] * np.inf}),
        ("not finite in float16", SMALL, good | {b: np.full_like(good[b], 7e4)}),
        ("limit of 256 keys", replace(SMALL, config=dict.fromkeys(map(str, range(300)))), good),
        ("layers.3.self_attn", SMALL, good | {a.replace(".0.", ".3."): good[a]}),
        ("lora_magnitude_vector", SMALL, good | {f"{Q}.lora_magnitude_vector": good[a]}),
        ("output matrix", SMALL, good | {"base_model.model.lm_head.lora_A.weight": good[a]}),
        ("holds no tensors", SMALL, {}),
        ("limit of 1 MiB", replace(SMALL, config={"revision": "x" * 2**20}), good),
    ]
    for cause, adapter, tensors in cases:
        adapter.write(LLAMA, shelf / "bad", tensors)
        reply = server.post(LOAD, lora_name="first", lora_path="bad", load_inplace=True)
        assert cause in complaint(reply)
    (shelf / "bad/adapter_model.safetensors").rename(shelf / "bad/adapter_model.bin")
    assert ".bin is not read" in complaint(server.post(LOAD, lora_name="b", lora_path="bad"), 404)
    assert listed(server) == {server.model, "first"}
    assert ask(server, PROMPT, model="first", cache_salt="after") == before


def test_names_and_their_number_are_bounded(server, shelf):
    for name in ["", "a b", "x" * 257, server.model, "first"]:
        assert server.post(LOAD, lora_name=name, lora_path="one").json()["error"]["param"] == (
            "lora_name"
        )
    assert "no adapter" in complaint(server.post(UNLOAD, lora_name=server.model), 404)
    load(server, "org/a", shelf / "one")
    load(server, "b", "./two/")
    assert "--max-loras" in complaint(server.post(LOAD, lora_name="c", lora_path="one"))
    load(server, "b", "one", load_inplace=True)


def test_no_path_leads_out_of_the_folder_or_tells_what_is_there(server, shelf):
    def refusals(place):
        """Of the ways to a place outside, without what the client has sent."""
        (shelf / "link").symlink_to(place)
        (shelf / "linked/adapter_model.safetensors").symlink_to(place / "adapter_model.safetensors")
        paths = [str(place), f"../{place.name}", f"{place}/../shelf/one", "link", "linked"]
        replies = {path: server.post(LOAD, lora_name="it", lora_path=path) for path in paths}
        (shelf / "link").unlink()
        (shelf / "linked/adapter_model.safetensors").unlink()
        return [complaint(reply, 404).replace(path[:200], "") for path, reply in replies.items()]

    (SMALL.write(LLAMA, shelf / "linked") / "adapter_model.safetensors").unlink()
    assert refusals(shelf.parent / "outside") == refusals(shelf.parent / "missing")
    (shelf / "linked/adapter_model.safetensors").symlink_to("../one/adapter_model.safetensors")
    load(server, "it", "linked")


def test_without_a_folder_clients_change_nothing(tiny):
    for route in [LOAD, UNLOAD]:
        assert "--lora-dir" in complaint(tiny.post(route, lora_name="it", lora_path="one"))


def test_a_bad_adapter_stops_the_start(tiny_folder, tmp_path):
    mixture = MODELS["granitemoe"]
    router = TinyAdapter(("router.layer",), 2, 2).write(mixture, tmp_path / "router")
    message = refusal(mixture.write(tmp_path / "model"), "--lora-modules", f"it={router}")
    assert "adapter 'it'" in message and "routers cannot be adapted" in message
    spoiled = {name: values * np.nan for name, values in SMALL.tensors(LLAMA).items()}
    folder = SMALL.write(LLAMA, tmp_path / "spoiled", spoiled)
    assert "not finite" in refusal(tiny_folder, "--lora-modules", f"it={folder}")
