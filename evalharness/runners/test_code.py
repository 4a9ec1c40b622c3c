"""Tests that are code: asserts, `check(candidate)` or unittest cases."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

from evalharness.benchmark.records import PYTHON, Assertions
from evalharness.failure_kinds import WRONG_ANSWER
from evalharness.formats import format_of
from evalharness.languages.language import Program
from evalharness.languages.python.running import arguments_for, failure_in, policy_for
from evalharness.runners.comparison import MAX_RESULT_BYTES, MIN_COMPARATOR_SECONDS
from evalharness.runners.confined import frames
from evalharness.runners.confined.callee import run_callee, run_with_tests
from evalharness.runners.confined.tester import run_tester
from evalharness.runners.expected import Expected, Step, expected_in
from evalharness.runners.runner import Baseline, Runner
from evalharness.runners.trial import Trial
from evalharness.sandbox.confined import wire
from evalharness.sandbox.policy import Fault, Frame, Stopped, garbled
from evalharness.sandbox.process import Process
from evalharness.sandbox.sandbox import Sandbox
from evalharness.verdicts import BrokenTask, Failure, Limits, Rules, SuiteVerdict

CROSSING_SECONDS = 0.5  # the allowance for encoding a test's results
REFERENCE_LIMITS = Limits(min_test_seconds=60, min_suite_seconds=600)
UNTIMED = Step(wire.DONE, b"", 0, CROSSING_SECONDS / 5)


class TestCodeRunner(Runner[Assertions]):
    languages = frozenset([PYTHON])

    @property
    def needs_baseline(self) -> bool:
        return bool(self.task.reference)

    def baseline(self, sandbox: Sandbox, rules: Rules) -> Baseline:
        """Test code holds its own expected values. The reference shows that it can be passed."""
        limits = replace(
            REFERENCE_LIMITS, memory_bytes=max(rules.limits.memory_bytes, Limits.memory_bytes)
        )
        reference = format_of(self.task).program(self.task.reference, self.task)
        rules = replace(rules, limits=limits, every_test=False)
        trial = _TestCodeTrial(self, sandbox, reference, self._untimed(), rules)
        if failure := trial.run().failure:
            raise BrokenTask(self.task.task_id, str(failure))
        loading, *tests = (UNTIMED._replace(seconds=seconds) for seconds in trial.seconds)
        return Expected(loading, tests).as_baseline()

    def run(
        self, sandbox: Sandbox, program: Program, baseline: Baseline, rules: Rules
    ) -> SuiteVerdict:
        expected = expected_in(baseline) if baseline.data else self._untimed()
        return _TestCodeTrial(self, sandbox, program, expected, rules).run()

    def visible_tests(self, shown: str) -> Assertions:
        words = f" {' '.join(shown.split())} " if format_of(self.task).is_source else ""
        code = [test for test in self.tests.inputs if f" {' '.join(test.split())} " in words]
        return replace(self.tests, inputs=code, setup=self.tests.setup if code else "")

    def _untimed(self) -> Expected:
        return Expected(UNTIMED, [UNTIMED] * len(self.tests.inputs))


class _TestCodeTrial(Trial):
    """The tests run in a second confined process, and the worker passes its calls on unread."""

    def __init__(
        self,
        runner: TestCodeRunner,
        sandbox: Sandbox,
        program: Program,
        expected: Expected,
        rules: Rules,
    ) -> None:
        super().__init__(expected, rules)
        self.task, self.tests = runner.task, runner.tests
        self.sandbox = sandbox
        self.program = program

    def _start(self, stack: ExitStack) -> Process:
        tests, task, sandbox = self.tests, self.task, self.sandbox
        policy = policy_for(sandbox, self.rules)
        job = {**arguments_for(self.program, self.rules), "names": tests.names}
        code = {"setup": tests.setup, "tests": tests.inputs[self.tally.next_test :]}
        if tests.same_process:
            return sandbox.start(run_with_tests, policy, **job, **code)
        # The reference gives the tests their helpers and imports. Its entry point is replaced.
        helpers = task.reference if format_of(task).is_source else ""
        code.update(helpers=helpers, preamble=task.preamble, names=tests.names)
        try:
            tester = sandbox.start(run_tester, policy, **code)
        except Fault as fault:
            if fault.was_raised_inside:
                raise BrokenTask(task.task_id, f"its helpers do not load: {fault}") from fault
            raise
        self.tester = stack.enter_context(closing(tester))
        if self.limits.is_strict:
            tester.monitor.begin_job(self.suite_limit)
        return sandbox.start(run_callee, policy, **job)

    def _describe(self, test: int) -> str:
        return self.tests.inputs[test].strip().partition("\n")[0][:200]

    def _allowance(self) -> float:
        return 0 if self.limits.is_strict else super()._allowance()

    def _run_test(self, program: Process) -> Failure | None:
        reference = self.expected.tests[self.tally.next_test]
        frame = self._step(program, reference) if self.tests.same_process else self._relay(program)
        if frame.kind == wire.DONE:
            return None
        line = wire.unpack_texts(frame.payload, 4)[3]
        return replace(failure_in(frame), call=line or None)

    def _relay(self, program: Process) -> Frame:
        """Returns the tester's last word on the test."""
        reference = self.expected.tests[self.tally.next_test]
        limit = self.limits.for_test(reference.seconds)
        program.monitor.begin_step(limit, CROSSING_SECONDS)
        self.tester.monitor.begin_step(max(MIN_COMPARATOR_SECONDS, 2 * limit))
        self._tell_tester("begin")
        seconds, size, call = 0.0, 0, b""
        while (frame := self._hear_tester()).kind in (wire.PART, frames.CALL):
            call += frame.payload
            if frame.kind == frames.CALL:
                program.send(call)
                call = b""
                while (reply := program.receive()).kind == wire.PART:
                    if (size := size + wire.PART_SIZE) >= MAX_RESULT_BYTES:
                        raise Stopped(WRONG_ANSWER, "the result is too large to compare")
                    self._tell_tester((reply.kind, reply.payload))
                if reply.kind not in (wire.VALUE, frames.KEPT, wire.FAILED):
                    raise garbled()
                seconds += max(0, reply.finished - reply.started)
                self._tell_tester((reply.kind, reply.payload))
        # The reference's time is that of the whole test, which the tester's own limit is set by.
        self._charge(seconds, limit)
        self.seconds[-1] += frame.finished - frame.started
        return frame

    def _tell_tester(self, message: object) -> None:
        with _blaming_the_result():
            self.tester.send(message)

    def _hear_tester(self) -> Frame:
        with _blaming_the_result():
            return self.tester.receive()


@contextmanager
def _blaming_the_result() -> Iterator[None]:
    """The same tests have run to their end on the reference's results."""
    try:
        yield
    except Stopped as stop:
        message = f"the test could not finish with its results ({stop})"
        raise Stopped(WRONG_ANSWER, message, whole_job=True) from stop
