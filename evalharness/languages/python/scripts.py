"""Finding a script, or a class, in a reply. It is taken whole."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from evalharness.core.task import Task
from evalharness.languages.python.functions import (
    BUILTINS,
    expand_tabs,
    find_function,
    read_blocks,
    read_statements,
)
from evalharness.languages.python.statements import Statement

MOST_BLOCKS = 50
_READS = re.compile(r"\binput\b|stdin|fileinput|\b(?:open|read|FileIO)\(0")
# A snippet that tests the script gives it an input of its own.
_MAKES_UP_INPUT = re.compile(
    r"""stdin *= *(?:io\.)?StringIO\((?![^)]*\b(?:stdin|open)\b)"""
    r"|\binput *= *(?:lambda *\w*: *next|iter\()"
    r"""|["'](?:builtins\.input|sys\.stdin)["']|\bsubprocess\.\w+\("""
)
_WRITES = re.compile(r"\bprint\b|stdout|\bwrite(?:lines)?\b")


def find_script(reply: str, task: Task) -> str:
    owner, _, method = task.entry_point.rpartition(".")
    if owner and f"class {owner}" not in reply + task.prompt:
        return find_function(reply, replace(task, entry_point=method), is_cut_off=False)
    everything = read_blocks(reply)
    blocks = [expand_tabs(block.text).strip("\n") for block in everything if block.is_code]
    blocks = blocks[-MOST_BLOCKS:] or _unfenced(reply)
    if method and f"def {method}(" in task.prompt and f"def {method}" not in reply:
        body = reply if len(everything) == 1 and "```" not in reply else "".join(blocks[-1:])
        return f"{task.prompt.rstrip()}\n{body}\n" if body.strip() else ""
    if not blocks:
        return ""
    chosen = max(range(len(blocks)), key=lambda n: (_fitness(blocks, n, owner, method), n))
    return "\n".join([*_lacking(blocks, chosen), blocks[chosen], ""])


def _unfenced(reply: str) -> list[str]:
    if Statement(reply, 0).names.is_valid:
        return [expand_tabs(reply).strip("\n")] * bool(reply.strip())
    statements = read_statements(reply, 0)
    while statements and not (statements[-1].defines or statements[-1].names.is_valid):
        statements.pop()  # a sentence that began as code might
    has_code = "```" not in reply and any(s.names.is_valid and "(" in s.text for s in statements)
    return ["\n".join(s.text for s in statements)] * has_code


def _fitness(blocks: Sequence[str], number: int, owner: str, method: str) -> tuple[bool, ...]:
    """A usage snippet, a quoted line or a note on complexity is less fit than the program."""
    if len(blocks) == 1:
        return ()
    text, words = blocks[number], " ".join(blocks[number].split())
    is_own = not any(
        words in " ".join(other.split()).replace(f"def {words}", "")
        and ("\n" not in text or 2 * len(text) < len(other))
        for other in blocks[:number]
        if len(other) > len(text)
    )
    if method:
        defines = bool(re.search(rf"def {re.escape(method)} *\(", text))
        return defines, is_own, f"class {owner}" in text
    acts = any(
        not (s.defines or s.is_import) and "(" in s.text and s.names.is_valid
        for s in read_statements(text, 0)
    )
    reads = bool(_READS.search(text)) and not _MAKES_UP_INPUT.search(text)
    writes = bool(_WRITES.search(text))
    if reads and writes and (acts or not Statement(text, 0).names.is_valid):
        return is_own, True
    return is_own, False, acts and writes, acts, "(" in text


def _lacking(blocks: Sequence[str], chosen: int) -> Iterator[str]:
    """The statements of earlier blocks that define what the chosen one uses."""
    if not chosen:
        return iter(())
    names = Statement(blocks[chosen], 0).names
    known = {*names.binds, *BUILTINS}
    wanted = {*names.reads_now, *names.reads_later} - known if names.is_valid else set()
    earlier = [read_statements(text, 0) for text in blocks[:chosen]]
    kept: set[Statement] = set()
    for statements in reversed(earlier):
        while found := [s for s in statements if s not in kept and _provides(s, wanted)]:
            kept.update(found)
            wanted |= {name for s in found for name in s.reads} - known
        known.update(name for s in kept for name in s.binds)
        wanted -= known
    return (s.text for statements in earlier for s in statements if s in kept)


def _provides(statement: Statement, names: set[str]) -> bool:
    return not names.isdisjoint(statement.binds | statement.stores) and statement.names.is_valid
