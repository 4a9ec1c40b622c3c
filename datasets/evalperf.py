"""EvalPerf (Liu et al., 2024, Apache-2.0): tasks of HumanEval+ and MBPP+, with a costly input each
and reference programs of several speeds."""

import json
import logging
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Any

from tqdm import tqdm

from evalharness.benchmarks.loading import refuse_variant
from evalharness.benchmarks.rows import Row, RowProblem, file_rows, hub_rows, parsed, users_file
from evalharness.core.benchmark import Benchmark
from evalharness.core.config import Limits
from evalharness.core.failure_kinds import TIME
from evalharness.core.sample import Sample
from evalharness.core.task import BASE, Task
from evalharness.core.verdict import BrokenTask, Verdict
from evalharness.judge.judge import Judge
from evalharness.judge.startup import fit_to_memory
from evalharness.results.result import Result
from evalharness.suites.measured import MeasuredCalls
from evalharness.support.digests import digest
from evalharness.support.errors import InputError
from evalharness.support.spooled import SpooledDict

from . import humaneval, mbpp

logger = logging.getLogger("evalharness.datasets")

HUB, FILE, TASKS = "evalplus/evalperf", "evalperf.jsonl.gz", 118
LIMITS = Limits(45, 45, 0, 12 << 30)
TIE = 1.001  # two counts of one program differ by less
ANY_RESULT = "def check(args, actual, expected): return True"
TASKS_AT_ONCE = 8  # since each input may take many megabytes


@dataclass(frozen=True)
class Profiler:
    """Measures each task's first right samples, and places them among its references."""

    tasks: Mapping[str, Task]
    rows: Mapping[str, Row]
    min_correct: int = 10
    max_profile: int = 20
    meter: Any = "instructions"

    def __call__(self, judge: Judge, results: MutableMapping[str, list[Result]]) -> None:
        rules = replace(judge.rules, limits=fit_to_memory(LIMITS), suites=None)
        chosen = [t for t in results if sum(bool(r.passed) for r in results[t]) >= self.min_correct]
        if not chosen:
            logger.warning("No task has %d right samples, so there is no DPS.", self.min_correct)
        for start in tqdm(
            range(0, len(chosen), TASKS_AT_ONCE), "Measuring", disable=None, leave=False
        ):
            meter, pending = judge.with_rules(rules), {}
            for task_id in chosen[start : start + TASKS_AT_ONCE]:
                right = [r.sample.solution for r in results[task_id] if r.passed]
                task = self._measured(task_id)
                # The references are given their scores, whatever they return.
                suite: Any = task.suites[BASE]
                unchecked = replace(suite, checker=ANY_RESULT)
                own = replace(task, task_id=f"{task_id} references", suites={BASE: unchecked})
                pending[task_id] = (
                    [
                        meter.evaluate(own, Sample(task_id, t))
                        for t in self.rows[task_id]["reference"]
                    ],
                    {
                        t: meter.evaluate(task, Sample(task_id, t))
                        for t in right[: self.max_profile]
                    },
                )
            for task_id, (references, samples) in pending.items():
                try:
                    costs = [_cost(task_id, verdict.result()) for verdict in references]
                    figures = {text: verdict.result().figures for text, verdict in samples.items()}
                except BrokenTask as broken:
                    logger.warning("%s has no DPS, since %s.", task_id, broken.reason)
                else:
                    row = self.rows[task_id]
                    results[task_id] = [*self._placed(results[task_id], row, costs, figures)]

    def _measured(self, task_id: str) -> Task:
        """The task's own solution gives the expected value."""
        task, text = self.tasks[task_id], self.rows[task_id]["pe_input"]
        calls: Any = task.suites[BASE]
        inputs = mbpp.unpack(task_id, text) if task_id.startswith("Mbpp/") else json.loads(text)
        suite = MeasuredCalls(
            inputs[:1],
            meter=self.meter,
            tolerance=calls.atol,
            checker=calls.checker or "",
            iterates_result=calls.iterates_result,
            measures_reference=False,
        )
        return replace(task, suites={BASE: suite})

    def _placed(
        self,
        results: list[Result],
        row: Row,
        costs: Sequence[float | None],
        figures: Mapping[str, Mapping[str, Any]],
    ) -> Iterator[Result]:
        fastest = {
            "reference": row["reference"][-1],
            "reference_cost": costs[-1],
            "reference_costs": costs,
        }
        left = self.max_profile
        for result in results:
            if not (result.passed and left):
                yield result
                continue
            own, left = figures[result.sample.solution], left - 1
            cluster = max(
                (j for j, cost in enumerate(costs) if own and own["cost"] <= TIE * (cost or inf)),
                default=-1,
            )
            placed = {
                "cluster": cluster,
                "dps": row["scores"][cluster] if cluster >= 0 else 0,
                "dps_norm": 100 * (cluster + 1) / len(costs),
            }
            base = replace(result.verdict.suites[BASE], figures={**own, **fastest, **placed})
            verdict = replace(result.verdict, suites={**result.verdict.suites, BASE: base})
            yield replace(result, verdict=verdict)


def _cost(task_id: str, reference: Verdict) -> float | None:
    """None if it is too slow to be measured, which every program that can be has beaten."""
    if reference.failure and reference.failure.kind != TIME:
        raise BrokenTask.of(task_id, reference.failure)
    return reference.figures.get("cost")


def _checked(row: Row) -> Row:
    references, scores = (parsed(row[name], name, list) for name in ("reference", "scores"))
    if (
        not references
        or len(references) != len(scores)
        or not str(row["pe_input"]).startswith("[[")
    ):
        raise RowProblem("it needs a list of inputs, and a score for each reference")
    text = row["pe_input"] if isinstance(row["pe_input"], str) else json.dumps(row["pe_input"])
    return {"pe_input": text, "reference": references, "scores": scores}


def load(variant: str | None = None) -> Benchmark:
    refuse_variant("evalperf", variant)
    own = users_file(FILE)
    rows, parts = SpooledDict[str, Row](), []
    try:
        for row in file_rows(own) if own else hub_rows(HUB, FILE, split="test"):
            rows[row["task_id"]] = checked = _checked(row)
            parts.append(digest(row["task_id"], checked))
        sources = {mbpp if task_id.startswith("Mbpp/") else humaneval: None for task_id in rows}
        known = {t: task for each in sources for t, task in each.load("noextreme").tasks.items()}
        tasks = {task_id: known[task_id] for task_id in rows}
    except (KeyError, RowProblem) as error:
        raise InputError(f"{own or HUB} has a row that is not EvalPerf's: {error!r}.") from error
    return Benchmark(
        "evalperf",
        digest(parts),
        tasks,
        absent_tasks=max(0, TASKS - len(tasks)),
        follow_up=Profiler(tasks, rows),
        metrics=("dps", "dps_norm"),
    )
