"""The boards as Markdown, as CSV, and as the file behind EvalPlus's leaderboard."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from evalharness.prompting.records import Mode
from evalharness.report.boards import Board
from evalharness.report.escaping import csv_text, for_markdown

COLUMNS = "dataset suite rank_best rank_worst name k pass_at_k low high tasks samples marks link"
OPEN_DATA = {"none": "NONE", "partial": "Partial", "full": "Full"}


def percent(value: float) -> str:
    return f"{value * 100:.1f}"


def as_markdown(title: str, boards: Sequence[Board]) -> str:
    lines = [f"# {for_markdown(title)}"]
    for board in boards:
        for suite, table in board.tables.items():
            lines += ["", f"## {for_markdown(board.title(suite))}", ""]
            lines += ["| rank | model | pass@1 | 95% interval | notes |", "|---|---|--:|--:|---|"]
            for place in table:
                value, (low, high) = place.score.pass_at_k[1]
                name, marks = place.standing.entry.name, ", ".join(place.standing.marks)
                interval = f"{percent(low)} to {percent(high)}"
                cells = [
                    place.rank,
                    for_markdown(name),
                    percent(value),
                    interval,
                    for_markdown(marks),
                ]
                lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def as_csv(boards: Sequence[Board]) -> str:
    rows: list[Sequence[object]] = [COLUMNS.split()]
    for board in boards:
        for suite, table in board.tables.items():
            for place in table:
                run = place.standing
                for k, (value, interval) in place.score.pass_at_k.items():
                    row = [board.dataset, suite, *(place.ranks or ("", "")), run.entry.name, k]
                    row += [round(number, 6) for number in (value, *interval)]
                    row += [len(run.tasks), run.samples, ", ".join(run.marks), run.entry.link]
                    rows.append(row)
    return csv_text(rows)


def as_evalplus_json(boards: Sequence[Board], expected_keys: Iterable[str]) -> str:
    """That format has no marks, so it leaves out the scores that would mislead without one."""
    models: dict[str, Any] = {}
    for board in boards:
        for run in board.standings:
            if run.is_partial or not (run.is_usual and run.is_ranked):
                continue
            entry, was_chat = run.entry, run.mode and run.mode != Mode.DIRECT.value
            blank = {
                "link": entry.link or "",
                "open-data": OPEN_DATA[entry.open_data],
                "pass@1": dict.fromkeys(expected_keys),
                "prompted": was_chat if entry.prompted is None else entry.prompted,
                "size": entry.size,
            }
            models.setdefault(entry.name, blank)["pass@1"].update(
                {board.title(suite): float(percent(s.value)) for suite, s in run.suites.items()}
            )
    return json.dumps(models, indent=2) + "\n"
