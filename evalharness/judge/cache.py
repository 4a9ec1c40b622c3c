"""Baselines and verdicts, kept between runs.

Nothing here takes a lock, so runs can share it, on NFS too. Every record carries a checksum, and
one that is torn or damaged is simply worked out again.
"""

import json
import logging
import os
import re
import shutil
import tempfile
import threading
import time
import weakref
import zlib
from array import array
from collections.abc import Container, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import starmap
from typing import IO, Any

from evalharness.core.task import PYTHON
from evalharness.core.verdict import Baseline, Failure, SuiteVerdict, TestOutcome
from evalharness.languages.language import Language
from evalharness.sandbox.config import SandboxConfig
from evalharness.sandbox.interpreter import Interpreter
from evalharness.support.capacity import machine_id
from evalharness.support.digests import code_digest, digest, tree_digest
from evalharness.support.files import cache_folder, replacing

logger = logging.getLogger(__name__)

MOST_FOLDERS, MOST_IDLE_DAYS = 4, 30
LARGE_BYTES = 1 << 16


def software_digest(config: SandboxConfig) -> str:
    """The same on two machines that have the same Python, packages and evalharness."""
    packages = sorted(
        name
        for folder in config.python.import_path
        for name in os.listdir(folder)
        if name != "__pycache__"  # an installed package's version is in a folder's name
    )
    return digest(config.python.version, os.uname().machine, packages, code_digest(__name__))


def libraries_digest(
    language: Language, python: Interpreter, allowed: Container[str] | None
) -> str:
    """The state of the files of all the libraries that a program may use."""
    is_python = language.name == PYTHON
    return tree_digest(
        python.library_paths(allowed) if is_python else language.installed_libraries()
    )


class Cache:
    def __init__(self, config: SandboxConfig) -> None:
        self.environment = digest(software_digest(config), config.guards)
        self.folder = cache_folder() / "judge" / self.environment
        self._python = config.python
        self._libraries: dict[object, str] = {}
        self._warned = False
        with suppress(OSError):
            self._clear_old_folders()

    def libraries(self, language: Language, allowed: tuple[str, ...] | None) -> str:
        if (key := (language.name, allowed)) not in self._libraries:
            self._libraries[key] = libraries_digest(language, self._python, allowed)
        return self._libraries[key]

    def _clear_old_folders(self) -> None:
        """Each change of the software starts a new one. A run that loses its own makes it again."""
        self.folder.mkdir(parents=True, exist_ok=True)
        self.folder.touch()
        folders = [f for f in self.folder.parent.iterdir() if re.fullmatch("[0-9a-f]{32}", f.name)]
        oldest = time.time() - MOST_IDLE_DAYS * 86400
        for place, folder in enumerate(sorted(folders, key=os.path.getmtime, reverse=True)):
            if folder != self.folder and (place >= MOST_FOLDERS or folder.stat().st_mtime < oldest):
                shutil.rmtree(folder, ignore_errors=True)

    def load_baseline(self, key: str) -> Baseline | None:
        try:
            content = zlib.decompress((self.folder / f"{key}.baseline").read_bytes())
        except (OSError, zlib.error):
            return None
        if not content.startswith(key.encode()):
            return None
        head, _, data = content[len(key) :].partition(b"\n")
        seconds, why_cheatable, skipped, why_unusable = json.loads(head)
        return Baseline(seconds, data, why_cheatable, (*skipped,), why_unusable)

    def store_baseline(self, key: str, baseline: Baseline) -> None:
        head = json.dumps(
            [baseline.seconds, baseline.why_cheatable, baseline.skipped, baseline.why_unusable]
        )
        with self._writing(), replacing(self.folder / f"{key}.baseline", durable=False) as file:
            file.write(zlib.compress(f"{key}{head}\n".encode() + baseline.data, 1))

    def load_verdicts(self, key: str) -> dict[str, SuiteVerdict]:
        """By program."""
        verdicts = {}
        with suppress(OSError), (self.folder / f"{key}.verdicts").open("rb") as file:
            for line in file:
                checksum, _, record = line.strip().partition(b" ")
                if checksum == _checksum(key, record):
                    program, status, failed, failure, *rest = json.loads(record)
                    verdict = SuiteVerdict(
                        status, tuple(failed), failure and Failure(**failure), *rest
                    )
                    # What was measured holds only where it was measured.
                    if verdict.figures.get("machine") in (None, machine_id()):
                        verdicts[program] = replace(
                            verdict,
                            microseconds=array("q", verdict.microseconds),
                            named=list(starmap(TestOutcome, verdict.named)),
                        )
        return verdicts

    def store_verdict(self, key: str, program: str, verdict: SuiteVerdict) -> None:
        fields = {**vars(verdict), "microseconds": list(verdict.microseconds)}.values()
        record = json.dumps([program, *fields], default=vars, separators=(",", ":")).encode()
        with self._writing():
            if not self.folder.exists():
                self.folder.mkdir(parents=True, exist_ok=True)
            with open(f"{self.folder}/{key}.verdicts", "ab", buffering=0) as file:
                # The line end comes first, to part this record from a torn one.
                file.write(b"\n" + _checksum(key, record) + b" " + record)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not self._warned:
                logger.warning("The cache cannot be written, so a rerun repeats work: %s", error)
            self._warned = True


def _checksum(key: str, record: bytes) -> bytes:
    return b"%08x" % zlib.crc32(key.encode() + record)


class Spill:
    """One nameless file. It is beside the cache, since /tmp is often memory."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    @cached_property
    def _file(self) -> IO[bytes]:
        cache_folder().mkdir(parents=True, exist_ok=True)
        file = tempfile.TemporaryFile(dir=cache_folder())  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def keeping(self, found: Future[Baseline]) -> Future[Baseline]:
        kept: Future[Baseline] = Future()

        # Unlike `then`, it holds no reference to `found`, whose data is so freed at once.
        def keep(done: Future[Baseline]) -> None:
            try:
                kept.set_result(self._kept(done.result()))
            except Exception as error:
                kept.set_exception(error)

        found.add_done_callback(keep)
        return kept

    def _kept(self, baseline: Baseline) -> Baseline:
        if len(baseline.data) < LARGE_BYTES:
            return baseline
        with self._lock:
            offset = self._file.tell()
            self._file.write(baseline.data)
            self._file.flush()
        found = {**vars(baseline), "data": b""}
        return _Spilled(**found, spill=self, offset=offset, size=len(baseline.data))

    def read(self, offset: int, size: int) -> bytes:
        return os.pread(self._file.fileno(), size, offset)


@dataclass(frozen=True)
class _Spilled(Baseline):
    """Only a worker, which gets it as a pickle, sees its data."""

    spill: Spill | None = None
    offset: int = 0
    size: int = 0

    def __reduce__(self) -> tuple[Any, ...]:
        assert self.spill
        data = self.spill.read(self.offset, self.size)
        return Baseline, (self.seconds, data, self.why_cheatable, self.skipped, self.why_unusable)
