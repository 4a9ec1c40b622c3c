import json
import subprocess
import sys
from itertools import combinations

import pytest

from evalharness.api.judging import load_results, score_results
from evalharness.benchmarks.loading import load_benchmark
from evalharness.results.metrics import task_pass_at_k
from tests.generating import CHAT_MODEL, need_transformers, rows
from tests.judging import read_results, run, write_samples
from tests.results import write_run

TASKS = list(load_benchmark("starter").tasks.values())
RIGHT = [{"task_id": task.task_id, "solution": task.reference} for task in TASKS]


def evaluate(samples, *options):
    return run("evaluate", "--dataset", "starter", "--samples", samples, *options)


def only_base(task):
    """Right on the base tests alone."""
    name, base = task.entry_point, task.suites["base"].inputs
    wrapper = (
        f"{name} = lambda *a, f={name}: f(*a) if list(a) in {[list(a) for a in base]} else ..."
    )
    return {"task_id": task.task_id, "solution": f"{task.reference}\n{wrapper}"}


@pytest.mark.long
def test_references_score_one_in_evalpluss_words(tmp_path):
    result = evaluate(write_samples(tmp_path / "s.jsonl", RIGHT))
    assert result.exit_code == 0
    assert result.stdout.splitlines()[-4:] == [
        "starter (base tests)",
        "pass@1:\t1.000",
        "starter+ (base + extra tests)",
        "pass@1:\t1.000",
    ]
    assert "PARTIAL" not in result.stdout


@pytest.mark.long
def test_the_results_file(tmp_path):
    task = TASKS[0]
    wrong = {"task_id": task.task_id, "completion": "    return object()\n", "note": "mine"}
    samples = write_samples(tmp_path / "s.jsonl", [RIGHT[1], wrong, RIGHT[0], only_base(task)])
    result = evaluate(samples)
    results = read_results(samples)
    assert {"date", "hash", "eval", "pass_at_k"} <= results.keys()
    assert results["pass_at_k"]["base"]["pass@1"] == pytest.approx((2 / 3 + 1) / 2)
    assert results["pass_at_k"]["plus"]["pass@1"] == pytest.approx((1 / 3 + 1) / 2)
    first, second, third = results["eval"][task.task_id]
    assert first["solution"] == task.prompt + wrong["completion"]
    assert first["base_fail_tests"] == [list(task.suites["base"].inputs[0])]
    assert first["reason"].startswith("wrong answer")
    assert first["extra"] == {"note": "mine"}
    assert "reason" not in second
    assert (third["base_status"], third["plus_status"]) == ("pass", "fail")
    assert results["sandbox"]["level"] != "none"
    assert "PARTIAL SCORE: 2 of 20 tasks" in result.stdout
    assert "Uneven samples: 1 to 3" in result.stdout
    assert "2 of 4 samples (2 wrong answer)" in result.stdout


@pytest.mark.long
def test_base_only(tmp_path):
    samples = write_samples(tmp_path / "s.jsonl", [only_base(TASKS[0])] * 10)
    result = evaluate(samples, "--base-only")
    assert "pass@10:\t1.000" in result.stdout
    assert "extra tests" not in result.stdout
    assert read_results(samples)["eval"]["Starter/0"][0]["plus_status"] is None


@pytest.mark.long
def test_a_plus_pass_needs_the_base_tests_too(tmp_path):
    task = TASKS[0]
    name, first = task.entry_point, list(task.suites["base"].inputs[0])
    source = (
        f"{task.reference}\n{name} = lambda *a, f={name}: None if list(a) == {first} else f(*a)"
    )
    samples = write_samples(tmp_path / "s.jsonl", [{"task_id": task.task_id, "solution": source}])
    evaluate(samples)
    assert read_results(samples)["eval"]["Starter/0"][0]["plus_status"] == "pass"
    assert read_results(samples)["pass_at_k"]["plus"] == {"pass@1": 0}


@pytest.mark.long
def test_unknown_tasks_are_named_and_left_out(tmp_path):
    samples = write_samples(tmp_path / "s.jsonl", [*RIGHT, {"task_id": "X/\x1b", "solution": ""}])
    result = evaluate(samples)
    assert "pass@1:\t1.000" in result.stdout
    assert "Skipped, as not in this dataset: X/\\x1b" in result.stdout


@pytest.mark.long
def test_an_answer_without_code_fails_with_that_reason(tmp_path):
    row = {"task_id": "Starter/0", "solution": "", "extraction_problem": "it was cut off"}
    samples = write_samples(tmp_path / "s.jsonl", [row])
    evaluate(samples)
    assert read_results(samples)["eval"]["Starter/0"][0]["reason"] == "no code: it was cut off"


@pytest.mark.long
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no samples"),
        (json.dumps(RIGHT[0]) + '\n\n{"task_id": ', "line 3"),
        ('{"solution": "x"}', "task_id"),
        ('{"task_id": "Starter/0"}', "solution"),
        ('{"task_id": "Other/0", "solution": ""}', "no sample for starter"),
    ],
)
def test_a_bad_samples_file_is_named_and_old_results_are_kept(tmp_path, content, message):
    (tmp_path / "s.jsonl").write_text(content)
    (tmp_path / "s.eval_results.json").write_text("old")
    result = evaluate(tmp_path / "s.jsonl")
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert (tmp_path / "s.eval_results.json").read_text() == "old"


@pytest.mark.long
def test_bad_arguments(tmp_path):
    samples = write_samples(tmp_path / "s.jsonl", RIGHT)
    for result, message in [
        (run("evaluate", "--dataset", "starter"), "--samples or --model"),
        (run("evaluate", "--dataset", "nope", "--samples", samples), "humaneval"),
        (evaluate(samples, "--output-file", samples), "overwrite"),
        (evaluate(samples, "--output-file", samples / "r.json"), "Cannot write"),
        (evaluate(tmp_path / "absent.jsonl"), "does not exist"),
    ]:
        assert result.exit_code == 2
        assert message in result.stderr
    assert rows(samples) == RIGHT


@pytest.mark.long
def test_from_a_real_model_to_the_score_of_its_samples_file(tmp_path):
    need_transformers()
    model = ["--backend", "hf", "--model", CHAT_MODEL, "--dtype", "float32", "--root", tmp_path]
    job = ["--id-range", 0, 3, "--max-new-tokens", 96]
    result = run("evaluate", "--dataset", "starter", *model, *job)
    assert result.exit_code == 0, result.stderr
    [samples] = tmp_path.glob("starter/*0.0.jsonl")
    at_once = read_results(samples)
    assert at_once["pass_at_k"]["base"]["pass@1"] > 0
    assert evaluate(samples, "--no-cache").stdout == result.stdout
    assert read_results(samples)["eval"] == at_once["eval"]


@pytest.mark.long
def test_help_and_judging_import_no_engine(tmp_path):
    samples = write_samples(tmp_path / "s.jsonl", RIGHT[:1])

    def imports(*arguments):
        command = [sys.executable, "-X", "importtime", "-m", "evalharness", *arguments]
        log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        return {line.rpartition("|")[2].strip() for line in log.splitlines()}

    assert not imports("--help") & {"torch", "numpy", "openai", "tqdm", "evalharness.judge"}
    judging = imports("evaluate", "--dataset", "starter", "--samples", samples)
    assert "evalharness.judge" in judging
    assert not judging & {"torch", "transformers", "openai"}


def test_pass_at_k_is_the_share_of_draws_with_a_pass():
    passes = [True, False, False, True, False, False]
    for k in range(1, 7):
        draws = [any(draw) for draw in combinations(passes, k)]
        assert task_pass_at_k(passes, k) == pytest.approx(sum(draws) / len(draws))


def test_only_a_k_that_every_task_has_enough_samples_for_is_scored(tmp_path):
    results = load_results(write_run(tmp_path / "r.json", [20, 0], samples=20, prefix="Starter"))
    score = score_results(load_benchmark("starter"), results[:30], k=[10, 20])
    assert score.pass_at_k["plus"] == {"pass@1": 0.5, "pass@10": 0.5}
