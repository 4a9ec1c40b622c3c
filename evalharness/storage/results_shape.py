"""The parts of a results file that readers rely on. Any other key is let through."""

from typing import Any, Literal

from pydantic import TypeAdapter
from typing_extensions import Required, TypedDict

Status = Literal["pass", "fail", "timeout"]


class _Row(TypedDict, total=False):
    solution: Required[str]
    diff: str
    base_status: Required[Status]
    plus_status: Status | None
    base_fail_tests: list[Any] | None
    plus_fail_tests: list[Any] | None
    failure: dict[str, Any]
    extra: dict[str, Any]


class _RunRecord(TypedDict):
    settings: dict[str, Any]


class _Results(TypedDict, total=False):
    hash: str | None
    max_turns: int
    remarks: list[str]
    problems: dict[str, str]
    run: _RunRecord | None
    coverage: dict[str, Any]
    sandbox: dict[str, Any]
    limits: dict[str, Any]


def check_shape(content: dict[str, Any]) -> None:
    """Raises ValueError, or the error of reading `eval` as a mapping."""
    TypeAdapter(_Results).validate_python(content, strict=True)
    task_shape = TypeAdapter(list[_Row])
    for rows in content["eval"].values():
        task_shape.validate_python(rows, strict=True)
