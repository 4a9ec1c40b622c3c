"""Starting a judge that is known to work, since a broken one would score every program 0."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from evalharness.answers.formats import Function
from evalharness.core.config import JudgeConfig, Limits
from evalharness.core.failure_kinds import WRONG_ANSWER
from evalharness.core.sample import Sample
from evalharness.core.task import BASE, Task
from evalharness.core.verdict import Failure
from evalharness.judge.cache import software_digest
from evalharness.judge.judge import Judge
from evalharness.judge.pool import Pool
from evalharness.languages.language import find_language
from evalharness.sandbox.config import SandboxConfig
from evalharness.sandbox.host import choose_sandbox, host_state
from evalharness.sandbox.interpreter import Interpreter
from evalharness.suites.appended import AppendedTests
from evalharness.suites.calls import Calls
from evalharness.support.capacity import default_workers, largest_process
from evalharness.support.errors import HarnessError
from evalharness.support.files import remembered

logger = logging.getLogger(__name__)

JOB_MODULES = ("evalharness.suites.confined.jobs",)
TASK = Task(
    "the self-check", "", "half", "def half(n): return n / 2", {BASE: Calls([[1], [6]])}, Function()
)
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


def sandbox_here(allow_unconfined: bool = False, python: str | None = None) -> SandboxConfig:
    interpreter = Interpreter.named(python) if python else None
    config = choose_sandbox(allow_unconfined)
    return SandboxConfig.for_guards(config.guards, interpreter) if interpreter else config


@contextmanager
def open_pool(config: SandboxConfig, limits: Limits, workers: int | None = None) -> Iterator[Pool]:
    pool = Pool(replace(config, job_modules=JOB_MODULES), workers or default_workers())
    with closing(pool):
        state = host_state(), software_digest(pool.config), pool.config.guards, limits.memory_bytes
        remembered("self-check", state, lambda: self_check(pool, limits))
        yield pool


def self_check(pool: Pool, limits: Limits) -> None:
    imports = USES_NUMPY if pool.config.python.has("numpy") else ""
    right, wrong = _failures(pool, limits, TASK, imports + RIGHT, WRONG)
    if right:
        raise HarnessError(f"The judge's self-check failed a right program ({right}).")
    if wrong is None or wrong.kind != WRONG_ANSWER:
        raise HarnessError(f"The judge's self-check misjudged a wrong program ({wrong}).")


def check_languages(pool: Pool, names: Iterable[str], limits: Limits) -> None:
    """Once for each pool. A toolchain that is missing or broken is an error."""
    for name in {*names} - pool.checked_languages:
        language = find_language(name)
        versions = ", ".join(language.versions.values())
        if example := language.example:
            suites = {BASE: AppendedTests([example.tests], are_known_to_check=True)}
            task = Task(TASK.task_id, "", "", "", suites, Function(), name)
            programs = (example.program.replace("{}", number) for number in "23")
            right, wrong = _failures(pool, limits, task, *programs)
            if right or not wrong:
                outcome = f"failed a right program ({right})" if right else "passed a wrong program"
                raise HarnessError(
                    f"The self-check of {language.title} {outcome}, with {versions}."
                )
        pool.checked_languages.add(name)


def _failures(pool: Pool, limits: Limits, task: Task, *programs: str) -> list[Failure | None]:
    judge = Judge(pool, JudgeConfig(Limits(30, memory_bytes=limits.memory_bytes)))
    pending = [judge.evaluate(task, Sample(task.task_id, program)) for program in programs]
    return [verdict.result().failure for verdict in pending]
