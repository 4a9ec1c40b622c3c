"""One judged sample, and the head of the run that it belongs to."""

import json
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from evalharness.answers.files import diff as files_diff
from evalharness.benchmarks.stored_tests import for_results
from evalharness.core.sample import DIFF, FAILED_EDIT, FILES, Sample
from evalharness.core.task import BASE, PLUS, Task
from evalharness.core.verdict import Failure, SuiteVerdict, Verdict

Interval = tuple[float, float]
BySuite = Mapping[str, Mapping[str, float]]
"""By suite, then by a name such as "pass@1"."""
Intervals = Mapping[str, Mapping[str, Interval]]
STATUS, FAIL_TESTS = "_status", "_fail_tests"  # each follows a suite's name, in a row's keys


@dataclass(frozen=True)
class Coverage:
    """What a score was taken over."""

    tasks: int = 0
    benchmark_tasks: int = 0
    samples: int = 0
    fewest_samples: int = 0
    most_samples: int = 0
    cut_off: int = 0
    """Answers that the token limit ended, as far as the samples say."""
    missing_tasks: Sequence[str] = ()
    unknown_tasks: Sequence[str] = ()
    unjudged_tasks: Mapping[str, str] = field(default_factory=dict)
    """Those with samples that cannot be judged here, and why. They count among the missing."""
    cheatable_tasks: Sequence[str] = ()
    """Those whose tests share the program's process."""
    skipped_tests: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By task, those that are skipped whatever the answer."""
    near_time_limit: int = 0
    """Samples that passed a suite, but used over half of a time limit."""

    @property
    def samples_per_task(self) -> str:
        return " to ".join(map(str, sorted({self.fewest_samples, self.most_samples})))


@dataclass(frozen=True)
class Group:
    """The tasks that have one value in a column."""

    tasks: int
    pass_at_k: BySuite
    intervals: Intervals


@dataclass(frozen=True)
class Origin:
    """The samples file, as it was when it was read."""

    path: str
    """In a results file, it is relative to that file's folder."""
    sha256: str | None
    raw: bool = False
    """Whether its samples were taken as raw answers."""


@dataclass(frozen=True)
class Conditions:
    """How samples were made and judged, which holds for any selection of them."""

    dataset: str = ""
    hash: str | None = None
    variant: str | None = None
    limits: Mapping[str, int | float] = field(default_factory=dict)
    meter: str | None = None
    """What the programs' costs were measured with."""
    sandbox: Mapping[str, Any] = field(default_factory=dict)
    libraries: Sequence[str] | None = None
    processes: int | None = None
    run: Mapping[str, Any] | None = None
    """The samples' run record."""
    # Results that differ only in the rest can be taken for one run.
    evalharness_version: str | None = None
    software: str | None = None
    toolchains: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    test_details: bool = False
    base_only: bool = False

    @property
    def generation(self) -> Mapping[str, Any]:
        """The settings of its run record, if it had one."""
        return (self.run or {}).get("settings") or {}


@dataclass(frozen=True)
class Head(Conditions):
    """The fields are the keys of a results file. EvalPlus's files have only a few of them."""

    samples: Origin | None = None
    pass_at_k: BySuite = field(default_factory=dict)
    intervals: Intervals = field(default_factory=dict)
    metrics: Mapping[str, float] = field(default_factory=dict)
    metric_intervals: Mapping[str, Interval] = field(default_factory=dict)
    metrics_by_task: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    max_turns: int = 1
    pass_at_k_by_turn: Sequence[BySuite] = ()
    intervals_by_turn: Sequence[Intervals] = ()
    pass_at_k_by_column: Mapping[str, Mapping[str, Group]] = field(default_factory=dict)
    pass_at_k_over_all_tasks: BySuite = field(default_factory=dict)
    """The scores with the tasks that cannot be judged here as failed, as official ones are."""
    all_tasks: int = 0
    """How many those are over."""
    departures: Sequence[str] = ()
    """From the benchmark's official settings."""
    remarks: Sequence[str] = ()
    """On empty, filtered and refused answers. Each begins with a label and a colon."""
    partial: bool = False
    fingerprint: str | None = None
    """Equal for two runs that had the same programs, tests, settings and software."""
    coverage: Coverage = field(default_factory=Coverage)
    raw_answers: int = 0
    """How many samples seem to have failed only because nothing extracted their programs."""
    failures: Mapping[str, int] = field(default_factory=dict)
    missing_modules: Mapping[str, int] = field(default_factory=dict)
    """How many samples failed to import each."""
    references: Mapping[str, str] = field(default_factory=dict)
    """By task, the program that costs were measured against."""
    forbids_training: bool | None = None
    problems: Mapping[str, str] | None = None


@dataclass(frozen=True)
class Result:
    sample: Sample
    passed: bool | None
    """Whether it passed every suite. None if its task cannot be judged here."""
    reason: str | None
    """Why it failed, or was not judged."""
    kind: str | None = None
    """Of its failure, such as "wrong answer". EvalPlus's files store none."""
    verdict: Verdict = field(default=Verdict({}), repr=False, compare=False)
    _earlier: Sequence[Verdict] = field(default=(), repr=False, compare=False)
    """On the programs that stood after a conversation's earlier turns."""
    _failed_inputs: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
    _diff: str | None = field(default=None, repr=False, compare=False)
    """For an answer that is files, since results are read without their benchmark."""
    _head: Head | None = field(default=None, repr=False, compare=False)

    @classmethod
    def of(cls, task: Task, sample: Sample, verdicts: Sequence[Verdict]) -> "Result":
        """With one verdict for each turn."""
        *earlier, verdict = verdicts
        inputs = {
            name: [for_results(task.suites[name].inputs, test) for test in suite.failed_tests]
            for name, suite in verdict.suites.items()
        }
        diff = files_diff(sample.answer_keys[FILES], task) if sample.is_files else None
        reason, kind = (
            (str(failure), failure.kind) if (failure := verdict.failure) else (None, None)
        )
        return cls(sample, not failure, reason, kind, verdict, earlier, inputs, diff)

    @classmethod
    def from_row(cls, task_id: str, row: Mapping[str, Any]) -> "Result":
        sample = Sample(task_id, row["solution"], row.get("extra") or {})
        if FILES in row:
            answer = {FILES: row[FILES], FAILED_EDIT: row.get(FAILED_EDIT)}
            sample = Sample.of_files(task_id, {**sample.extra, **answer})
        stored = row.get("failure") or {}
        known = {f.name: stored[f.name] for f in fields(Failure) if f.name in stored}
        failure = Failure(**known) if known.get("kind") else None
        statuses = {k.removesuffix(STATUS): v for k, v in row.items() if k.endswith(STATUS) and v}
        figures = row.get("figures") or {}
        suites = {name: SuiteVerdict(status, figures=figures) for name, status in statuses.items()}
        inputs = {name: row.get(name + FAIL_TESTS) or [] for name in suites}
        costs = row.get("cpu_seconds"), row.get("peak_memory_bytes")
        verdict = Verdict(suites, failure, *costs, bool(row.get("near_time_limit")))
        reason = None
        if (
            failed := verdict.failed_suite
        ):  # EvalPlus's files have no reason, but may have the input
            where = "".join(f" on the input {_to_text(x)[:200]}" for x in inputs[failed][:1])
            reason = str(row.get("reason") or statuses[failed] + where)
        kind = failure.kind if failure else None
        return cls(sample, not failed, reason, kind, verdict, (), inputs, row.get(DIFF))

    def to_row(self) -> dict[str, Any]:
        sample, verdict = self.sample, self.verdict
        row: dict[str, Any] = {"task_id": sample.task_id, "solution": sample.solution}
        if sample.is_files:
            row |= {"solution": "", **sample.answer_keys, DIFF: self._diff}
        statuses = self._statuses
        row |= {name + STATUS: status for name, status in statuses.items()}
        row |= {name + FAIL_TESTS: self._failed_inputs.get(name, []) for name in statuses}
        optional = {
            "reason": verdict.failure and self.reason,
            "failure": verdict.failure and {k: v for k, v in vars(verdict.failure).items() if v},
            "cpu_seconds": verdict.cpu_seconds,
            "peak_memory_bytes": verdict.peak_memory_bytes,
            "near_time_limit": verdict.is_near_time_limit or None,
            "figures": {k: v for k, v in verdict.figures.items() if k != "reference"} or None,
            "extra": sample.extra or None,
        }
        return row | {key: value for key, value in optional.items() if value is not None}

    def to_dict(self) -> dict[str, str | int | bool | None]:
        """One flat row of a table. Every result of a benchmark has the same keys."""
        return {
            "task_id": self.sample.task_id,
            "index": self.sample.index,
            "passed": self.passed,
            "kind": self.kind,
            "reason": self.reason,
            **{name + STATUS: status for name, status in self._statuses.items()},
            "cut_off": self.sample.is_cut_off,
            "solution": self.sample.solution,
        }

    def passes(self, suites: Container[str]) -> bool:
        return self.verdict.failed_suite not in suites

    @property
    def program(self) -> str:
        """As it is shown: a diff, if the answer is files."""
        return self.sample.solution if self._diff is None else self._diff

    @property
    def failed_input(self) -> Sequence[object]:
        """The first, if one is known."""
        return list(self._failed_inputs.get(self.verdict.failed_suite or "", ()))[:1]

    @property
    def _statuses(self) -> dict[str, str | None]:
        """EvalPlus's two suites are always among them."""
        own = {name: suite.status for name, suite in self.verdict.suites.items()}
        return {**own, BASE: own.get(BASE), PLUS: own.get(PLUS)}


def _to_text(value: object) -> str:
    return json.dumps(value, default=str)
