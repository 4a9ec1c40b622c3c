"""From a card and its rows to a benchmark."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from evalharness.answers.formats import Function, Infill, Text
from evalharness.benchmarks import repositories
from evalharness.benchmarks.card import (
    COMPARING,
    Card,
    Filter,
    TestColumns,
    refuse_inherited_keys,
    refuse_keys_for_rows,
    warn_of_idle_keys,
)
from evalharness.benchmarks.download import HubRelease
from evalharness.benchmarks.folders import FolderSettings, load_folder
from evalharness.benchmarks.released_hash import digest_of
from evalharness.benchmarks.repositories import repository_task
from evalharness.benchmarks.row_tests import (
    SAME_NUMBERS,
    SAME_VALUE,
    literal_inputs,
    with_tests,
    with_tolerance,
)
from evalharness.benchmarks.rows import (
    MissingColumn,
    Row,
    RowProblem,
    cell,
    file_rows,
    hub_rows,
    released_rows,
    unpacked,
    users_file,
)
from evalharness.core.benchmark import Benchmark
from evalharness.core.config import Environment
from evalharness.core.task import BASE, NO_TESTS, PLUS, PYTHON, Suite, Task
from evalharness.suites.calls import Calls
from evalharness.suites.repository import SECONDS
from evalharness.suites.stdin import Streams
from evalharness.support import plugins
from evalharness.support.digests import content_digest, tree_digest

PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^\W\d][\w -]*(?:\.\w+)*)\}")
FORMATS = {"code": Function(), "text": Text()}


def build_benchmark(card: Card) -> Benchmark:
    if card.folder:
        return _from_folder(card, card.folder)
    if card.tests.command or card.tests.report:
        raise card.error("tests.command", "it is for a folder of tasks, named in source.path.")
    if not (card.task.prompt or card.task.question or card.repository):
        raise card.error("task", "give a prompt (code to complete) or a question.")
    rows = list(enumerate(card_rows(card)))
    examples = shown_examples(card, rows)
    tasks: dict[str, Task] = {}
    for number, row in rows:
        try:
            if all(keeps(rule, row) for rule in card.filter):
                task = row_task(card, row, number, examples)
                if tasks.setdefault(task.task_id, task) is not task:
                    raise RowProblem(f"task.id: {task.task_id!r} is an earlier row's id too")
        except RowProblem as problem:
            raise card.error(f"row {number + 1}", f"{problem}.") from problem
    if tasks and all(task.defect for task in tasks.values()):
        raise card.error("row 1", f"{next(iter(tasks.values())).defect}.")
    absent = max(0, (card.source.rows or 0) - len(rows), (card.source.tasks or 0) - len(tasks))
    return finished(card, Benchmark(card.name, "", tasks, absent_tasks=absent))


def _from_folder(card: Card, folder: Path) -> Benchmark:
    refuse_keys_for_rows(card)
    if card.filter:
        raise card.error("filter", "a folder of tasks has no columns to filter on.")
    tests = card.tests
    settings = FolderSettings(_language(card), tests.command, tests.report, tests.same_process)
    return finished(card, replace(load_folder(folder, settings), name=card.name))


def _language(card: Card) -> str:
    return re.sub(r"^py(?:thon)? ?3?$", PYTHON, card.language.strip().lower())


def extend_benchmark(card: Card, parent: Benchmark) -> Benchmark:
    """The parent's tasks, narrowed by the card's filters, or with its rows as their extra tests."""
    refuse_inherited_keys(card)
    if card.extra_tests and BASE not in parent.suites:
        raise card.error("extra_tests", f"{parent.name} has no base suite to add them to.")
    if card.extra_tests:
        tasks = {
            t: replace(task, suites={BASE: task.suites[BASE]}) for t, task in parent.tasks.items()
        }
    else:
        tasks = dict(parent.tasks)
    for number, row in enumerate(card_rows(card) if card.extra_tests else [], 1):
        assert card.extra_tests
        try:
            task = tasks.get(task_id := _fill(card.task.id or "{task_id}", row, number, "task.id"))
            extra = task and task.suites[BASE].with_inputs(literal_inputs(card.extra_tests, row))
            if not (task and extra):
                raise RowProblem(f"{parent.name} has no task {task_id!r} that is tested by calls")
        except RowProblem as problem:
            raise card.error(f"row {number}", f"{problem}.") from problem
        tasks[task_id] = replace(task, suites={BASE: task.suites[BASE], PLUS: extra})
    try:
        tasks = {
            t: task
            for t, task in tasks.items()
            if all(keeps(r, task.metadata) for r in card.filter)
        }
    except RowProblem as problem:
        raise card.error(parent.name, f"{problem}.") from problem
    tasks = _compared_anew(card, "tests", card.tests, tasks, tuple(parent.suites))
    if card.extra_tests:
        tasks = _compared_anew(card, "extra_tests", card.extra_tests, tasks, (PLUS,))
    if parent.official and (card.extra_tests or card.tests.model_fields_set):
        parent = replace(parent, official=replace(parent.official, has_its_tests=False))
    return finished(card, replace(parent, name=card.name, tasks=tasks))


def _compared_anew(
    card: Card, table: str, columns: TestColumns, tasks: dict[str, Task], suites: tuple[str, ...]
) -> dict[str, Task]:
    """With the card's tolerance and checker, in place of the parent's."""
    if not (tasks and (keys := columns.model_fields_set & COMPARING)):
        return tasks
    if not any(isinstance(s, Calls | Streams) for t in tasks.values() for s in t.suites.values()):
        raise card.error(f"{table}.{min(keys)}", f"{card.extends} has only test code.")
    try:
        compile(columns.checker, "checker", "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        raise card.error(f"{table}.checker", f"{error}.") from error
    if columns.checker and "def check(" not in columns.checker:
        raise card.error(f"{table}.checker", "it must define check(args, actual, expected).")

    def changed(name: str, tests: Suite) -> Suite:
        if name not in suites or not isinstance(tests, Calls | Streams):
            return tests
        if "tolerance" in keys:
            checker = None if tests.checker in (SAME_NUMBERS, SAME_VALUE) else tests.checker
            if isinstance(tests, Calls):
                checker = with_tolerance(checker, columns.tolerance, tests.outputs is not None)
            tests = replace(tests, atol=columns.tolerance, checker=checker)
        return replace(tests, checker=columns.checker or None) if "checker" in keys else tests

    return {
        task_id: replace(task, suites={n: changed(n, tests) for n, tests in task.suites.items()})
        for task_id, task in tasks.items()
    }


def keeps(rule: Filter, row: Row) -> bool:
    value = cell(row, rule.column, "filter")
    try:
        return (
            (rule.values is None or any(_like(v, value) == v for v in rule.values))
            and (rule.min is None or _like(rule.min, value) >= rule.min)
            and (rule.max is None or _like(rule.max, value) <= rule.max)
        )
    except (TypeError, ValueError) as error:
        raise RowProblem(f"filter: cannot compare {rule.column}, which is {value!r:.60}") from error


def _like(bound: Any, value: Any) -> Any:
    """A cell as the bound's type: a text file holds numbers and dates as text."""
    if isinstance(bound, date):
        return value.date() if isinstance(value, datetime) else date.fromisoformat(str(value)[:10])
    return str(value) if isinstance(bound, str) else float(value)


def finished(card: Card, benchmark: Benchmark) -> Benchmark:
    if not benchmark.tasks:
        raise card.error("filter" if card.filter else "source", "no row is left.")
    warn_of_idle_keys(card, benchmark.tasks.values())
    if card.repository:
        benchmark = replace(benchmark, test_seconds=SECONDS, protocol=repositories.PROTOCOL)
    limits, prompting = card.limits, card.prompting
    protocol = prompting.model_dump(exclude={"stops", "example", "example_ids"}, exclude_unset=True)
    is_measured = any(columns.kind == "measured" for _, columns in card.suite_tables.values())
    has_stops = "stops" in prompting.model_fields_set
    benchmark = replace(
        benchmark,
        digest=digest_of(benchmark.tasks),
        direct_stops=tuple(prompting.stops) if has_stops else benchmark.direct_stops,
        protocol=replace(benchmark.protocol, **protocol),
        test_seconds=limits.min_time_limit or benchmark.test_seconds,
        suite_seconds=limits.min_suite_time_limit or benchmark.suite_seconds,
        memory_bytes=limits.max_memory_bytes or benchmark.memory_bytes,
        forbids_training=card.forbids_training or benchmark.forbids_training,
        metrics=tuple(card.metrics) or benchmark.metrics or (("eff@k",) if is_measured else ()),
    )
    given = {
        "common_imports": tuple(card.common_imports) or None,
        "libraries": None if card.libraries is None else tuple(card.libraries),
        "processes": limits.processes,
    }
    benchmark = benchmark.with_environment(**{k: v for k, v in given.items() if v is not None})
    return benchmark.as_official(**card.official.model_dump()) if card.official else benchmark


def card_rows(card: Card) -> Iterator[Row]:
    source = card.source
    if bool(source.path) == bool(source.hub):
        raise card.error("source", "give either a path or a hub dataset.")
    if own := card.file.parent / source.path if source.path else users_file(source.file):
        return file_rows(own)
    if source.hub_files:
        if not source.revision:
            raise card.error("source.hub_files", "give the revision that they are taken from.")
        return released_rows(
            source.file, HubRelease(source.hub, source.revision), *source.hub_files
        )
    options = {"name": source.config, "revision": source.revision, "split": source.split}
    return hub_rows(source.hub, source.file, **options)


def shown_examples(card: Card, rows: list[tuple[int, Row]]) -> str:
    """Read from the data, whatever the filters leave out."""
    wanted, example = card.prompting.example_ids, card.prompting.example
    if bool(wanted) != bool(example) or (wanted and not card.task.question):
        raise card.error("prompting", "example, example_ids and task.question go together.")
    try:
        by_id = {row_id(card, row, number): (row, number) for number, row in rows} if wanted else {}
        if absent := [task_id for task_id in wanted if task_id not in by_id]:
            raise RowProblem(f"no row has the id {absent[0]!r}")
        return "".join(_fill(example, *by_id[task_id], "example") for task_id in wanted)
    except RowProblem as problem:
        raise card.error("prompting", f"{problem}.") from problem


def row_id(card: Card, row: Row, number: int) -> str:
    if card.repository:
        return str(cell(row, "instance_id", "repository")).strip()
    return _fill(card.task.id, row, number, "task.id").strip() or f"{card.name}/{number}"


def row_task(card: Card, row: Row, number: int, examples: str) -> Task:
    if given := card.repository:
        clone = (card.file.parent / os.path.expanduser(given.path)).resolve() if given.path else ""
        return repository_task(row, str(clone), given.recipe, given.test)
    texts = {key: _fill(text, row, number, f"task.{key}") for key, text in card.task if key != "id"}
    if not (texts["prompt"] + texts["question"] + texts["suffix"]).strip():
        raise RowProblem("its prompt is empty")
    metadata = {rule.column: cell(row, rule.column, "filter") for rule in card.filter}
    metadata |= {k: v for k, v in row.items() if isinstance(v, int | float | date) or _is_label(v)}
    task = Task(
        row_id(card, row, number),
        texts["prompt"],
        texts["entry_point"].strip(),
        _first_solution(card.task.reference, row) or texts["reference"],
        suites={},
        answer_format=Infill(texts["suffix"]) if card.task.suffix else FORMATS[card.task.answer],
        language=_language(card),
        environment=_environment(card.file.parent.resolve(), texts["folder"].strip()),
        question=examples + texts["question"],
        contract=texts["contract"],
        preamble=texts["preamble"],
        metadata=metadata,
    )
    try:
        for name, (table, columns) in card.suite_tables.items():
            if columns.kind:
                task = _with_kind(task, name, columns, table, row, number)
            else:
                task = with_tests(task, name, columns, table, row)
            if not task.suites:
                raise RowProblem(NO_TESTS)
    except MissingColumn:
        raise
    except RowProblem as problem:
        first = next(iter(card.suite_tables))
        return replace(task, suites={first: Streams((), ())}, defect=str(problem))
    return task


def _with_kind(
    task: Task, name: str, columns: TestColumns, table: str, row: Row, number: int
) -> Task:
    def value(key: str, given: object) -> object:
        if not isinstance(given, str):
            return given
        where, column = f"{table}.fields.{key}", PLACEHOLDER.fullmatch(given)
        is_cell = column and column[1] and column[1] != "row"
        return cell(row, given[1:-1], where) if is_cell else _fill(given, row, number, where)

    kind: type[Suite] = plugins.find(plugins.SUITES, columns.kind, "kind of suite").load()
    try:
        suite = kind.from_row({k: value(k, given) for k, given in columns.fields.items()}, task)
        briefing = suite.briefing(task)
    except (TypeError, ValueError) as error:
        raise RowProblem(f"{table}: {error}") from error
    question = task.question if briefing in task.question else briefing + task.question
    return replace(task, suites={**task.suites, name: suite}, question=question)


def _environment(root: Path, folder: str) -> Environment:
    if not folder:
        return Environment()
    path = (root / folder).resolve()
    if not (path.is_dir() and root in path.parents):
        raise RowProblem(f"task.folder: {folder!r} is no folder inside {root}")
    return Environment(folder=str(path), checksum=_checksum(path, tree_digest([path])))


@lru_cache(maxsize=1024)
def _checksum(folder: Path, state: str) -> str:
    """Many rows share a folder. `state` tells a changed one."""
    return content_digest(folder, sorted(filter(Path.is_file, folder.rglob("*"))))


def _first_solution(template: str, row: Row) -> str:
    """Contest data lists several programs in one cell. Any other list is the lines of one."""
    column = PLACEHOLDER.fullmatch(template.strip())
    if not (column and column[1]) or column[1] == "row":
        return ""
    programs = unpacked(held := cell(row, column[1], "task.reference"))
    if not (isinstance(programs, list) and programs and all(type(p) is str for p in programs)):
        return ""
    is_several = isinstance(held, str) or all("\n" in program.strip() for program in programs)
    return str(programs[0]) if is_several else ""


def _is_label(value: object) -> bool:
    return isinstance(value, str) and len(value) < 100


def _fill(template: str, row: Row, number: int, key: str) -> str:
    def value(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0][0]
        if "." in match[1] and match[1].partition(".")[0] not in row:  # as in `f"{self.name}"`
            return match[0]
        found = number if match[1] == "row" and "row" not in row else cell(row, match[1], key)
        if isinstance(found, list):
            return "\n".join(map(str, found))
        return "" if found is None else str(found)

    return PLACEHOLDER.sub(value, template)
