"""The C library, for the system calls that Python does not wrap."""

import ctypes
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

DIE_WITH_PARENT = "prctl", 1, 9, 0, 0, 0  # PR_SET_PDEATHSIG, with SIGKILL

_libc = None if sys.platform == "win32" else ctypes.CDLL(None, use_errno=True)


def prepared(name: str, *args: Any) -> Callable[[], int]:
    """That call, for later. A fork would pay far more for preparing it than for making it."""
    function = getattr(_libc, name)
    function.errcheck = _checked
    # prctl and syscall are variadic, so integers must be given their full width.
    return partial(function, *(ctypes.c_long(a) if isinstance(a, int) else a for a in args))


def call(name: str, *args: Any) -> int:
    return prepared(name, *args)()


def _checked(result: int, function: Any, args: object) -> int:
    if result == -1:
        code = ctypes.get_errno()
        raise OSError(code, f"{function.__name__}: {os.strerror(code)}")
    return result
