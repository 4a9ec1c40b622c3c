"""The options that choose a benchmark, and some of its tasks."""

import click

from evalharness.cli.flags import flags
from evalharness.cli.parameters import adding, completing
from evalharness.support.declaration import declared
from evalharness.support.options import SubsetOptions, VariantOptions

DATASET = click.option(
    "--dataset",
    required=True,
    metavar="NAME",
    shell_complete=completing("benchmarks"),
    help="A name from `evalharness benchmarks`, or the path of a card or of a folder of tasks.",
)

dataset_options = adding([DATASET, flags(*declared(VariantOptions))])
subset_options = flags(*declared(SubsetOptions))
