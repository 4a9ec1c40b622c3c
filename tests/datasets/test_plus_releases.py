import hashlib
import json
import os
import subprocess
import sys

import pytest

from evalharness.benchmarks.loading import load_benchmark
from evalharness.core.config import Limits
from evalharness.core.task import BASE, PLUS
from evalharness.support.errors import InputError
from tests.judging import judge_task, run


@pytest.fixture(scope="module")
def tasks(shared):
    return {**load_benchmark("humaneval").tasks, **load_benchmark("mbpp").tasks}


@pytest.mark.parametrize(
    ("name", "md5", "counts"),
    [
        ("humaneval", "fe585eb4df8c88d844eeb463ea4d0302", (164, 1570, 122683)),
        ("mbpp", "ee43ecabebf20deef4bb776a405ac5b1", (378, 1174, 39841)),
    ],
)
def test_the_published_figures(shared, name, md5, counts):
    benchmark = load_benchmark(name)
    tasks = benchmark.tasks.values()
    sizes = (sum(len(task.suites[suite].inputs) for task in tasks) for suite in (BASE, PLUS))
    assert (benchmark.digest, (len(tasks), *sizes)) == (md5, counts)


def test_variants(shared):
    pairs = [("humaneval", "mini"), ("humaneval", "noextreme"), ("mbpp", "noextreme")]
    digests = {load_benchmark(name, **{variant: True}).digest for name, variant in pairs}
    assert len(digests | {load_benchmark(name).digest for name in ("humaneval", "mbpp")}) == 5
    with pytest.raises(InputError, match="no mini version"):
        load_benchmark("mbpp", mini=True)


def test_mbpps_inputs_get_their_types_back(shared):
    script = """
from evalharness.benchmarks.loading import load_benchmark
for task in load_benchmark("mbpp").tasks.values():
    print(task.task_id, [args for suite in task.suites.values() for args in suite.inputs])"""
    environment = {**os.environ, "PYTHONHASHSEED": "0", "PYTHONUTF8": "1"}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment)
    pairs = (line.split(b" ", 1) for line in output.splitlines())
    digests = {task.decode(): hashlib.sha256(text).hexdigest()[:16] for task, text in pairs}
    assert (
        digests == json.loads((shared / "benchmarks/MbppPlus.inputs.json").read_text())["digests"]
    )


def around(task, expression):
    """The reference, with its result (`r`) changed."""
    name = task.entry_point
    wrapper = f"lambda *a: (r := original(*a), {expression})[1]"
    return f"{task.reference}\noriginal = {name}\n{name} = {wrapper}"


@pytest.mark.parametrize(
    ("task_id", "expression", "status"),
    [
        ("HumanEval/32", "r + 5e-5", "fail"),  # near the root, but the polynomial is not near 0
        ("HumanEval/32", "None", "fail"),
        ("HumanEval/2", "r + 9e-7", "pass"),
        ("Mbpp/2", "reversed(r)", "pass"),
        ("Mbpp/2", "[*r, 'more']", "fail"),
        ("Mbpp/2", "None", "fail"),
        ("Mbpp/7", "(word for word in r + r)", "pass"),
        ("Mbpp/3", "iter([r])", "fail"),
        ("Mbpp/737", "r", "pass"),
        ("Mbpp/737", "bool(r)", "pass"),
        ("Mbpp/787", "0 if r else None", "pass"),
        ("Mbpp/794", "'yes' if r else 'no'", "fail"),
        ("Mbpp/581", "round(a[0] ** 2 + 2 * a[0] * (a[1] ** 2 + a[0] ** 2 / 4) ** 0.5)", "pass"),
        ("Mbpp/581", "r + 1", "fail"),
        ("Mbpp/558", "original(*(str(n).zfill(99) for n in a))", "pass"),
        ("Mbpp/558", "r + 1", "fail"),
    ],
)
def test_each_tasks_own_rule(pool, tasks, task_id, expression, status):
    verdict = judge_task(pool, tasks[task_id], around(tasks[task_id], expression), Limits())
    assert all(suite.status == "pass" for suite in verdict.values()) == (status == "pass")


def test_any_root_of_the_polynomial_is_right(pool, tasks):
    task = tasks["HumanEval/32"]
    largest = "max(z.real for z in numpy.roots(xs[::-1]) if abs(z.imag) < 1e-9)"
    source = f"import numpy\ndef find_zero(xs): return {largest}"
    assert judge_task(pool, task, source, Limits(), suites=[BASE])[BASE].status == "pass"


@pytest.mark.parametrize(("name", "score"), [("humaneval", "0.640"), ("mbpp", "0.659")])
@pytest.mark.sampled(every=2)
def test_a_real_models_base_verdicts_are_evalpluss(shared, tmp_path, name, score):
    samples = shared / f"samples/{name}--llama3-8b-instruct.jsonl"
    output = tmp_path / "results.json"
    options = ["--base-only", "--min-time-limit", 1, "--output-file", output]
    result = run("evaluate", "--dataset", name, "--samples", samples, *options)
    assert result.stdout.endswith(f"{name} (base tests)\npass@1:\t{score}\n")

    def passing(path):
        results = json.loads(path.read_text())["eval"]
        return {task for task, [row] in results.items() if row["base_status"] == "pass"}

    assert passing(output) == passing(samples.with_suffix(".eval_results.json"))
