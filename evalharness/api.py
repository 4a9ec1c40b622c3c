"""What the commands do, as functions. Their options are the commands' flags."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from typing_extensions import Unpack

from evalharness.benchmark.records import Benchmark
from evalharness.benchmark.task_ids import TaskIds
from evalharness.errors import InputError
from evalharness.scoring.pass_at_k import USUAL_KS
from evalharness.scoring.scores import first_failure, score
from evalharness.storage.run_record import read_record
from evalharness.storage.samples import Sample, read_samples
from evalharness.support.extras import require_posix
from evalharness.support.options import GenerateOptions, JudgeOptions
from evalharness.support.validation import checked
from evalharness.verdicts import Verdict
from evalharness.workflows.codegen import generate_only
from evalharness.workflows.job import Job
from evalharness.workflows.options import codegen_settings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Result:
    sample: Sample
    passed: bool | None
    """Whether it passed every suite. None if its task cannot be judged here."""
    reason: str | None
    """Why it failed, or was not judged."""
    _verdict: Verdict = field(repr=False)


@dataclass(frozen=True)
class Score:
    pass_at_k: Mapping[str, Mapping[str, float]]
    """By suite ("base", "plus"), then by a name such as "pass@1"."""
    intervals: Mapping[str, Mapping[str, tuple[float, float]]]
    """Each of those scores' 95% interval, over tasks."""
    failures: Mapping[str, int]
    """How many samples failed, by kind."""
    partial: bool
    """Whether some of the benchmark's tasks have no judged sample."""


def generate_samples(
    benchmark: Benchmark, model: str, **options: Unpack[GenerateOptions]
) -> list[Sample]:
    """As `evalharness codegen`: the samples are stored too, and a second call resumes."""
    given = checked(GenerateOptions, options, "generate_samples")
    job = Job(benchmark, codegen_settings({**given, "model": model}))
    place = {key: number for number, key in enumerate(job.keys)}
    return sorted(generate_only(job), key=lambda s: place[s.task_id, s.extra["index"]])


def judge_samples(
    benchmark: Benchmark,
    samples: Iterable[Sample] | str | Path,
    *,
    extract: bool = False,
    **options: Unpack[JudgeOptions],
) -> list[Result]:
    """One result for each sample, in their order. `samples` may be a file's path."""
    require_posix()
    from evalharness.workflows.evaluate import evaluating, remarks_on
    from evalharness.workflows.judging import judge_settings

    settings = judge_settings(benchmark, checked(JudgeOptions, options, "judge_samples"))
    record = None
    if isinstance(samples, str | Path):
        record = read_record(Path(samples)) if Path(samples).is_file() else None
        samples = read_samples(Path(samples), benchmark)
    ids, known = TaskIds(benchmark.tasks), []
    for sample in samples:
        if (task_id := ids.find(sample.task_id)) is None:
            raise InputError(f"{benchmark.name} has no task {sample.task_id!r}.")
        known.append(replace(sample, task_id=task_id))
    with evaluating(benchmark, settings, in_memory=True) as evaluation:
        known = list(evaluation.extracted(known)) if extract else known
        evaluation.add_all(known)
        judged, unjudged = evaluation.wait()
    for remark in remarks_on(judged, benchmark, record):
        logger.warning("%s", remark)
    in_turn = {task_id: iter(pairs) for task_id, pairs in judged.items()}
    return [
        _result(*next(in_turn[s.task_id]))
        if s.task_id in judged
        else Result(s, None, unjudged[s.task_id], {})
        for s in known
    ]


def score_results(
    benchmark: Benchmark, results: Iterable[Result], *, k: Sequence[int] = USUAL_KS
) -> Score:
    """pass@1, and pass@k for each k that every task has enough samples for."""
    tasks: dict[str, list[Verdict]] = {}
    for result in results:
        if result.passed is not None:
            tasks.setdefault(result.sample.task_id, []).append(result._verdict)
    if not tasks or tasks.keys() - benchmark.tasks.keys():
        raise InputError(f"These are not judged results for {benchmark.name}.")
    if min(k, default=0) < 1:
        raise InputError("k must hold numbers from 1 up.")
    scores = score(list(tasks.values()), k)
    is_partial = len(tasks) < len(benchmark.tasks) + benchmark.absent_tasks
    return Score(scores.pass_at_k, scores.intervals, scores.failures, is_partial)


def _result(sample: Sample, verdict: Verdict) -> Result:
    failure = first_failure(verdict)
    return Result(sample, failure is None, str(failure) if failure else None, verdict)
