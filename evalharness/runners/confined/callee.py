"""The program's side of test code: it answers the tester's calls, or runs the tests itself."""

import pickle
from collections.abc import Collection, Sequence
from itertools import islice
from time import process_time
from typing import Any

from evalharness.languages.python.confined.program import (
    describe,
    find_function,
    load_module,
    prepare,
)
from evalharness.sandbox.confined import wire

from . import frames
from .testing import describe_miss, failing_line, run_test
from .values import encode, is_plain


def _load(
    channel: wire.Channel, source: str, preamble: str, names: Sequence[str], setup: str = ""
) -> tuple[dict[str, Any], list[Any]] | None:
    channel.reply(wire.READY)
    started = process_time()
    try:
        scope = load_module(source, preamble)
        functions = [find_function(scope, name) for name in names]
        exec(setup, scope)
    except BaseException as error:
        channel.reply(wire.FAILED, describe(error))
        return None
    channel.reply(wire.DONE, b"", started, process_time())
    return scope, functions


def run_callee(
    channel: wire.Channel,
    source: str,
    preamble: str,
    libraries: Collection[str] | None,
    names: Sequence[str],
) -> None:
    """What is not plain data stays here, under a number, to be called or iterated on request."""
    prepare(source, libraries)
    if not (loaded := _load(channel, source, preamble, names)):
        return
    kept = loaded[1]
    iterators: dict[int, Any] = {}
    while True:
        message = channel.request()
        started = process_time()
        try:
            number, action, args, kwargs = pickle.loads(message)
            if action == "call":
                value = kept[number](*args, **kwargs)
            else:
                if action == "start":
                    iterators[number] = iter(kept[number])
                value = list(islice(iterators[number], *args))
            finished = process_time()
            if is_plain(value):
                channel.reply_value(encode(value), started, finished)
            else:
                kept.append(value)
                channel.reply(frames.KEPT, encode([len(kept) - 1, value]), started, finished)
        except BaseException as error:
            channel.reply(wire.FAILED, describe(error), started, process_time())


def run_with_tests(
    channel: wire.Channel,
    source: str,
    preamble: str,
    libraries: Collection[str] | None,
    names: Sequence[str],
    setup: str,
    tests: Sequence[str],
) -> None:
    prepare("\n".join([preamble, source, *tests]), libraries)
    if not (loaded := _load(channel, source, preamble, names, setup)):
        return
    scope, functions = loaded
    for test in tests:
        started = process_time()
        try:
            run_test(test, scope, functions[0] if functions else None)
        except AssertionError as error:
            channel.reply(wire.FAILED, describe_miss(error, test), started, process_time())
        except BaseException as error:
            line = wire.pack_texts(failing_line(error, test))
            channel.reply(wire.FAILED, describe(error) + b"\0" + line, started, process_time())
        else:
            channel.reply(wire.DONE, b"", started, process_time())
