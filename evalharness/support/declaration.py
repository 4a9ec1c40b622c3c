"""How an option is declared: as a key of a TypedDict, annotated with its bounds and an `Option`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, Literal, get_args, get_origin

from annotated_types import Interval

UNBOUNDED = Interval()


class Changes(Enum):
    """What another value of an option can change."""

    ANSWERS = auto()
    """It is in the run record, so a run with another value cannot be resumed."""
    RESULTS = auto()
    """Stored answers stay good, but a leaderboard judges them again."""
    NOTHING = auto()


@dataclass(frozen=True, eq=False)
class Option:
    changes: Changes
    help: str
    default: Any = None
    """For a new option that changes answers it must be falsy, or older runs cannot be resumed."""
    field: str = ""
    """The settings field that it fills, if that is not spelled like the option."""
    metavar: str | None = None
    alias: str | None = None
    """Another spelling of the flag."""
    separator: str = "="
    """For a mapping: what stands between a name and its value on the command line."""
    completes: str | None = None
    """The entry-point group whose names the shell offers."""
    path: Literal["file", "folder", "maybe"] | None = None
    """A config's paths are relative to it. "maybe" is a path if it exists, and else a name."""
    in_configs: bool = True
    record_key: str | None = None
    """Its key in the run record, if that is not the name of its settings field."""

    # `declared` takes these three from the key and its annotation.
    name: str = ""
    type: Any = None
    bounds: Interval = UNBOUNDED

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def negative_flag(self) -> str:
        return "--no-" + self.name.replace("_", "-")

    @property
    def is_mapping(self) -> bool:
        return get_origin(self.type) is Mapping

    def value_in(self, options: Mapping[str, Any]) -> Any:
        value = options.get(self.name)
        if self.is_mapping:
            return dict(value or ())  # a flag gives pairs
        return self.default if value is None else value


def declared(table: type) -> dict[str, Option]:
    """The options of a TypedDict, in their order."""
    options = {}
    for name, annotation in table.__annotations__.items():
        kind, *bounds, option = get_args(annotation)
        options[name] = replace(
            option,
            name=name,
            field=option.field or name,
            type=kind,
            bounds=bounds[0] if bounds else UNBOUNDED,
        )
    return options
