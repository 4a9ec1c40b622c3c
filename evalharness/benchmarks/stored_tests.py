"""Tests that stay in their file until they are needed, since together they take gigabytes."""

import gzip
import hashlib
import json
import operator
import shutil
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from evalharness.benchmarks.rows import Row, json_row
from evalharness.support.digests import digest
from evalharness.support.errors import InputError
from evalharness.support.files import cache_folder, replacing

EXCERPT_LENGTH = 10_000

Sides = tuple[list[Any], list[Any]]


@dataclass(frozen=True)
class Line:
    path: Path
    offset: int
    size: int
    sha256: str

    def read(self) -> bytes:
        try:
            with self.path.open("rb") as file:
                file.seek(self.offset)
                content = file.read(self.size)
        except OSError as error:
            raise InputError(f"Cannot read {self.path}: {error.strerror}.") from error
        if hashlib.sha256(content).hexdigest() != self.sha256:
            raise InputError(f"{self.path} has changed since it was loaded. Run this again.")
        return content


def located_rows(path: Path) -> Iterator[tuple[Row, Line]]:
    """The rows of a JSON Lines file, each with the place to read it from again."""
    try:
        plain = plain_file(path)
        with plain.open("rb", buffering=1 << 20) as file:
            for number, content in enumerate(file, 1):
                if not content.isspace():
                    checksum = hashlib.sha256(content).hexdigest()
                    line = Line(plain, file.tell() - len(content), len(content), checksum)
                    yield json_row(content, path, number), line
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error}") from error


def plain_file(path: Path) -> Path:
    """A gzipped file cannot be read from its middle."""
    if path.suffix.lower() != ".gz":
        return path.absolute()
    status = path.stat()
    key = digest(str(path.resolve()), status.st_size, status.st_mtime_ns)
    plain = cache_folder() / "benchmarks" / key[:12] / path.stem
    if not plain.is_file():
        try:
            with gzip.open(path) as zipped, replacing(plain) as file:
                shutil.copyfileobj(zipped, file)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"Cannot read {path}: {error}") from error
    return plain


@dataclass(frozen=True)
class StoredTests:
    """A pickle of it holds the line as it is, and loads as its inputs and outputs.

    So the worker unpacks them, and needs no access to the file.
    """

    line: Line
    unpack: Callable[[bytes], Sides]
    checksum: str
    """Of the tests alone."""
    is_empty: bool

    def __reduce__(self) -> tuple[Any, ...]:
        return self.unpack, (self.line.read(),)


@lru_cache(maxsize=1)
def _sides(tests: StoredTests) -> Sides:
    return tests.unpack(tests.line.read())


class StoredSide(Sequence[Any]):
    """The inputs (0) or the outputs (1). A pickle of it loads as a list."""

    def __init__(self, tests: StoredTests, side: int) -> None:
        self._tests = tests
        self._side = side

    def __getitem__(self, index: Any) -> Any:
        return _sides(self._tests)[self._side][index]

    def __len__(self) -> int:
        return len(_sides(self._tests)[self._side])

    def __bool__(self) -> bool:
        return not self._tests.is_empty

    def __repr__(self) -> str:
        return self._tests.checksum

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, (self._tests, self._side)


def for_results(inputs: Sequence[object], test: int) -> object:
    """The input, or the start of a stored one that is long."""
    value = inputs[test]
    if not isinstance(inputs, StoredSide):
        return value
    try:
        text = value if isinstance(value, str) else json.dumps(value)
    except ValueError:
        return "(arguments with an integer of thousands of digits)"
    return value if len(text) <= EXCERPT_LENGTH else f"{text[:EXCERPT_LENGTH]}..."


class PackedInputs(Sequence[Any]):
    """Inputs that stay JSON until they are needed. A pickle of it loads as a list."""

    def __init__(self, unpack: Callable[[str], list[Any]], text: str, count: int) -> None:
        self._packed, self._count = (unpack, text), count

    def __getitem__(self, index: Any) -> Any:
        return _unpacked(*self._packed)[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(_unpacked(*self._packed))

    def __len__(self) -> int:
        return self._count

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and [*self] == [*other]

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        return repr([*self])

    def __reduce__(self) -> tuple[Any, ...]:
        return self._packed[0], self._packed[1:]


@lru_cache(maxsize=2)
def _unpacked(unpack: Callable[[str], list[Any]], text: str) -> list[Any]:
    return unpack(text)
