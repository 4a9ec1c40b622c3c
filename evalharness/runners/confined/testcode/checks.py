"""The evidence that a test has checked something, which its instrumented code reports here."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "is": operator.is_,
    "is not": operator.is_not,
    "in": lambda item, container: item in container,
    "not in": lambda item, container: item not in container,
}


class Checks:
    imports: Callable[[Sequence[tuple[str, str]]], None]

    def __init__(self) -> None:
        self.patching: Callable[[Any, str], Any] = lambda target, name: target
        """Told of each assignment to an attribute."""
        self.uses = 0
        """How often the tests have used the program. A check before the first use shows nothing."""
        self.count = 0
        self.missed: tuple[Any, str, Any] | None = None
        """The last comparison, if it was false."""
        self.ended_well: dict[str, bool] = {}
        """For each test function that has been called."""

    def holds(self, value: object) -> bool:
        self.missed = None
        if is_true := bool(value):
            self.count += self.uses > 0
        return is_true

    def compare(self, left: Any, sign: str, right: Any) -> bool:
        if not (is_true := self.holds(COMPARISONS[sign](left, right))):
            self.missed = left, sign, right
        return is_true

    def __enter__(self) -> None:
        """Around any other statement that checks."""

    def __exit__(self, *_: object) -> None:
        self.count += self.uses > 0

    @contextmanager
    def running(self, name: str) -> Iterator[None]:
        was_well, self.ended_well[name] = self.ended_well.get(name, True), False
        yield
        self.ended_well[name] = was_well
