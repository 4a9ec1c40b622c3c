"""From completions to grades, by the judge. Nothing is remembered between batches."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from evalharness.benchmark.cells import RowProblem
from evalharness.benchmark.loading import load_benchmark
from evalharness.benchmark.records import BASE, Benchmark, Task
from evalharness.benchmark.task_ids import TaskIds
from evalharness.errors import HarnessError, InputError
from evalharness.judge.batch import Batch, Pending
from evalharness.judge.judge import Judge
from evalharness.judge.startup import check_languages
from evalharness.rewards.judges import JUDGES
from evalharness.rewards.reading import last_program, own_task
from evalharness.rewards.records import Grade, Item, Rubric, bad_row
from evalharness.scoring.scores import first_failure
from evalharness.support.capacity import largest_process
from evalharness.verdicts import BrokenTask, Budget, Limits, Rules
from evalharness.workflows.judging import with_environment

DEFAULT_SECONDS = 5
# A contest limits each input's time, so its accepted programs may take long over many inputs.
SECONDS_PER_PASSED_INPUT = 0.5


class LocalGrader:
    def __init__(
        self, workers: int | None = None, python: str | None = None, among_peers: bool = False
    ) -> None:
        self._among_peers = among_peers and not workers
        self._workers = workers
        self._python = python
        self._benchmarks: dict[str, tuple[Benchmark, TaskIds]] = {}
        self._lock = threading.Lock()

    def benchmark(self, dataset: str) -> tuple[Benchmark, TaskIds]:
        with self._lock:
            if dataset not in self._benchmarks:
                benchmark = load_benchmark(dataset)
                self._benchmarks[dataset] = benchmark, TaskIds(benchmark.tasks)
            return self._benchmarks[dataset]

    def grade(self, rubric: Rubric, items: Sequence[Item]) -> list[Grade]:
        benchmark = self.benchmark(rubric.dataset)[0] if rubric.dataset else None
        try:
            judge = JUDGES.get(self._workers, self._python, self._among_peers)
            # A training set's own tests are too many to keep on disk.
            batch = judge.batch(self._rules(rubric, benchmark, judge), cached=bool(benchmark))
            tasks = self._tasks(rubric, items, judge, batch.rules)
            languages = (task.language for task in tasks if isinstance(task, Task))
            check_languages(judge, languages, batch.rules.limits)
            bare = {t.task_id: replace(t, suites={}) for t in tasks if isinstance(t, Task)}
            usable = [(i, t) for i, t in zip(items, tasks, strict=True) if isinstance(t, Task)]
            programs = judge.map(last_program, [(bare[t.task_id], i.completion) for i, t in usable])
            pending = [
                batch.reject(task, found.problem)
                if found.problem
                else batch.submit(task, found.program)
                for (_, task), found in zip(usable, programs, strict=True)
            ]
        except InputError:
            raise
        except (HarnessError, OSError) as error:
            return [_ungraded(error)] * len(items)
        verdicts = iter(pending)
        grades = [
            _grade(batch, task, next(verdicts), rubric.fraction)
            if isinstance(task, Task)
            else bad_row(str(task))
            for task in tasks
        ]
        # A row's fault may show only with a program that gets far enough.
        unusable = {id(t): g for t, g in zip(tasks, grades, strict=True) if g.error == "task"}
        return [unusable.get(id(task), grade) for task, grade in zip(tasks, grades, strict=True)]

    def _rules(self, rubric: Rubric, benchmark: Benchmark | None, judge: Judge) -> Rules:
        memory = min(
            (benchmark and benchmark.memory_bytes) or Limits.memory_bytes, largest_process()
        )
        seconds = rubric.time_budget or DEFAULT_SECONDS
        earned = 0 if rubric.time_budget else SECONDS_PER_PASSED_INPUT
        budget = Budget(seconds, seconds, memory_bytes=memory, seconds_per_passed_input=earned)
        rules = Rules(budget, [BASE] if rubric.base_only else None, every_test=rubric.fraction)
        return with_environment(rules, benchmark, judge, self._python) if benchmark else rules

    def _tasks(
        self, rubric: Rubric, items: Sequence[Item], judge: Judge, rules: Rules
    ) -> list[Task | RowProblem]:
        """One for each item. Those of one row are read once."""
        keys = [item.row_key() for item in items]
        rows: dict[bytes, tuple[int, Item]] = {}
        for number, (key, item) in enumerate(zip(keys, items, strict=True)):
            rows.setdefault(key, (number, item))
        if rubric.dataset:
            benchmark, ids = self.benchmark(rubric.dataset)
            found = [_benchmark_task(benchmark, ids, item, rubric) for _, item in rows.values()]
        else:
            alone = Rubric(**{name: getattr(rubric, name) for name in Rubric.model_fields})
            found = list(judge.map(partial(own_task, alone), [*rows.values()]))
        tasks = dict(zip(rows, found, strict=True))
        for key, task in tasks.items():
            if isinstance(task, Task) and (lack := judge.why_unusable(task, rules)):
                tasks[key] = RowProblem(f"for {task.task_id}, {lack}")
        return [tasks[key] for key in keys]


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
