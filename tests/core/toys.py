"""A language, a kind of test and a benchmark, as another package would bring them."""

import os
import shutil
from dataclasses import dataclass

from evalharness.benchmark.records import BASE, SCRIPT, Benchmark, Streams, Task, Tests
from evalharness.languages.language import Language
from evalharness.runners.runner import Runner
from evalharness.runners.tally import Tally
from evalharness.sandbox.policy import Policy
from evalharness.verdicts import Failure

SH = shutil.which("sh", path=os.defpath)


class Shell(Language):
    name = "shell"
    file_name = "main.sh"
    fence_names = ("sh",)
    build_command = (SH, "-c", f"{SH} -n main.sh && echo '. ./main.sh' >built")
    built_files = ("built", "main.sh")
    run_command = (SH, "built")
    toolchain = Policy(runnable=(SH,))


@dataclass(frozen=True)
class Lengths(Tests):
    """The program must print as many characters as each input says."""

    runner = "lengths"
    inputs: tuple[int, ...]


class LengthRunner(Runner[Lengths]):
    def run(self, sandbox, program, baseline, rules):
        executable = self.language.build(sandbox, program, rules)
        tally = Tally(len(self.tests.inputs), rules.every_test, lambda test: f"test {test}")
        while tally.goes_on:
            wanted = self.tests.inputs[tally.next_test]
            ran = executable(f"{wanted}\n", rules.limits.for_test(0))
            miss = Failure("wrong answer", f"{len(ran.output)} characters")
            tally.record(ran.failure or (miss if len(ran.output) != wanted else None))
        return tally.verdict()


def load(variant):
    def task(name, language, tests):
        return Task(name, "", "", "", {BASE: tests}, "?", answer_format=SCRIPT, language=language)

    tasks = [
        task("sum", "shell", Streams(["1 2\n", "20 22\n"], ["3", "42"])),
        task("shell dashes", "shell", Lengths((1, 3, 1))),
        task("python dashes", "python", Lengths((1, 3, 1))),
    ]
    return Benchmark("toys", "1", {task.task_id: task for task in tasks})
