"""Finding the tasks of a benchmark that cannot tell right programs from wrong ones here."""

from collections.abc import Sequence
from dataclasses import dataclass

from evalharness.benchmark.records import Benchmark, Task
from evalharness.formats import format_of
from evalharness.judge.batch import Pending
from evalharness.verdicts import BrokenTask, UnusableTests
from evalharness.workflows.judging import (
    JudgeSettings,
    breakage,
    open_judging,
    wait_for,
)

MISSING_LIBRARY = "lacks a library"
UNUSABLE = "has unusable tests"
FAILS = "reference fails"
VARIES = "varies from run to run"
VACUOUS = "passes with an empty program"
NO_REFERENCE = "has no reference"
SIGNS_OF_NETWORK = ("socket", "urlopen", "ConnectionError", "URLError", "gaierror", "HTTPS")


@dataclass(frozen=True)
class Finding:
    task_id: str
    kind: str
    cause: str = ""


def check_tasks(
    benchmark: Benchmark, task_ids: Sequence[str], settings: JudgeSettings, quick: bool
) -> list[Finding]:
    """Nothing is cached, so every run is a real one. `quick` runs each reference only once."""
    findings = []
    with open_judging(benchmark, settings) as (judge, rules):
        batch, tasks = judge.batch(rules), []
        for task in map(benchmark.tasks.__getitem__, task_ids):
            if lack := judge.why_unusable(task, rules):
                findings.append(
                    Finding(task.task_id, MISSING_LIBRARY if "library" in lack else UNUSABLE, lack)
                )
            else:
                tasks.append(task)

        first = {task.task_id: batch.baselines(task) for task in tasks}
        wait_for([future for each in first.values() for future in each], "References")
        working = [task for task in tasks if not breakage(first[task.task_id])]
        failed = [task for task in tasks if breakage(first[task.task_id])]

        afresh = judge.batch(rules)
        retried = {task.task_id: [] if quick else afresh.baselines(task) for task in failed}
        # Against stored outputs, the reference has not run yet.
        again = {
            task.task_id: batch.submit(task, task.reference)
            for task in working
            if task.reference and not (quick and _has_run(task))
        }
        empty = {
            t.task_id: batch.submit(t, format_of(t).empty_answer(t)) for t in working if not quick
        }
        later = [f for pending in (*again.values(), *empty.values()) for f in pending.values()]
        wait_for([*later, *(future for each in retried.values() for future in each)])

    for task in failed:
        recovers = retried[task.task_id] and not breakage(retried[task.task_id])
        findings.append(_finding(breakage(first[task.task_id]), bool(recovers)))
    for task in working:
        pending = [*again.get(task.task_id, {}).values(), *empty.get(task.task_id, {}).values()]
        if broken := breakage(pending):
            findings.append(_finding(broken, recovers=False))
            continue
        if not task.reference:
            findings.append(Finding(task.task_id, NO_REFERENCE))
        elif failure := _failure(again.get(task.task_id, {})):
            findings.append(Finding(task.task_id, VARIES if _has_run(task) else FAILS, failure))
        if task.task_id in empty and not _failure(empty[task.task_id]):
            findings.append(Finding(task.task_id, VACUOUS))
    place = {task_id: number for number, task_id in enumerate(task_ids)}
    return sorted(findings, key=lambda finding: place[finding.task_id])


def _finding(broken: BrokenTask | None, recovers: bool) -> Finding:
    assert broken
    kind = UNUSABLE if isinstance(broken, UnusableTests) else FAILS
    return Finding(broken.task_id, VARIES if recovers else kind, _explained(broken.cause))


def _has_run(task: Task) -> bool:
    return all(tests.runs_reference for tests in task.suites.values())


def _failure(pending: Pending) -> str | None:
    failures = (future.result().failure for future in pending.values())
    return next((str(failure) for failure in failures if failure), None)


def _explained(cause: str) -> str:
    return f"it needs the network ({cause})" if any(s in cause for s in SIGNS_OF_NETWORK) else cause
