"""Why a task's score differs between two runs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from evalharness.benchmark.records import BASE
from evalharness.storage.judged_runs import Row, failed_suite, failure_kind, failure_reason

LONGEST_REASON = 200


@dataclass(frozen=True)
class Attempts:
    """One run's, at one task."""

    passed: int
    samples: int
    kind: str | None
    """The commonest kind of failure, if there is one and the file stores it."""
    reason: str | None
    """Of the first failure of that kind."""

    @classmethod
    def of(cls, rows: Sequence[Row], suite: str) -> "Attempts":
        failed = [row for row in rows if failed_suite(row) in (BASE, suite)]
        if not failed:
            return cls(len(rows), len(rows), None, None)
        [(kind, _)] = Counter(map(failure_kind, failed)).most_common(1)
        reason = str(failure_reason(next(row for row in failed if failure_kind(row) == kind)))
        if len(reason) > LONGEST_REASON:
            reason = f"{reason[:LONGEST_REASON]}..."
        return cls(len(rows) - len(failed), len(rows), kind, reason)

    @property
    def rate(self) -> float:
        return self.passed / self.samples


@dataclass(frozen=True)
class Change:
    task_id: str
    a: Attempts
    b: Attempts
    is_won: bool
    """By B."""

    @property
    def kind(self) -> str | None:
        return (self.a if self.is_won else self.b).kind

    def as_object(self) -> dict[str, Any]:
        return {"task_id": self.task_id, "a": self.a.rate, "b": self.b.rate, "kind": self.kind}
