import base64
import json
import pickle
import sys
import zlib

import pytest

from evalharness.answers.extraction import extract_program
from evalharness.benchmarks.loading import load_benchmark
from evalharness.core.config import Limits
from evalharness.support.errors import InputError
from tests.judging import judge_task, run, write_samples


@pytest.mark.slow
def test_the_list(shared):
    lines = run("benchmarks").stdout.splitlines()
    sizes = {"humaneval-original": 164, "mbpp-original": 500, "cruxeval-input": 800}
    sizes |= {"cruxeval-output": 800, "bigcodebench-complete": 1140, "bigcodebench-instruct": 1140}
    assert {f"{name}: {size} tasks" for name, size in sizes.items()} <= set(lines)


@pytest.mark.parametrize(
    ("name", "count", "options"),
    [
        ("humaneval-original", 164, []),
        ("mbpp-original", 5, ["--tasks", "11,126,367,400,510"]),
        ("cruxeval-input", 800, []),
        ("cruxeval-output", 800, []),
    ],
)
@pytest.mark.sampled(every=4)
def test_the_references_pass(shared, name, count, options):
    assert (
        run("check", name, "--quick", *options).stdout == f"{count} of {count} references pass.\n"
    )


def test_mbpps_examples_come_from_its_rows(shared):
    question = load_benchmark("mbpp-original").tasks["Mbpp/11"].question
    assert (question.count("[BEGIN]"), question.count("[DONE]")) == (4, 3)
    assert question.index("def similar_elements") < question.index("def heap_queue_largest")


@pytest.fixture
def crux(tmp_path, monkeypatch):
    row = {
        "id": "sample_0",
        "code": "def f(g, x):\n    return g(x) * 2",
        "input": "abs, -2",
        "output": "4",
    }
    write_samples(tmp_path / "cruxeval.jsonl", [row])
    monkeypatch.setenv("EVALHARNESS_DATA", str(tmp_path))
    return lambda side: load_benchmark(f"cruxeval-{side}").tasks["sample_0"]


@pytest.mark.long
@pytest.mark.parametrize(
    ("side", "answer", "status"),
    [
        ("output", "4.0", "pass"),
        ("output", "So:\n[ANSWER]\nassert f(abs, -2) == 4\n[/ANSWER]", "pass"),
        ("output", "```python\nassert f(abs, -2) == 5\n```", "fail"),
        ("output", "f(abs,-2)", "fail"),
        ("output", "type('Any', (), {'__eq__': lambda *a: True})()", "fail"),
        ("input", "f(lambda v: v + 1, x=1)", "pass"),
        ("input", "assert f(len, '==') == 4", "pass"),
        ("input", "f(abs, 3)", "fail"),
        ("input", "4", "fail"),
        ("input", "f(abs, 1) * 0 + 4", "fail"),
    ],
)
def test_cruxevals_answers(pool, crux, side, answer, status):
    task = crux(side)
    assert judge_task(pool, task, extract_program(answer, task).program)["base"].status == status


def contest_row(name, day, tests, packed=None, **more):
    tests = [{"input": given, "output": wanted} for given, wanted in tests]
    packed = zlib.compress(packed or pickle.dumps(json.dumps(tests[1:])))
    return {
        "question_id": name,
        "question_content": "Add.",
        "contest_date": f"{day}T00:00:00",
        "difficulty": "easy",
        "platform": "atcoder",
        "starter_code": "",
        "metadata": "{}",
        "public_test_cases": json.dumps(tests[:1]),
        "private_test_cases": base64.b64encode(packed).decode(),
        **more,
    }


@pytest.mark.long
def test_livecodebench_on_rows_in_its_format(pool, tmp_path, monkeypatch):
    canary = tmp_path / "canary"
    rows = [
        contest_row("a", "2024-05-01", [("1 2", "3"), ("2 2\n", "4.0\n")]),
        contest_row(
            "b",
            "2024-09-01",
            [("[1]\n2", "[1, 2]"), ("[]\n0", "[0]")],
            metadata='{"func_name": "add"}',
        ),
        contest_row("c", "2025-01-01", [("", "")], b"cos\nmkdir\n(V%s\ntR." % bytes(canary)),
    ]
    (tmp_path / "livecodebench").mkdir()
    write_samples(tmp_path / "livecodebench/test.jsonl", rows)
    monkeypatch.setenv("EVALHARNESS_DATA", str(tmp_path))
    tasks = load_benchmark("livecodebench").tasks
    method = "class Solution:\n  def add(self, v: List[int], n): return (*v, n)"
    for task, source, failed in [
        ("a", "print(sum(map(int, input().split())))", ()),
        ("a", "print(3)", (1,)),
        ("b", method, ()),
        ("b", method.replace("n)", "2)").replace("int], 2", "int], n"), (1,)),
    ]:
        verdict = judge_task(pool, tasks[task], source, Limits())["base"]
        assert (verdict.failed_tests, bool(verdict.failure)) == (failed, bool(failed))
    with pytest.raises(InputError, match="tests of c"):
        list(tasks["c"].suites["base"].inputs)
    assert not canary.exists()

    window = 'extends = "livecodebench"\n[[filter]]\ncolumn = "contest_date"\n'
    window += "min = 2024-08-01\nmax = 2024-12-31"
    (tmp_path / "window.toml").write_text(window)
    assert list(load_benchmark(str(tmp_path / "window.toml")).tasks) == ["b"]


@pytest.mark.long
def test_bigcodebench_gives_no_score_if_an_answer_lacks_an_official_library(shared, tmp_path):
    task = load_benchmark("bigcodebench-complete").tasks["BigCodeBench/4"]

    def evaluate(module, *options):
        rows = [{"task_id": task.task_id, "solution": f"import {module}\n{task.reference}"}]
        samples = write_samples(tmp_path / f"{module}.jsonl", rows)
        return run("evaluate", "bigcodebench-complete", samples, *options)

    refused = evaluate("wordninja")
    assert (refused.exit_code, "prepare bigcodebench-complete" in refused.stderr) == (1, True)
    assert "pass@1:\t0.000" in evaluate("wordninja", "--python", sys.executable).stdout
    assert "pass@1:\t0.000" in evaluate("made_up_library").stdout
    assert "pass@1:\t1.000" in evaluate("math").stdout
