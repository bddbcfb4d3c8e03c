"""With --kv-secret, KV passes only between servers that have it."""

import hashlib
import hmac
import json
import subprocess

import pytest

from asking import ask, ask_and_count, random_prompt
from server import refusal, serve
from stalls import runs
from test_split_prefill import FRAME_BYTES, ROUTE, fingerprint_of, log_lines, mock_reader

SECRET = "correct horse battery staple"
WITH_SECRET = ("--kv-secret", SECRET)
WITH_ANOTHER = ("--kv-secret", SECRET.upper())
PROMPT = random_prompt(70)


def signature(label, data, secret=SECRET):
    """As docs/keys.md describes it."""
    key = hmac.digest(secret.encode(), f"troupe {label} 1".encode(), hashlib.sha256)
    return hmac.digest(key, data, hashlib.sha256)


def signed_call(server, body, secret=SECRET):
    data = json.dumps(body).encode()
    headers = {"Troupe-Signature": signature("prefill request", data, secret).hex()}
    return server.http.post(ROUTE, content=data, headers=headers)


@pytest.fixture(scope="module")
def reader(tiny_folder):
    with serve(tiny_folder, env={"TROUPE_KV_SECRET": SECRET}) as server:
        yield server


def test_servers_with_one_secret_split_a_prefill(tiny_folder, reader, tiny):
    with serve(tiny_folder, *WITH_SECRET, "--prefill-url", reader.url) as writer:
        assert ask_and_count(writer, PROMPT, split_prefill=True) == (ask(tiny, PROMPT, 4), 64)
        assert SECRET not in writer.log() + reader.log()


def test_the_route_answers_only_a_signed_call_and_signs_as_documented(reader, tiny):
    body = {"fingerprint": fingerprint_of(tiny), "tokens": PROMPT[:20]}
    for refused in [reader.http.post(ROUTE, json=body), signed_call(reader, body, "another")]:
        assert refused.status_code == 403
        assert refused.json()["error"]["code"] == "invalid_kv_secret"
    record = tiny.http.post(ROUTE, json=body).content.lstrip(b".")[1:FRAME_BYTES]
    frame = b"S" + record + signature("record", record)
    assert signed_call(reader, body).content.lstrip(b".").startswith(frame)


@pytest.mark.parametrize("fault", ["no secret", "another secret", "wrong signature"])
def test_a_writer_takes_no_block_without_its_signature(tiny_folder, reader, tiny, fault):
    def sign_with_another(request):
        record = tiny.post(ROUTE, **request).content.lstrip(b".")[1:FRAME_BYTES]
        return 200, b"S" + record + signature("record", record, "another") + b"E"

    with mock_reader(sign_with_another) as mock:
        url, flags, words = {
            "no secret": (tiny.url, WITH_SECRET, "without a signature"),
            "another secret": (reader.url, WITH_ANOTHER, "403"),
            "wrong signature": (mock, WITH_SECRET, "not signed with"),
        }[fault]
        with serve(tiny_folder, *flags, "--prefill-url", url) as writer:
            assert ask_and_count(writer, PROMPT, split_prefill=True) == (ask(tiny, PROMPT, 4), 0)
            [line] = log_lines(writer)
            assert words in line and "--kv-secret" in line


def test_a_store_serves_only_records_with_the_servers_signature(tiny_folder, tiny, store):
    url, _ = store
    expected = ask(tiny, PROMPT, 4)

    def found(*flags):
        with serve(tiny_folder, "--kv-store", url, *flags) as server:
            answer, cached = ask_and_count(server, PROMPT)
        assert answer == expected
        return cached

    def redis(*words, value=None):
        command = ["redis-cli", "-u", url, "--raw", *(["-x"] if value else []), *words]
        return subprocess.run(command, input=value, capture_output=True, check=True).stdout[:-1]

    def fill_and_find():
        redis("FLUSHALL")
        assert found(*WITH_SECRET) == 0
        keys = redis("KEYS", "troupe:kv:1:block:*").decode().split()
        assert found() == found(*WITH_ANOTHER) == 0
        return keys, [found(*WITH_SECRET), found()]

    keys = next((keys for keys, hits in runs(fill_and_find) if hits == [64, 64]), [])
    assert len(keys) == 4
    for key in keys:
        value = redis("GET", key)
        record = value[:-32]
        assert value == record + signature("record", record)
        assert key.endswith(signature("store name", record[16:48]).hex())
        redis("SET", key, value=record + signature("record", record, "another"))
    assert found(*WITH_SECRET) == 0


def test_a_short_secret_is_refused(tiny_folder):
    message = refusal(tiny_folder, "--kv-secret", "sesame")
    assert "fewer than 16 bytes" in message and "sesame" not in message
