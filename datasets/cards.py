"""The built-in benchmarks for which a card is enough."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from evalharness.benchmarks.loading import load_benchmark, refuse_variant
from evalharness.core.benchmark import Benchmark
from evalharness.core.task import BASE, Task
from evalharness.suites.test_code import Assertions
from evalharness.support.quiet import no_warnings

from .bigcodebench_pins import RECIPE

HARD_SOURCE = {
    "hub": "bigcode/bigcodebench-hard",
    "revision": "298d2cc7b96612e15e47313c3603ee124cee0c1f",
    "file": "BigCodeBench-Hard.json.gz",
    "rows": 148,
}


def load(name: str, variant: str | None = None) -> Benchmark:
    refuse_variant(name, variant)
    benchmark = confirmed(load_benchmark(str(Path(__file__).with_name(f"{name}.toml"))))
    return replace(benchmark, python=RECIPE) if name.startswith("bigcodebench") else benchmark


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
    return replace(confirmed(benchmark), python=RECIPE)


bigcodebench_hard_complete = partial(load_hard, "complete")
bigcodebench_hard_instruct = partial(load_hard, "instruct")
bigcodebench_complete = partial(load, "bigcodebench-complete")
bigcodebench_instruct = partial(load, "bigcodebench-instruct")
humaneval_original = partial(load, "humaneval-original")
mbpp_original = partial(load, "mbpp-original")
