"""Test code that is appended to the program, and shares its process: the way of most languages.

The tests print a marker at their end, so that an early exit is never a pass.
"""

import secrets
from dataclasses import replace

from evalharness.benchmark.records import AppendedTests
from evalharness.failure_kinds import CRASH
from evalharness.formats import format_of
from evalharness.languages.language import BuildError, Program
from evalharness.runners.runner import Baseline, Runner
from evalharness.runners.tally import Tally
from evalharness.sandbox.sandbox import Sandbox
from evalharness.verdicts import BrokenTask, Failure, Limits, Rules, SuiteVerdict, UnusableTests


class AppendedRunner(Runner[AppendedTests]):
    @property
    def needs_baseline(self) -> bool:
        return bool(self.task.reference) or not self.tests.are_known_to_check

    def baseline(self, sandbox: Sandbox, rules: Rules) -> Baseline:
        """The reference must pass. Where there is none, an empty program must fail."""
        task = self.task
        reference = format_of(task).program(task.reference, task)
        rules = replace(rules, limits=Limits(60, memory_bytes=rules.limits.memory_bytes))
        verdict = self.run(sandbox, reference, Baseline(), rules)
        if task.reference and verdict.failure:
            raise BrokenTask(task.task_id, str(verdict.failure))
        if not (task.reference or verdict.failure):
            raise UnusableTests(task.task_id, "its tests pass without any program")
        return Baseline(verdict.seconds if task.reference else 0)

    def visible_tests(self, shown: str) -> AppendedTests:
        """With none, the program is still built, so that the model hears of its compile errors."""
        visible = [tests for tests in self.tests.inputs if tests.strip() in shown]
        inputs = visible or [self.language.no_checks]
        return replace(self.tests, inputs=inputs, are_known_to_check=True)

    def run(
        self, sandbox: Sandbox, program: Program, baseline: Baseline, rules: Rules
    ) -> SuiteVerdict:
        tests, language = self.tests, self.language
        tally = Tally(len(tests.inputs), rules.every_test, lambda _: "")
        limit = rules.limits.for_test(baseline.seconds)
        suite_limit = rules.limits.for_suite(baseline.seconds)
        while tally.goes_on:
            marker = secrets.token_hex(12)
            try:
                source = language.with_tests(program, tests.inputs[tally.next_test], marker)
            except ValueError as error:
                raise UnusableTests(self.task.task_id, f"its tests cannot run: {error}") from error
            whole = Program({language.file_name: source}, has_tests=True, flags=tests.flags)
            seconds = max(0.1, min(limit, suite_limit - tally.seconds))
            try:
                executable = language.build(sandbox, whole, rules)
                ran = executable("", seconds)
            except BuildError as error:
                tally.record(error.failure)
                continue
            tally.charge(ran.seconds, limit, suite_limit)
            early = Failure(CRASH, "it exited before its tests had ended")
            tally.record(ran.failure or (None if marker in ran.output else early))
        return tally.verdict()
