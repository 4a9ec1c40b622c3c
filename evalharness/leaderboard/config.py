"""A leaderboard's TOML file. Its docstrings become docs/reference/config.md."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from evalharness.storage.entries import Facts
from evalharness.support.validation import Table, checked, read_toml

FORMAT_VERSION = 1
Name = Annotated[str, Field(min_length=1)]


class EntryTable(Facts, extra="allow"):
    """One model, or one set of samples. An entry takes any option, and these keys."""

    name: Name | None = None
    """What the site calls it."""
    model: Name | None = None
    """A model's name or folder. In a pattern such as `ckpt/step-*`, the last number is the step."""
    samples: dict[str, Name] = {}
    """In place of a model, a file or a pattern for each dataset. What `*` matches is the name."""
    datasets: list[Name] | None = None
    """Its own benchmarks, in place of the config's."""
    settings: list[Name] | None = None
    """The names of the settings that it runs under. The default is all of them."""


class Config(Table):
    file: Path
    format_version: int = FORMAT_VERSION
    """The version of the config's format."""
    title: str = "Leaderboard"
    """The site's heading."""
    output: Name = "leaderboard"
    """The folder for `runs`, `logs` and `site`."""
    datasets: list[Name] = []
    """The benchmarks, as names, cards or folders of tasks."""
    defaults: dict[str, Any] = {}
    """Options for every entry."""
    settings: dict[Name, dict[str, Any]] = {}
    """Named sets of options. Each model runs once under each, such as greedy and sampled."""
    entries: Annotated[list[EntryTable], Field(min_length=1)]

    def locate(self, path: str) -> Path:
        """Paths are relative to the config, wherever it is run from."""
        return self.file.resolve().parent / Path(path).expanduser()


def read_config(path: Path) -> Config:
    return checked(Config, {**read_toml(path, FORMAT_VERSION), "file": path}, path)
