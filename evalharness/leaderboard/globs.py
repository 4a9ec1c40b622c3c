"""Patterns in a config, and the names that their matches get."""

import glob
import os
import re
from dataclasses import dataclass
from pathlib import Path

from evalharness.errors import InputError
from evalharness.storage.answers import raw_path
from evalharness.storage.results import RESULTS_ENDING

WILDCARD = re.compile(r"[*?]|\[[^\]]+\]")
COMPANIONS = (RESULTS_ENDING, ".run.json")


@dataclass(frozen=True)
class Match:
    path: str
    part: str = ""
    """What stands in the place of the pattern's wildcards."""

    @property
    def step(self) -> int | None:
        numbers = re.findall(r"[0-9]{1,15}", self.part)
        return int(numbers[-1]) if numbers else None


def find_matches(pattern: str, folder: Path) -> list[Match]:
    """In the order of their numbers. Text without a wildcard stands for itself."""
    pattern = os.path.expanduser(pattern)
    if not WILDCARD.search(pattern) or (folder / pattern).exists():
        return [Match(pattern)]
    if not (paths := glob.glob(pattern := os.path.normpath(pattern), root_dir=folder)):
        raise InputError(f"nothing matches {pattern}")
    start, *_, end = WILDCARD.split(pattern)
    matches = [Match(path, path.removeprefix(start).removesuffix(end)) for path in paths]
    return sorted(matches, key=lambda match: (match.step or 0, match.path))


def find_samples(pattern: str, folder: Path) -> list[Match]:
    """Without the files that lie beside a samples file, and that a pattern may match too."""
    matches = sorted(find_matches(pattern, folder), key=lambda match: match.path)
    raw = {raw_path(folder / match.path) for match in matches}
    programs = [match for match in matches if folder / match.path not in raw]
    return [match for match in programs if not match.path.endswith(COMPANIONS)] or programs
