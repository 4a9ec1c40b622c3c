"""The two files of a generation run: raw answers, and the programs extracted from them.

The raw file is the record of what is done, and the other follows from it. Rows are appended as
they come, so a crash leaves at worst half a last line, or one program still to be extracted.
"""

import hashlib
import json
import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import Any

from evalharness.answers.files import are_files
from evalharness.support.errors import HarnessError, InputError
from evalharness.support.files import replacing
from evalharness.support.spooled import SpooledDict

logger = logging.getLogger(__name__)

Key = tuple[str, int]
"""A task's id and a sample's index."""
Row = dict[str, Any]
LONGEST_NAME = 200  # leaves room for the rest, in the 255 bytes that file systems allow


def samples_path(
    root: Path, dataset: str, model: str, backend: str, temperature: float | None, number: int = 1
) -> Path:
    """EvalPlus's name for the file of extracted programs. No temperature is the server's own.

    Later runs of the same name, under other settings, have their numbers in it.
    """
    name = model.strip("./").replace("/", "--")
    if len(encoded := os.fsencode(name)) > LONGEST_NAME:
        # The end of a checkpoint's path says the most, and the digest keeps names apart.
        end = encoded[-(LONGEST_NAME - 10) :].decode(errors="ignore")
        name = f"{hashlib.sha256(encoded).hexdigest()[:8]}--{end}"
    if number > 1:
        name += f"+run{number}"
    spelled = "default" if temperature is None else float(temperature)
    return root / dataset / f"{name}_{backend}_temp_{spelled}.jsonl"


def raw_path(samples: Path) -> Path:
    return samples.with_suffix(".raw.jsonl")


def open_progress(samples: Path) -> "RowFile":
    """The conversations that are under way."""
    return RowFile(samples.with_name(f".{samples.stem}.turns"), latest_wins=True)


class RowFile:
    """A JSON Lines file of samples, each known by its key."""

    def __init__(self, path: Path, latest_wins: bool = False) -> None:
        self.path = path
        self.rows = _parse(self._lines(), path, latest_wins)

    def append(self, row: Row) -> None:
        with saving(self.path), self.path.open("ab") as file:
            file.write(_line(row))
            file.flush()
            os.fsync(file.fileno())
        self.rows[row["task_id"], row["index"]] = row

    def tidy(self, task_order: Iterable[str]) -> None:
        """Make the file hold just `rows`, as whole lines, in task and then index order."""
        place = {task_id: number for number, task_id in enumerate(task_order)}
        keys = sorted(self.rows, key=lambda key: (place.get(key[0], len(place)), key))
        wanted = (_line(self.rows[key]) for key in keys)
        if any(line != stored for line, stored in zip_longest(wanted, self._lines())):
            with saving(self.path), replacing(self.path) as file:
                file.writelines(_line(self.rows[key]) for key in keys)

    def forget(self, keys: Iterable[Key]) -> None:
        """The file holds their rows until it is tidied."""
        for key in keys:
            self.rows.pop(key, None)

    def _lines(self) -> Iterator[bytes]:
        if self.path.exists():
            with self.path.open("rb") as file:
                for line in file:
                    yield from line.splitlines(keepends=True)  # a lone \r ends one too


@contextmanager
def saving(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HarnessError(
            f"Cannot write {path}: {error.strerror}. "
            "The answers so far are kept, and the same command continues from them."
        ) from error


@contextmanager
def open_answers(samples: Path) -> Iterator[tuple[RowFile, RowFile]]:
    """Give the raw file and the extracted one, and keep other runs out of them meanwhile."""
    # Its name is longer than either file's, so a name that is too long fails before any work.
    from filelock import FileLock, Timeout  # late, since it is slow to import

    lock = FileLock(samples.with_name(f".{raw_path(samples).name}.lock"), blocking=False)
    try:
        samples.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(
            f"Another run is writing {samples}. Wait for it, or choose another --root."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot write {samples}: {error.strerror}.") from error
    try:
        raw, extracted = RowFile(raw_path(samples)), RowFile(samples)
        if extracted.rows and not raw.path.exists():
            logger.warning("%s is missing, so the programs stand in for their answers.", raw.path)
            raw.rows.update(extracted.rows)
        extracted.forget(extracted.rows.keys() - raw.rows.keys())
        yield raw, extracted
    finally:
        lock.release()


def _is_sample(row: Any) -> bool:
    if not (isinstance(row, dict) and isinstance(row.get("task_id"), str)):
        return False
    return isinstance(row["solution"], str) if "solution" in row else are_files(row.get("files"))


def _line(row: Row) -> bytes:
    return json.dumps(row).encode() + b"\n"


def _parse(lines: Iterable[bytes], path: Path, latest_wins: bool) -> SpooledDict[Key, Row]:
    rows: SpooledDict[Key, Row] = SpooledDict()
    seen: Counter[str] = Counter()
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        where = f"{path}, line {number}"
        try:
            row = json.loads(line)
        except ValueError as error:
            if not line.endswith((b"\n", b"\r")):
                break  # a run was interrupted while it wrote this last line
            raise InputError(f"{where} is not JSON ({error}). Mend or delete it.") from error
        if not _is_sample(row):
            raise InputError(f'{where} needs a "task_id" and a "solution". Mend or delete it.')
        task_id = row["task_id"]
        index = row.setdefault("index", seen[task_id])  # EvalPlus's rows have only their order
        if type(index) is not int or index < 0:
            raise InputError(f'{where}: "index" must be a whole number from 0.')
        if (task_id, index) in rows and not latest_wins:
            raise InputError(f"{where} repeats sample {index} of {task_id}. Delete one of them.")
        rows[task_id, index] = row
        seen[task_id] += 1
    return rows
