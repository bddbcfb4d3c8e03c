"""Reads /metrics and the Grafana dashboard, and gives every metric of a server a value."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from server import ROOT, Server

DASHBOARD = ROOT / "deploy/grafana/troupe.json"
SAMPLE = re.compile(r"^([\w:]+)(?:\{(.*)\})? (\S+)$", re.MULTILINE)
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')
# Each draft is as long as it may be, however slow the machine.
EAGER_DRAFTS = ("--speculative-config", '{"method": "ngram", "adaptive": false}')
ONLY_A = {str(ord("a")): 100}


class Sample(NamedTuple):
    name: str
    labels: dict[str, str]
    value: float


def scrape(server: Server, name: str | None = None) -> list[Sample]:
    found = SAMPLE.findall(server.http.get("/metrics").text)
    samples = [Sample(each, dict(LABEL.findall(text)), float(value)) for each, text, value in found]
    return [sample for sample in samples if name in (None, sample.name)]


def exercise(server: Server) -> None:
    """Some series appear only with their first event: a failure, a right guess, an HTTP call."""
    for _ in range(2):
        server.complete("a" * 40, max_tokens=20, logit_bias=ONLY_A)
    assert server.post("/v1/completions", prompt="a" * 5000).status_code == 400


def panel_queries() -> Iterator[str]:
    for panel in json.loads(DASHBOARD.read_text())["panels"]:
        yield from (target["expr"] for target in panel.get("targets", []))
