"""Choosing some of a benchmark's tasks."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from typing import Any

from evalharness.core.benchmark import Benchmark
from evalharness.core.task_ids import TaskIds, task_number
from evalharness.support.errors import InputError
from evalharness.support.options import filled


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
            chosen = _in_window(benchmark, chosen, *self._window(benchmark.end_date_is_midnight))
        return chosen[: self.limit]

    def is_complete_in(self, benchmark: Benchmark) -> bool:
        """Whether tasks that come after these could not change what is chosen."""
        if not (benchmark.tasks and (self.tasks or self.limit)):
            return False
        try:
            chosen = self.of(benchmark)
        except InputError:
            return False
        return (
            set(self.tasks) <= benchmark.tasks.keys() if self.tasks else len(chosen) == self.limit
        )

    def excludes_dates(self, first_day: str, last_day: str) -> bool:
        start, end = self._window(ends_at_midnight=False)
        return start.date().isoformat() > last_day or end.date().isoformat() < first_day

    def _window(self, ends_at_midnight: bool) -> tuple[datetime, datetime]:
        start = _moment(self.start_date or date.min, "--start-date")
        end = _moment(self.end_date or date.max, "--end-date")
        is_whole_day = end.time() == time.min and not ends_at_midnight
        return start, datetime.combine(end, time.max) if is_whole_day else end


def _moment(value: object, what: str) -> datetime:
    """By the clock that it is written in, whatever its time zone."""
    day, clock, *_ = *re.split("[T ]", str(value).strip()), ""
    hours = re.match(r"\d\d:\d\d(:\d\d)?", clock)
    try:
        return datetime.combine(
            date.fromisoformat(day), time.fromisoformat(hours[0] if hours else "00")
        )
    except ValueError:
        raise InputError(f"{what} must be a date such as 2024-08-01, not {value!r:.40}.") from None


def _in_window(
    benchmark: Benchmark, task_ids: Sequence[str], first: datetime, last: datetime
) -> list[str]:
    metadata = {task_id: benchmark.tasks[task_id].metadata for task_id in task_ids}
    columns = {c for each in metadata.values() for c in each if re.search(r"(?i)(\b|_)date$", c)}
    if len(columns) != 1:
        raise InputError(
            f"A date window needs one column named date or NAME_date, and {benchmark.name} has "
            f"{len(columns)}. A card's filter can name any column."
        )
    [column] = columns
    days = {t: _moment(each.get(column), f"The {column} of {t}") for t, each in metadata.items()}
    if not (chosen := [task_id for task_id, day in days.items() if first <= day <= last]):
        known = f"{min(days.values()).date()} to {max(days.values()).date()}"
        raise InputError(f"No task is in that window: their dates are {known}.")
    return chosen


def _in_range(task_ids: Sequence[str], low: int, high: int) -> list[str]:
    numbers = {t: number for t in task_ids if (number := task_number(t)) is not None}
    chosen = [task_id for task_id, number in numbers.items() if low <= number < high]
    if not chosen:
        known = f"{min(numbers.values())} to {max(numbers.values())}" if numbers else "missing"
        raise InputError(
            f"--id-range {low} {high} holds no task: HIGH is excluded, "
            f"and the task numbers are {known}."
        )
    return chosen


def chosen_subset(options: Mapping[str, Any]) -> Subset:
    named = options.get("tasks") or ()
    tasks = re.findall(r"""[^\s,\[\]"']+""", ",".join(map(str, named)))
    if named and not tasks:
        raise InputError("--tasks names no task.")
    return filled(Subset, options, tasks=tasks)
