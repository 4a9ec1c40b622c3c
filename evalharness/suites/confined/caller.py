"""Calls a program's function on each input and sends out what it returns.

This shares a process with the program, so the judge trusts none of it, and it never holds an
expected value.
"""

import pickle
from collections.abc import Callable, Collection, Container, Iterable, Sequence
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
from .summary import summarize
from .values import ENCODERS, decode, encode

LARGE = 16 * 1024  # an expected value past this many bytes is kept as a summary

Report = Callable[[int, Any, float, float], None]


def run_program(channel: wire.Channel, summarized: Container[int], **job: Any) -> None:
    def report(test: int, value: Any, started: float, finished: float) -> None:
        if test in summarized:
            channel.reply(frames.SUMMARY, summarize(value).payload, started, finished)
            wanted_in_full = channel.request()
            if not wanted_in_full:
                return
        channel.reply_value(encode(value), started, finished)

    _call_all(channel, report, **job)


def run_reference(channel: wire.Channel, **job: Any) -> None:
    def report(test: int, value: Any, started: float, finished: float) -> None:
        summary = summarize(value, seeks_nan=True)
        large = summary.size > LARGE
        payload = summary.payload if large else encode(value)
        if large and summary.is_builtin:
            equals_itself = not summary.has_nan
        else:
            encoded = encode(value) if large else payload
            equals_itself = decode(encoded) == decode(encoded)
        if equals_itself:
            channel.reply(frames.SUMMARY if large else wire.VALUE, payload, started, finished)
        else:
            channel.reply(frames.UNSTORABLE, b"", started, finished)

    _call_all(channel, report, **job)


def load_function(
    source: str, entry_point: str, preamble: str = "", drains: bool = False
) -> Callable[..., Any]:
    function = find_function(load_module(source, preamble), entry_point)
    return draining(function) if drains else function


def draining(function: Callable[..., Any]) -> Callable[..., Any]:
    """It gives a list where the function gives something lazy."""

    def call(*args: Any) -> Any:
        value = function(*args)
        is_lazy = isinstance(value, Iterable) and not isinstance(value, tuple(ENCODERS))
        return list(value) if is_lazy or isinstance(value, range) else value

    return call


def _call_all(
    channel: wire.Channel,
    report: Report,
    source: str,
    preamble: str,
    libraries: Collection[str] | None,
    entry_point: str,
    drains: bool,
    inputs: Sequence[bytes],
    first: int = 0,
) -> None:
    prepare(preamble + source, libraries)
    channel.reply(wire.READY)
    started = process_time()
    try:
        function = load_function(source, entry_point, preamble, drains)
    except BaseException as error:
        channel.reply(wire.FAILED, describe(error))
        return
    channel.reply(wire.DONE, b"", started, process_time())
    for test, pickled in enumerate(inputs, first):
        try:
            args = pickle.loads(pickled)
            started = process_time()
            value = function(*args)
            report(test, value, started, process_time())
            del value
        except BaseException as error:
            channel.reply(wire.FAILED, describe(error), started, process_time())
    channel.reply(wire.DONE, b"", process_time())
