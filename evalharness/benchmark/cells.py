"""Reading a row's cells, which may hold their values as JSON or as Python writes them."""

import ast
import io
import json
import tokenize
from contextlib import suppress
from typing import Any

from evalharness.benchmark.rows import Row
from evalharness.support.quiet import huge_integers

UNREADABLE = (MemoryError, RecursionError, SyntaxError, TypeError, ValueError, tokenize.TokenError)


class RowProblem(Exception):
    pass


class MissingColumn(RowProblem):
    pass


def cell(row: Row, column: str, key: str) -> Any:
    if column in row:
        return row[column]
    alike = [name for name in row if name.strip().casefold() == column.strip().casefold()]
    if len(alike) != 1:
        columns = ", ".join(map(repr, row))
        raise MissingColumn(f"{key}: there is no column {column!r}, only {columns}")
    return row[alike[0]]


def unpacked(value: Any) -> Any:
    """The list or object that a text holds. Anything else stays as it is."""
    if isinstance(value, str) and (text := value.strip().lstrip("\ufeff"))[:1] in ("[", "{"):
        with suppress(*UNREADABLE), huge_integers():
            return json.loads(text)
        with suppress(*UNREADABLE), huge_integers():
            return _array_of_texts(text) or ast.literal_eval(text)
    return value


def parsed(value: Any, key: str, kind: type) -> Any:
    if not isinstance(value := unpacked(value), kind):
        raise RowProblem(f"{key}: this is not a JSON {'object' if kind is dict else 'list'}")
    return value


def _array_of_texts(text: str) -> list[str]:
    """pandas writes an array without commas, and Python would join its texts into one."""
    if text[1:2] not in ("'", '"'):
        return []
    words = (token.string for token in tokenize.generate_tokens(io.StringIO(text).readline))
    texts = [word for word in words if word.strip()][1:-1]
    return [*map(ast.literal_eval, texts)] if all(t[0] in "'\"" for t in texts) else []
