"""Clients that chat without a pause and never try again, so that they notice every failure."""

import itertools
import re
import threading
from collections.abc import Mapping
from typing import Any

import httpx

from programs import MODEL
from server import PATIENCE_S, POLLER, chunks_in, eventually

TOPICS = ["rivers", "bread", "chess", "owls", "trains", "glass"]


def metric(url: str, name: str) -> float:
    pattern = rf"^{re.escape(name)}(?:\{{.*\}})? (\S+)$"
    return sum(map(float, re.findall(pattern, POLLER.get(f"{url}/metrics").text, re.MULTILINE)))


def wait_until_busy(*urls: str) -> None:
    """Any one of the servers will do."""
    running = "vllm:num_requests_running"
    assert eventually(lambda: any(metric(url, running) for url in urls), 30), f"{urls} are idle"


class Clients:
    """One for each topic. An answer has to be the one that the first server gave before."""

    def __init__(
        self, url: str, first_server: str, headers: Mapping[str, str] | None = None
    ) -> None:
        self.http = httpx.Client(headers=headers, timeout=PATIENCE_S, trust_env=False)
        self.url = url
        self.expected = {topic: self.chat(first_server, topic, False) for topic in TOPICS}
        self.answered: list[str] = []
        self.failures: list[str] = []
        self.done = threading.Event()
        self.threads = [threading.Thread(target=self.keep_asking, args=[one]) for one in TOPICS]

    def __enter__(self) -> "Clients":
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.done.set()
        for thread in self.threads:
            thread.join()
        self.http.close()

    def chat(self, url: str, topic: str, stream: bool) -> Any:
        messages = [{"role": "user", "content": f"Write an essay about {topic}."}]
        body = {"model": MODEL, "messages": messages, "max_tokens": 24, "temperature": 0}
        reply = self.http.post(f"{url}/v1/chat/completions", json=body | {"stream": stream})
        assert reply.status_code == 200, f"{reply.status_code} {reply.text}"
        if not stream:
            return reply.json()["choices"][0]["message"]["content"]
        choices = [chunk["choices"][0] for chunk in chunks_in([reply.content])]
        assert choices[-1]["finish_reason"] == "length"
        return "".join(choice["delta"].get("content") or "" for choice in choices)

    def keep_asking(self, topic: str) -> None:
        for stream in itertools.cycle([True, True, False]):
            if self.done.is_set():
                return
            try:
                answer = self.chat(self.url, topic, stream)
                assert answer == self.expected[topic], answer
                self.answered.append(topic)
            except Exception as failure:
                self.failures.append(repr(failure))
