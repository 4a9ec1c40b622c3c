"""Tests that are inputs and outputs, in each shape that contest and RL data gives them."""

import ast
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from evalharness.benchmark.cells import UNREADABLE, RowProblem, parsed, unpacked
from evalharness.benchmark.contests import AnyOf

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
        # Arrow turns a list of objects into an object of lists.
        is_turned = "inputs" not in value and isinstance(value.get("input"), list)
        sides = ("input", "output") if is_turned else ("inputs", "outputs")
        return Pairs(value.get(sides[0]), value.get(sides[1]), _function_in(value), is_turned)
    if any("input" not in test or "output" not in test for test in value):
        raise RowProblem(f"{key}: each test needs an input and an output")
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
