"""From a row's cells to its tests, in each shape that contest and RL data gives them."""

import ast
import builtins
import json
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from evalharness.answers.formats import Function, Script
from evalharness.benchmarks.card import TestColumns
from evalharness.benchmarks.rows import Row, RowProblem, cell, parsed, unpacked
from evalharness.core.task import PYTHON, SOLUTION, AnswerFormat, Suite, Task
from evalharness.languages.python.confined.contest import CONTEST_PREAMBLE
from evalharness.suites.appended import AppendedTests
from evalharness.suites.calls import Calls, UnwrappedCalls
from evalharness.suites.stdin import AnyOf, Streams
from evalharness.suites.test_code import Assertions
from evalharness.support.errors import UNREADABLE
from evalharness.support.quiet import huge_integers

SAME_VALUE = """
def check(args, actual, expected):
    return (list(actual) if isinstance(actual, tuple) else actual) == expected
"""
SAME_NUMBERS = """
from decimal import Decimal

def check(args, actual, expected):
    ours, theirs = actual.strip().split("\\n"), expected.strip().split("\\n")
    return len(ours) == len(theirs) and all(
        a.strip() == e.strip() or [*map(Decimal, a.split())] == [*map(Decimal, e.split())]
        for a, e in zip(ours, theirs)
    )
"""
# JSON has no tuples and only text keys. A tolerance is for floats alone.
CLOSE_VALUE = """
own_check = globals().get("check")

def same(actual, expected):
    if isinstance(expected, float) and type(actual) in (int, float):
        return actual == expected or abs(actual - expected) - 1e-7 * abs(expected) <= {atol!r}
    kinds = (list, tuple) if {from_json} else type(expected)
    if isinstance(expected, (list, tuple)) and isinstance(actual, kinds):
        return len(actual) == len(expected) and all(map(same, actual, expected))
    if isinstance(expected, dict) and isinstance(actual, dict) and len(actual) == len(expected):
        if {from_json}:
            actual, expected = ({{str(k): v for k, v in d.items()}} for d in (actual, expected))
        return all(key in actual and same(actual[key], expected[key]) for key in expected)
    return actual == expected

def check(args, actual, expected):
    ruling = own_check(args, actual, expected) if own_check else None
    return same(actual, expected) if ruling is None else ruling
"""
FLOAT_ATOL = 1e-6
NAMED_ARGUMENT = re.compile(r"[A-Za-z_]\w* = ")  # LeetCodeDataset's are for people to read
FUTURE = re.compile(r"^from __future__ .*\n", re.MULTILINE)


class Pairs(NamedTuple):
    inputs: Any
    outputs: Any
    function: str = ""
    lists_accepted: bool = False
    """Whether a list among the outputs holds the accepted texts, and not the lines of one."""


def with_tolerance(checker: str | None, tolerance: float, from_json: bool) -> str:
    """A checker that decides wherever that one does not, in place of any earlier tolerance."""
    own = (checker or "").partition(CLOSE_VALUE[:30])[0]
    return own + CLOSE_VALUE.format(atol=tolerance or FLOAT_ATOL, from_json=from_json)


def is_pairs(value: Any) -> bool:
    is_list = isinstance(value, list) and value and all(isinstance(t, Mapping) for t in value)
    return bool(is_list) or isinstance(value, Mapping)


def functional_code(value: Any) -> Any:
    """DeepCoder's wrapping of test code."""
    return value.get("functional") if isinstance(value, Mapping) else None


def read_pairs(cell: Any, key: str) -> Pairs:
    if not is_pairs(value := unpacked(cell)):
        if value == []:
            return Pairs([], [])
        raise RowProblem(f"{key}: this is not a JSON object, or a list of such")
    if isinstance(value, Mapping):
        if value.get("unit_tests"):  # NeMo Gym's
            return read_pairs(value["unit_tests"], key)
        if isinstance(value.get("input"), str):  # a single test
            return read_pairs([value], key)
        # Arrow turns a list of objects into an object of lists.
        is_turned = "inputs" not in value and isinstance(value.get("input"), list)
        sides = ("input", "output") if is_turned else ("inputs", "outputs")
        return Pairs(value.get(sides[0]), value.get(sides[1]), _function_in(value), is_turned)
    for test in value:
        if "input" not in test or "output" not in test:
            raise RowProblem(f"{key}: each test needs an input and an output, not {[*test][:5]}")
    inputs, outputs = ([test[side] for test in value] for side in ("input", "output"))
    return Pairs(inputs, outputs, _function_in(value[0]), lists_accepted=True)


def _function_in(tests: Mapping[str, Any]) -> str:
    metadata = unpacked(tests.get("metadata"))
    named = metadata.get("func_name") if isinstance(metadata, Mapping) else None
    return str(tests.get("fn_name") or named or "").strip()


def call_values(inputs: Sequence[Any], outputs: Any) -> tuple[Sequence[Any], Any]:
    """verl and LiveCodeBench write one argument to a line, and the output, as JSON text."""
    if not all(isinstance(args, str) for args in inputs):
        return inputs, outputs
    if all(NAMED_ARGUMENT.match(text) for text in inputs):
        raise RowProblem(f"its inputs, such as {inputs[0][:40]!r}, are not JSON: use its test code")
    arguments = [[_value(line) for line in text.split("\n") if line.strip()] for text in inputs]
    return arguments, outputs and [_value(o) if isinstance(o, str) else o for o in outputs]


def _value(text: str) -> Any:
    for read in (json.loads, ast.literal_eval):
        with suppress(*UNREADABLE):
            return read(text.strip())
    return text.rstrip("\r")


def stream_texts(pairs: Pairs, key: str) -> tuple[list[str], list[str]]:
    inputs = [_text(each, key).replace("\r\n", "\n") for each in pairs.inputs]
    read = _accepted if pairs.lists_accepted else _text
    return inputs, [read(each, key) for each in pairs.outputs]


def _accepted(value: Any, key: str) -> str:
    if not isinstance(value, list):
        return _text(value, key)
    if not value:
        raise RowProblem(f"{key}: a test accepts no output")
    first, *others = (_text(each, key) for each in value)
    if others:
        first = AnyOf(first)
        first.others = others
    return first


def _text(value: Any, key: str) -> str:
    if isinstance(value, list):  # some rows of APPS give the lines
        return "".join(f"{line}\n" for line in value)
    if isinstance(value, dict) or value is None:
        raise RowProblem(f"{key}: standard input and output must be text")
    return str(value)


def as_lists(pairs: Pairs, key: str) -> Pairs:
    inputs = parsed(pairs.inputs, f"{key}.inputs", list) if pairs.inputs else []
    outputs = parsed(pairs.outputs, f"{key}.outputs", list) if pairs.outputs else None
    if inputs and outputs is not None and len(outputs) != len(inputs):
        raise RowProblem(f"{key}: it has {len(inputs)} inputs and {len(outputs)} outputs")
    return pairs._replace(inputs=inputs, outputs=outputs)


def with_tests(task: Task, suite: str, columns: TestColumns, key: str, row: Row) -> Task:
    """The task as it is, if the row has no such tests."""
    task = replace(task, entry_point=task.entry_point.replace("().", "."))
    with huge_integers():
        made = _make_tests(columns, key, row, task)
    if not made:
        return task
    tests, entry_point = made
    if task.language != PYTHON:
        return _in_other_language(task, suite, tests)
    preamble = task.preamble
    if (tests.sources and not task.reference) or (
        entry_point.startswith("Solution.") and task.prompt not in task.reference
    ):
        preamble = preamble or _helpers_in(task.prompt)
    is_contest = isinstance(tests, Streams) or entry_point.partition(".")[0] == "Solution"
    if is_contest and CONTEST_PREAMBLE not in preamble:
        futures = "".join(FUTURE.findall(preamble))  # they must come first
        preamble = futures + CONTEST_PREAMBLE + FUTURE.sub("", preamble)
    return replace(
        task,
        suites={**task.suites, suite: tests},
        entry_point=entry_point if task.answer_format.is_source else "",
        preamble=preamble,
        answer_format=_format(task, is_function=entry_point.isidentifier()),
        needed_names=[*task.needed_names, *tests.required_names],
    )


def _in_other_language(task: Task, suite: str, tests: Suite) -> Task:
    if isinstance(tests, Calls):
        raise RowProblem(f"its tests call a function, and cannot be answered in {task.language}")
    return replace(
        task,
        suites={**task.suites, suite: tests},
        answer_format=_format(task, is_function=bool(tests.sources)),
        needed_names=sorted({*task.needed_names, *re.findall(r"\w+", " ".join(tests.sources))}),
    )


def _format(task: Task, is_function: bool) -> AnswerFormat:
    """The tests show whether code is a function. A method's class is whole, as a script is."""
    if type(task.answer_format) not in (Function, Script):
        return task.answer_format
    return Function() if is_function else Script()


def _helpers_in(prompt: str) -> str:
    """With no reference, the tests can still use what the prompt defines."""
    try:
        compile(prompt, "", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return ""
    return prompt


def _make_tests(columns: TestColumns, key: str, row: Row, task: Task) -> tuple[Suite, str] | None:
    """Gives the entry point too, since the tests may be what names it."""

    def read(name: str) -> Any:
        column = getattr(columns, name)
        return cell(row, column, f"{key}.{name}") if column else None

    code, packed = read("code"), unpacked(read("io"))
    if is_pairs(held := unpacked(code)):
        code, packed = None, held
    if texts := _texts(code or functional_code(packed) or ""):
        if task.language != PYTHON:
            setup = "".join(f"{text}\n" for text in _texts(read("setup") or ""))
            return AppendedTests([setup + text for text in texts]), task.entry_point
        same = columns.same_process
        shares = same if isinstance(same, bool) else task.task_id in same
        tests = assertions(texts, "\n".join(_texts(read("setup") or "")), task, shares)
        return tests, task.entry_point or next(
            iter([*tests.more_names] if tests.imports_solution else tests.names), ""
        )
    if read("literal_inputs"):
        return _calls(columns, literal_inputs(columns, row), None, task), task.entry_point
    pairs = read_pairs(packed, f"{key}.io") if packed else Pairs(read("inputs"), read("outputs"))
    if not (pairs := as_lists(pairs, key)).inputs:
        return None
    if entry_point := f"Solution.{pairs.function}" if pairs.function else task.entry_point:
        inputs, outputs = call_values(pairs.inputs, pairs.outputs)
        return _calls(columns, inputs, outputs, task, bool(packed)), entry_point
    if pairs.outputs is None:
        raise RowProblem(f"{key}: it has inputs, but no outputs and no entry point to call")
    return Streams(*stream_texts(pairs, key), columns.tolerance, _checker(columns)), ""


def literal_inputs(columns: TestColumns, row: Row) -> list[Any]:
    texts = parsed(cell(row, columns.literal_inputs, "literal_inputs"), "literal_inputs", list)
    try:
        return [list(ast.literal_eval(text)) for text in texts]
    except (MemoryError, RecursionError, SyntaxError, TypeError, ValueError) as error:
        raise RowProblem(
            "literal_inputs: each must be a list of arguments, as Python writes it"
        ) from error


def _calls(
    columns: TestColumns, inputs: Any, outputs: Any, task: Task, may_be_wrapped: bool = False
) -> Calls:
    if not all(isinstance(args, list) for args in inputs):
        raise RowProblem("inputs: each test must be a list of arguments")
    if outputs is None and not (task.reference and task.entry_point):
        raise RowProblem("calls need outputs, or task.reference and task.entry_point")
    checker, kind = _checker(columns), Calls
    if outputs is not None or columns.tolerance:
        checker = with_tolerance(checker, columns.tolerance, outputs is not None)
    if outputs and may_be_wrapped and all(isinstance(o, list) and len(o) == 1 for o in outputs):
        outputs, kind = [output for [output] in outputs], UnwrappedCalls
    return kind(inputs, columns.tolerance, checker, outputs=outputs)


def _checker(columns: TestColumns) -> str | None:
    try:
        compile(columns.checker, "checker", "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        raise RowProblem(f"checker: {error}") from error
    if columns.checker and "def check(" not in columns.checker:
        raise RowProblem("checker: it must define check(args, actual, expected)")
    return columns.checker or None


def _texts(code: Any) -> list[str]:
    texts = unpacked(code)
    if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
        if not isinstance(code, str):
            raise RowProblem(
                "tests must be code, a list of such, or an object of inputs and outputs"
            )
        texts = [code]
    return [text.lstrip("\ufeff").replace("\r\n", "\n") for text in texts if text.strip()]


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
        raise RowProblem(
            f"its tests call nothing of the program's: import {SOLUTION}, or name its entry point"
        )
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
