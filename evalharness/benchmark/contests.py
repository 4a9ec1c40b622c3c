"""What contest programs take for granted, since their sites and LiveCodeBench's runner give it."""

from collections.abc import Sequence
from dataclasses import dataclass

from evalharness.benchmark.records import Calls

_MODULES = """
    string re datetime collections heapq bisect copy math random statistics itertools functools
    operator io sys json typing
"""
CONTEST_MODULES = tuple(_MODULES.split())
CONTEST_PREAMBLE = "".join(f"from {name} import *\n" for name in CONTEST_MODULES) + (
    f"import {', '.join(CONTEST_MODULES)}\n"
    "import builtins\ndel abs, compile, open, pow\n"  # these stay the builtins
    "sys.setrecursionlimit(50000)\nsys.set_int_max_str_digits(0)\n"
)


class AnyOf(str):
    """An expected output, for which `others` are accepted too."""

    others: Sequence[str] = ()

    def __repr__(self) -> str:
        return f"any of {[str(self), *self.others]}"


@dataclass(frozen=True)
class UnwrappedCalls(Calls):
    """Each output stood in a list of one, as in APPS and TACO, and has been taken out.

    The row cannot tell us that the function does not return such lists, so a program may do that
    instead, in every test.
    """
