"""What the site shows of each task: its problem, programs, raw answers and failures."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from evalharness.benchmark.records import BASE
from evalharness.benchmark.task_ids import in_order
from evalharness.report.data_files import DataFiles, Index
from evalharness.report.problems import problems_at_hand
from evalharness.storage.judged_runs import JudgedRun, Row, failed_suite, failure_kind
from evalharness.storage.raw_answers import RawAnswers
from evalharness.storage.sample_formats import Entry

UNSTATED = "no reason stored"
LONGEST_TEXT = 100_000
LONGEST_INPUT = 10_000
LONGEST_LISTED_REASON = 160


@dataclass(frozen=True)
class Details:
    """The files that hold a run's tasks."""

    outcomes: str = ""
    """How each task went, in short."""
    samples: Index = ()
    problems: Index = ()


class DetailsWriter:
    def __init__(self, files: DataFiles) -> None:
        self._files = files
        self._problems_at_hand = cache(problems_at_hand)

    def write(self, run: JudgedRun) -> Details:
        answers = RawAnswers(run)
        tasks = in_order(run.tasks)
        outcomes: list[object] = []

        def samples() -> Iterator[tuple[str, object]]:
            for task in tasks:
                rows = run.tasks[task]
                outcomes.append([task, {suite: _outcome(rows, suite) for suite in run.suites}])
                yield task, list(map(_sample, rows, answers.of(task)))

        index = self._files.write_by_task(samples())
        problems = run.head.get("problems")
        if not isinstance(problems, Mapping):
            variant = str(run.head.get("variant"))
            problems = self._problems_at_hand(run.dataset, variant, run.head.get("hash"))
        texts = ((task, _shortened(problems[task])) for task in tasks if problems.get(task))
        return Details(self._files.write(outcomes), index, self._files.write_by_task(texts))


def stated_kind(row: Row) -> str:
    return failure_kind(row) or UNSTATED


def _outcome(rows: Sequence[Row], suite: str) -> list[object]:
    """How many samples passed, of how many, the kinds of failure, and an example of the first."""
    failed = [row for row in rows if failed_suite(row) in (BASE, suite)]
    if not failed:
        return [len(rows), len(rows)]
    kinds = [kind for kind, _ in Counter(map(stated_kind, failed)).most_common()]
    reason = str(next(row for row in failed if stated_kind(row) == kinds[0]).get("reason") or "")
    ending = "..." * (len(reason) > LONGEST_LISTED_REASON)
    return [len(rows) - len(failed), len(rows), kinds, reason[:LONGEST_LISTED_REASON] + ending]


def _sample(row: Row, answer: Entry | None) -> dict[str, Any]:
    suite = failed_suite(row)
    failure, extra = row.get("failure", {}), answer.extra if answer else row.get("extra", {})
    # JSON has no tuples or sets, so the stored input serves only where the call is not whole.
    lacks_call = "..." in str(failure.get("call", "..."))
    inputs = row.get(f"{suite}_fail_tests") if suite and lacks_call else None
    files, transcript = row.get("files"), extra.get("transcript")
    texts = {
        **{key: failure.get(key) for key in ("kind", "message", "call", "actual", "expected")},
        "program": row.get("diff", row["solution"]),
        "answer": answer and answer.code,
        "reasoning": extra.get("reasoning") or None,
    }
    sample = {
        **{key: _shortened(text) for key, text in texts.items() if text is not None},
        "files": isinstance(files, dict) and [[p, _shortened(text)] for p, text in files.items()],
        "isDiff": "diff" in row,
        "failedSuite": suite,
        "timedOut": row.get(f"{suite}_status") == "timeout",
        "line": "diff" not in row and failure.get("line"),
        "input": inputs and _shortened(inputs[0], LONGEST_INPUT),
        "isCutOff": extra.get("finish_reason") == "length",
        "isNearTimeLimit": row.get("near_time_limit"),
        "messages": isinstance(transcript, list) and list(map(_message, transcript)),
    }
    return {key: value for key, value in sample.items() if value or value == ""}


def _message(message: object) -> tuple[str, str]:
    parts = message if isinstance(message, dict) else {"content": message}
    texts = (_shortened(parts[key]) for key in ("content", "tool_calls") if parts.get(key))
    return str(parts.get("role", "message")), "\n\n".join(texts)


def _shortened(value: object, limit: int = LONGEST_TEXT) -> str:
    indent = 2 if limit == LONGEST_TEXT else None
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=indent)
    return text if len(text) <= limit else f"{text[:limit]}... ({len(text):,} characters in all)"
