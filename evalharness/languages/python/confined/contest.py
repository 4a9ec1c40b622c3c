"""What contest programs take for granted, since their sites and LiveCodeBench's runner give it."""

import os
import sys
from types import ModuleType

_MODULES = """
    string re datetime collections heapq bisect copy math random statistics itertools functools
    operator io sys json typing
"""
CONTEST_MODULES = tuple(_MODULES.split())
IMPORTS = "".join(f"from {name} import *\n" for name in CONTEST_MODULES) + (
    f"import {', '.join(CONTEST_MODULES)}\n"
    "import builtins\ndel abs, compile, open, pow\n"  # these stay the builtins
)
CONTEST_PREAMBLE = IMPORTS + "sys.setrecursionlimit(50000)\nsys.set_int_max_str_digits(0)\n"

_spare: list[ModuleType] = []


def warm_up() -> None:
    """In the fork server, since these imports take longer than most scripts do."""
    _spare.append(module := ModuleType("__main__"))
    exec(IMPORTS, vars(module))
    # Python sets these up on first use.
    with open(__file__) as sys.stdin, open(os.devnull, "w") as sys.stdout:
        print(input(), flush=True)
    sys.stdin, sys.stdout = sys.__stdin__, sys.__stdout__


def main_module(preamble: str) -> tuple[ModuleType, str]:
    """One for a script, and the part of the preamble that has yet to run in it."""
    if not (_spare and preamble.startswith(IMPORTS)):
        return ModuleType("__main__"), preamble
    return _spare.pop(), "from sys import argv, stdin, stdout\n" + preamble.removeprefix(IMPORTS)
