"""`evalharness compare`."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

import click

from evalharness.cli.options import POSITIVE, FiniteRange
from evalharness.support.terminal import one_line

if TYPE_CHECKING:
    from evalharness.results.comparison import Change, Pairing
    from evalharness.results.paired import Difference

NOT_WORSE, WORSE, CANNOT_TELL = "not worse", "worse", "cannot tell"
EXIT_STATUS = {None: 0, NOT_WORSE: 0, WORSE: 3, CANNOT_TELL: 4}
MOST_LISTED = 10  # for each cause


@click.command()
@click.argument(
    "results", nargs=-1, required=True, metavar="A B", type=click.Path(exists=True, path_type=Path)
)
@click.option(
    "--margin",
    type=FiniteRange(0, 1, max_open=True),
    help="Exit 0 if B is not worse by more than this fraction (0.02 is 2 points), 3 if it is, "
    "and 4 if the data cannot tell.",
)
@click.option("--k", type=POSITIVE, default=1, show_default=True, help="Compare pass@k.")
@click.option("--base-only", is_flag=True, help="Leave out the extra tests.")
@click.option("--overlap", is_flag=True, help="If the tasks differ, use those that both runs have.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.pass_context
def compare(
    ctx: click.Context,
    results: Sequence[Path],
    margin: float | None,
    k: int,
    base_only: bool,
    overlap: bool,
    as_json: bool,
) -> None:
    """Test whether run B differs from run A, task by task.

    A and B are results files, ours or EvalPlus's. To pool several benchmarks, give two folders, or
    more files: of each benchmark's two, the first is A's.
    """
    from evalharness.results.comparison import pair_up, pooled_difference

    pairings = pair_up(results, k, base_only, overlap)
    difference = pooled_difference(pairings)
    gate = None if margin is None else _gate(difference, margin)
    needed = difference.tasks_to_settle(-(margin or 0)) if gate == CANNOT_TELL else None
    conclusion = _conclusion(difference) if margin is None else _ruling(gate, margin, needed)
    if as_json:
        summary = {
            **difference.as_object(),
            "k": k,
            "conclusion": conclusion,
            "gate": gate,
            "tasks_needed": needed,
            "changes": [change.as_object() for each in pairings for change in each.changes],
            "benchmarks": [pairing.as_object() for pairing in pairings],
        }
        click.echo(json.dumps(summary, indent=2))
    else:
        details = [line for pairing in pairings for line in _describe(pairing, k)]
        for line in [*details, _figures(difference), conclusion]:
            click.echo(one_line(line))
    ctx.exit(EXIT_STATUS[gate])


def _gate(difference: "Difference", margin: float) -> str:
    low, high = difference.interval
    return NOT_WORSE if low >= -margin else WORSE if high < -margin else CANNOT_TELL


def _conclusion(difference: "Difference") -> str:
    if difference.is_clear:
        direction = "better" if difference.mean > 0 else "worse"
        return f"B is {direction} than A, by about {abs(difference.mean) * 100:.1f} points."
    return "These tasks show no clear difference between A and B."


def _ruling(gate: str | None, margin: float, needed: int | None) -> str:
    claim = f"worse than A by more than the margin of {margin:g}"
    if gate != CANNOT_TELL:
        return f"B is {'not ' if gate == NOT_WORSE else ''}{claim}."
    if needed is None:
        return f"Cannot tell whether B is {claim}, as the difference lies right on the margin."
    return f"Cannot tell whether B is {claim}: that would take about {needed:,} tasks in all."


def _figures(difference: "Difference") -> str:
    low, high = difference.interval
    return (
        f"B - A: {difference.mean:+.3f}, 95% interval {low:+.3f} to {high:+.3f}, "
        f"p = {difference.p_value:.2g} ({difference.test}, {difference.tasks} tasks)"
    )


def _describe(pairing: "Pairing", k: int) -> Iterator[str]:
    yield f"{pairing.dataset}, {pairing.suite} tests, pass@{k} over {len(pairing.a)} tasks"
    sides = zip("AB", (pairing.a, pairing.b), pairing.paths, pairing.choices, strict=True)
    for label, scores, path, choice in sides:
        yield f"  {label} {fmean(scores.values()):.3f}  {path}"
        if choice:
            yield f"           {choice}"
    for name, gap in pairing.metrics.items():
        yield f"  {name}: A {gap.a:.4g}, B {gap.b:.4g}. {_figures(gap.difference)}"
    if pairing.cost:
        yield f"  {pairing.cost}"
    if pairing.is_partial:
        rest = f", without the {pairing.left_out} that only one run has" * bool(pairing.left_out)
        yield f"  PARTIAL: only some of the benchmark's tasks{rest}"
    yield from (f"  WARNING, {warning}" for warning in pairing.warnings)
    for label, is_won in (("won", True), ("lost", False)):
        changes = [change for change in pairing.changes if change.is_won == is_won]
        yield f"  B {label} {len(changes)}"
        yield from _by_cause(changes, "A" if is_won else "B")
    for name, values in pairing.settings.items():
        a, b = (str(value)[:200] for value in values)
        yield f"  {'The tests differ: ' if name == 'hash' else ''}{name} is {a} in A and {b} in B"


def _by_cause(changes: Sequence["Change"], worse: str) -> Iterator[str]:
    for kind, count in Counter(change.kind for change in changes).most_common():
        yield f"    {kind or 'no reason stored'} in {worse}: {count}"
        for change in [change for change in changes if change.kind == kind][:MOST_LISTED]:
            sides = {"A": change.a, "B": change.b}
            rates = ", ".join(f"{side} {s.passed}/{s.samples}" for side, s in sides.items())
            yield f"      {change.task_id}: {rates}"
            yield from (f"        {side}: {s.reason}" for side, s in sides.items() if s.reason)
        if count > MOST_LISTED:
            yield f"      and {count - MOST_LISTED} more (--json lists all)"
