"""Text that stays text in Markdown, LaTeX and a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable

LATEX = {
    **{char: rf"\{char}" for char in "#$%&_{}"},
    **{char: f"{{{char}}}" for char in "[]*"},  # after a row's end, they would be its options
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\`{}",
}
IN_EVERY_LATEX_FONT = re.compile("[ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ]")


def for_markdown(text: str) -> str:
    """Web addresses and emoji's names too, which would otherwise become links and pictures."""
    return re.sub(r"[\\`*_\[\]<>|&!~#$@]|:(?=\S)|(?<=www)\.", r"\\\g<0>", _one_line(text))


def for_latex(text: str) -> str:
    """A character that pdflatex has no glyph for is spelled as its code point."""
    spelled = (
        LATEX.get(char, char) if IN_EVERY_LATEX_FONT.match(char) else f"(U+{ord(char):04X})"
        for char in _one_line(text)
    )
    return re.sub(r"([-'])(?=\1)", r"\1{}", "".join(spelled))  # no ligatures


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_inert, row) for row in rows)
    return text.getvalue()


def _inert(cell: object) -> object:
    """A spreadsheet takes such a text for a formula, unless an apostrophe comes first."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r\n]", cell) else cell


def _one_line(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in " ".join(text.split()))
