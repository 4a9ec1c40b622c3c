"""Runs test code in a process of its own, and calls the program across the boundary.

Only the named functions are the program's. Builtins, modules and helpers are this process's own.
"""

import builtins
import pickle
from collections.abc import Iterator, Sequence
from contextlib import suppress
from time import process_time
from typing import Any

from evalharness.languages.python.confined.program import load_module, seed_randomness
from evalharness.sandbox.confined import wire

from . import frames
from .preview import preview
from .testing import describe_miss, failing_line, run_test
from .values import Garbled, Opaque, decode

# A program that raised one of these could end a loop, or skip a test, and so pass it.
UNSAFE_TO_RAISE = (StopIteration, StopAsyncIteration, AssertionError)


class Line:
    """The way to the program, through the judge."""

    def __init__(self, channel: wire.Channel) -> None:
        self.channel = channel
        self.last_result = ""

    def ask(self, number: int, action: str, args: Any, kwargs: Any) -> Any:
        self.channel.reply_value(pickle.dumps((number, action, args, kwargs)), last=frames.CALL)
        parts, kind = [], wire.PART
        while kind == wire.PART:
            kind, payload = self.channel.request()
            parts.append(payload)
        if kind == wire.FAILED:
            raise _as_raised(parts[-1])
        value = decode(b"".join(parts))
        self.last_result = f"it returned {preview(value[1] if _is_kept(kind, value) else value)}"
        return Remote(self, value[0], value[1]) if kind == frames.KEPT else value


def _is_kept(kind: bytes, value: Any) -> bool:
    if kind == frames.KEPT and not (type(value) is list and [*map(type, value)] == [int, Opaque]):
        raise Garbled
    return kind == frames.KEPT


class Remote(Opaque):
    """An object that stays in the program's process. It too equals nothing."""

    def __init__(self, line: Line, number: int, marker: Opaque) -> None:
        super().__init__(marker.type_name, marker.truth)
        self._line = line
        self._number = number
        self._items: Iterator[Any] | None = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._line.ask(self._number, "call", args, kwargs)

    def __iter__(self) -> Iterator[Any]:
        action, size = "start", 1
        while items := self._line.ask(self._number, action, [size], {}):
            yield from items
            action, size = "more", min(2 * size, 4096)

    def __next__(self) -> Any:
        self._items = self._items or iter(self)
        return next(self._items)


def _as_raised(payload: bytes) -> Exception:
    """A built-in error keeps its type, so that a test can expect it."""
    name, _, message = wire.unpack_texts(payload, 2)[1].partition(": ")
    kind = getattr(builtins, name, None)
    error = Exception(message)
    if isinstance(kind, type) and issubclass(kind, Exception) and kind not in UNSAFE_TO_RAISE:
        with suppress(TypeError):  # some take several arguments
            error = kind(message)
    error.programs_failure = payload  # type: ignore[attr-defined]
    return error


def run_tester(
    channel: wire.Channel,
    helpers: str,
    preamble: str,
    names: Sequence[str],
    setup: str,
    tests: Sequence[str],
) -> None:
    seed_randomness("\n".join([helpers, *tests]))
    line = Line(channel)
    functions = [Remote(line, number, Opaque("function", True)) for number in range(len(names))]
    scope = load_module(helpers, preamble)
    scope.update((name.rpartition(".")[2], f) for name, f in zip(names, functions, strict=True))
    channel.reply(wire.READY)
    for test in tests:
        channel.request()  # the word to begin
        started, line.last_result = process_time(), ""
        try:
            exec(setup, scope)
            setup = ""
            run_test(test, scope, functions[0] if functions else None)
        except BaseException as error:
            payload = describe_miss(error, test, line.last_result)
            if theirs := getattr(error, "programs_failure", None):
                payload = wire.pack_texts(*wire.unpack_texts(theirs, 3), failing_line(error, test))
            channel.reply(wire.FAILED, payload)
        else:
            channel.reply(wire.DONE, b"", started, process_time())
