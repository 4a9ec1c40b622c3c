"""A benchmark's card: the TOML file that says where its rows are and what their columns mean.

The docstrings of the tables and their keys become docs/reference/cards.md.
"""

import logging
import re
import sys
from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from evalharness.core.config import Recipe
from evalharness.core.task import BASE, PLUS, Task
from evalharness.support.errors import InputError
from evalharness.support.options import MOST_TURNS, Count, MemoryBytes, NotNegative, Positive
from evalharness.support.validation import Table, checked, read_toml

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
COMPARING = {"tolerance", "checker"}


def _plain_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w .+-]*", name):
        raise ValueError(
            "it must begin with a letter or digit, and may also hold spaces and _ . + -"
        )
    return name


class Source(Table):
    """Where the rows come from. Give either `path` or `hub`."""

    path: str = ""
    """A JSON Lines, JSON, CSV or Parquet file, or a folder of tasks, relative to the card."""
    hub: str = ""
    """The name of a data set on the Hugging Face Hub. Without `hub_files`, it needs the extra
    `datasets`."""
    hub_files: list[str] = []
    """Its files that hold the rows, in place of `config` and `split`. They need a `revision`."""
    config: str | None = None
    """The configuration of that data set."""
    revision: str | None = None
    """Its branch, tag or commit."""
    split: str = "test"
    """Its split."""
    file: str = ""
    """The file that is looked for in `EVALHARNESS_DATA` before the hub is asked."""
    rows: Count | None = None
    """How many rows the release has. With fewer, the score is marked as partial."""
    tasks: Count | None = None
    """Likewise, how many tasks the card's filters leave of them."""


class TaskTemplates(Table):
    """How a row becomes a task. In these templates, `{column}` is the row's value, with a list's
    items on separate lines. `{row}` is the row's number from 0, and `{{` is a brace.
    """

    id: str = ""
    """The task's id. The default is the card's name, a slash and the row's number."""
    prompt: str = ""
    """Code for the model to complete. The protocol adds its own wording."""
    suffix: str = ""
    """The code that follows the answer, which makes this an infilling task."""
    question: str = ""
    """The model's whole prompt, in place of code to complete."""
    entry_point: str = ""
    """The function that is tested, or `Class.method`. With none, the answer is a script."""
    reference: str = ""
    """A whole program that solves the task. Of a column that lists programs, the first is used."""
    contract: str = ""
    """Statements that raise an exception on invalid arguments, for `inputgen`."""
    preamble: str = ""
    """Code that runs before every program."""
    answer: Literal["code", "text"] = "code"
    """With "text", the answer is a reply's last fenced block, or else the whole reply. Test code
    finds it in the variable `ANSWER`."""
    folder: str = ""
    """A folder of data that the task's suites may read. It must lie inside the card's folder."""


class TestColumns(Table):
    """The stricter suite, which the plus score also counts. It takes the keys of `[tests]`, apart
    from `command` and `report`.
    """

    kind: str = ""
    """An installed kind of suite, such as "sql", in place of the kinds that the columns show."""
    fields: dict[str, Any] = {}
    """The settings of that kind. A text is a template, and `"{column}"` alone is the whole cell."""
    code: str = ""
    """The column of test code: asserts, `check(candidate)`, unittest cases or a pytest file."""
    setup: str = ""
    """The column of code that runs before the test code."""
    io: str = ""
    """The column of objects with `inputs`, `outputs` and perhaps `fn_name`, as in APPS."""
    inputs: str = ""
    """The column of inputs: arguments if there is an entry point, or else standard input."""
    literal_inputs: str = ""
    """The column of arguments as Python writes them. The reference gives the expected values."""
    outputs: str = ""
    """The column of expected outputs. For calls, the default is what the reference returns."""
    tolerance: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0
    """How far a float may be from the expected one."""
    checker: str = ""
    """Source that defines `check(args, actual, expected)`, for tasks with several right answers."""
    same_process: bool | list[str] = False
    """Lets the tests of all tasks, or of those listed, share the program's process. A program
    can then cheat them."""


class BaseTests(TestColumns):
    """The base suite. Each row gets the first kind of test that it has cells for."""

    command: str = ""
    """For a folder of tasks, the shell command that runs the tests in place of pytest."""
    report: str = ""
    """The path of the JUnit XML file that this command writes."""


class RepositoryTable(Table):
    """With this table, each row is a [repository task](../repositories.md) in SWE-bench's shape,
    and `[task]` and `[tests]` do not apply.
    """

    path: str = ""
    """A clone, relative to the card. The default is the row's `repo`, from GitHub."""
    test: str = ""
    """The shell command that runs the tests, in which `{tests}` is the hidden files of tests.
    Without it, SWE-bench's pins and command for the row's `repo` and `version` are used."""
    python: str = ""
    """A version such as "3.9", or an interpreter's path. The default is evalharness's own."""
    packages: list[str] = []
    """The requirements that all the tasks share, such as the test tool."""
    install: str = ""
    """The shell command that installs the project from its checkout. It runs outside the sandbox,
    before any patch is applied."""
    build: str = ""
    """The shell command that compiles it again, after a patch that changes a compiled file. The
    default for a project with extension modules is `python setup.py build_ext --inplace`."""

    @property
    def recipe(self) -> Recipe | None:
        python = self.python or "{}.{}".format(*sys.version_info)
        return (
            Recipe(python, (tuple(self.packages),), self.install, self.build) if self.test else None
        )


class Prompting(Table):
    """How the model is asked."""

    stops: list[Annotated[str, Field(min_length=1)]] = []
    """Strings at which a direct completion ends."""
    example: str = ""
    """A template, as under `[task]`, for the solved rows that go before each question."""
    example_ids: list[str] = []
    """The ids of those rows."""
    system_prompt: str | None = None
    """The default for `--system-prompt`."""
    max_new_tokens: Count | None = None
    """The default for `--max-new-tokens`."""
    max_turns: Annotated[int, Field(ge=1, le=MOST_TURNS)] = 1
    """The default for `--max-turns`."""
    show_test_output: bool = False
    """Between turns, runs the hidden tests and shows the model their output. Results say so."""
    lead_in: bool = False
    """Begins the model's answer to a question, as is done for code to complete."""
    raw: bool = False
    """Gives a local model the question without its chat template."""


class OfficialSampling(Table):
    """With this table, its values and the card's prompts and limits are the official settings,
    and a summary lists where a run departs from them.
    """

    n_samples: Count = 1
    """The number of samples for each task."""
    temperature: NotNegative = 0.0
    """The temperature of the sampling."""
    top_p: Annotated[float, Field(gt=0, le=1)] = 0.95
    """The top-p of the sampling."""
    needs_chat: bool = False
    """Whether a run without a chat template counts as a departure."""


class CardLimits(Table):
    """Limits that replace the judge's defaults. Flags still override them."""

    min_time_limit: Positive | None = None
    """The CPU seconds that any test may take."""
    min_suite_time_limit: Positive | None = None
    """The CPU seconds that any suite may take."""
    max_memory_bytes: MemoryBytes | None = None
    """The memory for one program."""
    processes: Annotated[int, Field(ge=1, le=256)] | None = None
    """How many processes a program may have at once. By default, a Python program gets 32 if it
    or its tests start any."""


class Filter(Table):
    """Each filter keeps some of the rows, by a number, a text or a date."""

    column: str
    """The column to look at."""
    min: int | float | date | str | None = None
    """The lowest value that is kept."""
    max: int | float | date | str | None = None
    """The highest value that is kept."""
    values: list[Any] | None = None
    """The only values that are kept."""


class Card(Table):
    file: Path
    format_version: int = FORMAT_VERSION
    """The version of the card's format."""
    name: Annotated[str, AfterValidator(_plain_name)]
    """The benchmark's name. It may be left out, and is then the file's."""
    extends: str = ""
    """Another benchmark, to filter, or to give new extra tests, prompting, limits,
    `tests.tolerance` or `tests.checker`. Keys that would change its tasks are refused."""
    language: str = "python"
    """The language of the answers."""
    libraries: list[Annotated[str, Field(pattern=r"^\w[\w.-]*$")]] | None = None
    """The libraries that programs may import, as pip names them. The default is all that are
    installed."""
    common_imports: list[str] = []
    """Slow modules to import once, and not for every program."""
    metrics: list[Annotated[str, Field(pattern=r"^[^:]+$")]] = []
    """Installed metrics to score it with, beside pass@k. A card cannot name a file of code."""
    forbids_training: bool = False
    """Whether its licence forbids training on it. `export` then refuses its results."""
    source: Source = Source()
    task: TaskTemplates = TaskTemplates()
    tests: BaseTests = BaseTests()
    extra_tests: TestColumns | None = None
    suites: dict[Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")], TestColumns] = {}
    """Further suites by name, each with the keys of `[extra_tests]`. A suite's score counts those
    before it too. With these, `[tests]` may be left out."""
    repository: RepositoryTable | None = None
    prompting: Prompting = Prompting()
    limits: CardLimits = CardLimits()
    official: OfficialSampling | None = None
    filter: list[Filter] = []

    @property
    def folder(self) -> Path | None:
        """The folder of tasks that it points at, if any."""
        path = self.file.parent / self.source.path
        return path if self.source.path and path.is_dir() else None

    @property
    def suite_tables(self) -> dict[str, tuple[str, TestColumns]]:
        """By the suite's name: its table's name, and that table."""
        tables: dict[str, tuple[str, TestColumns]] = {}
        if self.tests.model_fields_set or not self.suites:
            tables[BASE] = "tests", self.tests
        if self.extra_tests:
            tables[PLUS] = "extra_tests", self.extra_tests
        for name, columns in self.suites.items():
            if tables.setdefault(name, (f"suites.{name}", columns))[1] is not columns:
                raise self.error(f"suites.{name}", f"[{tables[name][0]}] is that suite already.")
        return tables

    def error(self, where: str, problem: str) -> InputError:
        return InputError(f"{self.file}: {where}: {problem}")


def read_card(path: Path) -> Card:
    content = read_toml(path, FORMAT_VERSION)
    return checked(Card, {"name": path.stem, **content, "file": path}, path)


def refuse_inherited_keys(card: Card) -> None:
    """Under `extends`, the tasks and their base tests are the parent's."""
    extra = card.extra_tests
    unusable = {
        "source": set() if extra else card.source.model_fields_set,
        "task": card.task.model_fields_set - ({"id"} if extra else set()),
        "tests": card.tests.model_fields_set - COMPARING,
        "extra_tests": extra.model_fields_set - COMPARING - {"literal_inputs"} if extra else set(),
        "suites": {*card.suites},
        "repository": card.repository.model_fields_set if card.repository else set(),
        "prompting": card.prompting.model_fields_set & {"example", "example_ids"},
    }
    if "language" in card.model_fields_set:
        raise card.error(
            "language", f"it cannot go with extends, since {card.extends} decides that."
        )
    for table, keys in unusable.items():
        if keys:
            problem = f"it cannot go with extends, since {card.extends} decides that."
            raise card.error(f"{table}.{min(keys)}", problem)


def refuse_keys_for_rows(card: Card) -> None:
    """A folder of tasks has no columns."""
    tests = {"command", "report"} if card.tests.command else {"same_process"}
    unusable = {
        "source": card.source.model_fields_set - {"path"},
        "task": card.task.model_fields_set,
        "tests": card.tests.model_fields_set - tests,
        "extra_tests": card.extra_tests.model_fields_set if card.extra_tests else set(),
        "suites": {*card.suites},
        "prompting": card.prompting.model_fields_set & {"example", "example_ids", "lead_in"},
    }
    for table, keys in unusable.items():
        if keys:
            raise card.error(f"{table}.{min(keys)}", "it does not apply to this folder of tasks.")


def warn_of_idle_keys(card: Card, tasks: Iterable[Task]) -> None:
    def warn(table: str, keys: set[str], why: str) -> None:
        for key in sorted(keys):
            logger.warning("%s: %s.%s has no effect, since %s.", card.file, table, key, why)

    if card.source.path:
        hub_keys = card.source.model_fields_set & {
            "config",
            "hub_files",
            "revision",
            "split",
            "file",
        }
        warn("source", hub_keys, "the rows come from source.path")
    if card.repository:
        for table in ("task", "tests"):
            warn(table, getattr(card, table).model_fields_set, "its rows are repository tasks")
        if not card.repository.test:
            warn(
                "repository", card.repository.model_fields_set - {"path"}, "it has no test command"
            )
    if card.extends or card.folder or card.repository:
        return
    usable = [task for task in tasks if not task.defect]
    for suite, (table, columns) in card.suite_tables.items():
        keys = columns.model_fields_set
        if columns.kind:
            warn(table, keys - {"kind", "fields"}, f"the kind is {columns.kind}")
            continue
        warn(table, keys & {"fields"}, "no kind is named")
        is_code = {bool(t.suites[suite].sources) for t in usable if suite in t.suites}
        if is_code == {True}:
            warn(table, keys - {"code", "setup", "same_process", "io"}, "all rows have test code")
        if is_code == {False}:
            warn(table, keys & {"setup", "same_process"}, "no row has test code")
        if columns.literal_inputs and not columns.inputs:
            warn(table, keys & {"outputs"}, "the reference answers literal_inputs")
