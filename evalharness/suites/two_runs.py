"""Python test code is run twice. docs/tests.md describes it.

The plain run, with the tests in the program's process, gives the verdict. A pass is then confirmed
across the boundary, where the program cannot cheat. What is true of the task itself is found out
beforehand, from its reference or from a stand-in, and never from an answer.
"""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from enum import Enum, auto
from functools import partial
from typing import ClassVar

from evalharness.core.config import JudgeConfig, Limits
from evalharness.core.failure_kinds import UNCONFIRMED
from evalharness.core.task import PYTHON, Program, Suite
from evalharness.core.verdict import (
    FAIL,
    SHARED,
    Baseline,
    BrokenTask,
    Failure,
    MissingLibrary,
    SuiteVerdict,
    UnusableTests,
)
from evalharness.languages.python.running import modules_of, policy_for
from evalharness.sandbox.confined import wire
from evalharness.sandbox.sandbox import Sandbox
from evalharness.suites.confined import frames
from evalharness.suites.confined.testcode import stand_in, warm_pytest
from evalharness.suites.confined.testcode.session import CONVENTIONS, SCRIPT, Plan
from evalharness.suites.test_run import (
    CHECKED_NOTHING,
    START_SECONDS,
    Jobs,
    Test,
    TestRun,
    without_parameters,
)

REFERENCE_LIMITS = Limits(min_test_seconds=60, min_suite_seconds=600)
CROSSING_SECONDS = 30  # what a confirming run may take beyond the limits of a plain one
STAND_IN_SECONDS = 2  # for a test, which may wait for ever for what a real program would do


class Way(Enum):
    PLAIN = auto()
    ACROSS = auto()


@dataclass(frozen=True)
class Survey:
    """What the tests showed of themselves."""

    seconds: Sequence[float] = ()
    """The reference's, for each text."""
    crossing_seconds: float = 0
    required: Sequence[Test] = ()
    skipped: Sequence[Test] = ()
    unseen: Sequence[int] = ()
    """The texts whose tests are unknown, since they could not be loaded with the stand-in."""
    ignored: Sequence[Test] = ()
    """Those that are not run, since they fail before and after the reference's change."""
    has_library_names: bool = True
    """False if a well-known name in the tests has turned out to be the program's."""

    def may_skip(self, test: Test) -> bool:
        known = {*map(tuple, self.skipped)}
        return test[0] in self.unseen or test in known or without_parameters(test) in known


class TwoRuns(Suite, ABC):
    languages = frozenset([PYTHON])
    job_modules: ClassVar[tuple[str, ...]]
    ignored: ClassVar[Sequence[Test]] = ()
    """While it is being prepared."""

    @property
    @abstractmethod
    def is_confirmed(self) -> bool:
        """Whether a pass is confirmed across the boundary, if the task can cross it."""

    @property
    def is_cheatable(self) -> bool:
        return not self.is_confirmed

    @property
    def uses_pytest(self) -> bool:
        """A guess, which only decides whether pytest is imported ahead of time."""
        return True

    @abstractmethod
    def plan(self, sandbox: Sandbox, way: Way) -> Plan: ...

    @abstractmethod
    def jobs(
        self,
        sandbox: Sandbox,
        program: Program,
        rules: JudgeConfig,
        way: Way,
        survey: Survey,
        plan: Plan,
    ) -> Jobs: ...

    @property
    def has_library_names(self) -> bool:
        return False

    @property
    def blank_program(self) -> Program:
        return self.task.program(self.task.answer_format.empty_answer(self.task))

    def may_use_libraries(self) -> bool:
        return self.uses_pytest or not CONVENTIONS.keys().isdisjoint(self.required_names)

    def prepare(self, sandbox: Sandbox, rules: JudgeConfig) -> Baseline:
        rules = replace(rules, every_test=False)
        learn = self._learn_from_reference if self.task.reference else self._learn_from_stand_in
        survey, why_cheatable = learn(sandbox, rules)
        survey = replace(survey, ignored=self.ignored)
        data = json.dumps(asdict(survey)).encode()
        skipped = tuple(name for _, name in [*survey.skipped, *survey.ignored])
        return Baseline(sum(survey.seconds) + survey.crossing_seconds, data, why_cheatable, skipped)

    def run(
        self, sandbox: Sandbox, program: Program, baseline: Baseline, rules: JudgeConfig
    ) -> SuiteVerdict:
        survey = survey_in(baseline)
        plain = self._start(sandbox, program, rules, Way.PLAIN, survey).run()
        has_credit = not plain.failure or (rules.every_test and plain.tests_that(wire.DONE))
        if baseline.why_cheatable or not (has_credit and plain.texts):
            return plain.verdict()
        extra = CROSSING_SECONDS + rules.limits.reference_factor * survey.crossing_seconds
        across = self._start(sandbox, program, _with_more_time(rules, extra), Way.ACROSS, survey)
        if not (failure := across.run().failure):
            return plain.verdict()
        verdict = plain.verdict(confirmed=across.tests_that(wire.DONE))
        why = f"it passes only in its tests' own process ({replace(failure, call=None)})"
        return replace(
            verdict,
            status=verdict.status if plain.failure else FAIL,
            failure=plain.failure or Failure(UNCONFIRMED, why, failure.call),
            failed_tests=verdict.failed_tests
            if rules.every_test
            else across.verdict().failed_tests,
            collected=(verdict.share[0], max(verdict.share[1], across.verdict().share[1])),
        )

    def _learn_from_reference(self, sandbox: Sandbox, rules: JudgeConfig) -> tuple[Survey, str]:
        task, memory = self.task, max(rules.limits.memory_bytes, Limits.memory_bytes)
        rules = replace(rules, limits=replace(REFERENCE_LIMITS, memory_bytes=memory))
        reference = task.program(task.reference)
        plain = self._start(sandbox, reference, rules, Way.PLAIN, None)
        plain.measures = True
        if plain.run().why_unusable:
            raise _unusable(task.task_id, plain)
        if plain.failure is CHECKED_NOTHING:
            raise UnusableTests(task.task_id, "its tests never reach the program with a check")
        if plain.failure:
            raise BrokenTask.of(task.task_id, plain.failure)
        survey = replace(self._survey([plain]), seconds=plain.seconds)
        if not self.is_confirmed:
            return survey, SHARED
        limits = replace(rules.limits, min_suite_seconds=rules.limits.min_test_seconds)
        across = self._start(sandbox, reference, replace(rules, limits=limits), Way.ACROSS, survey)
        across.measures = True
        if across.run().failure is CHECKED_NOTHING and across.why_unusable:
            raise UnusableTests(task.task_id, across.why_unusable)
        if across.failure:
            why = f"its reference passes only in the tests' process ({across.failure})"
            return survey, across.why_uncrossable or why
        return replace(survey, crossing_seconds=across.spent), ""

    def _learn_from_stand_in(self, sandbox: Sandbox, rules: JudgeConfig) -> tuple[Survey, str]:
        survey = Survey()
        run = self._try_stand_in(sandbox, rules, survey)
        if self.has_library_names and (run.has_own_failure or run.why_unusable):
            survey = Survey(has_library_names=False)
            run = self._try_stand_in(sandbox, rules, survey)
        if run.why_unusable:
            raise _unusable(self.task.task_id, run)
        runs = [run]
        if run.tests_that(frames.SKIPPED):  # the stand-in's own answers may have been the cause
            runs.append(self._try_stand_in(sandbox, rules, survey, truth=False))
        survey = replace(self._survey(runs), has_library_names=survey.has_library_names)
        return survey, (run.why_uncrossable or "") if self.is_confirmed else SHARED

    def _try_stand_in(
        self, sandbox: Sandbox, rules: JudgeConfig, survey: Survey, truth: bool = True
    ) -> TestRun:
        """A test gets little time, unless it has used that up before reaching the program."""
        usual = replace(rules.limits, is_per_check=False)
        brief = Limits(min(STAND_IN_SECONDS, usual.min_test_seconds), usual.min_suite_seconds)
        for limits in (replace(brief, memory_bytes=usual.memory_bytes), usual):
            given = replace(rules, limits=limits, every_test=True)
            run = self._start(sandbox, self.blank_program, given, Way.ACROSS, None)
            tester = partial(self.jobs, sandbox, self.blank_program, given, Way.ACROSS, survey)
            run.jobs = lambda plan: [tester(plan)[0], (stand_in.run_stand_in, {"truth": truth})]  # noqa: B023
            run.plan = run.plan._replace(is_lenient=True)
            if run.run().has_reached or run.time_share < 0.5 or not run.failure:
                break
        return run

    def _survey(self, runs: Sequence[TestRun]) -> Survey:
        ran: set[Test] = {
            test for run in runs for test in run.tests_that(wire.DONE, wire.FAILED, frames.IDLE)
        }
        skipped = runs[0].tests_that(frames.SKIPPED) - ran
        begun = {*map(without_parameters, ran)}
        skipped = {t if without_parameters(t) in begun else without_parameters(t) for t in skipped}
        # A name that the tests have made from the program's values differs between programs.
        words = set(re.findall(r"\w+", "\n".join(self.sources)))
        required = {test for test in begun if test[1].rpartition("::")[2] in words}
        first, texts = runs[0], range(-1, runs[0].texts)
        unseen = [
            number
            for number in texts
            if number > first.ended or self._failed_to_load(first, number)
        ]
        return Survey(required=sorted(required), skipped=sorted(skipped), unseen=unseen)

    def _failed_to_load(self, run: TestRun, number: int) -> bool:
        failed = (name for text, name in run.tests_that(wire.FAILED) if text == number)
        return any(name == SCRIPT or name.endswith(".py") for name in failed)

    def _start(
        self,
        sandbox: Sandbox,
        program: Program,
        rules: JudgeConfig,
        way: Way,
        survey: Survey | None,
    ) -> TestRun:
        if (declared := rules.environment.libraries) is not None:
            tools = modules_of(("pytest",), tuple(sandbox.config.python.import_path))
            rules = replace(
                rules, environment=replace(rules.environment, libraries=declared + tools)
            )
        plan = self.plan(sandbox, way)
        ignored = {(n, name) for n, name in [*self.ignored, *(survey.ignored if survey else ())]}
        plan = plan._replace(
            done=ignored, every_test=rules.every_test, libraries=rules.environment.libraries
        )
        jobs = partial(self.jobs, sandbox, program, rules, way, survey or Survey())
        policy = policy_for(sandbox, rules, program, plan.source)
        modules: list[str] = [*self.job_modules, stand_in.__name__]
        if self.uses_pytest:
            modules.append(warm_pytest.__name__)
        run = TestRun(sandbox, replace(policy, job_modules=(*modules,)), rules.limits, plan, jobs)
        run.start_seconds = START_SECONDS if self.uses_pytest else 0
        if survey:
            run.reference_seconds, run.may_skip = survey.seconds, survey.may_skip
            run.required = [(number, name) for number, name in survey.required]
        return run


def survey_in(baseline: Baseline) -> Survey:
    return Survey(**json.loads(baseline.data)) if baseline.data else Survey()


def _unusable(task_id: str, run: TestRun) -> UnusableTests:
    kind = MissingLibrary if run.lacks_library else UnusableTests
    return kind(task_id, run.why_unusable or "")


def _with_more_time(rules: JudgeConfig, seconds: float) -> JudgeConfig:
    test, suite = rules.limits.min_test_seconds, rules.limits.min_suite_seconds
    limits = replace(
        rules.limits, min_test_seconds=test + seconds, min_suite_seconds=suite + seconds
    )
    return replace(rules, limits=limits)
