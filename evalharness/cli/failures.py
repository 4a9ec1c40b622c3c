"""The lines that `show` prints."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import unified_diff
from itertools import islice
from typing import Any

from evalharness.failure_kinds import CUT_OFF
from evalharness.storage.judged_runs import (
    JudgedRun,
    Row,
    failed_suite,
    failure_kind,
    failure_reason,
)
from evalharness.storage.raw_answers import RawAnswers
from evalharness.storage.samples import Sample

NO_ANSWER = "No raw answer is stored for it."


@dataclass(frozen=True)
class Shown:
    """One sample's result."""

    task_id: str
    number: int
    row: Row
    answer: str | None = None
    """The raw one, if it was asked for: "" if it was empty, and None if it is not stored."""
    wants_answer: bool = False

    @property
    def is_cut_off(self) -> bool:
        return Sample(self.task_id, "", self.row.get("extra", {})).is_cut_off

    @property
    def marks(self) -> str:
        """What its failure's kind does not already say."""
        cut_off = self.is_cut_off and failure_kind(self.row) != CUT_OFF
        is_near = bool(self.row.get("near_time_limit"))
        return " [cut off by the token limit]" * cut_off + " [near a time limit]" * is_near

    @property
    def program(self) -> str:
        return str(self.row.get("diff", self.row["solution"]))

    def as_object(self, with_texts: bool) -> dict[str, Any]:
        texts = {"solution": self.row["solution"], "files": self.row.get("files")}
        return {
            "task_id": self.task_id,
            "sample": self.number,
            "passed": not failed_suite(self.row),
            "suite": failed_suite(self.row),
            "kind": failure_kind(self.row),
            "reason": failure_reason(self.row),
            "cut_off": self.is_cut_off,
            "near_time_limit": bool(self.row.get("near_time_limit")),
            **({**texts, "failure": self.row.get("failure")} if with_texts else {}),
            **({"raw": self.answer} if self.wants_answer else {}),
        }


def noteworthy(run: JudgedRun) -> Iterator[Shown]:
    """The failures, and the passes that have a mark."""
    for task_id, rows in run.tasks.items():
        samples = (Shown(task_id, number, row) for number, row in enumerate(rows))
        yield from (sample for sample in samples if failed_suite(sample.row) or sample.marks)


def of_task(run: JudgedRun, task_id: str, with_answers: bool) -> list[Shown]:
    rows = run.tasks[task_id]
    entries = RawAnswers(run).of(task_id) if with_answers else [None] * len(rows)
    return [
        Shown(task_id, number, row, entry.code if entry else None, with_answers)
        for number, (row, entry) in enumerate(zip(rows, entries, strict=True))
    ]


def overview(run: JudgedRun, samples: Iterable[Shown]) -> Iterator[str]:
    passes = run.passes(run.suites[-1])
    for sample in samples:
        number = f" sample {sample.number}" if len(passes[sample.task_id]) > 1 else ""
        suite = failed_suite(sample.row)
        verdict = f" ({suite}): {failure_reason(sample.row)}" if suite else ": passed"
        yield f"{sample.task_id}{number}{verdict}{sample.marks}"
    passed, total = sum(map(sum, passes.values())), sum(map(len, passes.values()))
    yield f"{passed} of {total} samples passed, over {len(run.tasks)} tasks."
    if cut_off := run.coverage.get("cut_off"):
        yield f"Cut off by the token limit: {cut_off} of {total} answers"
    yield from run.remarks
    if run.head.get("partial"):
        missing = run.coverage.get("missing_tasks") or ()
        is_whole_list = missing and run.coverage.get("tasks") == len(run.tasks)
        count = len(missing) if is_whole_list else "some"
        yield f"PARTIAL: {count} of the benchmark's tasks have no sample."


def programs(samples: Iterable[Shown]) -> Iterator[str]:
    for sample in samples:
        row = sample.row
        yield _heading(sample)
        if sample.answer is not None:
            yield from ("Raw answer:", *(f"      | {line}" for line in _lines(sample.answer)))
            yield "Program:"
        elif sample.wants_answer:
            yield NO_ANSWER
        if "diff" in row:
            yield from row["diff"].splitlines() or ["No file was changed."]
        else:
            blamed = row.get("failure", {}).get("line")
            for place, line in enumerate(_lines(row["solution"]), 1):
                yield f"{'>' if place == blamed else ' '}{place:4} | {line}"
        yield from _failure(row)
        yield ""


def differences(ours: Sequence[Shown], theirs: Sequence[Shown]) -> Iterator[str]:
    """From A's samples to B's, in their order."""
    for a, b in zip(ours, theirs, strict=False):
        for side, sample in (("A", a), ("B", b)):
            yield f"{side}: {_heading(sample)}"
            yield from (f"   {line}" for line in _failure(sample.row))
        yield from _diff("program", a.program, b.program)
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
    row = sample.row
    plus = f", plus {row['plus_status']}" if row.get("plus_status") else ""
    return f"{sample.task_id} sample {sample.number}: base {row['base_status']}{plus}{sample.marks}"


def _failure(row: Row) -> Iterator[str]:
    if failure := row.get("failure"):
        yield ": ".join(filter(None, [failure["kind"], failure.get("message")]))
        for key in ("call", "expected", "actual"):
            if key in failure:
                yield f"  {key + ':':9} {failure[key]}"
    elif reason := failure_reason(row):
        yield reason


def _lines(text: str) -> list[str]:
    # Python counts only these as line ends, unlike str.splitlines.
    return re.split(r"\r\n|\r|\n", text.rstrip())
