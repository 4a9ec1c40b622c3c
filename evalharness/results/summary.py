"""One table of models by benchmarks, with its footnotes, as Markdown, LaTeX and CSV."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from evalharness.core.task import PLUS
from evalharness.results.boards import Board, Place, Standing, read_boards
from evalharness.results.exports import csv_text, figure, for_latex, for_markdown, percent
from evalharness.results.results import CaveatKind

CAPTION = "Scores are pass@1 in percent, with 95% intervals over the tasks."
PLUS_CAPTION = "A name that ends in + counts the extra tests too."
METRIC_CAPTION = "A column that names another metric gives its mean over the tasks."
LATEX_COLUMNS, LATEX_ROWS = 3, 40  # as many as fit on a page
# Inside a document, LaTeX gives these two commands the same meaning.
LATEX_START = r"""% Compile this file by itself, or \input it. It needs no package.
\ifx\documentclass\usepackage \def\endofsummary{}\else
\documentclass{article}\begin{document}\def\endofsummary{\end{document}}\fi
\begingroup\footnotesize"""
LATEX_END = "\\endgroup\n\\endofsummary\n"


@dataclass(frozen=True)
class Cell:
    score: str
    low: str
    high: str
    notes: Sequence[str]


@dataclass(frozen=True)
class Summary:
    columns: Sequence[str]
    rows: Mapping[str, Sequence[Cell | None]]
    """By the model's name. None is a benchmark that it was not run on."""
    caption: str
    common_notes: Sequence[str]
    """Those that hold for every score."""
    footnotes: Sequence[str]

    def references(self, cell: Cell) -> list[int]:
        return [number for number, note in enumerate(self.footnotes, 1) if note in cell.notes]


def summary_markdown(results_files: Sequence[Path]) -> str:
    return as_markdown(summarize(read_boards(results_files)))


def summarize(boards: Sequence[Board]) -> Summary:
    """The best model on the benchmarks that most of the models share comes first."""
    tables = [(b.title(suite), b.tables[suite]) for b in boards for suite in reversed([*b.tables])]
    columns = [{place.standing.entry.name: place for place in table} for _, table in tables]

    ranked = [{name for name, place in column.items() if place.ranks} for column in columns]
    widest = max(ranked, key=len)
    shared = [number for number, names in enumerate(ranked) if names == widest]

    def merit(name: str) -> tuple[bool, float]:
        own = [columns[number] for number in shared] if name in widest else columns
        return name not in widest, -fmean(c[name].score.value for c in own if name in c)

    names = sorted(sorted({name for column in columns for name in column}), key=merit)
    titles = [title for title, _ in tables]
    rows = {n: [_cell(column[n]) if n in column else None for column in columns] for n in names}
    for board in boards:
        standings = {standing.entry.name: standing for standing in board.standings}
        for metric in board.metrics:
            titles.append(f"{board.dataset} {metric}")
            for name, row in rows.items():
                row.append(_metric_cell(standings[name], metric) if name in standings else None)
    cells = [cell for row in rows.values() for cell in row if cell]
    counts = Counter(note for cell in cells for note in cell.notes)
    captions = [CAPTION]
    if any(PLUS in board.tables for board in boards):
        captions.append(PLUS_CAPTION)
    if len(shared) < len(columns):
        captions.append("The order is by the benchmarks that most models share.")
    if any(board.metrics for board in boards):
        captions.append(METRIC_CAPTION)
    return Summary(
        titles,
        rows,
        " ".join(captions),
        [note for note, count in counts.items() if count == len(cells)],
        [note for note, count in counts.items() if count < len(cells)],
    )


def as_markdown(summary: Summary) -> str:
    """Padded, so that it can be read in a terminal too."""

    def text(cell: Cell | None) -> str:
        if not cell:
            return "not run"
        references = summary.references(cell)
        return f"{cell.score} ({cell.low} to {cell.high}) {references or ''}".rstrip()

    table = [["Model", *map(for_markdown, summary.columns)]]
    table += [[for_markdown(name), *map(text, row)] for name, row in summary.rows.items()]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in table]
    lines += ["", " ".join([summary.caption, *map(for_markdown, summary.common_notes)]), ""]
    lines += [f"{n}. {for_markdown(note)}" for n, note in enumerate(summary.footnotes, 1)]
    return "\n".join(lines).rstrip() + "\n"


def as_latex(summary: Summary) -> str:
    def text(cell: Cell | None) -> str:
        if not cell:
            return "not run"
        references = ",".join(map(str, summary.references(cell)))
        return rf"{cell.score} {{\tiny({cell.low}--{cell.high})}}\textsuperscript{{{references}}}"

    lines, rows = [LATEX_START], list(summary.rows.items())
    for left in range(0, len(summary.columns), LATEX_COLUMNS):
        part = slice(left, left + LATEX_COLUMNS)
        head = ["Model", *map(for_latex, summary.columns[part])]
        for top in range(0, len(rows), LATEX_ROWS):
            lines += [rf"\begin{{center}}\begin{{tabular}}{{{'l' * len(head)}}}", r"\hline"]
            lines += [" & ".join(head) + r" \\", r"\hline"]
            for name, row in rows[top : top + LATEX_ROWS]:
                lines.append(" & ".join([for_latex(name), *map(text, row[part])]) + r" \\")
            lines += [r"\hline", r"\end{tabular}\end{center}"]
    lines.append(rf"\noindent {for_latex(' '.join([summary.caption, *summary.common_notes]))}\par")
    for number, note in enumerate(summary.footnotes, 1):
        lines.append(rf"\noindent\textsuperscript{{{number}}}{for_latex(note)}\par")
    return "\n".join([*lines, LATEX_END])


def as_csv(summary: Summary) -> str:
    """Each score has its notes beside it, so that every row stands alone."""

    def parts(cell: Cell | None) -> list[object]:
        if not cell:
            return [""] * 4
        return [*map(float, (cell.score, cell.low, cell.high)), " ".join(cell.notes)]

    endings = ("", " low", " high", " notes")
    table: list[list[object]] = [["model", *(c + end for c in summary.columns for end in endings)]]
    for name, row in summary.rows.items():
        table.append([name, *(part for cell in row for part in parts(cell))])
    return csv_text(table)


def _cell(place: Place) -> Cell:
    value, (low, high) = place.score.pass_at_k[1]
    return Cell(percent(value), percent(low), percent(high), list(_notes(place.standing)))


def _metric_cell(standing: Standing, metric: str) -> Cell | None:
    if metric not in standing.metrics:
        return None
    value, (low, high) = standing.metrics[metric]
    return Cell(figure(value), figure(low), figure(high), list(_notes(standing)))


def _notes(run: Standing) -> Iterator[str]:
    yield f"Settings: {', '.join(run.settings)}."
    if run.choice:
        yield run.choice
    if run.is_partial:
        yield f"A partial score, over {len(run.tasks)} tasks, so not comparable with a full one."
    elif not run.is_ranked:
        yield "Its tasks or tests differ from those of the rest of its column."
    yield from (f"{c.text}." for c in run.caveats if c.kind is CaveatKind.CHEATABLE)
    if run.departures:
        yield f"Departs from the official settings: {'; '.join(run.departures)}."
    if labels := [c.label for c in run.caveats if c.kind is not CaveatKind.CHEATABLE]:
        yield f"Note: {', '.join(labels)}."
