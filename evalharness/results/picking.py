"""The score of the sample that a user could have picked without the hidden tests.

Samples that pass the prompt's own examples come first. Among those, the one wins whose results
agree most with the others', on inputs that are made from the examples (Shi et al., 2022).
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from random import Random
from statistics import fmean

from evalharness.core.benchmark import Benchmark
from evalharness.core.config import JudgeConfig
from evalharness.core.task import BASE, Program, Task, with_visible_tests
from evalharness.core.verdict import PASS, Baseline, BrokenTask, SuiteVerdict, Verdict
from evalharness.judge.judge import Judge
from evalharness.languages.python.running import policy_for
from evalharness.results.metrics import Metric, Tasks
from evalharness.results.result import Result
from evalharness.sandbox.confined import wire
from evalharness.sandbox.policy import Stopped
from evalharness.sandbox.sandbox import Sandbox
from evalharness.suites.calls import Calls
from evalharness.suites.confined.caller import run_program
from evalharness.suites.confined.mutation import Mutator
from evalharness.support.digests import digest

INPUTS, TRIES = 20, 200
SECONDS = 1.0  # for one of those inputs, which are no larger than the examples
TASKS_AT_ONCE = 64  # since the judge's queue holds their programs


@dataclass(frozen=True)
class Outputs(Calls):
    """Tests nothing: its figures are the digests of what the function returns."""

    @property
    def needs_baseline(self) -> bool:
        return False

    def run(
        self, sandbox: Sandbox, program: Program, baseline: Baseline, rules: JudgeConfig
    ) -> SuiteVerdict:
        job = {"inputs": self.pickled_inputs, "summarized": (), **self._function(program, rules)}
        outputs = {}
        process = sandbox.start(run_program, policy_for(sandbox, rules, program), **job)
        with closing(process), suppress(Stopped):
            process.monitor.begin_step(rules.limits.min_test_seconds)
            is_loaded = process.receive().kind == wire.DONE
            for test in range(len(self.inputs) if is_loaded else 0):
                process.monitor.begin_step(SECONDS)
                if (frame := process.receive()).kind == wire.VALUE:
                    outputs[str(test)] = digest(frame.payload)[:16]
                elif frame.kind != wire.FAILED:
                    break
        return SuiteVerdict(PASS, figures=outputs)


def picked_metric(benchmark: Benchmark, judge: Judge, tasks: Tasks) -> Metric | None:
    """None unless there are samples to choose among, and examples to choose by."""
    passes = {task_id: [bool(r.passed) for r in results] for task_id, results in tasks.items()}
    several = (task_id for task_id in passes if len(passes[task_id]) > 1)
    shown = {task_id: with_visible_tests(benchmark.tasks[task_id]) for task_id in several}
    shown = {t: task for t, task in shown.items() if any(s.inputs for s in task.suites.values())}
    if not shown:
        return None
    values = {task_id: fmean(each) for task_id, each in passes.items()}
    # Where all samples pass or all fail, the choice does not matter.
    mixed = [task_id for task_id in shown if 0 < values[task_id] < 1]
    rules = replace(judge.rules, suites=None, every_test=False)
    for start in range(0, len(mixed), TASKS_AT_ONCE):
        choices = {t: tasks[t] for t in mixed[start : start + TASKS_AT_ONCE]}
        # The examples are among the tests, so many a sample's verdict already tells.
        unsure = {
            t: [r for r in results if not (r.passed or _failed(r, benchmark.tasks[t], shown[t]))]
            for t, results in choices.items()
        }
        for task_id, verdicts in _judged(judge.with_rules(rules), shown, unsure):
            lucky = (r for r, v in zip(unsure[task_id], verdicts, strict=True) if not v.failure)
            choices[task_id] = [*(r for r in choices[task_id] if r.passed), *lucky]
        calls = {
            task_id: task
            for task_id, results in choices.items()
            if len({r.passed for r in results}) > 1 and (task := _on_new_inputs(shown[task_id]))
        }
        for task_id, verdicts in _judged(judge.with_rules(rules), calls, choices):
            counts = Counter(output for v in verdicts for output in v.figures.items())
            support = [sum(counts[output] - 1 for output in v.figures.items()) for v in verdicts]
            ranked = zip(choices[task_id], support, strict=True)
            choices[task_id] = [result for result, votes in ranked if votes == max(support)]
        values |= {t: fmean(bool(r.passed) for r in best) for t, best in choices.items()}
    return Metric("picked", lambda results: values[results[0].sample.task_id])


def _failed(result: Result, task: Task, shown: Task) -> bool:
    """Whether one of the examples is known to have failed it."""
    [(name, examples)] = shown.suites.items()
    failed = [task.suites[name].inputs[n] for n in result.verdict.suites[name].failed_tests[:1]]
    return not {*map(repr, failed)}.isdisjoint(map(repr, examples.inputs))


def _judged(
    judge: Judge, tasks: Mapping[str, Task], choices: Tasks
) -> Iterator[tuple[str, Sequence[Verdict]]]:
    pending = {
        task_id: [judge.evaluate(tasks[task_id], result.sample) for result in results]
        for task_id, results in choices.items()
        if task_id in tasks
    }
    for task_id, verdicts in pending.items():
        with suppress(BrokenTask):  # its examples cannot be run alone, so they choose nothing
            yield task_id, [verdict.result() for verdict in verdicts]


def _on_new_inputs(task: Task) -> Task | None:
    [examples] = task.suites.values()
    if not isinstance(examples, Calls):
        return None
    seeds, chance = [list(args) for args in examples.inputs], Random(task.task_id)
    mutator, longest = Mutator(seeds, chance), max(len(repr(args)) for args in seeds)
    made = (mutator.mutate_call(chance.choice(seeds)) for _ in range(TRIES))
    inputs = [*{repr(args): args for args in made if len(repr(args)) <= longest + 1}.values()]
    suite = Outputs(inputs[:INPUTS], iterates_result=examples.iterates_result)
    return replace(task, suites={BASE: suite})
