"""What a top-level statement binds and reads, according to Python's own compiler."""

import re
import symtable
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice

from evalharness.languages.python.parsing.literals import without_literals
from evalharness.languages.python.parsing.splitting import logical_lines

_DEFINITION = re.compile(r"^(?:async +)?(def|class) +(\w+)", re.MULTILINE)
_WORD = re.compile(r"[^\W\d]\w*")
_ASSIGNED = re.compile(r"^[ \t]*(\w+)(?: *:[^=\n]*| *)=(?!=)", re.MULTILINE)
_UPDATED = re.compile(r"(?:^|[:;])[ \t]*(\w+) *(?:[-+*/%|&^@]|\*\*|//|<<|>>)=", re.MULTILINE)
_STORED = re.compile(r"^[ \t]*(\w+)[.\[][^=(\n]*=(?!=)", re.MULTILINE)  # `table[0] = 1`
_REGISTERED = re.compile(r"^@(\w+)\.register", re.MULTILINE)  # functools.singledispatch
_LAMBDA = re.compile(r" *= *lambda\b")
_PLACEHOLDER = re.compile(r"\s*(?:r?|pass|\.\.\.|raise NotImplementedError(?:\(\))?)\s*")


@dataclass(frozen=True)
class Names:
    binds: frozenset[str]
    reads_now: frozenset[str]
    """Read when the statement runs."""
    reads_later: frozenset[str] = frozenset()
    """The globals of the functions in it."""
    is_valid: bool = True


class Statement:
    """Compiled only on demand: most of a long answer never matters."""

    def __init__(self, text: str, block: int) -> None:
        self.text = text
        self.block = block
        header = text.startswith(("def ", "async ", "class ", "@")) and _DEFINITION.search(text)
        self.defines: str | None = header[2] if header else None
        self.is_function = bool(header and header[1] == "def")
        self.is_import = text.startswith(("import ", "from "))

    @property
    def binds(self) -> frozenset[str]:
        return frozenset([self.defines]) if self.defines else self.names.binds

    @property
    def stores(self) -> set[str]:
        """The names of the objects that it writes into."""
        if self.defines:
            return set(_REGISTERED.findall(self.text)) if self.text[0] == "@" else set()
        return set(_STORED.findall(self.text)) if "=" in self.text else set()

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(_WORD.findall(self.text))

    @property
    def quoted_words(self) -> frozenset[str]:
        return self.words.difference(_WORD.findall(without_literals(self.text)))

    def declares(self, name: str) -> bool:
        """Whether it is the `def`, the `class` or the `= lambda` of that name."""
        if self.defines or not self.text.startswith(name):
            return self.defines == name
        return bool(_LAMBDA.match(self.text, len(name)))

    @cached_property
    def reads(self) -> frozenset[str]:
        return self.names.reads_now | self.names.reads_later

    @cached_property
    def is_stub(self) -> bool:
        """Whether it is a function with nothing but a docstring or a placeholder in it."""
        if not self.is_function:
            return False
        lines = [without_literals(line) for _, line, _ in islice(logical_lines(self.text), 5)]
        header, *body = [line for line in lines if not line.startswith("@")] or [""]
        body.append(header.rpartition(":")[2])
        return len(lines) < 5 and all(map(_PLACEHOLDER.fullmatch, body))

    @cached_property
    def names(self) -> Names:
        return _find_names(self.text)


def by_word(statements: Iterable[Statement]) -> dict[str, list[Statement]]:
    """The statements in which each word occurs: those that may read it, found without compiling."""
    index = defaultdict(list)
    for statement in statements:
        for word in statement.words:
            index[word].append(statement)
    return index


@lru_cache(maxsize=32)  # a model that is stuck repeats a few statements many times
def _find_names(text: str) -> Names:
    try:
        module = symtable.symtable(text, "<answer>", "exec")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        # It still counts for the names that it was meant to bind, and the judge rejects it.
        words = frozenset(_WORD.findall(without_literals(text)))
        is_import = text.startswith(("import ", "from "))
        binds = words if is_import else frozenset(_ASSIGNED.findall(text))
        return Names(binds, frozenset(), words - binds, is_valid=False)
    symbols = module.get_symbols()
    binds = frozenset(s.get_name() for s in symbols if s.is_assigned() or s.is_imported())
    reads = frozenset(s.get_name() for s in symbols if s.is_referenced())
    # To the symbol table, `total += 1` does not read `total`.
    return Names(binds, reads | binds.intersection(_UPDATED.findall(text)), _inner_globals(module))


def _inner_globals(module: symtable.SymbolTable) -> frozenset[str]:
    names: set[str] = set()
    scopes = module.get_children()
    while scopes:
        scope = scopes.pop()
        children = scope.get_children()
        if isinstance(scope, symtable.Function):
            names.update(scope.get_globals())
        else:
            names |= set(scope.get_identifiers()) - {method.get_name() for method in children}
        scopes += children
    return frozenset(names)
