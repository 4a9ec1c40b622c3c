"""A folder of tasks as a benchmark. docs/tasks.md gives the layout."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from evalharness.answers.files import CONFTEST, TESTS, Files, is_test_file
from evalharness.benchmarks.released_hash import folder_digest
from evalharness.core.benchmark import Benchmark, Protocol
from evalharness.core.task import BASE, Task
from evalharness.suites.command import CommandTests
from evalharness.suites.pytest_folder import FolderTests
from evalharness.support.errors import InputError

STATEMENT, START, REFERENCE = "task.md", "start", "reference"
MOST_FILES, MOST_BYTES = 1000, 16 << 20  # for each task
MOST_BYTES_IN_ALL = 512 << 20
PROTOCOL = Protocol(max_new_tokens=4096)  # room for several whole files
CLUTTER = ("__pycache__", "__MACOSX", ".DS_Store", "Thumbs.db", "._*", ".git", ".*_cache", "*.pyc")


@dataclass(frozen=True)
class FolderSettings:
    """What a card may say of a folder."""

    language: str = "python"
    command: str = ""
    report: str = ""
    same_process: bool | list[str] = False


def load_folder(folder: Path, settings: FolderSettings = FolderSettings()) -> Benchmark:
    root, tasks, size = folder.resolve(), {}, 0
    try:
        for place in _task_folders(folder):
            files = _read(place, root)
            if (size := size + sum(map(len, files.values()))) > MOST_BYTES_IN_ALL:
                raise InputError(f"{folder} is past the limit of {MOST_BYTES_IN_ALL >> 20} MiB.")
            tasks[place.resolve().name if place == folder else place.name] = place, files
    except (OSError, RuntimeError) as error:  # the second is a loop of links
        raise InputError(f"Cannot read {folder}: {error}") from error
    if isinstance(named := settings.same_process, list) and (absent := {*named} - tasks.keys()):
        raise InputError(f"{folder} has no task {min(absent)!r}, which same_process names.")
    made = {name: _task(name, place, files, settings) for name, (place, files) in tasks.items()}
    return Benchmark(root.name, folder_digest(made), made, protocol=PROTOCOL)


def _task_folders(folder: Path) -> list[Path]:
    if any(path.name.lower() == STATEMENT for path in folder.iterdir()):
        return [folder]
    found = [path for path in folder.iterdir() if path.is_dir() and path.name[0] not in "._"]
    if not found:
        raise InputError(f"{folder} holds no task. Each is a folder with {STATEMENT} and {TESTS}/.")
    return sorted(found, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), path.name))


def _read(place: Path, root: Path) -> dict[str, bytes]:
    """By path, whose first part is in lower case."""
    files: dict[str, bytes] = {}
    size = 0
    for number, (name, path) in enumerate(_entries(place, root)):
        size += path.stat().st_size if path.is_file() else 0
        if number == MOST_FILES or size > MOST_BYTES:
            limit = f"{MOST_FILES:,} files and {MOST_BYTES >> 20} MiB"
            raise InputError(f"{place} is past the limit of {limit} for a task.")
        if name in files:
            raise InputError(f"{place} has {name} twice, in different letter case.")
        if path.is_file():
            files[name] = path.read_bytes()
    return files


def _entries(place: Path, root: Path) -> Iterator[tuple[str, Path]]:
    parts = (STATEMENT, START, TESTS, REFERENCE, CONFTEST)
    pending = [(path.name.lower(), path) for path in place.iterdir() if path.name.lower() in parts]
    while pending:
        name, path = pending.pop()
        if not (real := path.resolve()).is_relative_to(root):
            raise InputError(f"{path} is a link that leads outside {root}.")
        hidden = {TESTS, REFERENCE} & {part.lower() for part in real.relative_to(root).parts[:2]}
        if hidden and path.is_symlink() and name.startswith((START, STATEMENT)):
            raise InputError(f"{path} is a link that would show the model {min(hidden)}/.")
        if not (real.is_dir() or real.is_file()):
            raise InputError(f"{path} is neither a file nor a folder, or is a broken link.")
        yield name, path
        for entry in path.iterdir() if real.is_dir() else ():
            if not any(fnmatch(entry.name, pattern) for pattern in CLUTTER):
                pending.append((f"{name}/{entry.name}", entry))


def _task(name: str, place: Path, files: Mapping[str, bytes], settings: FolderSettings) -> Task:
    try:
        statement = _as_typed(files.get(STATEMENT, b"").decode()).strip()
    except UnicodeDecodeError as error:
        raise InputError(f"{place / STATEMENT} is not UTF-8 text. Save it as UTF-8.") from error
    tests = {
        path: content
        for path, content in sorted(files.items())
        if path.startswith(f"{TESTS}/") or path == CONFTEST
    }
    if not (statement and tests):
        lack = f"files in {TESTS}/" if statement else f"a statement in {STATEMENT}"
        raise InputError(f"{place} is not a task: it lacks {lack}.")
    start, reference = _texts(files, START), _texts(files, REFERENCE)
    if both := tests.keys() & {*start, *reference}:
        raise InputError(f"{place} has {min(both)} both among its tests and among its own files.")
    suite: CommandTests | FolderTests
    if settings.command:
        suite = CommandTests([settings.command], tests, settings.report)
    elif settings.language == "python" and any(map(is_test_file, tests)):
        same = settings.same_process
        suite = FolderTests([f"{TESTS}/"], tests, name in same if isinstance(same, list) else same)
    else:
        raise InputError(
            f"{place / TESTS} has no file for pytest (test_*.py or *_test.py) to run on Python. "
            "Other tests need a card that gives language and tests.command."
        )
    return Task(
        name,
        prompt="",
        entry_point="",
        reference=json.dumps(reference) if reference else "",
        suites={BASE: suite},
        question=statement,
        answer_format=Files(start, has_command=bool(settings.command)),
        language=settings.language,
    )


def _texts(files: Mapping[str, bytes], part: str) -> dict[str, str]:
    """One that is not UTF-8 keeps its bytes, as surrogates."""
    found = {}
    for path, content in sorted(files.items()):
        if path.startswith(f"{part}/"):
            text = content.decode(errors="surrogateescape")
            is_binary = re.search("[\0\udc80-\udcff]", text)
            found[path.partition("/")[2]] = text if is_binary else _as_typed(text)
    return found


def _as_typed(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n")
