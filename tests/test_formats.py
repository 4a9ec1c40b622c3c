"""Every later release must open the files in formats/. They are never edited."""

import json
import re
import shutil
from pathlib import Path

import pytest

from evalharness.results.results import Results
from tests.judging import run, without_costs

RUN = "board/runs/demo-*/"
RESULTS, SAMPLES = RUN + "tiny.eval_results.json", RUN + "tiny/*_0.0.jsonl"


@pytest.fixture
def stored(tmp_path, scripted):
    folder = shutil.copytree(Path(__file__).with_name("formats") / "v1", tmp_path / "v1")
    return lambda pattern: next(folder.glob(pattern))


def test_results_open_whole(stored, tmp_path):
    results = stored(RESULTS)
    assert (
        "Tiny/1 (plus): wrong answer: f(5) returned 10, expected 25" in run("show", results).stdout
    )
    assert (
        json.loads(run("compare", results, results, "--json").stdout)["benchmarks"][0]["a"] == 0.5
    )
    assert run("report", stored("board"), "--output", tmp_path).exit_code == 0
    assert (
        "| 1 | demo | 50.0 | 9.5 to 90.5 | 2 turns |" in (tmp_path / "leaderboard.md").read_text()
    )
    assert "https://example.org/demo" in (tmp_path / "index.html").read_text()
    assert any("Sorry:" in path.read_text() for path in tmp_path.glob("data/*.js"))


@pytest.mark.long
def test_samples_and_their_card_give_the_stored_results_again(stored, tmp_path):
    files = ["--samples", stored(SAMPLES), "--output-file", tmp_path / "now.json"]
    assert run("evaluate", "--dataset", stored("card.toml"), *files).exit_code == 0
    then, now = (json.loads(path.read_text()) for path in (stored(RESULTS), tmp_path / "now.json"))
    assert now.keys() >= then.keys()
    # The file's own hash is older than the tolerance for floats in this card's extra tests.
    assert without_costs(now)["hash"] == "ad7431cf01856d1ce4fab7985002d1df"
    for key in ("pass_at_k", "pass_at_k_by_turn", "limits", "run", "eval"):
        assert now[key] == then[key]


@pytest.mark.long
def test_a_leaderboard_goes_on_from_its_stored_answers(stored):
    before = stored(SAMPLES).read_bytes()
    assert run("leaderboard", stored("board.toml")).exit_code == 0
    assert "Reusing 2 of 2" in stored("board/logs/*").read_text()
    assert stored(SAMPLES).read_bytes() == before


@pytest.mark.parametrize(
    ("version", "problem"),
    [
        ("99", " is for a newer evalharness"),
        ('"1"', ": format_version must be an integer"),
        ("2.0", ": format_version must be an integer"),
        ("true", ": format_version must be an integer"),
    ],
)
@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("card.toml", ["check", "card.toml"]),
        ("board.toml", ["leaderboard", "board.toml"]),
        (RESULTS, ["show", RESULTS]),
        (RUN + "entry.json", ["report", RESULTS, "--output", "board"]),
        (RUN + "tiny/*.run.json", ["evaluate", "card.toml", SAMPLES]),
    ],
)
def test_a_file_of_an_unknown_version_is_refused_by_name(stored, file, command, version, problem):
    path = stored(file)
    path.write_text(re.sub(r'(format_version(": | = ))1', rf"\g<1>{version}", path.read_text()))
    result = run(command[0], *(word if word[0] == "-" else stored(word) for word in command[1:]))
    assert result.exit_code == 2
    assert f"{path.name}{problem}" in result.stderr


def test_a_run_record_must_state_its_version(stored):
    path = stored(RUN + "tiny/*.run.json")
    path.write_text(path.read_text().replace('"format_version": 1,', ""))
    result = run("evaluate", stored("card.toml"), stored(SAMPLES))
    assert result.exit_code == 2
    assert f"{path.name} has no format_version" in result.stderr


@pytest.mark.long
def test_what_release_0_2_stored_opens_whole_and_resumes(tmp_path, scripted):
    folder = shutil.copytree(Path(__file__).with_name("formats") / "v1-0.2.0", tmp_path / "stored")
    paths = sorted(folder.glob("board/runs/*/tiny.eval_results.json"))
    assert len(paths) == 2
    for path in paths:
        then = json.loads(path.read_text())
        results = Results.read(path).write(path.with_name("again.json"))
        now = json.loads(results.path.read_text())
        assert {key for key in then if now[key] != then[key]} <= {"date", "samples"}
    assert "picked" in json.loads(paths[1].read_text())["metrics"]
    assert run("export", paths[1], "--format", "sft", "--output", tmp_path / "out").exit_code == 0
    assert "Please provide" in (tmp_path / "out").read_text()
    before = {path: path.read_bytes() for path in folder.glob("board/runs/*/tiny/*.jsonl")}
    assert run("leaderboard", folder / "board.toml").exit_code == 0
    assert before == {path: path.read_bytes() for path in before}
