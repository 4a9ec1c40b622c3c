"""A benchmark's `hash`, which stored results are matched by. What it covers must never change."""

import hashlib
from collections.abc import Mapping
from dataclasses import fields

from evalharness.answers.files import starting_files
from evalharness.core.task import Suite, Task
from evalharness.support.digests import digest
from evalharness.support.quiet import huge_integers

# A kind of suite that is not listed counts with all its fields.
SUITE_FIELDS = {
    "Assertions": ("inputs", "names", "setup", "same_process"),
    "CommandTests": ("inputs", "files", "report"),
    "Streams": ("inputs", "outputs", "atol", "checker"),
}


def digest_of(tasks: Mapping[str, Task]) -> str:
    checksum = hashlib.md5(usedforsecurity=False)
    for task in tasks.values():
        suffix = task.answer_format.suffix
        checksum.update(_spelled(task).encode())
        if task.answer_format.takes_files and (files := starting_files(task)):
            checksum.update(ascii(files).encode())
        checksum.update(b"" if suffix is None else ascii(suffix).encode())
        checksum.update(task.environment.checksum.encode())
    return checksum.hexdigest()


def folder_digest(tasks: Mapping[str, Task]) -> str:
    """For a folder of tasks that has no card."""
    return digest([f"({_spelled(task)}, {starting_files(task)!a})" for task in tasks.values()])


def _spelled(task: Task) -> str:
    with huge_integers():
        suites = ", ".join(f"{name!a}: {_spelled_suite(s)}" for name, s in task.suites.items())
        return (
            f"Task(task_id={task.task_id!a}, prompt={task.prompt!a}, "
            f"entry_point={task.entry_point!a}, reference={task.reference!a}, suites={{{suites}}}, "
            f"question={task.question!a}, contract={task.contract!a}, preamble={task.preamble!a}, "
            f"wrapper={getattr(task.answer_format, 'wrapper', '')!a}, find_answer=None, "
            f"facts={task.metadata!a})"
        )


def _spelled_suite(suite: Suite) -> str:
    kind = type(suite).__name__
    names = SUITE_FIELDS.get(kind) or [field.name for field in fields(suite)]
    return f"{kind}({', '.join(f'{name}={getattr(suite, name)!a}' for name in names)})"
