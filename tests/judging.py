"""What the tests of judging share."""

import json
import textwrap
from contextlib import closing
from dataclasses import replace

from click.testing import CliRunner

from evalharness.benchmark.records import BASE, Calls, Task
from evalharness.cli.main import main
from evalharness.judge.judge import Judge
from evalharness.judge.pool import Pool
from evalharness.runners.runner import JOB_MODULES
from evalharness.verdicts import Limits, Rules

QUICK = Limits(min_test_seconds=0.5, min_suite_seconds=5)


def pool_for(recipe):
    """Of one worker, with no self-check."""
    return closing(Pool(replace(recipe, job_modules=JOB_MODULES), 1))


def judge_task(pool, task, source, limits=QUICK, **rules):
    pending = Judge(pool).batch(Rules(limits, **rules)).submit(task, textwrap.dedent(source))
    return {name: future.result() for name, future in pending.items()}


def judge(pool, source, reference="def f(x): return x", inputs=([1],), limits=QUICK, **options):
    """The verdict on a function `f`. Options go to the suite, except `every_test`."""
    every_test = options.pop("every_test", False)
    task = Task("Test/0", "", "f", reference, {BASE: Calls(inputs, **options)})
    return judge_task(pool, task, source, limits, every_test=every_test)[BASE]


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def write_samples(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_results(samples):
    return json.loads(samples.with_suffix(".eval_results.json").read_text())
