"""screenshot.py FILE: pictures a real model's answer on the page, after other clients' load."""

import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from chromium import chromium
from playwright.sync_api import expect

from server import Server, serve

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "Write a Python function that checks whether a number is prime."
TOPICS = ["rivers", "the moon", "bread", "trains", "owls", "chess", "glaciers", "violins"]
LOAD_S = 54


def keep_busy(server: Server, client: int) -> None:
    """Clients come and go, so that the plots have a shape."""
    draw = random.Random(client)
    end = time.monotonic() + LOAD_S - 3 * client
    time.sleep(4 * client)
    while time.monotonic() < end:
        messages = [{"role": "user", "content": f"Tell me about {draw.choice(TOPICS)}."}]
        server.call("/v1/chat/completions", messages=messages, max_tokens=draw.randint(30, 120))


def main(file: str) -> None:
    flags = ("--max-num-seqs", 4, "--max-model-len", 1024, "--kv-cache-memory-bytes", "24M")
    with serve(MODEL, *flags) as server, chromium() as browser:
        page = browser.new_page(viewport={"width": 1240, "height": 760}, device_scale_factor=1.5)
        page.goto(server.url)
        page.get_by_role("button", name="Settings").click()
        page.get_by_label("Temperature").fill("0")
        page.get_by_role("button", name="Save").click()
        with ThreadPoolExecutor(7) as pool:
            list(pool.map(lambda client: keep_busy(server, client), range(7)))
        page.get_by_label("Message").fill(QUESTION)
        page.keyboard.press("Enter")
        expect(page.locator(".speed")).to_be_visible(timeout=60_000)
        page.screenshot(path=file)


if __name__ == "__main__":
    main(sys.argv[1])
