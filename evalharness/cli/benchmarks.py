"""`evalharness benchmarks`, `check` and `inputgen`: the commands about benchmarks themselves."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from evalharness.cli.options import POSITIVE, dataset_options, flags, judge_options, subset_options
from evalharness.support.errors import InputError
from evalharness.support.options import filled
from evalharness.support.terminal import one_line, printable

if TYPE_CHECKING:
    from evalharness.api.check import Audit


@click.command()
def benchmarks() -> None:
    """List the benchmarks that --dataset takes by name. It also takes a card's path."""
    for line in benchmark_lines():
        click.echo(printable(line))


def benchmark_lines() -> Iterator[str]:
    from evalharness.benchmarks.download import no_downloads
    from evalharness.benchmarks.loading import LANG, load_benchmark
    from evalharness.support import plugins

    for name in plugins.installed(plugins.BENCHMARKS):
        if name.endswith(f"-{LANG}"):
            yield f"{name}: one for each language, such as {name.removesuffix(LANG)}cpp"
            continue
        try:
            with no_downloads():
                state = f"{len(load_benchmark(name).tasks)} tasks"
        except Exception as error:  # another package's benchmark may raise anything
            state = str(error)
        yield f"{name}: {state}"


@click.command()
@dataset_options
@click.option("--quick", is_flag=True, help="Only run each reference once.")
@click.option(
    "--samples",
    type=click.Path(exists=True, path_type=Path),
    help="Also give each task's pass rate over these programs.",
)
@flags("extract")
@click.option(
    "--keep",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the source's rows that have no fault to this JSON Lines, CSV or Parquet file.",
)
@click.option("--strict", is_flag=True, help="Exit with status 1 if any row has a fault.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@subset_options
@judge_options
def check(
    dataset: str, samples: Path | None, keep: Path | None, as_json: bool, **options: Any
) -> None:
    """List the rows that are unusable, flaky or duplicates, or whose tests are weak.

    The dataset may be given without its flag: evalharness check card.toml
    """
    from evalharness.answers.extraction import are_raw
    from evalharness.api.check import audit
    from evalharness.api.check_source import read_source, refuse_destination, write_rows
    from evalharness.benchmarks.subset import chosen_subset
    from evalharness.generation.samples import read_samples
    from evalharness.judge.settings import JudgeSettings

    if options["extract"] and not samples:
        raise InputError("--extract needs --samples.")
    if keep and samples and keep.resolve() == samples.resolve():
        raise InputError("--keep must name a file other than the samples.")
    source = read_source(dataset, options["mini"], options["noextreme"])
    if keep:
        refuse_destination(source, keep)
    programs = read_samples(samples, source.benchmark) if samples else ()
    result = audit(
        source,
        chosen_subset(options).of(source.benchmark),
        filled(JudgeSettings, options),
        options["quick"],
        programs,
        are_raw(programs, source.benchmark, options["extract"]) or options["extract"],
    )
    if as_json:
        click.echo(json.dumps(audit_object(result), indent=2))
    else:
        for line in audit_lines(result):
            click.echo(one_line(line))
    if source.refused:
        click.echo(
            "Other commands refuse this file while a row cannot be read or repeats an id.", err=True
        )
    if keep:
        write_rows(source, result.kept, keep)
        click.echo(printable(f"Kept {len(result.kept)} of {result.tasks} tasks: {keep}"), err=True)
    if options["strict"] and any(finding.is_fault for finding in result.findings):
        click.get_current_context().exit(1)


def audit_lines(audit: "Audit") -> Iterator[str]:
    for finding in audit.findings:
        yield ": ".join(filter(None, [finding.task_id, finding.kind, finding.cause]))
    for task_id, rate in audit.pass_rates.items():
        share = rate.passed / rate.samples
        yield f"{task_id}: pass rate {share:.3f} ({rate.passed} of {rate.samples})"
    yield f"{audit.passing_references} of {audit.tasks} references pass."
    for kind, count in Counter(finding.kind for finding in audit.findings).most_common():
        yield f"{kind}: {count}"


def audit_object(audit: "Audit") -> dict[str, Any]:
    rates = {t: {**asdict(r), "rate": r.passed / r.samples} for t, r in audit.pass_rates.items()}
    return {**asdict(audit), "pass_rates": rates}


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
    from evalharness.api import inputgen as work
    from evalharness.benchmarks.loading import load_benchmark
    from evalharness.benchmarks.subset import chosen_subset
    from evalharness.generation.samples import read_samples
    from evalharness.judge.settings import JudgeSettings, open_judge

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
    with open_judge(benchmark, filled(JudgeSettings, options)) as judge:
        inputs = work.generate_inputs(judge, tasks, options["count"], options["seed"])
        if samples:
            inputs = work.reduce_inputs(judge, benchmark, inputs, samples)
    work.write_extension(card, dataset, inputs)
    total = sum(map(len, inputs.values()))
    click.echo(f"{total} inputs, for {len(inputs)} of {len(benchmark.tasks)} tasks.", err=True)
    click.echo(printable(str(card)))
