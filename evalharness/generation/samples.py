"""Samples files: which benchmark and task each entry is for, and how they are written."""

import gzip
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

from evalharness.answers.files import are_files
from evalharness.benchmarks.download import no_downloads
from evalharness.benchmarks.loading import load_benchmark
from evalharness.core.benchmark import Benchmark
from evalharness.core.sample import FILES, Sample
from evalharness.core.task import PYTHON, Task
from evalharness.core.task_ids import TaskIds, task_number
from evalharness.generation.sample_formats import (
    INSTRUCTION_KIND,
    Entry,
    program_files,
    read_entries,
)
from evalharness.languages.language import find_language
from evalharness.support import plugins
from evalharness.support.errors import HarnessError, InputError
from evalharness.support.files import replacing
from evalharness.support.spooled import SpooledList, where

POOR_FIT, GOOD_FIT = 0.2, 0.5
# Those whose samples other tools give by number. Loading every benchmark would take minutes.
GUESSED = ("humaneval", "mbpp", "mbpp-original", "starter")


def find_tasks(entries: Sequence[Entry], benchmark: Benchmark) -> list[str | None]:
    ids, in_order = TaskIds(benchmark.tasks), dict(enumerate(benchmark.tasks))
    named = [entry.task for entry in entries]
    if _lists_by_number(named, benchmark):
        in_order = {task_number(task_id) or 0: task_id for task_id in benchmark.tasks}
    found = {
        task: in_order.get(task) if isinstance(task, int) else ids.find(task) for task in set(named)
    }
    tasks = [found[task] for task in named]
    is_python = all(task.language == PYTHON for task in benchmark.tasks.values())
    if is_python or not all(isinstance(task, int) for task in named):
        return tasks
    return _by_prompts(entries, tasks, benchmark)


def _lists_by_number(named: Sequence[str | int], benchmark: Benchmark) -> bool:
    """As ENAMEL's files do, which have a list for each task of HumanEval, used or not."""
    last = named[-1] if named and isinstance(named[-1], int) else 0
    return last >= len(benchmark.tasks) and last == max(
        task_number(t) or 0 for t in benchmark.tasks
    )


def _by_prompts(
    entries: Sequence[Entry], placed: list[str | None], benchmark: Benchmark
) -> list[str | None]:
    """A copy of MultiPL-E may have another order, but listed programs begin with their prompts."""
    prompts = {t: task.prompt.strip() for t, task in benchmark.tasks.items() if task.prompt.strip()}
    told: dict[str | int, str] = {}
    for entry, place in zip(entries, placed, strict=True):
        if entry.task not in told:
            code = entry.code.lstrip()
            if fitting := [t for t, prompt in prompts.items() if code.startswith(prompt)]:
                told[entry.task] = (
                    place if place in fitting else max(fitting, key=prompts.__getitem__)
                )
    is_in_order = all(told.get(e.task, t) == t for e, t in zip(entries, placed, strict=True))
    return placed if is_in_order else [told.get(entry.task) for entry in entries]


def for_its_instruction(
    entries: Sequence[Entry], benchmark: Benchmark, path: Path
) -> Sequence[Entry]:
    """CanItEdit's tool writes the answers to both of a task's instructions side by side."""
    wanted = next((task.metadata.get(INSTRUCTION_KIND) for task in benchmark.tasks.values()), None)
    if not (wanted and entries):
        return entries
    if kept := where(entries, lambda e: e.extra.get(INSTRUCTION_KIND, wanted) == wanted):
        return kept
    other = str(entries[0].extra[INSTRUCTION_KIND])[:40]
    raise InputError(f"{path} answers {other!r}, but {benchmark.name} asks {wanted!r}.")


def check_benchmark(entries: Sequence[Entry], benchmark: Benchmark, path: Path) -> None:
    """Bare numbers and lists fit any benchmark's ids, so the functions' names count too."""
    tasks = find_tasks(entries, benchmark)
    _check_languages(entries, tasks, benchmark, path)
    if _lists_by_number([entry.task for entry in entries], benchmark):
        return
    by_place = isinstance(entries[0].task, int)
    if _fit(entries, benchmark) >= (GOOD_FIT if by_place else POOR_FIT) and (
        not by_place or all(tasks)
    ):
        return
    is_named = any(
        task and not str(e.task).isdecimal() for e, task in zip(entries, tasks, strict=True)
    )
    likely = None if is_named else likely_benchmark(entries)
    if likely and likely != benchmark.name:
        raise InputError(f"{path} is not for {benchmark.name}. It looks like --dataset {likely}.")
    if by_place:
        raise InputError(
            f"{path} lists programs by their tasks' order, but they do not fit the "
            f"{len(benchmark.tasks)} tasks of {benchmark.name}, counted from its first."
        )
    if not any(tasks):
        raise InputError(
            f"{path} has no sample for {benchmark.name}: its first task is "
            f"{str(entries[0].task)[:80]!r}, and the dataset's is {next(iter(benchmark.tasks))!r}."
        )


def _check_languages(
    entries: Sequence[Entry], tasks: Sequence[str | None], benchmark: Benchmark, path: Path
) -> None:
    """MultiPL-E's tasks have the same ids in every language."""
    for entry, task_id in zip(entries, tasks, strict=True):
        if entry.language and task_id:
            wanted = find_language(benchmark.tasks[task_id].language)
            if entry.language.lower() not in wanted.names:
                raise InputError(
                    f"{path} holds programs in {entry.language[:40]!r}, but {task_id} of "
                    f"{benchmark.name} is in {wanted.title}."
                )


def likely_benchmark(entries: Sequence[Entry]) -> str | None:
    """By the name in the first task's id, else by how well the usual benchmarks fit."""
    name = str(entries[0].task).strip().lower().rstrip("0123456789").rstrip("/_- ")
    if name in plugins.installed(plugins.BENCHMARKS):
        return name
    source = name.partition("_")[0]
    if entries[0].follows_prompt and entries[0].language and source in ("humaneval", "mbpp"):
        return f"multiple-{source}-{entries[0].language.rpartition('.')[2]}"
    # Any text holds a name such as "f", so a guess takes the function's definition.
    fits = {benchmark.name: _fit(entries, benchmark, "def {}(") for benchmark in _at_hand()}
    best = sorted(name for name, fit in fits.items() if fit >= max(GOOD_FIT, *fits.values()))
    # A tie is no answer, unless it is between a benchmark and its own editions.
    return best[0] if best and all(name.startswith(best[0]) for name in best) else None


def _fit(entries: Sequence[Entry], benchmark: Benchmark, sign: str = "{}") -> float:
    pairs = zip(entries, find_tasks(entries, benchmark), strict=True)
    return sum(
        entry.follows_prompt
        or sign.format(benchmark.tasks[task].entry_point.rpartition(".")[2]) in entry.code
        for entry, task in pairs
        if task
    ) / len(entries)


def _at_hand() -> Iterator[Benchmark]:
    for name in GUESSED:
        with suppress(HarnessError), no_downloads():
            yield load_benchmark(name)


def read_samples(path: Path, benchmark: Benchmark) -> Sequence[Sample]:
    return samples_for(benchmark, read_entries(path), path)


def samples_for(benchmark: Benchmark, entries: Sequence[Entry], path: Path) -> Sequence[Sample]:
    """A sample for an unknown task keeps the id that it came with."""
    entries = for_its_instruction(entries, benchmark, path)
    check_benchmark(entries, benchmark, path)
    samples: SpooledList[Sample] = SpooledList()
    for entry, task_id in zip(entries, find_tasks(entries, benchmark), strict=True):
        program, files = entry.code, entry.extra.get(FILES)
        takes_files = task_id and benchmark.tasks[task_id].answer_format.takes_files
        if files is not None and are_files(files) and (takes_files or not program):
            if task_id and not takes_files:
                raise InputError(f'{path}: {task_id} takes a "solution" and not "files".')
            samples.append(Sample.of_files(task_id or str(entry.task), entry.extra))
            continue
        if task_id:
            program = _whole_program(entry, benchmark.tasks[task_id], benchmark.direct_stops)
        completion = entry.code if entry.follows_prompt else None
        samples.append(Sample(task_id or str(entry.task), program, entry.extra, completion))
    return samples


def _whole_program(entry: Entry, task: Task, stops: Sequence[str]) -> str:
    if entry.follows_prompt:
        return task.answer_format.completed(entry.code, task, stops)
    is_listed = isinstance(entry.task, int)  # by its place in a list of generations
    return task.answer_format.listed(entry.code, task, stops) if is_listed else entry.code


def stem(path: Path) -> str:
    return re.sub(
        r"(?i)(\.jsonl?|\.ndjson)?(\.gz)?$", "", path.resolve().name if path.is_dir() else path.name
    )


def write_samples(path: Path, samples: Iterable[Sample]) -> None:
    is_zipped = path.suffix.lower() == ".gz"
    with (
        replacing(path) as file,
        gzip.GzipFile("", "wb", fileobj=file) if is_zipped else nullcontext(file) as lines,
    ):
        lines.writelines(json.dumps(sample.to_row()).encode() + b"\n" for sample in samples)


def write_folder(
    folder: Path, samples: Sequence[Sample], benchmark: Benchmark, like: Path | None = None
) -> None:
    """Name the files as in the folder `like`, which the samples came from, or else by index."""
    if any(sample.is_files for sample in samples):
        raise InputError("Answers that are files can be stored only as JSON Lines.")
    if like:
        names = [file.relative_to(like) for file in program_files(like)]
    else:
        names = [_file_for(sample, benchmark) for sample in samples]
    for name, sample in zip(names, samples, strict=True):
        with replacing(folder / name, durable=False) as file:
            file.write(sample.solution.encode(errors="backslashreplace"))


def _file_for(sample: Sample, benchmark: Benchmark) -> Path:
    task = benchmark.tasks.get(sample.task_id) or next(iter(benchmark.tasks.values()))
    ending = find_language(task.language).file_ending
    return Path(re.sub(r"\W", "_", sample.task_id), f"{sample.index}{ending}")
