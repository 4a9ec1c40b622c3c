"""The handle on the comparator, which decides where a result's bytes are not the expected ones."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from evalharness.core.config import Limits
from evalharness.core.failure_kinds import WRONG_ANSWER
from evalharness.core.verdict import Failure
from evalharness.languages.python.running import failure_in
from evalharness.sandbox.confined import wire
from evalharness.sandbox.policy import Fault, Frame, Policy, Stopped
from evalharness.sandbox.process import Process
from evalharness.sandbox.sandbox import Sandbox
from evalharness.suites.confined import frames
from evalharness.suites.confined.comparator import run_comparator
from evalharness.support.capacity import largest_process

MAX_RESULT_BYTES = 1 << 30
IN_FULL_FACTOR = 100  # sending or comparing a value in full, against summarizing it
MIN_COMPARATOR_SECONDS = 10
COMPARATOR_MEMORY = 2 * Limits.memory_bytes  # it holds two results


@cache
def _policy() -> Policy:
    return Policy(memory_bytes=min(COMPARATOR_MEMORY, largest_process()))


class Comparison:
    """Lasts for one run of one suite. For each test: `expect`, perhaps `add`, and `compare`."""

    def __init__(
        self,
        sandbox: Sandbox,
        limits: Limits,
        atol: float,
        checker: str | None,
        reference: Mapping[str, Any] | None = None,
        suite_cost: tuple[float, float] = (0, 0),
    ) -> None:
        """A cost is the reference's CPU time, and ours for handling its result."""
        self.sandbox = sandbox
        self.limits = limits
        self.briefing = reference, atol, checker
        self.suite_cost = suite_cost
        self.briefed = False
        self.was_heavy = False
        self.size = 0

    def expect(
        self,
        args: bytes,
        encoded: bytes | None,
        reference_args: bytes = b"",
        cost: tuple[float, float] = (0, 0),
    ) -> None:
        """Without an encoded value, the reference is run for it.

        Nothing here comes from the program, so whatever goes wrong is our fault.
        """
        monitor, limits, self.size = self._comparator().monitor, self.limits, 0
        least = 0.0 if limits.is_budget else MIN_COMPARATOR_SECONDS
        monitor.begin_step(max(least, limits.for_test(cost[0])), IN_FULL_FACTOR * cost[1])
        try:
            if not self.briefed:
                least = 0 if limits.is_budget else Limits.min_suite_seconds
                seconds, handling = self.suite_cost
                monitor.begin_job(max(least, limits.for_suite(seconds)), IN_FULL_FACTOR * handling)
                self._tell("begin", *self.briefing)
                self.briefed = True
            self._tell("expect", args, encoded, reference_args, answers=encoded is None)
        except Stopped as stop:
            raise Fault(f"the comparator failed ({stop.__cause__})") from stop

    def add(self, part: bytes) -> None:
        self.was_heavy = True
        self.size += len(part)
        if self.size >= MAX_RESULT_BYTES:
            raise Stopped(WRONG_ANSWER, "the result is too large to compare")
        self._tell("add", part, answers=False)

    def compare(self, last_part: bytes) -> Failure | None:
        ruling = self._tell("compare", last_part)
        if ruling.kind == wire.DONE:
            return None
        if ruling.kind == frames.DIFFERENT:
            actual, expected, remark = wire.unpack_texts(ruling.payload, 3)
            ours, theirs = ruling.payload.decode(errors="replace").split("\0")[3:5]
            return Failure(WRONG_ANSWER, remark, None, actual, expected, None, None, ours, theirs)
        return replace(failure_in(ruling), line=None)

    def close(self) -> None:
        if self.was_heavy:
            self.sandbox.dismiss(run_comparator)  # gives its memory back

    def _comparator(self) -> Process:
        return self.sandbox.resident(run_comparator, _policy())

    def _tell(self, *request: object, answers: bool = True) -> Frame:
        comparator = self._comparator()
        try:
            comparator.send(request)
            reply = comparator.receive() if answers else Frame(wire.DONE, b"", 0, 0)
        except Stopped as stop:
            self.sandbox.dismiss(run_comparator)
            self.briefed = False
            message = "the result is too costly to compare"
            raise Stopped(WRONG_ANSWER, message, whole_job=True) from stop
        if reply.kind == wire.FAULT:
            raise Fault(f"the comparator failed ({wire.unpack_texts(reply.payload, 1)[0]})")
        return reply
