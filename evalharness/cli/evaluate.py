"""`evalharness evaluate`."""

import json
import logging
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path
from statistics import fmean
from typing import Any

import click

from evalharness.cli.options import (
    Grouped,
    as_given,
    check_source,
    flags,
    judge_options,
    load_all,
    model_options,
    report_options,
    resumable,
    several_datasets,
)
from evalharness.support.errors import InputError, require_posix
from evalharness.support.options import (
    ScoreOptions,
    declared,
    filled,
)
from evalharness.support.terminal import printable

logger = logging.getLogger(__name__)


@click.command(cls=Grouped)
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
@report_options
@flags(*declared(ScoreOptions))
@judge_options
@model_options
def evaluate(
    dataset: Sequence[str],
    mini: bool,
    noextreme: bool,
    samples: Path | None,
    as_json: bool,
    log_to: Sequence[str],
    **options: Any,
) -> None:
    """Judge a samples file, or a model's answers as they arrive, and print pass@k."""
    from evalharness.judge.launch import early_worker

    require_posix()
    if samples:
        click.get_current_context().with_resource(early_worker())

    from evalharness.api.evaluation import judge_file
    from evalharness.benchmarks.loading import in_each_language
    from evalharness.benchmarks.subset import chosen_subset
    from evalharness.cli.summary import scores_object, tell
    from evalharness.generation.run_record import Prices
    from evalharness.judge.settings import JudgeSettings
    from evalharness.results.metrics import Scoring
    from evalharness.results.results import Results

    check_source(samples, options)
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

    with resumable(options["resume"]) if options["model"] else nullcontext():
        runs: Iterable[Results]
        if samples:
            chosen = chosen_subset(options), filled(JudgeSettings, options), scorings[0]
            runs = [judge_file(benchmarks[0], samples, *chosen, options["extract"], output)]
        else:
            from evalharness.api.model_evaluation import judge_jobs
            from evalharness.generation.run import GenerationRun, codegen_settings

            settings = codegen_settings(as_given(options))
            jobs = [GenerationRun(benchmark, settings) for benchmark in benchmarks]
            runs = judge_jobs(dict(zip(jobs, scorings, strict=True)), output)
        for results in runs:
            tell(results, prices, log_to, err=as_json or is_several)
            scores[results.dataset] = scores_object(results, prices)
            files.append(results.path)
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
