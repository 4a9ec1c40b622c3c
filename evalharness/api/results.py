"""Judged samples, and their score."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from evalharness.api.arguments import check_benchmark, list_of
from evalharness.benchmark.records import BASE, PLUS, Benchmark
from evalharness.errors import InputError
from evalharness.failure_kinds import ENDING_KINDS, FAILURE_KINDS
from evalharness.scoring.pass_at_k import USUAL_KS
from evalharness.scoring.scores import score
from evalharness.storage.judged_runs import Row, failed_suite, failure_kind, failure_reason
from evalharness.storage.samples import Sample
from evalharness.support.options import ScoreOptions
from evalharness.support.validation import checked
from evalharness.verdicts import PASS, Failure, SuiteVerdict, Verdict


@dataclass(frozen=True)
class Result:
    sample: Sample
    passed: bool | None
    """Whether it passed every suite. None if its task cannot be judged here."""
    reason: str | None
    """Why it failed, or was not judged."""
    kind: str | None = None
    """Of its failure, such as "wrong answer". EvalPlus's files store none."""
    _row: Row = field(default_factory=dict, repr=False, compare=False)
    """As a results file holds it."""
    _head: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
    """What such a file says of how it was judged, with `all_tasks` (a count) and `base_only`."""

    def to_dict(self) -> dict[str, str | int | bool | None]:
        """One flat row of a table. Every result has the same keys."""
        index = self.sample.extra.get("index")
        return {
            "task_id": self.sample.task_id,
            "index": index if isinstance(index, int) else None,
            "passed": self.passed,
            "kind": self.kind,
            "reason": self.reason,
            "base_status": self._row.get("base_status"),
            "plus_status": self._row.get("plus_status"),
            "cut_off": self.sample.is_cut_off,
            "solution": self.sample.solution,
        }


@dataclass(frozen=True)
class Score:
    pass_at_k: Mapping[str, Mapping[str, float]]
    """By suite ("base", "plus"), then by a name such as "pass@1"."""
    intervals: Mapping[str, Mapping[str, tuple[float, float]]]
    """Each of those scores' 95% interval, over tasks."""
    failures: Mapping[str, int]
    """How many samples failed, by kind."""
    partial: bool
    """Whether some of the benchmark's tasks have no judged sample."""

    def to_dict(self) -> dict[str, float]:
        """Flat metrics for a tracker. No name has an "@", which MLflow refuses."""
        metrics: dict[str, float] = {}
        for suite, values in self.pass_at_k.items():
            for name, value in values.items():
                key, (low, high) = (
                    f"{suite}/{name}".replace("@", "_at_"),
                    self.intervals[suite][name],
                )
                metrics |= {key: value, f"{key}_low": low, f"{key}_high": high}
        for kind in (*FAILURE_KINDS, *ENDING_KINDS, *self.failures):  # so that no curve has gaps
            metrics[f"failures/{kind.replace(' ', '_')}"] = self.failures.get(kind, 0)
        return {**metrics, "partial": int(self.partial)}


def result_of(sample: Sample, row: Row, head: Mapping[str, Any]) -> Result:
    return Result(sample, not failed_suite(row), failure_reason(row), failure_kind(row), row, head)


def score_results(
    benchmark: Benchmark, results: Iterable[Result], *, k: Sequence[int] = USUAL_KS
) -> Score:
    """pass@1, and pass@k for each k that every task has enough samples for."""
    check_benchmark(benchmark)
    tasks = by_task(list_of(Result, results, "results"))
    if not tasks or tasks.keys() - benchmark.tasks.keys():
        raise InputError(f"These are not judged results for {benchmark.name}.")
    ks = checked(ScoreOptions, {"k": k}, "score_results").get("k", USUAL_KS)
    if not ks:
        raise InputError("k must hold numbers from 1 up.")
    scores = score([list(map(_verdict, task)) for task in tasks.values()], ks)
    is_partial = len(tasks) < len(benchmark.tasks) + benchmark.absent_tasks
    return Score(scores.pass_at_k, scores.intervals, scores.failures, is_partial)


def by_task(results: Iterable[Result]) -> dict[str, list[Result]]:
    """Only those that were judged."""
    tasks: dict[str, list[Result]] = {}
    for result in results:
        if result.passed is not None:
            if not result._row:
                raise InputError("A Result must come from judge_samples or load_results.")
            tasks.setdefault(result.sample.task_id, []).append(result)
    judged = [result for task in tasks.values() for result in task]
    # A suite that was not run would count as passed.
    if any(r._head["base_only"] for r in judged) and any(r._row.get("plus_status") for r in judged):
        raise InputError("Only some of these results were judged with base_only.")
    return tasks


def _verdict(result: Result) -> Verdict:
    statuses = {suite: result._row.get(f"{suite}_status") for suite in (BASE, PLUS)}
    return {
        suite: SuiteVerdict(
            status, failure=None if status == PASS else Failure(result.kind or "unknown")
        )
        for suite, status in statuses.items()
        if status
    }
