"""Choose the statements that the function depends on.

Blocks count as a notebook's cells do: block 0 is the prompt, and a later block sees earlier ones.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable

from evalharness.languages.python.parsing.demos import (
    BUILTINS,
    find_demos,
    find_drivers,
    is_plain_demo,
)
from evalharness.languages.python.parsing.statements import Statement, by_word

_LOOKS_UP_BY_TEXT = frozenset(["eval", "exec", "globals"])
# `sys.setrecursionlimit(...)`, `random.seed(...)`, `getcontext().prec = ...`
_SETTING = re.compile(r"^[ \t]*(?:(?:\w+\.)*(?:set\w+|seed)\(|[\w.()]+\.\w+ *=(?!=))", re.MULTILINE)
_GLOBAL = re.compile(r"\bglobal ([\w, ]+)")
_STAR = re.compile(r"from +[\w.]+ +import *\*")


def select(
    statements: list[Statement], entry_point: str, final: int, needed: Iterable[str] = ()
) -> list[Statement]:
    """The program, in running order. `final` is the block that holds the final answer, and
    `needed` is what else the tests use.
    """
    candidates = [s for s in statements if not is_plain_demo(s)]
    drivers = find_drivers(candidates, entry_point)
    demos = find_demos(candidates, drivers, entry_point)
    program = _Program([s for s in candidates if s not in demos], final)
    program.watched |= drivers  # to run the function is not to prepare its data
    for statement in candidates:
        for name in statement.binds - BUILTINS if statement in demos else ():
            program.last_resort[name].append(statement)
    program.need(entry_point, final)
    for name in needed:
        if name != entry_point:
            program.need(name, None)
    own = [s for s in program.statements if s.block == final]
    program.keep(s for s in own if not s.defines and _SETTING.search(s.text))
    program.complete()

    # The answer's imports stay, right or wrong, unless they serve only what was dropped.
    dropped = [s for s in statements if s.block == final and s not in program.kept]
    served = set().union(*(s.words for s in dropped if not s.is_import))
    program.kept.update(s for s in dropped if s.is_import and served.isdisjoint(s.binds))
    # Some benchmarks' tests call the prompt's helpers, whether or not the function does.
    replaced = set().union(*(s.binds for s in program.kept))
    prompt = [s for s in statements if s.block == 0]
    program.kept.update(s for s in prompt if s.is_import or (s.binds - replaced))

    def running_order(statement: Statement) -> tuple[bool, bool]:
        is_afterthought = statement.is_import and statement.block > final
        return not statement.text.startswith("from __future__"), not is_afterthought

    ordered = sorted((s for s in statements if s in program.kept), key=running_order)
    first_imports = {s.text: s for s in reversed(ordered) if s.is_import}
    return [s for s in ordered if first_imports.get(s.text, s) is s]


class _Program:
    """A set of statements that grows until it holds all that they depend on."""

    def __init__(self, statements: list[Statement], final: int) -> None:
        self.statements = statements
        self.final = final
        self.kept: set[Statement] = set()
        self.unread: list[Statement] = []
        self.resolved: set[tuple[str, int]] = set()
        self.set_by_functions: set[str] = set()
        self.watched: set[str] = set()
        self.last_resort: dict[str, list[Statement]] = defaultdict(list)
        """Demos that bind a name: they are no demos if the function has it from nowhere else."""
        self.mentions = by_word(statements)
        self.writers: dict[str, dict[int, list[Statement]]] = defaultdict(dict)
        self.fresh: dict[str, list[int]] = defaultdict(list)
        """For each name, the blocks that give it a value which owes nothing to earlier ones."""
        for statement in statements:
            self._index(statement)

    def _index(self, statement: Statement) -> None:
        if statement.defines and "global" in statement.words:
            for names in _GLOBAL.findall(statement.text):
                self.set_by_functions.update(names.replace(",", " ").split())
        stars = ["*"] if _STAR.match(statement.text) else []
        for name in (*statement.binds, *statement.stores, *stars):
            fresh = self.fresh[name]
            is_bound = bool(fresh) and fresh[-1] != statement.block
            if is_bound and statement.is_stub:
                continue  # "as before"
            has_value = is_bound or name in BUILTINS or name in self.set_by_functions
            if has_value and statement.block > self.final and not statement.defines:
                continue  # how to use the answer is not part of it
            self.writers[name].setdefault(statement.block, []).append(statement)
            if name in statement.binds and (
                statement.declares(name) or name not in statement.reads
            ):
                fresh.append(statement.block)

    def keep(self, statements: Iterable[Statement]) -> None:
        for statement in statements:
            if statement not in self.kept:
                self.kept.add(statement)
                self.unread.append(statement)

    def complete(self) -> None:
        while self.unread:
            statement = self.unread.pop()
            for name in statement.names.reads_now:
                self.need(name, statement.block)
            by_text = statement.quoted_words if statement.reads & _LOOKS_UP_BY_TEXT else set()
            for name in statement.names.reads_later | by_text:
                self.need(name, None if statement.defines else statement.block)

    def need(self, name: str, block: int | None) -> None:
        """Keep what gives a name its value in that block or, given None, after the last."""
        fresh = self.fresh[name]
        earlier = len(fresh) if block is None else bisect_right(fresh, block)
        first = fresh[max(earlier - 1, 0)] if fresh else 0
        if (name, first) in self.resolved:
            return
        self.resolved.add((name, first))
        following = bisect_right(fresh, first)
        last = fresh[following] - 1 if following < len(fresh) else max(first, self.final)
        if len(self.writers[name]) <= last - first:
            blocks = [number for number in self.writers[name] if first <= number <= last]
        else:
            blocks = list(range(first, last + 1))
        writers = [s for number in blocks for s in self.writers[name].get(number, [])]
        self.keep(writers)
        if not fresh and name != "*":
            self.keep(self.writers["*"].get(self.final, []))  # it may even replace a builtin
            if name in BUILTINS:
                return
            if name not in self.set_by_functions:
                self.keep(self.last_resort[name])
            self.need("*", None)
        if not any(s.is_function or s.is_import for s in writers):
            self._watch(name, first, last)

    def _watch(self, data: str, first: int, last: int) -> None:
        """Keep what may change this data: directly, through an alias or by calling a helper."""
        pending = [data]
        while pending:
            name = pending.pop()
            if name in self.watched:
                continue
            self.watched.add(name)
            for statement in self.mentions[name]:
                if name not in statement.reads or statement.block > last:
                    continue
                runs_it = not statement.defines or name in statement.names.reads_now
                if statement.defines:
                    pending.append(statement.defines)
                if runs_it and statement.block >= first and _may_change_data(statement):
                    self.keep([statement])
                    pending += statement.binds


def _may_change_data(statement: Statement) -> bool:
    if statement.defines:
        return not statement.is_function or statement.text.startswith("@")
    # Of broken text, only a whole loop or branch is surely code and not a sentence.
    return statement.names.is_valid or statement.text.partition("\n")[0].endswith(":")
