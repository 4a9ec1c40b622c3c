"""MultiPL-E (Cassano et al., 2023): HumanEval and MBPP, translated to other languages.

The official settings are those of bigcode-evaluation-harness's leaderboard. Its licence forbids
using it as training data.
"""

import re
from functools import partial

from evalharness.answers.formats import Function
from evalharness.benchmarks.download import HubRelease
from evalharness.benchmarks.loading import refuse_variant
from evalharness.benchmarks.released_hash import digest_of
from evalharness.benchmarks.rows import Row, released_rows
from evalharness.core.benchmark import Benchmark
from evalharness.core.task import BASE, Task
from evalharness.languages.language import Language, find_language
from evalharness.languages.rust import BARE_RUSTC
from evalharness.suites.appended import AppendedTests
from evalharness.support.errors import InputError

HUB = HubRelease("nuprl/MultiPL-E", "28441b6024e71d4a1c1c0f6bf171c935cd5a43f2")
TASKS = {
    "cpp": {"humaneval": 161, "mbpp": 397},
    "cs": {"humaneval": 158, "mbpp": 386},
    "go": {"humaneval": 154, "mbpp": 374},
    "java": {"humaneval": 158, "mbpp": 386},
    "js": {"humaneval": 161, "mbpp": 397},
    "lua": {"humaneval": 161, "mbpp": 397},
    "php": {"humaneval": 161, "mbpp": 397},
    "pl": {"humaneval": 161, "mbpp": 396},
    "rb": {"humaneval": 161, "mbpp": 397},
    "rs": {"humaneval": 156, "mbpp": 354},
    "sh": {"humaneval": 158, "mbpp": 382},
    "ts": {"humaneval": 159, "mbpp": 390},
}
LANGUAGES = tuple(TASKS)
IN_CHAT = "a chat, in place of direct completion"
SECONDS = {"cs": 5, "js": 5, "rb": 5, "rs": 5, "go": 30}
USUAL_SECONDS = 15
FLAGS = {"rust": (BARE_RUSTC,)}
CLOSING = re.compile(r"\s*\}\n")


def make_task(row: Row, language: Language) -> Task:
    """Its tests may bring the function's closing brace, which a whole program has already."""
    tests, closing = row["tests"], ""
    if brace := CLOSING.match(tests):
        tests, closing = tests[brace.end() :], "\n" + brace[0]
    if language.name in ("java", "csharp"):  # and the class's
        tests, closing = tests.rpartition("}")[0], closing + "}\n"
    return Task(
        row["name"],
        row["prompt"],
        _function_in(row["prompt"]),
        reference="",
        suites={
            BASE: AppendedTests([tests], FLAGS.get(language.name, ()), are_known_to_check=True)
        },
        language=language.name,
        answer_format=Function(closing),
    )


def _function_in(prompt: str) -> str:
    """The last signature's."""
    found = re.findall(r"(?m)^(?!\s*(?:#|//|--|my\b)).*?(\w+) *(?:\(|\{$)", prompt)
    return str(found[-1]) if found else ""


def load(source: str, variant: str | None, lang: str) -> Benchmark:
    name, language = f"multiple-{source}-{lang}", find_language(lang)
    refuse_variant(name, variant)
    if lang != (ending := language.file_ending[1:]):
        raise InputError(f"MultiPL-E calls that language {ending}: multiple-{source}-{ending}.")
    file = f"multipl-e/{source}-{lang}.jsonl.gz"
    rows = [*released_rows(file, HUB, f"{source}-{lang}/test-00000-of-00001.parquet")]
    tasks = {row["name"]: make_task(row, language) for row in rows}
    return Benchmark(
        name,
        digest_of(tasks),
        tasks,
        tuple(rows[0]["stop_tokens"]) if rows else (),
        SECONDS.get(lang, USUAL_SECONDS),
        forbids_training=True,
        absent_tasks=max(0, TASKS.get(lang, {}).get(source, 0) - len(tasks)),
    ).as_official(n_samples=50, temperature=0.2, total_tokens=512, chat_departure=IN_CHAT)


humaneval, mbpp = partial(load, "humaneval"), partial(load, "mbpp")
