"""A stand-in for huggingface.co on the loopback address, with faults that tests plant."""

import contextlib
import hashlib
import json
import ssl
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

MODEL = "acme/tiny"
LISTING_PREFIX = "/api/models/"
RELATIVE_PREFIX = "/api/resolve-cache"


@dataclass
class Request:
    method: str
    name: str
    headers: dict[str, str]
    at_storage: bool


@dataclass
class Reply:
    status: int
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    stop_after: int | None = None  # So many bytes of the body are sent, then the connection ends.
    hold: threading.Event | None = None  # What the connection waits for before it ends.


Fault = Callable[[Reply], None]


def is_large(name: str) -> bool:
    return name.endswith((".safetensors", ".bin", ".gguf"))


def content_hash(name: str, content: bytes) -> str:
    if is_large(name):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class MockHub:
    """Redirects large files to a second server and small ones to a relative URL, as the hub does.

    As a `mirror`, it answers directly and gives no error codes.
    """

    def __init__(self) -> None:
        self.url = self.storage_url = ""
        self.commits: dict[str, dict[str, bytes]] = {}
        self.refs: dict[str, str] = {}
        self.requests: list[Request] = []
        self.mirror = False
        self.honours_ranges = True
        self.gate_token: str | None = None
        # By file name. Each fault changes one reply that carries the file's contents.
        self.faults: defaultdict[str, list[Fault]] = defaultdict(list)
        self.every_reply: Fault = lambda reply: None
        self.release = threading.Event()

    def publish(self, folder: Path, ref: str = "main") -> str:
        commit = hashlib.sha1(b"commit %d" % len(self.commits)).hexdigest()
        files = (path for path in folder.rglob("*") if path.is_file())
        self.commits[commit] = {str(path.relative_to(folder)): path.read_bytes() for path in files}
        self.refs[ref] = commit
        return commit

    @property
    def files(self) -> dict[str, bytes]:
        return self.commits[self.refs["main"]]

    def downloads(self, name: str) -> list[Request]:
        """The requests for a large file's contents."""
        return [r for r in self.requests if (r.method, r.name, r.at_storage) == ("GET", name, True)]

    def answer(self, request: Request, path: str) -> Reply:
        if path.startswith(LISTING_PREFIX):
            return self.listing(request, path)
        model, _, rest = path.removeprefix(RELATIVE_PREFIX)[1:].partition("/resolve/")
        revision = unquote(rest.partition("/")[0])
        commit = self.refs.get(revision, revision)
        if request.at_storage:
            return self.contents(request, self.commits[commit][request.name], {"ETag": '"opaque"'})
        if refusal := self.refusal(request, model, commit):
            return Reply(403 if refusal.status == 401 else 404) if self.mirror else refusal

        content = self.commits[commit][request.name]
        tag = f'"{content_hash(request.name, content)}"'
        if self.mirror or path.startswith(RELATIVE_PREFIX):
            return self.contents(request, content, {"X-Repo-Commit": commit, "ETag": f"W/{tag}"})
        headers = {"X-Repo-Commit": commit, "X-Linked-Etag": tag}
        pinned = f"/{model}/resolve/{commit}/{quote(request.name)}"
        if is_large(request.name):
            headers |= {"X-Linked-Size": str(len(content)), "Location": self.storage_url + pinned}
            return Reply(302, headers, b"Found.")
        return Reply(307, {**headers, "Location": RELATIVE_PREFIX + pinned}, b"Redirecting.")

    def listing(self, request: Request, path: str) -> Reply:
        model, _, revision = path.removeprefix(LISTING_PREFIX).partition("/revision/")
        commit = self.refs.get(unquote(revision), revision)
        if refusal := self.refusal(request, model, commit):
            return refusal
        siblings = [{"rfilename": name} for name in self.commits[commit]]
        return Reply(200, body=json.dumps({"sha": commit, "siblings": siblings}).encode())

    def refusal(self, request: Request, model: str, commit: str) -> Reply | None:
        if model != MODEL:
            return Reply(401, {"X-Error-Code": "RepoNotFound"})
        if self.gate_token and request.headers.get("authorization") != f"Bearer {self.gate_token}":
            return Reply(401, {"X-Error-Code": "GatedRepo"})
        if commit not in self.commits:
            return Reply(404, {"X-Error-Code": "RevisionNotFound"})
        if request.name and request.name not in self.commits[commit]:
            return Reply(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        return None

    def contents(self, request: Request, content: bytes, headers: dict[str, str]) -> Reply:
        reply = Reply(200, headers, content)
        if self.honours_ranges and "range" in request.headers:
            first = int(request.headers["range"].removeprefix("bytes=").removesuffix("-"))
            span = f"bytes {first}-{len(content) - 1}/{len(content)}"
            reply = Reply(206, {**headers, "Content-Range": span}, content[first:])
        if request.method == "GET" and self.faults[request.name]:
            self.faults[request.name].pop(0)(reply)
        return reply


@contextlib.contextmanager
def listening(hub: MockHub, tls: ssl.SSLContext | None, *, storage: bool) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            path = urlsplit(self.path).path  # A proxy is sent the whole URL.
            headers = {name.lower(): value for name, value in self.headers.items()}
            _revision, _, file = path.partition("/resolve/")[2].partition("/")
            request = Request(self.command, unquote(file), headers, storage)
            hub.requests.append(request)
            reply = hub.answer(request, path)
            hub.every_reply(reply)
            with contextlib.suppress(ConnectionError):
                self.send(reply)

        def do_HEAD(self) -> None:
            self.do_GET()

        def send(self, reply: Reply) -> None:
            self.send_response(reply.status)
            for name, value in {"Content-Length": str(len(reply.body)), **reply.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(reply.body[: reply.stop_after])
            if reply.hold:
                reply.hold.wait()

        def log_message(self, format: str, *args: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            hub.release.set()
            server.shutdown()


@contextlib.contextmanager
def mock_hub(tls: ssl.SSLContext | None = None) -> Iterator[MockHub]:
    hub = MockHub()
    with listening(hub, tls, storage=False) as url, listening(hub, tls, storage=True) as storage:
        hub.url, hub.storage_url = url, storage
        yield hub
