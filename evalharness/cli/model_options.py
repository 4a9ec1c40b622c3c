"""The options that say what to generate, shared by the commands that can."""

import click

from evalharness.cli.flags import flags
from evalharness.cli.parameters import NamedValue, adding
from evalharness.support.declaration import declared
from evalharness.support.options import GenerateOptions

__all__ = ["NamedValue", "model_options"]

MODEL = click.option(
    "--model", metavar="NAME", help="A checkpoint's folder, or a hub or served name."
)

model_options = adding([MODEL, flags(*declared(GenerateOptions))])  # they include a subset's
