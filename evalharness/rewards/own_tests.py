"""From the tests in a training set's row to a task."""

from evalharness.benchmark.card import TestColumns
from evalharness.benchmark.card_tests import with_tests
from evalharness.benchmark.cells import RowProblem
from evalharness.benchmark.records import BASE, NO_TESTS, Task
from evalharness.errors import InputError
from evalharness.languages.language import find_language
from evalharness.rewards.records import Item, Rubric
from evalharness.support.quiet import no_warnings


def task_of(item: Item, rubric: Rubric, task_id: str) -> Task:
    try:
        language = find_language(item.language.strip() or rubric.language).name
    except InputError as error:
        raise RowProblem(str(error)) from error
    task = Task(task_id, item.prompt, item.entry_point.strip(), "", {}, language=language)
    with no_warnings():
        columns = TestColumns(
            code="tests",
            setup="setup",
            tolerance=rubric.tolerance,
            checker=rubric.checker,
            same_process=rubric.same_process,
        )
        task = with_tests(task, BASE, columns, "tests", {"tests": item.tests, "setup": item.setup})
    if not task.suites:
        raise RowProblem(NO_TESTS)
    if task.is_cheatable and not rubric.same_process:
        raise RowProblem(f"test code in {language} can be cheated, so it needs same_process=True")
    return task
