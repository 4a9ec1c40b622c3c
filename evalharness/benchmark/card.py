"""A benchmark's card: the TOML file that says where its rows are and what their columns mean."""

from datetime import date
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from evalharness.errors import InputError
from evalharness.support.options import Count, MemoryBytes, NotNegative, Positive
from evalharness.support.validation import Table, checked, read_toml

FORMAT_VERSION = 1


class Source(Table):
    path: str = ""
    hub: str = ""
    config: str | None = None
    revision: str | None = None
    split: str = "test"
    file: str = ""
    """What is looked for in EVALHARNESS_DATA before the hub is asked."""
    rows: Count | None = None
    """How many the release has, so that a file with fewer gives a partial score."""


class TaskTemplates(Table):
    """In each, `{column}` stands for the row's value, and `{row}` for its number."""

    id: str = ""
    prompt: str = ""
    suffix: str = ""
    question: str = ""
    entry_point: str = ""
    reference: str = ""
    contract: str = ""
    preamble: str = ""


class TestColumns(Table):
    """Columns' names, up to `outputs`."""

    code: str = ""
    setup: str = ""
    io: str = ""
    inputs: str = ""
    literal_inputs: str = ""
    outputs: str = ""
    tolerance: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0
    checker: str = ""
    same_process: bool | list[str] = False


class BaseTests(TestColumns):
    command: str = ""
    """For a folder of tasks, in place of pytest."""
    report: str = ""


class Prompting(Table):
    stops: list[Annotated[str, Field(min_length=1)]] = []
    example: str = ""
    example_ids: list[str] = []
    system_prompt: str | None = None
    max_new_tokens: Count | None = None
    lead_in: bool = False
    raw: bool = False


class OfficialSampling(Table):
    n_samples: Count = 1
    temperature: NotNegative = 0.0
    top_p: Annotated[float, Field(gt=0, le=1)] = 0.95
    needs_chat: bool = False


class CardLimits(Table):
    min_time_limit: Positive | None = None
    min_suite_time_limit: Positive | None = None
    max_memory_bytes: MemoryBytes | None = None
    processes: Annotated[int, Field(ge=1, le=256)] | None = None


class Filter(Table):
    column: str
    min: int | float | date | str | None = None
    max: int | float | date | str | None = None
    values: list[Any] | None = None


class Card(Table):
    file: Path
    format_version: int = FORMAT_VERSION
    name: Annotated[str, Field(pattern=r"^\w[\w .+-]*$")]
    extends: str = ""
    language: str = "python"
    libraries: list[Annotated[str, Field(pattern=r"^\w[\w.-]*$")]] | None = None
    common_imports: list[str] = []
    source: Source = Source()
    task: TaskTemplates = TaskTemplates()
    tests: BaseTests = BaseTests()
    extra_tests: TestColumns | None = None
    prompting: Prompting = Prompting()
    limits: CardLimits = CardLimits()
    official: OfficialSampling | None = None
    filter: list[Filter] = []

    @property
    def folder(self) -> Path | None:
        """The folder of tasks that it points at, if any."""
        path = self.file.parent / self.source.path
        return path if self.source.path and path.is_dir() else None

    def error(self, where: str, problem: str) -> InputError:
        return InputError(f"{self.file}: {where}: {problem}")


def read_card(path: Path) -> Card:
    content = read_toml(path, FORMAT_VERSION)
    return checked(Card, {"name": path.stem, **content, "file": path}, path)
