"""Calls whose results are checked, and whose cost is then set against the reference's."""

import json
import marshal
import pickle
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import combinations_with_replacement
from math import inf
from statistics import fmean, median
from typing import Any, Literal, NamedTuple

from typing_extensions import Self

from evalharness.core.config import JudgeConfig, Limits
from evalharness.core.failure_kinds import EXCEPTION, WRONG_ANSWER
from evalharness.core.task import PYTHON, Program, Suite, Task
from evalharness.core.verdict import (
    FAIL,
    PASS,
    Baseline,
    BrokenTask,
    Failure,
    SuiteVerdict,
    UnusableTests,
)
from evalharness.languages.python.running import arguments_for, failure_in
from evalharness.sandbox.confined import wire
from evalharness.sandbox.policy import Policy, Stopped
from evalharness.sandbox.sandbox import Sandbox
from evalharness.suites import meters
from evalharness.suites.calls import REFERENCE_SECONDS
from evalharness.suites.confined import metered
from evalharness.suites.meters import Reading
from evalharness.support.capacity import machine_id
from evalharness.support.digests import digest

CHECK_SECONDS = 60
SCOUTING_REPEATS = 2  # of several inputs, to find the slowest
FRESH_SECONDS = 10  # for so long, the reference's times serve other samples too
SMALL_RESULT = 64  # bytes, whose sending costs too little to count apart
SENDING_FACTOR = 2  # of the reference's time to send its result


class Case(NamedTuple):
    test: int
    call: str
    pickled: bytes
    expected: bytes
    seconds: float
    """The reference's, which only sets the time limit."""


@lru_cache(maxsize=1)
def cases_in(baseline: Baseline) -> list[Case]:
    return [Case(test, *fields) for test, fields in enumerate(marshal.loads(baseline.data))]


def hodges_lehmann(values: Sequence[float]) -> float:
    return median(map(fmean, combinations_with_replacement(values, 2)))


@dataclass(frozen=True)
class MeasuredCalls(Suite):
    """An input is a list of arguments, or a Python expression that gives one."""

    setup: str = ""
    """Code that runs before those expressions."""
    meter: Literal["time", "instructions"] = "time"
    repeats: int = 6
    """Of each call, if it is timed."""
    tolerance: float = 0
    checker: str = ""
    iterates_result: bool = False
    measures_reference: bool = True
    """If not, the reference only gives the expected values."""

    languages = frozenset([PYTHON])
    has_strict_checker = False

    @classmethod
    def from_row(cls, fields: Mapping[str, Any], task: Task) -> Self:
        given = fields.get("inputs")
        if isinstance(given, str):
            with suppress(ValueError):  # a text file holds a list as JSON
                given = json.loads(given)
        numbers = {"repeats": int, "tolerance": float}  # a table's cells are texts
        given = {"inputs": [given] if isinstance(given, str) else given}
        given |= {name: read(str(fields[name])) for name, read in numbers.items() if name in fields}
        suite = cls(**{**fields, **given})
        if not (
            isinstance(suite.inputs, list) and suite.inputs and task.reference and task.entry_point
        ):
            raise ValueError("it needs a list of inputs, an entry point and a reference")
        if suite.meter not in ("time", "instructions") or suite.repeats not in range(1, 101):
            raise ValueError('meter must be "time" or "instructions", and repeats from 1 to 100')
        return suite

    def provide(self) -> str:
        meters.meter_here(self.meter == "instructions")
        return ""

    def prepare(self, sandbox: Sandbox, rules: JudgeConfig) -> Baseline:
        memory = max(rules.limits.memory_bytes, Limits.memory_bytes)
        rules = replace(rules, limits=replace(rules.limits, memory_bytes=memory))
        reference, cases = self.task.program(self.task.reference), []
        for call, pickled in self.made_inputs(sandbox, rules):
            policy, job = self.job_for(reference, rules, pickled)
            reading = meters.measure(sandbox, policy, job, REFERENCE_SECONDS, meters.CPU_TIME)
            if reading.failure:
                raise BrokenTask.of(self.task.task_id, replace(reading.failure, call=call))
            cases.append((call, pickled, reading.result, reading.cost))
        return Baseline(self.repeats * sum(case[-1] for case in cases), marshal.dumps(cases))

    def run(
        self, sandbox: Sandbox, program: Program, baseline: Baseline, rules: JudgeConfig
    ) -> SuiteVerdict:
        total, cost, reference_cost, seconds = len(self.inputs), 0.0, 0.0, 0.0
        for case in cases_in(baseline):
            bench = Bench(self, sandbox, rules, [case])
            theirs = bench.reference() if self.measures_reference else None
            ours = bench.slowest(program, rules.limits.for_test(case.seconds), theirs)
            if ours.failure:
                return SuiteVerdict(FAIL, (case.test,), ours.failure, case.test + 1, total, seconds)
            cost, seconds = cost + ours.cost, seconds + ours.seconds
            reference_cost += theirs.cost if theirs else 0
        figures = self.figures(cost, reference_cost)
        if reference_cost:
            figures["eff"] = max(0, 2 - cost / reference_cost)
        return SuiteVerdict(PASS, (), None, total, total, seconds, figures=figures)

    def figures(self, cost: float, reference_cost: float) -> dict[str, Any]:
        costs = {"cost": cost, "reference_cost": reference_cost}
        return {"meter": self.meter_here, "machine": machine_id(), **costs}

    def job_for(
        self, program: Program, rules: JudgeConfig, pickled: bytes, decoy: bytes = b""
    ) -> tuple[Policy, dict[str, Any]]:
        job = arguments_for(program, rules)
        imports = (
            ("typing", "numpy")
            if "numpy" in job["source"] and "numpy" in (job["libraries"] or "numpy")
            else ("typing",)
        )
        policy = Policy(
            rules.environment.readable, memory_bytes=rules.limits.memory_bytes, imports=imports
        )
        called = {"entry_point": self.task.entry_point, "drains": self.iterates_result}
        return policy, {**job, **called, "pickled": pickled, "decoy": decoy}

    def made_inputs(self, sandbox: Sandbox, rules: JudgeConfig) -> list[tuple[str, bytes]]:
        policy = Policy(
            cpu_seconds=REFERENCE_SECONDS,
            memory_bytes=rules.limits.memory_bytes,
            job_modules=(metered.__name__,),
        )
        name, given = self.task.entry_point.rpartition(".")[2], [*map(pickle.dumps, self.inputs)]
        values = []
        with closing(
            sandbox.start(metered.make_inputs, policy, setup=self.setup, name=name, inputs=given)
        ) as process:
            try:
                for _ in range(2 * len(given)):
                    if (frame := meters.whole_reply(process, REFERENCE_SECONDS)).kind != wire.VALUE:
                        raise Stopped(EXCEPTION, failure_in(frame).message)
                    values.append(frame.payload)
            except Stopped as stop:
                raise UnusableTests(
                    self.task.task_id, f"its inputs cannot be made ({stop})"
                ) from stop
        return [
            (call.decode(), pickled)
            for call, pickled in zip(values[::2], values[1::2], strict=True)
        ]

    @cached_property
    def meter_here(self) -> str:
        return meters.meter_here(self.meter == "instructions")

    @cached_property
    def reference_readings(self) -> dict[int, tuple[float, Reading]]:
        """When each was taken, by its first test."""
        return {}

    @cached_property
    def sending_costs(self) -> dict[str, float]:
        """By the result's digest."""
        return {}


@dataclass
class Bench:
    """Measures programs on a group of inputs, which costs what its slowest input does."""

    suite: MeasuredCalls
    sandbox: Sandbox
    rules: JudgeConfig
    cases: Sequence[Case]
    decoy: bytes = b""
    """The arguments of a tiny call that comes first in each process."""
    last_test: int = 0

    def reference(self) -> Reading:
        """A time is taken just before the program's, so that both meet the same load."""
        task, known, key = self.suite.task, self.suite.reference_readings, self.cases[0].test
        is_timed = self.suite.meter_here == meters.CPU_TIME
        if key not in known or (is_timed and time.monotonic() > known[key][0] + FRESH_SECONDS):
            as_any = Reading(0, 0, sending=inf)
            reading = self.slowest(task.program(task.reference), REFERENCE_SECONDS, as_any)
            if reading.failure:
                raise BrokenTask.of(task.task_id, reading.failure)
            known[key] = time.monotonic(), reading
        return known[key][1]

    def slowest(
        self, program: Program, limit: float, reference: Reading | None, enough: float = inf
    ) -> Reading:
        """A cost past `enough` need not be exact. If that is 0, each input is only checked."""
        is_timed = self.suite.meter_here == meters.CPU_TIME
        repeats = self.suite.repeats if is_timed and enough else 1
        # A program could leave its work for later, so only the usual time for sending is free.
        slack = meters.SLACK_SECONDS if is_timed else 0
        free = SENDING_FACTOR * reference.sending + slack if reference else 0
        readings: dict[int, list[Reading]] = {case.test: [] for case in self.cases}
        right = {(case.test, case.expected) for case in self.cases}

        def costs(case: Case) -> list[float]:
            return [r.cost + max(0, r.sending - free) for r in readings[case.test]]

        cases = self.cases
        for repeat in range(1, repeats + 1):
            for case in cases:
                if (reading := self._checked(program, case, limit, right)).failure:
                    return reading
                readings[case.test].append(reading)
            worst = max(cases, key=lambda case: min(costs(case)))
            if repeat >= SCOUTING_REPEATS:
                cases = [worst]
                if min(costs(worst)) > enough:
                    break
        seconds, sending = (
            median(getattr(r, name) for r in readings[worst.test])
            for name in ("seconds", "sending")
        )
        return Reading(hodges_lehmann(costs(worst)), seconds, sending=sending)

    def _checked(
        self, program: Program, case: Case, limit: float, right: set[tuple[int, bytes]]
    ) -> Reading:
        """One call, in a new process. `right` holds the results that need no check."""
        meter, self.last_test = self.suite.meter_here, case.test
        decoy = b"" if self.decoy == case.pickled else self.decoy
        policy, job = self.suite.job_for(program, self.rules, case.pickled, decoy)
        reading = meters.measure(self.sandbox, policy, job, limit, meter)
        if meter == meters.CACHEGRIND and not reading.failure:
            counted = meters.count_with_valgrind(self.sandbox, policy, job, limit)
            reading = replace(counted, seconds=reading.seconds)
        failure = reading.failure
        if not (failure or (case.test, reading.result) in right):
            failure = self._difference(case, reading.result)
            right.add((case.test, reading.result))
        if meter == meters.CACHEGRIND and not failure:
            sending = self._sending_under_valgrind(policy, reading.result)
            reading = replace(reading, cost=max(1, reading.cost - sending))
        return replace(reading, result=b"", failure=failure and replace(failure, call=case.call))

    def _sending_under_valgrind(self, policy: Policy, result: bytes) -> float:
        """Our own part of a count, which for a long list can be many times the program's."""
        known, key = self.suite.sending_costs, digest(result)
        if key not in known and len(result) > SMALL_RESULT:
            job, limit = {"result": result}, CHECK_SECONDS
            known[key] = meters.count_with_valgrind(self.sandbox, policy, job, limit).cost
        return known.get(key, 0)

    def _difference(self, case: Case, result: bytes) -> Failure | None:
        ended = self.sandbox.run_python(
            metered.check_result,
            Policy(cpu_seconds=CHECK_SECONDS, job_modules=(metered.__name__,)),
            pickled=case.pickled,
            results=(result, case.expected),
            atol=self.suite.tolerance,
            checker=self.suite.checker,
            is_strict=self.suite.has_strict_checker,
        )
        if ended.problem or not ended.report:
            return Failure(WRONG_ANSWER, "the result is too costly to compare")
        actual, expected, remark = wire.unpack_texts(ended.report.payload, 3)
        is_right = ended.report.kind == wire.DONE
        return None if is_right else Failure(WRONG_ANSWER, remark, actual=actual, expected=expected)
