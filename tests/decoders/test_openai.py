"""The real client against a scripted server. test_vllm.py runs it against a real one."""

import json
import socket
import threading
import time
from itertools import count

import pytest

from evalharness.benchmarks.loading import load_benchmark
from tests.core.test_evaluate import evaluate
from tests.decoders.loopback import DROP, serving, skip_probe
from tests.generating import BASE_MODEL, codegen, need_transformers, raw_rows, rows, samples_file

KEY = "sk-test-0123456789"
COMPLETION = {
    "choices": [{"message": {"content": "x = 1"}, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 5, "completion_tokens": 3},
}


@pytest.fixture(autouse=True)
def no_account(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    monkeypatch.setattr("evalharness.generation.remote.FIRST_PAUSE", 0.001)
    skip_probe(monkeypatch)


@pytest.fixture
def server():
    with serving(lambda body: (200, COMPLETION)) as server:
        yield server


@pytest.fixture
def run(server, tmp_path):
    job = ["--model", "m", "--backend", "openai", "--id-range", 0, 1]
    job += ["--base-url", f"{server.url}/v1", "--protocol", "evalplus"]
    return lambda *options: codegen(tmp_path, *job, *options)


def test_every_sampling_value_is_sent_and_no_key_is_needed(server, run):
    [row] = raw_rows(samples_file(run("--extra-input", 'chat_template_kwargs:{"a": false}')))
    [body] = server.bodies
    assert [message["role"] for message in body.pop("messages")] == ["user"]
    assert isinstance(body.pop("seed"), int)
    assert body == {
        "model": "m",
        "max_tokens": 768,
        "temperature": 0,
        "top_p": 0.95,
        "top_k": -1,
        "min_p": 0,
        "repetition_penalty": 1,
        "chat_template_kwargs": {"a": False},
    }
    assert (row["solution"], row["prompt_tokens"], row["completion_tokens"]) == ("x = 1", 5, 3)


def test_requests_run_side_by_side_up_to_the_limit(server, run):
    together, room = threading.Barrier(3, timeout=30), threading.Semaphore(3)

    def reply(body):
        if not room.acquire(blocking=False):
            return 400, "too many at once"
        together.wait()
        room.release()
        return 200, COMPLETION

    server.reply = reply
    assert len(raw_rows(samples_file(run("--id-range", 0, 9, "--bs", 3)))) == 9


@pytest.mark.long
def test_a_refused_extension_is_left_out_only_if_the_user_did_not_set_it(server, run):
    server.reply = lambda body: (400, "unknown: top_k") if "top_k" in body else (200, COMPLETION)
    assert run("--top-k", 5).exit_code == 2
    assert run("--extra-input", "top_k:5").exit_code == 2
    result = run()
    assert result.exit_code == 0
    assert "refuses top_k" in result.stderr
    assert server.bodies[-1]["min_p"] == 0


def test_a_passing_fault_is_retried(server, run):
    replies = iter([(429, {}), (503, {}), (200, COMPLETION)])
    server.reply = lambda body: next(replies)
    assert len(raw_rows(samples_file(run()))) == 1


@pytest.mark.long
@pytest.mark.parametrize(
    ("status", "exit_code", "calls"),
    [(401, 2, 1), (404, 2, 1), (400, 2, 1), (500, 1, 9), (200, 1, 9)],
)
def test_a_failure_stores_nothing_and_never_shows_the_key(
    server, run, tmp_path, monkeypatch, status, exit_code, calls
):
    monkeypatch.setenv("OPENAI_API_KEY", KEY + "\n")
    server.reply = lambda body: (status, {"error": {"message": f"no, {KEY}"}})
    result = run()
    assert (result.exit_code, len(server.bodies)) == (exit_code, calls)
    assert server.last_headers["Authorization"] == f"Bearer {KEY}"
    assert KEY not in result.output
    assert not list(tmp_path.rglob("*.jsonl"))
    assert not any(KEY in file.read_text() for file in tmp_path.rglob("*.*"))


@pytest.mark.long
def test_reasoning_without_content_or_usage(server, run):
    message = {"content": None, "reasoning_content": "Hmm"}
    server.reply = lambda body: (
        200,
        {"choices": [{"message": message, "finish_reason": "length"}]},
    )
    [row] = raw_rows(samples_file(run()))
    assert (row["solution"], row["reasoning"], row["finish_reason"]) == ("", "Hmm", "length")


def test_a_server_that_is_down(run):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}/v1"
        result = run("--base-url", f"http://me:secret@{address}", "--max-retries", 0)
    assert result.exit_code == 1
    assert f"{address} did not answer" in result.stderr
    assert "secret" not in result.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--base-url", ""], "Set OPENAI_API_KEY"),
        (["--base-url", "127.0.0.1:1/v1"], "http://"),
        (["--engine-arg", "nope=1"], "nope"),
        (["--adapter", "a"], "does not take --adapter"),
    ],
)
def test_bad_settings_send_nothing(server, run, options, message):
    result = run(*options)
    assert (result.exit_code, server.bodies) == (2, [])
    assert message in result.stderr


@pytest.mark.long
def test_a_flaky_server_still_yields_every_sample_once(server, run):
    calls = count(1)

    def reply(body):
        number = next(calls)
        text = {"choices": [{"message": {"content": str(body["seed"])}}]}
        return (429, {}) if number % 5 == 0 else (DROP, {}) if number % 7 == 0 else (200, text)

    server.reply = reply
    answers = raw_rows(
        samples_file(run("--id-range", 0, 20, "--n-samples", 10, "--temperature", 1))
    )
    assert len({row["solution"] for row in answers}) == len(answers) == 200
    assert len(server.bodies) > 280


@pytest.mark.long
def test_retry_after_is_honoured(server, run):
    times = []
    replies = iter([(429, {}, ("Retry-After", "0.3")), (200, COMPLETION)])
    server.reply = lambda body: times.append(time.monotonic()) or next(replies)
    samples_file(run())
    assert times[1] - times[0] >= 0.3


@pytest.mark.long
def test_a_wrong_key_ends_a_large_run_at_once(server, run):
    server.reply = lambda body: (401, {})
    result = run("--id-range", 0, 20, "--n-samples", 100, "--temperature", 1, "--concurrency", 2)
    assert result.exit_code == 2
    assert len(server.bodies) < 50


def test_an_empty_account_is_not_retried(server, run):
    server.reply = lambda body: (429, {"error": {"code": "insufficient_quota"}})
    assert (run().exit_code, len(server.bodies)) == (2, 1)


@pytest.mark.long
@pytest.mark.parametrize("failure", [(500, {}), (400, "filtered"), (DROP, {})])
def test_a_failed_request_is_a_hole_that_a_rerun_fills(server, run, tmp_path, failure):
    entry_point = load_benchmark("starter").tasks["Starter/1"].entry_point
    server.reply = lambda body: failure if f"def {entry_point}(" in str(body) else (200, COMPLETION)
    result = run("--id-range", 0, 4, "--bs", 1)
    assert result.exit_code != 0
    assert "1 answers are missing" in result.stderr
    server.reply, server.bodies = lambda body: (200, COMPLETION), []
    assert len(raw_rows(samples_file(run("--id-range", 0, 4)))) == 4
    # The three stored ones are asked again, to see that the model is the same.
    assert len(server.bodies) == 1 + 3


def test_a_slow_answer_times_out(server, run):
    server.reply = lambda body: time.sleep(1) or (DROP, {})
    result = run("--timeout", 0.05, "--max-retries", 0)
    assert result.exit_code == 1
    assert "timed out" in result.stderr


@pytest.mark.long
def test_the_other_name_of_the_token_limit(server, run):
    refusal = 400, "'max_tokens' is not supported. Use 'max_completion_tokens'."
    server.reply = lambda body: refusal if "max_tokens" in body else (200, COMPLETION)
    samples_file(run("--id-range", 0, 3, "--bs", 1))
    assert [body.get("max_completion_tokens") for body in server.bodies] == [None, 768, 768, 768]


def test_azure(server, run, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-for-azure")
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    samples_file(run("--base-url", server.url, "--engine-arg", "api_version=2024-10-21"))
    assert server.last_path == "/openai/deployments/m/chat/completions?api-version=2024-10-21"
    assert server.last_headers["api-key"] == KEY
    assert "not-for-azure" not in str(server.last_headers)


@pytest.mark.long
def test_with_a_tokenizer_ids_go_to_the_completions_route_and_all_stops_apply(server, run):
    need_transformers()
    completion = {"choices": [{"text": "    return 1\nprint(2)\ndef g"}]}
    server.reply = lambda body: (200, {**completion, "usage": {"prompt_tokens": 1}})
    result = run("--tokenizer", BASE_MODEL)
    [row], [body] = raw_rows(samples_file(result)), server.bodies
    assert server.last_path == "/v1/completions"
    assert all(isinstance(id_, int) for id_ in body["prompt"])
    assert len(body["stop"]) == 4
    assert "\nprint(" not in body["stop"]
    assert row["solution"].endswith('"""\n    return 1')
    assert "Is --tokenizer the served model's?" in result.stderr


@pytest.mark.long
def test_a_server_that_takes_no_ids_gets_the_text(server, run):
    need_transformers()
    refusal, completion = (400, "prompt must be a string"), (200, {"choices": [{"text": "x"}]})
    server.reply = lambda body: completion if isinstance(body["prompt"], str) else refusal
    samples_file(run("--tokenizer", BASE_MODEL, "--id-range", 0, 2, "--bs", 1))
    assert [type(body["prompt"]) for body in server.bodies] == [list, str, str]


def answer_with(server, text, finish="stop", **message):
    choice = {"text": text} if not message else {"message": {"content": text, **message}}
    server.reply = lambda body: (200, {"choices": [{**choice, "finish_reason": finish}]})


@pytest.mark.long
@pytest.mark.parametrize(
    ("opener", "text", "finish", "reasoning"),
    [
        ("", "<think>\nHmm\n</think>\n{code}", "stop", "Hmm"),
        ("<think>\n", "Hmm\n</think>\n{code}", "stop", "Hmm"),
        ("<think>\n", "{code}", "length", "{code}"),
        ("", "{code}", "stop", ""),
    ],
)
def test_reasoning_is_stored_apart(server, run, tmp_path, opener, text, finish, reasoning):
    need_transformers()
    code = f"```python\n{load_benchmark('starter').tasks['Starter/0'].reference}\n```"
    template = tmp_path / "t.jinja"
    template.write_text("{{ messages[0].content }} Assistant: " + opener)
    answer_with(server, text.format(code=code), finish)
    job = ["--protocol", "reasoning", "--max-new-tokens", 4000, "--tokenizer", BASE_MODEL]
    path = samples_file(run(*job, "--chat-template", template))
    [raw], [program] = raw_rows(path), rows(path)
    assert (raw["reasoning"] or "") == reasoning.format(code=code)
    assert "stop" not in server.bodies[0]
    if finish == "stop":
        assert raw["solution"].strip() == code
        assert "def " in program["solution"]
    else:
        assert "cut off in its reasoning" in program["extraction_problem"]
        summary = evaluate(path).stdout
        assert "Failed: 1 of 1 samples (1 cut off)" in summary
        assert "1 cut off" in summary


@pytest.mark.long
def test_the_run_record_has_the_server_and_no_secret(server, run):
    url = server.url.replace("//", "//me:hunter2@") + "/v1"
    secrets = [
        "--engine-arg",
        'default_headers={"X": "hunter2"}',
        "--extra-input",
        "api_key:hunter2",
    ]
    text = samples_file(run("--base-url", url, *secrets)).with_suffix(".run.json").read_text()
    assert "hunter2" not in text
    record = json.loads(text)
    assert record["settings"]["server"] == f"{server.url}/v1"
    assert (record["prompt_tokens"], record["completion_tokens"]) == (5, 3)
    assert "openai" in record["versions"][0]
    assert "server was" in run("--base-url", f"{server.url}/other", *secrets).stderr


@pytest.mark.long
def test_a_strict_server_is_offered_a_generation_config_once(server, run):
    def reply(body):
        unknown = sorted(
            body.keys() & {"top_k", "min_p", "repetition_penalty", "generation_config"}
        )
        return (422, f"unexpected: {unknown}") if unknown else (200, COMPLETION)

    server.reply = reply
    result = run("--n-samples", 3, "--temperature", 1, "--bs", 1)
    assert ["generation_config" in body for body in server.bodies] == [False, True] + [False] * 3
    assert "Does the back end really sample?" in result.stderr
