"""What the reference solution returns for each test, and how long it takes."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from evalharness.runners.confined import frames
from evalharness.runners.runner import Baseline
from evalharness.sandbox.confined import wire


class Step(NamedTuple):
    kind: bytes
    payload: bytes
    seconds: float
    handling_seconds: float
    """Our own work after the step: encoding the result, freeing it, reading the next input."""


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
