"""From the tests in a training set's row to a task."""

import re
from collections.abc import Mapping
from dataclasses import replace

from evalharness.benchmark.card import TestColumns
from evalharness.benchmark.card_tasks import helpers_in
from evalharness.benchmark.card_tests import RowProblem, assertions, make_tests
from evalharness.benchmark.records import BASE, Task, Tests, format_for
from evalharness.rewards.records import Item, Rubric
from evalharness.support.quiet import no_warnings

MOCKS = re.compile(r"^\s*(from|import) .*\bmock\b", re.MULTILINE)
JSON_OBJECT = re.compile(r'\s*\{\s*"')


def task_of(item: Item, rubric: Rubric, task_id: str) -> Task:
    """Raises RowProblem for tests that any program would pass, or that every one would fail."""
    cell = item.tests
    is_io = isinstance(cell, Mapping) or (isinstance(cell, str) and JSON_OBJECT.match(cell))
    columns = TestColumns(
        code="" if is_io else "tests",
        io="tests" if is_io else "",
        setup="setup",
        tolerance=rubric.tolerance,
        checker=rubric.checker,
        same_process=rubric.same_process,
    )
    task = Task(task_id, item.prompt, item.entry_point, "", {})
    with no_warnings():
        made = make_tests(columns, "tests", {"tests": cell, "setup": item.setup}, task)
        if not made:
            raise RowProblem("it has no tests")
        tests, entry_point = made
        if tests.sources:
            _check_reach(tests, task)
            task = replace(task, preamble=helpers_in(item.prompt))
    suites = {BASE: tests}
    return replace(
        task, entry_point=entry_point, suites=suites, answer_format=format_for(entry_point)
    )


def _check_reach(tests: Tests, task: Task) -> None:
    code = "\n".join(tests.sources)
    if tests.is_cheatable:
        return
    if MOCKS.search(code):
        raise RowProblem("its tests use mocks, which needs same_process=True")
    if task.entry_point and "import *" not in code:
        function = task.entry_point.rpartition(".")[2]
        calling = [*tests.sources, f"{function}(), unnamed"]  # so that some name is found
        used = assertions(calling, "", replace(task, entry_point=""), False).names
        known = {"unnamed", function, *re.findall(r"\w+", task.prompt)}
        if unknown := [name for name in used if name not in known]:
            raise RowProblem(
                f"its tests use {unknown[0]}, which neither they nor its prompt_column define"
            )
