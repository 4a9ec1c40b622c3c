"""Plug-ins are found by entry point, ours as anyone's."""

import sys
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from evalharness.support.errors import InputError

BENCHMARKS = "evalharness.benchmarks"
DECODERS = "evalharness.decoders"
LANGUAGES = "evalharness.languages"
METRICS = "evalharness.metrics"
SUITES = "evalharness.suites"


def installed(group: str) -> dict[str, EntryPoint]:
    points = _entry_points(*sys.path).select(group=group)
    return {point.name: point for point in sorted(points, key=lambda p: p.name)}


@cache
def _entry_points(*import_path: str) -> Any:
    """Finding them reads a file of every installed package."""
    return entry_points()


def find(group: str, name: str, kind: str) -> EntryPoint:
    points = installed(group)
    if name.lower() not in points and name not in points:
        raise InputError(f"Unknown {kind} {name!r}. Choose from: {', '.join(points)}.")
    return points.get(name) or points[name.lower()]
