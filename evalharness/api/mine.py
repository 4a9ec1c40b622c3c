"""Repository tasks from a project's own commits: those that change both code and tests."""

import json
import logging
import os
import re
import shutil
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from tqdm import tqdm

from evalharness.benchmarks.card import FORMAT_VERSION, RepositoryTable
from evalharness.benchmarks.repositories import repository_task
from evalharness.core.benchmark import Benchmark
from evalharness.core.config import JudgeConfig
from evalharness.core.task import BASE, Task
from evalharness.core.verdict import PASS, BuildError, UnusableTests
from evalharness.judge.judge import Judge
from evalharness.judge.settings import JudgeSettings, open_judge
from evalharness.sandbox.policy import Exit
from evalharness.sandbox.sandbox import Sandbox
from evalharness.suites.checkouts import checkout_folder
from evalharness.suites.logs import last_exception, read_log
from evalharness.suites.repository import RepositoryTests, is_test_module
from evalharness.support.errors import InputError
from evalharness.support.git import git

logger = logging.getLogger(__name__)

AMONG_TESTS = re.compile(r"(?:^|/)(?:tests?|testing|__tests__)/|(?:^|/)conftest\.py$")
PROSE = re.compile(r"(?i)\.(?:md|rst|txt)$|^(?:docs?|\.github)/")
MOST_FILES = 20
SECONDS = 300
WHOLE_SUITE, CHANGED_TESTS = "pytest --continue-on-collection-errors", "pytest {tests}"
WHOLE_SUITE_SECONDS = 60
HOPELESS = 5  # so many commits whose tests cannot run, and none whose can, mean a wrong command
DIFF = ("diff", "--no-renames", "--no-color", "--no-ext-diff", "--no-textconv", "--no-relative")

Row = dict[str, Any]


class NotATask(UnusableTests):
    """Its tests ran, but show no fix."""


def mine(
    clone: Path,
    revisions: str,
    table: RepositoryTable,
    card: Path,
    count: int,
    settings: JudgeSettings,
) -> int:
    """Writes the card and its rows, the latest commit's first, and returns how many they are.

    Without a test command, it is pytest on the whole suite if that is quick.
    """
    rows_file = card.with_suffix(".jsonl")
    if taken := next(filter(Path.exists, [card, rows_file]), None):
        raise InputError(f"{taken} exists already. Choose another --output.")
    found, causes = 0, Counter[str]()
    with (
        open_judge(Benchmark(card.stem, "", {}, test_seconds=SECONDS), settings) as judge,
        tqdm(desc="Mining", unit="task", total=count, disable=None) as progress,
    ):
        if not table.test:
            table = table.model_copy(update={"test": _test_command(clone, revisions, table, judge)})
        rows = _candidates(clone, revisions, table)
        pending: deque[tuple[Row, Future[Row]]] = deque()
        while found < count:
            for row in islice(rows, min(judge.pool.size, count - found) - len(pending)):
                task = repository_task(row, str(clone), table.recipe, table.test)
                pending.append((row, judge.pool.submit(partial(find_tests, task, judge.rules), 0)))
            if not pending:
                break
            row, lists = pending.popleft()
            try:
                row |= lists.result()
            except UnusableTests as error:
                logger.info("%s is no task: %s.", error.task_id, error.cause)
                causes["ran" if isinstance(error, NotATask) else "failed"] += 1
                if causes["failed"] == HOPELESS and not (found or causes["ran"]):
                    break
                continue
            if not found:
                card.write_text(_card_text(card, clone, table), encoding="utf-8")
            with rows_file.open("a") as file:
                file.write(json.dumps(row) + "\n")
            found += 1
            progress.update()
    if causes["failed"] and not found:
        raise InputError(
            f"No task was found, and the tests of {causes['failed']} commits could not run. "
            "Check --package, --install and --test."
        )
    if not found:
        raise InputError(f"No commit in {revisions} changes code and makes a test of its own pass.")
    return found


def _test_command(clone: Path, revisions: str, table: RepositoryTable, judge: Judge) -> str:
    """Only the whole suite shows all that a patch breaks, but each patch has to wait for it."""
    table = table.model_copy(update={"test": WHOLE_SUITE})
    for row in islice(_candidates(clone, revisions, table), HOPELESS):
        task = repository_task(row, str(clone), table.recipe, table.test)
        with suppress(UnusableTests):
            trial = partial(ends_within, WHOLE_SUITE_SECONDS, task, judge.rules)
            if judge.pool.submit(trial, 0).result():
                break
            logger.info(
                "The whole suite does not end within %d s, so a task has only the files of tests "
                "that its commit changes. --test pytest runs them all.",
                WHOLE_SUITE_SECONDS,
            )
            return CHANGED_TESTS
    return WHOLE_SUITE


def ends_within(seconds: float, task: Task, rules: JudgeConfig, sandbox: Sandbox) -> bool:
    return not _run_tests(task, task.reference, seconds, rules, sandbox).stopped


def _run_tests(
    task: Task, patch: str, seconds: float, rules: JudgeConfig, sandbox: Sandbox
) -> Exit:
    suite = task.suite(BASE)
    assert isinstance(suite, RepositoryTests)
    try:
        return suite.run_command(sandbox, patch, rules, seconds)
    except BuildError as error:
        raise UnusableTests(task.task_id, str(error)) from error


def find_tests(task: Task, rules: JudgeConfig, sandbox: Sandbox) -> Row:
    """A test counts only if it passes in both of two runs with the fix."""
    assert task.environment.checkout

    def passing(patch: str) -> list[str]:
        ended = _run_tests(task, patch, rules.limits.min_test_seconds, rules, sandbox)
        log = ended.stdout.decode(errors="replace")
        names = [n for n, status in read_log(log, with_spellings=False).items() if status == PASS]
        if patch and not names:
            said = ended.stopped or last_exception(log) or " ".join(log.split())[-300:]
            raise UnusableTests(task.task_id, f"no test passes after it ({said})")
        return names

    try:
        after, before = passing(task.reference), set(passing(""))
        again = set(passing(task.reference)) if {*after} - before else set()
        if not (fixed := [name for name in after if name in again and name not in before]):
            raise NotATask(task.task_id, "no test fails before it and passes after it")
    except UnusableTests:
        shutil.rmtree(checkout_folder(task.environment.checkout), ignore_errors=True)
        raise
    return {"FAIL_TO_PASS": fixed, "PASS_TO_PASS": [n for n in after if n in again and n in before]}


def _candidates(clone: Path, revisions: str, table: RepositoryTable) -> Iterator[Row]:
    history = git(
        clone,
        "log",
        "--no-merges",
        "--min-parents=1",
        "--format=%H %P %cI",
        "--end-of-options",
        revisions,
        "--",
    )
    name = clone.name.removesuffix(".git")
    for commit, parent, date in map(str.split, history.splitlines()):
        paths = git(clone, *DIFF, "--name-only", "-z", parent, commit).split("\0")[:-1]
        tests = [path for path in paths if AMONG_TESTS.search(path) or is_test_module(path)]
        others = [path for path in paths if path not in tests]
        has_tests = any(map(is_test_module, tests)) if "{tests}" in table.test else tests
        if has_tests and len(paths) <= MOST_FILES and not all(map(PROSE.search, others)):
            diff = partial(
                git,
                clone,
                *DIFF,
                "--binary",
                "--src-prefix=a/",
                "--dst-prefix=b/",
                parent,
                commit,
                "--",
            )
            yield {
                "instance_id": f"{name}-{commit[:10]}",
                "repo": name,
                "base_commit": parent,
                "created_at": date,
                "problem_statement": git(clone, "log", "-1", "--format=%B", commit).strip(),
                "patch": diff(*(f":(top,literal){path}" for path in others)),
                "test_patch": diff(*(f":(top,literal){path}" for path in tests)),
                "FAIL_TO_PASS": [],
                "PASS_TO_PASS": [],
            }


def _card_text(card: Path, clone: Path, table: RepositoryTable) -> str:
    keys = {
        "path": os.path.relpath(clone, card.resolve().parent),
        **table.model_dump(exclude_defaults=True),
    }
    lines = [f"format_version = {FORMAT_VERSION}", "", "[source]"]
    lines += [
        f"path = {json.dumps(card.with_suffix('.jsonl').name, ensure_ascii=False)}",
        "",
        "[repository]",
    ]
    lines += [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items()]
    return "\n".join(lines) + "\n"
