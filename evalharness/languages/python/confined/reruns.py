"""Running a script on one input after another in the same process, which saves a fork for each.

It ends at the first run that fails or leaves a trace, and fresh processes take over from there.
"""

import builtins
import os
import sys
from collections.abc import Collection
from operator import is_
from time import process_time

from evalharness.sandbox.confined import wire
from evalharness.sandbox.confined.commands import nameless_file

from .program import compile_preamble, prepare, seed_randomness
from .script import compile_script, run_as_main, stand_in_for_system

STREAMS = ("stdin", "stdout", "stderr", "__stdin__", "__stdout__", "argv")


def rerun_script(
    channel: wire.Channel, source: str, preamble: str, libraries: Collection[str] | None
) -> None:
    prepare(preamble + source, libraries)
    files = [nameless_file() for _ in range(3)]
    channel.reply(wire.READY, b"", 0, process_time())
    code, first = compile_script(source), compile_preamble(preamble)
    stand_in_for_system(source)
    streams = {name: getattr(sys, name) for name in STREAMS}
    depth, before = sys.getrecursionlimit(), _traces(source)
    while True:
        for stream, content in enumerate([channel.request(), b"", b""]):
            os.ftruncate(files[stream], 0)
            os.pwrite(files[stream], content, 0)
            os.lseek(files[stream], 0, os.SEEK_SET)
            os.dup2(files[stream], stream)
        run_as_main(code, source, first)
        output = os.pread(files[1], os.fstat(files[1]).st_size, 0)
        if module := sys.modules.pop("__main__", None):
            vars(module).clear()  # now, so that the files it opened do not close the next run's
        vars(sys).update(streams)
        sys.setrecursionlimit(depth)
        if decimal := sys.modules.get("decimal"):
            decimal.setcontext(decimal.DefaultContext.copy())
        seed_randomness(source)
        after = _traces(source)
        if not all(_is_same(values, after.get(name, [])) for name, values in before.items()):
            return
        before = after
        channel.reply_value(output)


def _traces(source: str) -> dict[str, list[object]]:
    """Where a run could leave something for the next one."""
    named = [name for name in sys.modules if name in source and name != "__main__"]
    traces = {name: [*vars(sys.modules[name]).values()] for name in named}
    # From Python 3.14, the preamble's call of `set_int_max_str_digits` replaces `sys.flags`.
    traces["sys"] = [value for name, value in vars(sys).items() if name != "flags"]
    texts = [os.getcwd(), *os.listdir(), *sys.path, *(str(os.environ),) * ("environ" in source)]
    return {**traces, "builtins": [*vars(builtins).values()], "": [*map(sys.intern, texts)]}


def _is_same(before: list[object], after: list[object]) -> bool:
    return len(before) == len(after) and all(map(is_, before, after))
