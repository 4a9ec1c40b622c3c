"""LiveCodeBench's code generation (the lite set, release 6): contest problems, each with its date.

A card that extends it can filter on `contest_date`, `difficulty` and `platform`.
"""

import base64
import hashlib
import json
import pickletools
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from evalharness.benchmark.card_tasks import digest_of
from evalharness.benchmark.card_tests import AS_JSON
from evalharness.benchmark.download import check_may_download
from evalharness.benchmark.loading import refuse_variant
from evalharness.benchmark.records import BASE, SCRIPT, Benchmark, Calls, Streams, Task, Tests
from evalharness.benchmark.rows import Row, file_rows, users_file
from evalharness.errors import HarnessError, InputError

HUB = "livecodebench/code_generation_lite"
FILES = ["test.jsonl", *(f"test{number}.jsonl" for number in range(2, 7))]
SECONDS = 6
MAX_UNPACKED = 1 << 30
TEXT_OPCODES = {"BINUNICODE", "BINUNICODE8", "SHORT_BINUNICODE"}
FRAMING_OPCODES = {"PROTO", "FRAME", "MEMOIZE", "BINPUT", "STOP"}

# Its own runner imports these for every program, and the starter code counts on that.
EVERYTHING_OF = [
    "string",
    "re",
    "datetime",
    "collections",
    "heapq",
    "bisect",
    "copy",
    "math",
    "random",
    "statistics",
    "itertools",
    "functools",
    "operator",
    "io",
    "sys",
    "json",
    "builtins",
    "typing",
]
PREAMBLE = "".join(f"from {name} import *\n" for name in EVERYTHING_OF) + (
    f"import {', '.join(EVERYTHING_OF)}\nsys.setrecursionlimit(50000)\n"
)
SAME_NUMBERS = """
from decimal import Decimal

def check(args, actual, expected):
    ours, theirs = actual.strip().split("\\n"), expected.strip().split("\\n")
    return len(ours) == len(theirs) and all(
        a.strip() == e.strip() or [*map(Decimal, a.split())] == [*map(Decimal, e.split())]
        for a, e in zip(ours, theirs)
    )
"""
ASK_METHOD = (
    "Complete this starter code, and give it whole in a markdown code block:\n```python\n{}\n```\n"
)
ASK_SCRIPT = (
    "Write a Python program that reads standard input and prints the answer, and give it in a "
    "markdown code block.\n"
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


class PackedSuites(Mapping[str, Tests]):
    """Unpacked on use: all of them together would take tens of gigabytes."""

    def __init__(self, row: Row, is_call: bool) -> None:
        self.task_id = row["question_id"]
        self.packed = (row["public_test_cases"], row["private_test_cases"])
        self.is_call = is_call

    def __getitem__(self, name: str) -> Tests:
        if name != BASE:
            raise KeyError(name)
        try:
            tests = [test for packed in self.packed for test in unpack(packed)]
            inputs, outputs = ([test[side] for test in tests] for side in ("input", "output"))
            if not self.is_call:
                return Streams(inputs, outputs, checker=SAME_NUMBERS)
            args = [[json.loads(line) for line in text.split("\n")] for text in inputs]
            checker = AS_JSON.format(wrapped=False)
            return Calls(args, checker=checker, outputs=[json.loads(text) for text in outputs])
        except (KeyError, TypeError, ValueError, zlib.error) as error:
            raise InputError(f"The tests of {self.task_id} cannot be read: {error!r}") from error

    def __iter__(self) -> Iterator[str]:
        return iter([BASE])

    def __len__(self) -> int:
        return 1

    def __repr__(self) -> str:
        return hashlib.sha256("".join(self.packed).encode()).hexdigest()


def make_task(row: Row) -> Task:
    method = json.loads(row["metadata"] or "{}").get("func_name")
    request = ASK_METHOD.format(row["starter_code"]) if method else ASK_SCRIPT
    return Task(
        row["question_id"],
        prompt="",
        entry_point=f"Solution.{method}" if method else "",
        reference="",
        suites=PackedSuites(row, bool(method)),
        question=f"{row['question_content']}\n\n{request}",
        preamble=PREAMBLE,
        answer_format=SCRIPT,
        facts={key: row[key] for key in ("contest_date", "difficulty", "platform")},
    )


def _files() -> list[Path]:
    """Its hub repository has a loading script, which `datasets` no longer runs."""
    if own := [path for name in FILES if (path := users_file(f"livecodebench/{name}"))]:
        return own
    check_may_download(f"livecodebench/{FILES[0]}")
    try:
        from huggingface_hub import hf_hub_download

        return [Path(hf_hub_download(HUB, name, repo_type="dataset")) for name in FILES]
    except Exception as error:  # a missing extra, the network, or the hub
        raise HarnessError(
            f"Cannot download {HUB}, which needs the extra 'datasets' ({error}). Or put its files "
            "in a folder livecodebench, inside the one that EVALHARNESS_DATA names."
        ) from error


def load(variant: str | None = None) -> Benchmark:
    refuse_variant("livecodebench", variant)
    tasks = {row["question_id"]: make_task(row) for path in _files() for row in file_rows(path)}
    return Benchmark(
        "livecodebench", digest_of(tasks), tasks, test_seconds=SECONDS, suite_seconds=100 * SECONDS
    )
