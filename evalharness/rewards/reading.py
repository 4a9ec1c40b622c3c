"""What the judge's workers do for a reward: read a row's tests, and find a completion's program."""

from evalharness.benchmark.cells import RowProblem
from evalharness.benchmark.records import Task
from evalharness.extraction.extract import NO_CODE, Extraction, extract_program
from evalharness.rewards.own_tests import task_of
from evalharness.rewards.records import Item, Rubric


def own_task(rubric: Rubric, row: tuple[int, Item]) -> Task | RowProblem:
    number, item = row
    try:
        return task_of(item, rubric, f"row {number}")
    except RowProblem as problem:
        return problem
    except (AttributeError, RecursionError, TypeError, ValueError) as error:
        return RowProblem(f"its tests have a shape that we cannot read ({error})")


def last_program(answer: tuple[Task, str | list[str]]) -> Extraction:
    task, completion = answer
    found = Extraction("", NO_CODE)
    for turn in reversed([completion] if isinstance(completion, str) else completion):
        if (found := extract_program(turn, task)).program:
            break
    return found
