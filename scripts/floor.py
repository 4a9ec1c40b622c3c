"""The floor: the CPU time inside the distinct programs, run bare, with nothing compared or sent.

They get the tests and limits that they got from the judge, whose cache must hold their verdicts.
There is no sandbox here, so only bench-judge calls this, unprivileged, on the shared samples.
"""

import gc
import mmap
import multiprocessing
import os
import pickle
import resource
import signal
import struct
import sys
import time
from pathlib import Path

from evalharness.benchmark.loading import load_benchmark
from evalharness.runners.calls import CallRunner
from evalharness.runners.expected import expected_in
from evalharness.storage.samples import read_samples
from evalharness.verdicts import Limits
from evalharness.workflows.judging import judge_settings, open_judging

Job = tuple[str, str, list[tuple[bytes, float]]]  # source, entry point, inputs with their limits
CLOCK = struct.Struct("d")
JOBS: list[Job] = []


def plan(dataset: str, path: Path, suites: list[str]) -> list[Job]:
    benchmark, limits, jobs = load_benchmark(dataset), Limits(), []
    programs = {(s.task_id, s.solution) for s in read_samples(path, benchmark)}
    settings = judge_settings(benchmark, {"parallel": 1, "base_only": len(suites) == 1})
    with open_judging(benchmark, settings) as (judge, rules):
        batch = judge.batch(rules, cached=True)
        for task_id, source in sorted(programs):
            task = benchmark.tasks[task_id]
            verdicts, baselines = batch.submit(task, source).items(), batch.baselines(task)
            for (name, pending), baseline in zip(verdicts, baselines, strict=True):
                verdict, expected = pending.result(), expected_in(baseline.result())
                tests = zip(CallRunner(task, name).inputs, expected.tests, strict=True)
                steps = [(args, limits.for_test(step.seconds)) for args, step in tests]
                if verdict.failure and (verdict.failed_tests or not verdict.failure.call):
                    steps = steps[: verdict.failed_tests[0] + 1] if verdict.failed_tests else []
                jobs.append((expected.seconds, (source, task.entry_point, steps)))
    return [job for _, job in sorted(jobs, key=lambda pair: -pair[0])]  # in the judge's order


def run_bare(job: Job, total: mmap.mmap) -> None:
    source, entry_point, steps = job
    spent = 0.0

    def timed(limit: float, function, *args):
        nonlocal spent
        CLOCK.pack_into(total, 0, spent + limit)  # stands if the timer ends the process
        signal.setitimer(signal.ITIMER_PROF, limit)
        start = time.process_time()
        try:
            return function(*args)
        finally:
            spent += time.process_time() - start
            CLOCK.pack_into(total, 0, spent)
            signal.setitimer(signal.ITIMER_PROF, 0)

    scope = {"__name__": "solution"}
    timed(Limits.min_test_seconds, exec, source, scope)
    for args, limit in steps:
        timed(limit, scope[entry_point], *pickle.loads(args))


def measure(number: int) -> float:
    total = mmap.mmap(-1, CLOCK.size)
    if (pid := os.fork()) == 0:
        try:
            for stream in range(3):
                os.dup2(os.open(os.devnull, os.O_RDWR), stream)
            resource.setrlimit(resource.RLIMIT_AS, (Limits.memory_bytes,) * 2)
            signal.alarm(300)
            run_bare(JOBS[number], total)
        finally:
            os._exit(0)
    os.waitpid(pid, 0)
    return CLOCK.unpack(total)[0]


if __name__ == "__main__":
    dataset, path, workers, *suites = sys.argv[1:]
    JOBS += plan(dataset, Path(path), suites)
    gc.collect()
    gc.freeze()
    with multiprocessing.get_context("fork").Pool(int(workers)) as forks:
        print(sum(forks.imap_unordered(measure, range(len(JOBS)))))
