"""When what a program printed is what was expected."""

import math
import re
from decimal import Decimal

_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,4})?", re.ASCII)
_INTEGER = re.compile(r"[-+]?\d+")


def tidy_output(text: str) -> str:
    """Without the white space at the ends of its lines, and the blank lines at either end."""
    return "\n".join(line.rstrip() for line in text.rstrip().split("\n")).lstrip("\n")


def is_same_output(actual: str, expected: str, tolerance: float) -> bool:
    """Both are tidy. With a tolerance, only the words count, and not the lines."""
    if actual == expected:
        return True
    if len(actual) > 100 * len(expected) + 1000:
        return False
    ours, theirs = (t.split() if tolerance else re.split(r"([ \n])", t) for t in (actual, expected))
    return len(ours) == len(theirs) and all(
        a == e or _is_same_number(a, e, tolerance) for a, e in zip(ours, theirs, strict=True)
    )


def _is_same_number(actual: str, expected: str, tolerance: float) -> bool:
    if not (_is_number(actual) and _is_number(expected)):
        return False
    if tolerance and not _INTEGER.fullmatch(expected):
        ours, theirs = float(actual), float(expected)
        if math.isfinite(theirs) and math.isclose(
            ours, theirs, rel_tol=tolerance, abs_tol=tolerance
        ):
            return True
    # Digits alone may be a code or a row of bits, in which leading zeros count.
    is_code = _INTEGER.fullmatch(expected) and expected.lstrip("-") != expected.lstrip("-0")
    is_decimal = "." in actual + expected and not (is_code and expected != "0")
    return is_decimal and Decimal(actual) == Decimal(expected)


def _is_number(word: str) -> bool:
    return len(word) < 1000 and bool(_NUMBER.fullmatch(word))
