"""Judges the programs that standard input describes, and prints what became of them.

It is a script, so that it can be run as another user.
"""

import json
import os
import sys
from contextlib import closing
from pathlib import Path

import evalharness
from evalharness.benchmark.records import BASE, AppendedTests, Task
from evalharness.formats import format_of
from evalharness.runners.appended import AppendedRunner
from evalharness.runners.runner import Baseline
from evalharness.sandbox.recipe import Guards, Recipe
from evalharness.sandbox.sandbox import Sandbox
from evalharness.verdicts import Limits, Rules

MEMORY_BYTES = 512 << 20


def appended(guards, language, tests, programs):
    task = Task("Test/0", "", "f", "", {BASE: AppendedTests([tests])}, language=language)
    seen = {}
    with closing(Sandbox(Recipe.for_guards(Guards(**guards)))) as sandbox:
        for name, source in programs.items():
            rules = Rules(Limits(0.3 if name == "loop" else 30, memory_bytes=MEMORY_BYTES))
            program = format_of(task).program(source, task)
            verdict = AppendedRunner(task, BASE).run(sandbox, program, Baseline(), rules)
            seen[name] = str(verdict.failure or "passed")
    return seen


def contest(language, right, wrong, tests):
    from evalharness.rewards import code_reward

    folder = Path(os.environ["EVALHARNESS_CACHE"], f"contest-{os.getpid()}")
    folder.mkdir()
    (folder / "rows.jsonl").write_text(json.dumps({"tests": tests}))
    (folder / "card.toml").write_text(
        f'language = "{language}"\nsource.path = "rows.jsonl"\n'
        'task = {id = "Add/{row}", question = "Add two numbers."}\ntests.io = "tests"\n'
    )
    benchmark = evalharness.load_benchmark(str(folder / "card.toml"))
    samples = [evalharness.Sample(task_id, right) for task_id in benchmark.tasks]
    [result] = evalharness.judge_samples(benchmark, samples, extract=True, parallel=1)
    named = code_reward(tests_column="tests", language=language, parallel=1)
    by_row = code_reward(tests_column="tests", language_column="language", parallel=1)
    rows = [right, "print(sum(map(int, input().split())))"]
    return {
        "card": result.reason or "passed",
        "language": named([right, wrong], tests=[tests] * 2),
        "language_column": by_row(rows, tests=[tests] * 2, language=[language, "python"]),
    }


if __name__ == "__main__":
    assert os.getuid() != 0
    print(json.dumps(globals()[sys.argv[1]](**json.load(sys.stdin))))
