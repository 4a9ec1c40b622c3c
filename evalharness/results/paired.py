"""Whether two runs differ, by a test that pairs them task by task."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf, sqrt
from statistics import fmean
from typing import Any

from scipy.special import bdtr, stdtr, stdtrit

from evalharness.results.metrics import Z, are_shares
from evalharness.results.result import Interval

ALPHA = 0.05
MOST_TASKS = 10**9


@dataclass(frozen=True)
class Difference:
    """B's score less A's."""

    tasks: int
    mean: float
    variance: float
    """Of the tasks' differences, about their mean."""
    all_or_nothing: bool
    is_of_shares: bool = True
    """Whether all the scores lie from 0 to 1."""

    def as_object(self) -> dict[str, Any]:
        return {
            "difference": self.mean,
            "interval": self.interval,
            "p_value": self.p_value,
            "test": self.test,
            "tasks": self.tasks,
        }

    @property
    def test(self) -> str:
        return "exact McNemar test" if self.all_or_nothing else "paired t-test over tasks"

    @property
    def p_value(self) -> float:
        if self.all_or_nothing:
            changed = round(self.tasks * (self.variance + self.mean**2))
            fewer = round((changed - self.tasks * abs(self.mean)) / 2)
            return min(1.0, 2 * float(bdtr(fewer, changed, 0.5)))
        if self.variance == 0:  # the t-test has no answer, so this is the sign test's
            return 2 * 0.5**self.tasks if self.mean else 1.0
        return 2 * float(stdtr(self.tasks - 1, -abs(self.mean) / self._error))

    @property
    def interval(self) -> Interval:
        """Bonett and Price's (2012), which adds a task won and a task lost; or else Student's.

        That one is kept as wide as for two identical runs, since a few tasks that barely differ
        say little about the rare task that differs much.
        """
        padded = self.tasks + 2
        if self.all_or_nothing:
            centre = self.mean * self.tasks / padded
            squares = (self.tasks * (self.variance + self.mean**2) + 2) / padded
            half = Z * sqrt((squares - centre**2) / padded)
        else:
            centre, half = self.mean, Z * sqrt(2) / padded if self.is_of_shares else 0
            if self.variance:
                half = max(half, float(stdtrit(self.tasks - 1, 1 - ALPHA / 2)) * self._error)
        bound = 1.0 if self.is_of_shares else inf
        low, high = max(-bound, centre - half), min(bound, centre + half)
        # The exact test is the more careful, and the two must not give two verdicts.
        return (low, high) if self.p_value < ALPHA else (min(low, 0), max(high, 0))

    @property
    def is_clear(self) -> bool:
        return self.p_value < ALPHA and self._is_clear_of(0)

    def tasks_to_settle(self, threshold: float) -> int | None:
        """How many tasks like these would take the interval off `threshold`, if any would."""
        counts = range(self.tasks + 1, MOST_TASKS)
        at = bisect_left(counts, True, key=lambda n: replace(self, tasks=n)._is_clear_of(threshold))
        return counts[at] if at < len(counts) else None

    def _is_clear_of(self, threshold: float) -> bool:
        low, high = self.interval
        return not low <= threshold <= high

    @property
    def _error(self) -> float:
        return sqrt(self.variance / (self.tasks - 1))


def paired_difference(a: Sequence[float], b: Sequence[float]) -> Difference:
    """Each holds a score for the same tasks, in the same order."""
    gaps = [round(after - before, 12) for before, after in zip(a, b, strict=True)]
    mean, values = fmean(gaps), set(gaps)
    variance = fmean([(gap - mean) ** 2 for gap in gaps]) if len(values) > 1 else 0
    is_of_shares = are_shares([*a, *b])
    return Difference(
        len(gaps), mean, variance, is_of_shares and values <= {-1, 0, 1}, is_of_shares
    )


def rank_ranges(runs: Sequence[Sequence[float]]) -> list[tuple[int, int]]:
    """The best and worst rank of each run. They come with the highest score first.

    Holm's method keeps the chance of parting any two equal runs under ALPHA.
    """
    best, worst = [1] * len(runs), [len(runs)] * len(runs)
    pairs = [
        (paired_difference(a, b), higher, lower)
        for lower, b in enumerate(runs)
        for higher, a in enumerate(runs[:lower])
    ]
    pairs.sort(key=lambda pair: pair[0].p_value)
    for tested, (difference, higher, lower) in enumerate(pairs):
        if difference.p_value >= ALPHA / (len(pairs) - tested):
            break
        if difference.is_clear:
            best[lower] += 1
            worst[higher] -= 1
    # Tests of pairs need not agree with each other. Widened, no range is ahead of a higher score's.
    return [(min(best[place:]), max(worst[: place + 1])) for place in range(len(runs))]
