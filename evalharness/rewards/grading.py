"""From completions to grades, by the judge. Nothing is remembered between batches."""

import threading
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from evalharness.benchmark.cells import RowProblem
from evalharness.benchmark.loading import load_benchmark
from evalharness.benchmark.records import BASE, PYTHON, Benchmark, Task
from evalharness.benchmark.task_ids import TaskIds
from evalharness.errors import HarnessError, InputError
from evalharness.judge.batch import Batch, Pending
from evalharness.judge.inline import InlinePool
from evalharness.judge.judge import Judge
from evalharness.judge.startup import check_languages
from evalharness.rewards.judges import JUDGES
from evalharness.rewards.reading import last_program, own_task, without_tests
from evalharness.rewards.records import Grade, Item, Rubric, bad_row
from evalharness.sandbox.sandbox import Sandbox
from evalharness.scoring.scores import first_failure
from evalharness.support.capacity import largest_process
from evalharness.verdicts import BrokenTask, Budget, Limits, Rules
from evalharness.workflows.judging import with_environment

DEFAULT_SECONDS = 5
# A contest limits each input's time, so its accepted programs may take long over many inputs.
SECONDS_PER_PASSED_INPUT = 0.5
SMALL_ROW_BYTES = 32 << 10
MOST_IN_A_JOB, JOBS_PER_WORKER = 16, 2

Known = tuple[Benchmark, TaskIds]


class _Entry(NamedTuple):
    place: int
    row: int
    """The place of the first item that has the same tests."""
    row_bytes: int
    item: Item


class LocalGrader:
    def __init__(
        self, workers: int | None = None, python: str | None = None, among_peers: bool = False
    ) -> None:
        self._among_peers = among_peers and not workers
        self._workers = workers
        self._python = python
        self._benchmarks: dict[str, Known] = {}
        self._lock = threading.Lock()

    def benchmark(self, dataset: str) -> Known:
        with self._lock:
            if dataset not in self._benchmarks:
                benchmark = load_benchmark(dataset)
                self._benchmarks[dataset] = benchmark, TaskIds(benchmark.tasks)
            return self._benchmarks[dataset]

    def grade(self, rubric: Rubric, items: Sequence[Item]) -> list[Grade]:
        known = self.benchmark(rubric.dataset) if rubric.dataset else None
        try:
            judge = JUDGES.get(self._workers, self._python, self._among_peers)
            rules = self._rules(rubric, known[0] if known else None, judge)
        except InputError:
            raise
        except (HarnessError, OSError) as error:
            return [_ungraded(error)] * len(items)
        rubric = Rubric(**{name: getattr(rubric, name) for name in Rubric.model_fields})
        entries = _entries(items)
        grades = {} if known else _grade_in_workers(judge, rules, rubric, entries)
        if left := [entry for entry in entries if entry.place not in grades]:
            grades |= _grade_all(judge, rules, rubric, left, known)
        # A row's fault may show only with a program that gets far enough.
        unusable = {e.row: grades[e.place] for e in entries if grades[e.place].error == "task"}
        return [unusable.get(entry.row, grades[entry.place]) for entry in entries]

    def _rules(self, rubric: Rubric, benchmark: Benchmark | None, judge: Judge) -> Rules:
        memory = min(
            (benchmark and benchmark.memory_bytes) or Limits.memory_bytes, largest_process()
        )
        seconds = rubric.time_budget or DEFAULT_SECONDS
        earned = 0 if rubric.time_budget else SECONDS_PER_PASSED_INPUT
        budget = Budget(seconds, seconds, memory_bytes=memory, seconds_per_passed_input=earned)
        rules = Rules(budget, [BASE] if rubric.base_only else None, every_test=rubric.fraction)
        return with_environment(rules, benchmark, judge, self._python) if benchmark else rules


def _entries(items: Sequence[Item]) -> list[_Entry]:
    rows: dict[bytes, int] = {}
    return [
        _Entry(place, rows.setdefault(key := item.row_key(), place), len(key), item)
        for place, item in enumerate(items)
    ]


def _grade_in_workers(
    judge: Judge, rules: Rules, rubric: Rubric, entries: Sequence[_Entry]
) -> dict[int, Grade]:
    """Those that are quick, many to a job, since a job apiece would keep this process busy."""
    quick = [
        entry
        for entry in entries
        if entry.row_bytes < SMALL_ROW_BYTES and (entry.item.language or rubric.language) == PYTHON
    ]
    if (size := min(MOST_IN_A_JOB, len(quick) // (JOBS_PER_WORKER * judge.pool.size))) < 2:
        return {}
    quick.sort(key=lambda entry: entry.row)
    jobs = [
        judge.pool.submit(partial(_grade_inline, rules, rubric, quick[at : at + size]), 0)
        for at in range(0, len(quick), size)
    ]
    return {place: g for job in jobs if not job.exception() for place, g in job.result().items()}


def _grade_inline(
    rules: Rules, rubric: Rubric, entries: Sequence[_Entry], sandbox: Sandbox
) -> dict[int, Grade]:
    grades = _grade_all(Judge(InlinePool(sandbox)), rules, rubric, entries, None)
    return {place: grade for place, grade in grades.items() if grade.error != "judge"}


def _grade_all(
    judge: Judge, rules: Rules, rubric: Rubric, entries: Sequence[_Entry], known: Known | None
) -> dict[int, Grade]:
    try:
        # A training set's own tests are too many to keep on disk.
        batch = judge.batch(rules, cached=bool(known))
        rows = _tasks(judge, rules, rubric, {entry.row: entry.item for entry in entries}, known)
        tasks = {row: task for row, task in rows.items() if isinstance(task, Task)}
        check_languages(judge, (task.language for task in tasks.values()), rules.limits)
        bare = {row: without_tests(task) for row, task in tasks.items()}
        usable = [entry for entry in entries if entry.row in tasks]
        programs = judge.map(last_program, [(bare[e.row], e.item.completion) for e in usable])
        pending = {
            entry.place: batch.reject(tasks[entry.row], found.problem)
            if found.problem
            else batch.submit(tasks[entry.row], found.program)
            for entry, found in zip(usable, programs, strict=True)
        }
    except InputError:
        raise
    except (HarnessError, OSError) as error:
        return {entry.place: _ungraded(error) for entry in entries}
    return {
        entry.place: _grade(batch, tasks[entry.row], pending[entry.place], rubric.fraction)
        if entry.row in tasks
        else bad_row(str(rows[entry.row]))
        for entry in entries
    }


def _tasks(
    judge: Judge, rules: Rules, rubric: Rubric, rows: Mapping[int, Item], known: Known | None
) -> dict[int, Task | RowProblem]:
    if known:
        found = [_benchmark_task(*known, item, rubric) for item in rows.values()]
    else:
        found = list(judge.map(partial(own_task, rubric), [*rows.items()]))
    tasks = dict(zip(rows, found, strict=True))
    for row, task in tasks.items():
        if isinstance(task, Task) and (lack := judge.why_unusable(task, rules)):
            tasks[row] = RowProblem(f"for {task.task_id}, {lack}")
    return tasks


def _benchmark_task(
    benchmark: Benchmark, ids: TaskIds, item: Item, rubric: Rubric
) -> Task | RowProblem:
    if item.task_id is None or (task_id := ids.find(item.task_id)) is None:
        return RowProblem(f"{benchmark.name} has no task {item.task_id!r}")
    if benchmark.tasks[task_id].is_cheatable and not rubric.same_process:
        return RowProblem(f"the tests of {task_id} can be cheated, so they need same_process=True")
    return benchmark.tasks[task_id]


def _grade(batch: Batch, task: Task, pending: Pending, fraction: bool) -> Grade:
    try:
        for baseline in batch.baselines(task):  # a broken task is no 0, even for an empty answer
            baseline.result()
        verdict = {name: future.result() for name, future in pending.items()}
    except HarnessError as error:
        return _ungraded(error)
    if not (failure := first_failure(verdict)):
        return Grade(reward=1)
    passed, counted = map(sum, zip(*(suite.share for suite in verdict.values()), strict=True))
    reward = passed / counted if fraction and passed < counted else 0
    return Grade(reward=reward, kind=failure.kind, reason=str(failure))


def _ungraded(error: Exception) -> Grade:
    return Grade(
        reward=None, reason=str(error), error="task" if isinstance(error, BrokenTask) else "judge"
    )
