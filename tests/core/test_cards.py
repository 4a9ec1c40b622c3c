import ast
import json
import re
from importlib.metadata import distributions
from pathlib import Path

import pytest

from evalharness.benchmarks.loading import load_benchmark
from evalharness.suites.calls import Calls
from evalharness.suites.stdin import Streams
from evalharness.suites.test_code import Assertions
from evalharness.support.errors import InputError
from tests.conftest import skip_outside_ci
from tests.generating import CHAT_MODEL, need_transformers
from tests.judging import read_results, run, write_samples

PAGE = (Path(__file__).parents[2] / "docs/tasks.md").read_text()
CARD = """
[source]
path = "rows.jsonl"
[task]
id = "T/{n}"
question = "{text} {{braces}}"
reference = "{answer}"
[tests]
code = "asserts"
io = "io"
"""
ROWS = [
    {"asserts": ["assert f(1) == 2"], "answer": "def f(x): return x + 1"},
    {"io": json.dumps({"inputs": ["2"], "outputs": ["4"]}), "answer": "print(int(input()) ** 2)"},
    {
        "io": {"fn_name": "g", "inputs": [[1]], "outputs": [[[1, 1]]]},
        "answer": "g = lambda x: (x, x)",
    },
]
ROWS = [
    {
        "n": n,
        "text": f"Task {n}",
        "day": f"2024-0{n + 1}-15T00:00:00",
        "asserts": [],
        "io": "",
        **row,
    }
    for n, row in enumerate(ROWS)
]


@pytest.fixture
def card(tmp_path):
    def write(text=CARD, rows=ROWS):
        write_samples(tmp_path / "rows.jsonl", rows)
        (tmp_path / "mine.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
        return str(tmp_path / "mine.toml")

    return write


@pytest.mark.long
def test_one_benchmark_mixes_the_kinds_and_works_in_every_command(card, tmp_path):
    tasks = load_benchmark(card()).tasks
    for task, kind in zip(tasks.values(), [Assertions, Streams, Calls], strict=True):
        assert isinstance(task.suites["base"], kind)
    assert (
        "--- user\nTask 1 {braces}"
        in run("prompt", "--dataset", card(), "--model", "m", "--backend", "openai", "1").stdout
    )
    raw = "Try:\n```python\n{}\n```\nIt gives:\n```\n4\n```"
    rows = [{"task_id": row["n"], "solution": raw.format(row["answer"])} for row in ROWS]
    samples = write_samples(tmp_path / "s.jsonl", rows)
    assert "0 of 3 samples compile" in run("syncheck", samples, card()).stdout
    said = run("evaluate", card(), samples, "--extract").stdout
    assert said.splitlines()[1:] == ["mine (base tests)", "pass@1:\t1.000"]
    summary = ["3 of 3 references pass.", "passes with a constant answer: 3"]  # one test each
    assert run("check", card()).stdout.splitlines()[-2:] == summary


@pytest.mark.long
def test_filters_examples_stops_and_limits(card, tmp_path):
    more = """
[prompting]
stops = ["END"]
example = "{text}: {answer}END\\n"
example_ids = ["T/0"]
[limits]
min_time_limit = 9
[[filter]]
column = "day"
min = 2024-02-01
max = 2024-02-15
"""
    benchmark = load_benchmark(card(CARD + more))
    assert (list(benchmark.tasks), benchmark.direct_stops) == (["T/1"], ("END",))
    assert benchmark.tasks["T/1"].question == "Task 0: def f(x): return x + 1END\nTask 1 {braces}"
    samples = write_samples(tmp_path / "s.jsonl", [{"task_id": "T/1", "solution": ""}])
    run("evaluate", card(CARD + more), samples)
    assert read_results(samples)["limits"]["min_time_limit"] == 9


@pytest.mark.parametrize(
    ("old", "new", "rows", "message"),
    [
        ("[task]", "[task", ROWS, "line 4"),
        ("question", "qestion", ROWS, "task.qestion: there is no such key"),
        ('io = "io"', "tolerance = -1", ROWS, "tests.tolerance"),
        ("{text}", "{txt}", ROWS, "row 1: task.question: there is no column 'txt'"),
        ("T/{n}", "T", ROWS, "row 2: task.id"),
        ('io = "io"', "", ROWS[1:], "row 1: it has no tests"),
        ("rows.jsonl", "absent.csv", ROWS, "absent.csv"),
        ("[source]", 'extends = "mine.toml"\n[source]', ROWS, "circle"),
        ("[source]", "format_version = 9\n[source]", ROWS, "newer"),
        ("", "", [{**ROWS[1], "io": "{"}], "row 1: tests.io: this is not a JSON object"),
        ("", "", [{**ROWS[1], "io": {"inputs": ["a"], "outputs": ["a", "b"]}}], "1 inputs and 2"),
        ("", "", [{**ROWS[0], "asserts": ["assert ("]}], "not Python"),
        ("", "", [], "no row is left"),
    ],
)
def test_a_mistake_names_the_key_or_the_row(card, old, new, rows, message):
    with pytest.raises(InputError, match=message):
        load_benchmark(card(CARD.replace(old, new), rows))


def test_a_spreadsheets_file_keeps_its_text(card, tmp_path):
    lines = ["", "N;Text;Answer;Asserts;IO", '007;"a;\r\nb";;assert f();', ";;;;"]
    (tmp_path / "rows.csv").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    [task] = load_benchmark(card(CARD.replace(".jsonl", ".csv"))).tasks.values()
    assert (task.task_id, task.question) == ("T/007", "a;\nb {braces}")


@pytest.mark.long
def test_check_finds_what_fails_varies_or_passes_when_empty(card, tmp_path):
    rows = [
        {**ROWS[0], "answer": "def f(x): return 0"},
        {**ROWS[0], "n": 1, "asserts": ["assert not f(1)"], "answer": "def f(x): return 0"},
        {**ROWS[1], "n": 2, "answer": "import not_installed"},
        {**ROWS[1], "n": 3, "answer": "print(5)"},
        {**ROWS[0], "n": 4, "answer": "import socket\ndef f(x): socket.socket()"},
        {**ROWS[0], "n": 5, "io": {"fn_name": "f", "inputs": [[]]}, "asserts": []},
    ]
    rows[5]["answer"] = "import os\ndef f(): return os.urandom(8)"
    text = CARD.replace("[tests]", 'entry_point = "{entry}"\n[tests]')
    rows = [{**row, "entry": "f" if row["n"] == 5 else ""} for row in rows]
    lines = run("check", card(text, rows)).stdout.splitlines()
    assert [line.split(": ")[1] for line in lines[:6]] == [
        "reference fails",
        "passes with an empty program",
        "lacks a library",
        "reference fails",
        "reference fails",
        "varies from run to run",
    ]
    assert lines[6] == "1 of 6 references pass."


@pytest.mark.slow
def test_the_manuals_card_goes_from_a_real_model_to_a_score(tmp_path):
    need_transformers()
    if not list(distributions(name="datasets")):
        skip_outside_ci("needs the datasets extra")
    import pyarrow.parquet

    text = re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1]
    assert len(text.splitlines()) <= 15
    (tmp_path / "contest.toml").write_text(text)
    table = {"name": ["hello"], "statement": ['Print "Hello, World!".']}
    table |= {"inputs": [[""]], "outputs": [["Hello, World!\n"]]}
    pyarrow.parquet.write_table(pyarrow.table(table), tmp_path / "contest.parquet")
    model = ["--backend", "hf", "--model", CHAT_MODEL, "--dtype", "float32", "--root", tmp_path]
    result = run("evaluate", "--dataset", tmp_path / "contest.toml", *model, "--max-new-tokens", 60)
    assert result.stdout.endswith("contest (base tests)\npass@1:\t1.000\n"), result.output


@pytest.mark.slow
def test_inputgen_repeats_keeps_the_contract_and_catches_what_base_tests_miss(card, tmp_path):
    text = """
source.path = "rows.jsonl"
task = {question = "?", entry_point = "f", reference = "{code}", contract = "{contract}"}
tests.inputs = "inputs"
"""
    row = {"code": "def f(v, n): return max(v) * n", "contract": "assert v and n != 0"}
    dataset = card(text, [{**row, "inputs": [[[1, 2], 3]]}])
    wrong = ["def f(v, n): return v[-1] * n", "def f(v, n): return max(v) * abs(n)"]
    samples = write_samples(tmp_path / "s.jsonl", [{"task_id": 0, "solution": s} for s in wrong])

    def generate(name, *options):
        output = tmp_path / "out" / f"{name}.toml"
        assert run("inputgen", dataset, "--output", output, "--count", 200, *options).exit_code == 0
        scores = run("evaluate", output, samples).stdout
        assert "pass@1:\t1.000\n" in scores.partition("+")[0]
        assert "tests)\npass@1:\t0.000\n" in scores.partition("+")[2]
        texts = json.loads(output.with_suffix(".inputs.jsonl").read_text())["inputs"]
        return [ast.literal_eval(text) for text in texts]

    inputs = generate("a")
    assert len({repr(args) for args in inputs}) == 200
    assert all(v and n != 0 and type(n) is int for v, n in inputs)
    assert generate("b") == inputs != generate("c", "--seed", 1)
    assert len(generate("few", "--reduce-with", samples)) <= 2


@pytest.mark.parametrize(
    ("held", "reference"),
    [
        (json.dumps(["print(4)", "print(2 + 2)"]), "print(4)"),
        (["x = 4\nprint(x)", "y = 4\nprint(y)"], "x = 4\nprint(x)"),
        (["x = 4", "print(x)"], "x = 4\nprint(x)"),
    ],
)
def test_of_several_solutions_the_first_is_the_reference(card, held, reference):
    tasks = load_benchmark(card(rows=[{**ROWS[1], "answer": held}])).tasks
    assert tasks["T/1"].reference == reference


def test_a_file_of_rows_is_told_that_it_needs_a_card(card, tmp_path):
    card()
    with pytest.raises(InputError, match="Give a card"):
        load_benchmark(tmp_path / "rows.jsonl")
