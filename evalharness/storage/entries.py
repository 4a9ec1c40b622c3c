"""`entry.json`: what a leaderboard says about the results files beside it."""

import json
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from evalharness.errors import InputError, check_format_version
from evalharness.support.files import replacing
from evalharness.support.validation import Table, checked

FORMAT_VERSION = 1
FILE_NAME = "entry.json"


class Facts(Table):
    """What only the leaderboard's keeper knows about a model."""

    link: Annotated[str, Field(pattern=r"(?i)^https?://\S+$")] | None = None
    """The model's web address."""
    size: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    """Its size in billions of parameters."""
    open_data: Annotated[
        Literal["none", "partial", "full"], BeforeValidator(lambda word: str(word).lower())
    ] = "none"
    """How much of its training data is public: "none", "partial" or "full"."""
    prompted: bool | None = None
    """Whether it was prompted as a chat model."""


class Entry(Facts):
    format_version: int = FORMAT_VERSION
    name: str
    series: str | None = None
    step: int | None = None
    """Its place among the checkpoints of `series`."""


def read_entry(folder: Path) -> Entry | None:
    path = folder / FILE_NAME
    try:
        content = dict(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return None
    except (TypeError, ValueError) as error:
        raise InputError(f"{path} is not a leaderboard's entry. Mend it, or remove it.") from error
    check_format_version(content, FORMAT_VERSION, path)
    return checked(Entry, content, path)


def write_entry(folder: Path, entry: Entry) -> None:
    with replacing(folder / FILE_NAME, durable=False) as file:
        file.write(entry.model_dump_json(indent=2).encode() + b"\n")
