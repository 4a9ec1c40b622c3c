"""Why a score changed, as `compare` and `show` tell it."""

import json

import pytest

from tests.generating import rows
from tests.judging import run, write_samples
from tests.results import write_run

CUT, PROSE, WRONG = ([f"HumanEval/{n}" for n in each] for each in ([0, 3, 7], [4, 11], [13, 23]))
EXCUSE = "I am not sure what is wanted here. Could you say more about the inputs?"


@pytest.fixture(scope="module")
def runs(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("causes")
    real = rows(shared / "samples/raw/humaneval--qwen-coder-480b.raw.jsonl")[:24]

    def planted(row):
        text = row["solution"]
        if row["task_id"] in CUT:
            return {**row, "solution": text[: text.index("def ") + 30], "finish_reason": "length"}
        if row["task_id"] in WRONG:
            return {**row, "solution": text.replace("return ", "return 1 + ")}
        return {**row, "solution": EXCUSE} if row["task_id"] in PROSE else row

    for name, answers in (("a", real), ("b", map(planted, real))):
        samples = write_samples(folder / f"{name}.jsonl", answers)
        run("evaluate", "--dataset", "humaneval", "--samples", samples, "--extract", "--base-only")
    return folder / "a.eval_results.json", folder / "b.eval_results.json"


def test_planted_answers_stand_apart_from_real_regressions(runs):
    changes = json.loads(run("compare", *runs, "--json").stdout)["changes"]
    groups = {"cut off": CUT, "no code": PROSE, "wrong answer": WRONG}
    assert {change.pop("task_id"): change for change in changes} == {
        task: {"a": 1, "b": 0, "kind": kind} for kind, tasks in groups.items() for task in tasks
    }
    said = run("compare", *runs).stdout
    for kind, tasks in groups.items():
        assert (
            f"{kind} in B: {len(tasks)}\n      {tasks[0]}: A 1/1, B 0/1\n        B: {kind}" in said
        )


def test_show_filters_by_kind(runs):
    listed = json.loads(run("show", runs[1], "--kind", "Cut-off", "--json").stdout)
    assert [(each["task_id"], each["cut_off"]) for each in listed] == [(t, True) for t in CUT]
    lines = run("show", runs[1], "--kind", "no code").stdout.splitlines()
    assert [line.split()[0] for line in lines if line.startswith("HumanEval")] == PROSE
    assert run("show", runs[1], "--kind", "odd").exit_code == 2


def test_show_gives_the_raw_answer_and_a_diff(runs):
    assert f"| {EXCUSE}\n" in run("show", runs[1], 4, "--raw").stdout
    assert json.loads(run("show", runs[1], 4, "--raw", "--json").stdout)[0]["raw"] == EXCUSE
    said = run("show", runs[0], 23, "--diff", runs[1]).stdout
    assert "-    return len(string)\n+    return 1 + len(string)\n" in said
    assert "B: HumanEval/23 sample 0: base fail\n   wrong answer" in said


def test_the_kind_is_the_commonest_in_the_worse_run(tmp_path):
    a, b = (write_run(tmp_path / f"{n}.json", [n], samples=4) for n in (1, 3))
    assert "stores no kinds" in run("show", a, "--kind", "crash").stderr
    content = json.loads(a.read_text())
    passed, *failed = content["eval"]["Demo/0"]
    passed |= {"near_time_limit": True, "extra": {"cut_off": True}}
    for row, kind in zip(failed, ["crash", "no code", "no code"], strict=True):
        row["failure"] = {"kind": kind}
    a.write_text(json.dumps(content))
    assert json.loads(run("compare", a, b, "--json").stdout)["changes"] == [
        {"task_id": "Demo/0", "a": 0.25, "b": 0.75, "kind": "no code"}
    ]
    marked = "Demo/0 sample 0: passed [cut off by the token limit] [near a time limit]\n"
    assert run("show", a).stdout.startswith(marked)
