"""Two runs, or two runs on each of several benchmarks, paired task by task."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from evalharness.core.task_ids import in_order
from evalharness.results.efficiency import CostRatio, cost_ratio
from evalharness.results.files import find_results
from evalharness.results.metrics import pass_at
from evalharness.results.paired import Difference, paired_difference
from evalharness.results.result import Result
from evalharness.results.results import CaveatKind, Results
from evalharness.support.errors import InputError

LONGEST_REASON = 200


@dataclass(frozen=True)
class Attempts:
    """One run's, at one task."""

    passed: int
    samples: int
    kind: str | None
    """The commonest kind of failure, if there is one and the file stores it."""
    reason: str | None
    """Of the first failure of that kind."""

    @classmethod
    def of(cls, results: Sequence[Result], suites: Sequence[str]) -> "Attempts":
        if not (failed := [result for result in results if not result.passes(suites)]):
            return cls(len(results), len(results), None, None)
        [(kind, _)] = Counter(result.kind for result in failed).most_common(1)
        reason = next(str(result.reason) for result in failed if result.kind == kind)
        if len(reason) > LONGEST_REASON:
            reason = f"{reason[:LONGEST_REASON]}..."
        return cls(len(results) - len(failed), len(results), kind, reason)

    @property
    def rate(self) -> float:
        return self.passed / self.samples


@dataclass(frozen=True)
class Change:
    task_id: str
    a: Attempts
    b: Attempts
    is_won: bool
    """By B."""

    @property
    def kind(self) -> str | None:
        return (self.a if self.is_won else self.b).kind

    def as_object(self) -> dict[str, Any]:
        return {"task_id": self.task_id, "a": self.a.rate, "b": self.b.rate, "kind": self.kind}


class MetricGap(NamedTuple):
    """Over the tasks for which both runs have a value."""

    a: float
    b: float
    difference: Difference


@dataclass(frozen=True)
class Pairing:
    """One benchmark's part in a comparison."""

    dataset: str
    suite: str
    paths: tuple[Path, Path]
    a: Mapping[str, float]
    b: Mapping[str, float]
    """Each task's pass@k."""
    left_out: int
    """The tasks that only one of the runs has."""
    is_partial: bool
    settings: Mapping[str, tuple[Any, Any]]
    """Those that both runs state, and that differ."""
    warnings: Sequence[str]
    changes: Sequence[Change]
    choices: tuple[str, str]
    """How each model was asked."""
    metrics: Mapping[str, MetricGap]
    cost: CostRatio | None

    def as_object(self) -> dict[str, Any]:
        metrics = {
            name: {"a": gap.a, "b": gap.b, **gap.difference.as_object()}
            for name, gap in self.metrics.items()
        }
        return {
            "dataset": self.dataset,
            "suite": self.suite,
            "tasks": len(self.a),
            "partial": self.is_partial,
            "a": fmean(self.a.values()),
            "b": fmean(self.b.values()),
            "won": self.won,
            "lost": self.lost,
            "changes": [change.as_object() for change in self.changes],
            "metrics": metrics,
            "cost": self.cost and self.cost._asdict(),
            "differing_settings": self.settings,
            "warnings": self.warnings,
        }

    @property
    def won(self) -> list[str]:
        return [task for task in self.a if self.b[task] > self.a[task]]

    @property
    def lost(self) -> list[str]:
        return [task for task in self.a if self.b[task] < self.a[task]]


def pair_up(paths: Sequence[Path], k: int, base_only: bool, overlap: bool) -> list[Pairing]:
    """Of each benchmark's two files, the first is A's."""
    found = [(n, Results.read(f)) for n, path in enumerate(paths) for f in find_results([path])]
    runs, sources = [run for _, run in found], {id(run): number for number, run in found}
    groups: dict[str, list[Results]] = {}
    for run in runs:
        groups.setdefault(run.dataset if len(runs) > 2 else runs[0].dataset, []).append(run)
    for dataset, group in groups.items():
        if len(group) != 2:
            raise InputError(
                f"Each benchmark needs two results files, A's and B's, and {dataset} has "
                f"{len(group)}: {', '.join(str(run.path) for run in group[:5])}."
            )
        if sources[id(group[0])] == (source := sources[id(group[1])]):
            raise InputError(
                f"{group[0].path} and {group[1].path} are both in {paths[source]}, so neither is "
                "known to be B's."
            )
    return [pair(a, b, k, base_only, overlap) for a, b in groups.values()]


def pooled_difference(pairings: Sequence[Pairing]) -> Difference:
    """Every task counts once, so a larger benchmark weighs more."""
    return paired_difference(
        [score for pairing in pairings for score in pairing.a.values()],
        [score for pairing in pairings for score in pairing.b.values()],
    )


def pair(a: Results, b: Results, k: int, base_only: bool, overlap: bool) -> Pairing:
    both = f"{a.path} and {b.path}"
    if not (shared := in_order(a.tasks.keys() & b.tasks.keys())):
        raise InputError(f"{both} have no task in common.")
    left_out = len(a.tasks.keys() ^ b.tasks.keys())
    is_other = a.dataset != b.dataset and a.head.hash != b.head.hash
    if (left_out or is_other) and not overlap:
        raise InputError(
            f"{both} cover different tasks ({len(a.tasks)} of {a.dataset}, and {len(b.tasks)} of "
            f"{b.dataset}). To compare them on the {len(shared)} that both have, add --overlap."
        )
    if not (suites := [name for name in a.suites if name in b.suites]):
        raise InputError(f"{both} have no suite in common.")
    suites = suites[:1] if base_only else suites
    ours, theirs = a.settings, b.settings
    before, after = (_task_scores(run, suites, shared, k) for run in (a, b))
    changes = [
        Change(
            t,
            Attempts.of(a.tasks[t], suites),
            Attempts.of(b.tasks[t], suites),
            after[t] > before[t],
        )
        for t in shared
        if before[t] != after[t]
    ]
    is_one_meter = a.head.meter == b.head.meter or not (a.head.meter and b.head.meter)
    other_meters = [
        f"A was measured in {a.head.meter} and B in {b.head.meter}, so speed is not compared"
    ]
    return Pairing(
        a.dataset,
        suites[-1],
        (a.path, b.path),
        before,
        after,
        left_out,
        bool(left_out or a.head.partial or b.head.partial),
        {n: (ours[n], theirs[n]) for n in ours if n in theirs and ours[n] != theirs[n]},
        [
            f"{side}: {caveat.text.removesuffix('.')}"
            for side, run in (("A", a), ("B", b))
            for caveat in run.caveats
            if caveat.kind not in (CaveatKind.PARTIAL, CaveatKind.NOTE)
        ]
        + ([] if is_one_meter else other_meters),
        changes,
        (a.choice, b.choice),
        dict(_metric_gaps(a, b, shared)) if is_one_meter else {},
        cost_ratio(a.tasks, b.tasks) if is_one_meter and a.head.meter else None,
    )


def _task_scores(
    run: Results, suites: Sequence[str], tasks: Sequence[str], k: int
) -> dict[str, float]:
    shared = (
        {task: run.tasks[task] for task in tasks} if k > run.head.coverage.fewest_samples else {}
    )
    if (fewest := min(map(len, shared.values()), default=k)) < k:
        raise InputError(f"--k {k} needs {k} samples per task, and {run.path} has {fewest}.")
    metric = pass_at(k, suites)
    return {task: metric.of_task(run.tasks[task]) or 0.0 for task in tasks}


def _metric_gaps(a: Results, b: Results, tasks: Sequence[str]) -> Iterator[tuple[str, MetricGap]]:
    for name, before in a.head.metrics_by_task.items():
        after = b.head.metrics_by_task.get(name, {})
        if both := [task for task in tasks if task in before and task in after]:
            ours, theirs = [before[t] for t in both], [after[t] for t in both]
            yield name, MetricGap(fmean(ours), fmean(theirs), paired_difference(ours, theirs))
