"""From a row in SWE-bench's shape to a task."""

import re

from evalharness.answers.patch import Patch
from evalharness.benchmarks.rows import Row, RowProblem, cell, parsed
from evalharness.core.benchmark import Protocol
from evalharness.core.config import Checkout, Environment, Recipe
from evalharness.core.task import BASE, Task
from evalharness.suites.repository import RepositoryTests
from evalharness.suites.swe_bench_pins import adapted
from evalharness.support.git import Repository

PROTOCOL = Protocol(max_new_tokens=4096)
TEST_COMMAND = re.compile(r"(?s)>>>>> Start Test Output'?\n(.*?)\n[^\n]*>>>>> End Test Output")
# Without this, pytest does not name the tests that pass.
NAMING_PASSES = 'export PYTEST_ADDOPTS="-rA --color=no"\n'


def repository_task(
    row: Row, clone: str = "", recipe: Recipe | None = None, command: str = ""
) -> Task:
    """Without a recipe and a command, SWE-bench's own are used."""

    def text(column: str, is_needed: bool = True) -> str:
        value = cell(row, column, "repository") if is_needed else row.get(column)
        return "" if value is None else str(value)

    name, commit = text("repo", is_needed=not clone).strip(), text("base_commit").strip().lower()
    setup_commit = text("environment_setup_commit", False).strip().lower()
    if not all(re.fullmatch(r"[0-9a-f]{7,64}", each) for each in (commit, setup_commit or commit)):
        raise RowProblem(f"a commit must be given by its hash, and {commit[:50]!r} is none")
    if not (clone or re.fullmatch(r"\w[\w.-]*/[\w.-]+", name)):
        raise RowProblem(f"repo must be OWNER/NAME, not {name[:50]!r}")
    version = text("version", is_needed=not recipe).strip()
    checkout = Checkout(Repository(name, clone), commit, recipe, version, setup_commit)
    fail_to_pass, pass_to_pass = (
        [str(test) for test in parsed(cell(row, column, "repository") or [], column, list)]
        for column in ("FAIL_TO_PASS", "PASS_TO_PASS")
    )
    own = TEST_COMMAND.search(text("eval_script", False))
    command = NAMING_PASSES + command if command else adapted(checkout, own[1]) if own else ""
    suite = RepositoryTests(
        [*fail_to_pass, *pass_to_pass], len(fail_to_pass), text("test_patch"), command
    )
    labels = {key: row[key] for key in ("repo", "version", "difficulty") if row.get(key)}
    if created := str(row.get("created_at") or "")[:10]:
        labels["date"] = created
    return Task(
        text("instance_id").strip(),
        prompt="",
        entry_point="",
        reference=text("patch", False),
        suites={BASE: suite},
        answer_format=Patch(),
        environment=Environment(checksum=checkout.key, checkout=checkout),
        question=text("problem_statement"),
        metadata=labels,
        defect="" if fail_to_pass else "no test must start to pass, so any patch would",
    )
