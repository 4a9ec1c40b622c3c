"""What contest programs take for granted, since their sites and LiveCodeBench's runner give it."""

MODULES = """
    string re datetime collections heapq bisect copy math random statistics itertools functools
    operator io sys json builtins typing
""".split()  # noqa: SIM905
CONTEST_PREAMBLE = "".join(f"from {name} import *\n" for name in MODULES) + (
    f"import {', '.join(MODULES)}\nsys.setrecursionlimit(50000)\n"
)
