"""`evalharness export`."""

from pathlib import Path

import click

from evalharness.cli.show import RESULTS, only_results
from evalharness.support.terminal import printable


@click.command()
@click.argument("results", type=RESULTS, callback=only_results)
@click.option(
    "--format",
    "form",
    type=click.Choice(["sft", "dpo"], case_sensitive=False),
    required=True,
    help="Chats that pass, or pairs of one that passes and one that fails.",
)
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    help="The JSON Lines file to write.",
)
def export(results: Path, form: str, output: Path) -> None:
    """Write the samples in RESULTS as training data, with the prompts that were sent."""
    from evalharness.results.results import Results
    from evalharness.results.training_data import write_training_data

    count = write_training_data(Results.read(results), form, output)
    click.echo(printable(f"Wrote {count} rows to {output}."))
