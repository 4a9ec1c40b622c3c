"""Starting a judge that is known to work, since a broken one would score every program 0."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from evalharness.benchmark.records import BASE, AppendedTests, Calls, Task
from evalharness.errors import HarnessError
from evalharness.failure_kinds import WRONG_ANSWER
from evalharness.judge.judge import Judge
from evalharness.judge.pool import Pool
from evalharness.languages.language import find_language
from evalharness.runners.runner import JOB_MODULES
from evalharness.sandbox.host import choose_recipe
from evalharness.sandbox.interpreter import Interpreter
from evalharness.sandbox.recipe import Recipe
from evalharness.support.capacity import default_workers, largest_process
from evalharness.verdicts import Limits, Rules

logger = logging.getLogger(__name__)

TASK = Task("the self-check", "", "half", "def half(n): return n / 2", {BASE: Calls([[1], [6]])})
RIGHT = """
import tempfile
with tempfile.TemporaryFile() as file:
    file.write(b"scratch")
def half(n):
    return n / 2 + 1e-9
"""
# Libraries must work too, and a linear algebra library starts up only at its first real job.
USES_NUMPY = "import numpy; numpy.linalg.det(numpy.eye(50))"
WRONG = "def half(n): return [n]"


def fit_to_memory(limits: Limits) -> Limits:
    room = largest_process()
    if limits.memory_bytes <= room:
        return limits
    logger.warning("This job's memory lowers each program's limit to %d MiB.", room >> 20)
    return replace(limits, memory_bytes=room)


def recipe_here(allow_unconfined: bool = False, python: str | None = None) -> Recipe:
    interpreter = Interpreter.named(python) if python else None
    recipe = choose_recipe(allow_unconfined)
    return Recipe.for_guards(recipe.guards, interpreter) if interpreter else recipe


@contextmanager
def open_judge(recipe: Recipe, limits: Limits, workers: int | None = None) -> Iterator[Judge]:
    pool = Pool(replace(recipe, job_modules=JOB_MODULES), workers or default_workers())
    with closing(Judge(pool)) as judge:
        self_check(judge, limits)
        yield judge


def self_check(judge: Judge, limits: Limits) -> None:
    batch = judge.batch(Rules(Limits(memory_bytes=limits.memory_bytes)))
    imports = USES_NUMPY if judge.recipe.python.has("numpy") else ""
    right, wrong = (batch.submit(TASK, source)[BASE] for source in (imports + RIGHT, WRONG))
    if failure := right.result().failure:
        raise HarnessError(f"The judge's self-check failed a right program ({failure}).")
    failure = wrong.result().failure
    if failure is None or failure.kind != WRONG_ANSWER:
        raise HarnessError(f"The judge's self-check misjudged a wrong program ({failure}).")


def check_languages(judge: Judge, names: Iterable[str], limits: Limits) -> None:
    """Once for each judge. A toolchain that is missing or broken is an error."""
    for name in {*names} - judge.checked_languages:
        language = find_language(name)
        versions = ", ".join(language.versions.values())
        if example := language.example:
            batch = judge.batch(Rules(Limits(30, memory_bytes=limits.memory_bytes)))
            suites = {BASE: AppendedTests([example.tests], are_known_to_check=True)}
            task = Task("the self-check", "", "", "", suites, language=name)
            pending = [batch.submit(task, example.program.replace("{}", n)) for n in "23"]
            right, wrong = (each[BASE].result().failure for each in pending)
            if right or not wrong:
                outcome = f"failed a right program ({right})" if right else "passed a wrong program"
                raise HarnessError(
                    f"The self-check of {language.title} {outcome}, with {versions}."
                )
        judge.checked_languages.add(name)
