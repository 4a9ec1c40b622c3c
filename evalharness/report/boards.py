"""One board per benchmark: its runs' scores, marks and ranks."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, mode

from evalharness.benchmark.records import BASE
from evalharness.benchmark.task_ids import in_order
from evalharness.failure_kinds import CUT_OFF
from evalharness.prompting.records import PromptSettings
from evalharness.scoring.intervals import Interval, mean_interval
from evalharness.scoring.paired import rank_ranges
from evalharness.scoring.pass_at_k import USUAL_KS, by_task
from evalharness.storage.entries import Entry
from evalharness.storage.judged_runs import JudgedRun, Row, failed_suite

UNSTATED = "no reason stored"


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
    marks: Sequence[str]
    details: Sequence[tuple[str, Sequence[str]]]
    """The site's files that hold its programs, each with its tasks."""
    entry: Entry = field(default_factory=lambda: Entry(name=""))
    is_ranked: bool = True

    @property
    def tasks(self) -> frozenset[str]:
        return frozenset(self.suites[BASE].by_task)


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
        return self.dataset if suite == BASE else f"{self.dataset}+"


def standing_of(run: JudgedRun, details: Sequence[tuple[str, Sequence[str]]]) -> Standing:
    return Standing(
        run.dataset,
        run.head.get("hash"),
        tuple(map(str, run.head.get("limits", {}).values())),
        {suite: _suite_score(run, suite) for suite in run.suites},
        sum(map(len, run.tasks.values())),
        run.samples_per_task,
        bool(run.head.get("partial")),
        run.settings["max_turns"] == 1 and not run.head.get("variant"),
        run.generation.get("mode"),
        list(_marks(run)),
        details,
    )


def make_boards(standings: Sequence[Standing]) -> list[Board]:
    datasets = dict.fromkeys(standing.dataset for standing in standings)
    return [_board([s for s in standings if s.dataset == name]) for name in datasets]


def _suite_score(run: JudgedRun, suite: str) -> SuiteScore:
    passes = run.passes(suite)
    stored = re.findall(r"pass@([1-9][0-9]{0,8})", str(run.head.get("pass_at_k")))
    by_k = by_task(list(passes.values()), [*USUAL_KS, *map(int, stored)])
    failed = (r for rows in run.tasks.values() for r in rows if failed_suite(r) in (BASE, suite))
    return SuiteScore(
        dict(zip(passes, by_k[1], strict=True)),
        {k: (fmean(values), mean_interval(values)) for k, values in by_k.items()},
        Counter(map(_failure_kind, failed)),
    )


def _failure_kind(row: Row) -> str:
    return str(row.get("failure", {}).get("kind", UNSTATED))


def _marks(run: JudgedRun) -> Iterator[str]:
    settings = run.settings
    if variant := run.head.get("variant"):
        yield f"{variant} tests"
    if settings["max_turns"] > 1:
        yield f"{settings['max_turns']} turns"
    if settings.get("run_python"):
        yield "ran code"
    if settings.get("protocol", PromptSettings.protocol) != PromptSettings.protocol:
        yield f"{settings['protocol']} protocol"
    if settings.get("system_prompt"):
        yield "system prompt"
    if settings.get("temperature"):
        yield f"temperature {settings['temperature']}"
    elif settings.get("temperature", 0) is None:
        yield "the server's temperature"
    if settings.get("sandbox") == "none":
        yield "no sandbox"
    if run.coverage.get("cheatable_tasks"):
        yield "can be cheated"
    if run.raw_answers:
        yield f"{run.raw_answers} not extracted"
    if cut_off := run.coverage.get("cut_off"):
        yield f"{cut_off} cut off"
    labels = (remark.partition(":")[0].lower() for remark in run.remarks)
    yield from (label for label in labels if not (label == CUT_OFF and cut_off))


def _board(standings: Sequence[Standing]) -> Board:
    """Only runs on the same tasks and tests can be ranked: the whole benchmark's, if any are."""
    groups = Counter((s.is_partial, s.tasks, s.digest) for s in standings)
    _, tasks, digest = max(groups, key=lambda g: (not g[0], groups[g], len(g[1])))
    limits = mode([s.limits for s in standings if s.limits] or [()])
    marked = []
    for standing in standings:
        marks = [f"partial: {len(standing.tasks)} tasks"] if standing.is_partial else []
        marks += ["other tasks"] if standing.tasks != tasks and not marks else []
        marks += ["other tests"] if standing.digest != digest else []
        marks += ["other limits"] if standing.limits not in (limits, ()) else []
        is_ranked = (standing.tasks, standing.digest) == (tasks, digest)
        marked.append(replace(standing, marks=[*marks, *standing.marks], is_ranked=is_ranked))
    suites = [*max((s.suites for s in marked), key=len)][::-1]
    every_task = in_order({task for s in marked for task in s.tasks})
    tables = {suite: _table(marked, suite, sorted(tasks)) for suite in suites}
    return Board(marked[0].dataset, every_task, marked, tables)


def _table(standings: Sequence[Standing], suite: str, tasks: Sequence[str]) -> list[Place]:
    ordered = sorted(
        (standing for standing in standings if suite in standing.suites),
        key=lambda s: (not s.is_ranked, -s.suites[suite].value, s.entry.name),
    )
    scores = [[s.suites[suite].by_task[task] for task in tasks] for s in ordered if s.is_ranked]
    ranks = iter(rank_ranges(scores))
    return [Place(s, s.suites[suite], next(ranks, None)) for s in ordered]
