"""What the site shows of each task, in small scripts that the page loads on demand.

They are scripts since a page that was opened from a file may not fetch.
"""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from evalharness.answers.patch import HEADER
from evalharness.benchmarks.download import no_downloads
from evalharness.benchmarks.loading import is_named, load_benchmark
from evalharness.core.task_ids import in_order
from evalharness.core.verdict import TIMEOUT
from evalharness.generation.sample_formats import Entry
from evalharness.results.efficiency import cost_text, slowest
from evalharness.results.metrics import counted_suites
from evalharness.results.raw_answers import RawAnswers
from evalharness.results.result import Result
from evalharness.results.results import Results, problem_of
from evalharness.support.errors import HarnessError
from evalharness.support.files import replacing

FILE_NAME = re.compile(r"[0-9a-f]{16}\.js")
FILE_SIZE = 200_000
Index = Sequence[tuple[str, Sequence[str]]]
"""Each file's name, and the tasks that it holds."""
UNSTATED = "no reason stored"
LONGEST_TEXT = 100_000
LONGEST_INPUT = 10_000
LONGEST_LISTED_REASON = 160


class DataFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._written: set[str] = set()

    def write(self, value: object) -> str:
        return self._write(_compact(value))

    def write_by_task(self, values: Iterable[tuple[str, object]]) -> Index:
        index, texts, size = [], dict[str, str](), 0
        for task, value in values:
            if size > FILE_SIZE:
                index.append((self._write(f"[{','.join(texts.values())}]"), list(texts)))
                texts, size = {}, 0
            texts[task] = _compact(value)
            size += len(texts[task])
        if texts:
            index.append((self._write(f"[{','.join(texts.values())}]"), list(texts)))
        return index

    def remove_older(self) -> None:
        for path in self._folder.iterdir():
            if FILE_NAME.fullmatch(path.name) and path.name not in self._written:
                path.unlink(missing_ok=True)

    def _write(self, text: str) -> str:
        content = f"receiveData({text});\n".encode()
        name = f"{hashlib.sha256(content).hexdigest()[:16]}.js"  # so no browser keeps an old one
        if name not in self._written:
            with replacing(self._folder / name, durable=False) as file:
                file.write(content)
            self._written.add(name)
        return name


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def problems_at_hand(dataset: str, variant: str | None, digest: str | None) -> Mapping[str, str]:
    """Empty unless that very version of the benchmark is installed, and its data is here."""
    if not is_named(dataset):  # a results file has no say in which cards or folders are read
        return {}
    try:
        with no_downloads():
            benchmark = load_benchmark(
                dataset, mini=variant == "mini", noextreme=variant == "noextreme"
            )
    except HarnessError:
        return {}
    if benchmark.digest != digest:
        return {}
    return {task_id: problem_of(task) for task_id, task in benchmark.tasks.items()}


@dataclass(frozen=True)
class Details:
    """The files that hold a run's tasks."""

    outcomes: str = ""
    """How each task went, in short."""
    samples: Index = ()
    problems: Index = ()
    slowest: Sequence[tuple[str, str]] = ()
    """The tasks that have the slowest right programs, and their costs in words."""


class DetailsWriter:
    def __init__(self, files: DataFiles) -> None:
        self._files = files
        self._problems_at_hand = cache(problems_at_hand)

    def write(self, run: Results) -> Details:
        answers = RawAnswers(run)
        tasks = in_order(run.tasks)
        outcomes: list[object] = []

        def samples() -> Iterator[tuple[str, object]]:
            for task in tasks:
                rows = run.tasks[task]
                outcomes.append(
                    [task, {s: _outcome(rows, counted_suites(run.suites, s)) for s in run.suites}]
                )
                reference = _shortened(run.head.references.get(task, ""))
                yield (
                    task,
                    [
                        _sample(*pair, reference)
                        for pair in zip(rows, answers.of(task), strict=True)
                    ],
                )

        index = self._files.write_by_task(samples())
        if (problems := run.head.problems) is None:
            problems = self._problems_at_hand(run.dataset, run.head.variant, run.head.hash)
        texts = ((task, _shortened(problems[task])) for task in tasks if problems.get(task))
        slow = (
            [(t, cost_text(result)) for t, _, result in slowest(run.tasks)]
            if run.head.meter
            else []
        )
        return Details(self._files.write(outcomes), index, self._files.write_by_task(texts), slow)


def _outcome(results: Sequence[Result], suites: Sequence[str]) -> list[object]:
    """How many samples passed, of how many, the kinds of failure, and an example of the first."""
    if not (failed := [result for result in results if not result.passes(suites)]):
        return [len(results), len(results)]
    kinds = [kind for kind, _ in Counter(result.kind for result in failed).most_common()]
    reason = next(str(r.reason) if r.kind else "" for r in failed if r.kind == kinds[0])
    if len(reason) > LONGEST_LISTED_REASON:
        reason = f"{reason[:LONGEST_LISTED_REASON]}..."
    return [len(results) - len(failed), len(results), [k or UNSTATED for k in kinds], reason]


def _sample(result: Result, answer: Entry | None, reference: str) -> dict[str, Any]:
    verdict, keys = result.verdict, result.sample.answer_keys
    failure = {k: v for k, v in vars(verdict.failure).items() if v} if verdict.failure else {}
    extra = answer.extra if answer else result.sample.extra
    # JSON has no tuples or sets, so the stored input serves only where the call is not whole.
    inputs = result.failed_input if "..." in str(failure.get("call", "...")) else None
    files, transcript, suite = keys.get("files"), extra.get("transcript"), verdict.failed_suite
    texts = {
        **{key: failure.get(key) for key in ("kind", "message", "call")},
        **{key: failure.get(f"whole_{key}", failure.get(key)) for key in ("actual", "expected")},
        "program": result.program,
        "log": failure.get("log"),
        "answer": answer and answer.code,
        "reasoning": extra.get("reasoning") or None,
    }
    sample = {
        **{key: _shortened(text) for key, text in texts.items() if text is not None},
        "files": isinstance(files, dict) and [[p, _shortened(text)] for p, text in files.items()],
        "isDiff": result.sample.is_files or bool(HEADER.match(result.program.lstrip())),
        "cost": (cost := cost_text(result)) and [cost, reference],
        "failedSuite": suite,
        "timedOut": suite and verdict.suites[suite].status == TIMEOUT,
        "line": not result.sample.is_files and failure.get("line"),
        "input": inputs and _shortened(inputs[0], LONGEST_INPUT),
        "isCutOff": extra.get("finish_reason") == "length",
        "isNearTimeLimit": verdict.is_near_time_limit,
        "messages": isinstance(transcript, list) and list(map(message_text, transcript)),
    }
    return {key: value for key, value in sample.items() if value or (value == "" and key != "cost")}


def message_text(message: object) -> tuple[str, str]:
    parts = message if isinstance(message, dict) else {"content": message}
    texts = (_shortened(parts[key]) for key in ("content", "tool_calls") if parts.get(key))
    return str(parts.get("role", "message")), "\n\n".join(texts)


def _shortened(value: object, limit: int = LONGEST_TEXT) -> str:
    indent = 2 if limit == LONGEST_TEXT else None
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=indent)
    return text if len(text) <= limit else f"{text[:limit]}... ({len(text):,} characters in all)"
