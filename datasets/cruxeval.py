"""CRUXEval, by Meta (MIT licence): predict a short function's output, or an input that gives it.

An answer is an expression. The prompts are its own, without a chain of thought.
"""

import ast
import re
from collections.abc import Callable
from functools import partial

from evalharness.benchmark.card_tasks import digest_of
from evalharness.benchmark.loading import refuse_variant
from evalharness.benchmark.protocol import Protocol
from evalharness.benchmark.records import BASE, EXPRESSION, Assertions, Benchmark, Task
from evalharness.benchmark.rows import Row, file_rows, hub_rows, users_file

FILE, HUB = "cruxeval.jsonl", "cruxeval-org/cruxeval"
TASKS = 800
PROTOCOL = Protocol(
    system_prompt="You are an expert at Python programming, code execution, test case generation, "
    "and fuzzing.",
    max_new_tokens=100,
    raw=True,
)
ASK_OUTPUT = (
    "You are given a Python function and an assertion containing an input to the function. "
    "Complete the assertion with a literal (no unsimplified expressions, no function calls) "
    "containing the output when executing the provided code on the given input, even if the "
    "function is incorrect or incomplete. Do NOT output any extra information. Provide the full "
    "assertion with the correct output in [ANSWER] and [/ANSWER] tags, following the examples."
)
ASK_INPUT = (
    "You will be given a function f and an output in the form f(??) == output. Find any input "
    "such that executing f on the input leads to the given output. There may be multiple answers, "
    "but you should only output one. In [ANSWER] and [/ANSWER] tags, complete the assertion with "
    "one such input that will produce the output when executing the function."
)
# Each is a function, a claim about it, and what stands for the claim's question marks.
OUTPUT_EXAMPLES = [
    ("def f(n):\n    return n", "f(17) == ??", "17"),
    ('def f(s):\n    return s + "a"', 'f("x9j") == ??', '"x9ja"'),
]
INPUT_EXAMPLES = [
    (
        "def f(my_list):\n    count = 0\n    for i in my_list:\n        if len(i) % 2 == 0:\n"
        "            count += 1\n    return count",
        "f(??) == 3",
        '["mq", "px", "zy"]',
    ),
    ("def f(s1, s2):\n    return s1 + s2", 'f(??) == "banana"', '"ba", "nana"'),
]
PUZZLE = "[PYTHON]\n{}\nassert {}\n[/PYTHON]\n[ANSWER]\n"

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


def question(request: str, examples: list[tuple[str, str, str]], code: str, claim: str) -> str:
    solved = "".join(
        f"{PUZZLE.format(function, asked)}assert {asked.replace('??', answer)}\n[/ANSWER]\n\n"
        for function, asked, answer in examples
    )
    return f"{request}\n\n{solved}{PUZZLE.format(code, claim)}"


def input_task(row: Row) -> Task:
    code, claim = row["code"], f"f(??) == {row['output']}"
    test = f"assert {row['output']} == call_with_predicted()"
    return Task(
        row["id"],
        prompt="",
        entry_point="",
        reference=f"f({row['input']})",
        suites={BASE: Assertions([test], ["predicted"], f"{code}\n{CALL_WITH_PREDICTED}")},
        question=question(ASK_INPUT, INPUT_EXAMPLES, code, claim),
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
        question=question(ASK_OUTPUT, OUTPUT_EXAMPLES, code, claim),
        wrapper=OUTPUT_WRAPPER,
        answer_format=EXPRESSION,
        find_answer=partial(find_side, 1),
    )


def load(name: str, make_task: Callable[[Row], Task], variant: str | None = None) -> Benchmark:
    refuse_variant(name, variant)
    own = users_file(FILE)
    rows = file_rows(own) if own else hub_rows(HUB, FILE, split="test")
    tasks = {row["id"]: make_task(row) for row in rows}
    return Benchmark(
        name,
        digest_of(tasks),
        tasks,
        ("[/ANSWER]",),
        test_seconds=3,
        protocol=PROTOCOL,
        absent_tasks=max(0, TASKS - len(tasks)),
    ).as_official(n_samples=10, temperature=0.2)


load_input = partial(load, "cruxeval-input", input_task)
load_output = partial(load, "cruxeval-output", output_task)
