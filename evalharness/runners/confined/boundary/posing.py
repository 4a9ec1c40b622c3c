"""What the tests' operators do with the program's objects.

The program never decides a comparison, a distance or a membership test against plain data.
Operators work only on objects of the classes that the tests name.
"""

from typing import TYPE_CHECKING, Any

from .library import known_class
from .proxies import ARITHMETIC, AS_DATA, AS_NUMBER, COMPARISONS, base_key, is_proxy

if TYPE_CHECKING:
    from .link import Link

SUBTRACTION = ("__sub__", "__rsub__", "__isub__")
# Methods by which an object could pass for a string, a number, a set or an array.
POSING_METHODS = {
    *dir(str),
    *dir(bytes),
    *dir(int),
    *dir(float),
    *(name for name in dir(frozenset) if name != "copy"),
    *("all", "any", "equals"),
}


class Operators:
    def __init__(self, link: "Link") -> None:
        self.link = link
        self.named: list[type] = []
        self.distances: dict[int, object] = {}
        """What came of subtracting plain data. They must not turn into numbers."""

    def is_named(self, value: object) -> bool:
        return issubclass(type(value), (*self.named,))

    def may_offer(self, target: object, name: str, attribute: object) -> bool:
        if name not in POSING_METHODS or not callable(attribute):
            return True
        return self.is_named(target) or any(target is kind for kind in self.named)

    def apply(self, target: Any, name: str, args: tuple[Any, ...]) -> Any:
        if name in COMPARISONS:
            return self._compare(target, name, args[0])
        if name in ARITHMETIC:
            return self._calculate(target, name, args)
        if name in AS_NUMBER or name in AS_DATA:
            return self._convert(target, name, args)
        if name == "__bool__" and id(target) in self.distances:
            return True
        result = self._ask(target, name, args)
        if name in ("__exit__", "__aexit__") and _is_verdict(args[1]):
            return _nothing_after(result) if name == "__aexit__" else None
        return result

    def _compare(self, target: Any, name: str, other: Any) -> Any:
        if base_key(target):
            return _plainly(target, name, (other,))
        are_named = self.is_named(target) and self.is_named(other)
        if not (are_named or type(target) is type(other)) or id(target) in self.distances:
            return NotImplemented
        if name != "__ne__":
            return self._ask(target, name, (other,))
        is_equal = self._ask(target, "__eq__", (other,))
        return is_equal if is_equal is NotImplemented else not is_equal

    def _calculate(self, target: Any, name: str, args: tuple[Any, ...]) -> Any:
        is_plain = not self.is_named(args[0])
        is_scalar = issubclass(type(target), int | float | str | bytes)
        if not self.is_named(target) or (is_plain and is_scalar):
            return _plainly(target, name, args)
        result = self._ask(target, name, args)
        if is_plain or id(target) in self.distances:
            if not self.is_named(result) or issubclass(type(result), int | float):
                return _plainly(target, name, args)
            if id(target) in self.distances or (name in SUBTRACTION and name != "__isub__"):
                self.distances[id(result)] = result
        return result

    def _convert(self, target: Any, name: str, args: tuple[Any, ...]) -> Any:
        if base_key(target) and (name == "__contains__" or not self.is_named(target)):
            if (result := _plainly(target, name, args)) is not NotImplemented:
                return result
        elif self.is_named(target) and not (name in AS_NUMBER and id(target) in self.distances):
            return self._ask(target, name, args)
        elif name == "__contains__":
            return any(item is args[0] or item == args[0] for item in target)
        raise TypeError(
            f"an object of the program's class {type(target).__name__} is not plain data"
        )

    def _ask(self, target: Any, name: str, args: tuple[Any, ...]) -> Any:
        return self.link.ask("special", target, name, args)


def _plainly(target: Any, name: str, args: tuple[Any, ...]) -> Any:
    key = base_key(target)
    method = getattr(known_class(key), name, None) if key else None
    return method(target, *args) if method else NotImplemented


def _is_verdict(error: BaseException | None) -> bool:
    """A failed check, which no context manager of the program's may swallow."""
    if error is None or is_proxy(error):
        return False
    return isinstance(error, AssertionError) or not isinstance(error, Exception)


async def _nothing_after(awaitable: Any) -> None:
    await awaitable
