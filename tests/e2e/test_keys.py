"""What a key makes is its own: to another key, it is not there."""

import contextlib
import json

import pytest

from asking import ask, ask_and_count, random_prompt
from contexts import export, fork, imported, new_context, show
from crashing import replace_worker
from server import eventually, serve
from stalls import runs

KEYS = ("key-of-ann", "key-of-bob")
ANN, BOB = KEYS
GUIDE = random_prompt(37)
SYSTEM = [{"role": "system", "content": "You are a river guide, and you know every bend."}]


@contextlib.contextmanager
def acting_as(server, key):
    before = server.http.headers["Authorization"]
    server.http.headers["Authorization"] = f"Bearer {key}"
    try:
        yield
    finally:
        server.http.headers["Authorization"] = before


def cached(server, key, prompt, **fields):
    with acting_as(server, key):
        return ask_and_count(server, prompt, **fields)[1]


def listed(server):
    return {one["id"] for one in server.http.get("/v1/contexts").json()["data"]}


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    path = tmp_path_factory.mktemp("named") / "contexts.json"
    path.write_text(
        json.dumps([{"id": "guide", "prompt": GUIDE}, {"id": "chat", "messages": SYSTEM}])
    )
    return path


@pytest.fixture(scope="module", params=[1, pytest.param(2, marks=pytest.mark.variant)])
def server(request, tiny_folder, named):
    """Calls are Ann's unless a test says otherwise."""
    flags = ("--api-key", *KEYS, "--contexts", named, "-dp", request.param)
    with serve(tiny_folder, *flags) as running:
        yield running


def test_a_prefix_is_cached_for_its_key_alone(server):
    prompt = random_prompt(70)
    assert [cached(server, key, prompt) for key in (ANN, BOB, ANN, BOB)] == [0, 0, 69, 69]


def test_without_keys_whatever_clients_send_as_one_makes_no_difference(tiny):
    tiny.http.headers["Authorization"] = "Bearer unused"
    assert [cached(tiny, key, random_prompt(70)) for key in KEYS] == [0, 69]


def test_the_context_of_another_key_is_like_none(server):
    def replies():
        path = "/v1/contexts/diary"
        found = [
            server.http.get(path),
            server.http.get(f"{path}/content"),
            server.post(f"{path}/fork"),
            server.post(f"{path}/rewind", tokens=1),
            server.post("/v1/completions", context="diary", prompt="a", append=True),
            server.http.delete(path),
        ]
        return [(reply.status_code, reply.text) for reply in found]

    with acting_as(server, BOB):
        before = replies()
    assert all(status == 404 and "'diary'" in text for status, text in before)
    new_context(server, id="diary", prompt=[1, 2, 3])
    with acting_as(server, BOB):
        assert replies() == before
        assert "diary" not in listed(server)
        assert new_context(server, id="diary", prompt=[4, 5]) == "diary"
        assert show(server, "diary")["token_ids"] == [4, 5]
        server.http.delete("/v1/contexts/diary").raise_for_status()
    assert show(server, "diary")["token_ids"] == [1, 2, 3]
    assert "diary" in listed(server)
    assert "'diary' already" in server.post("/v1/contexts", id="diary", prompt="a").text


def test_an_import_belongs_to_the_key_that_makes_it(server, tiny):
    prompt = random_prompt(41)
    data = export(server, new_context(server, prompt=prompt))
    with acting_as(server, BOB):
        copy = imported(server, data)
        answer = ask(tiny, [*prompt, 5], 4)
        assert ask_and_count(server, [5], context=copy, append=True) == (answer, 41)
        longer = [*prompt, 5, *answer.token_ids, 6]
        assert ask_and_count(server, [6], context=copy) == (ask(tiny, longer, 4), 45)
    assert copy not in listed(server)


def test_every_key_finds_the_kv_of_a_named_context_but_not_what_others_add(server, tiny):
    question = random_prompt(30)
    expected = ask(tiny, GUIDE + question, 4)
    for key in KEYS:
        with acting_as(server, key):
            assert {"guide", "chat"} <= listed(server)
            assert ask_and_count(server, question, context="guide") == (expected, len(GUIDE))
            assert ask_and_count(server, question, context="guide") == (expected, len(GUIDE) + 29)
            messages = [{"role": "user", "content": "Which way?"}]
            reply = server.call(
                "/v1/chat/completions", context="chat", messages=messages, max_tokens=1
            )
            found = reply["usage"]["prompt_tokens_details"]["cached_tokens"]
            assert found == show(server, "chat")["tokens"]


def test_no_key_changes_a_named_context(server):
    for reply in [
        server.http.delete("/v1/contexts/guide"),
        server.post("/v1/contexts/guide/rewind", tokens=1),
        server.post("/v1/completions", context="guide", prompt="a", append=True),
        server.post("/v1/contexts", id="guide", prompt="a"),
        server.post("/v1/contexts/chat/fork", id="guide"),
    ]:
        assert reply.status_code == 409 and "--contexts" in reply.text
    assert show(server, "guide")["token_ids"] == GUIDE


def test_a_rewound_fork_of_a_named_context_shares_only_what_it_kept(server, tiny):
    secret = random_prompt(50)
    for key in KEYS:
        with acting_as(server, key):
            copy = fork(server, "guide")
            ask(server, [7], 2, context=copy, append=True)
            server.call(f"/v1/contexts/{copy}/rewind", tokens=5)
            expected = ask(tiny, GUIDE[:5] + secret, 4)
            assert ask_and_count(server, secret, context=copy, append=True) == (expected, 5)


def test_the_stored_response_of_another_key_is_like_none(server):
    made = server.call("/v1/responses", input="Hello", max_output_tokens=1)["id"]

    def replies():
        found = [
            server.http.get(f"/v1/responses/{made}"),
            server.post("/v1/responses", input="a", previous_response_id=made, max_output_tokens=1),
            server.http.delete(f"/v1/responses/{made}"),
        ]
        return [(reply.status_code, reply.text) for reply in found]

    with acting_as(server, BOB):
        strangers = replies()
    assert [status for status, _ in replies()] == [200, 200, 200]
    assert replies() == strangers


def test_only_its_own_key_cancels_a_request(tiny_folder):
    slow = {"TROUPE_CPU_ISA": "plain"}
    body = {"prompt": "a", "n": 64, "max_tokens": 1000, "ignore_eos": True, "temperature": 1}
    with serve(tiny_folder, "--api-key", *KEYS, env=slow) as server:
        with server.stream("mine", **body) as chunks:
            for name in ["mine", next(chunks)["id"]]:
                with acting_as(server, BOB):
                    assert server.post(f"/v1/requests/{name}/cancel").status_code == 404
            assert server.call("/v1/requests/mine/cancel")["cancelled"] == 1
            assert list(chunks)[-1]["error"]["code"] == "cancelled"
        assert eventually(server.is_idle)


def test_stored_blocks_keep_their_owner_over_a_restart(tiny_folder, named, tmp_path_factory):
    anns, anyones = random_prompt(70, seed=1), random_prompt(70, seed=2)

    def loaded_tokens():
        disk = tmp_path_factory.mktemp("kv")
        flags = ("--kv-disk", disk, "--contexts", named)
        with serve(tiny_folder, *flags) as keyless:
            ask(keyless, anyones)
        with serve(tiny_folder, *flags, "--api-key", *KEYS) as keyed:
            of_named = keyed.metric("vllm:external_prefix_cache_hits_total")
            assert cached(keyed, ANN, anyones) == cached(keyed, ANN, anns) == 0
        with serve(tiny_folder, *flags, "--api-key", BOB, ANN) as keyed:
            assert cached(keyed, BOB, anns) == 0
            of_ann = cached(keyed, ANN, anns)
        with serve(tiny_folder, *flags) as keyless:
            assert ask_and_count(keyless, anns)[1] == 0
            of_anyone = ask_and_count(keyless, anyones)[1]
        stored = b"".join(file.name.encode() + file.read_bytes() for file in disk.rglob("*.block"))
        assert stored and ANN.encode() not in stored
        return of_named, [of_ann, of_anyone]

    assert any(of_named >= 32 and rest == [64, 64] for of_named, rest in runs(loaded_tokens))


def test_a_reader_keeps_the_writers_keys_apart_and_its_own(tiny_folder, tiny, named):
    prompt = random_prompt(100)
    hits = "vllm:prefix_cache_hits_total"
    with serve(tiny_folder, "--api-key", "key-of-writer", ANN) as reader:
        assert cached(reader, ANN, prompt) == 0
        link = ("--prefill-url", reader.url, "--prefill-api-key", "key-of-writer")
        with serve(tiny_folder, "--api-key", *KEYS, "--contexts", named, *link) as writer:
            for key in KEYS:
                with acting_as(writer, key):
                    found = ask_and_count(writer, prompt, split_prefill=True)
                assert found == (ask(tiny, prompt, 4), 96)
            assert reader.metric(hits) == 0
            found = ask_and_count(writer, prompt, context="guide", split_prefill=True)
            assert found == (ask(tiny, GUIDE + prompt, 4), 128)


def test_one_key_even_if_given_twice_owns_nothing(tiny_folder, named, tmp_path_factory):
    """So it finds what a release without owners has stored, and may change the named contexts."""

    def loaded_tokens():
        prompt, disk = random_prompt(70), ("--kv-disk", tmp_path_factory.mktemp("kv"))
        with serve(tiny_folder, *disk) as without_keys:
            ask(without_keys, prompt)
        with serve(tiny_folder, "--api-key", ANN, ANN, "--contexts", named, *disk) as server:
            assert server.http.delete("/v1/contexts/guide").status_code == 200
            return cached(server, ANN, prompt)

    assert 64 in runs(loaded_tokens)


def test_scoring_an_import_leaves_no_block_without_an_owner(tiny_folder, tmp_path):
    prompt, disk = random_prompt(70), ("--kv-disk", tmp_path)
    with serve(tiny_folder, "--api-key", *KEYS, *disk) as server:
        copy = imported(server, export(server, new_context(server, prompt=prompt)))
        server.complete([5], context=copy, prompt_logprobs=0, max_tokens=1)
    with serve(tiny_folder, *disk) as without_keys:
        assert ask_and_count(without_keys, prompt)[1] == 0


def test_a_keys_context_comes_back_from_a_crash_for_that_key_alone(server):
    prompt = random_prompt(70)
    context = new_context(server, prompt=prompt)
    expected = ask(server, [5], context=context)
    replace_worker(server)
    assert ask(server, [5], context=context) == expected
    assert cached(server, BOB, prompt) == 0
    assert cached(server, ANN, [6], context=context) == 70
