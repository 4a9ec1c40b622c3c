"""The `evalharness` command, and how its errors reach the user."""

import atexit
import gc
import logging
import os
import sys
from typing import Any

import click

from evalharness.cli import evalplus
from evalharness.cli.benchmarks import benchmarks, check, inputgen
from evalharness.cli.compare import compare
from evalharness.cli.doctor import doctor
from evalharness.cli.evalperf import evalperf
from evalharness.cli.evaluate import evaluate
from evalharness.cli.export import export
from evalharness.cli.generate import codegen, prompt
from evalharness.cli.leaderboard import leaderboard, report
from evalharness.cli.repositories import mine, prepare
from evalharness.cli.sanitize import sanitize, syncheck
from evalharness.cli.serve import serve
from evalharness.cli.show import show
from evalharness.support.errors import HarnessError
from evalharness.support.terminal import WarningHandler, printable


class Commands(click.Group):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, words = super().resolve_command(ctx, args)
        if name and command and not ctx.resilient_parsing:
            words = evalplus.rewrite(name, command, words)
        return name, command, words

    def invoke(self, ctx: click.Context) -> Any:
        gc.set_threshold(20_000)  # or importing takes a tenth longer
        atexit.register(gc.freeze)  # or Python's ending takes a tenth of a second
        if not sys.stderr.isatty():  # transformers' bars would fill a log
            os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
        logger = logging.getLogger("evalharness")
        logger.handlers = [WarningHandler()]
        logger.setLevel(logging.INFO)
        logger.propagate = False
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when `| head` closes the pipe
        except (HarnessError, OSError) as error:
            click.echo(f"Error: {printable(str(error))}", err=True)
            ctx.exit(error.exit_status if isinstance(error, HarnessError) else 1)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="evalharness")
def main() -> None:
    """Measure how well language models write code."""


for command in (
    codegen,
    evaluate,
    evalperf,
    show,
    compare,
    export,
    leaderboard,
    report,
    sanitize,
    syncheck,
    prompt,
    benchmarks,
    check,
    inputgen,
    mine,
    prepare,
    serve,
    doctor,
):
    main.add_command(command)
