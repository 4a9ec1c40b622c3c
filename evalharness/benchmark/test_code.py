"""From test code to a suite, and to the names that it takes from the program.

Only running the tests shows whether they check anything, and whether they can cross the boundary.
"""

import ast
import builtins
import re
import sys
from collections.abc import Sequence
from typing import Any

from evalharness.benchmark.cells import RowProblem
from evalharness.benchmark.records import SOLUTION, Assertions, Task

FROM_IMPORT = re.compile(r"^from +[\w.]+ +import +(.*)", re.MULTILINE)
LEAVES = (ast.Constant, ast.expr_context, ast.cmpop, ast.operator, ast.unaryop)
DEFINITIONS = (
    ast.alias,
    ast.arg,
    ast.AsyncFunctionDef,
    ast.ClassDef,
    ast.ExceptHandler,
    ast.FunctionDef,
)
BUILTINS = {*dir(builtins), "__file__", "exit", "quit"}


def assertions(tests: Sequence[str], setup: str, task: Task, same_process: bool) -> Assertions:
    try:
        nodes = [node for text in (setup, *tests) for node in _nodes(ast.parse(text))]
    except (MemoryError, RecursionError, SyntaxError, ValueError) as error:
        raise RowProblem(f"its test code is not Python ({error})") from error
    names = [node for node in nodes if type(node) is ast.Name]
    bound = {node.id for node in names if type(node.ctx) is not ast.Load}
    bound |= {_defined_by(node) for node in nodes if type(node) in DEFINITIONS}
    read = dict.fromkeys(node.id for node in names)
    used = [name for name in read if name not in bound]
    called = {n.func.id for n in nodes if type(n) is ast.Call and type(n.func) is ast.Name}
    modules = [name for name in used if name in sys.stdlib_module_names and name not in called]
    unbound = [
        name
        for name in used
        # A builtin's name counts only if the task's own solution takes it over.
        if name not in modules and (name not in BUILTINS or f"def {name}(" in task.reference)
    ]
    unbound.sort(key=lambda name: f"class {name}" in task.reference)  # functions first
    imported = _imported(nodes)
    if not (task.entry_point or unbound or imported is not None):
        raise RowProblem("its tests call nothing of the program's: name its entry point")
    # In `from datetime import datetime`, the task's own code gives the name another meaning.
    own = " ".join(FROM_IMPORT.findall("\n".join([task.preamble, task.prompt, task.reference])))
    imports = "".join(f"import {name}\n" for name in modules if name not in re.findall(r"\w+", own))
    return Assertions(
        tests,
        [task.entry_point] if task.entry_point else unbound,
        imports + setup,
        same_process,
        more_names=[*(imported or ()), *unbound],
        names_entry_point=bool(task.entry_point),
        imports_solution=imported is not None,
        leaves_check_uncalled="check" in bound and "check" not in read,
    )


def _nodes(tree: ast.Module) -> list[ast.AST]:
    """In `ast.walk`'s order, but faster for leaving out the leaves that name nothing."""
    found: list[ast.AST] = [*tree.body]
    for node in found:
        for field in node._fields if type(node) is not ast.Name else ():
            value = getattr(node, field)
            for child in value if type(value) is list else (value,):
                if isinstance(child, ast.AST) and not isinstance(child, LEAVES):
                    found.append(child)
    return found


def _imported(nodes: Sequence[ast.AST]) -> list[str] | None:
    """What the tests take from the module `solution`, or None if they do not import it."""
    parts = [n for n in nodes if isinstance(n, ast.ImportFrom) and n.module == SOLUTION]
    wholes = {
        alias.asname or alias.name
        for node in nodes
        if isinstance(node, ast.Import)
        for alias in node.names
        if alias.name == SOLUTION
    }
    if not (parts or wholes):
        return None
    names = [alias.name for node in parts for alias in node.names if alias.name != "*"]
    attributes = (node for node in nodes if isinstance(node, ast.Attribute))
    return names + [node.attr for node in attributes if getattr(node.value, "id", "") in wholes]


def _defined_by(node: Any) -> str:
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    return node.arg if isinstance(node, ast.arg) else node.name or ""
