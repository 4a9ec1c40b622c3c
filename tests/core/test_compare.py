import json

import pytest

from tests.core.test_evaluate import RIGHT, evaluate
from tests.judging import read_results, run, write_samples
from tests.results import write_run


@pytest.fixture
def compare(tmp_path):
    def compare(a, b, *options, **second):
        first = write_run(tmp_path / "a.json", a)
        return run("compare", first, write_run(tmp_path / "b.json", b, **second), *options)

    return compare


def test_evalpluss_own_results(shared):
    a, b = (
        shared / f"samples/humaneval--{name}.eval_results.json"
        for name in ("llama3-8b-instruct", "qwen2.5-coder-7b-instruct-n10")
    )
    found = json.loads(run("compare", a, b, "--json").stdout)
    stored = [json.loads(path.read_text())["pass_at_k"] for path in (a, b)]
    assert found["difference"] == pytest.approx(
        stored[1]["plus"]["pass@1"] - stored[0]["plus"]["pass@1"]
    )
    assert found["interval"][0] > 0
    assert found["test"] == "paired t-test over tasks"
    assert "B is better than A, by about 19.3 points." in run("compare", a, b).stdout


@pytest.mark.parametrize(("lost", "status"), [(0, 0), (8, 4), (10, 4), (40, 3)])
def test_the_gate(compare, lost, status):
    result = compare([1] * 200, [0] * lost + [1] * (200 - lost), "--margin", "0.05")
    assert result.exit_code == status
    assert ("Cannot tell" in result.stdout) == (status == 4)


def test_the_data_that_it_asks_for_settles_the_gate(compare):
    a, b = [1] * 96 + [0] * 4, [0] * 6 + [1] * 94
    needed = json.loads(compare(a, b, "--margin", "0.04", "--json").stdout)["tasks_needed"]
    assert compare(a * (needed // 200), b * (needed // 200), "--margin", "0.04").exit_code == 4
    copies = needed // 100 + 1
    assert compare(a * copies, b * copies, "--margin", "0.04").exit_code == 0


def test_identical_runs_are_told_exactly_how_many_tasks_they_need(compare):
    needed = json.loads(compare([1] * 3, [1] * 3, "--margin", "0.02", "--json").stdout)
    for tasks, status in ((needed["tasks_needed"] - 1, 4), (needed["tasks_needed"], 0)):
        assert compare([1] * tasks, [1] * tasks, "--margin", "0.02").exit_code == status


def test_a_score_that_is_too_low_is_not_blamed_on_the_model(compare):
    said = compare([1], [0], raw_answers=1, coverage={"cut_off": 1}).stdout
    assert "B: 1 samples do not compile and look like raw answers" in said
    assert "B: Cut off by the token limit: 1 of 1 answers" in said


def test_won_lost_and_settings(compare):
    said = compare([1, 0, 1], [0, 1, 1], hash="other", max_turns=3).stdout
    assert "B won 1\n    no reason stored in A: 1\n      Demo/1: A 0/1, B 1/1\n" in said
    assert "B lost 1\n    no reason stored in B: 1\n      Demo/0: A 1/1, B 0/1\n" in said
    assert "The tests differ" in said
    assert "max_turns is 1 in A and 3 in B" in said
    assert "no clear difference" in said


def test_the_strictest_suite_that_both_have(compare):
    found = json.loads(compare([0, 0], [1, 0], "--json", plus=False).stdout)
    assert (found["benchmarks"][0]["suite"], found["difference"]) == ("base", -0.5)


def test_different_tasks_need_the_overlap_asked_for(compare):
    refused = compare([1, 1, 0], [1, 0])
    assert (refused.exit_code, "--overlap" in refused.stderr) == (2, True)
    assert "PARTIAL" in compare([1, 1, 0], [1, 0], "--overlap").stdout
    assert "no task in common" in compare([1], [1], "--overlap", prefix="Other").stderr


@pytest.mark.long
def test_benchmarks_are_pooled_from_folders_or_files(tmp_path):
    files = [
        write_run(tmp_path / side / f"{prefix}.eval_results.json", [passed] * 4, prefix=prefix)
        for side, passed in (("a", 0), ("b", 1))
        for prefix in ("One", "Two")
    ]
    for paths in ([tmp_path / "a", tmp_path / "b"], files, [files[n] for n in (0, 2, 1, 3)]):
        found = json.loads(run("compare", *paths, "--json").stdout)
        assert (found["tasks"], found["difference"], found["p_value"]) == (8, 1, 2 / 2**8)
    assert "two has 1" in run("compare", *files[:3]).stderr
    files[2].rename(tmp_path / "a/stray.eval_results.json")
    assert "are both in" in run("compare", tmp_path / "a", tmp_path / "b").stderr


@pytest.mark.parametrize(
    "content",
    [
        "",
        "[]",
        '{"eval": {}}',
        '{"eval": {"a": [1]}}',
        '{"run": 3, "eval": {"a": [{"solution": "", "base_status": "pass"}]}}',
        '{"eval": {"a": [{"solution": "", "base_status": "pass", "failure": 1}]}}',
        '{"eval": {"a": [{"solution": "", "base_status": "success"}]}}',
    ],
)
def test_what_is_not_a_results_file_is_named(tmp_path, content):
    (bad := tmp_path / "bad.json").write_text(content)
    result = run("compare", bad, bad)
    assert (result.exit_code, "bad.json" in result.stderr) == (2, True)


@pytest.mark.long
def test_evaluate_gives_intervals_and_any_k(tmp_path):
    wrong = [{**row, "solution": ""} for row in RIGHT]
    samples = write_samples(tmp_path / "s.jsonl", RIGHT[:4] + wrong[:4] * 2)
    result = evaluate(samples, "--k", "2,5", "--base-only")
    stored = read_results(samples)
    assert stored["pass_at_k"]["base"] == pytest.approx({"pass@1": 1 / 3, "pass@2": 2 / 3})
    low, high = stored["intervals"]["base"]["pass@2"]
    assert f"; base tests, k=2: {low:.3f} to {high:.3f}" in result.stdout
    assert result.stdout.count("pass@1") == 1
    assert "pass@5 needs 5 samples" in result.stderr
    assert evaluate(samples, "--k", "0").exit_code == 2
