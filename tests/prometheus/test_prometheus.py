"""promtool reads /metrics, and Prometheus scrapes it and answers the dashboard's queries."""

import json
import math
import re
import subprocess

import httpx
import pytest

from exposition import EAGER_DRAFTS, exercise, panel_queries
from server import POLLER, eventually, free_port, serve
from tiny_model import TinyModel

VARIABLES = {"$__rate_interval": "1m", "$job": "troupe", "$instance": ".+", "$model": ".+"}
# vLLM's names draw these remarks, and its dashboards and routers need those names.
REMARKS_ON_NAMES = re.compile(
    r"(vllm|troupe):\w+ metric names should not contain ':'"
    r'|vllm:iteration_tokens_total non-counter metrics should not have "_total" suffix'
)
LINT_ONLY = 3


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = TinyModel().write(tmp_path_factory.mktemp("tiny"))
    flags = ("--served-model-name", 'a "tiny" \\ model', "--data-parallel-size", 2, *EAGER_DRAFTS)
    with serve(folder, *flags, "--lora-dir", folder) as running:
        exercise(running)
        yield running


@pytest.fixture(scope="module")
def queries():
    pattern = "|".join(map(re.escape, VARIABLES))
    return [re.sub(pattern, lambda found: VARIABLES[found[0]], each) for each in panel_queries()]


@pytest.fixture
def ask_prometheus(server, tmp_path):
    targets = [{"targets": [f"127.0.0.1:{server.port}"]}]
    job = {"job_name": "troupe", "scrape_interval": "500ms", "static_configs": targets}
    (tmp_path / "config.yml").write_text(json.dumps({"scrape_configs": [job]}))
    address = f"127.0.0.1:{free_port()}"
    command = ["prometheus", "--config.file=config.yml", f"--web.listen-address={address}"]

    def ask(query):
        try:
            reply = POLLER.get(f"http://{address}/api/v1/query", params={"query": query})
        except httpx.TransportError:
            return []
        series = reply.json()["data"]["result"] if reply.status_code == 200 else []
        return [float(each["value"][1]) for each in series]

    with subprocess.Popen([*command, "--storage.tsdb.path=data"], cwd=tmp_path) as process:
        try:
            yield ask
        finally:
            process.terminate()


def promtool(*arguments, given=None):
    command = ["promtool", "check", *arguments]
    return subprocess.run(command, input=given, capture_output=True, text=True, check=False)


def test_promtool_finds_no_fault_but_in_vllm_s_way_of_naming(server):
    text = server.http.get("/metrics").text
    result = promtool("metrics", given=text)
    remarks = result.stderr.splitlines()
    assert result.returncode in (0, LINT_ONLY)
    assert not [remark for remark in remarks if not REMARKS_ON_NAMES.fullmatch(remark)]

    renamed = re.sub(r"\b(vllm|troupe):", r"\1_", text)
    result = promtool("metrics", given=renamed.replace("iteration_tokens_total", "step_tokens"))
    assert (result.returncode, result.stderr) == (0, "")


def test_promtool_accepts_every_query(queries, tmp_path):
    rules = [{"record": f"panel{index}", "expr": query} for index, query in enumerate(queries)]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    result = promtool("rules", tmp_path / "rules.yml")
    assert result.returncode == 0 and f"{len(queries)} rules found" in result.stdout, result.stderr


def test_every_query_gives_numbers(server, ask_prometheus, queries):
    assert eventually(lambda: ask_prometheus("up") == [1])
    exercise(server)
    assert eventually(lambda: sum(ask_prometheus("vllm:generation_tokens_total")) == 80)
    answers = {query: ask_prometheus(query) for query in queries}
    assert not [q for q, values in answers.items() if not values or any(map(math.isnan, values))]
