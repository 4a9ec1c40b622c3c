"""Programs that differ only in comments and layout do the same, and need to run only once."""

import ast
import re

from evalharness.support.digests import digest
from evalharness.support.quiet import no_warnings

LONGEST = 8000  # a longer text is not worth parsing here, where nothing limits the parser
READS_ITS_LINES = re.compile(r"line_?no|traceback|inspect|__code__|_getframe")


def syntax_key(source: str) -> str | None:
    if len(source) > LONGEST or READS_ITS_LINES.search(source):
        return None
    try:
        with no_warnings():
            # The judge seeds `random` for a program that mentions it anywhere.
            return digest(ast.dump(ast.parse(source)), "random" in source, "numpy" in source)
    except (MemoryError, RecursionError, SyntaxError, ValueError):
        return None
