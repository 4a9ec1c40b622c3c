"""Choosing some of a benchmark's tasks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from evalharness.benchmark.records import Benchmark
from evalharness.benchmark.task_ids import TaskIds
from evalharness.errors import InputError


@dataclass(frozen=True)
class Subset:
    """Each part narrows the others, and `limit` comes last."""

    tasks: Sequence[str] = ()
    id_range: tuple[int, int] | None = None
    limit: int | None = None
    start_date: date | str | None = None
    end_date: date | str | None = None

    def of(self, benchmark: Benchmark) -> list[str]:
        chosen = list(benchmark.tasks)
        if self.tasks:
            ids = TaskIds(chosen)
            if unknown := [name for name in self.tasks if not ids.find(name)]:
                raise InputError(f"{benchmark.name} has no task {', '.join(map(repr, unknown))}.")
            named = set(map(ids.find, self.tasks))
            chosen = [task_id for task_id in chosen if task_id in named]
        if self.id_range:
            chosen = _in_range(chosen, *self.id_range)
        if self.start_date or self.end_date:
            first = _day(self.start_date or date.min, "--start-date")
            last = _day(self.end_date or date.max, "--end-date")
            chosen = _in_window(benchmark, chosen, first, last)
        return chosen[: self.limit]


def _day(value: object, what: str) -> date:
    try:
        return date.fromisoformat(re.split("[T ]", str(value).strip())[0])
    except ValueError:
        raise InputError(f"{what} must be a date such as 2024-08-01, not {value!r:.40}.") from None


def _in_window(benchmark: Benchmark, task_ids: Sequence[str], first: date, last: date) -> list[str]:
    facts = {task_id: benchmark.tasks[task_id].facts for task_id in task_ids}
    columns = {c for each in facts.values() for c in each if re.search(r"(?i)(\b|_)date$", c)}
    if len(columns) != 1:
        raise InputError(
            f"A date window needs one column named date or NAME_date, and {benchmark.name} has "
            f"{len(columns)}. A card's filter can name any column."
        )
    [column] = columns
    days = {t: _day(each.get(column), f"The {column} of {t}") for t, each in facts.items()}
    if not (chosen := [task_id for task_id, day in days.items() if first <= day <= last]):
        known = f"{min(days.values())} to {max(days.values())}"
        raise InputError(f"No task is in that window: their dates are {known}.")
    return chosen


def _in_range(task_ids: Sequence[str], low: int, high: int) -> list[str]:
    numbers = {t: int(end[0]) for t in task_ids if (end := re.search(r"\d+$", t))}
    chosen = [task_id for task_id, number in numbers.items() if low <= number < high]
    if not chosen:
        known = f"{min(numbers.values())} to {max(numbers.values())}" if numbers else "missing"
        raise InputError(
            f"--id-range {low} {high} holds no task: HIGH is excluded, "
            f"and the task numbers are {known}."
        )
    return chosen
