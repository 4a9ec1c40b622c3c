"""Finding a function, and what it needs, with tree-sitter. See docs/reference/answers.md."""

import importlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import tree_sitter
from tree_sitter import Node

from evalharness.core.task import Task
from evalharness.languages.language import Language

MOST_BLOCKS = 50
WORD = re.compile(r"[^\W\d]\w*")
NAMES = {"identifier", "type_identifier", "field_identifier", "word", "variable_name", "name"}
IMPORTS = re.compile(r"import|include|using|use_decl|extern_crate|package|inner_attribute")
STATEMENTS = re.compile(r"_statement$|^(?:command|pipeline|list|ERROR)$")
# Go's initializer, a specialized template, and a global that is there to run a lambda.
USED_UNNAMED = re.compile(r"func init\(|template *<>|[^{(=]*= *\[&?\][\s\S]*\} *\(\);$")
WHOLE_FILE = re.compile(r"(?:import|package|(?:public )?class) |#include")
THE_TESTS_OWN = {"main", "test", "assert", "candidate"}
PRINTS = frozenset(
    {"console", "echo", "printf", "require", "module", "exports", "assert", "process"}
)


@dataclass(frozen=True, eq=False)
class Item:
    """A top-level declaration or statement."""

    text: str
    kind: str
    names: frozenset[str]
    words: frozenset[str]
    is_member: bool = False
    """Whether it belongs inside the class that holds the task's function."""

    @property
    def is_import(self) -> bool:
        return bool(IMPORTS.search(self.kind))


class ParsedLanguage(Language):
    has_parser = True
    grammar: str
    """The function that gives it, as `module:name`."""
    depth = 1
    """How many braces are open in the body of a task's function."""
    block_end = "}"
    prints = PRINTS
    """The words that mark a statement as a part of a demo."""
    exit_call = ""
    """A pattern for the functions that end a program."""

    @cached_property
    def parser(self) -> tree_sitter.Parser:
        module, _, name = self.grammar.partition(":")
        grammar = getattr(importlib.import_module(module), name or "language")()
        return tree_sitter.Parser(tree_sitter.Language(grammar))

    def parse(self, source: str) -> Node:
        return self.parser.parse(source.encode(errors="replace")).root_node

    def syntax_problem(self, source: str) -> str | None:
        if not (node := self.parse(source)).has_error:
            return None
        while not node.is_error and (inner := [c for c in node.children if c.has_error]):
            node = inner[0]
        return f"line {node.start_point[0] + 1}: invalid syntax"

    def end_of_function(self, source: str, start: int) -> int | None:
        ends = (brace.end() for brace in re.compile("}").finditer(source, start))
        return next((end for end in ends if not self.parse(source[:end]).has_error), None)

    def find_nodes(self, source: str, wanted: Callable[[Node], object]) -> Iterator[Node]:
        pending = [self.parse(source)]
        while pending:
            if wanted(node := pending.pop()):
                yield node
            pending += reversed(node.children)

    def with_exits_marked(self, tests: str, wrapper: str) -> str:
        """The tests' own exits pass their status through that function, which prints the marker."""
        calls = self.find_nodes(tests, lambda node: node.child_by_field_name("arguments"))
        edits = []
        for call in calls:
            arguments: Any = call.child_by_field_name("arguments")
            callee = (call.text or b"")[: arguments.start_byte - call.start_byte]
            if len(callee) < 50 and re.fullmatch(self.exit_call, callee.decode("latin-1").strip()):
                edits += [(arguments.start_byte, f"({wrapper}"), (arguments.end_byte, ")")]
        return inserted(tests, edits)

    def closed(self, source: str) -> str:
        if self.block_end != "}":
            whole = f"{source}\n{self.block_end}\n"
            lacks_it = self.parse(source).has_error and not self.parse(whole).has_error
            return whole if lacks_it else source
        braces = [node.type for node in _leaves(self.parse(source)) if not node.is_missing]
        still_open = braces.count("{") + braces.count("${") - braces.count("}")
        if not 0 < still_open <= self.depth:
            return source
        whole = source + "\n}" * still_open + "\n"
        # A grammar may trip over valid code, Bash's above all. Then the margin decides.
        is_closed = "\n}" in re.split(r"(?m)^\S.*\{$", source)[-1]
        return source if is_closed and self.parse(whole).has_error else whole

    def items(self, source: str, task: Task) -> list[Item]:
        return [*items_in(self.parse(source))]

    def join(self, items: Sequence[Item], task: Task) -> str:
        return "".join(f"{item.text}\n" for item in items)

    def find_function(self, reply: str, task: Task, is_cut_off: bool) -> str:
        if task.prompt.strip() and reply.lstrip().startswith(task.prompt.strip()):
            blocks = [self._up_to_balance(reply.partition("\n```")[0], task)]
        else:
            blocks = self.code_blocks(reply)[-MOST_BLOCKS:]
        wanted = {task.entry_point} if task.entry_point else {*task.needed_names} - {"main"}
        read = [self.items(self.closed(block), task) for block in blocks]
        final = max((n for n, items in enumerate(read) if _defines(items, wanted)), default=None)
        opens_body = task.prompt.rstrip().endswith("{" if self.block_end == "}" else ")")
        if final is None and blocks and opens_body:
            for block in reversed(blocks):  # a bare body
                if re.search(r"\breturn\b", block) or len(blocks) == 1:
                    is_whole = task.entry_point in block or WHOLE_FILE.match(block)
                    if is_whole and block.lstrip() == block:
                        break  # its function is misnamed, or so broken that the parser lost it
                    return self.closed(task.prompt + block)
        if final is None:  # it goes to the compiler as it is, to fail for its own reason
            named = [block for block in blocks if task.entry_point in block]
            return "" if is_cut_off else (named or blocks or [""])[-1]
        given = self.items(self.closed(task.prompt), task)
        others = [*reversed(read[:final]), *read[final + 1 :]]
        return self.join(_select(given, read[final], others, wanted, self.prints, task), task)

    def _up_to_balance(self, source: str, task: Task) -> str:
        """A completion runs on until a limit cuts it, so a broken end after the function goes."""
        depth, start = 0, len(task.prompt.strip().encode(errors="replace"))
        root, ends = self.parse(source), []
        for leaf in _leaves(root) if root.has_error else ():
            depth += 0 if leaf.is_missing else {"{": 1, "${": 1, "}": -1}.get(leaf.type, 0)
            if leaf.type == "}" and not leaf.is_missing and leaf.end_byte > start:
                ends += [leaf.end_byte] * (0 <= depth < self.depth)
        return source.encode(errors="replace")[: ends[-1]].decode() if ends else source


def inserted(source: str, edits: Iterable[tuple[int, str]]) -> str:
    """With each text put in at its place, which is counted in bytes."""
    data = bytearray(source.encode(errors="replace"))
    for place, text in sorted(edits, key=lambda edit: edit[0])[::-1]:
        data[place:place] = text.encode()
    return data.decode()


def is_named(node: Node, name: str) -> bool:
    return name in _declared(node)


def in_halves(marker: str, between: str) -> str:
    """As two literals, so that a program which prints its own source does not print the marker."""
    return f'"{marker[:8]}"{between}"{marker[8:]}"'


def text_of(node: Node | None) -> str:
    return ((node and node.text) or b"").decode(errors="replace")


def items_in(parent: Node, is_member: bool = False) -> Iterator[Item]:
    return (item for _, item in items_of(parent, is_member))


def items_of(parent: Node, is_member: bool = False) -> Iterator[tuple[Node, Item]]:
    attributes = ""
    for node in parent.children:
        text = text_of(node)
        if node.type == "attribute_item":
            attributes += text + "\n"
        elif node.is_named and "comment" not in node.type:
            if node.type == "export_statement" and (inner := node.named_children):
                node, text = inner[-1], text_of(inner[-1])
            if (after := node.next_sibling) and after.type == ";":
                text += ";"
            leaves = (leaf for leaf in _leaves(node) if "comment" not in leaf.type)
            words = WORD.findall(b" ".join(leaf.text or b"" for leaf in leaves).decode("latin-1"))
            names = frozenset() if IMPORTS.search(node.type) else frozenset(_declared(node))
            if USED_UNNAMED.match(text):
                names = frozenset()
            if "test" in attributes:
                names = frozenset(["#[test]"])
            text = attributes + text.rstrip()
            yield node, Item(text, node.type, names, frozenset(words), is_member)
            attributes = ""


def _declared(node: Node, depth: int = 0) -> Iterator[str]:
    """Nothing for what is used without being named, such as an operator or an `impl` block."""
    if node.type in NAMES and depth:
        yield text_of(node)
    elif (
        STATEMENTS.search(node.type)
        or node.child_by_field_name("receiver")
        or depth > 9
        or "enum_specifier" in node.type
        or node.type.startswith(("preproc", "namespace"))
    ):
        return
    elif parts := node.children_by_field_name("name") or node.children_by_field_name("declarator"):
        for part in parts:
            yield from _declared(part, depth + 1)
    elif re.search(r"declara|_spec$|_spec_list$|_pattern$", node.type):
        for part in node.named_children:
            if "template_parameter" not in part.type:
                yield from _declared(part, depth + 1)


def _leaves(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        if children := (node := pending.pop()).children:
            pending += reversed(children)
        else:
            yield node


def _defines(items: Sequence[Item], names: set[str]) -> bool:
    return any(item.names & names and re.search(r"\{|=>|^def |\bend$", item.text) for item in items)


def _select(
    given: Sequence[Item],
    own: Sequence[Item],
    others: Sequence[Sequence[Item]],
    wanted: set[str],
    prints: frozenset[str],
    task: Task,
) -> list[Item]:
    """What the function reaches, from its own block first, then the others, then the prompt."""
    # A demo's `result = f(...)` may share its name with a local variable of the function.
    demo = re.compile(rf"[^({{=]*=\s*(?:\$\()?(?:{'|'.join(map(re.escape, wanted))})[( ]")
    own, *others = ([i for i in items if not demo.match(i.text)] for items in (own, *others))
    sources = [own, *others, given]
    kept = {item for item in own if item.is_import} | {item for item in given if item.is_import}
    defined = {name for item in own for name in item.names}
    settled: set[str] = set()
    used = {*task.needed_names} - THE_TESTS_OWN
    pending = [*wanted, *(n for item in given for n in item.names if n in used)]
    pending += [name for name in used & defined if name[0].isupper() and name[:4] != "Test"]
    unnamed = [item for item in own if not (item.names or item.is_import)]
    while pending or unnamed:
        while pending:
            if (name := pending.pop()) not in settled and name != "main":
                settled.add(name)
                items = next((s for s in sources if any(name in i.names for i in s)), ())
                found = [item for item in items if name in item.names]
                kept.update(found)
                kept.update(item for item in items if item.is_import)
                pending += [word for item in found for word in item.words]
        statements = [item for item in unnamed if STATEMENTS.search(item.kind)]
        found = [item for item in unnamed if item not in statements]
        # Once all else is known: the statements that only prepare what is kept.
        found = found or [
            item
            for item in statements
            if item.words.isdisjoint(wanted | prints | defined - settled)
            and (item.kind != "ERROR" or item.words & defined)
        ]
        unnamed = statements if len(statements) < len(unnamed) else []
        kept.update(found)
        pending = [word for item in found for word in item.words]
    ordered = [item for items in (given, *reversed(others), own) for item in items if item in kept]
    imports = {"".join(item.text.split()): item for item in ordered if item.is_import}
    if any(item.kind == "use_declaration" for item in own):  # Rust refuses a name imported twice
        taken = {word for item in own if item.is_import for word in _last_words(item)}
        imports = {k: i for k, i in imports.items() if i in own or not _last_words(i) & taken}
        imports |= {"".join(item.text.split()): item for item in own if item.is_import}
    return [*imports.values(), *(item for item in ordered if not item.is_import)]


def _last_words(item: Item) -> set[str]:
    return set(re.findall(r"(\w+) *[,;}]", item.text)) - {"self"}
