"""Tests that call a function on each input, and compare what it returns."""

import pickle
import re
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

from typing_extensions import Self

from evalharness.core.config import JudgeConfig, Limits
from evalharness.core.failure_kinds import TIME, WRONG_ANSWER
from evalharness.core.suite_run import SuiteRun
from evalharness.core.task import BASE, PYTHON, Program, Suite
from evalharness.core.verdict import FAIL, TIMEOUT, Baseline, BrokenTask, Failure, SuiteVerdict
from evalharness.languages.python.running import arguments_for, failure_in, policy_for
from evalharness.sandbox.confined import wire
from evalharness.sandbox.policy import Frame, Stopped, out_of_time
from evalharness.sandbox.process import Process
from evalharness.sandbox.sandbox import Sandbox
from evalharness.suites.comparison import IN_FULL_FACTOR, Comparison
from evalharness.suites.confined import frames
from evalharness.suites.confined.caller import run_program, run_reference
from evalharness.suites.confined.preview import preview, preview_call, whole
from evalharness.suites.confined.summary import shape_in
from evalharness.suites.confined.values import Garbled, decode

HANDLING_FACTOR = 5  # our work on a program's result, against our work on the reference's
REFERENCE_SECONDS = 600
# Stored outputs go the way of any reference's results, with this as the reference.
IDENTITY = {"source": "def f(x): return x", "preamble": "", "entry_point": "f", "drains": False}
COMMA = r"\s*,\s*"


class Step(NamedTuple):
    kind: bytes
    payload: bytes
    seconds: float
    handling_seconds: float
    """Our own work after the step: encoding the result, freeing it, reading the next input."""

    def preview(self, describe: Callable[[object], str] = preview) -> str | None:
        """Of the value that it gave. A large one is known only by its summary."""
        if self.kind == frames.SUMMARY:
            return shape_in(self.payload) or None
        with suppress(Garbled):
            return describe(decode(self.payload))
        return None


@dataclass(frozen=True)
class Expected:
    loading: Step
    tests: list[Step]

    @cached_property
    def seconds(self) -> float:
        return self.loading.seconds + sum(test.seconds for test in self.tests)

    @cached_property
    def handling_seconds(self) -> float:
        return self.loading.handling_seconds + sum(test.handling_seconds for test in self.tests)

    @cached_property
    def summarized(self) -> frozenset[int]:
        return frozenset(i for i, test in enumerate(self.tests) if test.kind == frames.SUMMARY)

    def as_baseline(self) -> Baseline:
        records = (
            wire.HEADER.pack(step.kind, len(step.payload), step.seconds, step.handling_seconds)
            + step.payload
            for step in (self.loading, *self.tests)
        )
        return Baseline(self.seconds + self.handling_seconds, b"".join(records))


@lru_cache(maxsize=8)
def expected_in(baseline: Baseline) -> Expected:
    steps, data, at = [], baseline.data, 0
    while at < len(data):
        kind, size, seconds, handling = wire.HEADER.unpack_from(data, at)
        at += wire.HEADER.size + size
        steps.append(Step(kind, data[at - size : at], seconds, handling))
    return Expected(steps[0], steps[1:])


@dataclass(frozen=True)
class Calls(Suite):
    """A suite that calls the function on each input, and compares what it returns."""

    inputs: Sequence[Sequence[object]]
    """One list of positional arguments per test."""
    atol: float = 0.0
    checker: str | None = None
    """Source that defines `check(args, actual, expected)`. It runs confined, on a result that does
    not equal the expected one, and returns True, False, or None to leave it to the tolerance."""
    iterates_result: bool = False
    """Whether an iterator that the function returns is drained into a list."""
    outputs: Sequence[object] | None = None
    """The expected values. None takes them from the reference solution."""

    @property
    def runs_reference(self) -> bool:
        return self.outputs is None

    def with_inputs(self, inputs: Sequence[Sequence[object]]) -> "Calls":
        return replace(self, inputs=inputs, outputs=None)

    languages = frozenset([PYTHON])
    may_be_left_out = (
        False  # the reference supplies the expected values, so its failure ends the run
    )

    @property
    def needs_baseline(self) -> bool:
        return True

    @cached_property
    def pickled_inputs(self) -> list[bytes]:
        """One by one, so that a test that changes its arguments spoils no other."""
        return [pickle.dumps(args, protocol=5) for args in self.inputs]

    def prepare(self, sandbox: Sandbox, rules: JudgeConfig) -> Baseline:
        memory = max(rules.limits.memory_bytes, Limits.memory_bytes)
        reference = self.task.program(self.task.reference)
        policy = replace(policy_for(sandbox, rules, reference), memory_bytes=memory)
        inputs = [self._reference_input(test) for test in range(len(self.inputs))]
        job = {**self._reference(rules), "libraries": rules.environment.libraries}
        replies = []
        with closing(sandbox.start(run_reference, policy, inputs=inputs, **job)) as process:
            process.gathers_replies = True
            try:
                for _ in range(len(inputs) + 2):  # loading, the tests, and the end
                    process.monitor.begin_step(REFERENCE_SECONDS)
                    replies.append(frame := process.receive())
                    if frame.kind == wire.FAILED:
                        raise BrokenTask.of(self.task.task_id, failure_in(frame))
            except Stopped as stop:
                raise BrokenTask(self.task.task_id, str(stop)) from stop
        loading, *tests = (
            Step(
                step.kind, step.payload, step.finished - step.started, after.started - step.finished
            )
            for step, after in pairwise(replies)
        )
        return Expected(loading, tests).as_baseline()

    def run_tests(
        self, sandbox: Sandbox, program: Program, baseline: Baseline, run: SuiteRun
    ) -> Generator[Failure | None, None, None]:
        expected, rules, first = expected_in(baseline), run.rules, run.next_test
        run.suite_limit = rules.limits.for_suite(expected.seconds)
        cost = expected.seconds, expected.handling_seconds
        comparison = Comparison(
            sandbox, rules.limits, self.atol, self.checker, self._reference(rules), cost
        )
        process = sandbox.start(
            run_program,
            policy_for(sandbox, rules, program),
            inputs=self.pickled_inputs[first:],
            first=first,
            summarized=expected.summarized,
            **self._function(program, rules),
        )
        process.gathers_replies, spent_before = not expected.summarized, run.seconds
        with closing(comparison), closing(process):
            allowance = 1 + IN_FULL_FACTOR * expected.handling_seconds
            process.monitor.begin_job(run.suite_limit - spent_before, allowance)
            try:
                if (frame := _step(process, expected.loading, run)).kind != wire.DONE:
                    return run.fail(failure_in(frame))
            except Stopped as stop:
                status = TIMEOUT if stop.cause == TIME else FAIL
                return run.fail(Failure.of(stop, ", while loading"), status)
            run.has_loaded()
            try:
                for test, wanted in enumerate(expected.tests[first:], first):
                    yield self._check(process, comparison, test, wanted, run)
            except Stopped:
                run.seconds = max(run.seconds, spent_before + process.monitor.used())
                raise

    def explain(self, baseline: Baseline, test: int, failure: Failure) -> Failure:
        call = preview_call(self.task.entry_point.rpartition(".")[2], self.inputs[test])
        if not failure.expected:
            wanted = expected_in(baseline).tests[test]
            in_full = wanted.preview(whole) if wanted.kind == wire.VALUE else ""
            failure = replace(failure, expected=wanted.preview(), whole_expected=in_full or "")
        return replace(failure, call=failure.call or call)

    def visible_tests(self, shown: str) -> Self:
        name = self.task.entry_point.rpartition(".")[2]
        kept = [test for test, args in enumerate(self.inputs) if is_example(name, args, shown)]
        outputs = None if self.outputs is None else [self.outputs[test] for test in kept]
        return replace(self, inputs=[self.inputs[test] for test in kept], outputs=outputs)

    def _check(
        self, program: Process, comparison: Comparison, test: int, wanted: Step, run: SuiteRun
    ) -> Failure | None:
        """A result is right by its bytes if they are the reference's, or else by the comparator."""
        frame = _step(program, wanted, run)
        if wanted.kind == frame.kind == wire.VALUE and frame.payload == wanted.payload:
            return None
        if wanted.kind == frame.kind == frames.SUMMARY:
            if frame.payload == wanted.payload:
                program.send(False)
                return None
            shapes = shape_in(frame.payload), shape_in(wanted.payload)
            if all(shapes) and shapes[0] != shapes[1] and not self.checker:
                program.send(False)
                return Failure(WRONG_ANSWER, actual=shapes[0], expected=shapes[1])
            program.send(True)
            allowance = IN_FULL_FACTOR * wanted.handling_seconds
            program.monitor.begin_step(run.rules.limits.min_test_seconds, allowance)
            frame = program.receive()
        if frame.kind not in (wire.VALUE, wire.PART):
            return failure_in(frame)
        stored = wanted.payload if wanted.kind == wire.VALUE else None
        reference_args = self._reference_input(test) if stored is None else b""
        comparison.was_heavy |= wanted.kind == frames.SUMMARY
        cost = wanted.seconds, wanted.handling_seconds
        comparison.expect(self.pickled_inputs[test], stored, reference_args, cost)
        while frame.kind == wire.PART:
            comparison.add(frame.payload)
            frame = program.receive()
        return comparison.compare(frame.payload) if frame.kind == wire.VALUE else failure_in(frame)

    def _function(self, program: Program, rules: JudgeConfig) -> dict[str, Any]:
        """The arguments that tell a confined job which function to load and call."""
        called = {"entry_point": self.task.entry_point, "drains": self.iterates_result}
        return arguments_for(program, rules) | called

    def _reference(self, rules: JudgeConfig) -> dict[str, Any]:
        """Likewise, for the function that gives the expected values."""
        if self.outputs is not None:
            return IDENTITY
        job = self._function(self.task.program(self.task.reference), rules)
        return {name: job[name] for name in IDENTITY}

    def _reference_input(self, test: int) -> bytes:
        outputs = self.outputs
        return self.pickled_inputs[test] if outputs is None else pickle.dumps([outputs[test]])


@dataclass(frozen=True)
class UnwrappedCalls(Calls):
    """Each output stood in a list of one, as in APPS and TACO, and has been taken out.

    The row cannot tell us that the function does not return such lists, so a program may do that
    instead, in every test.
    """

    def run(
        self, sandbox: Sandbox, program: Program, baseline: Baseline, rules: JudgeConfig
    ) -> SuiteVerdict:
        verdict = super().run(sandbox, program, baseline, rules)
        actual = verdict.failure and verdict.failure.actual
        returns_list = (actual or "").startswith(("[", "(", "<list", "<tuple"))
        if not (returns_list and 0 in verdict.failed_tests):
            return verdict
        outputs = [[each] for each in self.outputs or ()]
        wrapped = Calls(self.inputs, self.atol, self.checker, outputs=outputs)
        other = replace(self.task, suites={BASE: wrapped}).suite(BASE)
        second = other.run(sandbox, program, other.prepare(sandbox, rules), rules)
        return second if second.share[0] > verdict.share[0] else verdict


def _step(program: Process, reference: Step, run: SuiteRun) -> Frame:
    """Each step is timed twice. The process reports the time inside the function alone, which is
    exact but could be forged. The resource monitor ends a step that runs on past that limit.
    """
    run.test_limit = run.rules.limits.for_test(reference.seconds)
    program.monitor.begin_step(run.test_limit, HANDLING_FACTOR * reference.handling_seconds)
    frame = program.receive()
    if not 0 <= (seconds := frame.finished - frame.started) <= run.test_limit:
        raise out_of_time(run.test_limit, whole_job=False)
    run.charge(seconds)
    if run.seconds > run.suite_limit:
        raise out_of_time(run.suite_limit, whole_job=True)
    return frame


def is_example(name: str, args: Sequence[object], shown: str) -> bool:
    """As `name(1, 2)`, `Input: 1, 2` or `For a = 1, b = 2`. A value on its own may be an output."""
    if len(repr(args)) > 2 * len(shown):
        return False
    either = COMMA.join(rf"(?:\w+\s*=\s*)?{_spellings(arg)}" for arg in args)
    named = COMMA.join(rf"\w+\s*=\s*{_spellings(arg)}" for arg in args)
    forms = [rf"\b{re.escape(name)}\s*\(\s*{either}\s*\)"]
    if args:
        forms.append(rf"\b(?:(?i:input)\s*:\s*{either}|For\s+{named})(?![\w.]\w|\w)")
    return bool(re.search("|".join(forms), shown))


def _spellings(value: object) -> str:
    if isinstance(value, str):
        return rf"""['"](?:{re.escape(value)}|{re.escape(repr(value)[1:-1])})['"]"""
    if isinstance(value, dict):
        items = (rf"{_spellings(key)}\s*:\s*{_spellings(item)}" for key, item in value.items())
        return rf"\{{\s*{COMMA.join(items)}\s*\}}"
    if isinstance(value, list | tuple):
        return rf"[\[(]\s*{COMMA.join(map(_spellings, value))}[\s,]*[\])]"
    return re.escape(repr(value))
