import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

pytest.register_assert_rewrite("server", "asking", "accuracy")

from backends import BACKENDS, Backend  # noqa: E402
from gpus import GPUS  # noqa: E402
from mock_hub import MockHub, mock_hub  # noqa: E402
from mock_openai import MockOpenAI, mock_openai  # noqa: E402
from server import Environment, Server, free_port, serve  # noqa: E402
from tiny_model import TinyModel  # noqa: E402


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A tiny Llama, which tests share and so must not change."""
    return TinyModel().write(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module")
def tiny(tiny_folder: Path) -> Iterator[Server]:
    """The tiny Llama, served with default flags."""
    with serve(tiny_folder) as server:
        yield server


@pytest.fixture(scope="session", params=BACKENDS)
def backend(request: pytest.FixtureRequest) -> Backend:
    chosen: Backend = request.param
    return chosen


@pytest.fixture(scope="module", params=GPUS)
def gpu(request: pytest.FixtureRequest) -> Environment:
    chosen: Environment = request.param
    return chosen


@pytest.fixture(scope="module")
def tiny_on_backend(backend: Backend, tiny_folder: Path) -> Iterator[Server]:
    with backend.serve(tiny_folder) as server:
        yield server


@pytest.fixture
def store(tmp_path: Path) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """A store of its own for the test, and its URL."""
    if not shutil.which("redis-server"):
        pytest.skip("this machine has no redis-server")
    port = str(free_port())
    flags = ["--bind", "127.0.0.1", "--port", port, "--dir", str(tmp_path), "--save", ""]
    with subprocess.Popen(["redis-server", *flags], stdout=subprocess.PIPE) as process:
        assert any(b"Ready to accept" in line for line in process.stdout or ())
        yield f"redis://127.0.0.1:{port}", process
        process.kill()


@pytest.fixture
def hub(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[MockHub]:
    """A hub with the tiny model, and an environment that knows only it and an empty cache."""
    for name in list(os.environ):
        if name.startswith(("HF_", "HUGGING", "TRANSFORMERS_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with mock_hub() as running:
        running.publish(TinyModel(generation_config={"top_k": 5}).write(tmp_path / "published"))
        monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("HF_ENDPOINT", running.url)
        yield running


@pytest.fixture
def mock() -> Iterator[MockOpenAI]:
    with mock_openai() as running:
        yield running


@pytest.fixture
def report(request: pytest.FixtureRequest) -> Callable[[str], None]:
    """Adds a line to the measurements that are printed after the run."""
    # A test's properties are what reaches the summary from another process.
    return lambda line: request.node.user_properties.append(("measurement", line))


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    results = [*terminalreporter.getreports("passed"), *terminalreporter.getreports("failed")]
    if lines := [line for result in results for _, line in result.user_properties]:
        terminalreporter.section("measurements")
        for line in lines:
            terminalreporter.line(line)
