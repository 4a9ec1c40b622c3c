"""The metrics of speed, and what the figures of measured programs say."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations
from math import comb, exp, inf, log
from statistics import fmean
from typing import Any, NamedTuple

from evalharness.results.metrics import Tasks, students_interval
from evalharness.results.result import Interval, Result

MOST_SLOW = 10


def eff_at_k(results: Sequence[Result], k: int) -> float | None:
    """ENAMEL's: the expected best score among k samples. A wrong one scores 0."""
    scores = sorted(r.verdict.figures.get("eff", 0) if r.passed else 0 for r in results)
    if len(scores) < k:
        return None
    return float(sum(s * comb(rank, k - 1) for rank, s in enumerate(scores)) / comb(len(scores), k))


def dps(results: Sequence[Result]) -> float | None:
    """EvalPerf's differential performance score."""
    return _mean_figure(results, "dps")


def dps_norm(results: Sequence[Result]) -> float | None:
    return _mean_figure(results, "dps_norm")


def _mean_figure(results: Sequence[Result], name: str) -> float | None:
    values = [figures[name] for r in results if name in (figures := r.verdict.figures)]
    return fmean(values) if values else None


def win_rates(runs: Sequence[Mapping[str, float]]) -> list[dict[str, float]]:
    """EvalPerf's, of each run's DPS by task against the others'. A tie is half a win."""

    def win(ours: float, theirs: float) -> float:
        return (1 + (ours > theirs) - (ours < theirs)) / 2

    games: list[dict[str, list[float]]] = [
        {"task_win_rate": [], "model_win_rate": []} for _ in runs
    ]
    for (number, ours), (_, theirs) in permutations(enumerate(runs), 2):
        if both := [(ours[task], theirs[task]) for task in ours if task in theirs]:
            games[number]["task_win_rate"] += [win(*pair) for pair in both]
            games[number]["model_win_rate"].append(win(*map(fmean, zip(*both, strict=True))))
    return [{name: fmean(wins) for name, wins in each.items() if wins} for each in games]


def relative_cost(result: Result) -> float | None:
    """Of a right program, against its reference's."""
    costs: list[Any] = [result.verdict.figures.get(key) for key in ("cost", "reference_cost")]
    is_known = all(isinstance(cost, int | float) and 0 < cost < inf for cost in costs)
    return costs[0] / costs[1] if result.passed and is_known else None


def cost_text(result: Result) -> str:
    if (ratio := relative_cost(result)) is None:
        return ""
    figures = result.verdict.figures
    ours, theirs = (
        f"{figures[key] * 1e3:.3g} ms"
        if figures.get("meter") == "CPU time"
        else f"{figures[key]:,.0f} instructions"
        for key in ("cost", "reference_cost")
    )
    stopped = " before it was stopped" if figures.get("was_stopped") else ""
    return f"{ratio:,.1f} times the reference's cost{stopped} ({ours} against {theirs})"


def slowest(tasks: Tasks) -> list[tuple[str, int, Result]]:
    """Each task's slowest right program with its number, for the tasks where that is slowest."""

    def each_tasks() -> Iterator[tuple[float, str, int]]:
        for task_id, results in tasks.items():
            ratios = [
                (ratio, task_id, n) for n, r in enumerate(results) if (ratio := relative_cost(r))
            ]
            yield from sorted(ratios)[-1:]

    return [(t, n, tasks[t][n]) for _, t, n in sorted(each_tasks(), reverse=True)[:MOST_SLOW]]


class CostRatio(NamedTuple):
    """B's cost over A's: the geometric mean over the tasks that both solve."""

    ratio: float
    interval: Interval
    tasks: int
    is_clear: bool

    def __str__(self) -> str:
        verdict = "These tasks cannot tell whose code is faster"
        if self.is_clear:
            verdict = f"B writes {'faster' if self.ratio < 1 else 'slower'} code than A"
        return (
            f"{verdict}. On the {self.tasks} tasks that both solve, B's programs cost "
            "{:.3g} times as much (95% interval {:.3g} to {:.3g}).".format(
                self.ratio, *self.interval
            )
        )


def cost_ratio(a: Tasks, b: Tasks) -> CostRatio | None:
    before, after = (
        {
            t: fmean(logs)
            for t, rs in run.items()
            if (logs := [log(x) for x in map(relative_cost, rs) if x])
        }
        for run in (a, b)
    )
    if len(gaps := [after[task] - before[task] for task in before if task in after]) < 2:
        return None
    low, high = students_interval(gaps)
    return CostRatio(exp(fmean(gaps)), (exp(low), exp(min(high, 700))), len(gaps), low * high > 0)
