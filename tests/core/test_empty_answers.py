"""Answers that add nothing are never silent."""

import pytest

from tests.core.test_evaluate import RIGHT, TASKS, evaluate
from tests.generating import BASE_MODEL, CHAT_MODEL, build_model, need_transformers
from tests.judging import run, write_samples

MERGES = "merges the prompt's ending"


def is_warned(model, *options):
    result = run("prompt", "--dataset", "starter", "--backend", "hf", "--model", model, *options)
    assert result.exit_code == 0, result.stderr
    return MERGES in result.stderr


@pytest.mark.long
def test_only_a_tokenizer_that_merges_a_direct_prompts_end_gets_the_warning(tmp_path):
    need_transformers()
    assert is_warned(BASE_MODEL)
    assert not is_warned(BASE_MODEL, "--token-healing")
    assert not is_warned(CHAT_MODEL)
    assert not is_warned(build_model(tmp_path))


@pytest.mark.slow
def test_smollm2_warns_before_the_run_and_beside_its_score(tmp_path):
    need_transformers()
    job = ["--model", BASE_MODEL, "--backend", "hf", "--limit", 2, "--max-new-tokens", 16]
    result = run("evaluate", "--dataset", "starter", *job, "--root", tmp_path)
    assert result.stderr.index(MERGES) < result.stderr.index("Generating")
    [remark] = [line for line in result.stdout.splitlines() if line.startswith("EMPTY")]
    assert "2 of 2" in remark
    assert "--token-healing" in remark


@pytest.mark.long
def test_many_empty_answers_in_any_file_get_a_remark_and_a_few_do_not(tmp_path):
    empty = [{"task_id": task.task_id, "completion": "\n"} for task in TASKS[:2]]
    many = evaluate(write_samples(tmp_path / "many.jsonl", [*empty, *RIGHT[2:4]]))
    assert "EMPTY ANSWERS: 2 of 4 answers add no code" in many.stdout
    few = evaluate(write_samples(tmp_path / "few.jsonl", [empty[0], *[RIGHT[1]] * 10]))
    assert "Failed: 1 of 11" in few.stdout
    assert "EMPTY" not in few.stdout
