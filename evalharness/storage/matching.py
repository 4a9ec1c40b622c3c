"""Which task an entry is for, and which benchmark a file is for."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from evalharness.benchmark.download import no_downloads
from evalharness.benchmark.loading import load_benchmark
from evalharness.benchmark.records import PYTHON, Benchmark
from evalharness.benchmark.task_ids import TaskIds
from evalharness.errors import HarnessError, InputError
from evalharness.languages.language import find_language
from evalharness.storage.sample_formats import INSTRUCTION_KIND, Entry
from evalharness.storage.spooled import where
from evalharness.support import plugins

POOR_FIT, GOOD_FIT = 0.2, 0.5
# Those whose samples other tools give by number. Loading every benchmark would take minutes.
GUESSED = ("humaneval", "mbpp", "mbpp-original", "starter")


def find_tasks(entries: Sequence[Entry], benchmark: Benchmark) -> list[str | None]:
    ids, in_order = TaskIds(benchmark.tasks), dict(enumerate(benchmark.tasks))
    named = [entry.task for entry in entries]
    found = {
        task: in_order.get(task) if isinstance(task, int) else ids.find(task) for task in set(named)
    }
    tasks = [found[task] for task in named]
    is_python = all(task.language == PYTHON for task in benchmark.tasks.values())
    if is_python or not all(isinstance(task, int) for task in named):
        return tasks
    return _by_prompts(entries, tasks, benchmark)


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
    wanted = next((task.facts.get(INSTRUCTION_KIND) for task in benchmark.tasks.values()), None)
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
