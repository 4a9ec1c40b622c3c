"""`evalharness codegen` and `evalharness prompt`."""

import json
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import click

from evalharness.cli.options import (
    Grouped,
    as_given,
    dataset_options,
    load_all,
    model_options,
    resumable,
    several_datasets,
)
from evalharness.support.errors import InputError
from evalharness.support.terminal import printable

LAST_TOKENS = 8


@click.command(cls=Grouped)
@several_datasets
@model_options
def codegen(dataset: Sequence[str], mini: bool, noextreme: bool, **options: Any) -> None:
    """Have a model answer benchmarks, and print each samples file's path.

    Each answer is saved when it finishes. Run it again to generate only what is missing.
    """
    from evalharness.generation.codegen import check_jobs, generate_only
    from evalharness.generation.run import Engines, GenerationRun, codegen_settings

    settings = codegen_settings(as_given(options))
    jobs = [
        GenerationRun(benchmark, settings)
        for benchmark in load_all(dataset, mini, noextreme, options)
    ]
    if len(jobs) > 1:
        check_jobs(jobs, will_judge=jobs[0].is_multi_turn)
    with resumable(settings.resume), closing(Engines(jobs)) as engines:
        for job in jobs:
            generate_only(job, engines)
            click.echo(job.path)


@click.command(cls=Grouped)
@click.argument("task", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print the whole request, as JSON.")
@dataset_options
@model_options
def prompt(
    task: str | None, as_json: bool, dataset: str, mini: bool, noextreme: bool, **options: Any
) -> None:
    """Show exactly what codegen would send for TASK (default: the first). Loads no weights."""
    from dataclasses import asdict

    from evalharness.core.task_ids import TaskIds
    from evalharness.generation.request import MODE_NOTES
    from evalharness.generation.run import GenerationRun, codegen_settings

    settings = codegen_settings(as_given(options))
    wanted = {"tasks": [task]} if task else {**options, "limit": 1}
    job = GenerationRun(load_all([dataset], mini, noextreme, wanted)[0], settings)
    task_id = job.task_ids[0] if task is None else TaskIds(job.benchmark.tasks).find(task)
    if task_id is None:
        raise InputError(f"{job.benchmark.name} has no task {task!r}.")
    [request] = job.requests([(task_id, 0)])
    if job.plan.finding and not job.plan.finding.is_final:
        click.echo("A run first asks the model, and gives it room if it reasons.", err=True)
    mode, tokenizer = job.prompter.mode, job.prompter.tokenizer
    if as_json:
        click.echo(
            json.dumps({"mode": mode.value, "protocol": job.plan.protocol, **asdict(request)})
        )
        return

    lines = [
        f"Task: {task_id}",
        f"Mode: {MODE_NOTES[mode]}",
        f"Protocol: {job.plan.protocol}",
        f"Why: {job.plan.finding or 'it was set by --protocol'}",
        f"Stops: {', '.join(map(repr, request.stops)) or 'none'}",
        f"New tokens: at most {request.max_new_tokens}",
    ]
    if tokenizer:
        ids = request.token_ids
        lines.append(f"Prompt tokens: {len(ids)}, the first being {tokenizer.spell(ids[:2])}")
        lines.append(f"Last tokens: {tokenizer.spell(ids[-LAST_TOKENS:])}")
        if request.first_tokens:
            choices = len(request.first_tokens)
            lines.append(f"Healed: {request.healed_text!r}, which {choices} tokens begin with")
        if request.trimmed_text:
            lines.append(f"Trimmed: {request.trimmed_text!r}, which the model writes itself")
        lines += ["--- prompt", f"{request.text}"]
    for message in request.messages:
        lines += [f"--- {message['role']}", message["content"]]
    click.echo(printable("\n".join(lines)))
