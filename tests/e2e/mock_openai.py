"""A stand-in for a server of OpenAI's API on the loopback address, whose replies tests script."""

import asyncio
import contextlib
import json
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from server import PATIENCE_S

MODEL = "mock-model"
DONE = b"data: [DONE]\n\n"


@dataclass
class Crowd:
    """Waits until so many requests have been open at once."""

    size: int


class Hang:
    """Waits until the client closes the connection."""


class Cut:
    """Closes the connection in the middle of the body."""


# Bytes are sent, and a number is a pause in seconds.
Step = bytes | float | Crowd | Hang | Cut


@dataclass
class Reply:
    steps: Sequence[Step]
    status: int = 200


@dataclass
class Request:
    path: str
    headers: dict[str, str]
    body: Any
    arrival_s: float = field(default_factory=time.monotonic)


def event(**fields: Any) -> bytes:
    return f"data: {json.dumps(fields)}\n\n".encode()


def delta(**fields: Any) -> bytes:
    return event(choices=[{"index": 0, "delta": fields, "finish_reason": None}])


def finish(reason: str = "stop") -> bytes:
    return event(choices=[{"index": 0, "delta": {}, "finish_reason": reason}])


def usage(prompt: int, completion: int) -> bytes:
    return event(choices=[], usage={"prompt_tokens": prompt, "completion_tokens": completion})


def answer(text: str) -> Reply:
    return Reply([delta(role="assistant"), delta(content=text), finish(), DONE])


def refuse(status: int, message: str) -> Reply:
    return Reply([json.dumps({"error": {"message": message}}).encode()], status)


class MockOpenAI:
    """`script` answers each POST; the request is then the last of `requests`."""

    def __init__(self) -> None:
        self.url = ""
        self.script: Callable[[Request], Reply] = lambda _: answer(f"answer {len(self.requests)}")
        self.models = Reply([json.dumps({"data": [{"id": MODEL}, {"id": "other"}]}).encode()])
        self.requests: list[Request] = []
        self.open = self.most_open = self.hung_up = 0
        self._crowds: dict[int, asyncio.Event] = {}

    async def converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(EOFError, ConnectionError):
            while True:
                first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
                headers = {k.lower(): v for k, _, v in (line.partition(": ") for line in lines)}
                body = await reader.readexactly(int(headers.get("content-length", 0)))
                if first.startswith("GET"):
                    await self._send(self.models, reader, writer)
                    continue
                self.requests.append(Request(first.split()[1], headers, json.loads(body)))
                self.open += 1
                self.most_open = max(self.most_open, self.open)
                self._crowds.setdefault(self.open, asyncio.Event()).set()
                try:
                    await self._send(self.script(self.requests[-1]), reader, writer)
                finally:
                    self.open -= 1

    async def _send(
        self, reply: Reply, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        writer.write(b"HTTP/1.1 %d Mock\r\nTransfer-Encoding: chunked\r\n\r\n" % reply.status)
        for step in reply.steps:
            if isinstance(step, bytes):
                writer.write(b"%x\r\n%s\r\n" % (len(step), step))
            elif isinstance(step, Crowd):
                await self._crowds.setdefault(step.size, asyncio.Event()).wait()
            elif isinstance(step, Hang):
                await reader.read()
                self.hung_up += 1
                raise EOFError
            elif isinstance(step, Cut):
                raise EOFError
            else:
                await asyncio.sleep(step)
        writer.write(b"0\r\n\r\n")


@contextlib.contextmanager
def mock_openai() -> Iterator[MockOpenAI]:
    mock = MockOpenAI()
    is_up, is_over = threading.Event(), threading.Event()

    async def run() -> None:
        server = await asyncio.start_server(mock.converse, "127.0.0.1", 0, backlog=2048)
        mock.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        is_up.set()
        await asyncio.to_thread(is_over.wait)
        server.close()

    thread = threading.Thread(target=asyncio.run, args=(run(),), daemon=True)
    thread.start()
    assert is_up.wait(PATIENCE_S)
    try:
        yield mock
    finally:
        is_over.set()
        thread.join(PATIENCE_S)
