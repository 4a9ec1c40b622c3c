"""`evalharness show`."""

import json
from collections.abc import Sequence
from pathlib import Path

import click

from evalharness.core.failure_kinds import ENDING_KINDS, FAILURE_KINDS
from evalharness.support.errors import InputError
from evalharness.support.terminal import one_line

RESULTS = click.Path(exists=True, path_type=Path)
KINDS = (*FAILURE_KINDS, *ENDING_KINDS)


def only_results(ctx: click.Context, param: click.Parameter, path: Path | None) -> Path | None:
    """A folder stands for the one results file in it."""
    if not (path and path.is_dir()):
        return path
    from evalharness.results.files import find_results

    if len(found := find_results([path])) > 1:
        listed = "".join(f"\n  {file}" for file in found[:20])
        raise InputError(f"{path} holds {len(found)} results files. Choose one:{listed}")
    return found[0]


def _kinds(ctx: click.Context, param: click.Parameter, values: Sequence[str]) -> list[str]:
    words = (word.replace("-", " ").replace("_", " ") for v in values for word in v.split(","))
    choice = click.Choice(KINDS, case_sensitive=False)
    return [choice.convert(word.strip(), param, ctx) for word in words]


@click.command()
@click.argument("results", type=RESULTS, callback=only_results)
@click.argument("task", required=False)
@click.option(
    "--kind",
    "kinds",
    multiple=True,
    callback=_kinds,
    metavar="KIND",
    help=f"Only the samples that failed in these ways: {', '.join(KINDS)}.",
)
@click.option(
    "--raw", is_flag=True, help="With TASK: also what the model wrote, before extraction."
)
@click.option(
    "--diff",
    "other",
    type=RESULTS,
    callback=only_results,
    metavar="OTHER",
    help="With TASK: how its programs differ in the results file OTHER.",
)
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list of the samples.")
def show(
    results: Path,
    task: str | None,
    kinds: Sequence[str],
    raw: bool,
    other: Path | None,
    as_json: bool,
) -> None:
    """List the failures in a RESULTS file, or show one TASK's programs and failing cases."""
    from evalharness.cli import failures
    from evalharness.core.task_ids import TaskIds
    from evalharness.results.results import Results

    if task is None and (raw or other):
        raise click.UsageError("--raw and --diff need a TASK.")
    if other and (kinds or as_json):
        raise click.UsageError("--diff does not go with --kind or --json.")

    def samples_in(run: Results, name: str) -> list[failures.Shown]:
        if not (task_id := TaskIds(run.tasks).find(name)):
            raise InputError(f"{run.path} has no task {name!r}.")
        return failures.of_task(run, task_id, with_answers=raw)

    run = Results.read(results)
    if kinds and not all(r.passed or r.kind for task in run.tasks.values() for r in task):
        raise InputError(f"{results} stores no kinds of failure. Judge it again with evaluate.")
    found = failures.noteworthy(run) if task is None else samples_in(run, task)
    samples = (each for each in found if not kinds or each.result.kind in kinds)
    if as_json:
        click.echo("[", nl=False)
        for number, sample in enumerate(samples):
            described = json.dumps(sample.as_object(with_texts=task is not None))
            click.echo(f"{',' * bool(number)}\n{described}", nl=False)
        click.echo("\n]")
        return
    if task is None:
        lines = failures.overview(run, samples)
    elif other:
        ours = list(samples)
        lines = failures.differences(ours, samples_in(Results.read(other), ours[0].task_id))
    else:
        lines = failures.programs(
            samples, run.head.references.get(TaskIds(run.tasks).find(task) or "", "")
        )
    for line in lines:
        click.echo(one_line(line))
