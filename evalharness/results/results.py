"""A run's results: scoring them, and reading and writing their file."""

import logging
import re
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from importlib import import_module
from itertools import count
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from evalharness.core.benchmark import Benchmark
from evalharness.core.failure_kinds import CUT_OFF
from evalharness.core.sample import Sample
from evalharness.core.task import Task
from evalharness.core.verdict import SHARED
from evalharness.generation.lost_answers import LostAnswers
from evalharness.judge.settings import JudgeSettings
from evalharness.results.departures import departures
from evalharness.results.files import (
    Rows,
    covers_the_same,
    has_changed_samples,
    read_results,
    write_results,
)
from evalharness.results.metrics import Scoring, Tasks, group_tasks, mean_interval, pass_rates
from evalharness.results.result import Group, Head, Result
from evalharness.support import plugins
from evalharness.support.digests import digest
from evalharness.support.errors import HarnessError, InputError
from evalharness.support.spooled import SpooledDict
from evalharness.support.terminal import some

logger = logging.getLogger(__name__)

LONGEST_PROBLEM = 8000  # characters


class CaveatKind(Enum):
    PARTIAL = auto()
    CHEATABLE = auto()
    RAW_ANSWERS = auto()
    CUT_OFF = auto()
    DOUBT = auto()
    """Anything else that may make the score wrong."""
    NOTE = auto()


class Caveat(NamedTuple):
    kind: CaveatKind
    text: str
    label: str = ""
    """For tables, if it bears on comparing scores."""


@dataclass(frozen=True)
class Results:
    path: Path
    head: Head
    tasks: Tasks
    """Only those that were judged."""
    suites: Sequence[str]
    """The strictest comes last."""

    @classmethod
    def counted(cls, path: Path, head: Head, tasks: Tasks) -> "Results":
        """With the head's coverage made true of these results."""
        return cls._counted(path, head, tasks, _without_texts(tasks))

    @classmethod
    def scored(cls, benchmark: Benchmark, head: Head, tasks: Tasks, scoring: Scoring) -> "Results":
        """`head` has the conditions, and the tasks that are unknown or could not be judged."""
        bare = _without_texts(tasks)
        missing = [task_id for task_id in benchmark.tasks if task_id not in tasks]
        coverage = replace(
            head.coverage, benchmark_tasks=benchmark.task_count, missing_tasks=missing
        )
        results = cls._counted(Path(), replace(head, coverage=coverage), tasks, bare)
        head, suites, ks = results.head, results.suites, scoring.ks
        scores, intervals = pass_rates(bare, suites, ks)
        # A score of speed needs the suite that measures it.
        has_all = len(suites) >= len(benchmark.suites)
        metrics = [m for m in scoring.metrics if has_all or not m.name.startswith("eff@")]
        values = {m.name: found for m in metrics if (found := m.by_task(tasks))}
        # A results file does not keep the verdicts of earlier turns.
        turns = range(head.max_turns) if head.max_turns > 1 and _has_turns(tasks) else ()
        by_turn = [pass_rates(_after_turn(bare, turn), suites, ks) for turn in turns]
        failures = [r.verdict.failure for task in bare.values() for r in task if r.verdict.failure]
        counts_all = benchmark.official and benchmark.official.counts_every_task
        whole = benchmark.task_count if counts_all else len(tasks) + len(coverage.unjudged_tasks)
        share = len(tasks) / whole
        failed = (r.sample for task in tasks.values() for r in task if not r.passed)
        lost = replace(LostAnswers.among(failed, benchmark), total=head.coverage.samples)
        programs = [(t, [r.sample.solution for r in bare[t]]) for t in sorted(bare)]
        measured = [
            (t, f) for t, task in bare.items() for r in task if "meter" in (f := r.verdict.figures)
        ]
        if len(meters := {figures["meter"] for _, figures in measured}) > 1:
            raise HarnessError(
                f"The costs are in {' and '.join(sorted(meters))}, which cannot be mixed."
            )
        limits = JudgeSettings(**head.limits).limits(benchmark)  # type: ignore[arg-type]
        head = replace(
            head,
            pass_at_k=scores,
            intervals=intervals,
            metrics={name: fmean(each.values()) for name, each in values.items()},
            metric_intervals={name: mean_interval([*e.values()]) for name, e in values.items()},
            metrics_by_task=values,
            pass_at_k_by_turn=[turn[0] for turn in by_turn],
            intervals_by_turn=[turn[1] for turn in by_turn],
            pass_at_k_by_column={
                column: {
                    value: Group(len(ids), *pass_rates({t: bare[t] for t in ids}, suites, ks))
                    for value, ids in group_tasks(benchmark, bare, column).items()
                }
                for column in scoring.columns
            },
            pass_at_k_over_all_tasks={
                suite: {name: value * share for name, value in each.items()}
                for suite, each in scores.items()
                if benchmark.official and share < 1
            },
            all_tasks=whole,
            forbids_training=benchmark.forbids_training,
            departures=[
                *departures(benchmark, head.generation, head.coverage.samples_per_task, limits)
            ],
            remarks=[*lost.remarks(head.run)],
            fingerprint=digest(
                head.hash,
                head.limits,
                head.software,
                head.toolchains,
                suites,
                head.test_details,
                programs,
            ),
            failures=dict(Counter(failure.kind for failure in failures).most_common()),
            missing_modules=dict(
                Counter(filter(None, (f.missing_module for f in failures))).most_common()
            ),
            meter=meters.pop() if meters else None,
            references={
                t: str(f.get("reference") or benchmark.tasks[t].reference) for t, f in measured
            },
            problems={task_id: problem_of(benchmark.tasks[task_id]) for task_id in tasks},
        )
        return replace(results, head=head)

    @classmethod
    def _counted(cls, path: Path, head: Head, tasks: Tasks, bare: Tasks) -> "Results":
        every = [result for task in bare.values() for result in task]
        counts = [len(task) for task in bare.values()]
        coverage = replace(
            head.coverage,
            tasks=len(counts),
            samples=len(every),
            fewest_samples=min(counts),
            most_samples=max(counts),
            cut_off=max(head.coverage.cut_off, sum(r.sample.is_cut_off for r in every)),
            near_time_limit=sum(result.verdict.is_near_time_limit for result in every),
            cheatable_tasks=[t for t, task in bare.items() if task[0].verdict.why_cheatable],
            skipped_tests={t: s for t, task in bare.items() if (s := task[0].verdict.skipped)},
        )
        head = replace(
            head,
            coverage=coverage,
            partial=len(counts) < coverage.benchmark_tasks,
            max_turns=max(head.max_turns, *(result.sample.max_turns for result in every)),
        )
        suites = {name: None for result in every for name in result.verdict.suites}
        return cls(path, head, tasks, list(suites))

    @classmethod
    def read(cls, path: Path) -> "Results":
        """Ours or EvalPlus's. Results whose samples have changed since are refused."""
        head, rows = read_results(path)
        coverage = head.coverage

        def results_of(task_id: str) -> Iterator[Result]:
            why_cheatable = SHARED if task_id in coverage.cheatable_tasks else ""
            skipped = coverage.skipped_tests.get(task_id, ())
            for row in rows[task_id]:
                result = Result.from_row(task_id, row)
                verdict = replace(result.verdict, why_cheatable=why_cheatable, skipped=skipped)
                yield replace(result, verdict=verdict)

        tasks = SpooledDict((t, found) for t in rows if (found := list(results_of(t))))
        if not tasks:
            raise InputError(f"{path} holds no results.")
        # EvalPlus does not store the dataset, but begins each task's id with it.
        dataset = head.dataset or next(iter(tasks)).partition("/")[0].lower()
        least = max(len(tasks), coverage.tasks) + head.partial
        whole = (
            coverage.benchmark_tasks or (not coverage.tasks and _released_tasks(dataset)) or least
        )
        was_cut_by_hand = len(tasks) < coverage.tasks
        missing = () if was_cut_by_hand else coverage.missing_tasks
        head = replace(
            head,
            dataset=dataset,
            coverage=replace(coverage, benchmark_tasks=whole, missing_tasks=missing),
            # Older files count them even where the samples were extracted.
            raw_answers=0 if head.samples and head.samples.raw else head.raw_answers,
        )
        results = cls.counted(path, head, tasks)
        return replace(results, head=replace(results.head, base_only=len(results.suites) == 1))

    def write(self, path: Path) -> "Results":
        rows = ((t, [result.to_row() for result in task]) for t, task in self.tasks.items())
        write_results(path, self.head, rows)
        return replace(self, path=path)

    def write_beside_fuller(self, path: Path, is_chosen: bool) -> "Results":
        """Results there of another benchmark, or of more tasks, samples or tests, are not lost.

        They give way if the user chose the path, or if they are of older samples.
        """
        if not (fuller := self._fuller_at(path)):
            return self.write(path)
        more, labels = "more tasks, samples or tests", ["fuller", "narrower"]
        if self._is_other_benchmark(fuller):
            more = f"results for {fuller.dataset}"
            labels = [re.sub(r"[^\w+-]", "_", name) for name in (fuller.dataset, self.dataset)]
        if is_chosen or has_changed_samples(fuller, path):
            kept = next(name for name in _beside(path, labels[0]) if not name.exists())
            shutil.copyfile(path, kept)
            logger.warning("%s held %s, and is kept as %s.", path, more, kept)
            return self.write(path)
        other = next(name for name in _beside(path, labels[1]) if not self._fuller_at(name))
        logger.warning("%s holds %s, so it stays, and these results go to %s.", path, more, other)
        return self.write(other)

    def _is_other_benchmark(self, stored: Head) -> bool:
        """A card that was only renamed has the same hash."""
        return stored.dataset not in ("", self.dataset) and stored.hash != self.head.hash

    def loss_of(self, head: Head, rows: Rows) -> str | None:
        """What would be lost if these replaced stored results."""
        if self._is_other_benchmark(head):
            return f"results for {head.dataset}"
        if others := rows.keys() - self.tasks.keys():
            return f"results for {len(others)} tasks that these lack"
        if self.head.variant and head.dataset and not head.variant:
            return "results of all the extra tests"
        for task_id, stored in rows.items():
            if len(stored) > (count := len(self.tasks[task_id])):
                return f"{len(stored)} results for {task_id}, and these are only {count}"
            if any(Result.from_row(task_id, r).verdict.suites.keys() - self.suites for r in stored):
                return "results of the extra tests too"
        return None

    def _fuller_at(self, path: Path) -> Head | None:
        if covers_the_same(path, self.head):
            return None
        with suppress(InputError):  # no results are there
            head, rows = read_results(path, may_be_stale=True)
            return head if self.loss_of(head, rows) else None
        return None

    @property
    def dataset(self) -> str:
        return self.head.dataset

    @property
    def choice(self) -> str:
        """How the model was asked and why, if its run record says."""
        return str((self.head.run or {}).get("choice") or "")

    @property
    def settings(self) -> dict[str, Any]:
        """All that the file says of how its score came about."""
        head = self.head
        judging = {
            "hash": head.hash,
            "sandbox": head.sandbox.get("level"),
            "meter": head.meter,
            **head.limits,
        }
        return {
            **head.generation,
            **{name: value for name, value in judging.items() if value is not None},
            "max_turns": head.max_turns,
            "dataset": head.dataset,
            "n_samples": head.coverage.samples_per_task,
        }

    @property
    def caveats(self) -> list[Caveat]:
        return list(_caveats(self.head))


def _caveats(head: Head) -> Iterator[Caveat]:
    coverage, doubt, note = head.coverage, CaveatKind.DOUBT, CaveatKind.NOTE
    cut_off, is_told = f"{coverage.cut_off} cut off by the token limit", False
    for remark in head.remarks:
        label = remark.partition(":")[0].lower()
        if label == CUT_OFF and coverage.cut_off:
            label, is_told = cut_off, True
        yield Caveat(doubt, remark, label)
    if head.partial:
        missing = [some(coverage.missing_tasks)] if coverage.missing_tasks else []
        if absent := coverage.benchmark_tasks - coverage.tasks - len(coverage.missing_tasks):
            missing.append(f"{absent} tasks that the files which were read lack")
        text = (
            f"PARTIAL SCORE: {coverage.tasks} of {coverage.benchmark_tasks} tasks, so not "
            f"comparable with a full one. Missing: {'; '.join(missing)}"
        )
        yield Caveat(CaveatKind.PARTIAL, text, f"partial: {coverage.tasks} tasks")
    if unjudged := coverage.unjudged_tasks:
        example = "For {}, {}".format(*next(iter(unjudged.items()))).replace("\n", " ")
        yield Caveat(
            note, f"Not judged, through no fault of the model: {len(unjudged)} tasks. {example}"
        )
    # In other languages it can be the rule, and readers would learn to skip the remark.
    count = len(coverage.cheatable_tasks)
    if count and not (head.toolchains and count == coverage.tasks):
        text = f"Can be cheated: {count} tasks, whose tests share the program's process"
        yield Caveat(CaveatKind.CHEATABLE, text, "can be cheated")
    if head.meter:
        yield Caveat(note, f"Meter: {head.meter}")
    if agent := head.generation.get("agent"):
        yield Caveat(note, f"Agent: {agent}")
    if head.generation.get("shown_files") == "oracle":
        text = "Oracle setting: the model was shown the files that the reference changes"
        yield Caveat(doubt, text, "oracle files")
    if head.generation.get("show_test_output"):
        text = "After a failure, the model was shown the output of the hidden tests"
        yield Caveat(note, text, "saw the tests' output")
    if head.sandbox.get("level") == "none":
        yield Caveat(doubt, "No sandbox: the programs could have read their tests", "no sandbox")
    if count := head.raw_answers:
        text = (
            f"{count} samples do not compile and look like raw answers, so they fail. "
            "--extract finds the programs in all of the samples."
        )
        yield Caveat(
            CaveatKind.RAW_ANSWERS, text, f"{count} not extracted, so the score is too low"
        )
    if skipped := [f"{t}: {name}" for t, names in coverage.skipped_tests.items() for name in names]:
        yield Caveat(
            note,
            f"Skipped for every answer, so not checked: {len(skipped)} tests ({some(skipped)})",
        )
    if (count := coverage.cut_off) and not is_told:
        text = f"Cut off by the token limit: {count} of {coverage.samples} answers"
        yield Caveat(CaveatKind.CUT_OFF, text, cut_off)
    if count := coverage.near_time_limit:
        yield Caveat(
            note,
            f"Passed with over half of a time limit used, so a busy machine may differ: {count}",
        )
    if coverage.unknown_tasks:
        yield Caveat(note, f"Skipped, as not in this dataset: {some(coverage.unknown_tasks)}")
    if coverage.fewest_samples != coverage.most_samples:
        yield Caveat(note, f"Uneven samples: {coverage.samples_per_task} per task")


def problem_of(task: Task) -> str:
    """Results hold it, since they are read without their benchmark."""
    text = task.statement
    return text if len(text) <= LONGEST_PROBLEM else text[: LONGEST_PROBLEM - 3] + "..."


def _without_texts(tasks: Tasks) -> Tasks:
    """Small enough to keep in memory. A digest stands for each program."""

    def bare(result: Result) -> Result:
        sample = result.sample
        extra = {"cut_off": sample.is_cut_off, "max_turns": sample.max_turns}
        light = Sample(sample.task_id, digest(sample.solution), extra)
        return Result(light, result.passed, None, result.kind, result.verdict, result._earlier)

    return {task_id: list(map(bare, results)) for task_id, results in tasks.items()}


def _has_turns(tasks: Tasks) -> bool:
    every = (result for task in tasks.values() for result in task)
    return all(len(result._earlier) == len(result.sample.earlier_programs) for result in every)


def _after_turn(tasks: Tasks, turn: int) -> Tasks:
    def then(result: Result) -> Result:
        return replace(result, verdict=[*result._earlier[turn:], result.verdict][0])

    return {task_id: list(map(then, results)) for task_id, results in tasks.items()}


def _released_tasks(dataset: str) -> int | None:
    """EvalPlus's files do not say how many tasks there are, and the data may not be at hand."""
    point = plugins.installed(plugins.BENCHMARKS).get(dataset)
    return getattr(import_module(point.module), "RELEASED_TASKS", None) if point else None


def _beside(path: Path, label: str) -> Iterator[Path]:
    """Names that a search of the folder for results passes over."""
    for number in count(1):
        yield path.with_name(f"{path.stem}.{label}{f'-{number}' * (number > 1)}.json")
