"""Keeps a narrower run from replacing the results of a fuller one."""

import logging
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from evalharness.storage.results import has_changed_samples, parse_results

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Extent:
    """How much a run judged."""

    samples: Mapping[str, int]
    """By task."""
    has_plus: bool
    variant: str | None

    def falls_short_of(self, results: Mapping[str, Any]) -> bool:
        return bool(self.variant and results.get("variant", self.variant) is None) or any(
            len(rows) > self.samples.get(task, 0)
            or (not self.has_plus and any(row.get("plus_status") for row in rows))
            for task, rows in results["eval"].items()
        )


def place_results(path: Path, extent: Extent, is_chosen: bool) -> Path:
    """Where results that are meant for `path` go, so that fuller ones there are not lost.

    The fuller ones give way if the user chose the path, or if they are of older samples.
    """
    if not (fuller := _fuller(path, extent)):
        return path
    if is_chosen or has_changed_samples(fuller, path):
        kept = next(name for name in _beside(path, "fuller") if not name.exists())
        shutil.copyfile(path, kept)
        logger.warning("%s held more tasks, samples or tests, and is kept as %s.", path, kept)
        return path
    other = next(name for name in _beside(path, "narrower") if not _fuller(name, extent))
    logger.warning(
        "%s holds more tasks, samples or tests, so it stays, and these results go to %s.",
        path,
        other,
    )
    return other


def _fuller(path: Path, extent: Extent) -> Mapping[str, Any] | None:
    try:
        results = parse_results(path)
        return results if extent.falls_short_of(results) else None
    except (AttributeError, FileNotFoundError, KeyError, RecursionError, TypeError, ValueError):
        return None  # no results are there


def _beside(path: Path, label: str) -> Iterator[Path]:
    """Names that a search of the folder for results passes over."""
    for number in count(1):
        yield path.with_name(f"{path.stem}.{label}{f'-{number}' * (number > 1)}.json")
