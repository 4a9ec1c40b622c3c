"""One board per benchmark: its runs' scores, marks and ranks."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean, mode

from tqdm import tqdm

from evalharness.core.task import BASE, PLUS
from evalharness.core.task_ids import in_order
from evalharness.generation.request import REASONING, Mode
from evalharness.results.details import UNSTATED, Details
from evalharness.results.efficiency import win_rates
from evalharness.results.entries import Entry, name_runs
from evalharness.results.metrics import USUAL_KS, counted_suites, mean_interval, pass_at
from evalharness.results.paired import rank_ranges
from evalharness.results.result import Interval
from evalharness.results.results import Caveat, CaveatKind, Results


@dataclass(frozen=True)
class SuiteScore:
    by_task: Mapping[str, float]
    """pass@1."""
    pass_at_k: Mapping[int, tuple[float, Interval]]
    failures: Mapping[str, int]

    @property
    def value(self) -> float:
        return self.pass_at_k[1][0]


@dataclass(frozen=True)
class Standing:
    """All that a board needs of a run. Its programs are not kept."""

    dataset: str
    digest: str | None
    limits: tuple[object, ...]
    suites: Mapping[str, SuiteScore]
    samples: int
    samples_per_task: str
    is_partial: bool
    is_usual: bool
    """In one turn, and on the tests that the benchmark's name stands for."""
    mode: str | None
    settings: Sequence[str]
    choice: str
    departures: Sequence[str]
    caveats: Sequence[Caveat]
    """Those that bear on comparing it."""
    metrics: Mapping[str, tuple[float, Interval]]
    marks: Sequence[str]
    """Short labels for all that is unusual about it."""
    details: Details
    dps: Mapping[str, float]
    """By task. EvalPerf ranks by it, and not by pass@1."""
    entry: Entry = field(default_factory=lambda: Entry(name=""))
    is_ranked: bool = True

    @property
    def win_rate(self) -> float:
        """-1 if it has none."""
        return self.metrics.get("task_win_rate", [-1.0])[0]

    @property
    def tasks(self) -> frozenset[str]:
        return frozenset(next(iter(self.suites.values())).by_task)


@dataclass(frozen=True)
class Place:
    standing: Standing
    score: SuiteScore
    ranks: tuple[int, int] | None

    @property
    def rank(self) -> str:
        return "-".join(map(str, dict.fromkeys(self.ranks or ())))


@dataclass(frozen=True)
class Board:
    dataset: str
    tasks: Sequence[str]
    standings: Sequence[Standing]
    tables: Mapping[str, Sequence[Place]]
    """By suite, the strictest first. In each, the best run is first and unranked ones are last."""

    def title(self, suite: str) -> str:
        return {BASE: self.dataset, PLUS: f"{self.dataset}+"}.get(
            suite, f"{self.dataset} ({suite})"
        )

    @property
    def metrics(self) -> list[str]:
        return list({name: None for standing in self.standings for name in standing.metrics})


def read_boards(
    results: Sequence[Path], write_details: Callable[[Results], Details] = lambda run: Details()
) -> list[Board]:
    """Only one run's programs are in memory at a time."""
    paths = list({path.resolve(): path for path in results}.values())
    runs = map(Results.read, tqdm(paths, desc="Reading", unit="run", delay=1, disable=None))
    standings = [_standing(run, write_details(run)) for run in runs]
    entries = name_runs([(path, s.dataset) for path, s in zip(paths, standings, strict=True)])
    named = [replace(s, entry=entry) for s, entry in zip(standings, entries, strict=True)]
    datasets = dict.fromkeys(standing.dataset for standing in named)
    return [_board([s for s in named if s.dataset == name]) for name in datasets]


def _standing(run: Results, details: Details) -> Standing:
    head, strictest = run.head, run.suites[-1]
    by_turn = zip(head.pass_at_k_by_turn[:-1], head.intervals_by_turn, strict=False)
    return Standing(
        head.dataset,
        head.hash,
        tuple(head.limits.values()),
        {suite: _suite_score(run, counted_suites(run.suites, suite)) for suite in run.suites},
        head.coverage.samples,
        head.coverage.samples_per_task,
        head.partial,
        head.max_turns == 1 and not head.variant,
        head.generation.get("mode"),
        list(_settings(run)),
        run.choice,
        head.departures,
        [caveat for caveat in run.caveats if caveat.label],
        {
            name: (fmean(values), mean_interval(values))
            for name, by_task in head.metrics_by_task.items()
            if (values := [value for task, value in by_task.items() if task in run.tasks])
        }
        | {
            f"after turn {turn}": (rates[strictest]["pass@1"], intervals[strictest]["pass@1"])
            for turn, (rates, intervals) in enumerate(by_turn, 1)
        },
        list(_unusual_settings(run)),
        details,
        head.metrics_by_task.get("dps", {}),
    )


def _suite_score(run: Results, suites: Sequence[str]) -> SuiteScore:
    stored = re.findall(r"pass@([1-9][0-9]{0,8})", str(run.head.pass_at_k))
    ks = sorted(k for k in {*USUAL_KS, *map(int, stored)} if k <= run.head.coverage.fewest_samples)
    by_k = {k: pass_at(k, suites).by_task(run.tasks) for k in ks}
    failed = (r for results in run.tasks.values() for r in results if not r.passes(suites))
    return SuiteScore(
        by_k[1],
        {k: (fmean(v.values()), mean_interval([*v.values()])) for k, v in by_k.items()},
        dict(Counter(result.kind or UNSTATED for result in failed).most_common()),
    )


def _settings(run: Results) -> Iterator[str]:
    count = run.head.coverage.samples_per_task
    yield f"{count} {'sample' if count == '1' else 'samples'} per task"
    yield from _unusual_settings(run)
    if not (generation := run.head.generation):
        yield "no record of how the answers were generated"
    if generation.get("temperature") == 0:
        yield "greedy decoding"
    elif generation.get("temperature") and generation.get("top_p"):
        yield f"top-p {generation['top_p']}"
    if asked := generation.get("mode"):
        yield "no chat template" if asked == Mode.DIRECT.value else "asked in chat"
    if generation.get("token_healing"):
        yield "token healing"
    if tokens := generation.get("max_new_tokens"):
        yield f"up to {tokens} new tokens"


def _unusual_settings(run: Results) -> Iterator[str]:
    settings = run.settings
    if variant := run.head.variant:
        yield f"{variant} tests"
    if settings["max_turns"] > 1:
        yield f"{settings['max_turns']} turns"
    if run.head.meter:
        yield run.head.meter
    if agent := settings.get("agent"):
        yield str(agent)
    if settings.get("run_python"):
        yield "ran code"
    if settings.get("protocol") == REASONING:
        yield "reasoning protocol"
    if settings.get("system_prompt"):
        yield "system prompt"
    if settings.get("temperature"):
        yield f"temperature {settings['temperature']}"
    elif settings.get("temperature", 0) is None:
        yield "the server's temperature"


def _board(standings: Sequence[Standing]) -> Board:
    """Only runs on the same tasks and tests can be ranked: the whole benchmark's, if any are."""
    groups = Counter((s.is_partial, s.tasks, s.digest) for s in standings)
    _, tasks, digest = max(groups, key=lambda g: (not g[0], groups[g], len(g[1])))
    limits = mode([s.limits for s in standings if s.limits] or [()])
    marked = []
    if any(standing.dps for standing in standings):  # brief files do not say which tests they had
        digest = next((s.digest for s in standings if s.digest and s.tasks == tasks), None)
        standings = [replace(s, digest=s.digest or digest) for s in standings]
    for standing in standings:
        marks = [c.label for c in standing.caveats if c.kind is CaveatKind.PARTIAL]
        marks += ["other tasks"] if standing.tasks != tasks and not marks else []
        marks += ["other tests"] if standing.digest != digest else []
        caveats = [c for c in standing.caveats if c.kind is not CaveatKind.PARTIAL]
        if standing.limits not in (limits, ()):
            caveats.insert(0, Caveat(CaveatKind.DOUBT, "", "other limits"))
        is_ranked = (standing.tasks, standing.digest) == (tasks, digest)
        marks += [*standing.marks, *(caveat.label for caveat in caveats)]
        marked.append(replace(standing, marks=marks, caveats=caveats, is_ranked=is_ranked))
    rivals = [place for place, s in enumerate(marked) if s.is_ranked and s.dps]
    for place, rates in zip(rivals, win_rates([marked[p].dps for p in rivals]), strict=True):
        more = {name: (rate, (rate, rate)) for name, rate in rates.items()}
        marked[place] = replace(marked[place], metrics={**more, **marked[place].metrics})
    suites = [*max((s.suites for s in marked), key=len)][::-1]
    every_task = in_order({task for s in marked for task in s.tasks})
    tables = {suite: _table(marked, suite, sorted(tasks)) for suite in suites}
    return Board(marked[0].dataset, every_task, marked, tables)


def _table(standings: Sequence[Standing], suite: str, tasks: Sequence[str]) -> list[Place]:
    ordered = sorted(
        (standing for standing in standings if suite in standing.suites),
        key=lambda s: (not s.is_ranked, -s.win_rate, -s.suites[suite].value, s.entry.name),
    )
    if any(standing.win_rate >= 0 for standing in ordered):
        return [
            Place(s, s.suites[suite], (n, n) if s.win_rate >= 0 else None)
            for n, s in enumerate(ordered, 1)
        ]
    scores = [[s.suites[suite].by_task[task] for task in tasks] for s in ordered if s.is_ranked]
    ranks = iter(rank_ranges(scores))
    return [Place(s, s.suites[suite], next(ranks, None)) for s in ordered]
