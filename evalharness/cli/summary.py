"""What a command says of a run's results. The scores come last."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import click

from evalharness.core.failure_kinds import CUT_OFF
from evalharness.generation.run_record import COUNTS, Prices, usage_lines
from evalharness.results.metrics import pass_at_1_line
from evalharness.results.result import Head
from evalharness.results.results import CaveatKind, Results
from evalharness.support.terminal import printable, some

logger = logging.getLogger(__name__)

HEADINGS = {"base": "{} (base tests)", "plus": "{}+ (base + extra tests)"}


def tell(results: Results, prices: Prices, trackers: Sequence[str], err: bool) -> None:
    for tracker in dict.fromkeys(trackers):
        from evalharness.api.trackers import log_to

        log_to(tracker, results)
    for caveat in results.caveats:
        if caveat.kind is CaveatKind.RAW_ANSWERS:
            logger.warning("%s", caveat.text)
    click.echo(printable(f"Results: {results.path}"), err=True)
    usage = ". ".join(usage_lines(results.head.run, prices))
    notes = filter(None, [usage, *_notes(results), *_breakdowns(results.head)])
    for line in [*notes, *_scores(results.head)]:
        click.echo(printable(line), err=err)


def _notes(results: Results) -> Iterator[str]:
    head = results.head
    if head.departures:
        yield f"Departs from the official settings: {'; '.join(head.departures)}"
    if failures := head.failures:
        kinds = ", ".join(f"{count} {kind}" for kind, count in failures.items())
        yield f"Failed: {sum(failures.values())} of {head.coverage.samples} samples ({kinds})"
    if modules := head.missing_modules:
        counts = [f"{count} {name}" for name, count in modules.items()]
        yield f"Failed for a missing module: {sum(modules.values())} samples ({some(counts)})"
    is_counted = head.coverage.cut_off == failures.get(CUT_OFF)
    for caveat in results.caveats:
        is_told = is_counted and caveat.kind is CaveatKind.CUT_OFF
        if not (is_told or caveat.kind is CaveatKind.RAW_ANSWERS):
            yield caveat.text
    if head.max_turns > 1:
        yield f"MULTI-TURN SCORE: up to {head.max_turns} turns, so not comparable with one."


def _breakdowns(head: Head) -> Iterator[str]:
    """None says "pass@1", which EvalPlus's scripts search for."""
    turns = map(pass_at_1_line, head.pass_at_k_by_turn, head.intervals_by_turn)
    yield "; ".join(f"After turn {turn}: {after}" for turn, after in enumerate(turns, 1))
    for column, groups in head.pass_at_k_by_column.items():
        lines = (
            f"{label} ({group.tasks} tasks): {pass_at_1_line(group.pass_at_k, group.intervals)}"
            for label, group in groups.items()
        )
        yield f"By {column}, {'; '.join(lines)}".replace("\n", " ")
    which = "tasks with samples" if head.all_tasks < head.coverage.benchmark_tasks else "tasks"
    if shares := [
        f"{suite} tests, k={name.removeprefix('pass@')}: {share:.3f}"
        for suite, scores in head.pass_at_k_over_all_tasks.items()
        for name, share in scores.items()
    ]:
        yield f"Over all {head.all_tasks} {which}, counting those as failed, {'; '.join(shares)}"
    yield "95% interval, " + "; ".join(
        f"{suite} tests, k={name.removeprefix('pass@')}: {low:.3f} to {high:.3f}"
        for suite, intervals in head.intervals.items()
        for name, (low, high) in intervals.items()
    )


def _scores(head: Head) -> Iterator[str]:
    """EvalPlus's own lines are unchanged, for its scripts."""
    for suite, scores in head.pass_at_k.items():
        yield HEADINGS.get(suite, f"{{}} ({suite} tests)").format(head.dataset)
        yield from (f"{name}:\t{value:.3f}" for name, value in scores.items())
    for name, value in head.metrics.items():
        (low, high), count = head.metric_intervals[name], len(head.metrics_by_task[name])
        yield f"{name}:\t{value:.4g} (95% interval {low:.4g} to {high:.4g}, over {count} tasks)"


def scores_object(results: Results, prices: Prices) -> dict[str, Any]:
    """For `--json`."""
    head, record = results.head, results.head.run or {}
    tokens = {name: record[name] for name in COUNTS if record.get(name)}
    return {
        "pass_at_k": head.pass_at_k,
        "intervals": head.intervals,
        "metrics": head.metrics,
        "metric_intervals": head.metric_intervals,
        "pass_at_k_by_turn": head.pass_at_k_by_turn,
        "intervals_by_turn": head.intervals_by_turn,
        "pass_at_k_by_column": {
            column: {label: asdict(group) for label, group in groups.items()}
            for column, groups in head.pass_at_k_by_column.items()
        },
        "pass_at_k_over_all_tasks": head.pass_at_k_over_all_tasks,
        "partial": head.partial,
        "tasks": head.coverage.tasks,
        "samples": head.coverage.samples,
        "cut_off": head.coverage.cut_off,
        "failures": head.failures,
        "missing_modules": head.missing_modules,
        "tokens": tokens,
        "cost": prices.of_answer(tokens) if tokens and prices.are_given else None,
        "departures": head.departures,
        "warnings": [caveat.text for caveat in results.caveats],
        "results": str(results.path),
    }
