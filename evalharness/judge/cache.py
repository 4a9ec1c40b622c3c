"""Baselines and verdicts, kept between runs.

Nothing here takes a lock, so runs can share it, on NFS too. Every record carries a checksum, and
one that is torn or damaged is simply worked out again.
"""

import hashlib
import json
import logging
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from evalharness.runners.runner import Baseline
from evalharness.sandbox.recipe import Recipe
from evalharness.support.digests import digest
from evalharness.support.files import cache_folder, replacing
from evalharness.verdicts import Failure, SuiteVerdict

logger = logging.getLogger(__name__)

JUDGING_CODE = ("formats", "judge", "languages", "runners", "sandbox")
SECONDS = struct.Struct("=d")


def software_digest(recipe: Recipe) -> str:
    packages = sorted(
        name
        for folder in recipe.python.import_path
        for name in os.listdir(folder)
        if name != "__pycache__"  # an installed package's version is in a folder's name
    )
    home = Path(__file__).parents[1]
    files = [*home.glob("*.py"), *(f for part in JUDGING_CODE for f in (home / part).rglob("*.py"))]
    own_code = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(files))).digest()
    return digest(recipe.python.version, os.uname().machine, packages, own_code)


class Cache:
    def __init__(self, recipe: Recipe) -> None:
        self.environment = digest(software_digest(recipe), recipe.guards)
        """All that could change a verdict, apart from the program, its tests and its rules."""
        self.folder = cache_folder() / "judge" / self.environment
        self._warned = False

    def load_baseline(self, key: str) -> Baseline | None:
        try:
            data = zlib.decompress((self.folder / f"{key}.baseline").read_bytes())
        except (OSError, zlib.error):
            return None
        if not data.startswith(key.encode()):
            return None
        (seconds,) = SECONDS.unpack_from(data, len(key))
        return Baseline(seconds, data[len(key) + SECONDS.size :])

    def store_baseline(self, key: str, baseline: Baseline) -> None:
        data = key.encode() + SECONDS.pack(baseline.seconds) + baseline.data
        with self._writing(), replacing(self.folder / f"{key}.baseline", durable=False) as file:
            file.write(zlib.compress(data, 1))

    def load_verdicts(self, key: str) -> dict[str, SuiteVerdict]:
        """By program."""
        verdicts = {}
        with suppress(OSError), (self.folder / f"{key}.verdicts").open("rb") as file:
            for line in file:
                checksum, _, record = line.strip().partition(b" ")
                if checksum == _checksum(key, record):
                    program, status, failed_tests, failure, *rest = json.loads(record)
                    failure = Failure(**failure) if failure else None
                    verdicts[program] = SuiteVerdict(status, tuple(failed_tests), failure, *rest)
        return verdicts

    def store_verdict(self, key: str, program: str, verdict: SuiteVerdict) -> None:
        record = json.dumps([program, *vars(verdict).values()], default=vars).encode()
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
