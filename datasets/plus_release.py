"""The format that EvalPlus publishes HumanEval+ and MBPP+ in."""

import gzip
import hashlib
import io
import json
import logging
import os
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from evalharness.answers.formats import Function
from evalharness.benchmarks.download import PublishedFile
from evalharness.benchmarks.stored_tests import PackedInputs
from evalharness.core.benchmark import Benchmark
from evalharness.core.config import Environment
from evalharness.core.task import BASE, PLUS, Task
from evalharness.suites.calls import Calls
from evalharness.support.errors import InputError
from evalharness.support.files import file_state, remembered

logger = logging.getLogger("evalharness.datasets")

LIBRARIES = ("numpy", "scipy")  # every install has them, so a score does not move with the extras

Row = Mapping[str, Any]
Inputs = Sequence[Sequence[Any]]
Unpack = Callable[[str, str], list[Any]]
"""From a task's id and the JSON of some of its inputs."""


def load_release(
    name: str,
    files: Mapping[str | None, PublishedFile],
    variant: str | None,
    make_suite: Callable[[Row, Inputs], Calls],
    direct_stops: tuple[str, ...],
    released_tasks: int,
    unpack: Unpack | None = None,
) -> Benchmark:
    if variant not in files:
        raise InputError(f"The dataset {name} has no {variant} version.")
    variable = f"{name.upper()}_OVERRIDE_PATH"  # as in EvalPlus
    override = os.environ.get(variable)
    try:
        own = Path(override) if override else files[variant].copy_here()
        index = partial(
            _index, partial(_read_override, own) if override and own else files[variant].read
        )
        key = own and (file_state(own), override, files[variant].sha256)
        rows, sha256, digest = remembered("release", key, index) if key else index()
        tasks = {row["task_id"]: _task(row, make_suite, unpack) for row in rows}
    except (EOFError, LookupError, OSError, TypeError, ValueError, zlib.error) as error:
        if not override:
            raise
        raise InputError(f"{variable} does not name a file of {name}+ tasks: {error!r}") from error
    if override and sha256 != files[variant].sha256:
        logger.warning("%s is not the published file, so scores may not be comparable.", variable)
    absent = max(0, released_tasks - len(tasks))
    return Benchmark(name, digest, tasks, direct_stops, absent_tasks=absent)


def _index(read: Callable[[], bytes]) -> tuple[list[Row], str, str]:
    """The rows, with each list of inputs as its JSON and its length, and the file's checksums."""

    def packed(row: Row) -> Row:
        inputs = {key: row[key] or [] for key in ("base_input", "plus_input")}  # none is {} there
        return {**row, **{key: (json.dumps(each), len(each)) for key, each in inputs.items()}}

    content = read()
    rows = [packed(json.loads(line)) for line in io.BytesIO(content) if line.strip()]
    md5 = hashlib.md5(content, usedforsecurity=False)
    return rows, hashlib.sha256(content).hexdigest(), md5.hexdigest()


def _read_override(path: Path) -> bytes:
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def _task(row: Row, make_suite: Callable[[Row, Inputs], Calls], unpack: Unpack | None) -> Task:
    parse = partial(unpack, row["task_id"]) if unpack else json.loads
    return Task(
        task_id=row["task_id"],
        prompt=row["prompt"],
        entry_point=row["entry_point"],
        reference=row["prompt"] + row["canonical_solution"],
        answer_format=Function(),
        environment=Environment(LIBRARIES),
        contract=row.get("contract", ""),
        suites={
            BASE: make_suite(row, PackedInputs(parse, *row["base_input"])),
            PLUS: make_suite(row, PackedInputs(parse, *row["plus_input"])),
        },
    )
