"""`evalharness sanitize` and `evalharness syncheck`: looking at samples without running them."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from evalharness.support.errors import InputError
from evalharness.support.terminal import printable, some

if TYPE_CHECKING:
    from evalharness.core.benchmark import Benchmark
    from evalharness.core.sample import Sample

samples_option = click.option(
    "--samples",
    required=True,
    type=click.Path(exists=True, path_type=Path),
    help="A samples file or folder.",
)
dataset_option = click.option(
    "--dataset", metavar="NAME", help="The benchmark. Default: the one that the samples are for."
)


@click.command()
@samples_option
@dataset_option
@click.option("--inplace", is_flag=True, help="Replace the raw answers, which are then gone.")
@click.option("--debug-task", metavar="TASK", help="Only print this task's programs.")
def sanitize(samples: Path, dataset: str | None, inplace: bool, debug_task: str | None) -> None:
    """Extract the program from each raw answer, into NAME-sanitized.jsonl, and print that path."""
    from evalharness.answers.extraction import extract_if_known, extract_sample
    from evalharness.answers.files import diff
    from evalharness.benchmarks.subset import Subset
    from evalharness.generation.sample_formats import program_files
    from evalharness.generation.samples import stem, write_folder, write_samples
    from evalharness.support.spooled import SpooledList

    is_folder = samples.is_dir() and bool(program_files(samples))
    if inplace and not (is_folder or samples.name.lower().endswith((".jsonl", ".jsonl.gz"))):
        raise InputError(
            "--inplace is for JSON Lines and folders of programs: others would lose their form."
        )
    benchmark, answers = _read(samples, dataset)
    tasks = benchmark.tasks
    if debug_task:
        [task_id] = Subset([debug_task]).of(benchmark)
        for answer in (answer for answer in answers if answer.task_id == task_id):
            program = extract_sample(tasks[task_id], answer)
            keys = program.answer_keys
            text = diff(keys["files"], tasks[task_id]) if program.is_files else program.solution
            problem = program.problem or keys.get("failed_edit")
            click.echo(printable(f"# {task_id}\n{problem or text}"))
        return

    programs = SpooledList(extract_if_known((tasks.get(s.task_id), s)) for s in answers)
    suffix = "" if is_folder else ".jsonl"
    output = (
        samples if inplace else samples.resolve().with_name(f"{stem(samples)}-sanitized{suffix}")
    )
    if is_folder:
        write_folder(output, programs, benchmark, like=samples)
    else:
        write_samples(output, programs)
    empty = sum(bool(program.problem) for program in programs)
    unknown = sum(program.task_id not in tasks for program in programs)
    click.echo(
        f"Of {len(programs)} answers, {empty} hold no program, and {unknown} are for unknown tasks "
        "and were left as they were.",
        err=True,
    )
    click.echo(printable(str(output)))


@click.command()
@samples_option
@dataset_option
@click.option("--nsample-check", type=click.IntRange(min=1), help="Samples that each task needs.")
@click.option("--verbose", is_flag=True, help="Show the programs that do not compile.")
def syncheck(samples: Path, dataset: str | None, nsample_check: int | None, verbose: bool) -> None:
    """List the tasks that lack samples, and the samples that are empty or do not compile."""
    from evalharness.answers.extraction import source_files, syntax_problem
    from evalharness.answers.formats import looks_raw
    from evalharness.core.task import PYTHON
    from evalharness.languages.language import find_language

    benchmark, programs = _read(samples, dataset)
    counts: Counter[str] = Counter()
    lines, broken, raw = [], 0, 0
    languages = {task_id: task.language for task_id, task in benchmark.tasks.items()}
    usual = next(iter(languages.values()))
    for sample in programs:
        source, language = sample.solution, languages.get(sample.task_id, usual)
        problem = sample.answer_keys.get("failed_edit") if source.strip() else "it is empty"
        for path, text in source_files(sample, language).items():
            if not problem and (found := syntax_problem(text, language)):
                problem = f"{path}, {found}" if path else found
        if problem:
            broken, raw = broken + 1, raw + looks_raw(source, language)
            lines.append(f"{sample.task_id} sample {counts[sample.task_id]}: {problem}")
            if verbose:
                lines += [f"    {line}" for line in sample.solution.splitlines()]
        counts[sample.task_id] += 1

    wanted = nsample_check or max(counts.values())
    if short := [task for task in benchmark.tasks if counts[task] < wanted]:
        lines.append(f"{len(short)} tasks have fewer than {wanted} samples: {some(short)}")
    if unknown := [task for task in counts if task not in benchmark.tasks]:
        lines.append(f"Not in {benchmark.name}: {some(unknown)}")
    used = {*languages.values()}
    if unparsed := sorted(name for name in used if not find_language(name).has_parser):
        lines.append(f"There is no parser for {some(unparsed)}, so its syntax was not checked.")
    state = "compile" if used == {PYTHON} else "look well-formed. No compiler was run"
    lines.append(f"{len(programs) - broken} of {len(programs)} samples {state}.")
    if raw:
        lines.append(f"{raw} of the others look like raw answers: run evalharness sanitize.")
    click.echo(printable("\n".join(lines)))


def _read(path: Path, dataset: str | None) -> tuple["Benchmark", Sequence["Sample"]]:
    from evalharness.benchmarks.loading import load_benchmark
    from evalharness.generation.sample_formats import read_entries
    from evalharness.generation.samples import likely_benchmark, samples_for

    entries = read_entries(path)
    if not (name := dataset or likely_benchmark(entries)):
        raise InputError(f"Cannot tell which benchmark {path} is for. Name it with --dataset.")
    benchmark = load_benchmark(name)
    return benchmark, samples_for(benchmark, entries, path)
