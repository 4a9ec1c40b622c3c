"""Samples files: the programs to judge."""

import gzip
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evalharness.benchmark.records import INFILL, PYTHON, Benchmark, Task
from evalharness.errors import InputError
from evalharness.failure_kinds import CUT_OFF, FILTERED, REFUSED
from evalharness.formats import format_of
from evalharness.formats.file_rules import obvious_file
from evalharness.formats.files import Files, are_files
from evalharness.formats.infill import joined
from evalharness.languages.language import find_language
from evalharness.storage.matching import check_benchmark, find_tasks, for_its_instruction
from evalharness.storage.sample_formats import (
    DIFF,
    FAILED_EDIT,
    FILES,
    Entry,
    program_files,
    read_entries,
)
from evalharness.storage.spooled import SpooledList
from evalharness.support.files import replacing
from evalharness.support.options import MOST_TURNS

# Ours, and the providers' own words, which older files and other tools' files hold.
ENDINGS = {
    **dict.fromkeys([FILTERED, "content_filter", "recitation", "safety"], FILTERED),
    **dict.fromkeys([REFUSED, "refusal"], REFUSED),
}


@dataclass(frozen=True)
class Sample:
    task_id: str
    solution: str
    """A whole program."""
    extra: Mapping[str, Any] = field(default_factory=dict)
    """The row's other keys."""
    completion: str | None = None
    """The part after the prompt, if the file gave only that."""
    is_files: bool = False
    """Whether `solution` is an answer of files, as JSON."""

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> "Sample":
        extra = {key: value for key, value in row.items() if key not in ("task_id", "solution")}
        if "solution" not in row:
            return cls.of_files(row["task_id"], extra)
        return cls(row["task_id"], row["solution"], extra)

    @classmethod
    def of_files(cls, task_id: str, keys: Mapping[str, Any]) -> "Sample":
        answer = str(keys[FAILED_EDIT]) if keys.get(FAILED_EDIT) else keys[FILES]
        extra = {k: value for k, value in keys.items() if k not in (FILES, FAILED_EDIT, DIFF)}
        return cls(task_id, json.dumps(answer), extra, is_files=True)

    @property
    def answer_keys(self) -> dict[str, Any]:
        """Its answer, as a row holds it."""
        if self.is_files:
            answer = json.loads(self.solution)
            return {FILES: {}, FAILED_EDIT: answer} if isinstance(answer, str) else {FILES: answer}
        if self.completion is None:
            return {"solution": self.solution}
        return {"completion": self.completion}

    def fitted_to(self, task: Task) -> "Sample":
        """Where the answer is files, a plain program goes to the task's one obvious file."""
        if self.is_files or self.problem or not isinstance(format_of(task), Files):
            return self
        if self.spells_files(task):
            return Sample(self.task_id, self.solution, self.extra, is_files=True)
        if path := obvious_file(task):
            return Sample(self.task_id, json.dumps({path: self.solution}), self.extra, None, True)
        return self  # which fails, for want of files

    def spells_files(self, task: Task) -> bool:
        """Whether its text is a JSON object of files, for a task whose one file is not JSON."""
        if isinstance(format_of(task), Files) and not (obvious_file(task) or "").endswith(".json"):
            with suppress(RecursionError, ValueError):
                return are_files(json.loads(self.solution))
        return False

    @property
    def is_cut_off(self) -> bool:
        return self.extra.get("cut_off") is True or self.extra.get("finish_reason") == "length"

    @property
    def ending(self) -> str | None:
        """The kind of failure that it is if it fails, where the model did not end it by choice."""
        reason = str(self.extra.get("finish_reason")).lower()
        return CUT_OFF if self.is_cut_off else ENDINGS.get(reason)

    @property
    def max_turns(self) -> int:
        turns = self.extra.get("max_turns")
        return turns if type(turns) is int and 1 < turns <= MOST_TURNS else 1

    @property
    def earlier_programs(self) -> list[str]:
        """In a conversation, those that stood after each turn but the last."""
        programs = self.extra.get("turn_solutions")
        is_given = self.max_turns > 1 and isinstance(programs, list)
        return [str(p) for p in programs[: self.max_turns][:-1]] if is_given and programs else []

    @property
    def problem(self) -> str | None:
        """Why extraction found no program in the answer."""
        problem = self.extra.get("extraction_problem")
        return str(problem) if problem and not self.solution.strip() else None


def read_samples(path: Path, benchmark: Benchmark) -> Sequence[Sample]:
    return samples_for(benchmark, read_entries(path), path)


def samples_for(benchmark: Benchmark, entries: Sequence[Entry], path: Path) -> Sequence[Sample]:
    """A sample for an unknown task keeps the id that it came with."""
    entries = for_its_instruction(entries, benchmark, path)
    check_benchmark(entries, benchmark, path)
    samples: SpooledList[Sample] = SpooledList()
    for entry, task_id in zip(entries, find_tasks(entries, benchmark), strict=True):
        program, files = entry.code, entry.extra.get(FILES)
        takes_files = task_id and isinstance(format_of(benchmark.tasks[task_id]), Files)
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
    code = entry.code
    if entry.follows_prompt and task.answer_format == INFILL:
        return joined(task, code)
    if entry.follows_prompt:
        # MultiPL-E's tests bring the brace that its stops cut off.
        is_cut = task.language != PYTHON and not (task.instruction or task.question)
        return task.prompt + (_before(stops, code) if is_cut else code) + task.closing
    is_numbered = isinstance(entry.task, int)  # by its place in a list of generations
    if not (task.closing and is_numbered):
        return code
    # bigcode-evaluation-harness lists the stripped prompt with a completion that it has cut.
    added = code.removeprefix(task.prompt.strip())
    if added != code and _before(stops, added) == added:
        return code + task.closing
    return find_language(task.language).closed(code)


def _before(stops: Sequence[str], text: str) -> str:
    return text[: min((text.index(stop) for stop in stops if stop in text), default=None)]


def stem(path: Path) -> str:
    return re.sub(
        r"(?i)(\.jsonl?|\.ndjson)?(\.gz)?$", "", path.resolve().name if path.is_dir() else path.name
    )


def write_samples(path: Path, samples: Iterable[Sample]) -> None:
    rows = ({"task_id": s.task_id, **s.answer_keys, **s.extra} for s in samples)
    is_zipped = path.suffix.lower() == ".gz"
    with (
        replacing(path) as file,
        gzip.GzipFile("", "wb", fileobj=file) if is_zipped else nullcontext(file) as lines,
    ):
        lines.writelines(json.dumps(row).encode() + b"\n" for row in rows)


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
    return Path(re.sub(r"\W", "_", sample.task_id), f"{sample.extra['index']}{ending}")
