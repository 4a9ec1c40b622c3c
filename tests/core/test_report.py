import csv
import json
import shutil
import string
import subprocess

import pytest

from evalharness.results.paired import paired_difference
from evalharness.results.summary import summary_markdown
from tests.judging import run
from tests.results import write_run


def report(folder, *options):
    result = run("report", folder, "--output", folder / "site", *options)
    assert result.exit_code == 0, result.stderr
    return folder / "site"


def table(site, suite="plus"):
    with (site / "leaderboard.csv").open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    return {row["name"]: row for row in rows if (row["suite"], row["k"]) == (suite, "1")}


def write_named(folder, name, passes, **head):
    write_run(folder / "x.eval_results.json", passes, **head)
    (folder / "entry.json").write_text(json.dumps({"name": name}))


def test_only_like_runs_are_ranked_and_exported(tmp_path):
    runs = {
        "good": ([1] * 30, {}),
        "close": ([0] + [1] * 29, {}),
        "poor": ([0] * 30, {}),
        "few": ([1] * 5, {"partial": True}),
        "old": ([1] * 30, {"hash": "older"}),
        "repair": ([1] * 30, {"max_turns": 3}),
    }
    for name, (passes, head) in runs.items():
        write_run(tmp_path / f"demo--{name}.eval_results.json", passes, **head)
    site = report(tmp_path)
    assert {n: (r["rank_best"], r["rank_worst"], r["marks"]) for n, r in table(site).items()} == {
        "good": ("1", "3", ""),
        "repair": ("1", "3", "3 turns"),
        "close": ("1", "3", ""),
        "poor": ("4", "4", ""),
        "few": ("", "", "partial: 5 tasks"),
        "old": ("", "", "other tests"),
    }
    assert json.loads((site / "results.json").read_text()).keys() == {"good", "close", "poor"}
    assert "| 1-3 | close | 96.7 | 83.3 to 99.4 |" in (site / "leaderboard.md").read_text()


def test_other_limits_are_marked(tmp_path):
    for name, seconds in (("a", 4), ("b", 4), ("c", 0.05)):
        write_run(tmp_path / f"{name}.eval_results.json", [1], limits={"min_time_limit": seconds})
    assert [row["marks"] for row in table(report(tmp_path)).values()] == ["", "", "other limits"]


def test_another_page_is_never_overwritten(tmp_path):
    write_run(tmp_path / "a.eval_results.json", [1])
    (tmp_path / "index.html").write_text("mine")
    assert run("report", tmp_path, "--output", tmp_path).exit_code == 2
    assert (tmp_path / "index.html").read_text() == "mine"


def test_a_mini_score_is_marked_even_when_it_is_the_only_one(tmp_path):
    write_run(tmp_path / "m.eval_results.json", [1], variant="mini")
    assert table(site := report(tmp_path))["m"]["marks"] == "mini tests"
    assert json.loads((site / "results.json").read_text()) == {}


def test_the_export_has_the_shape_of_evalpluss(shared, tmp_path):
    run("report", *shared.glob("samples/*llama3-8b-instruct.eval*"), "--output", tmp_path)
    [ours] = json.loads((tmp_path / "results.json").read_text()).values()
    theirs, *_ = json.loads((shared / "samples/evalplus-leaderboard.json").read_text()).values()
    assert ours.keys() == theirs.keys()
    assert ours["pass@1"] == dict(zip(theirs["pass@1"], [64.0, 57.3, 65.9, 55.8], strict=True))


def test_names_grow_until_they_differ(tmp_path):
    for name in ("a/demo/org--m_hf_temp_0.0", "a/demo/org--m_hf_temp_0.8", "b/demo", "c/s", "d/s"):
        write_run(tmp_path / f"{name}.eval_results.json", [1])
    names = {"org/m_hf_temp_0.0", "org/m_hf_temp_0.8", "b", "c/s", "d/s"}
    assert table(report(tmp_path)).keys() == names


def test_formulas_and_markup_stay_text_in_the_exports(tmp_path):
    names = ["=1+1", "+A1", "-A1", "@SUM(A1)", " \t=x", 'a",\n=b', "a|<b>[c](d)"]
    for number, name in enumerate(names):
        write_named(tmp_path / str(number), name, [1])
    site = report(tmp_path)
    assert table(site).keys() == {*(f"'{name}" for name in names[:5]), *names[5:]}
    with (site / "summary.csv").open(newline="") as file:
        assert {row["model"] for row in csv.DictReader(file)} == table(site).keys()
    for name in ("leaderboard.md", "summary.md"):
        assert r"| a\|\<b\>\[c\](d) |" in (site / name).read_text()


def test_a_rebuild_removes_only_its_own_old_files(tmp_path):
    write_run(tmp_path / "a.eval_results.json", [1], solution="first")
    (report(tmp_path) / "data/mine.js").touch()
    write_run(tmp_path / "a.eval_results.json", [1], solution="second")
    texts = sorted(path.read_text() for path in (report(tmp_path) / "data").iterdir())
    assert (texts[0], "first" in str(texts), "second" in str(texts)) == ("", False, True)


def test_ranks_allow_for_the_number_of_pairs(tmp_path):
    best, rest = [1] * 30, [0] * 7 + [1] * 23
    assert paired_difference(best, rest).is_clear
    for number, passes in enumerate([best, *[rest] * 4]):
        write_run(tmp_path / f"{number}.eval_results.json", passes)
    assert {(r["rank_best"], r["rank_worst"]) for r in table(report(tmp_path)).values()} == {
        ("1", "5")
    }


@pytest.mark.parametrize(("cheatable", "is_said"), [(1, True), (2, False)])
def test_cheatable_tasks_are_counted_unless_a_language_has_no_others(tmp_path, cheatable, is_said):
    coverage = {"tasks": 2, "cheatable_tasks": ["Demo/0", "Demo/1"][:cheatable]}
    head = {"toolchains": {"go": {"go": "1.25"}}, "coverage": coverage}
    summary = summary_markdown([write_run(tmp_path / "m.eval_results.json", [1, 0], **head)])
    assert ("Can be cheated" in summary) == is_said


@pytest.mark.long
def test_the_summary_has_a_row_for_each_model_and_says_what_qualifies_a_score(tmp_path):
    record = {"settings": {"temperature": 0.0, "mode": "chat", "max_new_tokens": 64}}
    head = {"plus": False, "run": record}
    unusual = {
        "partial": True,
        "departures": ["new tokens 64 (official: 768)"],
        "coverage": {"cheatable_tasks": ["Other/0", "Other/1"], "cut_off": 1},
    }
    files = [
        write_run(tmp_path / "demo/m.eval_results.json", [1, 1, 1, 0], **head),
        write_run(tmp_path / "demo/n.eval_results.json", [1, 1, 1, 1], **head),
        write_run(tmp_path / "other/m.eval_results.json", [1, 0], prefix="Other", **head | unusual),
    ]
    assert summary_markdown(files).splitlines() == [
        "| Model | demo                  | other                           |",
        "| ----- | --------------------- | ------------------------------- |",
        "| n     | 100.0 (51.0 to 100.0) | not run                         |",
        "| m     | 75.0 (30.1 to 95.4)   | 50.0 (9.5 to 90.5) [1, 2, 3, 4] |",
        "",
        "Scores are pass@1 in percent, with 95% intervals over the tasks. The order is by the "
        "benchmarks that most models share. Settings: 1 sample per task, greedy decoding, asked in "
        "chat, up to 64 new tokens.",
        "",
        "1. A partial score, over 2 tasks, so not comparable with a full one.",
        "2. Can be cheated: 2 tasks, whose tests share the program's process.",
        "3. Departs from the official settings: new tokens 64 (official: 768).",
        "4. Note: 1 cut off by the token limit.",
    ]
    assert (report(tmp_path) / "summary.md").read_text() == summary_markdown(files)


def test_a_name_that_grows_on_one_benchmark_keeps_its_row(tmp_path):
    write_run(tmp_path / "demo/m_hf_temp_0.0.eval_results.json", [1])
    write_run(tmp_path / "demo/m_hf_temp_0.8.eval_results.json", [1])
    write_run(tmp_path / "other/m_hf_temp_0.0.eval_results.json", [1], prefix="Other")
    with (report(tmp_path) / "summary.csv").open(newline="") as file:
        rows = [(row["model"], row["other+"]) for row in csv.DictReader(file)]
    assert rows == [("m_hf_temp_0.0", "100.0"), ("m_hf_temp_0.8", "")]


@pytest.mark.long
def test_the_latex_compiles_alone_and_inside_a_paper(tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    names = [string.punctuation, r"\input{absent}", "[x]", "*y", "a--b ^^5cx", "Zoë 模型 🙂 \x1b"]
    for number, name in enumerate(names):
        write_named(tmp_path / str(number), name, [1], prefix=f"D_{number}%", departures=[name])
    site = report(tmp_path)
    paper = r"\documentclass{article}\begin{document}\input{summary}\typeout{goes on}\end{document}"
    (site / "paper.tex").write_text(paper)
    for name in ("summary", "paper"):
        command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", name]
        done = subprocess.run(command, cwd=site, capture_output=True, text=True, errors="replace")
        assert f"Output written on {name}.pdf" in done.stdout, done.stdout
    assert "goes on" in done.stdout
    assert "Zoë (U+6A21)(U+578B)" in (site / "summary.tex").read_text()
