"""Whether a test stands in a task's prompt, so that the model may be shown its outcome."""

import re
from collections.abc import Sequence

COMMA = r"\s*,\s*"


def is_example(name: str, args: Sequence[object], shown: str) -> bool:
    """As `name(1, 2)`, `Input: 1, 2` or `For a = 1, b = 2`. A value on its own may be an output."""
    if len(repr(args)) > 2 * len(shown):
        return False
    either = COMMA.join(rf"(?:\w+\s*=\s*)?{_spellings(arg)}" for arg in args)
    named = COMMA.join(rf"\w+\s*=\s*{_spellings(arg)}" for arg in args)
    forms = [rf"\b{re.escape(name)}\s*\(\s*{either}\s*\)"]
    if args:
        forms.append(rf"\b(?:(?i:input)\s*:\s*{either}|For\s+{named})(?![\w.]\w|\w)")
    return bool(re.search("|".join(forms), shown))


def _spellings(value: object) -> str:
    if isinstance(value, str):
        return rf"""['"](?:{re.escape(value)}|{re.escape(repr(value)[1:-1])})['"]"""
    if isinstance(value, dict):
        items = (rf"{_spellings(key)}\s*:\s*{_spellings(item)}" for key, item in value.items())
        return rf"\{{\s*{COMMA.join(items)}\s*\}}"
    if isinstance(value, list | tuple):
        return rf"[\[(]\s*{COMMA.join(map(_spellings, value))}[\s,]*[\])]"
    return re.escape(repr(value))


def stands_apart(text: str, shown: str) -> bool:
    if len(text) > len(shown):
        return False
    words = r"\s+".join(map(re.escape, text.split()))
    return bool(re.search(rf"(?m)(?:^|:)[ \t]*{words}[ \t\r]*$", shown))
