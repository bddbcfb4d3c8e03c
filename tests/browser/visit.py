"""A user at the page. The tiny model says only noise, so a constraint gives it its lines."""

import json
from typing import Any

from playwright.sync_api import BrowserContext, ConsoleMessage, Locator, Request, Route, expect

from tiny_model import EOS

CHAT = "**/v1/chat/completions"


def saying(text: str) -> dict[str, Any]:
    return {"structured_outputs": {"choice": [text]}, "logit_bias": {str(EOS): 100}}


class Visit:
    def __init__(self, context: BrowserContext, url: str) -> None:
        self.url = url
        self.page = context.new_page()
        self.faults: list[str] = []
        self.requests: list[Any] = []  # The bodies of chats, as the page wrote them.
        self.added: dict[str, Any] = saying("Hello.")  # To each of them, on its way.
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        self.page.on("console", self._hear)
        self.page.on("request", self._see)
        self.page.route(CHAT, self._pass_on)
        self.page.goto(url)

    @property
    def answer(self) -> Locator:
        return self.page.locator(".answer").last

    def button(self, name: str) -> Locator:
        return self.page.get_by_role("button", name=name, exact=True)

    def send(self, text: str) -> None:
        self.page.get_by_label("Message", exact=True).fill(text)
        self.button("Send").click()

    def ask(self, text: str) -> Locator:
        """Gives the answer once it has ended."""
        earlier = self.page.locator(".speed").count()
        self.send(text)
        expect(self.page.locator(".speed")).to_have_count(earlier + 1)
        return self.answer

    def _pass_on(self, route: Route) -> None:
        self.requests.append(route.request.post_data_json)
        route.continue_(post_data=json.dumps(self.requests[-1] | self.added))

    def _hear(self, message: ConsoleMessage) -> None:
        # The browser logs each refusal by the server too. A breach of the policy reads otherwise.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.faults.append(message.text)

    def _see(self, request: Request) -> None:
        if not request.url.startswith((self.url, "data:")):
            self.faults.append(f"a request to {request.url}")
