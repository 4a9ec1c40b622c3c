"""Writing a report's folder."""

import json
from collections.abc import Sequence
from datetime import date
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from evalharness.errors import InputError
from evalharness.failure_kinds import FAILURE_KINDS
from evalharness.report import summary
from evalharness.report.boards import Board, Place, Standing, read_boards
from evalharness.report.details import FILE_NAME, write_details
from evalharness.report.exports import as_csv, as_evalplus_json, as_markdown, percent
from evalharness.support.files import replacing

STATIC = files(__package__) / "static"
GENERATOR = b'<meta name="generator" content="evalharness">'
SCRIPTS = ("elements.js", "table.js", "charts.js", "grid.js", "sample.js", "page.js")


def write_site(
    results: Sequence[Path], folder: Path, title: str, evalplus_keys: Sequence[str]
) -> Path:
    """Gives the first page's path."""
    if (page := folder / "index.html").exists() and GENERATOR not in page.read_bytes():
        raise InputError(f"{page} is not one of our reports, and would be lost. Move it away.")
    boards = read_boards(results, lambda run: write_details(run, folder / "data"))
    overview = summary.summarize(boards)
    pages = {
        "summary.md": summary.as_markdown(overview),
        "summary.tex": summary.as_latex(overview),
        "summary.csv": summary.as_csv(overview),
        "leaderboard.md": as_markdown(title, boards),
        "leaderboard.csv": as_csv(boards),
        "results.json": as_evalplus_json(boards, evalplus_keys),
        "index.html": _page(title, boards),
    }
    for name, text in pages.items():
        with replacing(folder / name, durable=False) as file:
            file.write(text.encode(errors="backslashreplace"))
    wanted = {name for board in boards for run in board.standings for name, _ in run.details}
    for path in (folder / "data").iterdir():
        if FILE_NAME.fullmatch(path.name) and path.name not in wanted:
            path.unlink(missing_ok=True)
    return page


def _page(title: str, boards: Sequence[Board]) -> str:
    data = {"kinds": FAILURE_KINDS, "boards": list(map(_board_data, boards))}
    return Template(_static("index.html")).substitute(
        title=escape(title),
        date=date.today(),
        style=_static("site.css"),
        script="\n".join(map(_static, SCRIPTS)),
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )


def _static(name: str) -> str:
    return (STATIC / name).read_text(encoding="utf-8")


def _board_data(board: Board) -> dict[str, Any]:
    numbers = {task: number for number, task in enumerate(board.tasks)}
    places = {id(standing): number for number, standing in enumerate(board.standings)}
    return {
        "dataset": board.dataset,
        "tasks": board.tasks,
        "runs": [_run_data(standing, numbers) for standing in board.standings],
        "tables": [
            {
                "suite": suite,
                "title": board.title(suite),
                "rows": [_row_data(p, places[id(p.standing)], board.tasks) for p in table],
            }
            for suite, table in board.tables.items()
        ],
    }


def _run_data(standing: Standing, numbers: dict[str, int]) -> dict[str, Any]:
    return {
        **standing.entry.model_dump(include={"name", "link", "size", "series", "step"}),
        "marks": standing.marks,
        "samples": standing.samples,
        "perTask": standing.samples_per_task,
        "details": [[name, [numbers[t] for t in tasks]] for name, tasks in standing.details],
    }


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


def _shade(share: float | None) -> str:
    """0 if no sample passed, 4 if all did, and thirds in between."""
    if share is None:
        return "-"
    return "0" if share == 0 else str(1 + int(share * 3))
