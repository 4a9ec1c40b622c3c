"""`evalharness evaluate`."""

import logging
from pathlib import Path
from typing import Any

import click

from evalharness.cli.dataset_options import dataset_options
from evalharness.cli.flags import flags
from evalharness.cli.judge_options import judge_options
from evalharness.cli.model_options import as_given, model_options, resumable
from evalharness.cli.terminal import printable
from evalharness.support.declaration import declared
from evalharness.support.extras import require_posix
from evalharness.support.options import ScoreOptions

logger = logging.getLogger(__name__)


@click.command()
@dataset_options
@click.option(
    "--samples",
    type=click.Path(exists=True, path_type=Path),
    help="The programs to judge. Without it, --model generates them.",
)
@click.option(
    "--output-file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where the results go. Default: NAME.eval_results.json beside the samples.",
)
@flags(*declared(ScoreOptions))
@judge_options
@model_options
def evaluate(
    dataset: str, mini: bool, noextreme: bool, samples: Path | None, **options: Any
) -> None:
    """Judge a samples file, or a model's answers as they arrive, and print pass@k."""
    require_posix()
    from evalharness.benchmark.loading import load_benchmark
    from evalharness.cli.summary import summary_lines
    from evalharness.scoring.usage import Prices, usage_lines
    from evalharness.support.settings import filled
    from evalharness.workflows.job import Job
    from evalharness.workflows.options import codegen_settings
    from evalharness.workflows.runs import judge_file, judge_model

    if bool(samples) == bool(options["model"]):
        raise click.UsageError("Give either --samples or --model.")
    benchmark = load_benchmark(dataset, mini=mini, noextreme=noextreme)
    prices = filled(Prices, options)
    if samples:
        outcome, output = judge_file(benchmark, samples, options)
    else:
        job = Job(benchmark, codegen_settings(as_given(options)))
        with resumable(job.settings.resume):
            outcome, output = judge_model(job, options)
    for line in (*summary_lines(benchmark.name, outcome), *usage_lines(outcome.run, prices)):
        click.echo(printable(line))
    if outcome.raw_answers:
        logger.warning(
            "%d samples do not compile and look like raw answers, so the score is too low. "
            "Add --extract.",
            outcome.raw_answers,
        )
    click.echo(printable(f"Results: {output}"), err=True)
