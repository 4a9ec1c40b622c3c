"""Aider's benchmark: its exercises on the real test tools, and its chat with a scripted model."""

import json
import re
from dataclasses import replace

import pytest

from evalharness import load_benchmark
from evalharness.answers.aider import DIFF, WHOLE, AiderFiles, replaced
from evalharness.core.sample import Sample
from evalharness.core.verdict import BrokenTask
from evalharness.generation import aider_chat
from evalharness.judge.settings import JudgeSettings, open_judge
from tests.conftest import need_toolchain
from tests.decoders.loopback import serving, skip_probe
from tests.judging import run
from tests.tasks import make_task

ONE_OF_EACH = [
    "cpp/knapsack",
    "go/octal",
    "java/series",
    "javascript/binary",
    "python/proverb",
    "rust/acronym",
]
ALREADY_PASSING = {
    "go/ledger",
    "go/markdown",
    "java/ledger",
    "java/tree-building",
    "javascript/ledger",
}


@pytest.fixture(autouse=True)
def toolchains_cache(cache, monkeypatch):
    monkeypatch.setenv("EVALHARNESS_CACHE", str(cache))


def edit(name, search, replacement):
    return f"{name}\n```\n<<<<<<< SEARCH\n{search}=======\n{replacement}>>>>>>> REPLACE\n```\n"


def reply_with(task, files, edit_format, before):
    """Turns the files in `before` into these."""
    old, new = (task.answer_format.shown(each) for each in (before, files))
    new = {name: text.rstrip("\n") + "\n" for name, text in new.items() if text != old.get(name)}
    if edit_format == WHOLE:
        return "".join(f"{name}\n```\n{text}```\n\n" for name, text in new.items())
    return "".join(
        edit(n, old[n].rstrip("\n") + "\n" if n in old else "", t) for n, t in new.items()
    )


def evaluate(tmp_path, monkeypatch, answer, *options):
    def reply(body):
        message = {"role": "assistant", "content": answer(body["messages"])}
        return 200, {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}

    skip_probe(monkeypatch)
    with serving(reply) as server:
        served = "--model", "m", "--base-url", server.url, "--protocol", "evalplus"
        done = run("evaluate", *served, "--root", tmp_path, "--json", *options)
    assert done.exit_code == 0, done.output
    [scores] = json.loads(done.stdout).values()
    with open(scores["results"]) as file:
        return json.load(file), [body["messages"] for body in server.bodies]


@pytest.mark.parametrize(
    ("task_id", "edit_format"),
    [
        pytest.param(task_id, edit_format, marks=[pytest.mark.slow] if (n + m) % 2 else [])
        for n, task_id in enumerate(ONE_OF_EACH)
        for m, edit_format in enumerate([WHOLE, DIFF])
    ],
)
def test_a_model_that_mends_its_answer_gets_0_and_then_1(
    shared, tmp_path, monkeypatch, task_id, edit_format
):
    need_toolchain(language := task_id.partition("/")[0])
    task = load_benchmark(dataset := f"aider-polyglot-{language}").tasks[task_id]
    path = task.answer_format.editable[0]
    comment = "# a first try\n" if language == "python" else "// a first try\n"
    first = {path: comment + task.answer_format.start[path].rstrip("\n") + "\n"}

    def answer(messages):
        if "See the testing errors above." not in messages[-1]["content"]:
            return reply_with(task, first, edit_format, {})
        right = {path: task.answer_format.start[path], **json.loads(task.reference)}
        return reply_with(task, right, edit_format, first)

    options = "--dataset", dataset, "--tasks", task_id, "--edit-format", edit_format
    results, (opening, second) = evaluate(tmp_path, monkeypatch, answer, *options)
    assert [turn["base"]["pass@1"] for turn in results["pass_at_k_by_turn"]] == [0, 1]
    assert results["metrics"] == {"well_formed": 1}
    assert results["run"]["settings"]["show_test_output"]
    assert not results["departures"]
    assert opening[-1]["content"].startswith(task.question)
    assert ("SEARCH" in opening[0]["content"]) == (edit_format == DIFF)
    assert comment in second[-3]["content"]  # the files as they are now
    assert re.search("(?i)fail|error", second[-1]["content"].partition("####")[0])


def test_a_bad_edit_is_sent_back_three_times_in_each_try(shared, tmp_path, monkeypatch):
    monkeypatch.setattr(aider_chat, "package_folder", lambda: None)
    options = "--dataset", "aider-polyglot", "--tasks", "python/proverb", "--edit-format", DIFF
    results, asked = evaluate(
        tmp_path, monkeypatch, lambda _: edit("proverb.py", "x\n", ""), *options
    )
    sent_back = ["failed to exactly match" in messages[-1]["content"] for messages in asked]
    assert sent_back == [False, True, True, True] * 2
    assert results["metrics"] == {"well_formed": 0}
    assert [*results["pass_at_k_by_column"]["language"]] == ["python"]
    assert results["departures"] == ["our own prompts, in place of Aider's"]


def test_a_card_may_show_the_hidden_tests_output(tmp_path, monkeypatch):
    (tmp_path / "t/a/tests").mkdir(parents=True)
    (tmp_path / "t/a/task.md").write_text("Write f in calc.py.")
    (tmp_path / "t/a/tests/test_a.py").write_text("import calc\ndef test(): assert calc.f() == 77")
    card = tmp_path / "card.toml"
    card.write_text('source.path = "t"\n[prompting]\nmax_turns = 2\nshow_test_output = true')

    def answer(messages):
        return f"```python\ndef f(): return {77 if '77' in messages[-1]['content'] else 0}\n```"

    results, _ = evaluate(tmp_path, monkeypatch, answer, "--dataset", card)
    assert [turn["base"]["pass@1"] for turn in results["pass_at_k_by_turn"]] == [0, 1]
    assert results["run"]["settings"]["show_test_output"]


@pytest.mark.parametrize(
    ("text", "search", "replacement", "expected"),
    [
        ("a\nb\na\n", "a\n", "c\n", "c\nb\na\n"),
        ("ba\n", "a\n", "c\n", None),
        ("  a\n    b\n", "a\n  b\n", "c\n  d\n", "  c\n    d\n"),
        ("  a\n  b\n", "a\n  b\n", "c\n", None),
        ("a\nb\n", "\na\nb\n", "c\n", "c\n"),
        ("a\nb\nc", "a\n...\nc\n", "x\n...\nz\n", "x\nb\nz\n"),
        ("a\nb\nc\n", "a\n...\nc\n", "x\n", None),
    ],
)
def test_matching_is_lenient(text, search, replacement, expected):
    assert replaced(text, search, replacement) == expected


def test_what_a_reply_changes():
    start = {"src/a.py": "a = 1\n", "src/b.py": "b = 1\n"}
    files = AiderFiles(start, has_command=True, editable=[*start])
    task = replace(make_task("t", "", "", "", {}), answer_format=files)

    def read(reply, edit_format=DIFF):
        return files.read(reply, task, {}, edit_format)

    partly = read(edit("a.py", "b = 1\n", "b = 2\n") + edit("a.py", "c\n", "d\n"))
    assert (partly.files, partly.is_malformed) == ({"src/b.py": "b = 2\n"}, True)
    assert read(edit("a.py", "a = 1\n", "a = 2\n") + "<<<<<<< SEARCH\n").files == {}
    wrapped = read(edit("src/a.py", "# a.py\na = 1\n", "```\na = 2\n```\n"))
    assert (wrapped.files, wrapped.is_malformed) == ({"src/a.py": "a = 2\n"}, False)
    assert "src/a.py" not in read(edit("src/a2.py", "", "c = 1\n")).files
    linted = read("**path/to/a.py**\n```python\na = (\n```\n", WHOLE)
    assert ([*linted.files], linted.is_malformed) == (["src/a.py"], False)
    assert "a.py: line 1" in linted.objection
    assert read("\n```\na = 2\n```", WHOLE).is_malformed
    assert read("test_a.py\n```\n```\n../../x.py\n```\n```", WHOLE).files == {}


@pytest.mark.slow
def test_references_pass_and_stubs_fail(shared):
    benchmark, passing, left_out = load_benchmark("aider-polyglot"), set(), set()
    with open_judge(benchmark, JudgeSettings()) as judge:
        verdicts = {t: judge.evaluate(task, Sample(t, "{}")) for t, task in benchmark.tasks.items()}
        for task_id, verdict in verdicts.items():
            if isinstance(verdict.exception(), BrokenTask):
                left_out.add(task_id)
            elif not verdict.result().failure:
                passing.add(task_id)
    assert len(verdicts) - len(left_out) >= 215, left_out
    assert passing == ALREADY_PASSING
