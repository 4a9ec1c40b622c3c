"""`evalharness evalperf`."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from evalharness.cli.options import (
    POSITIVE,
    Grouped,
    as_given,
    check_source,
    judge_options,
    model_options,
    report_options,
    resumable,
)
from evalharness.support.errors import require_posix
from evalharness.support.options import filled
from evalharness.support.terminal import printable

OFFICIAL = {"n_samples": 100, "temperature": 1.0}


@click.command(cls=Grouped)
@click.option(
    "--samples",
    type=click.Path(exists=True, path_type=Path),
    help="The programs to measure. Without it, --model generates them.",
)
@click.option(
    "--min-correct",
    type=POSITIVE,
    default=10,
    show_default=True,
    help="A task with fewer right samples gets no DPS.",
)
@click.option(
    "--max-profile",
    type=POSITIVE,
    help="How many right samples of a task are measured. Default: twice --min-correct.",
)
@click.option(
    "--meter",
    type=click.Choice(["instructions", "time"]),
    default="instructions",
    show_default=True,
    help="CPU time is quicker than valgrind, but does not repeat exactly.",
)
@report_options
@judge_options
@model_options
def evalperf(
    samples: Path | None,
    min_correct: int,
    max_profile: int | None,
    meter: str,
    as_json: bool,
    log_to: Sequence[str],
    **options: Any,
) -> None:
    """Score how fast right programs are, by EvalPerf's DPS, and write EvalPerf's results files.

    Here --n-samples is 100 and --temperature is 1, unless you give them.
    """
    require_posix()
    from evalharness.api.evaluation import judge_file
    from evalharness.api.model_evaluation import judge_model
    from evalharness.benchmarks.loading import load_benchmark
    from evalharness.benchmarks.subset import chosen_subset
    from evalharness.cli.summary import scores_object, tell
    from evalharness.generation.run import GenerationRun, codegen_settings
    from evalharness.generation.run_record import Prices
    from evalharness.judge.settings import JudgeSettings
    from evalharness.results.evalperf_files import write_evalperf_files
    from evalharness.results.files import results_stem
    from evalharness.results.metrics import Scoring
    from evalharness.suites.meters import meter_here

    check_source(samples, options, also_for_samples=OFFICIAL)
    given = {**OFFICIAL, **as_given(options)}
    count = given["n_samples"]
    limits = {"min_correct": min_correct, "max_profile": max_profile or min(2 * min_correct, count)}
    if not min_correct <= limits["max_profile"] <= count:
        raise click.UsageError("--max-profile must lie between --min-correct and --n-samples.")
    meter_here(meter == "instructions")
    benchmark = load_benchmark("evalperf")
    profiler: Any = benchmark.follow_up
    benchmark = replace(benchmark, follow_up=replace(profiler, meter=meter, **limits))
    scoring = Scoring.of(benchmark, k=[1])
    with resumable():
        if samples:
            chosen = chosen_subset(options), filled(JudgeSettings, options), scoring
            results = judge_file(benchmark, samples, *chosen, None, None, count)
        else:
            results = judge_model(GenerationRun(benchmark, codegen_settings(given)), scoring, None)
    stem = results_stem(results.path)
    start = f"{results.path.parent}/{stem}_" if stem else f"{results.path.parent}/"
    config = {**{name: given[name] for name in OFFICIAL}, **limits, "meter": results.head.meter}
    brief = write_evalperf_files(start, config, results.tasks, profiler.rows)
    click.echo(printable(f"For EvalPerf's leaderboard: {brief}"), err=True)
    prices = filled(Prices, options)
    tell(results, prices, log_to, err=as_json)
    if as_json:
        click.echo(json.dumps({results.dataset: scores_object(results, prices)}, indent=2))
