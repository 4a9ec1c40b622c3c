"""What the judge has its workers do."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from evalharness.benchmark.records import Tests
from evalharness.formats import format_of
from evalharness.languages.language import BuildError
from evalharness.runners.runner import Baseline, Runner
from evalharness.sandbox.sandbox import Sandbox
from evalharness.verdicts import FAIL, Rules, SuiteVerdict

T = TypeVar("T")
U = TypeVar("U")


def find_baseline(rules: Rules, runner: Runner[Tests], sandbox: Sandbox) -> Baseline:
    return runner.baseline(sandbox, rules)


def run_suite(
    answer: str, rules: Rules, runner: Runner[Tests], baseline: Baseline, sandbox: Sandbox
) -> SuiteVerdict:
    try:
        program = format_of(runner.task).program(answer, runner.task)
    except BuildError as error:
        return SuiteVerdict(FAIL, failure=error.failure, tests=len(runner.tests.inputs))
    return runner.run(sandbox, program, baseline, rules)


def apply(function: Callable[[T], U], items: Sequence[T], sandbox: Sandbox) -> list[U]:
    return list(map(function, items))
