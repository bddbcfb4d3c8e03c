"""Runs a server of OpenAI's API as a child process, and talks to it."""

import contextlib
import http.client
import json
import socket
import subprocess
import tempfile
import time
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Long enough for a slow server to read a long prompt, and for a first start to download a model.
PATIENCE_S = 1800
POLL_S = 0.003

Command = Sequence[str | Path]


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    port: int
    started: float  # On the clock of time.perf_counter, as all times here.

    @contextlib.contextmanager
    def request(self, path: str, body: Any = None) -> Iterator[http.client.HTTPResponse]:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_S)
        with contextlib.closing(connection):
            if body is None:
                connection.request("GET", path)
            else:
                headers = {"Content-Type": "application/json"}
                connection.request("POST", path, json.dumps(body).encode(), headers)
            yield connection.getresponse()

    def get(self, path: str) -> str:
        with self.request(path) as reply:
            return reply.read().decode()

    def call(self, path: str, **fields: Any) -> Any:
        with self.request(path, fields) as reply:
            body = json.loads(reply.read())
        if reply.status != 200:
            raise SystemExit(f"{self.process.args!r} answered {body}")
        return body

    def is_ready(self) -> bool:
        try:
            with self.request("/health") as reply:
                return reply.status == 200
        except ConnectionError:
            return False

    def stream(self, path: str, **fields: Any) -> Generator[tuple[float, Any], None, None]:
        """The chunks of a greedy reply, each with its time of arrival."""
        body = {"model": "bench", "stream": True, "temperature": 0, **fields}
        with self.request(path, body) as reply:
            if reply.status != 200:
                raise SystemExit(f"{self.process.args!r} answered {reply.read()!r}")
            for line in reply:
                if line.startswith(b"data: {"):
                    yield time.perf_counter(), json.loads(line.removeprefix(b"data: "))

    def stop(self) -> None:
        """Lets it finish what it has to write."""
        self.process.terminate()
        if status := self.process.wait(PATIENCE_S):
            raise SystemExit(f"{self.process.args!r} exited with {status} on SIGTERM")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextlib.contextmanager
def running(command: Command) -> Iterator[Server]:
    """Starts a server, which has to name its model "bench", and waits until it is ready."""
    port = free_port()
    with tempfile.TemporaryFile() as log:
        started = time.perf_counter()
        process = subprocess.Popen([*command, "--port", str(port)], stdout=log, stderr=log)
        try:
            server = Server(process, port, started)
            while not server.is_ready():
                if process.poll() is not None or time.perf_counter() - started > PATIENCE_S:
                    log.seek(0)
                    reason = log.read().decode(errors="replace")[-2000:]
                    raise SystemExit(f"{command[0]} did not start:\n{reason}")
                time.sleep(POLL_S)
            yield server
        finally:
            process.kill()
            process.wait()
