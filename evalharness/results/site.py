"""Writing a report's folder."""

import json
from collections.abc import Sequence
from datetime import date
from html import escape
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any

from evalharness.core.failure_kinds import FAILURE_KINDS
from evalharness.results.boards import Board, Place, Standing, read_boards
from evalharness.results.details import DataFiles, DetailsWriter, Index
from evalharness.results.exports import (
    LATEX,
    RANKS_NOTE,
    SCORES_NOTE,
    as_evalplus_json,
    figure,
    leaderboard_csv,
    leaderboard_markdown,
    percent,
)
from evalharness.results.paired import paired_difference
from evalharness.results.summary import Cell, Summary, as_csv, as_latex, as_markdown, summarize
from evalharness.support.errors import InputError
from evalharness.support.files import replacing

STATIC = resources.files(__package__) / "static"
GENERATOR = b'<meta name="generator" content="evalharness">'
SCRIPTS = (
    "elements address loading downloads table ranking summary charts grid failures "
    "comparison sample page"
)


def write_site(
    results: Sequence[Path], folder: Path, title: str, evalplus_keys: Sequence[str]
) -> Path:
    """Gives the first page's path."""
    if (page := folder / "index.html").exists() and GENERATOR not in page.read_bytes():
        raise InputError(f"{page} is not one of our reports, and would be lost. Move it away.")
    data_files = DataFiles(folder / "data")
    boards = read_boards(results, DetailsWriter(data_files).write)
    overview = summarize(boards)
    files = {
        "summary.md": as_markdown(overview),
        "summary.tex": as_latex(overview),
        "summary.csv": as_csv(overview),
        "leaderboard.md": leaderboard_markdown(title, boards),
        "leaderboard.csv": leaderboard_csv(boards),
        "results.json": as_evalplus_json(boards, evalplus_keys),
    }
    downloads = {name: data_files.write(text) for name, text in files.items()}
    pages = {**files, "index.html": _page(title, boards, overview, data_files, downloads)}
    for name, text in pages.items():
        with replacing(folder / name, durable=False) as file:
            file.write(text.encode(errors="backslashreplace"))
    data_files.remove_older()
    return page


def _page(
    title: str,
    boards: Sequence[Board],
    overview: Summary,
    data_files: DataFiles,
    files: dict[str, str],
) -> str:
    data = {
        "kinds": FAILURE_KINDS,
        "ranksNote": RANKS_NOTE,
        "latex": LATEX,
        "files": files,
        "summary": _summary_data(overview) if len(boards) > 1 else None,
        "boards": [_board_data(board, data_files) for board in boards],
    }
    return Template(_static("index.html")).substitute(
        title=escape(title),
        scores_note=escape(SCORES_NOTE),
        date=date.today(),
        style=_static("site.css"),
        script="\n".join(_static(f"{name}.js") for name in SCRIPTS.split()),
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )


def _static(name: str) -> str:
    return (STATIC / name).read_text(encoding="utf-8")


def _summary_data(overview: Summary) -> dict[str, Any]:
    def cell_data(cell: Cell | None) -> object:
        return cell and {
            "score": [cell.score, cell.low, cell.high],
            "notes": overview.references(cell),
        }

    return {
        "columns": overview.columns,
        "rows": [{"name": n, "cells": list(map(cell_data, r))} for n, r in overview.rows.items()],
        "caption": overview.caption,
        "commonNotes": overview.common_notes,
        "footnotes": overview.footnotes,
    }


def _board_data(board: Board, data_files: DataFiles) -> dict[str, Any]:
    numbers = {task: number for number, task in enumerate(board.tasks)}
    places = {id(standing): number for number, standing in enumerate(board.standings)}
    return {
        "tasks": board.tasks,
        "runs": [_run_data(standing, numbers) for standing in board.standings],
        "tables": [
            {
                "suite": suite,
                "title": board.title(suite),
                "rows": [_row_data(p, places[id(p.standing)], board.tasks) for p in table],
                "pairs": data_files.write(
                    [[_pair_data(a, b) for a in table[:row]] for row, b in enumerate(table)]
                ),
            }
            for suite, table in board.tables.items()
        ],
    }


def _run_data(standing: Standing, numbers: dict[str, int]) -> dict[str, Any]:
    def numbered(index: Index) -> object:
        return [[name, _spans([numbers[task] for task in tasks])] for name, tasks in index]

    return {
        **standing.entry.model_dump(include={"name", "link", "size", "series", "step"}),
        "marks": standing.marks,
        "metrics": [
            [name, [*map(figure, (v, *gap))]] for name, (v, gap) in standing.metrics.items()
        ],
        "slowest": standing.details.slowest,
        "samples": standing.samples,
        "perTask": standing.samples_per_task,
        "outcomesFile": standing.details.outcomes,
        "sampleFiles": numbered(standing.details.samples),
        "problemFiles": numbered(standing.details.problems),
    }


def _spans(numbers: Sequence[int]) -> list[list[int]]:
    """The first and last of each stretch of consecutive numbers, which keeps the page small."""
    spans: list[list[int]] = []
    for number in numbers:
        if spans and spans[-1][1] == number - 1:
            spans[-1][1] = number
        else:
            spans.append([number, number])
    return spans


def _row_data(place: Place, run: int, tasks: Sequence[str]) -> dict[str, Any]:
    shares = map(place.score.by_task.get, tasks)
    return {
        "run": run,
        "rank": place.rank,
        "scores": {
            k: [percent(number) for number in (value, *interval)]
            for k, (value, interval) in place.score.pass_at_k.items()
        },
        "failures": list(place.score.failures.items()),
        "cells": "".join(map(_shade, shares)),
    }


def _pair_data(a: Place, b: Place) -> list[object] | None:
    """The test that `compare` makes, of B less A. None if the two have no tests in common."""
    before, after = a.score.by_task, b.score.by_task
    tasks = [task for task in before if task in after]
    if not tasks or a.standing.digest != b.standing.digest:
        return None
    gap = paired_difference([before[t] for t in tasks], [after[t] for t in tasks])
    points = [float(percent(number)) for number in (gap.mean, *gap.interval)]
    return [*points, f"{gap.p_value:.2g}", gap.is_clear]


def _shade(share: float | None) -> str:
    """0 if no sample passed, 4 if all did, and thirds in between."""
    if share is None:
        return "-"
    return "0" if share == 0 else str(1 + int(share * 3))
