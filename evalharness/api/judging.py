"""Judging, scoring, saving and comparing samples from Python."""

import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from evalharness.answers.extraction import are_raw
from evalharness.api.arguments import as_path, check_benchmark, described, list_of
from evalharness.api.evaluation import Evaluation
from evalharness.core.benchmark import Benchmark
from evalharness.core.failure_kinds import ENDING_KINDS, FAILURE_KINDS
from evalharness.core.sample import Sample
from evalharness.core.task_ids import TaskIds
from evalharness.generation.run_record import read_record
from evalharness.generation.samples import read_samples
from evalharness.judge.settings import JudgeSettings, open_judge
from evalharness.results.comparison import pair, pooled_difference
from evalharness.results.files import read_results
from evalharness.results.metrics import USUAL_KS, Metric, MetricFunction, Scoring
from evalharness.results.result import Conditions, Coverage, Head, Result
from evalharness.results.results import Results
from evalharness.support.errors import InputError
from evalharness.support.options import JudgeOptions, ScoreOptions, filled
from evalharness.support.validation import checked

logger = logging.getLogger("evalharness.api")

SAME_IN_ONE_RUN = (
    "hash",
    "dataset",
    "variant",
    "limits",
    "sandbox",
    "libraries",
    "processes",
    "run",
)

Metrics = Iterable[Metric | MetricFunction | str]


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
    metrics: Mapping[str, float] = field(default_factory=dict)
    """Every score that is not pass@k, by its name."""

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
        metrics |= {name.replace("@", "_at_"): value for name, value in self.metrics.items()}
        for kind in (*FAILURE_KINDS, *ENDING_KINDS, *self.failures):  # so that no curve has gaps
            metrics[f"failures/{kind.replace(' ', '_')}"] = self.failures.get(kind, 0)
        return {**metrics, "partial": int(self.partial)}


def judge_samples(
    benchmark: Benchmark,
    samples: Iterable[Sample] | str | Path,
    *,
    extract: bool | None = None,
    **options: Unpack[JudgeOptions],
) -> list[Result]:
    """One result for each sample, in their order. `samples` may be a file's path."""
    check_benchmark(benchmark)
    settings = filled(JudgeSettings, checked(JudgeOptions, options, "judge_samples"))
    extract = checked(ScoreOptions, {"extract": extract}, "judge_samples").get("extract")
    record = None
    if isinstance(samples, str | PathLike):
        path = as_path(samples)
        record = read_record(path) if path.is_file() else None
        samples = read_samples(path, benchmark)
    known = _with_known_ids(list_of(Sample, samples, "samples"), benchmark)
    extract = are_raw(known, benchmark, extract) or extract
    with open_judge(benchmark, settings, {sample.task_id for sample in known}) as judge:
        evaluation = Evaluation(benchmark, judge, in_memory=True)
        evaluation.add_all(known, extract)
        tasks = evaluation.wait()
        head = replace(evaluation.head(tasks, extract is not False), run=record)
    if tasks:
        head = Results.scored(benchmark, head, tasks, Scoring()).head
    for remark in head.remarks:
        logger.warning("%s", remark)
    in_turn = {task_id: iter(results) for task_id, results in tasks.items()}
    return [
        replace(next(in_turn[s.task_id]), _head=head)
        if s.task_id in tasks
        else Result(s, None, evaluation.unjudged[s.task_id])
        for s in known
    ]


def score_results(
    benchmark: Benchmark,
    results: Iterable[Result],
    *,
    k: Sequence[int] = USUAL_KS,
    metrics: Metrics = (),
) -> Score:
    """pass@1, pass@k for each k that every task has enough samples for, and those metrics."""
    if not (ks := checked(ScoreOptions, {"k": k}, "score_results").get("k", USUAL_KS)):
        raise InputError("k must hold numbers from 1 up.")
    head = _scored(benchmark, results, ks, metrics, must_be_alike=False).head
    return Score(head.pass_at_k, head.intervals, head.failures, head.partial, head.metrics)


def save_results(
    benchmark: Benchmark, results: Iterable[Result], path: str | Path, *, metrics: Metrics = ()
) -> None:
    """As a results file, which `show`, `compare` and `report` read."""
    path, run = as_path(path), _scored(benchmark, results, USUAL_KS, metrics, must_be_alike=True)
    if run.dataset != benchmark.name:
        raise InputError(f"These are results for {run.dataset}, and not for {benchmark.name}.")
    if path.exists() and (loss := run.loss_of(*read_results(path))):
        raise InputError(f"{path} holds {loss}. Choose another path, or remove that file.")
    run.write(path)


def load_results(path: str | Path) -> list[Result]:
    """From a results file, ours or EvalPlus's."""
    run = Results.read(as_path(path))
    return [replace(result, _head=run.head) for task in run.tasks.values() for result in task]


def compare_results(
    a: Iterable[Result] | str | Path,
    b: Iterable[Result] | str | Path,
    *,
    k: int = 1,
    base_only: bool = False,
    overlap: bool = False,
) -> dict[str, Any]:
    """Whether run B differs from run A, task by task, under the keys of `compare --json`."""
    if type(k) is not int or k < 1:
        raise InputError("k must be a whole number from 1 up.")
    if not (isinstance(base_only, bool) and isinstance(overlap, bool)):
        raise InputError("base_only and overlap must be True or False.")
    first, second = (
        Results.read(as_path(run))
        if isinstance(run, str | PathLike)
        else _as_run(list_of(Result, run, name), Path(name), must_be_alike=True)
        for name, run in (("a", a), ("b", b))
    )
    pairing = pair(first, second, k, base_only, overlap)
    return {**pairing.as_object(), **pooled_difference([pairing]).as_object()}


def _with_known_ids(samples: Iterable[Sample], benchmark: Benchmark) -> list[Sample]:
    ids, known = TaskIds(benchmark.tasks), []
    for sample in samples:
        for name, kind in (("task_id", str | int), ("solution", str), ("extra", Mapping)):
            if not isinstance(value := getattr(sample, name), kind):
                raise InputError(f"A Sample's {name} cannot be {described(value)}.")
        if (task_id := ids.find(sample.task_id)) is None:
            raise InputError(f"{benchmark.name} has no task {sample.task_id!r}.")
        known.append(replace(sample, task_id=task_id))
    return known


def _scored(
    benchmark: Benchmark,
    results: Iterable[Result],
    ks: Sequence[int],
    metrics: Metrics,
    must_be_alike: bool,
) -> Results:
    check_benchmark(benchmark)
    given = list_of(Result, results, "results")
    judged = {result.sample.task_id for result in given if result.passed is not None}
    if not judged or judged - benchmark.tasks.keys():
        raise InputError(f"These are not judged results for {benchmark.name}.")
    run = _as_run(given, Path(), must_be_alike)
    tasks = {task_id: run.tasks[task_id] for task_id in benchmark.tasks if task_id in judged}
    scoring = Scoring.of(benchmark, ks, metric=list_of(object, metrics, "metrics"))  # type: ignore[arg-type]
    return Results.scored(benchmark, run.head, tasks, scoring)


def _as_run(results: Sequence[Result], path: Path, must_be_alike: bool) -> Results:
    """They may be a selection, or come from several calls, so all that counts them is made anew."""
    tasks: dict[str, list[Result]] = {}
    by_id: dict[int, Head] = {}
    for result in (result for result in results if result.passed is not None):
        if not result._head:
            raise InputError("A Result must come from judge_samples or load_results.")
        tasks.setdefault(result.sample.task_id, []).append(result)
        by_id[id(result._head)] = result._head
    if not (heads := list(by_id.values())):
        raise InputError(f"There are no judged results for {path}.")
    # A suite that was not run would count as passed.
    if any(h.base_only for h in heads) and any(len(r.verdict.suites) > 1 for r in results):
        raise InputError("Only some of these results were judged with base_only.")
    for key in SAME_IN_ONE_RUN if must_be_alike else ():
        if len({json.dumps(getattr(head, key), sort_keys=True) for head in heads}) > 1:
            raise InputError(f"These results are not one run, since they differ in {key}.")
    unjudged = {r.sample.task_id: str(r.reason) for r in results if r.passed is None}
    head = Head(
        **{each.name: getattr(heads[0], each.name) for each in fields(Conditions)},
        remarks=[remark for head in heads for remark in head.remarks],
        raw_answers=sum(head.raw_answers for head in heads),
        coverage=Coverage(
            benchmark_tasks=heads[0].coverage.benchmark_tasks, unjudged_tasks=unjudged
        ),
    )
    return Results.counted(path, head, tasks)
