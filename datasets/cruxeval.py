"""CRUXEval, by Meta (MIT licence): predict a short function's output, or an input that gives it.

An answer is an expression. The questions' wording is ours, so compare scores with care.
"""

import ast
import re
from collections.abc import Callable
from functools import partial

from evalharness.benchmark.card_tasks import digest_of
from evalharness.benchmark.loading import refuse_variant
from evalharness.benchmark.records import BASE, EXPRESSION, Assertions, Benchmark, Task
from evalharness.benchmark.rows import Row, file_rows, hub_rows, users_file

FILE, HUB = "cruxeval.jsonl", "cruxeval-org/cruxeval"
QUESTION = """\
{request} Give the completed assertion between [ANSWER] and [/ANSWER].

[PYTHON]
def f(s):
    return s + "a"
assert {example}
[/PYTHON]
[ANSWER]
assert f("x9") == "x9a"
[/ANSWER]

[PYTHON]
{code}
assert {claim}
[/PYTHON]
[ANSWER]
"""
ASK_OUTPUT = "Replace ?? by the literal value that the call returns."
ASK_INPUT = "Replace ?? by any arguments for which the assertion holds."

# The function is not in the answer's process, so calling it for the output fails.
OUTPUT_WRAPPER = """
def predicted():
    return eval(ANSWER.strip(), {})
"""
# The answer gives only the arguments, and the function runs where the answer cannot reach it.
# They cross one by one, so that a lambda among them can be called.
INPUT_WRAPPER = """
import ast

call = ast.parse(ANSWER.strip(), mode="eval").body
if not (isinstance(call, ast.Call) and getattr(call.func, "id", "") == "f"):
    raise ValueError("the answer is not a call of f")
call.func.id = "collect"
scope = {{"collect": lambda *args, **kwargs: {{**dict(enumerate(args)), **kwargs}}}}
exec({code!r}, scope)
arguments = eval(compile(ast.Expression(call), "<answer>", "eval"), scope)

def predicted(key=None):
    return list(arguments) if key is None else arguments[key]
"""
CALL_WITH_PREDICTED = """
def call_with_predicted():
    given = {key: predicted(key) for key in predicted()}
    args = [given.pop(key) for key in list(given) if isinstance(key, int)]
    return f(*args, **given)
"""


def find_side(side: int, reply: str) -> str:
    """One side of the reply's last assertion, or else the reply itself."""
    text = reply.rpartition("[ANSWER]")[2].partition("[/ANSWER]")[0]
    text = re.sub(r"```\w*", "", text).strip()
    text = text[max(0, text.rfind("assert f(")) :].removeprefix("assert ")
    for candidate in (text, text.partition("\n")[0]):
        try:
            node = ast.parse(candidate.strip(), mode="eval").body
        except (MemoryError, RecursionError, SyntaxError, ValueError):
            continue
        if isinstance(node, ast.Compare) and candidate.startswith("f("):
            node = [node.left, node.comparators[-1]][side]
        return ast.get_source_segment(candidate.strip(), node) or candidate
    return text


def input_task(row: Row) -> Task:
    code, claim = row["code"], f"f(??) == {row['output']}"
    test = f"assert {row['output']} == call_with_predicted()"
    return Task(
        row["id"],
        prompt="",
        entry_point="",
        reference=f"f({row['input']})",
        suites={BASE: Assertions([test], ["predicted"], f"{code}\n{CALL_WITH_PREDICTED}")},
        question=QUESTION.format(
            request=ASK_INPUT, example='f(??) == "x9a"', code=code, claim=claim
        ),
        wrapper=INPUT_WRAPPER.format(code=code),
        answer_format=EXPRESSION,
        find_answer=partial(find_side, 0),
    )


def output_task(row: Row) -> Task:
    code, claim = row["code"], f"f({row['input']}) == ??"
    return Task(
        row["id"],
        prompt="",
        entry_point="",
        reference=row["output"],
        suites={BASE: Assertions([f"assert {row['output']} == predicted()"], ["predicted"])},
        question=QUESTION.format(
            request=ASK_OUTPUT, example='f("x9") == ??', code=code, claim=claim
        ),
        wrapper=OUTPUT_WRAPPER,
        answer_format=EXPRESSION,
        find_answer=partial(find_side, 1),
    )


def load(name: str, make_task: Callable[[Row], Task], variant: str | None = None) -> Benchmark:
    refuse_variant(name, variant)
    own = users_file(FILE)
    rows = file_rows(own) if own else hub_rows(HUB, FILE, split="test")
    tasks = {row["id"]: make_task(row) for row in rows}
    return Benchmark(name, digest_of(tasks), tasks, ("[/ANSWER]",))


load_input = partial(load, "cruxeval-input", input_task)
load_output = partial(load, "cruxeval-output", output_task)
