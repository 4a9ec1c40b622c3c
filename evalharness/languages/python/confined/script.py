"""Running a program as a script, from its standard input to its standard output."""

import atexit
import builtins
import gc
import io
import os
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from time import process_time
from types import CodeType
from typing import Any

from evalharness.sandbox.confined import wire
from evalharness.sandbox.confined.commands import become_stdin

from .contest import main_module
from .program import FILENAME, compile_preamble, compile_program, describe, prepare

if sys.platform != "win32":  # where nothing is judged, but benchmarks are still loaded
    import resource


FILE = "solution.py"
EXITED = b"x"  # a frame like FAILED
DEVICES = {"/dev/stdin": 0, "/dev/stdout": 1, "/dev/stderr": 2}
SIGNS_OF_FILES = ("open", "IO", "Writer", "__del__")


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
        code = compile_script(source)
        if stdin is not None:
            stand_in_for_system(source)
            make_main_module(preamble)
            run_as_main(code, source)
    except BaseException as error:
        failure = describe(error)
        with suppress(Exception):  # it may have closed its output
            sys.stdout.flush()
        channel.reply(EXITED if isinstance(error, SystemExit) else wire.FAILED, failure)
    else:
        channel.reply(wire.DONE)


def compile_script(source: str) -> CodeType:
    try:
        return compile_program(source)
    except SyntaxError as error:
        if not any(word in str(error.msg) for word in ("'return' outside", "nonlocal")):
            raise
    return _as_function(source)


def _as_function(source: str) -> CodeType:
    """APPS and LiveCodeBench run a script so, which lets it use `return` and `nonlocal`."""
    import ast

    tree, outline = ast.parse(source, FILENAME), ast.parse("def __script__(): pass\n__script__()")
    shared = {n for node in ast.walk(tree) if isinstance(node, ast.Global) for n in node.names}
    imports = [node for node in tree.body if isinstance(node, ast.ImportFrom)]
    function: Any = outline.body[0]
    function.body = [ast.Global(sorted(shared))] * bool(shared)
    function.body += [node for node in tree.body if not isinstance(node, ast.ImportFrom)]
    outline.body[:0] = imports
    return compile(ast.fix_missing_locations(outline), FILENAME, "exec", dont_inherit=True)


def make_main_module(preamble: str) -> None:
    """With the streams and the names that a script starts with."""
    streams = {"stdin": open(0, closefd=False), "stdout": open(1, "w", closefd=False)}  # noqa: SIM115
    vars(sys).update(streams, **{f"__{name}__": each for name, each in streams.items()})
    sys.argv = [FILE]
    module, preamble = main_module(preamble)
    sys.modules["__main__"], module.__file__ = module, os.path.abspath(FILE)
    exec(compile_preamble(preamble), vars(module))


def run_as_main(code: CodeType, source: str) -> None:
    module = sys.modules["__main__"]  # which nothing else may hold, or its objects would stay
    try:
        exec(code, vars(module))
    except SystemExit as end:
        if end.code not in (None, 0):
            _shut_down(source)
            raise
    _shut_down(source)
    if "__del__" in source:
        del sys.modules["__main__"], module
        gc.unfreeze()  # the fork server may have made the module
        gc.collect()
        _flush(sys.stdout)


def stand_in_for_system(source: str) -> None:
    """For what the sandbox lacks or refuses. Each costs time, so only if the source may use it."""
    if "__file__" in source:
        with open(FILE, "w", errors="replace") as file:
            file.write(source)
    if "/dev/" in source:
        builtins.open = io.open = _with_devices(io.open)
        real = os.open
        os.open = lambda path, *a, **k: (
            os.dup(DEVICES[path]) if path in DEVICES else real(path, *a, **k)
        )
    if "setrlimit" in source:  # the stack is already as large as it may be
        resource.setrlimit = lambda *_: None


def _with_devices(real: Callable[..., Any]) -> Callable[..., Any]:
    def open(file: Any, *args: Any, **kwargs: Any) -> Any:
        number = DEVICES.get(str(file))
        return real(file if number is None else os.dup(number), *args, **kwargs)

    return open


def _shut_down(source: str) -> None:
    """What Python does as it exits."""
    if threading := sys.modules.get("threading"):  # some run in a thread, for its larger stack
        while others := [
            thread
            for thread in threading.enumerate()
            if not thread.daemon and thread is not threading.current_thread()
        ]:
            if "concurrent" in source:
                for stop in reversed(threading._threading_atexits):
                    stop()
            others[0].join()
    atexit._run_exitfuncs()
    _flush(sys.stdout)
    _flush(sys.__stdout__)
    if any(map(source.__contains__, SIGNS_OF_FILES)):
        for each in gc.get_objects():
            if issubclass(type(each), io.IOBase):
                with suppress(Exception):
                    each.flush()


def _flush(stream: Any) -> None:
    try:  # `suppress` would cost each run a dozen page faults
        if stream is not None:
            stream.flush()
    except ValueError:  # it is closed, or its buffer has been taken over
        pass
