"""Short descriptions of values, whatever their size."""

import re
import reprlib
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from typing import Any

MAX_LENGTH, MAX_WHOLE = 200, 10_000
ADDRESS = re.compile(r" at 0x[0-9a-f]+>")  # here, or each fork would compile it


class _Preview(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxlevel = 4
        self.maxlist = self.maxtuple = self.maxset = self.maxfrozenset = self.maxdict = 12
        self.maxstring = self.maxother = self.maxlong = 80

    def repr_int(self, x: int, level: int) -> str:
        # Python refuses to print an integer of over 4,300 digits.
        bits = x.bit_length()
        return super().repr_int(x, level) if bits < 2000 else f"<an integer of {bits} bits>"

    def repr_Fraction(self, x: Fraction, level: int) -> str:
        return f"Fraction({self.repr1(x.numerator, level)}, {self.repr1(x.denominator, level)})"

    def repr_range(self, x: range, level: int) -> str:
        return "range" + self.repr_tuple((x.start, x.stop, x.step), 1)

    def repr_instance(self, x: object, level: int) -> str:
        # An address would make the reason, and a repair prompt that quotes it, differ on each run.
        return ADDRESS.sub(">", super().repr_instance(x, level))


class _Whole(_Preview):
    def __init__(self) -> None:
        super().__init__()
        self.maxlevel, self._items_left = 20, MAX_WHOLE // 3
        self.maxlist = self.maxtuple = self.maxset = self.maxfrozenset = self.maxdict = (
            MAX_WHOLE // 3
        )
        self.maxstring = self.maxother = self.maxlong = MAX_WHOLE

    def repr1(self, x: object, level: int) -> str:
        self._items_left -= 1
        return super().repr1(x, level) if self._items_left > 0 else "..."


def _cut(text: str, limit: int = MAX_LENGTH) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def whole(value: object) -> str:
    """Far more of it than its preview, or "" if that leaves nothing out."""
    return _cut(_Whole().repr(value), MAX_WHOLE) if "..." in preview(value) else ""


def preview(value: object) -> str:
    return _cut(_Preview().repr(value))


def preview_call(name: str, args: Sequence[object]) -> str:
    return f"{name}({_cut(', '.join(map(preview, args)))})"


def contrast(actual: Any, expected: Any) -> tuple[str, str, str]:
    """Their previews, and a remark on where they part if the previews leave that out."""
    shown, remark = (preview(actual), preview(expected)), ""
    if "..." in "".join(shown):
        with suppress(ArithmeticError):  # a signalling NaN
            remark = _first_difference(actual, expected)
    return *shown, remark


def _first_difference(actual: Any, expected: Any) -> str:
    path = ""
    while type(actual) is type(expected) and isinstance(actual, list | tuple | str):
        pairs = enumerate(zip(actual, expected, strict=False))
        at = next((i for i, (ours, theirs) in pairs if ours != theirs), None)
        if at is None:
            return f"the length{path and ' at ' + path} is {len(actual)}, not {len(expected)}"
        path += f"[{at}]"
        was_text = isinstance(actual, str)
        actual, expected = actual[at], expected[at]
        if was_text:
            break
    return f"{path} is {preview(actual)}, not {preview(expected)}" if path else ""
