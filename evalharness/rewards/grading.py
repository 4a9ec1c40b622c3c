"""From completions to grades, by the judge. Nothing is remembered between batches."""

import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from evalharness.answers.extraction import HAS_NO_CODE, extract_program
from evalharness.answers.formats import Function
from evalharness.benchmarks.card import TestColumns
from evalharness.benchmarks.loading import load_benchmark
from evalharness.benchmarks.row_tests import with_tests
from evalharness.benchmarks.rows import RowProblem
from evalharness.core.benchmark import Benchmark
from evalharness.core.config import Budget, JudgeConfig, Limits
from evalharness.core.sample import Sample
from evalharness.core.task import BASE, NO_TESTS, PYTHON, Task
from evalharness.core.task_ids import TaskIds
from evalharness.core.verdict import BrokenTask, Verdict
from evalharness.judge.cache import Cache
from evalharness.judge.judge import Judge
from evalharness.judge.pool import InlinePool
from evalharness.judge.startup import check_languages
from evalharness.languages.language import find_language
from evalharness.rewards.grades import Grade, Item, RewardConfig, bad_row
from evalharness.rewards.pools import POOLS
from evalharness.sandbox.sandbox import Sandbox
from evalharness.support.capacity import largest_process
from evalharness.support.errors import HarnessError, InputError
from evalharness.support.quiet import no_warnings

TEST_SECONDS = 6  # LiveCodeBench's, which is the most that the usual data sets give a test
SUITE_SECONDS = 120
PATIENCE = 2  # so that a loop is stopped early, and a program that is slow and right is not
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
        self,
        workers: int | None = None,
        python: str | None = None,
        among_peers: bool = False,
        allow_unconfined: bool = False,
    ) -> None:
        self._allow_unconfined = allow_unconfined
        self._among_peers = among_peers and not workers
        self._workers = workers
        self._python = python
        self._benchmarks: dict[str, Known] = {}
        self._cache: Cache | None = None
        self._lock = threading.Lock()

    def benchmark(self, dataset: str) -> Known:
        with self._lock:
            if dataset not in self._benchmarks:
                benchmark = load_benchmark(dataset)
                self._benchmarks[dataset] = benchmark, TaskIds(benchmark.tasks)
            return self._benchmarks[dataset]

    def grade(self, config: RewardConfig, items: Sequence[Item]) -> list[Grade]:
        known = self.benchmark(config.dataset) if config.dataset else None
        try:
            pool = POOLS.get(self._workers, self._python, self._among_peers, self._allow_unconfined)
            judge = Judge(pool, self._rules(config, known[0] if known else None))
            if known:  # a training set's own tests are too many to keep on disk
                judge.cache = self._cache = self._cache or Cache(pool.config)
        except InputError:
            raise
        except (HarnessError, OSError) as error:
            return [_ungraded(error)] * len(items)
        config = config.rules_alone()
        entries = _entries(items)
        grades = {} if known else _grade_in_workers(judge, config, entries)
        if left := [entry for entry in entries if entry.place not in grades]:
            grades |= _grade_all(judge, config, left, known)
        return [grades[entry.place] for entry in entries]

    def _rules(self, config: RewardConfig, benchmark: Benchmark | None) -> JudgeConfig:
        memory = min(
            (benchmark and benchmark.memory_bytes) or Limits.memory_bytes, largest_process()
        )
        if seconds := config.time_budget:
            budget = Budget(seconds, seconds, memory_bytes=memory)
        else:
            budget = Budget(
                (benchmark and benchmark.test_seconds) or TEST_SECONDS,
                (benchmark and benchmark.suite_seconds) or SUITE_SECONDS,
                memory_bytes=memory,
                seconds_per_passed_input=SECONDS_PER_PASSED_INPUT,
                is_per_check=True,
                patience=PATIENCE,
            )
        suites = benchmark.suites[:1] if benchmark and config.base_only else None
        return JudgeConfig(budget, suites, config.fraction, bool(self._python))


def _entries(items: Sequence[Item]) -> list[_Entry]:
    rows: dict[bytes, int] = {}
    return [
        _Entry(place, rows.setdefault(key := item.row_key(), place), len(key), item)
        for place, item in enumerate(items)
    ]


def _grade_in_workers(
    judge: Judge, config: RewardConfig, entries: Sequence[_Entry]
) -> dict[int, Grade]:
    """Those that are quick, many to a job, since a job apiece would keep this process busy."""
    quick = [
        entry
        for entry in entries
        if entry.row_bytes < SMALL_ROW_BYTES and (entry.item.language or config.language) == PYTHON
    ]
    if (size := min(MOST_IN_A_JOB, len(quick) // (JOBS_PER_WORKER * judge.pool.size))) < 2:
        return {}
    quick.sort(key=lambda entry: entry.row)
    jobs = [
        judge.pool.submit(partial(_grade_inline, judge.rules, config, quick[at : at + size]), 0)
        for at in range(0, len(quick), size)
    ]
    return {place: g for job in jobs if not job.exception() for place, g in job.result().items()}


def _grade_inline(
    rules: JudgeConfig, config: RewardConfig, entries: Sequence[_Entry], sandbox: Sandbox
) -> dict[int, Grade]:
    grades = _grade_all(Judge(InlinePool(sandbox), rules), config, entries, None)
    return {place: grade for place, grade in grades.items() if grade.error != "judge"}


def _grade_all(
    judge: Judge, config: RewardConfig, entries: Sequence[_Entry], known: Known | None
) -> dict[int, Grade]:
    @cache
    def judge_for(seconds: float | None) -> Judge:
        return Judge(judge.pool, _with_time_limit(judge.rules, config, seconds), judge.cache)

    try:
        rows = _tasks(judge, config, {entry.row: entry.item for entry in entries}, known)
        tasks = {row: task for row, task in rows.items() if isinstance(task, Task)}
        bare = {row: replace(task, suites={}) for row, task in tasks.items()}  # lighter to send
        usable = [entry for entry in entries if entry.row in tasks]
        samples = judge.pool.map(last_program, [(bare[e.row], e.item) for e in usable])
        verdicts = {
            entry.place: judge_for(entry.item.time_limit).evaluate(tasks[entry.row], sample)
            for entry, sample in zip(usable, samples, strict=True)
        }
    except InputError:
        raise
    except (HarnessError, OSError) as error:
        return {entry.place: _ungraded(error) for entry in entries}
    return {
        entry.place: _grade(task, verdicts[entry.place], config)
        if isinstance(task := rows[entry.row], Task)
        else task
        for entry in entries
    }


def _with_time_limit(
    rules: JudgeConfig, config: RewardConfig, seconds: float | None
) -> JudgeConfig:
    """A row's own limit is for each of its tests. The user's budget comes before it."""
    if config.time_budget or not seconds:
        return rules
    suite, earned = max(SUITE_SECONDS, seconds), max(SECONDS_PER_PASSED_INPUT, seconds)
    limits = replace(
        rules.limits,
        min_test_seconds=seconds,
        min_suite_seconds=suite,
        seconds_per_passed_input=earned,
        patience=0,
    )
    return replace(rules, limits=limits)


def _tasks(
    judge: Judge,
    config: RewardConfig,
    rows: Mapping[int, Item],
    known: Known | None,
) -> dict[int, Task | Grade]:
    """For a row that cannot be judged, the grade that says why."""
    if known:
        found = [_benchmark_task(*known, item, config) for item in rows.values()]
    else:
        found = list(judge.pool.map(partial(own_task, config), [*rows.items()]))

    @cache
    def toolchain_fault(language: str) -> Grade | None:
        try:
            check_languages(judge.pool, [language], judge.rules.limits)
        except HarnessError as error:
            return _ungraded(error)
        return None

    def checked(task: Task | RowProblem) -> Task | Grade:
        if isinstance(task, RowProblem):
            return bad_row(str(task))
        return toolchain_fault(task.language) or task

    return dict(zip(rows, map(checked, found), strict=True))


def _benchmark_task(
    benchmark: Benchmark, ids: TaskIds, item: Item, config: RewardConfig
) -> Task | RowProblem:
    if item.task_id is None or (task_id := ids.find(item.task_id)) is None:
        return RowProblem(f"{benchmark.name} has no task {item.task_id!r}")
    if benchmark.tasks[task_id].is_cheatable and not config.same_process:
        return RowProblem(f"the tests of {task_id} can be cheated, so they need same_process=True")
    return benchmark.tasks[task_id]


def _grade(task: Task, pending: Future[Verdict], config: RewardConfig) -> Grade:
    try:
        verdict = pending.result()
    except HarnessError as error:
        return _ungraded(error)
    if (why := verdict.why_cheatable) and not config.same_process:
        return bad_row(f"for {task.task_id}, {why}, which needs same_process=True")
    if not (failure := verdict.failure):
        if not config.speed:
            return Grade(reward=1)
        if not (par := verdict.figures.get("reference_cost")):
            return bad_row(f"{task.task_id} has no measured suite, which speed needs")
        return Grade(reward=1 - config.speed + config.speed * par / (par + verdict.figures["cost"]))
    passed, counted = map(sum, zip(*(s.share for s in verdict.suites.values()), strict=True))
    reward = passed / counted if config.fraction and not config.speed and passed < counted else 0
    return Grade(reward=reward, kind=failure.kind, reason=str(failure))


def _ungraded(error: Exception) -> Grade:
    return Grade(
        reward=None, reason=str(error), error="task" if isinstance(error, BrokenTask) else "judge"
    )


def task_of(item: Item, config: RewardConfig, task_id: str) -> Task:
    try:
        language = find_language(item.language.strip() or config.language).name
    except InputError as error:
        raise RowProblem(str(error)) from error
    task = Task(task_id, item.prompt, item.entry_point.strip(), "", {}, Function(), language)
    with no_warnings():
        columns = TestColumns(
            code="tests",
            setup="setup",
            tolerance=config.tolerance,
            checker=config.checker,
            same_process=config.same_process,
        )
        task = with_tests(task, BASE, columns, "tests", {"tests": item.tests, "setup": item.setup})
    if not task.suites:
        raise RowProblem(NO_TESTS)
    if task.is_cheatable and not config.same_process:
        raise RowProblem(f"test code in {language} can be cheated, so it needs same_process=True")
    return task


def own_task(config: RewardConfig, row: tuple[int, Item]) -> Task | RowProblem:
    number, item = row
    try:
        return task_of(item, config, f"row {number}")
    except RowProblem as problem:
        return problem
    except (AttributeError, RecursionError, TypeError, ValueError) as error:
        return RowProblem(f"its tests have a shape that we cannot read ({error})")


def last_program(answer: tuple[Task, Item]) -> Sample:
    """A turn may edit what the earlier ones left."""
    task, item = answer
    programs, problem = list[str](), HAS_NO_CODE
    for turn in [item.completion] if isinstance(item.completion, str) else item.completion:
        found = extract_program(turn, task, programs, item.is_thinking)
        if found.problem:
            problem = found.problem
        else:
            programs.append(found.program)
    return Sample(task.task_id, "".join(programs[-1:]), {"extraction_problem": problem})
