"""The options that say what to generate, shared by the commands that can."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import click
from click.core import ParameterSource

from evalharness.cli.flags import flags
from evalharness.cli.parameters import adding
from evalharness.support.declaration import declared
from evalharness.support.options import GenerateOptions

MODEL = click.option(
    "--model", metavar="NAME", help="A checkpoint's folder, or a hub or served name."
)

model_options = adding([MODEL, flags(*declared(GenerateOptions))])  # they include a subset's


def as_given(options: Mapping[str, Any]) -> dict[str, Any]:
    """Without the flags' defaults, since a temperature of 0 that the user typed is a choice."""
    source = click.get_current_context().get_parameter_source
    return {k: v for k, v in options.items() if source(k) is not ParameterSource.DEFAULT}


@contextmanager
def resumable(keeps_answers: bool = True) -> Iterator[None]:
    """Tells the user who presses Ctrl-C that nothing is lost."""
    try:
        yield
    except KeyboardInterrupt:
        command = "the same command" + ("" if keeps_answers else ", without --no-resume,")
        click.echo(f"\nThe work so far is saved, and {command} resumes it.", err=True)
        raise
