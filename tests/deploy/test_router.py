"""Two servers on fixed ports behind the real vllm-router, with a real Valkey."""

import contextlib

import httpx
import pytest

from clients import Clients, metric, wait_until_busy
from programs import MODEL, listens, run, running, wait_for
from server import PATIENCE_S, PROGRAM, eventually, free_port

# Those of docs/clusters.md.
QUICK_CHECKS = ("--health-check-interval-secs", 1, "--cb-timeout-duration-secs", 2)
MESSAGES = [{"role": "user", "content": "Name three rivers."}]


class Pair(contextlib.ExitStack):
    def start(self, folder, *flags):
        self.flags = flags
        self.store = free_port()
        where = ("--bind", "127.0.0.1", "--port", self.store, "--dir", folder, "--save", "")
        self.enter_context(running("valkey-server", *where))
        assert eventually(lambda: listens("127.0.0.1", self.store))
        self.servers = {}
        for _ in range(2):
            self.start_server(f"http://127.0.0.1:{free_port()}")
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        where = ("--host", "127.0.0.1", "--port", port, "--prometheus-port", free_port())
        flags = ("--policy", "round_robin", *QUICK_CHECKS, "--worker-urls", *self.servers)
        router = self.enter_context(running("vllm-router", *where, *flags))
        wait_for(f"{self.url}/readiness", router)
        self.http = httpx.Client(base_url=self.url, timeout=PATIENCE_S, trust_env=False)
        self.callback(self.http.close)

    def start_server(self, url):
        flags = ("--port", url.rpartition(":")[2], "--device", "cpu", "--threads", 1)
        flags += ("--kv-store", f"redis://127.0.0.1:{self.store}", *self.flags)
        self.servers[url] = self.enter_context(running(PROGRAM, "serve", MODEL, *flags))
        wait_for(f"{url}/health", self.servers[url])

    def call(self, path, **body):
        reply = self.http.post(path, json={"model": MODEL, **body})
        assert reply.status_code == 200, reply.text
        return reply.json()


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with Pair() as started:
        started.start(tmp_path_factory.mktemp("store"))
        yield started


def test_a_prefix_that_one_server_computed_is_loaded_by_the_other(pair):
    request = {"prompt": "The river runs to the sea. " * 60, "temperature": 0, "logprobs": 2}
    first = pair.call("/v1/completions", **request)
    full_blocks = (first["usage"]["prompt_tokens"] - 1) // 16
    keys = ("valkey-cli", "-h", "127.0.0.1", "-p", pair.store, "keys", "troupe:kv:*:block:*")
    assert eventually(lambda: len(run(*keys).split()) >= full_blocks, 10)
    second = pair.call("/v1/completions", **request)

    cached = [one["usage"]["prompt_tokens_details"]["cached_tokens"] for one in (first, second)]
    assert cached == [0, 16 * full_blocks]
    assert second["choices"] == first["choices"]
    loaded = [metric(url, "vllm:external_prefix_cache_hits_total") for url in pair.servers]
    assert sorted(loaded) == cached
    print(f"measured: {cached[1]} of {first['usage']['prompt_tokens']} tokens came from the store")


def test_each_api_passes_the_router(pair):
    assert pair.http.get("/v1/models").json()["data"][0]["id"] == MODEL
    chat = pair.call("/v1/chat/completions", messages=MESSAGES, max_tokens=8, temperature=0)
    text = chat["choices"][0]["message"]["content"]
    message = pair.call("/v1/messages", messages=MESSAGES, max_tokens=8, temperature=0)
    assert message["content"][0]["text"] == text
    response = pair.call("/v1/responses", input=MESSAGES, max_output_tokens=8, temperature=0)
    assert response["output"][0]["content"][0]["text"] == text
    assert pair.call("/tokenize", messages=MESSAGES)["count"] == chat["usage"]["prompt_tokens"]


def test_the_router_passes_a_clients_key_on_for_some_routes_only(tmp_path):
    bodies = {
        "/v1/chat/completions": {"messages": MESSAGES, "max_tokens": 1},
        "/v1/completions": {"prompt": "Once", "max_tokens": 1},
        "/v1/embeddings": {"input": "Once"},
        "/v1/rerank": {"query": "Once", "documents": ["Twice"]},
        "/v1/responses": {"input": "Once", "max_output_tokens": 1},
        "/v1/messages": {"messages": MESSAGES, "max_tokens": 1},
        "/tokenize": {"prompt": "Once"},
    }
    with Pair() as pair:
        pair.start(tmp_path, "--api-key", "open-sesame")

        def refused(key):
            pair.http.headers["Authorization"] = f"Bearer {key}"
            replies = {path: pair.http.post(path, json=body) for path, body in bodies.items()}
            replies["/v1/models"] = pair.http.get("/v1/models")
            return {path for path, reply in replies.items() if reply.status_code == 401}

        assert refused("wrong") == {*bodies, "/v1/models"}
        assert refused("open-sesame") == {"/v1/responses", "/v1/messages", "/tokenize"}


@pytest.mark.parametrize(
    ("path", "prompt"),
    [("/v1/completions", {"prompt": "Once"}), ("/v1/chat/completions", {"messages": MESSAGES})],
)
def test_the_router_keeps_fields_that_it_does_not_know(pair, path, prompt):
    assert pair.call(path, **prompt, max_tokens=2, trace=True)["trace"]


def test_a_rolling_restart_fails_no_request(pair):
    with Clients(pair.url, next(iter(pair.servers))) as clients:
        for url, process in list(pair.servers.items()):
            wait_until_busy(url)
            process.terminate()
            assert process.wait(PATIENCE_S) == 0
            pair.start_server(url)
            wait_until_busy(url)
    assert not clients.failures
    print(f"measured: {len(clients.answered)} answers during the restart")


def test_the_clients_notice_a_server_that_is_killed(pair):
    url, process = next(iter(pair.servers.items()))
    with Clients(pair.url, url) as clients:
        assert eventually(lambda: metric(url, "vllm:num_requests_running") > 2, 30)
        process.kill()
    process.wait()
    pair.start_server(url)
    assert clients.failures
