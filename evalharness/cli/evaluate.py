"""`evalharness evaluate`."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

import click

from evalharness.cli.options import (
    as_given,
    flags,
    judge_options,
    load_all,
    model_options,
    resumable,
    several_datasets,
)
from evalharness.support.errors import InputError, require_posix
from evalharness.support.options import (
    OPTIONS,
    GenerateOptions,
    PriceOptions,
    ScoreOptions,
    SubsetOptions,
    declared,
    filled,
)
from evalharness.support.terminal import printable, some

if TYPE_CHECKING:
    from evalharness.results.results import Results

logger = logging.getLogger(__name__)

HEADINGS = {"base": "{} (base tests)", "plus": "{}+ (base + extra tests)"}
FOR_A_MODEL = {*declared(GenerateOptions)} - {*declared(SubsetOptions), *declared(PriceOptions)}


@click.command()
@several_datasets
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
@click.option("--json", "as_json", is_flag=True, help="Print only the scores, as one JSON object.")
@flags(*declared(ScoreOptions))
@judge_options
@model_options
def evaluate(
    dataset: Sequence[str],
    mini: bool,
    noextreme: bool,
    samples: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Judge a samples file, or a model's answers as they arrive, and print pass@k."""
    from evalharness.api.evaluation import judge_file, judge_jobs
    from evalharness.benchmarks.loading import in_each_language
    from evalharness.generation.run import GenerationRun, chosen_subset, codegen_settings
    from evalharness.generation.run_record import Prices, usage_lines
    from evalharness.judge.settings import JudgeSettings
    from evalharness.results.metrics import Scoring
    from evalharness.results.results import CaveatKind

    require_posix()
    if bool(samples) == bool(options["model"]):
        raise click.UsageError("Give either --samples or --model.")
    if len(dataset) > 1 and (samples or options["output_file"]):  # a script may override its own
        logger.warning("--samples and --output-file go with only one --dataset: the last is used.")
        dataset = dataset[-1:]
    families = {name.lower(): found for name in dataset if (found := in_each_language(name))[0]}
    if families and (samples or options["output_file"]):
        raise InputError(f"--samples and --output-file go with one language: {min(families)}-cpp.")
    benchmarks = load_all(dataset, mini, noextreme, options)
    is_several = len(benchmarks) > 1
    scorings = [Scoring.of(b, options["k"], options["by"], options["metric"]) for b in benchmarks]
    prices, output = filled(Prices, options), options["output_file"]
    scores, files = {}, []

    def tell(results: "Results") -> None:
        for line in (*summary_lines(results), *usage_lines(results.head.run, prices)):
            click.echo(printable(line), err=as_json or is_several)
        for caveat in results.caveats:
            if caveat.kind is CaveatKind.RAW_ANSWERS:
                logger.warning("%s", caveat.text)
        click.echo(printable(f"Results: {results.path}"), err=True)
        scores[results.dataset] = scores_object(results)
        files.append(results.path)

    if samples:
        if idle := [OPTIONS[name].flag for name in as_given(options) if name in FOR_A_MODEL]:
            logger.warning("These are for --model, so they have no effect: %s.", ", ".join(idle))
        chosen = chosen_subset(options), filled(JudgeSettings, options), scorings[0]
        tell(judge_file(benchmarks[0], samples, *chosen, options["extract"], output))
    else:
        settings = codegen_settings(as_given(options))
        jobs = [GenerationRun(benchmark, settings) for benchmark in benchmarks]
        with resumable(settings.resume):
            for results in judge_jobs(dict(zip(jobs, scorings, strict=True)), output):
                tell(results)
    for family, (names, lacking) in families.items():
        mean = fmean(scores[name]["pass_at_k"]["base"]["pass@1"] for name in names)
        is_partial = any(scores[name]["partial"] for name in names)
        scores[family] = {
            "average": mean,
            "datasets": names,
            "left_out": lacking,
            "partial": is_partial,
        }
    if as_json:
        click.echo(json.dumps(scores, indent=2))
    elif is_several:
        from evalharness.results.summary import summary_markdown

        click.echo(printable(summary_markdown(files)), nl=False)
    for family, (names, lacking) in () if as_json else families.items():
        over = ", ".join(name.rpartition("-")[2] for name in names)
        over += f" (without {', '.join(lacking)})" if lacking else ""
        kind = "partial average" if scores[family]["partial"] else "average"
        click.echo(f"{family}, the {kind} over {over}: {scores[family]['average']:.3f}")


def summary_lines(results: "Results") -> Iterator[str]:
    """EvalPlus's own come first and unchanged, for its scripts."""
    from evalharness.results.metrics import pass_at_1_line
    from evalharness.results.results import CaveatKind

    head, coverage = results.head, results.head.coverage
    for suite, scores in head.pass_at_k.items():
        yield HEADINGS.get(suite, f"{{}} ({suite} tests)").format(head.dataset)
        yield from (f"{name}:\t{value:.3f}" for name, value in scores.items())
    for suite, intervals in head.intervals.items():
        for name, (low, high) in intervals.items():  # without "pass@1", which scripts search for
            k = name.removeprefix("pass@")
            yield f"95% interval, {suite} tests, k={k}: {low:.3f} to {high:.3f}"
    for name, value in head.metrics.items():
        (low, high), count = head.metric_intervals[name], len(head.metrics_by_task[name])
        yield f"{name}:\t{value:.4g} (95% interval {low:.4g} to {high:.4g}, over {count} tasks)"
    if head.max_turns > 1:
        yield f"MULTI-TURN SCORE: up to {head.max_turns} turns, so not comparable with one."
    for turn, after in enumerate(
        map(pass_at_1_line, head.pass_at_k_by_turn, head.intervals_by_turn), 1
    ):
        yield f"After turn {turn}: {after}"
    for column, groups in head.pass_at_k_by_column.items():
        for label, group in groups.items():
            line = pass_at_1_line(group.pass_at_k, group.intervals)
            yield f"By {column}, {label} ({group.tasks} tasks): {line}".replace("\n", " ")
    yield from (c.text for c in results.caveats if c.kind is not CaveatKind.RAW_ANSWERS)
    which = "tasks with samples" if head.all_tasks < coverage.benchmark_tasks else "tasks"
    for suite, scores in head.pass_at_k_over_all_tasks.items():
        for name, share in scores.items():
            yield (
                f"Over all {head.all_tasks} {which}, counting those as failed, {suite} tests, "
                f"k={name.removeprefix('pass@')}: {share:.3f}"
            )
    if head.departures:
        yield f"Departs from the official settings: {'; '.join(head.departures)}"
    if failures := head.failures:
        kinds = ", ".join(f"{count} {kind}" for kind, count in failures.items())
        yield f"Failed: {sum(failures.values())} of {coverage.samples} samples ({kinds})"
    if modules := head.missing_modules:
        counts = [f"{count} {name}" for name, count in modules.items()]
        yield f"Failed for a missing module: {sum(modules.values())} samples ({some(counts)})"


def scores_object(results: "Results") -> dict[str, Any]:
    """For `--json`."""
    head = results.head
    return {
        "pass_at_k": head.pass_at_k,
        "intervals": head.intervals,
        "metrics": head.metrics,
        "partial": head.partial,
        "tasks": head.coverage.tasks,
        "samples": head.coverage.samples,
        "failures": head.failures,
        "results": str(results.path),
    }


def report_run(results: "Results", options: Mapping[str, Any], as_json: bool) -> None:
    for line in summary_lines(results):
        click.echo(printable(line), err=as_json)
    if as_json:
        click.echo(json.dumps({results.dataset: scores_object(results)}, indent=2))
