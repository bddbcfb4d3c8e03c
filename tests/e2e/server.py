"""Starts and stops the program that $TROUPE names, and talks to it as a client does."""

import contextlib
import json
import os
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import httpx

from processes import children_of

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("TROUPE", ROOT / "build/release/troupe")).resolve()

# Patience only ends a test that hangs; no test passes by being fast.
PATIENCE_S = 120
DOWNLOAD_PATIENCE_S = 900
SANITIZER_REPORT = re.compile(
    r"(Address|Leak|Thread|UndefinedBehavior)Sanitizer|runtime error:|CUDA emulator:"
)

Argument = str | int | Path
# Laid over the tests' own environment; None removes a variable.
Environment = Mapping[str, str | None]

# For tests that count steps or rows.
NO_DRAFTS = ("--speculative-config", '{"method": "none"}')

# For tests of what happens without a worker that can be replaced.
ONE_PROCESS = ("--distributed-executor-backend", "uni")

# Each client would otherwise load all certificates, which takes longer than a server's start.
TLS = httpx.create_ssl_context(trust_env=False)
POLLER = httpx.Client(
    timeout=PATIENCE_S, trust_env=False, verify=TLS, headers={"Connection": "close"}
)
PORT_HOLDERS: list[socket.socket] = []


class Server:
    """A running `troupe serve`."""

    def __init__(self, process: subprocess.Popen[bytes], port: int, log_path: Path) -> None:
        self.process = process
        self.port = port
        self.url = f"http://127.0.0.1:{port}"
        self.http = httpx.Client(base_url=self.url, timeout=PATIENCE_S, trust_env=False, verify=TLS)
        self.model = ""
        self._log_path = log_path

    def log(self) -> str:
        """What it has written to stdout and stderr so far."""
        return self._log_path.read_text(errors="replace")

    def workers(self) -> list[int]:
        """The ids of its child processes."""
        return children_of(self.process.pid)

    def post(self, path: str, **body: Any) -> httpx.Response:
        return self.http.post(path, json={"model": self.model, **body})

    def call(self, path: str, **body: Any) -> Any:
        """The reply to a request that has to succeed."""
        reply = self.post(path, **body)
        assert reply.status_code == 200, f"{path}: {reply.status_code} {reply.text[:500]}"
        return reply.json()

    def complete(self, prompt: Any, **fields: Any) -> Any:
        """A completion, greedy unless `fields` say otherwise."""
        return self.call("/v1/completions", **{"prompt": prompt, "temperature": 0, **fields})

    @contextlib.contextmanager
    def stream(self, request_id: str | None = None, **body: Any) -> Iterator[Iterator[Any]]:
        """The chunks of a streamed completion. Leaving the block closes the connection."""
        request = {"model": self.model, "stream": True, "temperature": 0, **body}
        headers = {"X-Request-Id": request_id} if request_id else {}
        with self.http.stream("POST", "/v1/completions", json=request, headers=headers) as reply:
            assert reply.status_code == 200, reply.read()
            yield chunks_in(reply.iter_bytes())

    def metric(self, name: str) -> float:
        """A metric, summed over its labels."""
        pattern = rf"^{re.escape(name)}(?:\{{.*\}})? (\S+)$"
        values = re.findall(pattern, self.http.get("/metrics").text, re.MULTILINE)
        assert values, f"/metrics has no {name}"
        return sum(float(value) for value in values)

    def is_idle(self) -> bool:
        gauges = ["num_requests_running", "num_requests_waiting", "kv_cache_usage_perc"]
        return not any(self.metric(f"vllm:{gauge}") for gauge in gauges)

    def is_healthy(self) -> bool:
        try:
            return POLLER.get(f"{self.url}/health").status_code == 200
        except httpx.TransportError:
            return False


def chunks_in(pieces: Iterable[bytes]) -> Iterator[Any]:
    """Reads server-sent events. httpx's iter_lines would also split at Unicode's separators."""
    rest = b""
    for piece in pieces:
        *lines, rest = (rest + piece).split(b"\n")
        yield from (json.loads(line[6:]) for line in lines if line.startswith(b"data: {"))


def eventually(holds: Callable[[], object], patience_s: float = PATIENCE_S) -> bool:
    deadline = time.monotonic() + patience_s
    while time.monotonic() < deadline:
        if holds():
            return True
        time.sleep(0.01)
    return False


def free_port() -> int:
    """A port that refuses connections until the caller's server takes it, with SO_REUSEADDR.

    It stays bound, so that the system gives it to no test that runs beside this one.
    """
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    PORT_HOLDERS.append(holder)
    if len(PORT_HOLDERS) > 64:
        PORT_HOLDERS.pop(0).close()
    return int(holder.getsockname()[1])


def environment(changes: Environment | None) -> dict[str, str]:
    merged = {**os.environ, **(changes or {})}
    # UBSan's findings are SIGILL, for which a worker would be replaced without a report.
    merged["ASAN_OPTIONS"] = f"{merged.get('ASAN_OPTIONS') or ''}:handle_sigill=1"
    return {name: value for name, value in merged.items() if value is not None}


def command(model: Argument, flags: tuple[Argument, ...], port: int) -> list[str]:
    port_flag = () if "--port" in flags else ("--port", port)
    # Of two --device flags the last counts. Words before the first flag are further models.
    return [str(word) for word in (PROGRAM, "serve", model, "--device", "cpu", *flags, *port_flag)]


@contextlib.contextmanager
def serve(
    model: Argument, *flags: Argument, env: Environment | None = None, port: int | None = None
) -> Iterator[Server]:
    """Serves `model`, by default on a free port. Afterwards SIGTERM has to end it cleanly."""
    port = port or free_port()
    with tempfile.NamedTemporaryFile(suffix=".log") as log:
        words = command(model, flags, port)
        process = subprocess.Popen(words, stdout=log, stderr=log, env=environment(env))
        server = Server(process, port, Path(log.name))
        try:
            wait_until_ready(server, flags)
            yield server
            stop(server)
        except BaseException:
            print(f"{' '.join(words)} wrote:\n{server.log()[-8000:]}")
            raise
        finally:
            server.http.close()
            process.kill()
            process.wait()


def wait_until_ready(server: Server, flags: tuple[Argument, ...]) -> None:
    process = server.process
    eventually(lambda: process.poll() is not None or server.is_healthy(), DOWNLOAD_PATIENCE_S)
    assert server.is_healthy(), f"the server did not start: {server.log()[-1000:]}"
    if "--api-key" in flags:
        server.http.headers["Authorization"] = f"Bearer {flags[flags.index('--api-key') + 1]}"
    server.model = server.http.get("/v1/models").json()["data"][0]["id"]


def stop(server: Server) -> None:
    server.process.terminate()
    status = server.process.wait(PATIENCE_S)
    assert not SANITIZER_REPORT.search(server.log()), "a sanitizer reported an error"
    assert status == 0, f"the server exited with {status}"


def refusal(model: Argument, *flags: Argument, env: Environment | None = None) -> str:
    """All that the program writes to stderr when it refuses to start, as it has to."""
    result = subprocess.run(
        command(model, flags, free_port()),
        env=environment(env),
        capture_output=True,
        timeout=PATIENCE_S,
        check=False,
    )
    message = result.stderr.decode(errors="replace").strip()
    assert not SANITIZER_REPORT.search(message), message
    assert result.returncode > 0, f"exit status {result.returncode}: {message}"
    return message
