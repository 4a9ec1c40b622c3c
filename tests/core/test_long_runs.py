"""Watching a run, capping it, and putting its results to use."""

import json
import os
import subprocess
import sys
import time
from random import Random

import pytest

from evalharness.generation import progress
from evalharness.judge.judge import Judge
from evalharness.suites.confined.mutation import Mutator
from tests.core.test_evaluate import RIGHT, TASKS, evaluate
from tests.core.test_served_runs import task_in
from tests.decoders.loopback import serving
from tests.generating import build_model, rows
from tests.judging import read_results, run, write_samples

# An answer costs 0.5, and might have cost 0.768.
PRICES = ["--input-price", 0, "--output-price", 1000]


def reply(content, ending="stop"):
    choice = {"index": 0, "finish_reason": ending, "message": {"content": content}}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 1000, "completion_tokens": 500}}


def right(body):
    return reply(f"```python\n{task_in(body).reference}\n```")


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with serving(right) as server:
        job = ["--dataset", "starter", "--model", "m", "--base-url", server.url, "--root", tmp_path]
        server.evaluate = lambda *more: run("evaluate", *job, *more)
        yield server


def test_a_cap_holds_with_requests_in_flight_and_the_run_resumes(server, tmp_path):
    server.reply = lambda body: time.sleep(0.05) or right(body)
    result = server.evaluate(*PRICES, "--max-cost", 5)
    assert result.exit_code == 3
    assert 4 <= 0.5 * len(server.bodies) <= 5
    stored = {row["task_id"] for row in rows(next(tmp_path.rglob("*.raw.jsonl")))}
    assert (
        f"PARTIAL, after {len(stored)} of 20 answers: score 1.000 on {len(stored)}" in result.stderr
    )
    assert not [*tmp_path.rglob("*.eval_results.json")]

    server.bodies.clear()
    assert server.evaluate(*PRICES, "--max-cost", 0.5 * len(stored) + 0.7).exit_code == 3
    assert server.bodies == []
    assert server.evaluate(*PRICES).exit_code == 0
    asked = [task_in(body).task_id for body in server.bodies]
    assert sorted(asked) == sorted({task.task_id for task in TASKS} - stored)


def test_prices_do_not_let_two_models_share_a_run(server, tmp_path):
    assert server.evaluate(*PRICES, "--limit", 10).exit_code == 0
    server.reply = lambda body: reply("```python\nanother = 'model'\n```")
    result = server.evaluate(*PRICES)
    assert ("its model has changed" in result.stderr, "\t0.000" in result.stdout) == (True, True)


def test_a_cap_needs_prices(server):
    assert "needs --input-price" in server.evaluate("--max-cost", 1).stderr
    assert server.bodies == []


def test_a_default_run_is_short_and_ends_with_its_score(server):
    cut = reply("def", "length")
    server.reply = lambda body: cut if task_in(body) is TASKS[9] else right(body)
    result = server.evaluate(*PRICES)
    lines = result.output.splitlines()
    assert len(lines) <= 12
    assert lines[-1] == "pass@1:\t0.950"
    assert result.output.lower().count("cut off") == 1
    summary = json.loads(server.evaluate(*PRICES, "--json").stdout)["starter"]
    assert (summary["cost"], summary["tokens"]["completion_tokens"]) == (10, 10_000)
    assert summary["warnings"] == ["Cut off by the token limit: 1 of 20 answers"]


def test_a_log_gets_plain_lines_and_idle_flags_are_named(server, monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    told = server.evaluate(*PRICES, "--limit", 2, "--top-p", 0.5, "--extract").stderr
    assert "0 cut off, 3,000 tokens, cost 1.00\n" in told
    assert "\r" not in told
    assert "no effect: --top-p" in told
    assert "no effect: --extract" in told


def test_help_leads_with_the_main_options():
    text = run("evaluate", "--help").stdout
    assert text.index("Main options") < text.index("--base-url") < text.index("Which tasks")


def test_a_sample_is_picked_by_the_examples_and_then_by_agreement(tmp_path):
    row = {
        "prompt": 'def f(x):\n    """Doubles it: f(2) is 4."""\n',
        "inputs": [[2], [5]],
        "outputs": [4, 10],
    }
    (tmp_path / "t.jsonl").write_text("".join(json.dumps({**row, "id": t}) + "\n" for t in "abc"))
    (tmp_path / "t.toml").write_text(
        '[source]\npath = "t.jsonl"\n[task]\nid = "{id}"\nprompt = "{prompt}"\n'
        'entry_point = "f"\n[tests]\ninputs = "inputs"\noutputs = "outputs"\n'
    )
    answers = {
        "a": ["0", "0", "0", "2 * x"],  # the example decides
        "b": ["4", "x * x", "2 * x", "x + x"],  # agreement does
        "c": ["x * x", "x ** 2", "pow(x, 2)", "2 * x"],  # and it can be wrong
    }
    samples = [
        {"task_id": t, "solution": f"def f(x): return {body}"}
        for t in answers
        for body in answers[t]
    ]
    path = write_samples(tmp_path / "s.jsonl", samples)
    result = run("evaluate", "--dataset", tmp_path / "t.toml", "--samples", path)
    assert "picked:\t0.6667" in result.stdout, result.output
    assert read_results(path)["metrics_by_task"]["picked"] == {"a": 1, "b": 1, "c": 0}


def test_picking_does_not_run_what_a_verdict_already_tells(tmp_path, monkeypatch):
    task, judged, real = TASKS[0], [], Judge.evaluate
    monkeypatch.setattr(Judge, "evaluate", lambda *a: judged.append(a[2].solution) or real(*a))
    programs = [task.reference, f"def {task.entry_point}(*_): raise ValueError"]
    path = write_samples(
        tmp_path / "s.jsonl", [{"task_id": task.task_id, "solution": p} for p in programs]
    )
    assert "picked:\t1 (" in evaluate(path).stdout
    assert [program for program in judged if program in programs] == programs


def test_lm_evals_logged_samples_open(tmp_path):
    logged = [
        {
            "doc_id": n,
            "doc": {"task_id": t.task_id},
            "resps": [["x"]],
            "filtered_resps": [[t.reference, ""]],
        }
        for n, t in enumerate(TASKS[:2])
    ]
    assert "pass@1:\t0.500" in evaluate(write_samples(tmp_path / "samples_x.jsonl", logged)).stdout


@pytest.fixture
def exports(server, tmp_path):
    server.reply = lambda body: right(body) if body["seed"] % 2 else reply("No.")
    options = ["--limit", 2, "--n-samples", 2, "--temperature", 1, "--system-prompt", "Be brief."]
    assert server.evaluate(*options).exit_code == 0
    for form in ("sft", "dpo"):
        result = run("export", tmp_path, "--format", form, "--output", tmp_path / f"{form}.jsonl")
        assert "Wrote 2 rows" in result.stdout, result.output
    return tmp_path / "sft.jsonl", tmp_path / "dpo.jsonl"


def test_an_export_has_the_prompts_that_were_sent(server, exports, tmp_path):
    sent = [body["messages"] for body in server.bodies]
    for chat, pair, task in zip(*map(rows, exports), TASKS, strict=False):
        assert pair["prompt"] in sent
        assert chat["messages"] == pair["prompt"] + pair["chosen"]
        assert task.reference in pair["chosen"][0]["content"]
        assert pair["rejected"] == [{"role": "assistant", "content": "No."}]
    raw = next(tmp_path.rglob("*.raw.jsonl"))
    assert "not an export" in run("export", tmp_path, "--format", "sft", "--output", raw).stderr


@pytest.mark.long
def test_trls_trainers_take_a_step_on_an_export(exports, tmp_path):
    model = str(build_model(tmp_path / "model"))
    template = "{% for m in messages %}{{ m.content }}<end>{% endfor %}"
    (tmp_path / "model/chat_template.jinja").write_text(template)
    import trl

    from datasets import load_dataset

    for name, path in zip(("SFT", "DPO"), exports, strict=True):
        data = load_dataset("json", data_files=str(path), split="train", cache_dir=tmp_path / "c")
        config = getattr(trl, f"{name}Config")(
            str(tmp_path / name), max_steps=1, use_cpu=True, bf16=False, report_to=[]
        )
        step = getattr(trl, f"{name}Trainer")(model=model, args=config, train_dataset=data).train()
        assert step.global_step == 1
        assert step.training_loss > 0


def test_a_licence_that_forbids_training_is_kept(tmp_path):
    (card := tmp_path / "c.toml").write_text('extends = "starter"\nforbids_training = true\n')
    run("evaluate", "--dataset", card, "--samples", write_samples(tmp_path / "s.jsonl", RIGHT[:1]))
    result = run("export", tmp_path, "--format", "sft", "--output", tmp_path / "out.jsonl")
    assert (result.exit_code, "forbids" in result.stderr) == (2, True)
    assert not (tmp_path / "out.jsonl").exists()


def tracked(folder, tracker, **variables):
    path = write_samples(folder / "s.jsonl", [RIGHT[0], {**RIGHT[1], "solution": "x = 1"}])
    command = ["evaluate", "--dataset", "starter", "--samples", path, "--log-to", tracker]
    return subprocess.run(
        [sys.executable, "-m", "evalharness", *command],
        cwd=folder,
        env={**os.environ, "MLFLOW_DISABLE_TELEMETRY": "true", **variables},
        capture_output=True,
        text=True,
        check=True,
    )


@pytest.mark.long
def test_mlflow_reads_back_a_run_and_its_failure_loses_nothing(tmp_path, monkeypatch):
    if sys.version_info < (3, 11):
        pytest.skip("MLflow needs Python 3.11")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    from mlflow import MlflowClient

    failed = tracked(tmp_path, "mlflow", MLFLOW_TRACKING_URI="nowhere://user:hunter2@x")
    assert "did not take the run" in failed.stderr
    assert "hunter2" not in failed.stderr
    assert "pass@1:\t0.500" in failed.stdout
    uri = f"sqlite:///{tmp_path}/runs.db"
    tracked(tmp_path, "mlflow", MLFLOW_TRACKING_URI=uri)
    client = MlflowClient(uri)
    experiment = client.get_experiment_by_name("evalharness").experiment_id
    [logged] = client.search_runs([experiment])
    assert logged.data.metrics["plus/pass_at_1"] == 0.5
    assert logged.data.params["dataset"] == "starter"
    with open(client.download_artifacts(logged.info.run_id, "samples.json")) as file:
        assert [row[2] for row in json.load(file)["data"]] == [True, False]


@pytest.mark.long
def test_wandb_reads_back_an_offline_run(tmp_path):
    from wandb.proto.wandb_internal_pb2 import Record

    folders = {f"WANDB_{name}_DIR": str(tmp_path) for name in ("CACHE", "CONFIG", "DATA")}
    tracked(tmp_path, "wandb", WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", **folders)
    # Its file is a header, and then records that each follow a checksum, a length and a type.
    data, records = next(tmp_path.rglob("run-*.wandb")).read_bytes()[7:], []
    while data:
        end = 7 + int.from_bytes(data[4:6], "little")
        records.append(Record.FromString(data[7:end]))
        data = data[end:]
    history = {
        "/".join(i.nested_key) or i.key: i.value_json for r in records for i in r.history.item
    }
    assert history["plus/pass_at_1"] == "0.5"
    assert {i.key: i.value_json for r in records for i in r.run.config.update}[
        "dataset"
    ] == '"starter"'
    assert "--samples" not in str(records)
    table = json.loads(next(tmp_path.rglob("samples*.table.json")).read_text())
    assert [row[2] for row in table["data"]] == [True, False]


def test_ctrl_c_gives_the_score_so_far_and_how_to_go_on(scripted, tmp_path):
    job = ["--model", "m", "--backend", "scripted", "--root", tmp_path, "--dataset", "starter"]
    assert run("evaluate", *job, "--limit", 2).exit_code == 0
    told = run("evaluate", *job, "--engine-arg", "interrupt_after=3").stderr
    assert "PARTIAL, after 5 of 20 answers: " in told
    assert "the same command resumes it" in told


def test_an_export_of_a_run_with_a_tool_has_its_definition(server, tmp_path):
    server.reply = lambda body: (
        right(body) if "tools" in body else (200, {**right(body)[1], "usage": {}})
    )
    done = server.evaluate("--limit", 1, "--run-python", "--max-turns", 2)
    assert done.exit_code == 0, done.stderr
    run("export", tmp_path, "--format", "sft", "--output", tmp_path / "sft.jsonl")
    [row] = rows(tmp_path / "sft.jsonl")
    assert row["tools"] == server.bodies[-1]["tools"]


@pytest.mark.parametrize("empty", [[], (), set(), {}, "", [[]], {"a": []}, None])
def test_new_inputs_can_be_made_from_an_empty_example(empty):
    mutator = Mutator([[empty]], Random(0))
    assert {type(mutator.mutate_call([empty])[0]) for _ in range(200)} == {type(empty)}
