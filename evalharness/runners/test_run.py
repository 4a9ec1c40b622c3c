"""One program's way through test code: starting the processes, timing them, and keeping count."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

from evalharness.failure_kinds import TIME, WRONG_ANSWER
from evalharness.languages.language import Program
from evalharness.languages.python.running import arguments_for, failure_in, policy_for
from evalharness.runners.confined import frames
from evalharness.runners.confined.testcode import one_process, tester, warm_pytest
from evalharness.runners.confined.testcode.callee import run_callee
from evalharness.runners.confined.testcode.session import SCRIPT, Plan
from evalharness.sandbox.confined import wire
from evalharness.sandbox.policy import Fault, Frame, Stopped, garbled
from evalharness.sandbox.process import Job, Process
from evalharness.sandbox.sandbox import Sandbox
from evalharness.verdicts import FAIL, PASS, TIMEOUT, Failure, Rules, SuiteVerdict, UnusableTests

TESTER_SECONDS = 10  # the least that it gets for a test, unless the limits are a budget
START_SECONDS = 1  # for the tests' imports, and pytest
MOST_TESTS = 100_000

Test = tuple[int, str]
"""Its text's number, and its name."""
Jobs = Sequence[tuple[Job, Mapping[str, object]]]
"""With their arguments: the tests', and then the program's if it has a process of its own."""


class TestRun:
    """A test that ends a process gets fresh ones for the tests after it."""

    division: tester.Division | None = None
    """None runs the tests in the program's process."""
    uses_pytest = False
    measures = False
    reference_seconds: Sequence[float] = ()

    def __init__(
        self, task_id: str, sandbox: Sandbox, program: Program, rules: Rules, plan: Plan
    ) -> None:
        self.task_id = task_id
        self.sandbox = sandbox
        self.program = program
        self.rules = rules
        self.plan = plan._replace(every_test=rules.every_test)
        self.texts = plan.texts[-1].number + 1 if plan.texts else 0
        self.seconds = [0.0] * self.texts
        """For each text, if it `measures`."""
        self.spent = self.time_share = 0.0
        self.outcomes: dict[Test, bytes] = {}
        self.planned: dict[Test, None] = {}
        self.number = self.ended = -1
        self.failure: Failure | None = None
        self.status = PASS
        self.has_reached = False

    def verdict(self) -> SuiteVerdict:
        while self._run_processes():
            pass
        kinds = [*self.outcomes.values()]
        if self.status == PASS and self.texts and wire.DONE not in kinds:
            if not self.has_reached:
                raise UnusableTests(self.task_id, "its tests never reach the program")
            self._fail(Failure(WRONG_ANSWER, "with its results, the tests checked nothing"))
        failed = sorted(
            {max(n, 0) for (n, _), kind in self.outcomes.items() if kind == wire.FAILED}
        )
        reached = max([self.ended, *failed]) + 1
        begun = max([self.ended, *(n for n, _ in (*self.outcomes, *self.planned))]) + 1
        counted = len(kinds) - kinds.count(frames.IDLE) + len(self.planned) + self.texts - begun
        share = kinds.count(wire.DONE), counted
        return SuiteVerdict(
            self.status,
            (*failed,),
            self.failure,
            reached,
            self.texts,
            self.spent,
            share,
            self.time_share,
        )

    def _run_processes(self) -> bool:
        """Returns whether tests are left to run."""
        with ExitStack() as stack:
            tests, program = self._start(stack)
            try:
                self._follow(tests, program)
                return False
            except Stopped as stop:
                self._stopped(stop)
                return self.rules.every_test and not stop.whole_job and self._has_more()
            finally:
                self.spent += program.monitor.used()
                self.time_share = max(self.time_share, program.monitor.time_share)

    def _start(self, stack: ExitStack) -> tuple[Process, Process]:
        """The tests' process and the program's, which may be one."""
        sandbox, limits, plan = self.sandbox, self.rules.limits, self._rest_of_plan()
        jobs = self._jobs(plan)
        modules = jobs[0][0].__module__, *[warm_pytest.__name__] * self.uses_pytest
        policy = replace(policy_for(sandbox, self.rules, self.program), job_modules=modules)
        left = limits.for_suite(sum(self.reference_seconds)) - self.spent
        if len(jobs) == 1:
            tests = program = sandbox.start(jobs[0][0], policy, **jobs[0][1])
            stack.callback(program.close)
        else:
            tests, program = sandbox.start_pair(policy, *jobs)
            stack.enter_context(closing(program))
            stack.enter_context(closing(tests))
            tests.monitor.begin_job(left if limits.is_budget else 2 * left, START_SECONDS)
        program.monitor.begin_job(left, START_SECONDS * (tests is program and self.uses_pytest))
        tests.gathers_replies = not self.measures
        return tests, program

    def _jobs(self, plan: Plan) -> Jobs:
        job = arguments_for(self.program, self.rules)
        if self.division is None:
            return [(one_process.run_with_tests, {"plan": plan, **job})]
        shown = job["source"] if "inspect" in plan.source else ""
        return [
            (tester.run_tester, {"plan": plan, "division": self.division, "shown": shown}),
            (run_callee, {**job, "entry_point": plan.entry_point}),
        ]

    def _rest_of_plan(self) -> Plan:
        """A text that checked nothing may define what later ones need, so it runs again."""
        done = self.outcomes
        texts = [
            text
            for text in self.plan.texts
            if done.get((text.number, SCRIPT)) != wire.FAILED
            and (text.number > self.ended or done.get((text.number, SCRIPT)) != wire.DONE)
        ]
        self.numbers = [text.number for text in texts]
        return self.plan._replace(texts=texts, done={*done})

    def _follow(self, tests: Process, program: Process) -> None:
        limits, used = self.rules.limits, 0.0
        while True:
            self.number = self.numbers[0] if self.numbers else self.number
            known = (
                self.reference_seconds[self.number : self.number + 1] if self.number >= 0 else ()
            )
            limit = limits.for_test(sum(known))
            if tests is not program:
                tests.monitor.begin_step(max(TESTER_SECONDS, 2 * limit))
            program.monitor.begin_step(
                limit, START_SECONDS * (tests is program and self.uses_pytest)
            )
            frame = tests.receive()
            if frame.kind == frames.LOST:
                raise program.cause_of_death()
            if frame.kind == frames.TEXT_ENDED and self.numbers:
                self.ended = max(self.ended, self.numbers.pop(0))
                if self.measures and self.number >= 0:
                    before, used = used, _used_now(tests, program)
                    self.seconds[self.number] = used - before
            elif (frame.kind == wire.READY and not self.numbers) or not self._note(frame):
                return

    def _note(self, frame: Frame) -> bool:
        """Returns whether the run goes on."""
        texts = wire.unpack_texts(frame.payload, 5)
        if len(self.outcomes) + len(self.planned) > MOST_TESTS:
            raise Stopped(WRONG_ANSWER, f"it made for over {MOST_TESTS:,} tests", whole_job=True)
        if frame.kind == frames.REACHED:
            self.has_reached = True
        elif frame.kind == frames.PLANNED:
            self.planned[self.number, texts[0]] = None
        elif frame.kind in (wire.DONE, frames.IDLE):
            self._record(texts[0], frame.kind)
        elif frame.kind == wire.FAILED:
            self._record(texts[3], frame.kind)
            self._fail(replace(failure_in(frame), call=self._place(*texts[3:])))
            return self.rules.every_test
        elif frame.kind == frames.FATAL:
            self._fail(failure_in(frame._replace(kind=wire.FAILED)))
            return False
        elif self.division is None:  # the program could have sent it
            raise (
                garbled()
                if frame.kind != frames.UNUSABLE
                else Stopped(WRONG_ANSWER, texts[0], True)
            )
        elif frame.kind == frames.UNUSABLE:
            raise UnusableTests(self.task_id, texts[0])
        elif self.has_reached:  # by the state in which the program left the tests' objects
            raise Stopped(WRONG_ANSWER, f"the tests could not go on ({texts[0]})", whole_job=True)
        else:
            raise Fault(f"the tests' process failed ({texts[0]})")
        return True

    def _record(self, name: str, kind: bytes) -> None:
        self.planned.pop(test := (self.number, name), None)
        if kind == wire.FAILED or test not in self.outcomes:
            self.outcomes[test] = kind

    def _stopped(self, stop: Stopped) -> None:
        name = next((name for number, name in self.planned if number == self.number), SCRIPT)
        is_timeout = stop.cause == TIME and stop.whole_job
        if not is_timeout:
            self._record(name, wire.FAILED)
        self._fail(
            replace(Failure.of(stop), call=self._place(name, "")), TIMEOUT if is_timeout else FAIL
        )
        if name == SCRIPT and not is_timeout:
            self.ended = max(self.ended, self.number)

    def _has_more(self) -> bool:
        return self.number >= 0 and (bool(self.planned) or self.number + 1 < self.texts)

    def _fail(self, failure: Failure, status: str = FAIL) -> None:
        if not self.has_reached:
            how = f"{failure.message}, in {failure.call}"
            why = f"its tests fail before they reach the program ({how})"
            raise UnusableTests(self.task_id, why)
        self.failure, self.status = self.failure or failure, status

    def _place(self, name: str, line: str) -> str | None:
        sources = (text.source for text in self.plan.texts if text.number == self.number)
        first_line = next(sources, "").strip().partition("\n")[0]
        return (": ".join(filter(None, [name, line])) or first_line)[:300] or None


def _used_now(tests: Process, program: Process) -> float:
    for process in (tests, program):
        process.monitor.look(0, at_once=True)
    return max(tests.monitor.used(), program.monitor.used())
