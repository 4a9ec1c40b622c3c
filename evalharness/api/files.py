"""Results as whole runs: saved, loaded and compared, as the commands do it."""

import json
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import Any

from evalharness.api.arguments import as_path, list_of
from evalharness.api.results import Result, by_task, result_of, score_results
from evalharness.benchmark.records import Benchmark
from evalharness.errors import InputError
from evalharness.scoring.departures import departures
from evalharness.storage.judged_runs import JudgedRun, Row
from evalharness.storage.results import statement_of, write_results
from evalharness.storage.sample_formats import FAILED_EDIT, FILES
from evalharness.storage.samples import Sample
from evalharness.workflows.compare import pair, pooled_difference
from evalharness.workflows.judging import judge_settings

# The keys of a results file that hold for any selection of its results.
CONDITIONS = ("hash", "dataset", "variant", "limits", "sandbox", "libraries", "processes", "run")
NOTES = ("evalharness_version", "toolchains", "test_details")


def save_results(benchmark: Benchmark, results: Iterable[Result], path: str | Path) -> None:
    """As a results file, which `show`, `compare` and `report` read."""
    path, results = as_path(path), list_of(Result, results, "results")
    score, run = score_results(benchmark, results), _as_run(results, path)
    if run.head.get("dataset", benchmark.name) != benchmark.name:
        raise InputError(f"These are results for {run.dataset}, and not for {benchmark.name}.")
    if path.exists() and (loss := _loss(JudgedRun.read(path), run)):
        raise InputError(f"{path} holds {loss}. Choose another path, or remove that file.")
    limits = judge_settings(benchmark, run.head.get("limits", {})).rules.limits
    head = {
        **run.head,
        "dataset": benchmark.name,
        "pass_at_k": score.pass_at_k,
        "intervals": score.intervals,
        "failures": score.failures,
        "partial": score.partial,
        "problems": {task_id: statement_of(benchmark.tasks[task_id]) for task_id in run.tasks},
        "departures": [*departures(benchmark, run.generation, run.samples_per_task, limits)],
        "coverage": {
            **run.coverage,
            "benchmark_tasks": len(benchmark.tasks) + benchmark.absent_tasks,
            "missing_tasks": [task_id for task_id in benchmark.tasks if task_id not in run.tasks],
        },
    }
    rows = ((t, list(map(dict, run.tasks[t]))) for t in benchmark.tasks if t in run.tasks)
    write_results(path, None, head, rows)


def load_results(path: str | Path) -> list[Result]:
    """From a results file, ours or EvalPlus's."""
    run = JudgedRun.read(as_path(path))
    # A partial file of EvalPlus's says only that there are more tasks.
    whole = run.coverage.get("benchmark_tasks") or len(run.tasks) + bool(run.head.get("partial"))
    head = {
        **run.head,
        "all_tasks": whole,
        "raw_answers": run.raw_answers,
        "base_only": len(run.suites) == 1,
    }
    return [
        result_of(_sample_in(task_id, row), row, head)
        for task_id, rows in run.tasks.items()
        for row in rows
    ]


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
        JudgedRun.read(as_path(run))
        if isinstance(run, str | PathLike)
        else _as_run(list_of(Result, run, name), Path(name))
        for name, run in (("a", a), ("b", b))
    )
    pairing = pair(first, second, k, base_only, overlap)
    difference = pooled_difference([pairing])
    return {
        "a": fmean(pairing.a.values()),
        "b": fmean(pairing.b.values()),
        "difference": difference.mean,
        "interval": difference.interval,
        "p_value": difference.p_value,
        "test": difference.test,
        "suite": pairing.suite,
        "tasks": difference.tasks,
        "partial": pairing.is_partial,
        "won": pairing.won,
        "lost": pairing.lost,
        "changes": [change.as_object() for change in pairing.changes],
        "differing_settings": pairing.settings,
        "warnings": pairing.warnings,
    }


def _loss(stored: JudgedRun, run: JudgedRun) -> str | None:
    """What replacing the stored run would lose."""
    if (count := sum(map(len, stored.tasks.values()))) > run.coverage["samples"]:
        return f"{count} results, and these are only {run.coverage['samples']}"
    if others := stored.tasks.keys() - run.tasks.keys():
        return f"results for {len(others)} tasks that these lack"
    return "results of the extra tests too" if len(stored.suites) > len(run.suites) else None


def _sample_in(task_id: str, row: Row) -> Sample:
    extra = row.get("extra") or {}
    if FILES in row:
        answer = {FILES: row[FILES], FAILED_EDIT: row.get(FAILED_EDIT)}
        return Sample.of_files(task_id, {**extra, **answer})
    return Sample(task_id, row["solution"], extra)


def _as_run(results: Sequence[Result], path: Path) -> JudgedRun:
    """They may be a selection, or come from several calls, so all that counts them is made anew."""
    if not (tasks := by_task(results)):
        raise InputError(f"There are no judged results for {path}.")
    judged = [result for task in tasks.values() for result in task]
    heads = list({id(result._head): result._head for result in judged}.values())
    _check_alike(heads)
    coverages = [head.get("coverage") or {} for head in heads]
    cheatable = {task_id for each in coverages for task_id in each.get("cheatable_tasks", ())}
    counts = [len(task) for task in tasks.values()]
    head = {
        **{key: heads[0][key] for key in (*CONDITIONS, *NOTES) if key in heads[0]},
        "max_turns": max(result.sample.max_turns for result in judged),
        "partial": len(tasks) < heads[0]["all_tasks"],
        "remarks": [remark for head in heads for remark in head.get("remarks") or ()],
        "raw_answers": sum(head["raw_answers"] for head in heads),
        "coverage": {
            "tasks": len(tasks),
            "samples": len(judged),
            "fewest_samples": min(counts),
            "most_samples": max(counts),
            "cut_off": sum(result.sample.is_cut_off for result in judged),
            "unjudged_tasks": {r.sample.task_id: r.reason for r in results if r.passed is None},
            "cheatable_tasks": [task_id for task_id in tasks if task_id in cheatable],
        },
    }
    return JudgedRun(path, head, {t: [result._row for result in task] for t, task in tasks.items()})


def _check_alike(heads: Sequence[Mapping[str, Any]]) -> None:
    for key in CONDITIONS:
        if len({json.dumps(head.get(key), sort_keys=True) for head in heads}) > 1:
            raise InputError(f"These results are not one run, since they differ in {key}.")
