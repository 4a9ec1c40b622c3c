"""A group's process. When it ends, all of its model's GPU memory is free."""

import logging
import pickle
import subprocess
import sys
import traceback
from collections.abc import Mapping
from contextlib import closing, suppress
from functools import cache
from typing import Any

from evalharness.api.evaluation import judge_file
from evalharness.api.model_evaluation import judge_model
from evalharness.benchmarks.loading import load_benchmark
from evalharness.benchmarks.subset import chosen_subset
from evalharness.core.benchmark import Benchmark
from evalharness.generation.run import Engines, GenerationRun, codegen_settings
from evalharness.generation.run_record import usage_lines
from evalharness.judge.settings import JudgeSettings
from evalharness.leaderboard.runs import Group, Run
from evalharness.results.metrics import Scoring, pass_at_1_line
from evalharness.support.children import end_with_parent, start_child
from evalharness.support.errors import HarnessError
from evalharness.support.options import filled

logger = logging.getLogger("evalharness")
_load = cache(load_benchmark)


def start_group(
    group: Group, workers: int, environment: Mapping[str, str]
) -> "subprocess.Popen[bytes]":
    group.log.parent.mkdir(parents=True, exist_ok=True)
    with group.log.open("ab") as log:
        process = start_child(__name__, environment=environment, stdout=log, stderr=log)
    assert process.stdin
    with suppress(BrokenPipeError):  # its exit status says so
        process.stdin.write(pickle.dumps((group, workers)))
        process.stdin.flush()
    return process


def _work(group: Group, workers: int) -> None:
    runs = [run for run in group.runs if not run.is_done()]  # a lost node may have done some
    options = [{"parallel": workers, **run.options} for run in runs]
    jobs = [
        None if run.samples else GenerationRun(_benchmark(run), codegen_settings(given))
        for run, given in zip(runs, options, strict=True)
    ]
    with closing(Engines([job for job in jobs if job])) as engines:
        for run, job, given in zip(runs, jobs, options, strict=True):
            logger.info("Starting %s", run)
            try:
                _judge(run, job, engines, given)
            except Exception as error:
                if not isinstance(error, HarnessError | OSError):
                    traceback.print_exc()
                logger.error("Error: %s", error)
                run.record(error=str(error) or type(error).__name__)
                engines.close()


def _benchmark(run: Run) -> Benchmark:
    mini, noextreme = (bool(run.options.get(name)) for name in ("mini", "noextreme"))
    return _load(run.dataset, mini=mini, noextreme=noextreme)


def _judge(
    run: Run, job: GenerationRun | None, engines: Engines, options: Mapping[str, Any]
) -> None:
    benchmark = _benchmark(run)
    scoring = Scoring.of(benchmark, *map(options.get, ("k", "by", "metric")))
    if job:
        results, samples = judge_model(job, scoring, run.results, engines), job.path
    else:
        assert run.samples
        samples, chosen = run.samples, (chosen_subset(options), filled(JudgeSettings, options))
        results = judge_file(
            benchmark, samples, *chosen, scoring, options.get("extract"), run.results
        )
    head = results.head
    notes = [pass_at_1_line(head.pass_at_k, head.intervals)]
    if head.partial:
        notes.append("PARTIAL")
    if head.raw_answers:
        notes.append(f"TOO LOW: {head.raw_answers} samples look raw. Set extract = true.")
    if job and job.settings.prices.are_given:
        notes += usage_lines(head.run, job.settings.prices)
    run.record_score(", ".join([*notes, *head.remarks]), samples)


if __name__ == "__main__":
    work = pickle.load(sys.stdin.buffer)
    end_with_parent()
    logging.basicConfig(format="%(message)s")
    logger.setLevel(logging.INFO)
    _work(*work)
