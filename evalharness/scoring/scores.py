"""From each sample's verdict to a benchmark's scores."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from evalharness.benchmark.records import BASE, PLUS
from evalharness.scoring.intervals import Interval, mean_interval
from evalharness.scoring.pass_at_k import USUAL_KS, by_task
from evalharness.verdicts import PASS, Failure, Verdict

# A "plus" pass needs both suites.
REQUIRED_SUITES = {BASE: (BASE,), PLUS: (BASE, PLUS)}


@dataclass(frozen=True)
class Scores:
    pass_at_k: Mapping[str, Mapping[str, float]]
    """By suite, then by a name such as "pass@1"."""
    intervals: Mapping[str, Mapping[str, Interval]]
    failures: Mapping[str, int]
    """How many samples failed, by kind, the commonest first."""

    def __str__(self) -> str:
        """pass@1 and its interval, on one line."""
        return ", ".join(
            "{} {:.3f} ({:.3f} to {:.3f})".format(s, values["pass@1"], *self.intervals[s]["pass@1"])
            for s, values in self.pass_at_k.items()
        )


def first_failure(verdict: Verdict) -> Failure | None:
    return next((suite.failure for suite in verdict.values() if suite.failure), None)


def passes(verdict: Verdict, suite: str) -> bool:
    return all(verdict[name].status == PASS for name in REQUIRED_SUITES[suite] if name in verdict)


def score(tasks: Sequence[Sequence[Verdict]], ks: Sequence[int] | None = None) -> Scores:
    verdicts = [verdict for task in tasks for verdict in task]
    values = {
        suite: by_task([[passes(v, suite) for v in task] for task in tasks], ks or USUAL_KS)
        for suite in REQUIRED_SUITES
        if any(suite in verdict for verdict in verdicts)
    }
    kinds = Counter(failure.kind for failure in map(first_failure, verdicts) if failure)
    return Scores(
        {s: {f"pass@{k}": fmean(each) for k, each in by_k.items()} for s, by_k in values.items()},
        {s: {f"pass@{k}": mean_interval(e) for k, e in by_k.items()} for s, by_k in values.items()},
        dict(kinds.most_common()),
    )
