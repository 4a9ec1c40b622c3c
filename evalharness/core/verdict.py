"""What the judge says of a program, and of a task that it cannot use."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from evalharness.sandbox.policy import Stopped
from evalharness.support.errors import HarnessError

PASS = "pass"
FAIL = "fail"
TIMEOUT = "timeout"  # as in EvalPlus, only for loading or a whole suite; one slow test is FAIL
NOT_RUN, SKIPPED = "not run", "skipped"  # only for a test
SHARED = "its tests share the program's process"  # why a task can be cheated
NO_MODULE = re.compile(r"ModuleNotFoundError: No module named '(\w+)")  # Python's own words


@dataclass(frozen=True)
class Failure:
    """Values and texts are shortened."""

    kind: str
    message: str = ""
    call: str | None = None
    """The failing test, as a call. None if the program failed while loading."""
    actual: str | None = None
    expected: str | None = None
    line: int | None = None
    log: str | None = field(default=None, compare=False)
    """The end of what its tests printed."""
    whole_actual: str = field(default="", compare=False)
    whole_expected: str = field(default="", compare=False)
    """Where `actual` and `expected` leave something out."""

    @classmethod
    def of(cls, stop: Stopped, remark: str = "") -> "Failure":
        return cls(stop.cause, stop.message + remark)

    @property
    def missing_module(self) -> str | None:
        found = NO_MODULE.match(self.message)
        return found[1] if found else None

    def __str__(self) -> str:
        if self.actual is not None:
            remark = f" ({self.message})" if self.message else ""
            return (
                f"{self.kind}: {self.call} returned {self.actual}, expected {self.expected}{remark}"
            )
        place = f" at line {self.line}" if self.line else ""
        test = f", in {self.call}" if self.call else ""
        return f"{self.kind}{place}: {self.message}{test}"


class TestOutcome(NamedTuple):
    name: str
    status: str
    seconds: float | None
    """Of CPU time, or as its test tool reports it. None if it was not measured."""


@dataclass(frozen=True)
class SuiteVerdict:
    status: str
    failed_tests: tuple[int, ...] = ()
    """By their places among the suite's inputs."""
    failure: Failure | None = None
    """The first one."""
    reached: int = 0
    """How many inputs, from the first on, came to an outcome."""
    tests: int = 0
    seconds: float = field(default=0, compare=False)
    collected: Sequence[int] = field(default=(), compare=False)
    """For test code, of which one text may hold many tests: how many passed, and how many count."""
    time_share: float = field(default=0, compare=False)
    """The most that it used of any time limit, from 0 to 1."""
    microseconds: Sequence[int] = field(default=(), compare=False)
    """For each input that was reached. Suites have thousands, so these stay bare numbers."""
    named: Sequence[TestOutcome] = field(default=(), compare=False)
    """The tests that a test tool has found in the inputs."""
    peak_memory_bytes: int = field(default=0, compare=False)
    figures: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """What else the suite has found out, as JSON. Results keep it, for metrics to read."""

    @property
    def share(self) -> Sequence[int]:
        """How many tests passed, and of how many."""
        return self.collected or (self.reached - len(self.failed_tests), self.tests)

    @property
    def outcomes(self) -> list[TestOutcome]:
        """A test that has no name of its own is named by its place, from 0."""
        if self.named:
            return list(self.named)
        statuses = [PASS] * self.reached + [NOT_RUN] * (self.tests - self.reached)
        for test in self.failed_tests:
            statuses[test] = FAIL
        seconds = {test: spent / 1e6 for test, spent in enumerate(self.microseconds)}
        return [TestOutcome(str(n), status, seconds.get(n)) for n, status in enumerate(statuses)]


@dataclass(frozen=True)
class Baseline:
    """What was learnt from running a suite before any program. It is cached."""

    seconds: float = 0
    """About what a right program will cost."""
    data: bytes = b""
    """For the suite alone."""
    why_cheatable: str = ""
    """Why a pass cannot be confirmed, if it cannot."""
    skipped: Sequence[str] = ()
    """The tests that every program skips."""
    why_unusable: str = ""
    """In place of raising that, where finding it out again in each run would cost too much."""


@dataclass(frozen=True)
class Verdict:
    suites: Mapping[str, SuiteVerdict]
    failure: Failure | None = None
    """The first. If the answer was cut off, filtered or refused, that is its kind."""
    cpu_seconds: float | None = None
    peak_memory_bytes: int | None = None
    is_near_time_limit: bool = False
    """Whether it passed a suite, but might not on a busier machine, where CPU time itself grows."""
    why_cheatable: str = ""
    skipped: Sequence[str] = ()
    """The tests that every program skips."""

    @classmethod
    def of(cls, suites: Mapping[str, SuiteVerdict], ending: str | None = None) -> "Verdict":
        failure = next((suite.failure for suite in suites.values() if suite.failure), None)
        if failure and ending:
            message = ": ".join(filter(None, [failure.kind, failure.message]))
            failure = replace(failure, kind=ending, message=message)
        return cls(
            suites,
            failure,
            round(sum(suite.seconds for suite in suites.values()), 6),
            max((suite.peak_memory_bytes for suite in suites.values()), default=0),
            any(suite.status == PASS and suite.time_share > 0.5 for suite in suites.values()),
        )

    @property
    def figures(self) -> Mapping[str, Any]:
        return {name: x for suite in self.suites.values() for name, x in suite.figures.items()}

    @property
    def failed_suite(self) -> str | None:
        return next((name for name, suite in self.suites.items() if suite.status != PASS), None)


class BuildError(Exception):
    """The answer is no program that could be run."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(str(failure))
        self.failure = failure


class BrokenTask(HarnessError):
    """The task's own code fails here, so no program can be judged on it."""

    def __init__(self, task_id: str, cause: str) -> None:
        super().__init__(task_id, cause)
        self.task_id = task_id
        self.cause = cause

    @staticmethod
    def of(task_id: str, failure: Failure) -> "BrokenTask":
        """For a failure of the task's own code."""
        if failure.missing_module:
            return MissingLibrary(task_id, f"a library is missing ({failure.missing_module})")
        return BrokenTask(task_id, str(failure))

    @property
    def reason(self) -> str:
        """To follow the task's name."""
        return f"the reference fails here ({self.cause})"

    def __str__(self) -> str:
        return f"The reference solution of {self.task_id} failed here ({self.cause})."


class UnusableTests(BrokenTask):
    """They could not tell a right program from a wrong one."""

    @property
    def reason(self) -> str:
        return self.cause

    def __str__(self) -> str:
        return f"For {self.task_id}, {self.cause}."


class MissingLibrary(UnusableTests):
    pass


class VacuousTests(UnusableTests):
    """They pass with no answer at all."""
