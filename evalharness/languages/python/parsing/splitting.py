"""Split text into top-level statements by its layout alone, so that it need not be valid."""

import re
from collections.abc import Iterator

from evalharness.languages.python.parsing.literals import LITERAL, reindent

_DEFINITION_START = r"(?:async +)?def +\w|class +\w+ *[:(\[]|import +\w|from +[\w.]+ +import\b|@\w"
CODE_START = re.compile(
    rf"{_DEFINITION_START}"
    r"|(?:if|for|while|with|try|match|assert|del|return|yield|raise|pass|global|print)\b"
    r"""|[rR]?(?:\"\"\"|''')"""
    r"|[(\[*]?[^\W\d]\w*(?:\.\w|[(\[]|(?: *, *[(*]*\w+\)?)*[,)\]]? *(?:[-+*/%|&^<>]{0,2}=))"
    r"|\w+ *: *[\w.]+(?:\[.*\])?(?: \| None)? *="
)
_RESTART = re.compile(_DEFINITION_START)
_CLAUSE = re.compile(r"(?:else|finally) *:|(?:elif|except)\b")
_RETURN = re.compile(r"return\b")
FIRST_LINE = re.compile(r"^([ \t]*)[^\s#]", re.MULTILINE)
_LINE_PART = re.compile(rf"{LITERAL}|\\\n|(?P<open>[(\[{{])|(?P<close>[)\]}}])|(?P<end>\n)")
_SIMPLE_LINE = re.compile(r"""[^\n"'#\\]*(?=\n|\Z)""")


def split_statements(text: str) -> Iterator[tuple[str, int]]:
    """Each statement, moved to the margin, and where it ends. Lines of prose are passed over."""
    start = end = margin = position = 0
    is_open = decorating = returned = False
    body_margin = 0
    while line := FIRST_LINE.search(text, position):
        indent, begin = len(line[1]), line.end(1)
        continues = is_open and (
            indent > margin
            or decorating
            or bool(_CLAUSE.match(text, begin))
            # A return that slipped out of its function stays with it, as the error that it is.
            or (body_margin > 0 and not returned and bool(_RETURN.match(text, begin)))
        )
        if not continues:
            if is_open:
                yield _to_margin(text[start:end], margin), end
            is_open = bool(CODE_START.match(text, begin))
            if not is_open:
                position = text.find("\n", begin) + 1 or len(text)
                continue
            start, margin, body_margin, returned = line.start(), indent, 0, False
        elif indent > margin:
            body_margin = body_margin or indent
            returned = returned or (indent == body_margin and bool(_RETURN.match(text, begin)))
        decorating = indent == margin and text[begin] == "@"
        position = end = _end_of_line(text, begin)
    if is_open:
        yield _to_margin(text[start:end], margin), end


def logical_lines(text: str) -> Iterator[tuple[int, str, int]]:
    """Each line of code, with those that continue it: its indentation, its text and its end."""
    position = 0
    while line := FIRST_LINE.search(text, position):
        position = _end_of_line(text, line.end(1))
        yield len(line[1]), text[line.end(1) : position], position


def _end_of_line(text: str, start: int) -> int:
    """Where a logical line ends. A bracket left open gives way to the next definition."""
    simple = _SIMPLE_LINE.match(text, start)
    if simple and sum(map(simple[0].count, "([{")) <= sum(map(simple[0].count, ")]}")):
        return simple.end()
    depth = 0
    for part in _LINE_PART.finditer(text, start):
        if part.lastgroup == "open":
            depth += 1
        elif part.lastgroup == "close":
            depth -= 1
        elif part.lastgroup == "end" and (depth <= 0 or _RESTART.match(text, part.end())):
            return part.start()
    return len(text)


def _to_margin(statement: str, margin: int) -> str:
    return reindent(statement, lambda indent: indent[margin:]) if margin else statement
