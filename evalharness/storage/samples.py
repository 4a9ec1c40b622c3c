"""Samples files: the programs to judge."""

import gzip
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evalharness.benchmark.records import Benchmark
from evalharness.failure_kinds import CUT_OFF, FILTERED, REFUSED
from evalharness.storage.matching import check_benchmark, find_tasks
from evalharness.storage.sample_formats import Entry, program_files, read_entries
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

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> "Sample":
        extra = {key: value for key, value in row.items() if key not in ("task_id", "solution")}
        return cls(row["task_id"], row["solution"], extra)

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


def read_samples(path: Path, benchmark: Benchmark) -> list[Sample]:
    return samples_for(benchmark, read_entries(path), path)


def samples_for(benchmark: Benchmark, entries: Sequence[Entry], path: Path) -> list[Sample]:
    """A sample for an unknown task keeps the id that it came with."""
    check_benchmark(entries, benchmark, path)
    samples = []
    for entry, task_id in zip(entries, find_tasks(entries, benchmark), strict=True):
        prompt = benchmark.tasks[task_id].prompt if task_id and entry.follows_prompt else ""
        completion = entry.code if entry.follows_prompt else None
        samples.append(
            Sample(task_id or str(entry.task), prompt + entry.code, entry.extra, completion)
        )
    return samples


def stem(path: Path) -> str:
    return re.sub(
        r"(?i)(\.jsonl?|\.ndjson)?(\.gz)?$", "", path.resolve().name if path.is_dir() else path.name
    )


def write_samples(path: Path, samples: Iterable[Sample]) -> None:
    rows = (
        {"task_id": s.task_id, "solution": s.solution, **s.extra}
        if s.completion is None
        else {"task_id": s.task_id, "completion": s.completion, **s.extra}
        for s in samples
    )
    content = "".join(json.dumps(row) + "\n" for row in rows).encode()
    with replacing(path) as file:
        file.write(gzip.compress(content) if path.suffix.lower() == ".gz" else content)


def write_folder(folder: Path, samples: Sequence[Sample], like: Path | None = None) -> None:
    """Name the files as in the folder `like`, which the samples came from, or else by index."""
    if like:
        names = [file.relative_to(like) for file in program_files(like)]
    else:
        names = [Path(re.sub(r"\W", "_", s.task_id), f"{s.extra['index']}.py") for s in samples]
    for name, sample in zip(names, samples, strict=True):
        with replacing(folder / name, durable=False) as file:
            file.write(sample.solution.encode(errors="backslashreplace"))
