"""The jobs of a measured suite. They share a process with the program, so none is trusted."""

import gc
import os
import pickle
import re
import sys
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from importlib import import_module
from types import ModuleType
from typing import Any

from evalharness.languages.python.confined.program import (
    MODULE,
    compile_preamble,
    compile_program,
    describe,
    find_function,
    prepare,
)
from evalharness.sandbox.confined import wire
from evalharness.sandbox.confined.libc import call
from evalharness.suites.confined import frames
from evalharness.suites.confined.caller import draining, load_function
from evalharness.suites.confined.comparator import is_right
from evalharness.suites.confined.preview import contrast, preview_call
from evalharness.suites.confined.values import ENCODERS, Garbled, Opaque, decode, encode

REHEARSALS = 2
TRIM_THRESHOLD, MMAP_THRESHOLD, WARM_BYTES = -1, -3, 16 << 20  # the first two are mallopt's
IMPORT = re.compile(r"(?m)^\s*(?:from +([\w.]+) +import|import +(.+))")
PLAIN, DERIVED = b"=", b"<"  # whether a result's type is built in, or only counts as one that is


def staged(
    source: str, preamble: str, entry_point: str, drains: bool
) -> Callable[[], Callable[..., Any]]:
    """Does all that needs none of the program's code. What it gives runs the program's module.

    That must come within the measurement, or it could find the arguments and work ahead.
    """
    code = compile_program(source)
    for one, several in IMPORT.findall(source):
        for name in (one or several).split(","):
            with suppress(Exception):
                import_module(name.split()[0])
    module = sys.modules[MODULE] = ModuleType(MODULE)
    exec(compile_preamble(preamble), scope := vars(module))
    given = dict(scope)

    def load() -> Callable[..., Any]:
        scope.clear()
        scope.update(given)
        exec(code, scope)
        function = find_function(scope, entry_point)
        return draining(function) if drains else function

    return load


def encoded(value: object) -> bytes:
    return (PLAIN if type(value) in ENCODERS else DERIVED) + encode(value)


def run_call(
    channel: wire.Channel,
    libraries: Collection[str] | None,
    pickled: bytes,
    decoy: bytes,
    **job: Any,
) -> None:
    """Each step waits for a byte and ends with a frame. The first ones do nothing.

    `decoy` may be other arguments, for a call that warms the new process up.
    """
    prepare(job["preamble"] + job["source"], libraries)
    gc.disable()
    clock = time.process_time  # before the program can replace it
    channel.reply(wire.READY)
    try:
        load, args, others = staged(**job), pickle.loads(pickled), decoy and pickle.loads(decoy)
        _warm_heap(len(pickled))
        for _ in range(REHEARSALS + 1):
            channel.reply(wire.DONE, b"", clock(), clock())
            channel.requests.read(1)
        if decoy:
            load()(*others)
        function, started = load(), clock()
        value = function(*args)
        channel.reply(wire.DONE, b"", started, clock())
        channel.requests.read(1)
        channel.reply_value(encoded(value))
    except BaseException as error:
        channel.reply(wire.FAILED, describe(error))
    channel.requests.read(1)


def _warm_heap(input_bytes: int) -> None:
    """A new process pays a fault for each page that it first uses, which would blur small costs."""
    with suppress(AttributeError, OSError):  # only glibc has these settings
        call("mallopt", TRIM_THRESHOLD, 4 * WARM_BYTES)
        call("mallopt", MMAP_THRESHOLD, 2 * WARM_BYTES)
    size = min(WARM_BYTES, 4 * input_bytes)
    _ = b"x" * size, [b"x" * n for n in [400] * (min(size, 1 << 20) // 400)]


def run_counted() -> None:
    """As a command under valgrind. A dry run does all but the call, and sending its result.

    Given a result in place of a program, it only sends that again.
    """
    job, output, null = pickle.load(sys.stdin.buffer), os.dup(1), os.open(os.devnull, os.O_WRONLY)
    for stream in (1, 2):
        os.dup2(null, stream)
    sys.path[:] = job.pop("import_path")
    gc.disable()
    is_dry = sys.argv[1] == "dry"
    if "result" in job:
        value = decode(job["result"][1:])
        sent = None if is_dry else value
    else:
        prepare(job["preamble"] + job["source"], job.pop("libraries"))
        args, _ = pickle.loads(job.pop("pickled")), job.pop("decoy")
        load = staged(**job)
        sent = None if is_dry else load()(*args)
    with open(output, "wb") as file:
        file.write(encoded(sent))
    os._exit(0)


def make_inputs(channel: wire.Channel, setup: str, name: str, inputs: Sequence[bytes]) -> None:
    """Each one's call in short, and its arguments. A text is an expression that gives them."""
    channel.reply(wire.READY)
    try:
        exec(setup, scope := {"__name__": "inputs"})
        for given in map(pickle.loads, inputs):
            args = eval(given, scope) if isinstance(given, str) else given
            if not isinstance(args, list | tuple):
                raise TypeError("an input must be a list of arguments")
            channel.reply(wire.VALUE, wire.pack_texts(preview_call(name, args)))
            channel.reply_value(pickle.dumps(args, protocol=5))
    except Exception as error:
        channel.reply(wire.FAILED, describe(error))


def check_result(
    channel: wire.Channel,
    pickled: bytes,
    results: Sequence[bytes],
    atol: float,
    checker: str,
    is_strict: bool,
) -> None:
    """A strict checker alone decides, even where the values are equal, and may look at types."""
    check = load_function(checker, "check") if checker else None
    channel.reply(wire.READY)
    args, expected = pickle.loads(pickled), _decoded(results[1], is_strict)
    try:
        actual = _decoded(results[0], is_strict)
    except Garbled:
        actual = Opaque("garbled", True)
    with suppress(Exception):
        if (
            check(args, actual, expected)
            if check and is_strict
            else is_right(actual, expected, atol, check, args)
        ):
            return channel.reply(wire.DONE)
    channel.reply(frames.DIFFERENT, wire.pack_texts(*contrast(actual, expected)))


def _decoded(result: bytes, keeps_type: bool) -> Any:
    value = decode(result[1:])
    if result[:1] == PLAIN or not keeps_type or isinstance(value, Opaque):
        return value
    if type(value) in (bool, range, type(None)):  # NumPy's, since these have no subclasses
        return Opaque(f"derived {type(value).__name__}", bool(value))
    return type(f"derived {type(value).__name__}", (type(value),), {})(value)
