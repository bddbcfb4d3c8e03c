"""Sets two ways to run Troupe against each other, closely enough to tell a percent.

A machine's speed drifts, so both servers stay up and take turns at short requests.
"""

import math
import statistics
from random import Random

from servers import Command, running
from workloads import Load, Speed, reading_speed, warm_up, writing_speed

PAIRS_PER_ROUND = 10
SPEEDS = [
    Speed("reading 128 tokens", Load(1, 128, 1), reading_speed),
    Speed("one stream", Load(1, 16, 1 + 16), writing_speed),
]

Pair = tuple[float, float]


def measure_round(first: Command, second: Command, random: Random) -> list[list[Pair]]:
    """For each of the speeds. Either server goes first in half of the pairs."""
    with running(first) as one, running(second) as two:
        warm_up(one, random)
        warm_up(two, random)

        def pair(speed: Speed, number: int) -> Pair:
            if number % 2:
                return speed.measure(one, random), speed.measure(two, random)
            of_two = speed.measure(two, random)
            return speed.measure(one, random), of_two

        return [[pair(speed, number) for number in range(PAIRS_PER_ROUND)] for speed in SPEEDS]


def share_of(rounds: list[list[Pair]]) -> str:
    """The mean of each round's median ratio, with two standard errors among the rounds."""
    ratios = [statistics.median(two / one for one, two in pairs) for pairs in rounds]
    share = f"{statistics.mean(ratios):.1%}"
    if len(ratios) == 1:
        return share
    return f"{share} ± {2 * statistics.stdev(ratios) / math.sqrt(len(ratios)):.1%}"


def measure(first: Command, second: Command, rounds: int) -> list[list[str]]:
    random = Random(0)
    results = [measure_round(first, second, random) for _ in range(rounds)]
    rows = []
    for speed, own in zip(SPEEDS, zip(*results, strict=True), strict=True):
        sides = zip(*(pair for pairs in own for pair in pairs), strict=True)
        medians = [f"{statistics.median(side):,.1f}" for side in sides]
        rows.append([f"{speed.description}, tokens/s", *medians, share_of(list(own))])
    return rows
