"""Tell a model's demos and self-tests from its program."""

import builtins
import re

from evalharness.languages.python.parsing.statements import Statement, by_word

BUILTINS = frozenset(dir(builtins))

_PLAIN_DEMO = re.compile(r"""(?:assert|print)\b|if[ (]+(?:__name__ *==|["']__main__)""")
_CONSOLE = frozenset(["print", "exit", "quit"])
_CHECK = re.compile(r"^[ \t]*assert\b|\bsys\.(?:exit|std)", re.MULTILINE)
_CALLED = re.compile(r"(?<![\w.])(\w+)\(")
_EXAMPLE_INPUT = re.compile(r"""\w+ *= *[-\d"'(\[{]|for |with """)


def is_plain_demo(statement: Statement) -> bool:
    """Whether its first words tell: a print, an assertion or a main guard."""
    return bool(_PLAIN_DEMO.match(statement.text))


def find_drivers(statements: list[Statement], entry_point: str) -> set[str]:
    """The function, `input`, and the functions and classes that lead to either."""
    mentions = by_word(s for s in statements if s.defines and s.defines != entry_point)
    drivers = {entry_point, "input"}
    pending = list(drivers)
    while pending:
        name = pending.pop()
        for user in mentions[name]:
            if user.defines and user.defines not in drivers and name in user.reads:
                drivers.add(user.defines)
                pending.append(user.defines)
    return drivers


def find_demos(statements: list[Statement], drivers: set[str], entry_point: str) -> set[Statement]:
    """What runs the function, talks to the console, or uses the results of such statements."""
    demos = set()
    results: set[str] = set()
    data: set[str] = set()
    declared = set(BUILTINS)
    is_defined = False
    for statement in statements:
        binds = statement.binds
        if statement.defines or statement.is_import:
            declared |= binds
            results -= binds
            is_defined |= statement.defines == entry_point
            continue
        reads, text = statement.reads, statement.text
        changes = binds | statement.stores
        if reads & drivers:
            # `f = cache(f)` and `handlers["a"] = f` name the function without running it.
            is_demo = not changes or not drivers.isdisjoint(_CALLED.findall(text))
            is_demo &= not statement.declares(entry_point)
        elif (reads - binds) & results:
            is_demo = True
        elif reads & _CONSOLE or _CHECK.search(text):
            # A loop that fills a table may also print its progress.
            is_demo = not changes and not (reads & data and "\n" in text)
        else:
            # After the function, `list = [1, 2]` is an example's input, not a new `list`.
            shadows = is_defined and (binds - reads) & declared
            is_demo = bool(shadows and _EXAMPLE_INPUT.match(text))
        if is_demo:
            demos.add(statement)
            results |= binds - data - declared
        else:
            data |= binds
            results -= binds
    return demos
