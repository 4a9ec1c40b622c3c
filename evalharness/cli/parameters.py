"""The types of option that several commands use."""

import json
import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import click

POSITIVE = click.IntRange(min=1)
PYTHON_WORDS = {"true": True, "false": False, "none": None}


class FiniteRange(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


class NamedValue(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    """A name, a separator, and a value that is JSON or else plain text."""

    def __init__(self, separator: str) -> None:
        self.separator = separator
        self.name = f"NAME{separator}VALUE"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        name, separator, text = (part.strip() for part in value.partition(self.separator))
        if not name or not separator:
            self.fail(f"write it as {self.name}.", param, ctx)  # the value may be a secret
        try:
            return name, json.loads(text)
        except ValueError as error:
            if text.startswith(("{", "[")):
                self.fail(f"the value of {name} is not JSON: {error}.", param, ctx)
            return name, PYTHON_WORDS.get(text.lower(), text)


class CommaSeparated(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    """`1,10`, also in Python's brackets."""

    name = "list"

    def __init__(self, item: Callable[..., Any]) -> None:
        self.item = item

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return [self.item(word, param, ctx) for word in value.strip("[]() ,").split(",")]


def adding(options: Sequence[Any]) -> Callable[[Any], Any]:
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


def completing(group: str) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    """For the shell: the names in an entry-point group."""

    def complete(ctx: click.Context, param: click.Parameter, start: str) -> list[str]:
        from evalharness.support.plugins import installed

        return [name for name in installed(f"evalharness.{group}") if name.startswith(start)]

    return complete
