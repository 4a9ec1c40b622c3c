"""MBPP+ v0.2.0: Google Research's MBPP, as cleaned and extended by EvalPlus."""

import json
from collections.abc import Callable
from typing import Any

from evalharness.benchmarks.download import PublishedFile
from evalharness.core.benchmark import Benchmark
from evalharness.suites.calls import Calls

from .plus_release import Inputs, Row, load_release

RELEASE = "https://github.com/evalplus/mbppplus_release/releases/download/v0.2.0"
RELEASED_TASKS = 378  # a results file of EvalPlus's with fewer is partial
FILES = {
    None: PublishedFile(
        f"{RELEASE}/MbppPlus.jsonl.gz",
        "b54e762755248ca411b523c917fa9f93c07b5ff2966bf60b3917b853926a3dad",
    ),
    "noextreme": PublishedFile(
        f"{RELEASE}/MbppPlus-NoExtreme.jsonl.gz",
        "2682a29850fb17185106b2f40e72d1ebe7091b7393c576cff71b60e83c42ed33",
    ),
}
DIRECT_STOPS = ('\n"""', "\nassert")

Convert = Callable[[Any], Any]
Restore = Callable[[list[Any]], list[Any]]


def every(convert: Convert) -> Restore:
    return lambda args: [convert(arg) for arg in args]


def only(position: int, convert: Convert) -> Restore:
    return lambda args: [convert(arg) if i == position else arg for i, arg in enumerate(args)]


def deep_tuples(value: Any) -> Any:
    return tuple(map(deep_tuples, value)) if isinstance(value, list) else value


def tuple_with_tuples(items: list[Any]) -> tuple[Any, ...]:
    return tuple(tuple(item) if isinstance(item, list) else item for item in items)


def sets_or_empty_dicts(items: list[Any]) -> list[Any]:
    return [set(item) if item and isinstance(item, list) else {} for item in items]


# JSON has no tuples, sets or complex numbers. These give each task its argument types back.
RESTORERS: dict[str, Restore] = {
    "2 116 132 143 222 261 273 394 399 421 424 429 470 560 579 596 616 630 726 740 744 809": every(
        tuple
    ),
    "63 64 70 94 120 237 272 299 400 409 417 438 473 614 780": every(lambda a: [*map(tuple, a)]),
    "259 401 445": every(lambda rows: tuple(map(tuple, rows))),
    "580 615 791": every(deep_tuples),
    "250 307 405 446 617 720 763 808": only(0, tuple),
    "75 413 444 753": only(0, lambda rows: [*map(tuple, rows)]),
    "278": only(0, tuple_with_tuples),
    "722": only(0, lambda table: {key: tuple(row) for key, row in table.items()}),
    "115": only(0, sets_or_empty_dicts),
    "106 750": only(1, tuple),
    "124": lambda args: [float(args[0]), complex(args[1])],
    "252": every(complex),
}

SAME_ELEMENTS = """
def check(args, actual, expected):
    return set(actual) == set(expected)
"""
SAME_MATCH_OR_NOT = """
def check(args, actual, expected):
    matched = actual if isinstance(actual, bool) else actual is not None
    return matched == (expected is not None)
"""
AREA_FROM_VERTICAL_HEIGHT = """
import math

def check(args, actual, expected):
    edge, height = args
    slant = math.sqrt((edge / 2) ** 2 + height**2)
    return actual == round(edge**2 + 2 * edge * slant) or None
"""
DISTANCE_WITH_LEADING_ZEROS = """
def check(args, actual, expected):
    width = max(len(str(number)) for number in args)
    first, second = (str(number).zfill(width) for number in args)
    return actual == sum(abs(int(a) - int(b)) for a, b in zip(first, second)) or None
"""
CHECKERS = {
    "2 7 111 140 232 579 769": SAME_ELEMENTS,
    "737 787 794": SAME_MATCH_OR_NOT,
    "581": AREA_FROM_VERTICAL_HEIGHT,
    "558": DISTANCE_WITH_LEADING_ZEROS,
}


def unpack(task_id: str, text: str) -> list[Any]:
    number = task_id.removeprefix("Mbpp/")
    restore = next((r for numbers, r in RESTORERS.items() if number in numbers.split()), list)
    return [restore(args) for args in json.loads(text)]


def make_suite(row: Row, inputs: Inputs) -> Calls:
    number = row["task_id"].removeprefix("Mbpp/")
    checker = next((c for numbers, c in CHECKERS.items() if number in numbers.split()), None)
    return Calls(
        inputs,
        atol=row["atol"],
        checker=checker,
        iterates_result=checker is SAME_ELEMENTS,
    )


def load(variant: str | None = None) -> Benchmark:
    return load_release("mbpp", FILES, variant, make_suite, DIRECT_STOPS, RELEASED_TASKS, unpack)
