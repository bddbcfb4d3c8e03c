"""Sanitized runs are ten times slower, so they leave out the cases that take no new path."""

from collections.abc import Iterable
from typing import Any

import pytest


def sanitizing_only(kept: Iterable[str], cases: Iterable[str]) -> list[Any]:
    """All `cases` as test parameters, with those that are not `kept` marked as variants."""
    kept, cases = set(kept), list(cases)
    assert kept <= set(cases)
    return [
        case if case in kept else pytest.param(case, marks=pytest.mark.variant) for case in cases
    ]
