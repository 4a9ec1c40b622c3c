"""`evalharness codegen`."""

from typing import Any

import click

from evalharness.cli.dataset_options import dataset_options
from evalharness.cli.model_options import as_given, model_options, resumable


@click.command()
@dataset_options
@model_options
def codegen(dataset: str, mini: bool, noextreme: bool, **options: Any) -> None:
    """Have a model answer a benchmark, and print the samples file's path.

    Each answer is saved when it finishes. Run it again to generate only what is missing.
    """
    from evalharness.benchmark.loading import load_benchmark
    from evalharness.workflows.codegen import generate_only
    from evalharness.workflows.job import Job
    from evalharness.workflows.options import codegen_settings

    settings = codegen_settings(as_given(options))
    job = Job(load_benchmark(dataset, mini=mini, noextreme=noextreme), settings)
    with resumable(settings.resume):
        generate_only(job)
    click.echo(job.path)
