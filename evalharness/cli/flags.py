"""The flags of declared options."""

from collections.abc import Callable, Sequence
from math import inf
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click
from annotated_types import Interval

from evalharness.cli.parameters import CommaSeparated, FiniteRange, NamedValue, adding, completing
from evalharness.support.declaration import UNBOUNDED, Option
from evalharness.support.options import OPTIONS


def flags(*names: str) -> Callable[[Any], Any]:
    """A decorator that gives a command these options."""
    return adding([_flag(OPTIONS[name]) for name in names])


def _flag(option: Option) -> Callable[[Any], Any]:
    if option.type is bool:
        # One that is on by default, or left to the engine, needs a way to switch it off.
        off = "" if option.default is False else f"/{option.negative_flag}"
        return click.option(
            option.flag + off, is_flag=True, default=option.default, help=option.help
        )
    return click.option(
        *filter(None, [option.flag, option.alias, option.name]),
        type=_flag_type(option),
        multiple=option.is_mapping or get_origin(option.type) is Sequence,
        default=option.default,
        show_default=True,
        metavar=option.metavar,
        shell_complete=completing(option.completes) if option.completes else None,
        help=option.help,
    )


def _flag_type(option: Option) -> Any:
    origin, parts = get_origin(option.type), get_args(option.type)
    if option.type in (int, float):
        return _number(option.type, option.bounds)
    if option.is_mapping:
        return NamedValue(option.separator)
    if origin is Literal:
        return click.Choice(parts, case_sensitive=False)
    if origin is tuple:
        return parts
    if origin is list:
        return CommaSeparated(_number(*get_args(parts[0])))
    if option.path == "file":
        return click.Path(exists=True, dir_okay=False, path_type=Path)
    if option.path == "folder":
        return click.Path(file_okay=False, path_type=Path)
    return str


def _number(kind: type, bounds: Interval) -> Any:
    if kind is int and bounds is UNBOUNDED:
        return int
    low: Any = bounds.ge if bounds.gt is None else bounds.gt
    high: Any = bounds.le if bounds.lt in (None, inf) else bounds.lt
    in_range = click.IntRange if kind is int else FiniteRange
    return in_range(low, high, min_open=low == bounds.gt, max_open=high == bounds.lt)
