"""Tasks grouped by the value in one of their columns."""

from collections.abc import Iterable

from evalharness.benchmark.records import Benchmark
from evalharness.errors import InputError

NO_VALUE = "(no short value)"


def find_column(benchmark: Benchmark, name: str) -> str:
    columns = sorted({column for task in benchmark.tasks.values() for column in task.facts})
    alike = [column for column in columns if column.casefold() == name.strip().casefold()]
    if not alike:
        known = f"It has {', '.join(columns)}." if columns else "It has none."
        raise InputError(f"--by: {benchmark.name} has no column {name!r} to group by. {known}")
    return name if name in alike else alike[0]


def group_tasks(benchmark: Benchmark, task_ids: Iterable[str], column: str) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for task_id in task_ids:
        value = benchmark.tasks[task_id].facts.get(column)
        groups.setdefault(NO_VALUE if value is None else str(value), []).append(task_id)
    return dict(sorted(groups.items()))
