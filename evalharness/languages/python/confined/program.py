"""Loading a program with only the declared libraries, and saying why it failed."""

import errno
import os
import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from types import CodeType, ModuleType
from typing import Any

from evalharness.core.failure_kinds import (
    BLOCKED,
    EXCEPTION,
    MEMORY,
    MISSING_FUNCTION,
    SYNTAX_ERROR,
    WRONG_ANSWER,
)
from evalharness.sandbox.confined import wire

MODULE = "solution"
FILENAME = "<solution>"
IMPORTED = "__preamble__"
REFUSALS = {errno.EPERM, errno.EACCES, errno.EROFS, errno.ENOSYS, errno.ENOSPC, errno.EFBIG}


class _DeclaredOnly(PathFinder):
    modules: Collection[str] = ()
    installed: Collection[str] = ()

    @classmethod
    def find_spec(
        cls, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if path is None and fullname not in cls.modules:
            path = [folder for folder in sys.path if folder not in cls.installed]
        return super().find_spec(fullname, path, target)


def allow_only(modules: Collection[str] | None) -> None:
    """And the standard library. None allows all."""
    if modules is None or PathFinder not in sys.meta_path:
        return
    standard = os.path.dirname(os.__file__)
    _DeclaredOnly.modules = modules
    _DeclaredOnly.installed = [
        folder
        for folder in sys.path
        if not folder.endswith(("lib-dynload", ".zip")) and not os.path.samefile(folder, standard)
    ]
    sys.meta_path[sys.meta_path.index(PathFinder)] = _DeclaredOnly
    for editable in filter(None, (getattr(finder, "paths", None) for finder in sys.meta_path)):
        for name in editable.keys() - {*modules}:
            del editable[name]


class MissingFunction(Exception):
    pass


class WrongAnswer(Exception):
    """A result that is wrong whatever was expected."""


def prepare(source: str, libraries: Collection[str] | None) -> None:
    """For a process that is about to load that source."""
    allow_only(libraries)
    seed_randomness(source)
    if sys.version_info >= (3, 14) and ("multiprocessing" in source or "ProcessPool" in source):
        _start_processes_by_forking()


def _start_processes_by_forking() -> None:
    """As before Python 3.14, whose own way takes a socket. The program may still choose another."""
    import multiprocessing.context

    default: Any = multiprocessing.context._default_context
    default._default_context = multiprocessing.get_context("fork")


def seed_randomness(source: str) -> None:
    """The fork server does not import `random`, which would reseed itself in every fork."""
    if "random" not in source:
        return
    import random

    random.seed(0)
    if "numpy" in source:
        with suppress(ImportError):  # the word may stand in a comment
            import numpy.random

            numpy.random.seed(0)


def compile_program(source: str) -> CodeType:
    try:
        return compile(source, FILENAME, "exec", dont_inherit=True)
    except SyntaxError as error:
        error.filename = FILENAME  # it has none if the cause is a null byte
        raise
    except (ValueError, RecursionError) as error:  # a lone surrogate, deep nesting
        raise SyntaxError(str(error), (FILENAME, None, None, None)) from None


def compile_preamble(preamble: str) -> CodeType:
    return compile(preamble, "<preamble>", "exec", dont_inherit=True)


def load_module(source: str, preamble: str) -> dict[str, Any]:
    code = compile_program(source)
    # A real module, since dataclasses and pickle look theirs up by name.
    module = sys.modules[MODULE] = ModuleType(MODULE)
    if preamble:
        exec(compile_preamble(preamble), scope := vars(module))
        scope[IMPORTED] = {name: scope[name] for name in scope.keys() - code.co_names}
    exec(code, vars(module))
    return vars(module)


def find_function(scope: dict[str, Any], entry_point: str) -> Callable[..., Any]:
    """`Class.method` is called on a new instance each time, or is a plain function after all."""
    owner, _, name = entry_point.rpartition(".")
    if hasattr(kind := scope.get(owner), name) and isinstance(kind, type):
        return lambda *args, **kwargs: getattr(kind(), name)(*args, **kwargs)
    function: Callable[..., Any] | None = scope.get(name)
    is_given = function is scope.get(IMPORTED, {}).get(name)  # as `from math import *` gives gcd
    if not callable(function) or (is_given and getattr(function, "__module__", "") != MODULE):
        raise MissingFunction(f"the program defines no function named {name}")
    return function


def describe(error: BaseException, folder: str = "") -> bytes:
    """The payload of a FAILED frame. `folder` holds the program, if that is several files."""
    own = (FILENAME, f"{folder}/") if folder else FILENAME
    file = line = None
    trace = error.__traceback__
    while trace:
        if trace.tb_frame.f_code.co_filename.startswith(own):
            file, line = trace.tb_frame.f_code.co_filename, trace.tb_lineno
        trace = trace.tb_next
    error.__traceback__ = None  # frees what the program's frames hold, if memory ran out
    name = type(error).__name__
    try:
        message = f"{name}: {error}".removesuffix(": ")
    except BaseException:
        message = name

    kind = EXCEPTION
    if isinstance(error, SyntaxError) and str(error.filename).startswith(own):
        kind, message, file, line = SYNTAX_ERROR, str(error.msg), error.filename, error.lineno
    elif isinstance(error, MissingFunction):
        kind, message = MISSING_FUNCTION, str(error)
    elif isinstance(error, WrongAnswer):
        kind, message = WRONG_ANSWER, str(error)
    elif isinstance(error, MemoryError):
        kind = MEMORY
    elif isinstance(error, OSError) and error.errno in REFUSALS:
        kind = BLOCKED
    if folder and file:
        message = f"{message.replace(f'{folder}/', '')} ({file.removeprefix(f'{folder}/')})"
    return wire.pack_texts(kind, message, str(line or ""))
