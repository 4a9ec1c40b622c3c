"""`evalharness benchmarks`, `check` and `inputgen`: the commands about benchmarks themselves."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from evalharness.cli.dataset_options import dataset_options, subset_options
from evalharness.cli.judge_options import judge_options
from evalharness.cli.parameters import POSITIVE
from evalharness.cli.terminal import one_line, printable
from evalharness.errors import InputError
from evalharness.support.extras import require_posix


@click.command()
def benchmarks() -> None:
    """List the benchmarks that --dataset takes by name. It also takes a card's path."""
    for line in benchmark_lines():
        click.echo(printable(line))


def benchmark_lines() -> Iterator[str]:
    from evalharness.benchmark.download import no_downloads
    from evalharness.benchmark.loading import load_benchmark
    from evalharness.support import plugins

    for name in plugins.installed(plugins.BENCHMARKS):
        try:
            with no_downloads():
                state = f"{len(load_benchmark(name).tasks)} tasks"
        except Exception as error:  # another package's benchmark may raise anything
            state = str(error)
        yield f"{name}: {state}"


@click.command()
@dataset_options
@click.option("--quick", is_flag=True, help="Only run each reference once.")
@subset_options
@judge_options
def check(dataset: str, mini: bool, noextreme: bool, quick: bool, **options: Any) -> None:
    """Report the tasks whose reference fails or varies, or that an empty program passes.

    The dataset may be given without its flag: evalharness check card.toml
    """
    require_posix()
    from evalharness.benchmark.loading import load_benchmark
    from evalharness.workflows.check import VACUOUS, check_tasks
    from evalharness.workflows.judging import judge_settings
    from evalharness.workflows.options import chosen_subset

    benchmark = load_benchmark(dataset, mini=mini, noextreme=noextreme)
    task_ids = chosen_subset(options).of(benchmark)
    findings = check_tasks(benchmark, task_ids, judge_settings(benchmark, options), quick)
    for finding in findings:
        line = ": ".join(filter(None, [finding.task_id, finding.kind, finding.cause]))
        click.echo(one_line(line))
    passing = len(task_ids) - sum(finding.kind != VACUOUS for finding in findings)
    click.echo(f"{passing} of {len(task_ids)} references pass.")
    for kind, count in Counter(finding.kind for finding in findings).most_common():
        click.echo(f"{kind}: {count}")


@click.command()
@dataset_options
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The new benchmark's card. Default: DATASET-more.toml",
)
@click.option("--count", type=POSITIVE, default=1000, show_default=True, help="Inputs per task.")
@click.option("--seed", type=int, default=0, show_default=True, help="The same one repeats them.")
@click.option(
    "--reduce-with",
    type=click.Path(exists=True, path_type=Path),
    multiple=True,
    help="Keep only the inputs needed to catch this samples file's wrong programs. Repeatable.",
)
@subset_options
@judge_options
def inputgen(
    dataset: str, mini: bool, noextreme: bool, output: Path | None, **options: Any
) -> None:
    """Write a new benchmark, whose extra tests are mutations of this one's base inputs.

    The dataset may be given without its flag: evalharness inputgen humaneval
    """
    require_posix()
    from evalharness.benchmark.loading import load_benchmark
    from evalharness.storage.samples import read_samples
    from evalharness.workflows import inputgen as work
    from evalharness.workflows.judging import judge_settings, open_judging
    from evalharness.workflows.options import chosen_subset

    benchmark = load_benchmark(dataset, mini=mini, noextreme=noextreme)
    card = output or Path(f"{benchmark.name}-more.toml")
    if card.suffix != ".toml" or card.resolve() == Path(dataset).resolve():
        raise InputError("--output must be a .toml file other than the dataset's own card.")
    chosen = [benchmark.tasks[task_id] for task_id in chosen_subset(options).of(benchmark)]
    if not (tasks := list(filter(work.can_extend, chosen))):
        raise InputError(
            f"{benchmark.name} has no task with both a reference and inputs to call it on."
        )
    samples = [s for path in options["reduce_with"] for s in read_samples(path, benchmark)]
    with open_judging(benchmark, judge_settings(benchmark, options)) as (judge, rules):
        inputs = work.generate_inputs(judge, rules, tasks, options["count"], options["seed"])
        if samples:
            inputs = work.reduce_inputs(judge, rules, benchmark, inputs, samples)
    work.write_extension(card, dataset, inputs)
    total = sum(map(len, inputs.values()))
    click.echo(f"{total} inputs, for {len(inputs)} of {len(benchmark.tasks)} tasks.", err=True)
    click.echo(printable(str(card)))
