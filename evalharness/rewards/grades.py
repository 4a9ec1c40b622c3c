"""What is graded, by which rules, and the outcome. The service takes and gives these as JSON."""

import io
import pickle
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, Protocol

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, ValidationError

from evalharness.support.validation import first_problem

TOKEN_VARIABLE = "EVALHARNESS_TOKEN"
ROUTE = "/v1/judge"
MOST_SECONDS = 600
DEEPEST_CELL = 100
OF_A_ROLLOUT = ("completion", "is_thinking")


Seconds = Annotated[float, Field(gt=0, le=MOST_SECONDS)]


def _seconds(cell: Any) -> float | None:
    """None for a cell that states no time, since many data sets leave it empty or 0."""
    if isinstance(cell, Mapping):
        cell = (cell.get("seconds") or 0) + (cell.get("nanos") or 0) / 1e9
    found = re.search(r"(?i)(\d+(?:\.\d+)?) *(ms|milli)?(?!.*\d)", str(cell))  # the end of a range
    seconds = float(found[1]) if found else 0
    is_milliseconds = found and (found[2] or seconds >= 250)
    return min(MOST_SECONDS, seconds / 1000 if is_milliseconds else seconds) or None


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


class RewardConfig(Record):
    dataset: str | None = None
    """The benchmark that the task ids belong to. Without one, each item brings its tests."""
    fraction: bool = False
    """Reward the share of tests passed, not all or nothing."""
    time_budget: Seconds | None = None
    """CPU seconds for all of a completion's tests, or 4 times the reference's time if that is more.
    Without it, each test has its row's `time_limit`, or 6 seconds."""
    speed: Annotated[float, Field(ge=0, lt=1)] = 0
    """The share of a right program's reward that depends on its cost, in a benchmark that measures
    it. Half of that share is paid at the reference's cost. A wrong program then earns nothing."""
    base_only: bool = False
    same_process: bool = False
    """Let tests share the program's process, where it can cheat them."""
    tolerance: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0
    checker: str = ""
    language: str = "python"

    def rules_alone(self) -> "RewardConfig":
        """Without the fields that a derived class adds."""
        return RewardConfig(**{name: getattr(self, name) for name in RewardConfig.model_fields})


class Item(Record):
    completion: str | list[str]
    """A raw answer, or the model's turns in a conversation. The last one with code counts."""
    task_id: str | int | None = None
    tests: Any = None
    """Test code, a list of such, or an object of `inputs`, `outputs` and perhaps `fn_name`."""
    setup: str = ""
    entry_point: str = ""
    prompt: str = ""
    """Code that the completion may continue."""
    language: str = ""
    """In place of the batch's."""
    time_limit: Annotated[Seconds | None, BeforeValidator(_seconds)] = None
    """The CPU seconds for each test: a number, a text such as "2 seconds", or a protobuf's
    `seconds` and `nanos`."""
    is_thinking: bool = False
    """Whether the prompt has opened a thought, which the completion must close."""

    def row_key(self) -> bytes:
        """The same for all the rollouts of a row. `repr` would refuse huge integers."""
        pickler = pickle.Pickler(key := io.BytesIO())
        pickler.fast = True  # so that equal values give equal bytes, whichever objects they share
        pickler.dump([cell for name, cell in vars(self).items() if name not in OF_A_ROLLOUT])
        return key.getvalue()


class Grade(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    reward: float | None
    """Null if there is an `error`."""
    kind: str | None = None
    """The kind of the first failure, such as "wrong answer"."""
    reason: str | None = None
    error: Literal["task", "judge"] | None = None
    """What kept it from being judged, through no fault of the program."""


def bad_row(reason: str) -> Grade:
    printable = reason.encode(errors="backslashreplace").decode()
    return Grade(reward=None, reason=printable, error="task")


def read_item(cells: object) -> Item | Grade:
    """A malformed item has its grade at once, and so fails alone."""
    try:
        return Item.model_validate(_plain(cells, DEEPEST_CELL))
    except RecursionError:
        return bad_row(f"the row is nested over {DEEPEST_CELL} deep")
    except ValidationError as error:
        return bad_row(f"the row is malformed ({first_problem(error).removeprefix(': ')})")


def _plain(cell: Any, depth: int) -> Any:
    """Rows read from Parquet hold NumPy arrays and numbers."""
    if type(cell) is str or (type(cell) is list and {*map(type, cell)} <= {str, int, float}):
        return cell
    if not depth:
        raise RecursionError
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    if isinstance(cell, Mapping):
        return {key: _plain(value, depth - 1) for key, value in cell.items()}
    if type(cell) in (list, tuple):
        return type(cell)(_plain(value, depth - 1) for value in cell)
    return cell


def grade_the_rest(
    rows: Sequence[Item | Grade], grade: Callable[[list[Item]], list[Grade]]
) -> list[Grade]:
    items = [row for row in rows if isinstance(row, Item)]
    grades = iter(grade(items) if items else [])
    return [next(grades) if isinstance(row, Item) else row for row in rows]


def _read_items(rows: object) -> list[Item | Grade]:
    if not isinstance(rows, list):
        raise ValueError("it must be a list")
    return [read_item(row) for row in rows]


class Batch(RewardConfig):
    items: Annotated[Sequence[Item], PlainValidator(_read_items, json_schema_input_type=list[Item])]
    """A malformed one fails alone: its grade takes its place."""


class Grades(BaseModel):
    grades: list[Grade]
    """In the order of the items."""


class Grader(Protocol):
    def grade(self, config: RewardConfig, items: Sequence[Item]) -> list[Grade]: ...
