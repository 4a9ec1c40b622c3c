"""The boards as Markdown, as CSV, and as the file behind EvalPlus's leaderboard."""

import csv
import io
import json
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from evalharness.generation.request import Mode
from evalharness.results.boards import Board, Place

logger = logging.getLogger(__name__)

LATEX = {
    **{char: rf"\{char}" for char in "#$%&_{}"},
    **{char: f"{{{char}}}" for char in "[]*"},  # after a row's end, they would be its options
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\`{}",
}
IN_EVERY_LATEX_FONT = re.compile("[ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ]")
COLUMNS = (
    "dataset suite rank_best rank_worst name k pass_at_k low high tasks samples marks link "
    "size failures"
)
SCORES_NOTE = (
    "pass@k is the chance, in percent, that at least one of k answers passes a task's tests, "
    "and + means that it must pass the extra tests too."
)
RANKS_NOTE = (
    "A model is tied for the ranks that paired tests leave open, allowing for the number of "
    "pairs tested. Two tied models may still differ when they are compared alone."
)
OPEN_DATA = {"none": "NONE", "partial": "Partial", "full": "Full"}


def for_markdown(text: str) -> str:
    """Web addresses and emoji's names too, which would otherwise become links and pictures."""
    return re.sub(r"[\\`*_\[\]<>|&!~#$@]|:(?=\S)|(?<=www)\.", r"\\\g<0>", _one_line(text))


def for_latex(text: str) -> str:
    """A character that pdflatex has no glyph for is spelled as its code point."""
    spelled = (
        LATEX.get(char, char) if IN_EVERY_LATEX_FONT.match(char) else f"(U+{ord(char):04X})"
        for char in _one_line(text)
    )
    return re.sub(r"([-'])(?=\1)", r"\1{}", "".join(spelled))  # no ligatures


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_inert, row) for row in rows)
    return text.getvalue()


def _inert(cell: object) -> object:
    """A spreadsheet takes such a text for a formula, unless an apostrophe comes first."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r\n]", cell) else cell


def _one_line(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in " ".join(text.split()))


def percent(value: float) -> str:
    return f"{value * 100:.1f}"


def figure(value: float) -> str:
    """A metric's, whose scale is unknown."""
    return f"{value:.4g}"


def leaderboard_markdown(title: str, boards: Sequence[Board]) -> str:
    lines = [f"# {for_markdown(title)}", "", SCORES_NOTE, "", RANKS_NOTE]
    for board in boards:
        for suite, table in board.tables.items():
            ks = sorted({k for place in table for k in place.score.pass_at_k} - {1})
            head = ["rank", "model", "pass@1", "95% interval", "notes"]
            head += [each for k in ks for each in (f"pass@{k}", "95% interval")]
            head += [
                each for name in board.metrics for each in (for_markdown(name), "95% interval")
            ]
            head += ["size", "samples per task", "failed samples"]
            rule = ["---", "---", "--:", "--:", "---", *["--:"] * (len(head) - 6), "---"]
            rows = [
                head,
                rule,
                *([*map(for_markdown, _cells(place, ks, board.metrics))] for place in table),
            ]
            lines += ["", f"## {for_markdown(board.title(suite))}", ""]
            lines += [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join(lines) + "\n"


def _cells(place: Place, higher_ks: Sequence[int], metrics: Sequence[str]) -> Iterator[str]:
    def score(k: int) -> tuple[str, str]:
        found = place.score.pass_at_k.get(k)
        return (percent(found[0]), " to ".join(map(percent, found[1]))) if found else ("", "")

    run = place.standing
    yield from (place.rank, run.entry.name, *score(1), ", ".join(run.marks))
    for k in higher_ks:
        yield from score(k)
    for found in map(run.metrics.get, metrics):
        yield from (figure(found[0]), " to ".join(map(figure, found[1]))) if found else ("", "")
    yield f"{run.entry.size:g}B" if run.entry.size else ""
    yield from (run.samples_per_task, _failures(place))


def _failures(place: Place) -> str:
    return ", ".join(f"{count} {kind}" for kind, count in place.score.failures.items())


def leaderboard_csv(boards: Sequence[Board]) -> str:
    rows: list[Sequence[object]] = [COLUMNS.split()]
    for board in boards:
        for suite, table in board.tables.items():
            for place in table:
                run = place.standing
                for k, (value, interval) in place.score.pass_at_k.items():
                    row = [board.dataset, suite, *(place.ranks or ("", "")), run.entry.name, k]
                    row += [round(number, 6) for number in (value, *interval)]
                    row += [len(run.tasks), run.samples, ", ".join(run.marks), run.entry.link]
                    rows.append([*row, run.entry.size, _failures(place)])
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
    if not models:
        logger.warning("results.json is empty: EvalPlus's format holds only whole, ranked runs.")
    return json.dumps(models, indent=2) + "\n"
