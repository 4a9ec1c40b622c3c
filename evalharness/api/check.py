"""Auditing a data set: which of its rows cannot tell right programs from wrong ones."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from evalharness.answers.extraction import HAS_NO_CODE, syntax_problem
from evalharness.answers.formats import looks_raw
from evalharness.api.check_source import (
    CONSTANT,
    DUPLICATE,
    FAILS,
    MISSING_LIBRARY,
    MUTANTS,
    NO_REFERENCE,
    SKIPS,
    UNUSABLE,
    VACUOUS,
    VARIES,
    WEAK,
    Finding,
    Source,
)
from evalharness.api.evaluation import extracted
from evalharness.core.sample import Sample
from evalharness.core.task import PYTHON, Task
from evalharness.core.verdict import BrokenTask, MissingLibrary, VacuousTests, Verdict
from evalharness.judge.judge import Judge, wait_for
from evalharness.judge.settings import JudgeSettings, open_judge
from evalharness.languages.python import mutants
from evalharness.suites.calls import Calls
from evalharness.suites.stdin import Streams
from evalharness.support.digests import digest
from evalharness.support.quiet import huge_integers, no_warnings

logger = logging.getLogger(__name__)

MOST_MUTANTS = 15
FEWEST_SURVIVORS = 3  # one or two may well do the same as the reference
CLEAR_LEAD = 4  # of mutants caught over those missed, at which the tests are clearly not weak
LEAST_SECONDS = 0.25
SLOWDOWN = 3  # that a mutant is allowed, against the reference
SIGNS_OF_NETWORK = ("socket", "urlopen", "ConnectionError", "URLError", "gaierror", "HTTPS")
# Only a guess at where more runs pay. It is the runs that decide.
SIGNS_OF_CHANCE = re.compile(r"random|\b(?:secrets|uuid|time|datetime|threading|getpid)\b")
RUNS, RUNS_WITH_CHANCE = 2, 12
REPEATING_SECONDS = 2  # after which a reference gets no more than the usual runs
TASKS_PER_WORKER = 2  # under way at once, so that no worker waits for us


def find_weakness(judge: Judge, task: Task, seconds: float) -> Finding | None:
    """For a task whose reference, if it has one, passes and takes so many seconds."""
    if task.language != PYTHON or not task.answer_format.is_source:
        return None
    rules, limits = judge.rules, judge.rules.limits
    if task.reference:
        limit = LEAST_SECONDS + SLOWDOWN * seconds  # many mutants never end
        limits = replace(limits, min_test_seconds=limit, min_suite_seconds=2 * limit)
    # A judge for each suite, so that the large one runs only what has passed the small one.
    judges = [
        judge.under(limits=limits, suites=[name], every_test=False)
        for name in task.suites
        if rules.suites is None or name in rules.suites
    ]

    def passes(program: str) -> bool:
        with suppress(BrokenTask):  # the tests have come to no verdict on this program
            return not any(_verdict(each, task, program).failure for each in judges)
        return False

    required = (name for tests in task.suites.values() for name in tests.required_names)
    names = {name for name in [task.entry_point, *required] if name}
    with no_warnings(), huge_integers():
        constants = list(_constant_answers(task, names))
        used = [name.rpartition(".")[2] for name in names]
        changed = list(islice(mutants.mutants(task.reference, used, task.task_id), MOST_MUTANTS))
    if any(map(passes, constants)):
        counts = [len(tests.inputs) for tests in task.suites.values() if not tests.sources]
        return Finding(task.task_id, CONSTANT, "it has only one test" if counts == [1] else "")
    survivors, caught = [], 0
    for mutant in changed:
        if passes(mutant.source):
            survivors.append(mutant)
        else:
            caught += 1
        if caught - len(survivors) >= CLEAR_LEAD or 2 * caught >= len(changed):
            return None
    if len(survivors) < FEWEST_SURVIVORS:
        return None
    cause = f"{len(survivors)} of {len(changed)}, such as {survivors[0].change}"
    return Finding(task.task_id, MUTANTS, cause)


def _constant_answers(task: Task, names: set[str]) -> Iterator[str]:
    """A constant that passes all the tests passes the first, so that one's answer is tried."""
    tests = next(iter(task.suites.values()))
    if isinstance(tests, Streams):
        for output in [first := tests.outputs[0], *getattr(first, "others", ())]:
            yield f"print({output!r})"
    elif task.reference:
        yield mutants.repeating_first_result(task.reference, names)
    elif isinstance(tests, Calls) and tests.outputs:
        yield mutants.returning(tests.outputs[0], names)
    else:
        yield mutants.returning(mutants.first_expected("\n".join(tests.sources)), names)


def check_task(judge: Judge, task: Task, quick: bool) -> list[Finding]:
    """`quick` runs the reference once, and nothing else."""
    runs = 1 if quick else _runs_for(task)
    if broken := _breakage(judge, task):
        recovers = any(not _breakage(judge.under(), task) for _ in range(runs - 1))
        return [_finding(broken, recovers)]
    try:
        finding, seconds = _run_reference(judge, task, runs)
        findings = [finding] if finding else []
        if skipped := _verdict(judge, task, None).skipped:
            findings.append(Finding(task.task_id, SKIPS, ", ".join(skipped)))
        if quick:
            return findings
        if not _verdict(judge, task, task.answer_format.empty_answer(task)).failure:
            return [*findings, Finding(task.task_id, VACUOUS)]
    except BrokenTask as error:
        return [_finding(error, recovers=False)]
    is_sound = not (finding and finding.is_fault)
    weakness = find_weakness(judge, task, seconds) if is_sound else None
    return [*findings, weakness] if weakness else findings


def _verdict(judge: Judge, task: Task, program: str | None) -> Verdict:
    """With no program, only the task's own code is run."""
    extra = {"extraction_problem": HAS_NO_CODE} if program is None else {}
    return judge.evaluate(task, Sample(task.task_id, program or "", extra)).result()


def _runs_for(task: Task) -> int:
    tests = (source for suite in task.suites.values() for source in suite.sources)
    own_code = "\n".join([task.preamble, task.reference, *tests])
    return RUNS_WITH_CHANCE if SIGNS_OF_CHANCE.search(own_code) else RUNS


def _breakage(judge: Judge, task: Task) -> BrokenTask | None:
    try:
        _verdict(judge, task, None)
    except BrokenTask as error:
        return error
    return None


def _run_reference(judge: Judge, task: Task, runs: int) -> tuple[Finding | None, float]:
    if not task.reference:
        return Finding(task.task_id, NO_REFERENCE), 0
    # Against stored outputs, the reference has not run yet.
    has_run = all(tests.runs_reference for tests in task.suites.values())
    failures: list[str | None] = [None] if has_run else []
    times: list[float] = []
    while len(failures) < (runs if sum(times) < REPEATING_SECONDS else min(runs, RUNS)):
        # A judge runs each text only once.
        verdict = _verdict(judge, task, task.reference + "\n" * len(times))
        failures.append(str(verdict.failure) if verdict.failure else None)
        times.append(verdict.cpu_seconds or 0)
        if any(failures) and not all(failures):
            break
    cause = next(filter(None, failures), None)
    finding = Finding(task.task_id, FAILS if all(failures) else VARIES, cause) if cause else None
    return finding, max(times, default=0)


def _finding(broken: BrokenTask, recovers: bool) -> Finding:
    kinds = {BrokenTask: FAILS, MissingLibrary: MISSING_LIBRARY, VacuousTests: VACUOUS}
    kind = kinds.get(type(broken), UNUSABLE)
    return Finding(broken.task_id, VARIES if recovers else kind, _explained(broken.cause))


def _explained(cause: str) -> str:
    return f"it needs the network ({cause})" if any(s in cause for s in SIGNS_OF_NETWORK) else cause


@dataclass(frozen=True)
class PassRate:
    passed: int
    samples: int


@dataclass(frozen=True)
class Audit:
    tasks: int
    passing_references: int
    findings: Sequence[Finding]
    pass_rates: Mapping[str, PassRate]
    kept: Sequence[str]
    """The tasks with no fault."""


def audit(
    source: Source,
    task_ids: Sequence[str],
    settings: JudgeSettings,
    quick: bool = False,
    samples: Sequence[Sample] = (),
    extract: bool | None = None,
) -> Audit:
    tasks, chosen = source.benchmark.tasks, set(task_ids)
    refused = [finding for finding in source.refused if finding.task_id in chosen]
    unreadable = {f.task_id for f in refused if f.row == source.rows[f.task_id]}
    readable = [task_id for task_id in task_ids if task_id not in unreadable]
    _warn_about(samples, source, extract)
    with open_judge(source.benchmark, settings, task_ids) as judge:
        bare = {task_id: replace(tasks[task_id], suites={}) for task_id in task_ids}
        samples = extracted([s for s in samples if s.task_id in chosen], bare, extract, judge.pool)
        by_task = defaultdict(list)
        for sample in samples:
            by_task[sample.task_id].append(sample)

        def examine(task_id: str) -> tuple[list[Finding], PassRate | None]:
            task, own = tasks[task_id], judge.under()  # each thread needs its own
            return check_task(own, task, quick), _pass_rate(own, task, by_task.get(task_id, []))

        threads = ThreadPoolExecutor(TASKS_PER_WORKER * judge.pool.size)
        try:
            futures = {task_id: threads.submit(examine, task_id) for task_id in readable}
            wait_for(futures.values(), "Checking", "task")
        finally:
            threads.shutdown(wait=False, cancel_futures=True)  # closing the judge ends the rest

    found = {task_id: future.result()[0] for task_id, future in futures.items()}
    rates = {task_id: rate for task_id, f in futures.items() if (rate := f.result()[1])}
    passing = sum(all(f.kind in WEAK for f in each) for each in found.values())
    findings = [*(f for each in found.values() for f in each), *_duplicates(tasks, found)]
    findings = [*refused, *(replace(f, row=source.rows.get(f.task_id)) for f in findings)]
    faulty = {f.task_id for f in findings if f.is_fault and f.row == source.rows.get(f.task_id)}
    place = {task_id: number for number, task_id in enumerate(task_ids)}
    findings.sort(key=lambda finding: finding.row or place[finding.task_id])
    return Audit(len(task_ids), passing, findings, rates, [t for t in task_ids if t not in faulty])


def _warn_about(samples: Sequence[Sample], source: Source, extract: bool | None) -> None:
    tasks = source.benchmark.tasks
    if unknown := [s.task_id for s in samples if s.task_id not in tasks]:
        logger.warning("%d samples are for unknown tasks, such as %r.", len(unknown), unknown[0])
    programs = [(s.solution, tasks[s.task_id].language) for s in samples if s.task_id in tasks]
    raw = extract is False and sum(bool(looks_raw(*p) and syntax_problem(*p)) for p in programs)
    if raw:
        logger.warning("%d samples look like raw answers, and will fail. Add --extract.", raw)


def _pass_rate(judge: Judge, task: Task, samples: Sequence[Sample]) -> PassRate | None:
    """None where there is nothing to judge, or no way to."""
    verdicts = [judge.evaluate(task, task.answer_format.fitted(s, task)) for s in samples]
    with suppress(BrokenTask):
        passed = sum(not verdict.result().failure for verdict in verdicts)
        return PassRate(passed, len(samples)) if samples else None
    return None


def _duplicates(
    tasks: Mapping[str, Task], found: Mapping[str, Sequence[Finding]]
) -> Iterator[Finding]:
    """A faulty row has only exact copies, so that a mended version of it is kept."""
    first: dict[str, str] = {}
    for task_id, findings in found.items():
        if (task := tasks[task_id]).defect:
            continue
        prompt = digest(task.prompt.split(), task.question.split(), task.answer_format.sources)
        with huge_integers():
            content = digest(task.reference.strip(), task.suites)
        keys = {"prompt, tests and reference": prompt + content, "prompt": prompt}
        is_code = task.answer_format.is_source or task.answer_format.takes_files
        if task.reference and is_code:  # many puzzles share a text as their answer
            keys["tests and reference"] = content
        if same := next((part for part, key in keys.items() if key in first), None):
            yield Finding(task_id, DUPLICATE, f"it has the {same} of {first[keys[same]]}")
        elif any(finding.is_fault for finding in findings):
            first[prompt + content] = task_id
        else:
            first |= dict.fromkeys(keys.values(), task_id)
