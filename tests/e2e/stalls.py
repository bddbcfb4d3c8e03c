"""For what goes by the clock, on a machine that may hold any process up for seconds."""

from collections.abc import Callable, Iterator
from typing import TypeVar

Result = TypeVar("Result")

MOST_RUNS = 8


def runs(measure: Callable[[], Result]) -> Iterator[Result]:
    """The results of several runs, each made only when it is asked for.

    A stall spoils a measured time, and makes a tier give up its load, so one good run is enough.
    What has to hold in spite of a stall is asserted within `measure`, and so in every run.
    """
    for number in range(1, MOST_RUNS + 1):
        result = measure()
        print(f"run {number} gave {result}")
        yield result
