"""What a test runner must do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Generic, TypeVar

from evalharness.benchmark.records import Task, Tests
from evalharness.errors import InputError
from evalharness.languages.language import Language, Program, find_language
from evalharness.sandbox.sandbox import Sandbox
from evalharness.support import plugins
from evalharness.verdicts import Rules, SuiteVerdict

JOB_MODULES = ("evalharness.runners.confined.jobs",)

T = TypeVar("T", bound=Tests)


@dataclass(frozen=True)
class Baseline:
    """What was learnt from running a suite before any program. It is cached."""

    seconds: float = 0
    """About what a right program will cost."""
    data: bytes = b""
    """For the runner alone."""


class Runner(ABC, Generic[T]):
    """Runs one suite of one task. A worker keeps it, so it may remember what it has prepared.

    Every mishap is one of three. The program's own goes into the verdict, the task's is raised as
    BrokenTask, and ours as Fault.
    """

    languages: frozenset[str] | None = None
    """None is any."""
    may_be_left_out = True
    """Whether a broken task is left out of a score by name, rather than ending the run."""

    def __init__(self, task: Task, suite: str) -> None:
        self.task = task
        self.suite = suite

    @property
    def language(self) -> Language:
        """Not kept: a runner is pickled, for workers and for the cache's key."""
        return find_language(self.task.language)

    @cached_property
    def tests(self) -> T:
        return self.task.suites[self.suite]  # type: ignore[return-value]

    @property
    def needs_baseline(self) -> bool:
        return False

    def baseline(self, sandbox: Sandbox, rules: Rules) -> Baseline:
        return Baseline()

    @abstractmethod
    def run(
        self, sandbox: Sandbox, program: Program, baseline: Baseline, rules: Rules
    ) -> SuiteVerdict: ...

    def visible_tests(self, shown: str) -> T:
        """Those that stand in that prompt, and so may be shown to the model."""
        return replace(self.tests, inputs=[])  # type: ignore[type-var]


def runner_for(task: Task, suite: str) -> Runner[Tests]:
    kind = _runner_class(task.suites[suite].runner)
    if kind.languages is not None and task.language not in kind.languages:
        raise InputError(f"The tests of {task.task_id} cannot judge a program in {task.language}.")
    return kind(task, suite)


@cache
def _runner_class(name: str) -> type[Runner[Tests]]:
    kind: type[Runner[Tests]] = plugins.find(plugins.RUNNERS, name, "test runner").load()
    return kind
