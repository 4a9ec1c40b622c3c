"""ENAMEL (Qiu et al., 2024, Apache-2.0): HumanEval with expert references and large inputs."""

import csv
import io
import re
from dataclasses import dataclass, replace
from pathlib import Path

from evalharness.answers.formats import Function
from evalharness.benchmarks.download import PublishedFile
from evalharness.benchmarks.loading import refuse_variant
from evalharness.benchmarks.rows import Row, file_rows, users_file
from evalharness.core.benchmark import Benchmark
from evalharness.core.config import Environment, JudgeConfig
from evalharness.core.failure_kinds import MEMORY, TIME
from evalharness.core.sample import Sample
from evalharness.core.task import BASE, Program, Task
from evalharness.core.verdict import FAIL, PASS, Baseline, SuiteVerdict
from evalharness.sandbox.sandbox import Sandbox
from evalharness.suites.measured import Bench, MeasuredCalls, cases_in
from evalharness.suites.meters import SLACK_SECONDS
from evalharness.support.digests import digest
from evalharness.support.errors import InputError

from .humaneval import DIRECT_STOPS
from .plus_release import LIBRARIES

FILE = PublishedFile(
    "https://raw.githubusercontent.com/q-rz/enamel/b97da79c779b98eaa8b2a1b17a13d2eb0b6d16a5/dataset/enamel.csv",
    "1b77dba08bd3dedec199abce593c86a4f611c288475c318e1775bd56d1419b14",
)
LEFT_OUT = "2 23 41 45 53 60 71 92 97 99 102 123 124 135 137 138 144 148 156 157 159 160"
TASKS, SEED = 142, 998244353
CASES, WEIGHTS = (8, 4, 4, 4), (0, 0.3, 0.3, 0.4)  # by level
TIME_FACTOR, GRACE_SECONDS = 2, 0.01
LEVELS = [level for level, count in enumerate(CASES) for _ in range(count)]
GIVEN = "import time\ninput = print = None\n"  # as the authors' runner has them
BODY = re.compile(r"(?:[ \t\r]*(?:#.*)?\n)*[ \t]+[^\s#]")  # its first statement is indented
DEMO = re.compile(r"\n# (?:Examples|Example usage:|Test cases)\n")
COLUMNS = "task_id prompt entry_point input_generator input_levels reference_solution checker"
CHECK = "\ndef check(args, actual, expected): return __check(args, expected, actual)\n"


@dataclass(frozen=True)
class Body(Function):
    """An answer follows the prompt, so a function's body serves as well as the whole of it."""

    def fitted(self, sample: Sample, task: Task) -> Sample:
        code = sample.solution
        # As the authors do to EvalPlus's samples, since their runner has no `print`.
        if demo := DEMO.search(code, code.rfind(f"def {task.entry_point}(") + 1):
            code = code[: demo.start()]
        return replace(sample, solution=task.prompt + code if BODY.match(code) else code)

    def is_well_formed(self, answer: str, task: Task) -> bool:
        return super().is_well_formed(task.prompt + answer, task)


@dataclass(frozen=True)
class Levels(MeasuredCalls):
    """A program that is too slow for a level earns nothing from there on, but stays right."""

    has_strict_checker = True

    def run(
        self, sandbox: Sandbox, program: Program, baseline: Baseline, rules: JudgeConfig
    ) -> SuiteVerdict:
        cases, total, seconds = cases_in(baseline), len(LEVELS), 0.0
        # The authors time a warm process, so a tiny call of level 0 warms ours.
        tiny = min(cases[: CASES[0]], key=lambda case: case.seconds)
        decoy = tiny.pickled if tiny.seconds < SLACK_SECONDS / 2 else b""
        benches = [
            Bench(
                self,
                sandbox,
                rules,
                [c for c in cases if LEVELS[c.test] == level],
                decoy if level else b"",
            )
            for level in range(len(CASES))
        ]
        theirs = {level: benches[level].reference() for level in (1, 2, 3)}
        allowed = TIME_FACTOR * max(reading.cost for reading in theirs.values())
        limit, eff = allowed + GRACE_SECONDS, 0.0
        for level, bench in enumerate(benches):
            ours = bench.slowest(program, limit, theirs.get(level), allowed if level else 0)
            seconds += ours.seconds
            if failure := ours.failure:
                if level and (
                    failure.kind in (TIME, MEMORY) or failure.message.startswith("OverflowError")
                ):
                    break
                return SuiteVerdict(
                    FAIL, (bench.last_test,), failure, bench.last_test + 1, total, seconds
                )
            if level:
                eff += WEIGHTS[level] * max(0, allowed - ours.cost) / (allowed - theirs[level].cost)
        figures = self.figures(limit if failure else ours.cost, theirs[level].cost)
        figures |= {"eff": eff, "was_stopped": bool(failure)}
        return SuiteVerdict(PASS, (), None, total, total, seconds, figures=figures)


def make_task(row: Row, helpers: str) -> Task:
    number, prompt = int(row["task_id"].partition("/")[2]), row["prompt"] + "\n"
    sizes = row["input_levels"].split()
    inputs = [
        f"random.seed({SEED ^ number ^ test}) or "
        f"generate_input(size={int(sizes[level])}, lid={level}, cid={test - LEVELS.index(level)})"
        for test, level in enumerate(LEVELS)
    ]
    setup = f"import string\n{helpers}\n{prompt}{row['input_generator']}"
    return Task(
        row["task_id"],
        prompt,
        row["entry_point"],
        prompt + row["reference_solution"],
        {BASE: Levels(inputs, setup, checker=prompt + row["checker"] + CHECK)},
        Body(),
        environment=Environment(LIBRARIES),
        preamble=GIVEN + prompt,
    )


def load(variant: str | None = None) -> Benchmark:
    refuse_variant("enamel", variant)
    own = users_file("enamel.csv.gz")
    rows = [
        *(file_rows(own) if own else csv.DictReader(io.StringIO(FILE.read().decode(), newline="")))
    ]
    if lacking := [name for name in COLUMNS.split() if any(name not in row for row in rows)]:
        raise InputError(f"{own} is not ENAMEL's file: it has no column {lacking[0]}.")
    rows = [row for row in rows if row["task_id"].partition("/")[2] not in LEFT_OUT.split()]
    helpers = Path(__file__).with_name("enamel_inputs.py").read_text()
    return Benchmark(
        "enamel",
        digest([sorted(row.items()) for row in rows]),
        {row["task_id"]: make_task(row, helpers) for row in rows},
        DIRECT_STOPS,
        absent_tasks=max(0, TASKS - len(rows)),
        metrics=("eff@k",),
    )
