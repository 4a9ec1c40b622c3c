"""Whether a task's tests let wrong programs through."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from evalharness.benchmark.records import PYTHON, Calls, Streams, Task
from evalharness.formats import format_of
from evalharness.judge.judge import Judge
from evalharness.languages.python.parsing import mutants
from evalharness.support.quiet import huge_integers, no_warnings
from evalharness.verdicts import BrokenTask, Rules
from evalharness.workflows.check.findings import CONSTANT, MUTANTS, Finding

MOST_MUTANTS = 15
FEWEST_SURVIVORS = 3  # one or two may well do the same as the reference
CLEAR_LEAD = 4  # of mutants caught over those missed, at which the tests are clearly not weak
LEAST_SECONDS = 0.25
SLOWDOWN = 3  # that a mutant is allowed, against the reference


def find_weakness(judge: Judge, rules: Rules, task: Task, seconds: float) -> Finding | None:
    """For a task whose reference, if it has one, passes and takes so many seconds."""
    if task.language != PYTHON or not format_of(task).is_source:
        return None
    limits = rules.limits
    if task.reference:
        limit = LEAST_SECONDS + SLOWDOWN * seconds  # many mutants never end
        limits = replace(limits, min_test_seconds=limit, min_suite_seconds=2 * limit)
    # A batch for each suite, so that the large one runs only what has passed the small one.
    batches = [
        judge.batch(replace(rules, limits=limits, suites=[name], every_test=False))
        for name in task.suites
        if rules.suites is None or name in rules.suites
    ]

    def passes(program: str) -> bool:
        verdicts = (f.result() for batch in batches for f in batch.submit(task, program).values())
        with suppress(BrokenTask):  # the tests have come to no verdict on this program
            return not any(verdict.failure for verdict in verdicts)
        return False

    required = (name for tests in task.suites.values() for name in tests.required_names)
    names = {name for name in [task.entry_point, *required] if name}
    with no_warnings(), huge_integers():
        constants = list(_constant_answers(task, names))
        used = [name.rpartition(".")[2] for name in names]
        changed = list(islice(mutants.mutants(task.reference, used, task.task_id), MOST_MUTANTS))
    if any(map(passes, constants)):
        counts = [len(tests.inputs) for tests in task.suites.values() if not tests.sources]
        return Finding(task.task_id, CONSTANT, "it has only one test" if counts == [1] else "")
    survivors, caught = [], 0
    for mutant in changed:
        if passes(mutant.source):
            survivors.append(mutant)
        else:
            caught += 1
        if caught - len(survivors) >= CLEAR_LEAD or 2 * caught >= len(changed):
            return None
    if len(survivors) < FEWEST_SURVIVORS:
        return None
    cause = f"{len(survivors)} of {len(changed)}, such as {survivors[0].change}"
    return Finding(task.task_id, MUTANTS, cause)


def _constant_answers(task: Task, names: set[str]) -> Iterator[str]:
    """A constant that passes all the tests passes the first, so that one's answer is tried."""
    tests = next(iter(task.suites.values()))
    if isinstance(tests, Streams):
        for output in [first := tests.outputs[0], *getattr(first, "others", ())]:
            yield f"print({output!r})"
    elif task.reference:
        yield mutants.repeating_first_result(task.reference, names)
    elif isinstance(tests, Calls) and tests.outputs:
        yield mutants.returning(tests.outputs[0], names)
    else:
        yield mutants.returning(mutants.first_expected("\n".join(tests.sources)), names)
