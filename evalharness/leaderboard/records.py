"""The pieces of a leaderboard's work. Their state is in files, which every machine can see."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalharness.errors import InputError
from evalharness.storage.entries import Entry
from evalharness.storage.results import read_results, results_name
from evalharness.support.files import replacing


@dataclass(frozen=True)
class Run:
    """One entry on one benchmark."""

    entry: Entry
    folder: Path
    dataset: str
    """As `--dataset` would spell it."""
    benchmark_name: str
    samples: Path | None
    options: Mapping[str, Any]
    gpus: int
    stamp: str
    """A digest of what its results follow from."""

    def __str__(self) -> str:
        return f"{self.entry.name} on {self.benchmark_name}"

    @property
    def results(self) -> Path:
        return self.folder / results_name(self.benchmark_name)

    def is_done(self) -> bool:
        with suppress(InputError):  # missing, damaged or stale results are made again
            return self.outcome().get("stamp") == self.stamp and bool(read_results(self.results))
        return False

    def outcome(self) -> dict[str, str]:
        """Its "stamp" and "score", or its "error". Empty until it has ended."""
        try:
            return dict(json.loads(self._outcome_file.read_bytes()))
        except (FileNotFoundError, ValueError):
            return {}

    def record(self, **outcome: str) -> None:
        with replacing(self._outcome_file) as file:
            file.write(json.dumps(outcome).encode())

    @property
    def _outcome_file(self) -> Path:
        return self.folder / f".{self.benchmark_name}.outcome"


@dataclass(frozen=True)
class Group:
    """The runs that share a process: all of one model's, or one entry's samples files."""

    title: str
    log: Path
    runs: Sequence[Run]

    @property
    def gpus(self) -> int:
        return max(run.gpus for run in self.runs)


@dataclass(frozen=True)
class Plan:
    title: str
    output: Path
    groups: Sequence[Group]
