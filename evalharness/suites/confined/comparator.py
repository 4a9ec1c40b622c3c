"""Compares a program's result with the expected one, when their bytes differ.

It has a confined process of its own, in which no program ever runs. A result that is built to be
costly to decode or compare can therefore hurt nothing but its own verdict.
"""

import pickle
import warnings
from cmath import isfinite
from collections.abc import Callable
from typing import Any

from evalharness.core.failure_kinds import CRASH, WRONG_ANSWER
from evalharness.languages.python.confined.program import seed_randomness
from evalharness.sandbox.confined import wire

from . import frames
from .caller import load_function
from .preview import contrast, whole
from .summary import plain
from .values import Garbled, decode

FLOAT_ATOL = 1e-6
RTOL = 1e-7

Checker = Callable[[Any, Any, Any], bool | None]


def is_right(actual: Any, expected: Any, atol: float, checker: Checker | None, args: Any) -> bool:
    """EvalPlus's rule, on plain values."""
    if _holds(lambda: actual == expected):
        return True
    if checker:
        try:
            ruling = checker(args, actual, expected)
        except Exception:
            return False
        if ruling is not None:
            return bool(ruling)
    atol = atol or (FLOAT_ATOL if _is_floats(expected) else 0)
    if not atol or type(actual) is not type(expected) or _shape(expected) is None:
        return False
    return _holds(lambda: _is_close(actual, expected, atol))


def _holds(comparison: Callable[[], Any]) -> bool:
    try:
        return bool(comparison())
    except (ArithmeticError, TypeError, ValueError):  # values that cannot be compared that way
        return False


def _shape(value: Any) -> tuple[int, ...] | None:
    """As a NumPy array of numbers. None if it makes no such array."""
    if not isinstance(value, list | tuple):
        is_fixed_width = isinstance(value, int) and -(2**63) <= value < 2**64
        return () if is_fixed_width or isinstance(value, float | complex) else None
    inner, *others = set(map(_shape, value)) or {()}
    return None if others or inner is None else (len(value), *inner)


def _is_close(actual: Any, expected: Any, atol: float) -> bool:
    """numpy.allclose, which the programs' environment may lack. It would also stretch one shape
    to fit another, or unroll a range, at any cost in memory.
    """
    if isinstance(expected, list | tuple):
        return isinstance(actual, list | tuple) and all(
            _is_close(ours, theirs, atol) for ours, theirs in zip(actual, expected, strict=True)
        )
    gap = abs(actual - 1.0 * expected)
    return bool(actual == expected or (isfinite(expected) and gap <= atol + RTOL * abs(expected)))


def _is_floats(value: Any) -> bool:
    items = value if isinstance(value, list | tuple) and value else [value]
    return all(isinstance(item, float) for item in items)


class _Comparator:
    """Each public method answers one request."""

    def __init__(self, channel: wire.Channel) -> None:
        self.channel = channel
        self.parts: list[bytes] = []

    def begin(self, reference: dict[str, Any], atol: float, checker: str | None) -> None:
        self.reference = reference
        self.atol = atol
        self.checker = load_function(checker, "check") if checker else None
        self.channel.reply(wire.DONE)

    def expect(self, args: bytes, stored: bytes | None, reference_args: bytes = b"") -> None:
        self.parts = []
        self.expected = None  # let go of the last one first
        self.args = pickle.loads(args)
        if stored is not None:
            self.expected = decode(stored)
            return
        seed_randomness(self.reference["preamble"] + self.reference["source"])
        self.expected = plain(load_function(**self.reference)(*pickle.loads(reference_args)))
        self.channel.reply(wire.DONE)

    def add(self, part: bytes) -> None:
        self.parts.append(part)

    def compare(self, last_part: bytes) -> None:
        try:
            actual = decode(b"".join([*self.parts, last_part]))
            if is_right(actual, self.expected, self.atol, self.checker, self.args):
                self.channel.reply(wire.DONE)
                return
            texts = wire.pack_texts(*contrast(actual, self.expected))
            wholes = (whole(v).encode(errors="backslashreplace") for v in (actual, self.expected))
            self.channel.reply(frames.DIFFERENT, b"\0".join([texts, *wholes]))
        except Garbled:
            self.channel.reply(wire.FAILED, wire.pack_texts(CRASH, "it garbled its reply"))
        except (MemoryError, RecursionError):
            self.parts = []
            too_large = wire.pack_texts(WRONG_ANSWER, "the result is too large to compare")
            self.channel.reply(wire.FAILED, too_large)


def run_comparator(channel: wire.Channel) -> None:
    warnings.simplefilter("ignore")
    comparator = _Comparator(channel)
    channel.reply(wire.READY)
    try:
        while True:
            method, *arguments = channel.request()
            getattr(comparator, method)(*arguments)
    except Exception as error:
        channel.reply(wire.FAULT, wire.pack_texts(repr(error)))
