"""A leaderboard's TOML file."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from evalharness.storage.entries import Facts
from evalharness.support.validation import Table, checked, read_toml

FORMAT_VERSION = 1
Name = Annotated[str, Field(min_length=1)]


class EntryTable(Facts, extra="allow"):
    """Its other keys are `RunOptions`."""

    name: Name | None = None
    model: Name | None = None
    samples: dict[str, Name] = {}
    """By dataset."""
    datasets: list[Name] | None = None
    settings: list[Name] | None = None


class Config(Table):
    file: Path
    format_version: int = FORMAT_VERSION
    title: str = "Leaderboard"
    output: Name = "leaderboard"
    datasets: list[Name] = []
    defaults: dict[str, Any] = {}
    settings: dict[Name, dict[str, Any]] = {}
    entries: Annotated[list[EntryTable], Field(min_length=1)]

    def locate(self, path: str) -> Path:
        """Paths are relative to the config, wherever it is run from."""
        return self.file.resolve().parent / Path(path).expanduser()


def read_config(path: Path) -> Config:
    return checked(Config, {**read_toml(path, FORMAT_VERSION), "file": path}, path)
