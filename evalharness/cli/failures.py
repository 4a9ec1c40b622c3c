"""The lines that `show` prints."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import unified_diff
from itertools import islice
from typing import Any

from evalharness.core.failure_kinds import CUT_OFF
from evalharness.generation.sample_formats import Entry
from evalharness.results.details import message_text
from evalharness.results.efficiency import cost_text, slowest
from evalharness.results.raw_answers import RawAnswers
from evalharness.results.result import Result
from evalharness.results.results import (
    CaveatKind,
    Results,
)

NO_ANSWER = "No raw answer is stored for it."


@dataclass(frozen=True)
class Shown:
    """One sample's result."""

    task_id: str
    number: int
    result: Result
    answer: str | None = None
    """The raw one, if it was asked for: "" if it was empty, and None if it is not stored."""
    wants_answer: bool = False

    @property
    def marks(self) -> str:
        """What its failure's kind does not already say."""
        result, marks = self.result, ""
        if result.sample.is_cut_off and result.kind != CUT_OFF:
            marks += " [cut off by the token limit]"
        return marks + " [near a time limit]" if result.verdict.is_near_time_limit else marks

    def as_object(self, with_texts: bool) -> dict[str, Any]:
        result, row = self.result, self.result.to_row()
        return {
            "task_id": self.task_id,
            "sample": self.number,
            "passed": result.passed,
            "suite": result.verdict.failed_suite,
            "kind": result.kind,
            "reason": result.reason,
            "cut_off": result.sample.is_cut_off,
            "near_time_limit": result.verdict.is_near_time_limit,
            **({"figures": row["figures"]} if "figures" in row else {}),
            **{key: row.get(key) for key in ("solution", "files", "failure") if with_texts},
            **({"raw": self.answer} if self.wants_answer else {}),
        }


def noteworthy(run: Results) -> Iterator[Shown]:
    """The failures, and the passes that have a mark."""
    for task_id, rows in run.tasks.items():
        samples = (Shown(task_id, number, row) for number, row in enumerate(rows))
        yield from (sample for sample in samples if not sample.result.passed or sample.marks)


def of_task(run: Results, task_id: str, with_answers: bool) -> list[Shown]:
    rows = run.tasks[task_id]
    entries = RawAnswers(run).of(task_id) if with_answers else [None] * len(rows)
    return [
        Shown(task_id, number, row, _answer(entry) if entry else None, with_answers)
        for number, (row, entry) in enumerate(zip(rows, entries, strict=True))
    ]


def _answer(entry: Entry) -> str:
    """An agent's is its whole trajectory."""
    if "exit_status" not in entry.extra or not isinstance(entry.extra.get("transcript"), list):
        return entry.code
    turns = map(message_text, entry.extra["transcript"])
    return "\n".join(f"--- {role}\n{text}" for role, text in turns)


def overview(run: Results, samples: Iterable[Shown]) -> Iterator[str]:
    passes = {task: [bool(r.passed) for r in results] for task, results in run.tasks.items()}
    for sample in samples:
        number = f" sample {sample.number}" if len(passes[sample.task_id]) > 1 else ""
        suite = sample.result.verdict.failed_suite
        verdict = f" ({suite}): {sample.result.reason}" if suite else ": passed"
        yield f"{sample.task_id}{number}{verdict}{sample.marks}"
    if slow := slowest(run.tasks) if run.head.meter else []:
        yield "The slowest right programs (give a task to see one beside its reference):"
        yield from (f"  {t} sample {number}: {cost_text(result)}" for t, number, result in slow)
    passed = sum(map(sum, passes.values()))
    yield f"{passed} of {run.head.coverage.samples} samples passed, over {len(passes)} tasks."
    yield from (caveat.text for caveat in run.caveats if caveat.kind is not CaveatKind.NOTE)


def programs(samples: Iterable[Shown], reference: str = "") -> Iterator[str]:
    for sample in samples:
        result = sample.result
        yield _heading(sample)
        if sample.answer is not None:
            yield from ("Raw answer:", *(f"      | {line}" for line in _lines(sample.answer)))
            yield "Program:"
        elif sample.wants_answer:
            yield NO_ANSWER
        if result.sample.is_files:
            yield from result.program.splitlines() or ["No file was changed."]
        else:
            blamed = result.verdict.failure and result.verdict.failure.line
            for place, line in enumerate(_lines(result.program), 1):
                yield f"{'>' if place == blamed else ' '}{place:4} | {line}"
        yield from _failure(result)
        yield from filter(None, [cost_text(result)])
        yield ""
    if reference:
        yield "The reference:"
        yield from (f" {place:4} | {line}" for place, line in enumerate(_lines(reference), 1))


def differences(ours: Sequence[Shown], theirs: Sequence[Shown]) -> Iterator[str]:
    """From A's samples to B's, in their order."""
    for a, b in zip(ours, theirs, strict=False):
        for side, sample in (("A", a), ("B", b)):
            yield f"{side}: {_heading(sample)}"
            yield from (f"   {line}" for line in _failure(sample.result))
        yield from _diff("program", a.result.program, b.result.program)
        if a.answer is not None and b.answer is not None:
            yield from _diff("raw answer", a.answer, b.answer)
        elif a.wants_answer:
            yield "The raw answers are not stored for both."
        yield ""
    if len(ours) != len(theirs):
        yield f"A has {len(ours)} samples and B has {len(theirs)}, so the rest have no partner."


def _diff(what: str, a: str, b: str) -> list[str]:
    lines = [*islice(unified_diff(_lines(a), _lines(b), lineterm=""), 2, None)]
    if not lines:
        return [f"The {what}s are the same."]
    return [f"--- A's {what}", f"+++ B's {what}", *lines]


def _heading(sample: Shown) -> str:
    suites = sample.result.verdict.suites
    statuses = ", ".join(f"{name} {suite.status}" for name, suite in suites.items())
    return f"{sample.task_id} sample {sample.number}: {statuses}{sample.marks}"


def _failure(result: Result) -> Iterator[str]:
    if failure := result.verdict.failure:
        yield ": ".join(filter(None, [failure.kind, failure.message]))
        for key in ("call", "expected", "actual"):
            if value := getattr(failure, f"whole_{key}", "") or getattr(failure, key):
                yield f"  {key + ':':9} {value}"
        yield from (f"      | {line}" for line in _lines(failure.log or "") if failure.log)
    elif result.reason:
        yield result.reason


def _lines(text: str) -> list[str]:
    # Python counts only these as line ends, unlike str.splitlines.
    return re.split(r"\r\n|\r|\n", text.rstrip())
