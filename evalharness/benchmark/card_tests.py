"""From a row's cells to its tests. Which kind they are follows from what the row holds."""

import ast
from dataclasses import replace
from typing import Any

from evalharness.benchmark.card import TestColumns
from evalharness.benchmark.cells import RowProblem, cell, parsed, unpacked
from evalharness.benchmark.records import Calls, Streams, Task, Tests, format_for
from evalharness.benchmark.rows import Row
from evalharness.benchmark.test_code import assertions

# JSON has no tuples and only text keys. With `wrapped`, an output may also sit in a list of one,
# as in APPS and TACO.
AS_JSON = """
def as_json(value):
    if isinstance(value, dict):
        return {{str(key): as_json(item) for key, item in value.items()}}
    return [as_json(item) for item in value] if isinstance(value, (list, tuple)) else value

def check(args, actual, expected):
    return as_json(actual) == expected or ({wrapped} and [as_json(actual)] == expected) or None
"""


def with_tests(task: Task, suite: str, columns: TestColumns, key: str, row: Row) -> Task:
    """The task as it is, if the row has no such tests."""
    if not (made := make_tests(columns, key, row, task)):
        return task
    tests, entry_point = made
    preamble = task.preamble
    if tests.sources and not task.reference:
        preamble = preamble or _helpers_in(task.prompt)
    return replace(
        task,
        suites={**task.suites, suite: tests},
        entry_point=entry_point,
        preamble=preamble,
        answer_format=format_for(entry_point),
        needed_names=[*task.needed_names, *tests.required_names],
    )


def _helpers_in(prompt: str) -> str:
    """With no reference, the tests can still use what the prompt defines."""
    try:
        compile(prompt, "", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return ""
    return prompt


def make_tests(columns: TestColumns, key: str, row: Row, task: Task) -> tuple[Tests, str] | None:
    """Gives the entry point too, since the tests may be what names it."""

    def read(name: str) -> Any:
        column = getattr(columns, name)
        return cell(row, column, f"{key}.{name}") if column else None

    if (code := read("code")) and (texts := _texts(code)):
        same = columns.same_process
        shares = same if isinstance(same, bool) else task.task_id in same
        tests = assertions(texts, "\n".join(_texts(read("setup") or "")), task, shares)
        return tests, task.entry_point or next(
            iter([*tests.more_names] if tests.imports_solution else tests.names), ""
        )
    if read("literal_inputs"):
        return _calls(columns, literal_inputs(columns, row), None, task), task.entry_point
    entry_point, wrapped = task.entry_point, False
    if packed := read("io"):
        packed = parsed(packed, f"{key}.io", dict)
        inputs, outputs, wrapped = packed.get("inputs"), packed.get("outputs"), True
        if name := str(packed.get("fn_name") or "").strip():
            entry_point = (
                f"Solution.{name}" if "class Solution" in task.prompt + task.question else name
            )
    else:
        inputs, outputs = read("inputs"), read("outputs")
    if not inputs:
        return None
    inputs = parsed(inputs, f"{key}.inputs", list)
    outputs = parsed(outputs, f"{key}.outputs", list) if outputs else None
    if not inputs:
        return None
    if outputs is not None and len(outputs) != len(inputs):
        raise RowProblem(f"{key}: it has {len(inputs)} inputs and {len(outputs)} outputs")
    if entry_point:
        return _calls(columns, inputs, outputs, task, wrapped), entry_point
    if outputs is None:
        raise RowProblem(f"{key}: standard input needs outputs, and calls an entry point")
    given, wanted = ([_stream(text, key) for text in side] for side in (inputs, outputs))
    return Streams(given, wanted, columns.tolerance, _checker(columns)), ""


def literal_inputs(columns: TestColumns, row: Row) -> list[Any]:
    texts = parsed(cell(row, columns.literal_inputs, "literal_inputs"), "literal_inputs", list)
    try:
        return [list(ast.literal_eval(text)) for text in texts]
    except (MemoryError, RecursionError, SyntaxError, TypeError, ValueError) as error:
        raise RowProblem(
            "literal_inputs: each must be a list of arguments, as Python writes it"
        ) from error


def _calls(
    columns: TestColumns, inputs: Any, outputs: Any, task: Task, wrapped: bool = False
) -> Calls:
    if not all(isinstance(args, list) for args in inputs):
        raise RowProblem("inputs: each test must be a list of arguments")
    if outputs is None and not (task.reference and task.entry_point):
        raise RowProblem("calls need outputs, or task.reference and task.entry_point")
    forgiving = None if outputs is None else AS_JSON.format(wrapped=wrapped)
    return Calls(inputs, columns.tolerance, _checker(columns) or forgiving, outputs=outputs)


def _checker(columns: TestColumns) -> str | None:
    try:
        compile(columns.checker, "checker", "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        raise RowProblem(f"checker: {error}") from error
    if columns.checker and "def check(" not in columns.checker:
        raise RowProblem("checker: it must define check(args, actual, expected)")
    return columns.checker or None


def _stream(value: Any, key: str) -> str:
    if isinstance(value, list):  # some rows of APPS give the lines
        return "".join(f"{line}\n" for line in value)
    if isinstance(value, dict) or value is None:
        raise RowProblem(f"{key}: standard input and output must be text")
    return str(value)


def _texts(code: Any) -> list[str]:
    texts = unpacked(code)
    if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
        if not isinstance(code, str):
            raise RowProblem("code: it must be text, or a list of texts")
        texts = [code]
    return [text.lstrip("\ufeff").replace("\r\n", "\n") for text in texts if text.strip()]
