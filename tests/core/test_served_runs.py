"""Whole runs behind a server: what it refuses, what it withholds, and what it charges."""

import shutil

import pytest

from evalharness.generation.answer_files import raw_path
from evalharness.generation.run_record import read_record
from tests.core.test_evaluate import TASKS, evaluate
from tests.decoders.loopback import serving
from tests.generating import codegen, raw_rows, rows, samples_file
from tests.judging import read_results, run

USAGE = {
    "prompt_tokens": 1000,
    "completion_tokens": 500,
    "prompt_tokens_details": {"cached_tokens": 400},
    "completion_tokens_details": {"reasoning_tokens": 300},
}
PRICES = ["--input-price", 200, "--output-price", 1000]


def reply(content, ending="stop"):
    choice = {"index": 0, "finish_reason": ending, "message": {"content": content}}
    return 200, {"choices": [choice], "usage": USAGE}


def task_in(body):
    question = body["messages"][-1]["content"]
    return next(task for task in TASKS if task.prompt.strip() in question)


def right(body):
    return reply(f"```python\n{task_in(body).reference}\n```")


def refusing(*names):
    def respond(body):
        if name := next((name for name in names if name in body), None):
            return 400, {"error": {"message": f"Unsupported parameter: '{name}'."}}
        return right(body)

    return respond


def short_of_room(body):
    """The second task needs 1,000 tokens."""
    limit = body.get("max_tokens") or body["max_completion_tokens"]
    return reply("", "length") if task_in(body) is TASKS[1] and limit < 1000 else right(body)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with serving(right) as server:
        server.job = ["--model", "m", "--backend", "openai", "--base-url", server.url, "--limit", 3]
        server.job += ["--protocol", "evalplus"]
        yield server


@pytest.mark.long
def test_a_dropped_temperature_names_the_file_and_allows_samples(server, tmp_path):
    server.reply = refusing("temperature", "top_p")
    path = samples_file(codegen(tmp_path, *server.job, "--n-samples", 2))
    assert (path.name, len(rows(path))) == ("m_openai_temp_default.jsonl", 6)
    assert not [*tmp_path.rglob("*temp_0.0*")]
    record = read_record(path)
    assert record["settings"]["temperature"] is record["settings"]["top_p"] is None
    assert {"temperature", "top_p"} <= {*record["dropped"]}

    server.bodies.clear()
    assert samples_file(codegen(tmp_path, *server.job, "--n-samples", 2)) == path
    assert (len(server.bodies), read_record(path)) == (
        4,
        record,
    )  # to see that it is the same model
    assert len(rows(samples_file(codegen(tmp_path, *server.job, "--n-samples", 3)))) == 9
    assert "top_p was null" in codegen(tmp_path, *server.job, "--top-p", 0.5).stderr


@pytest.mark.parametrize("choice", [["--greedy"], ["--temperature", 0], ["--temperature", 0.5]])
def test_a_chosen_temperature_is_never_dropped(server, tmp_path, choice):
    server.reply = refusing("temperature")
    assert codegen(tmp_path, *server.job, *choice).exit_code == 2
    assert all("temperature" in body for body in server.bodies)


def test_several_samples_are_refused_where_the_server_takes_temperature_0(server, tmp_path):
    assert "would be the same" in codegen(tmp_path, *server.job, "--n-samples", 2).stderr


@pytest.mark.long
def test_a_temperature_left_out_by_hand_names_the_file(server, tmp_path):
    job = [*server.job, "--extra-input", "temperature:null"]
    path = samples_file(codegen(tmp_path, *job))
    assert path.name == "m_openai_temp_default.jsonl"


@pytest.mark.long
def test_tokens_and_cost_go_beside_the_path(server, tmp_path):
    result = codegen(tmp_path, *server.job, *PRICES, "--cached-input-price", 50)
    row = raw_rows(samples_file(result))[0]
    assert (row["reasoning_tokens"], row["cached_tokens"], "seconds" in row) == (300, 400, True)
    assert "3,000 input (1,200 cached), 1,500 output (900 reasoning)" in result.stderr
    assert "currency: 1.92\n" in result.stderr  # 1800 * 200 + 1200 * 50 + 1500 * 1000
    assert "currency: 2.10\n" in codegen(tmp_path, *server.job, *PRICES).stderr
    assert "needs both" in codegen(tmp_path, *server.job, *PRICES[:2]).stderr


@pytest.mark.long
def test_a_higher_limit_asks_again_only_for_what_was_cut_off(server, tmp_path):
    server.reply = short_of_room
    result = codegen(tmp_path, *server.job)
    path, higher = samples_file(result), [*server.job, "--max-new-tokens", 1000]
    assert "in 1 of 3 answers. Generate with --protocol reasoning" in result.stderr
    before = raw_rows(path)
    shutil.copytree(tmp_path / "starter", tmp_path / "narrower/starter")
    assert "+run2" in samples_file(codegen(tmp_path / "narrower", *higher, "--limit", 1)).name

    server.reply = lambda body: short_of_room(body) if task_in(body) is TASKS[0] else (404, {})
    assert codegen(tmp_path, *higher).exit_code
    assert (raw_rows(path), read_record(path)["settings"]["max_new_tokens"]) == (before, 768)

    server.reply = short_of_room
    after = raw_rows(samples_file(codegen(tmp_path, *higher)))
    assert (after[::2], after[1]["finish_reason"]) == (before[::2], "stop")
    assert "cut_off" not in rows(path)[1]
    assert "max_new_tokens was 1000" in codegen(tmp_path, *server.job).stderr


@pytest.mark.long
def test_how_an_answer_ended_is_its_kind_of_failure(server, tmp_path):
    def respond(body):
        number = TASKS.index(task_in(body))
        whole = f"```python\n{TASKS[number].reference}\n```"
        said = [(None, "content_filter"), ("", "refusal"), ("", "length"), (whole, "length")]
        return refusing("temperature")(body) if "temperature" in body else reply(*said[number])

    server.reply = respond
    job = [*server.job, "--limit", 4, "--root", tmp_path]
    first = run("evaluate", "--dataset", "starter", *job, *PRICES)
    path = tmp_path / "starter/m_openai_temp_default.jsonl"
    results = read_results(path)
    assert results["failures"] == {"filtered": 1, "refused": 1, "cut off": 1}
    assert results["pass_at_k"]["base"]["pass@1"] == 0.25
    for words in ("FILTERED", "REFUSED", "--protocol reasoning", "currency: 2.80"):
        assert words in first.stdout
    assert evaluate(path, *PRICES).stdout == first.stdout
    assert evaluate(raw_path(path), "--extract", *PRICES).stdout == first.stdout
    assert "FILTERED" in run("show", path.with_suffix(".eval_results.json")).stdout
