"""From a row's cells to its tests. Which kind they are follows from what the row holds."""

import ast
import re
from dataclasses import replace
from typing import Any

from evalharness.benchmark.card import TestColumns
from evalharness.benchmark.cells import RowProblem, cell, parsed, unpacked
from evalharness.benchmark.contests import CONTEST_PREAMBLE, UnwrappedCalls
from evalharness.benchmark.io_tests import (
    Pairs,
    as_lists,
    call_values,
    functional_code,
    is_pairs,
    read_pairs,
    stream_texts,
    with_tolerance,
)
from evalharness.benchmark.records import (
    FUNCTION,
    PYTHON,
    SCRIPT,
    AppendedTests,
    Calls,
    Streams,
    Task,
    Tests,
    format_for,
)
from evalharness.benchmark.rows import Row
from evalharness.benchmark.test_code import assertions
from evalharness.support.quiet import huge_integers

FUTURE = re.compile(r"^from __future__ .*\n", re.MULTILINE)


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
        entry_point=entry_point,
        preamble=preamble,
        answer_format=format_for(entry_point),
        needed_names=[*task.needed_names, *tests.required_names],
    )


def _in_other_language(task: Task, suite: str, tests: Tests) -> Task:
    if isinstance(tests, Calls):
        raise RowProblem(f"its tests call a function, and cannot be answered in {task.language}")
    return replace(
        task,
        suites={**task.suites, suite: tests},
        answer_format=FUNCTION if tests.sources else SCRIPT,
        needed_names=sorted({*task.needed_names, *re.findall(r"\w+", " ".join(tests.sources))}),
    )


def _helpers_in(prompt: str) -> str:
    """With no reference, the tests can still use what the prompt defines."""
    try:
        compile(prompt, "", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return ""
    return prompt


def _make_tests(columns: TestColumns, key: str, row: Row, task: Task) -> tuple[Tests, str] | None:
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
        raise RowProblem(f"{key}: standard input needs outputs, and calls an entry point")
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
            raise RowProblem("code: it must be text, or a list of texts")
        texts = [code]
    return [text.lstrip("\ufeff").replace("\r\n", "\n") for text in texts if text.strip()]
