"""MultiPL-E (Cassano et al., 2023): HumanEval and MBPP, translated to other languages.

Its licence forbids using it as training data.
"""

import re
from functools import partial

from evalharness.benchmark.card_tasks import digest_of
from evalharness.benchmark.loading import refuse_variant
from evalharness.benchmark.records import BASE, AppendedTests, Benchmark, Task
from evalharness.benchmark.rows import Row, file_rows, hub_rows, users_file
from evalharness.errors import InputError
from evalharness.languages.language import Language, find_language
from evalharness.languages.rust import BARE_RUSTC

HUB = "nuprl/MultiPL-E"
SECONDS = {"js": 5, "rs": 5, "go": 30}
USUAL_SECONDS = 15
FLAGS = {"rust": (BARE_RUSTC,)}
CLOSING = re.compile(r"\s*\}\n")


def make_task(row: Row, language: Language) -> Task:
    """Its tests may bring the function's closing brace, which a whole program has already."""
    tests, closing = row["tests"], ""
    if brace := CLOSING.match(tests):
        tests, closing = tests[brace.end() :], "\n" + brace[0]
    if language.name == "java":  # and the class's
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
        closing=closing,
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
    own = users_file(file)
    rows = [
        *(file_rows(own) if own else hub_rows(HUB, file, name=f"{source}-{lang}", split="test"))
    ]
    tasks = {row["name"]: make_task(row, language) for row in rows}
    stops = tuple(rows[0]["stop_tokens"]) if rows else ()
    return Benchmark(name, digest_of(tasks), tasks, stops, SECONDS.get(lang, USUAL_SECONDS))


humaneval, mbpp = partial(load, "humaneval"), partial(load, "mbpp")
