"""From samples to results: judge, score, store."""

import json
import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path

from evalharness.answers.extraction import (
    HAS_NO_CODE,
    are_raw,
    extract_if_known,
    extract_if_raw,
    source_files,
)
from evalharness.answers.formats import looks_raw
from evalharness.benchmarks.subset import Subset
from evalharness.core.benchmark import Benchmark
from evalharness.core.failure_kinds import SYNTAX_ERROR
from evalharness.core.sample import Sample
from evalharness.core.task import PYTHON, Task
from evalharness.core.verdict import BrokenTask, UnusableTests, Verdict
from evalharness.generation.run_record import read_record, with_tokens_of
from evalharness.generation.samples import read_samples
from evalharness.judge.judge import Judge, wait_for
from evalharness.judge.pool import Pool
from evalharness.judge.settings import JudgeSettings, open_judge
from evalharness.languages.language import find_language
from evalharness.results.files import read_results, results_path, samples_digest
from evalharness.results.metrics import USUAL_KS, Scoring, Tasks
from evalharness.results.picking import picked_metric
from evalharness.results.result import Coverage, Head, Origin, Result
from evalharness.results.results import Results
from evalharness.support.errors import HarnessError, InputError
from evalharness.support.files import replacing
from evalharness.support.spooled import SpooledDict, SpooledList, where

logger = logging.getLogger(__name__)

PORTION_SIZE = 8 << 20  # of the samples that are handed to the judge together, in characters


class Evaluation:
    """Samples are judged from the moment they are added."""

    def __init__(self, benchmark: Benchmark, judge: Judge, in_memory: bool = False) -> None:
        """With `in_memory`, the samples are kept as they are given, and may hold any objects."""
        self._benchmark = benchmark
        self._judge = judge
        self._in_memory = in_memory
        self._samples: list[Sample] | SpooledList[Sample] = [] if in_memory else SpooledList()
        self._added: dict[str, list[tuple[int, list[Future[Verdict]]]]] = {}
        """By task: each sample's place in `_samples`, and its verdict after each turn."""
        self._unknown: dict[str, None] = {}  # a set that keeps its order
        self.unjudged: dict[str, str] = {}
        """Why each task that has samples and no results cannot be judged here."""

    def add(self, sample: Sample) -> list[Future[Verdict]]:
        if not (task := self._benchmark.tasks.get(sample.task_id)):
            self._unknown[sample.task_id] = None
            return []
        sample = task.answer_format.fitted(sample, task)
        no_code = {"extraction_problem": HAS_NO_CODE}
        turns = [*(Sample(task.task_id, p, no_code) for p in sample.earlier_programs), sample]
        verdicts = [self._judge.evaluate(task, turn) for turn in turns]
        self._added.setdefault(task.task_id, []).append((len(self._samples), verdicts))
        self._samples.append(sample)
        return verdicts

    def add_all(self, samples: Iterable[Sample], extract: bool | None) -> None:
        """With None for `extract`, it applies to each sample that is plainly a raw answer.

        The judge's queue holds its programs, so it gets no more than two portions at a time.
        """
        pool, older, newer = self._judge.pool, list[Future[Verdict]](), list[Future[Verdict]]()
        tasks = {t: replace(task, suites={}) for t, task in self._benchmark.tasks.items()}
        for portion in _portions(samples):
            portion = extracted(portion, tasks, extract, pool)
            wait_for(older)
            with pool.holding():
                older, newer = newer, [verdict for s in portion for verdict in self.add(s)]

    def sort_by_index(self) -> None:
        """Generated samples arrive as they finish, not as their file lists them."""
        for samples in self._added.values():
            samples.sort(key=lambda pair: self._samples[pair[0]].extra["index"])

    def wait(self) -> Tasks:
        wait_for(v for samples in self._added.values() for _, turns in samples for v in turns)
        tasks: MutableMapping[str, list[Result]] = {} if self._in_memory else SpooledDict()
        for task_id, task in self._benchmark.tasks.items():
            try:
                if results := [
                    Result.of(task, self._samples[place], [turn.result() for turn in turns])
                    for place, turns in self._added.get(task_id, ())
                ]:
                    tasks[task_id] = results
            except BrokenTask as broken:
                may_go = any(suite.may_be_left_out for suite in task.suites.values())
                if not (may_go or isinstance(broken, UnusableTests)):
                    raise
                self.unjudged[task_id] = broken.reason
        if self._benchmark.follow_up:
            self._benchmark.follow_up(self._judge, tasks)
        return tasks

    def results(self, scoring: Scoring, samples: Origin | None, is_extracted: bool) -> Results:
        """Waits, and scores. The run record comes from the samples' file."""
        if not (tasks := self.wait()):
            task_id, cause = next(iter(self.unjudged.items()))
            raise HarnessError(f"None of the tasks can be judged. For {task_id}, {cause}.")
        head = replace(self.head(tasks, is_extracted), samples=samples)
        if samples and (path := Path(samples.path)).is_file():
            keys = (
                (task_id, result.sample.extra.get("index", number))
                for task_id, results in tasks.items()
                for number, result in enumerate(results)
            )
            head = replace(head, run=with_tokens_of(keys, read_record(path), path))
        if picked := picked_metric(self._benchmark, self._judge, tasks):
            scoring = replace(scoring, metrics=[*scoring.metrics, picked])
        return Results.scored(self._benchmark, head, tasks, scoring)

    def head(self, tasks: Tasks, is_extracted: bool) -> Head:
        """All of it that the results themselves do not show."""
        benchmark, rules, cache = self._benchmark, self._judge.rules, self._judge.cache
        guards, limits = self._judge.pool.config.guards, rules.limits
        environment = next(iter(benchmark.tasks.values())).environment
        languages = sorted({benchmark.tasks[task_id].language for task_id in tasks} - {PYTHON})
        results = () if is_extracted else (r for task in tasks.values() for r in task)
        return Head(
            benchmark.name,
            benchmark.digest,
            benchmark.variant,
            limits={
                "min_time_limit": limits.min_test_seconds,
                "min_suite_time_limit": limits.min_suite_seconds,
                "gt_time_limit_factor": limits.reference_factor,
                "max_memory_bytes": limits.memory_bytes,
            },
            sandbox={"level": guards.level, **asdict(guards)},
            libraries=None if rules.allows_any_library else environment.libraries,
            processes=environment.processes or 1,
            evalharness_version=version("evalharness"),
            software=cache.environment if cache else None,
            toolchains={name: find_language(name).versions for name in languages},
            test_details=rules.every_test,
            base_only=bool(rules.suites),
            coverage=Coverage(unknown_tasks=list(self._unknown), unjudged_tasks=self.unjudged),
            raw_answers=sum(_seems_raw(benchmark.tasks[r.sample.task_id], r) for r in results),
        )


def extracted(
    samples: list[Sample], tasks: Mapping[str, Task], extract: bool | None, pool: Pool
) -> list[Sample]:
    pairs = [(tasks.get(sample.task_id), sample) for sample in samples]
    if extract is None:
        return [extract_if_raw(*pair) for pair in pairs]
    return [*pool.map(extract_if_known, pairs)] if extract else samples


def _portions(samples: Iterable[Sample]) -> Iterator[list[Sample]]:
    portion, size = [], 0
    for sample in samples:
        portion.append(sample)
        size += len(sample.solution) + len(str(sample.extra))
        if size >= PORTION_SIZE:
            yield portion
            portion, size = [], 0
    if portion:
        yield portion


def _seems_raw(task: Task, result: Result) -> bool:
    """Whether it failed because it is a model's whole reply, and not a program."""
    kinds = [suite.failure.kind for suite in result.verdict.suites.values() if suite.failure]
    # To JavaScript and Bash, a fence is well-formed code, which fails only when it runs.
    may_be_raw = bool(kinds) and (kinds[0] == SYNTAX_ERROR or task.language != PYTHON)
    sources = source_files(result.sample, task.language).values()
    return may_be_raw and any(looks_raw(source, task.language) for source in sources)


def judge_file(
    benchmark: Benchmark,
    path: Path,
    subset: Subset,
    judging: JudgeSettings,
    scoring: Scoring,
    extract: bool | None,
    output: Path | None,
    per_task: int | None = None,
) -> Results:
    """With `per_task`, each task must have so many samples, and any more are dropped."""
    checked_output(path, output)
    samples = read_samples(path, benchmark)
    origin = Origin(str(path), samples_digest(path), are_raw(samples, benchmark, extract))
    chosen, known = set(subset.of(benchmark)), benchmark.tasks
    samples = where(
        samples, lambda s: s.task_id in chosen or not (s.task_id in known or benchmark.is_narrowed)
    )
    if not any(sample.task_id in known for sample in samples):
        raise InputError(f"{path} has no sample for the chosen tasks.")
    if per_task:
        seen = Counter[str]()
        samples = where(samples, lambda s: seen.update([s.task_id]) or seen[s.task_id] <= per_task)
        if short := [task_id for task_id in known if 0 < seen[task_id] < per_task]:
            raise InputError(
                f"{short[0]} has {seen[short[0]]} samples, and --n-samples is {per_task}."
            )
    if len(samples) == 1 and not (judging.parallel or judging.ray or benchmark.follow_up):
        judging = replace(judging, parallel=1)  # a second worker would only be starting
    with open_judge(benchmark, judging, {sample.task_id for sample in samples}) as judge:
        evaluation = Evaluation(benchmark, judge)
        evaluation.add_all(samples, origin.raw or extract)
        return stored(
            evaluation.results(scoring, origin, extract is not False),
            benchmark,
            scoring,
            path,
            output,
        )


def stored(
    results: Results, benchmark: Benchmark, scoring: Scoring, samples: Path, chosen: Path | None
) -> Results:
    most = max(scoring.ks)
    if scoring.ks is not USUAL_KS and most > results.head.coverage.fewest_samples:
        logger.warning("pass@%d needs %d samples of every task, so it is left out.", most, most)
    results = results.write_beside_fuller(checked_output(samples, chosen), bool(chosen))
    if benchmark.report:
        path = results.path.with_suffix(".report.json")
        with replacing(path) as file:
            file.write(json.dumps(benchmark.report(results), indent=4).encode())
        logger.info("The official harness's report: %s", path)
    return results


def checked_output(samples: Path, chosen: Path | None) -> Path:
    """Finds out now, rather than after the work, that the results could not be saved."""
    output = chosen or results_path(samples)
    if output.resolve() == samples.resolve():
        raise InputError("--output-file names the samples file, which it would overwrite.")
    if output.exists() and not output.is_file():
        raise InputError(f"{output} is not an ordinary file, so the results cannot replace it.")
    if chosen and output.exists() and output.stat().st_size and not _holds_results(output):
        raise InputError(f"--output-file would overwrite {output}, which is not a results file.")
    folder = next(parent for parent in output.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {output}. Choose another place with --output-file.")
    return output


def _holds_results(path: Path) -> bool:
    with suppress(InputError):
        return bool(read_results(path, may_be_stale=True))
    return False
