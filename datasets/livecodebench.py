"""LiveCodeBench's code generation (the lite set): contest problems, each with its date.

The prompts are its own (MIT licence). Each release is the one before, and one more file.
"""

import base64
import hashlib
import json
import pickletools
import zlib
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from evalharness.benchmark.card_tasks import digest_of
from evalharness.benchmark.contests import CONTEST_PREAMBLE
from evalharness.benchmark.download import check_may_download
from evalharness.benchmark.exact_checkers import SAME_NUMBERS, SAME_VALUE
from evalharness.benchmark.loading import refuse_variant
from evalharness.benchmark.protocol import Protocol
from evalharness.benchmark.records import BASE, SCRIPT, Benchmark, Calls, Streams, Task, Tests
from evalharness.benchmark.rows import Row, users_file
from evalharness.benchmark.stored_tests import Line, Sides, StoredSide, StoredTests, located_rows
from evalharness.errors import HarnessError, InputError

HUB = "livecodebench/code_generation_lite"
FILES = ["test.jsonl", *(f"test{number}.jsonl" for number in range(2, 7))]
SIZES = [0, 400, 511, 612, 713, 880, 1055]  # by release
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


def make_task(row: Row, line: Line) -> Task:
    checksum = hashlib.sha256()
    for column in TEST_COLUMNS:
        checksum.update(row[column].encode())
    is_empty = not unpack(row[TEST_COLUMNS[0]]) and not _tests_in(row)[0]
    stored = StoredTests(line, read_tests, checksum.hexdigest(), is_empty)
    inputs, outputs = StoredSide(stored, 0), StoredSide(stored, 1)
    method, starter = _method(row), row["starter_code"]
    tests: Tests = (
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
        answer_format=SCRIPT,
        facts={key: row[key] for key in FACTS if key in row},
    )


@lru_cache(maxsize=len(FILES))
def _tasks_in(path: Path, version: object) -> list[Task]:
    """Releases share their files, which take seconds to read. `version` tells a changed one."""
    try:
        return [make_task(row, line) for row, line in located_rows(path)]
    except (AttributeError, KeyError, TypeError, ValueError, zlib.error) as error:
        raise InputError(f"{path} has a row that is not LiveCodeBench's: {error!r}") from error


def _files(release: int) -> list[Path | None]:
    """Its hub repository has a loading script, which `datasets` no longer runs."""
    names = FILES[:release]
    if any(own := [users_file(f"livecodebench/{name}") for name in names]):
        return own
    check_may_download(f"livecodebench/{FILES[0]}")
    try:
        from huggingface_hub import hf_hub_download

        return [Path(hf_hub_download(HUB, name, repo_type="dataset")) for name in names]
    except Exception as error:  # a missing extra, the network, or the hub
        raise HarnessError(
            f"Cannot download {HUB}, which needs the extra 'datasets' ({error}). Or put its files "
            "in a folder livecodebench, inside the one that EVALHARNESS_DATA names."
        ) from error


def load_release(name: str, release: int, variant: str | None = None) -> Benchmark:
    refuse_variant(name, variant)
    tasks: dict[str, Task] = {}
    for path, start in zip(_files(release), SIZES, strict=False):
        if path:  # a file may have the later ones joined to it
            status = path.stat()
            found = _tasks_in(path, (status.st_size, status.st_mtime_ns))
            tasks |= {task.task_id: task for task in found[: SIZES[release] - start]}
    if not tasks:
        raise InputError(f"The files of {name} hold no task.")
    benchmark = Benchmark(
        name,
        digest_of(tasks),
        tasks,
        test_seconds=SECONDS,
        protocol=PROTOCOL,
        absent_tasks=max(0, SIZES[release] - len(tasks)),
    ).as_official(n_samples=10, temperature=0.2, needs_chat=True)
    return replace(benchmark, suite_seconds=100 * SECONDS)  # officially, only each test has a limit


load = partial(load_release, "livecodebench", 6)
v1, v2, v3, v4, v5, v6 = (partial(load_release, f"livecodebench-v{n}", n) for n in range(1, 7))
