"""Images are fetched only from the hosts that the operator allows."""

import http.client
import json
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest

from server import PATIENCE_S, refusal, serve
from stalls import runs
from vision_models import data_url, image_bytes, write_qwen

PICTURE = image_bytes("plain.png")
NO_PROXY = {"no_proxy": "*", "NO_PROXY": "*"}


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.visits.append(self.headers["Host"])
        bodies = {"/picture": PICTURE, "/large": PICTURE + bytes(20 << 20)}
        target = self.path if self.path == "/loop" else unquote(self.path.partition("/to/")[2])
        self.send_response(302 if target else 200 if self.path in bodies else 404)
        if target:
            self.send_header("Location", target)
        self.end_headers()
        try:
            self.wfile.write(bodies.get(self.path, b""))
        except ConnectionError:
            self.close_connection = True

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as running:
        running.visits = []
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        yield running
        running.shutdown()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The site has two names, of which one is allowed."""
    flags = ("--allowed-media-domains", "127.0.0.1", "*.localhost")
    with serve(write_qwen(tmp_path_factory.mktemp("qwen")), *flags, env=NO_PROXY) as running:
        yield running


def ask(server, url):
    messages = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]
    fields = {"max_tokens": 2, "temperature": 0, "logprobs": True}
    return server.post("/v1/chat/completions", messages=messages, **fields).json()


@pytest.mark.parametrize("path", ["/picture", "/to//picture"])
def test_a_fetched_image_gives_the_answer_of_one_that_was_sent(server, site, path):
    fetched = ask(server, f"http://127.0.0.1:{site.server_port}{path}")
    assert fetched["choices"] == ask(server, data_url(PICTURE))["choices"]


@pytest.mark.parametrize(
    ("url", "words"),
    [
        (
            "http://localhost:PORT/picture",
            "'localhost', which the server's --allowed-media-domains",
        ),
        ("http://127.0.0.1:PORT/to/http://localhost:PORT/picture", "'localhost'"),
        ("http://127.0.0.1:secret@localhost:PORT/picture", "'localhost'"),
        ("http://127.0.0.1:PORT/to/ftp://127.0.0.1:PORT/picture", "http: or https:"),
        ("http://127.0.0.1:PORT/loop", "more than 5 redirects"),
        ("http://127.0.0.1:PORT/missing?secret", "it answers 404"),
        ("http://127.0.0.1:PORT/large", "more than the 20"),
    ],
)
def test_a_url_is_refused_with_the_cause(server, site, url, words):
    message = ask(server, url.replace("PORT", str(site.server_port)))["error"]["message"]
    assert words in message and "secret" not in message
    assert all(host.startswith("127.0.0.1:") for host in site.visits)


def seconds_of_a_fetch_whose_client_leaves(server):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(PATIENCE_S)
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/picture"
        content = [{"type": "image_url", "image_url": {"url": url}}]
        client = http.client.HTTPConnection("127.0.0.1", server.port)
        body = {"messages": [{"role": "user", "content": content}]}
        began = time.monotonic()
        client.request("POST", "/tokenize", json.dumps(body))
        fetch, _ = silent.accept()
        fetch.settimeout(PATIENCE_S)
        with fetch, fetch.makefile("rb") as received:
            assert received.readline().startswith(b"GET /picture")
            client.close()
            assert received.read().endswith(b"\r\n\r\n")
        return time.monotonic() - began


def test_a_client_that_leaves_ends_the_fetch_for_its_count_of_tokens(server):
    # By itself, the fetch would give up after 10 s.
    assert any(each < 7 for each in runs(lambda: seconds_of_a_fetch_whose_client_leaves(server)))


@pytest.mark.variant
def test_by_default_nothing_is_fetched(site, tmp_path):
    visits = len(site.visits)
    with serve(write_qwen(tmp_path), env=NO_PROXY) as closed:
        reply = ask(closed, f"http://127.0.0.1:{site.server_port}/picture")
    assert "--allowed-media-domains" in reply["error"]["message"]
    assert len(site.visits) == visits


@pytest.mark.parametrize("entry", ["a.test,b.test", "http://a.test", "a.test:80", "*", "*."])
def test_a_domain_that_no_host_could_match_is_refused_at_the_start(entry, tiny_folder):
    assert f"has '{entry}'" in refusal(tiny_folder, "--allowed-media-domains", entry)
