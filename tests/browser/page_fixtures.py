"""Not a conftest.py, since mypy takes only one module of a name."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest
from chromium import chromium
from playwright.sync_api import Browser, expect
from visit import Visit

from server import NO_DRAFTS, Server, serve
from tiny_model import TinyModel

expect.set_options(timeout=20_000)


@pytest.fixture(scope="session")
def browser() -> Iterator[Browser]:
    with chromium() as running:
        yield running


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return TinyModel(context=65536).write(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def tiny(tiny_folder: Path) -> Iterator[Server]:
    # Slow, so that an endless answer lasts.
    flags = ("--served-model-name", "tiny", "alias", "--threads", 1, *NO_DRAFTS)
    with serve(tiny_folder, *flags) as server:
        yield server


@pytest.fixture
def visit(browser: Browser) -> Iterator[Callable[..., Visit]]:
    """Opens a URL, with options for Playwright's context. No visit may stray or throw."""
    visits: list[Visit] = []

    def open_page(url: str, **options: Any) -> Visit:
        visits.append(Visit(browser.new_context(**options), url))
        return visits[-1]

    yield open_page
    for each in visits:
        each.page.context.close()
    assert not [fault for each in visits for fault in each.faults]
