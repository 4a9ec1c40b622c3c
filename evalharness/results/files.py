"""Results files: their names, and their JSON, which has EvalPlus's keys and ours beside them."""

import gzip
import json
import os
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from typing_extensions import Required, TypedDict

from evalharness.generation.sample_formats import sample_files
from evalharness.generation.samples import stem
from evalharness.results.evalperf_files import from_brief
from evalharness.results.result import Head, Result
from evalharness.support.digests import content_digest
from evalharness.support.errors import HarnessError, InputError, check_format_version
from evalharness.support.files import replacing
from evalharness.support.spooled import SpooledDict

FORMAT_VERSION = 1
RESULTS_ENDING = "eval_results.json"
BRIEF = re.compile(r"(?i)(_?evalperf_results)?\.brief\.json(\.gz)?$")
TASKS_OPEN, TASKS_CLOSE = b', "eval": {', b"}}"


Rows = Mapping[str, Sequence[Mapping[str, Any]]]
Status = Literal["pass", "fail", "timeout"]


class _Row(TypedDict, total=False):
    """What readers rely on. Any other key is let through."""

    solution: Required[str]
    diff: str
    base_status: Required[Status | None]
    plus_status: Status | None
    base_fail_tests: list[Any] | None
    plus_fail_tests: list[Any] | None
    failure: dict[str, Any]
    cpu_seconds: float
    peak_memory_bytes: int
    figures: dict[str, Any]
    extra: dict[str, Any]


def samples_digest(path: Path) -> str | None:
    """None for a pipe, which can be read only once."""
    if not (path.is_file() or path.is_dir()):
        return None
    return content_digest(path, sample_files(path) if path.is_dir() else [path])


def find_results(paths: Sequence[Path]) -> list[Path]:
    """Files stand for themselves, and folders for the results files anywhere in them."""
    found = []
    for path in paths:
        files = sorted(path.rglob("[!.]*"))
        inside = [f for f in files if f.name.lower().endswith(RESULTS_ENDING)]
        ours = {(f.parent, results_stem(f)) for f in inside}  # which hold more than a brief file
        inside += [
            f for f in files if BRIEF.search(f.name) and (f.parent, results_stem(f)) not in ours
        ]
        if path.is_dir() and not inside:
            raise InputError(f"{path} holds no results file (NAME.{RESULTS_ENDING}).")
        found += inside or [path]
    return found


def results_path(samples: Path) -> Path:
    if samples.is_dir():
        return samples / RESULTS_ENDING
    return samples.with_name(results_name(stem(samples)))


def results_name(name: str) -> str:
    return f"{name}.{RESULTS_ENDING}"


def results_stem(results: Path) -> str:
    """What it is named after. EvalPlus has also joined with `_`, and a user may choose any name."""
    ending = r"(?i)[._]?(eval_results(\.(narrower|fuller)(-\d+)?)?)?\.json$"
    return re.sub(ending, "", BRIEF.sub("", results.name))


def write_results(path: Path, head: Head, rows: Iterable[tuple[str, list[dict[str, Any]]]]) -> None:
    """Writes a task at a time, so that the whole text is never in memory."""
    if samples := head.samples:
        place = os.path.relpath(os.path.realpath(samples.path), path.parent.resolve())
        head = replace(head, samples=replace(samples, path=place))
    keys = {
        "date": f"{datetime.now():%Y-%m-%d %H:%M}",
        "format_version": FORMAT_VERSION,
        **asdict(head),
    }
    try:
        with replacing(path) as file:
            file.write(_to_json(keys).removesuffix(b"}") + TASKS_OPEN)
            for number, (task_id, results) in enumerate(rows):
                file.write(
                    b"," * bool(number) + b"\n%s: %s" % (_to_json(task_id), _to_json(results))
                )
            file.write(b"\n%s\n" % TASKS_CLOSE)
    except OSError as error:
        raise HarnessError(
            f"Cannot write {path}: {error.strerror}. The same command reuses the cached verdicts."
        ) from error


def read_results(path: Path, may_be_stale: bool = False) -> tuple[Head, Rows]:
    from pydantic import TypeAdapter  # writing does without it

    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            content = _read_by_task(path) or json.load(file)
        if "summary" in content and "config" in content:
            content = from_brief(content)
        check_format_version(content, FORMAT_VERSION, path)
        head, rows = TypeAdapter(Head).validate_python(content), content["eval"]
        task_shape = TypeAdapter(list[_Row])
        for task_id, task in rows.items():
            task_shape.validate_python(task, strict=True)
            if not all(Result.from_row(task_id, row).verdict.suites for row in task):
                raise ValueError("a row has no status")
        if not isinstance(head.generation, Mapping):
            raise ValueError("the run record has no settings")
        is_stale = not may_be_stale and has_changed_samples(head, path)
    except (EOFError, OSError, zlib.error) as error:
        raise InputError(
            f"Cannot read {path}: {getattr(error, 'strerror', None) or error}."
        ) from error
    except json.JSONDecodeError as error:
        remedy = " If it holds samples, run evaluate on it first." * (path.suffix == ".jsonl")
        raise InputError(
            f"{path} is not a results file, or is broken JSON ({error}).{remedy}"
        ) from error
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a results file (NAME.{RESULTS_ENDING}).") from error
    if is_stale and head.samples:
        samples = path.parent / head.samples.path
        raise InputError(
            f"{path} is stale: {samples} has changed since it was judged. Run evaluate again, "
            "or move one of the two files to read the old results."
        )
    return head, rows


def has_changed_samples(head: Head, path: Path) -> bool:
    if not (head.samples and head.samples.sha256):
        return False
    return samples_digest(path.parent / head.samples.path) not in (head.samples.sha256, None)


def covers_the_same(path: Path, head: Head) -> bool:
    """Whether results there plainly have the same tasks, samples and tests. It reads one line."""

    def extent(keys: Mapping[str, Any]) -> object:
        counts = ("tasks", "fewest_samples", "most_samples")
        coverage = keys["coverage"]
        tests = keys["hash"], keys["variant"], keys["base_only"]
        return tests, [coverage[key] for key in counts], [*coverage["missing_tasks"]]

    with (
        suppress(KeyError, OSError, RecursionError, TypeError, ValueError),
        path.open("rb") as file,
    ):
        is_even = head.coverage.fewest_samples == head.coverage.most_samples
        return is_even and extent(json.loads(file.readline().rstrip() + TASKS_CLOSE)) == extent(
            asdict(head)
        )
    return False


def _read_by_task(path: Path) -> dict[str, Any] | None:
    """None unless the file is valid JSON, laid out as `write_results` does it."""
    if not path.is_file():  # a pipe can be read only once
        return None
    with path.open("rb") as file, suppress(ValueError):
        if not (first := file.readline().rstrip()).endswith(TASKS_OPEN):
            return None
        head: dict[str, Any] = json.loads(first + TASKS_CLOSE)
        head["eval"] = tasks = SpooledDict[str, Any]()
        while (line := file.readline().rstrip()).endswith(b"],"):
            tasks.update(json.loads(b"{%s}" % line[:-1]))
        if line.endswith(b"]") and file.read().strip() == TASKS_CLOSE:
            tasks.update(json.loads(b"{%s}" % line))
            return head
    return None


def _to_json(value: object) -> bytes:
    return json.dumps(value, default=_spell_for_json).encode()


def _spell_for_json(value: object) -> object:
    return sorted(value, key=repr) if isinstance(value, set | frozenset) else str(value)
