"""The plots, the page under a proxy's prefix, and its looks, which go to build/screenshots."""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect
from visit import saying

from server import NO_DRAFTS, ROOT, serve

pytest_plugins = ["page_fixtures"]

PHONE = {"viewport": {"width": 375, "height": 720}, "has_touch": True, "is_mobile": True}
SCREENS = {"desk": {"viewport": {"width": 1280, "height": 800}}, "phone": PHONE}
SAMPLER = """## Three rivers

The **Nile** flows *north*; see [the map](https://a.example/) or call `length("Nile")`.

| river | continent | km |
| --- | --- | --: |
| Nile | Africa | 6,650 |
| Amazon | South America | 6,400 |

1. Sources
   - Lake Victoria
2. Mouths

> No one steps in the same river twice.

```python
def longest(rivers):
    return max(rivers, key=lambda river: river.kilometres_from_the_source)
```"""
SAMPLE = """async ([earlier, later]) => {
  const { parseMetrics, sampleBetween } = await import("./web/samples.js");
  return sampleBetween(parseMetrics(earlier), parseMetrics(later), 2);
}"""


def figures(user, title):
    return user.page.get_by_role("region", name=title).locator("dd")


def test_the_plots_follow_the_server(visit, tiny_folder):
    flags = ("--max-num-seqs", 2, "--kv-cache-memory-bytes", "8M", "--threads", 1, *NO_DRAFTS)
    with serve(tiny_folder, *flags) as server:
        user = visit(server.url)
        expect(figures(user, "Queue")).to_have_text(["0", "0"])
        expect(figures(user, "Latency")).to_have_text(["–", "–"])
        # Of five choices that cannot end, two have a slot.
        with server.stream(prompt="a", max_tokens=9000, ignore_eos=True, n=5):
            expect(figures(user, "Queue")).to_have_text(["2", "3"])
            expect(figures(user, "Cache").first).to_have_text(re.compile(r"^[1-9][\d.]*%"))
            expect(figures(user, "Latency")).to_have_text([re.compile(r"\d m?s")] * 2)
        line = user.page.get_by_role("region", name="Throughput").locator("g.first .line")
        assert line.bounding_box()["height"] > 10
    expect(user.page.locator("#link-state")).to_have_text("Cannot be reached")


def test_a_sample_covers_all_models_and_skips_a_restart(visit, tiny):
    def scrape(tokens, seconds):
        series = {
            "generation_tokens_total": (tokens, tokens),
            "inter_token_latency_seconds_sum": (seconds, 0),
            "inter_token_latency_seconds_count": (tokens, 0),
            "kv_cache_usage_perc": (0.25, 0.5),
        }
        return "".join(
            f'# TYPE vllm:{name}\nvllm:{name}{{model_name="a}} {model}"}} {value}\n'
            for name, values in series.items()
            for model, value in enumerate(values)
        )

    page = visit(tiny.url).page
    sample = page.evaluate(SAMPLE, [scrape(10, 1), scrape(30, 6)])
    assert (sample["output"], sample["nextToken"], sample["used"]) == (20, 0.25, 0.5)
    assert str(page.evaluate(SAMPLE, [scrape(30, 6), scrape(10, 1)])["output"]) == "nan"


def test_the_page_works_under_a_prefix(visit, tiny):
    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            reply = tiny.http.request(self.command, self.path.removeprefix("/llm"), content=body)
            self.send_response(reply.status_code)
            self.send_header("Content-Type", reply.headers["Content-Type"])
            self.end_headers()
            self.wfile.write(reply.content)

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        user = visit(f"http://127.0.0.1:{proxy.server_port}/llm/")
        expect(user.ask("Hi")).to_contain_text("Hello.")
        expect(user.page.locator("#link-state")).to_have_text("Live")
        proxy.shutdown()


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("screen", SCREENS)
def test_everything_fits_the_screen(visit, tiny, screen, scheme):
    user = visit(tiny.url, color_scheme=scheme, **SCREENS[screen])

    def look(name):
        user.page.screenshot(path=ROOT / f"build/screenshots/{screen}-{scheme}-{name}.png")
        for selector in ("html", "#scroller", "#monitor", "#settings"):
            box = user.page.locator(selector)
            assert box.evaluate("(box) => box.scrollWidth <= box.clientWidth"), selector

    expect(user.page.get_by_role("button", name="Explain")).to_be_visible()
    look("welcome")
    user.added = saying(SAMPLER)
    user.ask("Tell me about some rivers.")
    expect(user.button("Retry")).to_be_in_viewport()
    look("answer")
    user.button("Settings").click()
    look("settings")
    user.button("Cancel").click()
    user.button("Plots").click()
    expect(user.page.locator("#monitor")).to_be_visible(visible=screen == "phone")
    expect(user.page.get_by_label("Message")).to_be_visible(visible=screen == "desk")
    look("plots")
