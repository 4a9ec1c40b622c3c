"""Cut a reply at its Markdown fences."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from evalharness.languages.python.parsing.literals import LONG_STRING
from evalharness.languages.python.parsing.splitting import CODE_START, FIRST_LINE

_FENCE = r"(?:(?<!`)`{3,}(?!`)|(?<!~)~{3,}(?!~))"
_PYTHON = r"(?i:i?py(?:thon)?[\d.]*)"
_TOKEN = re.compile(
    r"""(?:^|(?=["'`~#]))(?:"""  # how any of them begins: a quick way past other text
    rf"(?P<string>{LONG_STRING})"
    r"""|"[^"\n]*"|(?<!\w)'[^'\n]*'|(?<!`)`[^`\n]+`(?!`)|(?<=[ \t])#.*|^#(?!#).*"""
    rf"|{_FENCE}{_PYTHON} +(?=(?:def|import|from) )"
    rf"|^[ \t]*{_FENCE}[^`\n]*$"
    rf"|{_FENCE}(?:{_PYTHON}[ \t]*$|[ \t]*$)"
    rf"|^{_FENCE})",
    re.MULTILINE,
)
_FENCE_PARTS = re.compile(r"([ \t]*)(?:`{3,}|~{3,})[ \t{.]*([\w+-]*)")
_FENCE_LINE = re.compile(rf"^[ \t]*{_FENCE}", re.MULTILINE)


@dataclass(frozen=True)
class Block:
    text: str
    is_code: bool
    """Whether it was offered as Python, and not as prose or as another language."""


def split_blocks(reply: str) -> list[Block]:
    """Every stretch between fences. A reply that begins with code began inside a fence."""
    first = FIRST_LINE.search(reply)
    is_code = bool(first and CODE_START.match(reply, first.end(1)))
    fences = list(_fences(reply))
    inside = is_code and not (fences and fences[0][2])  # a fence with a language only opens
    blocks = []
    position = margin = 0
    for fence, indent, language in fences:
        blocks.append(Block(_dedent(reply[position : fence.start()], margin), is_code))
        names_python = bool(re.fullmatch(_PYTHON, language))
        inside = names_python or not inside
        is_code = inside and (names_python or not language)
        position, margin = fence.end(), len(indent) if inside else 0
    blocks.append(Block(_dedent(reply[position:], margin), is_code))
    return [block for block in blocks if block.text.strip()]


def _fences(reply: str) -> Iterator[tuple[re.Match[str], str, str]]:
    """Each fence outside a string, with its indentation and its language."""
    position = 0
    while token := _TOKEN.search(reply, position):
        position = token.end()
        if token["string"] and _is_runaway(token[0]):
            position = token.start() + 3
        elif parts := _FENCE_PARTS.match(token[0]):
            yield token, parts[1], parts[2]


def _is_runaway(string: str) -> bool:
    """Whether stray quotes made this string: it never ends, or ends where a docstring begins."""
    if len(string) < 6 or string[-3:] != string[:3]:
        return True
    last_line = string[:-3].rstrip().rpartition("\n")[2]
    after_header = last_line.endswith(":") and ")" in last_line
    return after_header and bool(_FENCE_LINE.search(string))


def _dedent(text: str, margin: int) -> str:
    """Remove a fence's own indentation, as in a list item, where its code shares it."""
    if margin and (first := FIRST_LINE.search(text)):
        return re.sub(rf"(?m)^[ \t]{{0,{min(margin, len(first[1]))}}}", "", text)
    return text
