"""Conversations: self-repair, and the run_python tool."""

import json
import re
import signal
import subprocess
import sys

import pytest

from evalharness.answers.formats import NO_PROGRAM
from evalharness.benchmarks.loading import load_benchmark
from evalharness.core.task import BASE, with_visible_tests
from evalharness.generation.turns import MALFORMED
from tests.core.scripted_decoder import asked
from tests.generating import codegen, raw_rows, samples_file
from tests.judging import read_results, run, write_samples

pytestmark = pytest.mark.usefixtures("scripted")

CARD = """
[source]
path = "rows.jsonl"
[task]
prompt = "{prompt}"
entry_point = "double"
reference = "def double(n): return 2 * n"
[tests]
inputs = "inputs"
"""
PROMPT = 'def double(n):\n    """\n    >>> double(3)\n    6\n    """\n'
HIDDEN = 98765


def program(body):
    return f"```python\ndef double(n):\n    return {body}\n```"


@pytest.fixture
def job(tmp_path):
    (tmp_path / "card.toml").write_text(CARD)
    write_samples(tmp_path / "rows.jsonl", [{"prompt": PROMPT, "inputs": [[HIDDEN], [3]]}] * 3)
    words = ["--dataset", tmp_path / "card.toml", "--root", tmp_path, "--model", "m"]
    words += ["--backend", "talking", "--max-turns", 3]
    return lambda *turns: [*words, "--engine-arg", f"turns={json.dumps(turns)}"]


def last_messages():
    return [batch[0].messages[-1] for batch in asked]


@pytest.mark.long
def test_a_corrected_answer_scores_0_and_then_1(job, tmp_path):
    result = run("evaluate", *job(program("n"), program("n + n")))
    assert "pass@1:\t1.000" in result.stdout
    assert "MULTI-TURN SCORE: up to 3 turns" in result.stdout
    assert re.search("After turn 1: base 0.000 .*; After turn 2: base 1.000 ", result.stdout)
    assert [len(batch) for batch in asked] == [3, 3]  # side by side, and over once they pass
    assert "double(3) returned 3, expected 6" in last_messages()[1]["content"]
    assert str(HIDDEN) not in repr(asked)

    path = tmp_path / "card/m+3-turns_talking_temp_0.0.jsonl"
    roles = [message["role"] for message in raw_rows(path)[0]["transcript"]]
    assert roles == ["user", "assistant", "user", "assistant"]
    by_turn = read_results(path)["pass_at_k_by_turn"]
    assert [scores[BASE]["pass@1"] for scores in by_turn] == [0, 1, 1]
    again = run("evaluate", "--dataset", tmp_path / "card.toml", "--samples", path)
    assert again.stdout == result.stdout


@pytest.mark.long
def test_failing_only_a_hidden_test_ends_the_conversation(job):
    assert "pass@1:\t0.000" in run("evaluate", *job(program("6"))).stdout
    assert len(asked) == 1


@pytest.mark.long
def test_a_turn_without_code_leaves_the_last_program_standing(job, tmp_path):
    path = samples_file(codegen(tmp_path, *job(program("n"), "Sorry.", "I give up.")))
    assert last_messages()[2]["content"] == NO_PROGRAM
    assert raw_rows(path)[0]["solution"] == program("n")


@pytest.mark.long
def test_a_killed_run_repeats_no_answer(job, tmp_path):
    words = job(program("n"), program("-n"), program("n + n"))
    command = [sys.executable, "-m", "evalharness", "codegen", *map(str, words)]
    killed = subprocess.run([*command, "--engine-arg", "kill_at_turn=1"], capture_output=True)
    assert killed.returncode == -signal.SIGKILL
    resumed = samples_file(codegen(tmp_path, *words))
    assert sum(map(len, asked)) == 9 - 4
    clean = samples_file(codegen(tmp_path, *words, "--root", tmp_path / "clean"))
    assert raw_rows(resumed) == raw_rows(clean)
    assert len(list(resumed.parent.glob("m*"))) == 3


@pytest.mark.long
@pytest.mark.parametrize(
    ("call", "role", "reply"),
    [
        (["run_python", '{"code": "print(6 * 7)"}'], "tool", "42"),
        (["run_python", '{"code": "print(1); 1 / 0"}'], "tool", "1\nexception at line 1: Zero"),
        (["run_python", '{"code": 5}'], "tool", "Error: run_python takes one argument"),
        (["run_bash", '{"code": "ls"}'], "tool", "Error: there is no such tool"),
        (["run_python", '{"code": '], "user", MALFORMED),
    ],
)
def test_a_call_is_answered(job, call, role, reply):
    result = run("evaluate", *job(call, program("n + n")), "--run-python")
    assert re.search("After turn 1: base 0.000 .*; After turn 2: base 1.000 ", result.stdout)
    assert last_messages()[-1]["role"] == role
    assert last_messages()[-1]["content"].startswith(reply)


@pytest.mark.long
def test_what_cannot_call_tools_is_told_before_the_run(tmp_path):
    words = ["--model", "m", "--backend", "scripted", "--run-python"]
    assert "needs --max-turns" in codegen(tmp_path, *words).stderr
    assert "cannot call tools" in codegen(tmp_path, *words, "--max-turns", 2).stderr
    assert not asked


@pytest.mark.parametrize(
    ("dataset", "task_id", "inputs"),
    [
        ("humaneval", "HumanEval/23", [[""]]),
        ("humaneval", "HumanEval/0", []),
        ("mbpp", "Mbpp/3", [[2]]),
    ],
)
def test_the_visible_tests_are_those_in_the_prompt(shared, dataset, task_id, inputs):
    suites = with_visible_tests(load_benchmark(dataset).tasks[task_id]).suites
    assert [*suites] == [BASE]
    assert [*map(list, suites[BASE].inputs)] == inputs
