"""Tests that are code: scripts of asserts, `check(candidate)`, unittest cases and pytest files."""

import json
import marshal
import re
import sys
from dataclasses import replace
from functools import cached_property

from evalharness.benchmark.records import PYTHON, Assertions
from evalharness.formats import format_of
from evalharness.languages.language import Program
from evalharness.runners.confined.testcode.instrumenting import compile_test
from evalharness.runners.confined.testcode.session import Plan, Text
from evalharness.runners.confined.testcode.tester import Division
from evalharness.runners.division import divide
from evalharness.runners.literal_asserts import LiteralRun, Texts, literal_asserts
from evalharness.runners.runner import Baseline, Runner
from evalharness.runners.test_run import TestRun
from evalharness.sandbox.sandbox import Sandbox
from evalharness.support.quiet import no_warnings
from evalharness.verdicts import BrokenTask, Limits, Rules, SuiteVerdict, UnusableTests

REFERENCE_LIMITS = Limits(min_test_seconds=60, min_suite_seconds=600)
SAME_PROCESS = "needs same_process, in a card or in the reward"
USES_PYTEST = re.compile(r"pytest|^(?:async +)?def test|^class Test\w*(?:\(\))?:", re.MULTILINE)


class TestCodeRunner(Runner[Assertions]):
    languages = frozenset([PYTHON])

    @property
    def needs_baseline(self) -> bool:
        return bool(self.task.reference) or self.tests.same_process

    def baseline(self, sandbox: Sandbox, rules: Rules) -> Baseline:
        """Test code holds its own expected values. The reference shows that it can be passed."""
        task, shares = self.task, self.tests.same_process
        memory = max(rules.limits.memory_bytes, Limits.memory_bytes)
        rules = replace(
            rules, limits=replace(REFERENCE_LIMITS, memory_bytes=memory), every_test=False
        )
        if not task.reference:
            self._try_without_program(sandbox, rules)
            return Baseline()
        reference = format_of(task).program(task.reference, task)
        run = self._run(sandbox, reference, rules, shares)
        run.measures = True
        if failure := run.verdict().failure:
            if not (shares or self._run(sandbox, reference, rules, True).verdict().failure):
                why = f"its reference passes only in the tests' process ({failure})"
                raise UnusableTests(task.task_id, f"{why}, which {SAME_PROCESS}")
            raise BrokenTask(task.task_id, str(failure))
        return Baseline(sum(run.seconds), json.dumps(run.seconds).encode())

    def run(
        self, sandbox: Sandbox, program: Program, baseline: Baseline, rules: Rules
    ) -> SuiteVerdict:
        seconds, spent = json.loads(baseline.data) if baseline.data else (), 0.0
        if self._literal_asserts:
            shortcut = LiteralRun(self._literal_asserts, self.tests.names[0], rules, seconds)
            if verdict := shortcut.verdict(sandbox, program):
                return verdict
            spent = shortcut.tally.seconds
        run = self._run(sandbox, program, rules, self.tests.same_process)
        run.reference_seconds, run.spent = seconds, spent
        return run.verdict()

    def visible_tests(self, shown: str) -> Assertions:
        words = f" {' '.join(shown.split())} " if format_of(self.task).is_source else ""
        code = [test for test in self.tests.inputs if f" {' '.join(test.split())} " in words]
        return replace(self.tests, inputs=code, setup=self.tests.setup if code else "")

    def _try_without_program(self, sandbox: Sandbox, rules: Rules) -> None:
        """Only across the boundary does it show that tests fail before they reach the program."""
        answer_format = format_of(self.task)
        empty = answer_format.program(answer_format.empty_answer(self.task), self.task)
        try:
            self._run(sandbox, empty, replace(rules, every_test=True), False).verdict()
        except UnusableTests as problem:
            if SAME_PROCESS not in problem.cause:
                raise

    def _run(self, sandbox: Sandbox, program: Program, rules: Rules, shares: bool) -> TestRun:
        plan = self._plans[shares] if shares in self._plans else self._plan(sandbox, shares)
        run = TestRun(
            self.task.task_id, sandbox, program, rules, self._plans.setdefault(shares, plan)
        )
        run.division = None if shares else self._division
        run.uses_pytest = self._uses_pytest
        return run

    @cached_property
    def _literal_asserts(self) -> Texts:
        with no_warnings():
            return literal_asserts(self.tests)

    @cached_property
    def _plans(self) -> dict[bool, Plan]:
        return {}

    @cached_property
    def _division(self) -> Division:
        with no_warnings():
            return divide(self.task, self.tests)

    @cached_property
    def _uses_pytest(self) -> bool:
        """A guess, which only decides whether pytest is imported ahead of time."""
        return any(map(USES_PYTEST.search, self.tests.sources))

    def _plan(self, sandbox: Sandbox, shares: bool) -> Plan:
        task, tests, texts, can_fail = self.task, self.tests, [], not self.tests.inputs
        is_our_python = sandbox.recipe.python.version == sys.version
        for number, source in enumerate(tests.sources, -1):
            try:
                with no_warnings():
                    compiled = compile_test(source, number, defers_imports=not shares)
            except (RecursionError, SyntaxError, ValueError) as error:
                raise UnusableTests(
                    task.task_id, f"its test code is not Python ({error})"
                ) from error
            can_fail |= compiled.can_fail
            if source:
                texts.append(
                    Text(number, source, marshal.dumps(compiled.code) if is_our_python else None)
                )
        if not can_fail:
            raise UnusableTests(task.task_id, "its tests check nothing, so any program would pass")
        return Plan(
            texts,
            task.entry_point if tests.names_entry_point or not tests.inputs else "",
            tests.required_names,
            tests.leaves_check_uncalled and bool(tests.required_names),
            tests.imports_solution,
        )
