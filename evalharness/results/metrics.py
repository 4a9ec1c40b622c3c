"""Metrics, which make a number of a task's results, and the intervals of their means."""

import os
import runpy
from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import comb, fsum, isfinite, sqrt
from numbers import Real
from statistics import NormalDist, fmean, stdev
from typing import Any

from evalharness.core.benchmark import Benchmark
from evalharness.results.result import BySuite, Interval, Intervals, Result
from evalharness.support import plugins
from evalharness.support.errors import InputError

Z = NormalDist().inv_cdf(0.975)
USUAL_KS = (1, 10, 100)
NO_VALUE = "(no short value)"

Tasks = Mapping[str, Sequence[Result]]
MetricFunction = Callable[[Sequence[Result]], float | None]


@dataclass(frozen=True)
class Metric:
    """A score is the mean of its values over the tasks."""

    name: str
    of_task: MetricFunction
    """Takes the results of one task's samples. None leaves that task out."""

    def by_task(self, tasks: Tasks) -> dict[str, float]:
        values: dict[str, float] = {}
        for task_id, results in tasks.items():
            try:
                value = self.of_task(results)
            except Exception as error:  # the user's own code
                raise InputError(
                    f"The metric {self.name} failed on {task_id}: {error!r}"
                ) from error
            if isinstance(value, Real) and isfinite(value):
                values[task_id] = float(value)
            elif value is not None:
                raise InputError(
                    f"The metric {self.name} gave {value!r:.60} for {task_id}, "
                    "which is no finite number."
                )
        return values


def pass_at(k: int, suites: Container[str]) -> Metric:
    return Metric(f"pass@{k}", lambda task: task_pass_at_k([r.passes(suites) for r in task], k))


def task_pass_at_k(passes: Sequence[bool], k: int) -> float:
    """The chance that k of a task's samples, drawn without replacement, include one that passes."""
    return 1 - comb(len(passes) - sum(passes), k) / comb(len(passes), k)


def well_formed(results: Sequence[Result]) -> float | None:
    """The share of conversations in which every reply kept to the edit format."""
    counts = [r.sample.extra.get("malformed_replies") for r in results]
    return None if None in counts else counts.count(0) / len(counts)


def find_metric(given: Metric | MetricFunction | str) -> Metric:
    """A text is an installed metric's name, or `FILE.py:FUNCTION`."""
    found: Any = given
    if isinstance(given, str) and (file := metric_file(given)):
        try:
            found = runpy.run_path(file)[given.rpartition(":")[2]]
        except Exception as error:  # the user's own code
            raise InputError(f"Cannot load the metric {given}: {error!r}") from error
    elif isinstance(given, str):
        found = plugins.find(plugins.METRICS, given, "metric").load()
        found = Metric(given, found) if callable(found) else found
    if not (isinstance(found, Metric) or callable(found)):
        raise InputError(f"The metric {given!r:.60} is not a function.")
    return (
        found if isinstance(found, Metric) else Metric(getattr(found, "__name__", "metric"), found)
    )


def metric_file(given: str) -> str | None:
    file = given.rpartition(":")[0]
    return os.path.expanduser(file) if file.lower().endswith(".py") else None


def mean_interval(values: Sequence[float]) -> Interval:
    """Wilson's interval, for values from 0 to 1. With only 0s and 1s, it is exactly Wilson's.

    Values in between vary less, and count as more tasks (Kish's design effect). The 1 added to
    both sums keeps a few tasks that happen to agree from passing for certainty. Values
    outside that range get Student's interval.
    """
    mean = fsum(values) / len(values)
    if not are_shares(values):
        return students_interval(values)
    spread = fsum((value - mean) ** 2 for value in values)
    tasks = len(values) * (len(values) * mean * (1 - mean) + 1) / (spread + 1)
    centre = (mean * tasks + Z**2 / 2) / (tasks + Z**2)
    half = Z * sqrt(tasks * mean * (1 - mean) + Z**2 / 4) / (tasks + Z**2)
    return (centre - half if mean > 0 else 0.0), (centre + half if mean < 1 else 1.0)


def students_interval(values: Sequence[float]) -> Interval:
    from scipy.special import stdtrit

    count, mean = len(values), fmean(values)
    half = float(stdtrit(count - 1, 0.975)) * stdev(values) / sqrt(count) if count > 1 else 0
    return mean - half, mean + half


def are_shares(values: Iterable[float]) -> bool:
    return all(0 <= value <= 1 for value in values)


def counted_suites(suites: Sequence[str], suite: str) -> Sequence[str]:
    """A suite's score counts those before it too."""
    return suites[: suites.index(suite) + 1]


def pass_rates(tasks: Tasks, suites: Sequence[str], ks: Iterable[int]) -> tuple[BySuite, Intervals]:
    """For 1, and for each k that every task has enough samples for."""
    fewest = min(map(len, tasks.values()))
    means: dict[str, dict[str, float]] = {suite: {} for suite in suites}
    intervals: dict[str, dict[str, Interval]] = {suite: {} for suite in suites}
    for suite, k in product(suites, sorted(k for k in {1, *ks} if k <= fewest)):
        metric = pass_at(k, counted_suites(suites, suite))
        values = list(metric.by_task(tasks).values())
        means[suite][metric.name] = fmean(values)
        intervals[suite][metric.name] = mean_interval(values)
    return means, intervals


def pass_at_1_line(scores: BySuite, intervals: Intervals) -> str:
    return ", ".join(
        "{} {:.3f} ({:.3f} to {:.3f})".format(suite, values["pass@1"], *intervals[suite]["pass@1"])
        for suite, values in scores.items()
    )


@dataclass(frozen=True)
class Scoring:
    """`ScoreOptions`, as they apply to one benchmark."""

    ks: Sequence[int] = USUAL_KS
    columns: Sequence[str] = ()
    metrics: Sequence[Metric] = ()

    @classmethod
    def of(
        cls,
        benchmark: Benchmark,
        k: Sequence[int] | None = None,
        by: Sequence[str] | None = None,
        metric: Iterable[Metric | MetricFunction | str] | None = None,
    ) -> "Scoring":
        named = [*benchmark.columns, *(name for given in by or () for name in given.split(","))]
        columns = list(dict.fromkeys(find_column(benchmark, name) for name in named))
        metrics = [
            found
            for each in dict.fromkeys([*benchmark.metrics, *(metric or ())])
            for found in _for_each_k(find_metric(each), k or USUAL_KS)
        ]
        if twice := [name for name, count in Counter(m.name for m in metrics).items() if count > 1]:
            raise InputError(f"Two metrics are named {twice[0]}.")
        return cls(k or USUAL_KS, columns, metrics)


def find_column(benchmark: Benchmark, name: str) -> str:
    columns = sorted({column for task in benchmark.tasks.values() for column in task.metadata})
    alike = [column for column in columns if column.casefold() == name.strip().casefold()]
    if not alike:
        known = f"It has {', '.join(columns)}." if columns else "It has none."
        raise InputError(f"--by: {benchmark.name} has no column {name!r} to group by. {known}")
    return name if name in alike else alike[0]


def group_tasks(benchmark: Benchmark, task_ids: Iterable[str], column: str) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for task_id in task_ids:
        value = benchmark.tasks[task_id].metadata.get(column)
        groups.setdefault(NO_VALUE if value is None else str(value), []).append(task_id)
    return dict(sorted(groups.items()))


def _for_each_k(metric: Metric, ks: Iterable[int]) -> list[Metric]:
    """One whose name ends in @k takes k too."""
    if not metric.name.endswith("@k"):
        return [metric]
    function: Any = metric.of_task
    return [Metric(f"{metric.name[:-1]}{k}", partial(function, k=k)) for k in sorted({1, *ks})]
