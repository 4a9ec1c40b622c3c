"""The built-in benchmarks for which a card is enough."""

from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from evalharness.benchmarks.loading import load_benchmark, refuse_variant
from evalharness.core.benchmark import Benchmark
from evalharness.core.task import BASE, Task
from evalharness.judge.judge import Judge
from evalharness.results.metrics import Tasks
from evalharness.suites.test_code import Assertions
from evalharness.support.errors import HarnessError
from evalharness.support.quiet import no_warnings

from .bigcodebench_pins import MODULES, RECIPE

HARD_SOURCE = {
    "hub": "bigcode/bigcodebench-hard",
    "revision": "298d2cc7b96612e15e47313c3603ee124cee0c1f",
    "file": "BigCodeBench-Hard.json.gz",
    "rows": 148,
}


def load(name: str, variant: str | None = None) -> Benchmark:
    refuse_variant(name, variant)
    benchmark = confirmed(load_benchmark(str(Path(__file__).with_name(f"{name}.toml"))))
    return with_libraries(benchmark) if name.startswith("bigcodebench") else benchmark


def with_libraries(benchmark: Benchmark) -> Benchmark:
    """BigCodeBench's. An answer may use any of them, whichever its task's reference needs."""

    def require_them(judge: Judge, tasks: Tasks) -> None:
        results = () if judge.rules.allows_any_library else chain.from_iterable(tasks.values())
        for result in results:
            failure = result.verdict.failure
            module = (failure and failure.missing_module) or ""
            if module.lower() in MODULES and not judge.pool.config.python.has(module):
                raise HarnessError(
                    f"An answer to {result.sample.task_id} needs {module}, which the official "
                    f"environment has and this one lacks, so no score is given. Run `evalharness "
                    f"prepare {benchmark.name}`, or choose an environment with --python."
                )

    return replace(benchmark, python=RECIPE, follow_up=require_them)


def confirmed(benchmark: Benchmark) -> Benchmark:
    """Its hash was released with `same_process`, but each task that can be confirmed is."""

    def changed(task: Task) -> Task:
        if not (isinstance(tests := task.suites[BASE], Assertions) and tests.same_process):
            return task
        return replace(task, suites={BASE: replace(tests, confirms_anyway=True)})

    return replace(benchmark, tasks={t: changed(task) for t, task in benchmark.tasks.items()})


def load_hard(split: str, variant: str | None = None) -> Benchmark:
    """BigCodeBench's card, over the rows of its hard subset."""
    from evalharness.benchmarks.card import read_card
    from evalharness.benchmarks.card_tasks import build_benchmark

    refuse_variant(name := f"bigcodebench-hard-{split}", variant)
    card = read_card(Path(__file__).with_name(f"bigcodebench-{split}.toml"))
    source = card.source.model_copy(update=HARD_SOURCE)
    with no_warnings():
        benchmark = build_benchmark(card.model_copy(update={"name": name, "source": source}))
    return with_libraries(confirmed(benchmark))


bigcodebench_hard_complete = partial(load_hard, "complete")
bigcodebench_hard_instruct = partial(load_hard, "instruct")
bigcodebench_complete = partial(load, "bigcodebench-complete")
bigcodebench_instruct = partial(load, "bigcodebench-instruct")
humaneval_original = partial(load, "humaneval-original")
mbpp_original = partial(load, "mbpp-original")
