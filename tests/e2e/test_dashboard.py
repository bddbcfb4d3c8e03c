"""The Grafana dashboard and the web page read only what the server exposes.

tests/prometheus/run puts the dashboard's queries to a real Prometheus.
"""

import json
import re

import pytest

from exposition import DASHBOARD, exercise, panel_queries, scrape
from server import ROOT

ADDED_BY_PROMETHEUS = {"job", "instance"}
WORDS = {"sum", "max", "count", "by", "rate", "increase", "histogram_quantile"}


@pytest.fixture(scope="module")
def labels_by_metric(tiny):
    exercise(tiny)
    return {sample.name: {*sample.labels, *ADDED_BY_PROMETHEUS} for sample in scrape(tiny)}


def unknown_in(query, labels_by_metric):
    """Any name that is not a function of PromQL has to be a metric, and any label one of its."""
    bare = re.sub(r"\{.*?\}|\[.*?\]|by \(.*?\)", "", query)
    metrics = set(re.findall(r"[a-z_][\w:]*", bare)) - WORDS
    grouped = re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", query)))
    labels = {*re.findall(r"(\w+)=~", query), *grouped}
    assert metrics
    missing = metrics - labels_by_metric.keys()
    return missing or {label for name in metrics for label in labels - labels_by_metric[name]}


def test_every_panel_queries_exposed_metrics_by_their_labels(labels_by_metric):
    unknown = {query: unknown_in(query, labels_by_metric) for query in panel_queries()}
    assert unknown and not {query: names for query, names in unknown.items() if names}


def test_every_variable_lists_an_exposed_label(labels_by_metric):
    _datasource, *variables = json.loads(DASHBOARD.read_text())["templating"]["list"]
    for variable in variables:
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        assert not unknown_in(f"count by ({label}) ({selector})", labels_by_metric)
    used = set(re.findall(r"\$(\w+)", " ".join(panel_queries()))) - {"__rate_interval"}
    assert used == {variable["name"] for variable in variables}


def test_the_check_finds_a_wrong_metric_or_label(labels_by_metric):
    assert unknown_in("sum(rate(vllm:nothing[1m]))", labels_by_metric) == {"vllm:nothing"}
    assert unknown_in('troupe:build_info{rank=~"0"}', labels_by_metric) == {"rank"}
    assert unknown_in("sum by (le) (vllm:num_requests_running)", labels_by_metric) == {"le"}


def test_the_page_plots_exposed_metrics(labels_by_metric):
    read = re.findall(r'"(?:vllm:)?(\w+_\w+)"', (ROOT / "web/samples.js").read_text())
    names = {f"vllm:{name}_sum" if name.endswith("seconds") else f"vllm:{name}" for name in read}
    assert len(names) >= 8 and names <= labels_by_metric.keys()
