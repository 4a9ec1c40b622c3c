import json

import pytest

from tests.core.test_evaluate import RIGHT, TASKS, evaluate
from tests.judging import run, write_samples

NAME = TASKS[1].entry_point
RUDE = (
    f"# \x1b]0;title\x07 \x9b \u202e\ndef {NAME}(*a):\n    raise ValueError('\\x1b[2J\\nfake\\r')"
)


@pytest.fixture
def results(tmp_path):
    rows = [RIGHT[0], {"task_id": "Starter/1", "solution": RUDE}]
    rows.append({"task_id": "Starter/1", "solution": f"def {NAME}(*a): return 'no'"})
    evaluate(write_samples(tmp_path / "s.jsonl", rows))
    return tmp_path / "s.eval_results.json"


@pytest.mark.long
def test_the_overview_has_one_line_per_failure(results):
    first, second, count, partial = run("show", results).stdout.splitlines()
    assert first.startswith("Starter/1 sample 0 (base): exception at line 3: ValueError")
    assert second.startswith("Starter/1 sample 1 (base): wrong answer")
    assert count == "1 of 3 samples passed, over 2 tasks."
    assert partial.startswith("PARTIAL")


@pytest.mark.long
@pytest.mark.parametrize("spelling", ["Starter/1", "starter_1", "1"])
def test_a_task_shows_its_programs_and_failing_cases_as_plain_text(results, spelling):
    output = run("show", results, spelling).stdout
    assert ">   3 |     raise ValueError" in output
    assert f"call:     {NAME}(" in output
    assert "actual:   'no'" in output
    assert output.replace("\n", "").isprintable()


@pytest.mark.long
def test_stale_results_are_not_shown(results):
    write_samples(results.with_name("s.jsonl"), RIGHT)
    result = run("show", results)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "stale" in result.stderr
    results.with_name("s.jsonl").unlink()
    assert run("show", results).exit_code == 0


@pytest.mark.long
def test_other_files_are_refused_by_name(results):
    assert "no task" in run("show", results, "Starter/7").stderr
    assert "not a results file" in run("show", results.with_name("s.jsonl")).stderr
    results.write_text(json.dumps({"format_version": 99}))
    assert "newer" in run("show", results).stderr


def test_evalpluss_results_open_too(shared):
    output = run("show", shared / "samples/mbpp--llama3-8b-instruct.eval_results.json").stdout
    assert output.endswith("211 of 378 samples passed, over 378 tasks.\n")
