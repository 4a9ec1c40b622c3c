"""LiveCodeBench's code generation (the lite set): contest problems, each with its date.

The prompts are its own (MIT licence). Each release is the one before, and one more file.
"""

import base64
import hashlib
import json
import logging
import pickletools
import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import cache, lru_cache, partial
from itertools import starmap
from pathlib import Path
from typing import Any

from evalharness.answers.formats import Script
from evalharness.benchmarks.download import HubRelease, PublishedFile
from evalharness.benchmarks.loading import refuse_variant, wanted_subset
from evalharness.benchmarks.released_hash import digest_of
from evalharness.benchmarks.row_tests import SAME_NUMBERS, SAME_VALUE
from evalharness.benchmarks.rows import Row, users_file
from evalharness.benchmarks.stored_tests import (
    Line,
    Sides,
    StoredSide,
    StoredTests,
    located_rows,
    plain_file,
)
from evalharness.core.benchmark import BasePrompt, Benchmark, Protocol
from evalharness.core.config import Environment
from evalharness.core.task import BASE, Suite, Task
from evalharness.languages.python.confined.contest import CONTEST_PREAMBLE
from evalharness.suites.calls import Calls
from evalharness.suites.stdin import Streams
from evalharness.support.errors import HarnessError, InputError
from evalharness.support.files import file_state, remembered

logger = logging.getLogger("evalharness.datasets")

HUB = HubRelease("livecodebench/code_generation_lite", "0fe84c3912ea0c4d4a78037083943e8f0c4dd505")
FILES = ["test.jsonl", *(f"test{number}.jsonl" for number in range(2, 7))]
SIZES = [0, 400, 511, 612, 713, 880, 1055]  # by release
DATES = [  # of each file's first and last problem
    ("2023-05-07", "2024-03-02"),
    ("2024-03-09", "2024-05-25"),
    ("2024-06-01", "2024-08-10"),
    ("2023-08-26", "2024-10-05"),
    ("2024-09-22", "2025-01-04"),
    ("2025-01-04", "2025-04-06"),
]
LIBRARIES = ("numpy", "scipy", "sortedcontainers")  # the contests have them, as every install does
TEST_COLUMNS = ("public_test_cases", "private_test_cases")
FACTS = ("contest_date", "contest_id", "difficulty", "platform", "question_title")
SECONDS = 6
MAX_UNPACKED = 1 << 30
TEXT_OPCODES = {"BINUNICODE", "BINUNICODE8", "SHORT_BINUNICODE"}
FRAMING_OPCODES = {"PROTO", "FRAME", "MEMOIZE", "BINPUT", "STOP"}

PROTOCOL = Protocol(
    system_prompt="You are an expert Python programmer. You will be given a question (problem "
    "specification) and will generate a correct Python program that matches the specification and "
    "passes all tests.",
    max_new_tokens=2000,
    base_stops=("### Question",),
)
QUESTION = (
    "### Question:\n{statement}\n\n### Format: {request}\n```python\n{code}\n```\n\n"
    "### Answer: (use the provided format with backticks)\n\n"
)
ASK_METHOD = (
    "You will use the following starter code to write the solution to the problem and enclose "
    "your code within delimiters."
)
ASK_SCRIPT = (
    "Read the inputs from stdin solve the problem and write the answer to stdout (do not directly "
    "test on the sample inputs). Enclose your code within delimiters as follows. Ensure that when "
    "the python program runs, it reads the inputs, runs the algorithm and writes output to STDOUT."
)
ASKED = re.compile(
    r"### Question:\n(?P<statement>.*)\n\n### Format: (?P<request>[^\n]*)\n```python\n"
    r"(?P<code>.*)\n```\n\n### Answer: [^\n]*\n\n",
    re.DOTALL,
)
EXAMPLES_URL = (
    "https://raw.githubusercontent.com/LiveCodeBench/LiveCodeBench/"
    "28fef95ea8c9f7a547c8329f2cd3d32b92c1fa24/lcb_runner/prompts/few_shot_examples/generation"
)
EXAMPLE_FILES = {
    "func": PublishedFile(
        f"{EXAMPLES_URL}/func.json",
        "75b50ffef185c71aa702499b015da50b03d7732195332186c759dfa0304bf1aa",
    ),
    "stdin": PublishedFile(
        f"{EXAMPLES_URL}/stdin.json",
        "28a3a50b79869aa9cc5cc2e3c611c8b39e1ab2d192f6b2b9ce0f6a4b014ee726",
    ),
}
OWN_EXAMPLES = {
    "func": {
        "question": "You are given an integer array nums. Return the number of values that occur "
        "in it exactly once.\n\nExample 1:\n\nInput: nums = [4,1,4,7]\nOutput: 2\n\n"
        "Constraints:\n\n1 <= nums.length <= 10^5\n",
        "sample_code": "class Solution:\n    def countSingles(self, nums: List[int]) -> int:\n"
        "        ",
        "answer": "class Solution:\n    def countSingles(self, nums: List[int]) -> int:\n"
        "        return sum(count == 1 for count in Counter(nums).values())",
    },
    "stdin": {
        "question": "For each of t lists of integers, find the gap between its largest and its "
        "smallest.\n\nInput\n\nThe first line has t. Each list takes two lines: its length, and "
        "its integers.\n\nOutput\n\nPrint each list's gap on a line.\n\nSample Input 1\n\n"
        "2\n3\n5 1 9\n1\n4\n\nSample Output 1\n\n8\n0",
        "answer": "for _ in range(int(input())):\n    n = int(input())\n"
        "    a = list(map(int, input().split()))\n    print(max(a) - min(a))",
    },
}


def unpack(packed: str) -> list[dict[str, str]]:
    """JSON, or JSON pickled, zipped and in base64. The pickle is read as data, and never run."""
    if packed.lstrip().startswith("["):
        return list(json.loads(packed))
    pickled = zlib.decompressobj().decompress(base64.b64decode(packed), MAX_UNPACKED)
    steps = [(op.name, value) for op, value, _ in pickletools.genops(pickled)]
    texts = [value for name, value in steps if name in TEXT_OPCODES]
    if len(texts) != 1 or {name for name, _ in steps} - TEXT_OPCODES - FRAMING_OPCODES:
        raise ValueError("the packed tests are not one text")
    return list(json.loads(str(texts[0])))


def read_tests(line: bytes) -> Sides:
    return _tests_in(json.loads(line))


def _tests_in(row: Row) -> Sides:
    try:
        tests = [test for column in TEST_COLUMNS for test in unpack(row[column])]
        inputs, outputs = ([test[side] for test in tests] for side in ("input", "output"))
        if not _method(row):
            return [text.replace("\r\n", "\n") for text in inputs], outputs
        return [[*map(_value, text.split("\n"))] for text in inputs], [*map(_value, outputs)]
    except (AttributeError, KeyError, TypeError, ValueError, zlib.error) as error:
        raise InputError(f"The tests of {row['question_id']} cannot be read: {error!r}") from error


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:  # int() refuses thousands of digits
        return json.loads(text, parse_int=lambda digits: int(Decimal(digits)))


def _method(row: Row) -> str | None:
    name: str | None = json.loads(row["metadata"] or "{}").get("func_name")
    return name


def _indexed(row: Row, line: Line) -> tuple[Any, ...]:
    """The row without its tests, where they are, their checksum, and whether there are none."""
    checksum = hashlib.sha256()
    for column in TEST_COLUMNS:
        checksum.update(row[column].encode())
    is_empty = not unpack(row[TEST_COLUMNS[0]]) and not _tests_in(row)[0]
    rest = {column: cell for column, cell in row.items() if column not in TEST_COLUMNS}
    return (
        rest,
        (str(line.path), line.offset, line.size, line.sha256),
        checksum.hexdigest(),
        is_empty,
    )


def make_task(row: Row, place: Sequence[Any], checksum: str, is_empty: bool) -> Task:
    stored = StoredTests(Line(Path(place[0]), *place[1:]), read_tests, checksum, is_empty)
    inputs, outputs = StoredSide(stored, 0), StoredSide(stored, 1)
    method, starter = _method(row), row["starter_code"]
    tests: Suite = (
        Calls(inputs, checker=SAME_VALUE, outputs=outputs)
        if method
        else Streams(inputs, outputs, checker=SAME_NUMBERS, ignores_exit=True)
    )
    return Task(
        row["question_id"],
        prompt="",
        entry_point=f"Solution.{method}" if method else "",
        reference="",
        suites={BASE: tests},
        question=QUESTION.format(
            statement=row["question_content"],
            request=ASK_METHOD if starter else ASK_SCRIPT,
            code=starter or "# YOUR CODE HERE",
        ),
        preamble=CONTEST_PREAMBLE,
        answer_format=Script(),
        environment=Environment(LIBRARIES),
        metadata={key: row[key] for key in FACTS if key in row},
    )


@lru_cache(maxsize=len(FILES))
def _tasks_in(path: Path, version: object) -> list[Task]:
    """Releases share their files, which are parsed only once. `version` tells a changed one."""
    try:
        index = remembered(
            "livecodebench", version, lambda: [*starmap(_indexed, located_rows(path))]
        )
        return [*starmap(make_task, index)]
    except (AttributeError, KeyError, TypeError, ValueError, zlib.error) as error:
        raise InputError(f"{path} has a row that is not LiveCodeBench's: {error!r}") from error


def _part(number: int) -> list[Task]:
    """The tasks that a release added. A user's file may have the later ones joined to it."""
    own = [users_file(f"livecodebench/{name}") for name in FILES]
    for first in range(number, 0, -1) if any(own) else ():
        if path := own[first - 1]:
            start = SIZES[first - 1]
            return _read(path)[SIZES[number - 1] - start : SIZES[number] - start]
    if any(own):
        return []
    name = FILES[number - 1]
    return _read(HUB.file(name, f"livecodebench/{name}"))


def _read(path: Path) -> list[Task]:
    return _tasks_in(path, file_state(plain_file(path)))


def load_parts(name: str, first: int, last: int, variant: str | None = None) -> Benchmark:
    """The files take gigabytes, so one that cannot hold a wanted task is not fetched or read."""
    refuse_variant(name, variant)
    tasks: dict[str, Task] = {}
    benchmark = Benchmark(name, "", tasks, end_date_is_midnight=True)
    subset, is_narrowed = wanted_subset(), False
    owned = [file for file in FILES if users_file(f"livecodebench/{file}")]
    is_one_file = owned == FILES[:1]  # which is read whole in any case
    for number in range(first, last + 1):
        is_needless = subset.excludes_dates(*DATES[number - 1]) or subset.is_complete_in(benchmark)
        if is_needless and not is_one_file and (tasks or number < last):
            is_narrowed = True
        else:
            tasks |= {task.task_id: task for task in _part(number)}
    if not tasks:
        raise InputError(f"The files of {name} hold no task.")
    benchmark = replace(
        benchmark,
        digest=digest_of(tasks),
        test_seconds=SECONDS,
        protocol=replace(PROTOCOL, base_prompt=partial(base_prompt, tasks)),
        absent_tasks=max(0, SIZES[last] - SIZES[first - 1] - len(tasks)),
        is_narrowed=is_narrowed,
    ).as_official(n_samples=10, temperature=0.2, needs_chat=True)
    return replace(benchmark, suite_seconds=100 * SECONDS)  # officially, only each test has a limit


def base_prompt(tasks: Mapping[str, Task]) -> BasePrompt:
    """One solved problem and then the question, in the form of the official runner."""
    examples, is_official = _examples()
    texts = {}
    for task_id, task in tasks.items():
        parts = ASKED.fullmatch(task.question)
        assert parts
        starter = parts["code"] if parts["request"] == ASK_METHOD else ""
        example = examples["func" if starter else "stdin"]
        solved = _posed(example["question"], example.get("sample_code", "")) + example["answer"]
        texts[task_id] = f"{solved}\n\n{_posed(parts['statement'], starter)}"
    return BasePrompt(texts, is_official)


def _posed(statement: str, starter: str) -> str:
    code = f"### Starter Code\n{starter}\n\n" if starter else ""
    return f"### Question\n{statement}\n\n{code}### Answer\n\n"


@cache
def _examples() -> tuple[Mapping[str, Row], bool]:
    """The official ones are contests' own texts, so they are downloaded and not shipped."""
    try:
        return {kind: json.loads(file.read())[0] for kind, file in EXAMPLE_FILES.items()}, True
    except InputError:
        raise
    except HarnessError as error:
        logger.warning("%s Until then, solved examples of our own stand in.", error)
        return OWN_EXAMPLES, False


load = partial(load_parts, "livecodebench", 1, 6)
v1, v2, v3, v4, v5, v6 = (partial(load_parts, f"livecodebench-v{n}", 1, n) for n in range(1, 7))
v5_only, v6_only = (partial(load_parts, f"livecodebench-v{n}-only", n, n) for n in (5, 6))
