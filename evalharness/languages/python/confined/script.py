"""Running a program as a script, from its standard input to its standard output."""

import atexit
import sys
from collections.abc import Collection
from contextlib import suppress
from time import process_time
from types import CodeType, ModuleType

from evalharness.sandbox.confined import wire
from evalharness.sandbox.confined.commands import become_stdin

from .program import compile_program, describe, prepare


def run_script(
    channel: wire.Channel,
    source: str,
    preamble: str,
    libraries: Collection[str] | None,
    stdin: str | None,
) -> None:
    """With no input, it is only compiled."""
    prepare(preamble + source, libraries)
    become_stdin((stdin or "").encode(errors="surrogatepass"))
    channel.reply(wire.READY, b"", 0, process_time())
    try:
        code = compile_program(source)
        if stdin is not None:
            _run_as_main(code, preamble)
    except BaseException as error:
        failure = describe(error)
        with suppress(Exception):  # it may have closed its output
            sys.stdout.flush()
        channel.reply(wire.FAILED, failure)
    else:
        channel.reply(wire.DONE)


def _run_as_main(code: CodeType, preamble: str) -> None:
    import threading

    sys.stdin, sys.stdout = open(0, closefd=False), open(1, "w", closefd=False)  # noqa: SIM115
    own_stdout, sys.argv = sys.stdout, ["solution.py"]
    module = sys.modules["__main__"] = ModuleType("__main__")
    exec(preamble, vars(module))
    try:
        exec(code, vars(module))
    except SystemExit as end:
        if end.code not in (None, 0):
            raise
    for thread in threading.enumerate():  # some run in one for its larger stack
        if not thread.daemon and thread is not threading.current_thread():
            thread.join()
    atexit._run_exitfuncs()
    for stream in (sys.stdout, own_stdout):
        if not getattr(stream, "closed", False):
            stream.flush()
