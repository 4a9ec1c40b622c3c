"""Aider's polyglot benchmark: 225 of Exercism's exercises (MIT), in six languages."""

import io
import json
import posixpath
import re
import tarfile
from collections import defaultdict
from collections.abc import Iterator, Mapping

from evalharness.answers.aider import DIFF, REQUEST, WHOLE, AiderFiles
from evalharness.answers.files import file_bytes
from evalharness.benchmarks.download import check_may_download
from evalharness.benchmarks.loading import refuse_variant
from evalharness.benchmarks.released_hash import digest_of
from evalharness.benchmarks.rows import file_rows, users_file
from evalharness.core.benchmark import Benchmark, Protocol
from evalharness.core.task import BASE, Task
from evalharness.languages.language import find_language
from evalharness.suites.command import CommandTests
from evalharness.support.errors import InputError
from evalharness.support.git import Repository, git

NAME = "aider-polyglot"
REPOSITORY = Repository("Aider-AI/polyglot-benchmark")
COMMIT = "7e0611e77b54e2dea774cdc0aa00cf9f7ed6144f"
TASKS = {"cpp": 26, "go": 39, "java": 47, "javascript": 49, "python": 34, "rust": 30}
# Those for C++ and Java do what the exercises' files for CMake and Gradle would.
COMMANDS = {
    "cpp": "catch2 -DEXERCISM_RUN_ALL_TESTS -Wall -Wextra -Wpedantic -Werror {}",
    "go": "go test ./...",
    "java": "junit",
    "javascript": "jest",
    "python": "pytest",
    "rust": "cargo test -- --include-ignored",
}
SECONDS = 180
DOCS = (".docs/introduction.md", ".docs/instructions.md", ".docs/instructions.append.md")
MANIFESTS = ("CMakeLists.txt", "Cargo.toml")
NOT_NEEDED = re.compile(r"\.|gradle(?:/|w)|CMakeLists|LICENSE|test/tests-main")
TEST = re.compile(r"(?:src/)?tests?/|test_|.*_test\.go$")
PROTOCOL = Protocol(
    max_new_tokens=8192, max_turns=2, show_test_output=True, edit_formats=(WHOLE, DIFF)
)
Files = Mapping[str, str]


def make_task(language: str, name: str, files: Files) -> Task:
    listed = json.loads(files[".meta/config.json"])["files"]
    editable = [
        p for p in listed["solution"] if p in files and p not in (*MANIFESTS, *listed["test"])
    ]
    needed = {path: text for path, text in sorted(files.items()) if not NOT_NEEDED.match(path)}
    tests = {
        path: file_bytes(_switched_on(text) if path in listed["test"] else text)
        for path, text in needed.items()
        if path in listed["test"] or (TEST.match(path) and path not in editable)
    }
    if language == "cpp":  # a copy of the data may leave Catch to the system
        tests.setdefault("test/catch.hpp", b"#include <catch2/catch.hpp>\n")
    start = {path: text for path, text in needed.items() if path not in tests}
    answer_format = AiderFiles(start, has_command=True, editable=editable)
    sources = " ".join(path for path in needed if path.endswith(".cpp"))
    statement = "".join(files.get(path, "") for path in DOCS)
    return Task(
        f"{language}/{name}",
        prompt="",
        entry_point="",
        reference=json.dumps(_reference(files, editable, listed["example"])),
        suites={
            BASE: CommandTests([COMMANDS[language].format(sources)], tests, may_pass_untouched=True)
        },
        answer_format=answer_format,
        language=language,
        question=statement + REQUEST.format(answer_format.file_list),
        metadata={"language": language},
    )


def _switched_on(tests: str) -> str:
    """As Aider does it, which leaves `xit(`, `.skip` and a bare `@Disabled` in force."""
    return re.sub(r"\bxtest\(", "test(", re.sub(r"@Disabled\([^)]*\)\s*\n", "", tests))


def _reference(files: Files, editable: list[str], examples: list[str]) -> dict[str, str]:
    java = {
        p.replace(".meta/src/reference/", "src/main/"): t
        for p, t in files.items()
        if p.startswith(".meta/src/reference/")
    }
    by_ending = {posixpath.splitext(path)[1]: files[path] for path in examples if path in files}
    reference = java or {
        p: by_ending[end] for p in editable if (end := posixpath.splitext(p)[1]) in by_ending
    }
    if manifest := files.get(".meta/Cargo-example.toml"):
        reference["Cargo.toml"] = manifest
    return dict(sorted(reference.items()))


def _exercises(language: str) -> Iterator[tuple[str, Files]]:
    if own := users_file(f"exercism/{language}.jsonl.gz"):
        yield from ((row["name"], row["files"]) for row in file_rows(own))
        return
    if not REPOSITORY.is_here:
        check_may_download(NAME)
    archive = git(
        REPOSITORY.clone_with(COMMIT), "archive", f"{COMMIT}:{language}/exercises/practice"
    )
    exercises = defaultdict[str, dict[str, str]](dict)
    with tarfile.open(fileobj=io.BytesIO(file_bytes(archive))) as members:
        for member in members:
            name, _, path = member.name.partition("/")
            if path and member.isfile() and (file := members.extractfile(member)):
                exercises[name][path] = file.read().decode(errors="surrogateescape")
    yield from sorted(exercises.items())


def load(variant: str | None = None, lang: str = "") -> Benchmark:
    languages = [find_language(lang).name] if lang else [*TASKS]
    name = f"{NAME}-{languages[0]}" if lang else NAME
    refuse_variant(name, variant)
    if languages[0] not in TASKS:
        raise InputError(f"{NAME} has only {', '.join(TASKS)}.")
    made = (make_task(each, *exercise) for each in languages for exercise in _exercises(each))
    tasks = {task.task_id: task for task in made}
    return Benchmark(
        name,
        digest_of(tasks),
        tasks,
        test_seconds=SECONDS,
        suite_seconds=SECONDS,
        protocol=PROTOCOL,
        absent_tasks=max(0, sum(map(TASKS.__getitem__, languages)) - len(tasks)),
        metrics=("well_formed",),
        columns=() if lang else ("language",),
    ).as_official(max_new_tokens=None, needs_chat=True)
