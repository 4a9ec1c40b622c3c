"""From a model to results: its answers are judged as they arrive."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path

from evalharness.api.evaluation import Evaluation, checked_output, stored
from evalharness.generation.codegen import check_jobs, generate_samples
from evalharness.generation.run import Engines, GenerationRun
from evalharness.generation.turns import Feedback
from evalharness.judge.settings import open_judge
from evalharness.results.files import samples_digest
from evalharness.results.metrics import Scoring
from evalharness.results.result import Origin
from evalharness.results.results import Results


def judge_jobs(jobs: Mapping[GenerationRun, Scoring], output: Path | None) -> Iterator[Results]:
    """One model's, which loads once, after all of them have been checked."""
    if len(jobs) == 1:  # its engine can then stop before the judging ends
        yield from (judge_model(job, scoring, output) for job, scoring in jobs.items())
        return
    for job in jobs:
        checked_output(job.path, None)
    check_jobs([*jobs], will_judge=True)
    with closing(Engines([*jobs])) as engines:
        yield from (judge_model(job, scoring, None, engines) for job, scoring in jobs.items())


def judge_model(
    job: GenerationRun, scoring: Scoring, output: Path | None, engines: Engines | None = None
) -> Results:
    checked_output(job.path, output)
    with open_judge(job.benchmark, job.settings.judging, job.task_ids) as judge, job.progress:
        evaluation = Evaluation(job.benchmark, judge)
        feedback = Feedback(judge) if job.is_multi_turn else None
        with closing(generate_samples(job, feedback, engines)) as samples:
            for sample in samples:
                job.progress.watch(sample.task_id, evaluation.add(sample)[-1])
        evaluation.sort_by_index()
        path = job.path  # which the server's refusals may have changed
        results = evaluation.results(scoring, Origin(str(path), samples_digest(path)), True)
        return stored(results, job.benchmark, scoring, path, output)
