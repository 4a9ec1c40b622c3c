"""Programs, raw answers and failing inputs, in small files that the page loads on demand.

They are scripts, since a page that was opened from a file may not fetch.
"""

import hashlib
import json
import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from evalharness.benchmark.task_ids import TaskIds
from evalharness.errors import InputError
from evalharness.storage.answers import raw_path
from evalharness.storage.judged_runs import JudgedRun, Row, failed_suite, failure_reason
from evalharness.storage.results import results_stem
from evalharness.storage.sample_formats import Entry, read_entries
from evalharness.storage.spooled import Selection
from evalharness.support.files import replacing

logger = logging.getLogger(__name__)

FILE_NAME = re.compile(r"[0-9a-f]{16}\.js")
FILE_SIZE = 200_000
LONGEST_TEXT = 100_000
LONGEST_INPUT = 2_000


def write_details(run: JudgedRun, folder: Path) -> list[tuple[str, list[str]]]:
    """Gives each file's name, and the tasks that it holds."""
    answers = _raw_answers(run)
    files, texts, size = [], {}, 0
    for number, (task, rows) in enumerate(run.tasks.items(), 1):
        pairs = zip(rows, _matched(rows, list(answers.get(task, []))), strict=True)
        texts[task] = json.dumps([_sample(row, answer) for row, answer in pairs])
        size += len(texts[task])
        if size > FILE_SIZE or number == len(run.tasks):
            files.append((_write(folder, list(texts.values())), list(texts)))
            texts, size = {}, 0
    return files


def _write(folder: Path, texts: Sequence[str]) -> str:
    content = f"receiveDetails([{','.join(texts)}]);\n".encode()
    name = f"{hashlib.sha256(content).hexdigest()[:16]}.js"  # so no browser keeps an old one
    with replacing(folder / name, durable=False) as file:
        file.write(content)
    return name


def _sample(row: Row, answer: Entry | None) -> dict[str, Any]:
    suite = failed_suite(row)
    inputs = row.get(f"{suite}_fail_tests") if suite else None
    failure, extra = row.get("failure", {}), answer.extra if answer else row.get("extra", {})
    sample = {
        "program": _shortened(row.get("diff", row["solution"])),
        "failedSuite": suite,
        "reason": failure_reason(row),
        "line": None if "diff" in row else failure.get("line"),
        "input": _shortened(inputs[0], LONGEST_INPUT) if inputs else None,
        "answer": _shortened(answer.code) if answer else None,
        **{key: _shortened(extra[key]) for key in ("reasoning", "transcript") if extra.get(key)},
    }
    return {key: value for key, value in sample.items() if value is not None}


def _shortened(value: object, limit: int = LONGEST_TEXT) -> str:
    indent = 2 if limit == LONGEST_TEXT else None
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=indent)
    return text if len(text) <= limit else f"{text[:limit]}... ({len(text):,} characters in all)"


def _raw_answers(run: JudgedRun) -> Mapping[str, Sequence[Entry]]:
    samples = run.head.get("samples")
    if not samples:  # EvalPlus names its results after the samples
        path = run.path.with_name(f"{results_stem(run.path)}.raw.jsonl")
    elif not (path := run.path.parent / samples["path"]).is_dir() and not samples.get("raw"):
        path = raw_path(path)
    if not path.is_file():
        return {}
    try:
        entries = read_entries(path)
    except InputError as error:
        logger.warning("The report goes without these raw answers. %s", error)
        return {}
    ids = TaskIds(run.tasks)
    places: dict[str, list[int]] = {}
    for place, entry in enumerate(entries):
        places.setdefault(ids.find(entry.task) or "", []).append(place)
    return {task: Selection(entries, own) for task, own in places.items()}


def _matched(rows: Sequence[Row], answers: Sequence[Entry]) -> Sequence[Entry | None]:
    """By index, or else by order. None is better than another sample's answer."""
    by_index = {str(answer.extra.get("index")): answer for answer in answers}
    indices = [str(row.get("extra", {}).get("index")) for row in rows]
    if "None" not in (*indices, *by_index) and len(by_index) == len(answers):
        return [by_index.get(index) for index in indices]
    return answers if len(answers) == len(rows) else [None] * len(rows)
