"""Samples as people have them."""

import gzip
import json
from dataclasses import replace
from pathlib import Path

import pytest

from evalharness.answers.extraction import are_raw
from evalharness.benchmarks.loading import load_benchmark
from evalharness.generation import sample_formats
from evalharness.generation.samples import read_samples
from evalharness.support.errors import InputError
from tests.core.test_evaluate import RIGHT, TASKS, evaluate
from tests.generating import rows
from tests.judging import read_results, run, write_samples

STARTER = load_benchmark("starter")
ROWS = [{**row, "solution": f"{row['solution']}# é {n}"} for row in RIGHT[:3] for n in range(12)]
PAIRS = [(row["task_id"], row["solution"]) for row in ROWS]
LINES = [json.dumps(row) for row in ROWS]
FENCED = [
    {**row, "solution": f"Sure:\n```python\n{row['solution']}\n```\n", "n": 1} for row in RIGHT
]


def with_ids(spell):
    return "\n".join(json.dumps({**r, "task_id": spell(int(r["task_id"][8:]))}) for r in ROWS)


def results_of(extra):
    tasks = {task: [{**r, **extra} for r in ROWS if r["task_id"] == task] for task, _ in PAIRS}
    return json.dumps({"date": "", "hash": "", "eval": tasks})


FORMS = {
    "no last line end": "\n".join(LINES),
    "windows": "\ufeff" + "\r\n".join(LINES) + "\r\n\r\n",
    "joined files": "\n \n\ufeff".join(LINES),
    "not escaped": "\n".join(json.dumps(row, ensure_ascii=False) for row in ROWS),
    "indented rows": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "array": json.dumps(ROWS, indent=1),
    "lists": json.dumps([[code for _, code in PAIRS[at : at + 12]] for at in (0, 12, 24)]),
    "results": results_of({"base_status": "fail", "plus_fail_tests": [], "reason": "old"}),
    "keys in capitals": json.dumps(
        [{key.title(): value for key, value in r.items()} for r in ROWS]
    ),
    "underscore": with_ids("starter_{}".format),
    "padded": with_ids(" STARTER/{:03} ".format),
    "number": with_ids(int),
    "float": with_ids(float),
    "number as text": with_ids(str),
}


def read(path):
    samples = read_samples(path, STARTER)
    assert not any(sample.extra for sample in samples)
    return [(sample.task_id, sample.solution) for sample in samples]


@pytest.mark.parametrize("form", FORMS)
def test_each_form_reads_as_the_clean_file_does(tmp_path, form):
    content = FORMS[form].encode()
    (tmp_path / "s.json").write_bytes(content)
    (tmp_path / "S.JSONL.GZ").write_bytes(gzip.compress(content))
    assert read(tmp_path / "s.json") == read(tmp_path / "S.JSONL.GZ") == PAIRS


def write_folder(folder, rows):
    for number, row in enumerate(rows):
        file = folder / row["task_id"].replace("/", "_") / f"{number % 12}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(row["solution"], encoding="utf-8-sig")
    return folder


@pytest.mark.long
def test_a_folder_keeps_its_numbers_order_and_holds_its_results(tmp_path):
    folder = write_folder(tmp_path / "run", ROWS)
    (folder / "Starter_0/._0.py").write_bytes(b"\xff")
    assert read(folder) == PAIRS
    assert "pass@10:\t1.000" in evaluate(folder, "--base-only").stdout
    assert run("show", folder / "eval_results.json").exit_code == 0
    (folder / "Starter_0/0.py").write_text("changed")
    assert "stale" in run("show", folder / "eval_results.json").stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{LINES[0]}\n{LINES[1][:-1]}\n{LINES[2]}", "s.jsonl, line 2: this is not JSON"),
        (f"{LINES[0]}\n\nnull", "line 3: a sample is an object"),
        ("[\n" + LINES[0] + ",\n" + LINES[1] + "\n" + LINES[2] + "]", "line 4: this is not JSON"),
        (json.dumps([ROWS[0], {"task_id": "Starter/0", "solution": None}]), "item 2: a sample"),
        ('{"task_id": true, "solution": ""}', "needs a .task_id"),
        ('{"task_id": 0, "solution": "", "a": ' + "[" * 101 + "]" * 101 + "}", "more than 100"),
        ("[" * 10**6, "more than 100"),
        (json.dumps({"task_id": 0, "solution": "x" * (8 << 20) + "x"}), "limit of 8 MiB"),
        ('{"eval": {"Starter/0": {"nfiles": 1}}}', "do not hold their programs"),
        pytest.param(
            json.dumps([[row["solution"]] for row in RIGHT[1:]]),
            "counted from its first",
            marks=pytest.mark.long,
        ),
        pytest.param(
            json.dumps([[row["solution"]] for row in RIGHT + RIGHT[:1]]),
            "do not fit the 20 tasks",
            marks=pytest.mark.long,
        ),
        ('{"task_id": "HumanEval/0", "solution": ""}', "looks like --dataset humaneval"),
        (LINES[0].encode("utf-16"), "line 1: this is not UTF-8"),
    ],
    ids=range(13),
)
def test_what_cannot_be_read_is_named(tmp_path, content, message):
    (tmp_path / "s.jsonl").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(InputError, match=message):
        read_samples(tmp_path / "s.jsonl", STARTER)


def test_a_file_that_unzips_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sample_formats, "MAX_FILE_SIZE", 2 << 20)
    (tmp_path / "s.jsonl.gz").write_bytes(gzip.compress(b" " * (3 << 20)))
    with pytest.raises(InputError, match="limit of 2 MiB"):
        read_samples(tmp_path / "s.jsonl.gz", STARTER)


def test_bare_numbers_for_another_benchmark_are_refused_by_its_name(shared, tmp_path):
    numbered = [{**row, "task_id": number} for number, row in enumerate(RIGHT)]
    with pytest.raises(InputError, match="looks like --dataset starter"):
        read_samples(write_samples(tmp_path / "s.jsonl", numbered), load_benchmark("humaneval"))


def test_other_tools_files(shared):
    humaneval = load_benchmark("humaneval", mini=True)

    def programs(name):
        return {s.task_id: s.solution for s in read_samples(shared / "samples" / name, humaneval)}

    assert programs("other/humaneval--gpt-4o-mini.openai_results.jsonl") == programs(
        "humaneval--gpt-4o-mini.jsonl"
    )
    assert programs("other/humaneval--wavecoder-ultra-6.7b_eval_results.json") == programs(
        "humaneval--wavecoder-ultra-6.7b.jsonl"
    )
    listed = programs("other/humaneval--llama3-8b-instruct.bigcode_generations.json")
    assert all(task.entry_point in listed[task.task_id] for task in humaneval.tasks.values())


def test_the_hard_answers_get_their_verdicts(shared, tmp_path):
    cases, output = Path(__file__).with_name("answers.jsonl"), tmp_path / "results.json"
    command = ["evaluate", "--dataset", "humaneval", "--samples", cases, "--output-file", output]
    run(*command, "--extract")
    results = [row for rows in json.loads(output.read_text())["eval"].values() for row in rows]
    assert len(results) == 27
    for row in results:
        passed = row["base_status"] == row["plus_status"] == "pass"
        assert passed == (row["extra"]["expect"] == "pass"), row["extra"]
    reasons = {row["extra"]["name"]: row.get("reason") for row in results}
    assert reasons["cut-off-in-reasoning"] == "no code: the answer was cut off in its reasoning"
    assert reasons["refusal"] == "no code: the answer has no code"


@pytest.mark.long
def test_raw_answers_are_extracted_unless_that_is_declined(tmp_path):
    samples = write_samples(tmp_path / "s.jsonl", FENCED)
    result = evaluate(samples, "--no-extract")
    assert "pass@1:\t0.000" in result.stdout
    assert "20 samples do not compile and look like raw answers" in result.stderr
    result = evaluate(samples)
    assert "These samples are raw answers" in result.stderr
    assert "pass@1:\t0.000" not in result.stdout
    assert "Failed" not in result.stdout
    assert "Warning" not in result.stderr


@pytest.mark.long
def test_a_few_raw_answers_among_programs_are_extracted_too(tmp_path):
    program = {
        **RIGHT[0],
        "solution": f'NOTE = """\n```python\nx\n```\n"""\n{RIGHT[0]["solution"]}',
    }
    samples = write_samples(tmp_path / "s.jsonl", [*RIGHT, *RIGHT, program, FENCED[1]])
    result = evaluate(samples)
    assert "pass@1:\t1.000" in result.stdout
    assert "raw answers" not in result.stderr
    assert read_results(samples)["eval"][program["task_id"]][-1]["solution"] == program["solution"]


@pytest.mark.parametrize(
    ("language", "text", "is_program"),
    [
        ("java", 'class A { String s = """\n```\nx\n```\n"""; }', True),
        ("java", "Here:\n```\nclass A {}\n```", False),
        ("javascript", "```\nfunction f() {}\n```", False),
    ],
)
def test_a_fence_inside_a_program_does_not_make_it_raw(language, text, is_program):
    task = replace(load_benchmark("starter").tasks["Starter/0"], language=language)
    assert task.answer_format.is_well_formed(text, task) == is_program


def test_real_files_are_recognized_as_raw_or_as_programs(shared):
    benchmarks = {name: load_benchmark(name) for name in ("humaneval", "mbpp")}
    files = [*shared.glob("samples/*--*.jsonl"), *shared.glob("samples/raw/*.jsonl")]
    assert len(files) > 10
    for path in files:
        benchmark = benchmarks[path.name.partition("--")[0]]
        assert are_raw(read_samples(path, benchmark), benchmark, None) == (".raw" in path.name)


def test_the_output_file_never_replaces_what_is_not_a_results_file(tmp_path):
    samples, rows = (write_samples(tmp_path / name, FENCED) for name in ("s.jsonl", "rows.jsonl"))
    result = evaluate(samples, "--output-file", rows)
    assert (result.exit_code, rows.read_text()) == (2, samples.read_text())


@pytest.mark.long
def test_a_completion_may_be_a_body_or_a_whole_answer(tmp_path):
    task = TASKS[0]
    body = task.reference.removeprefix(task.prompt)
    completions = [body, body + "\nprint(nope)\nThat is all.", FENCED[0]["solution"], body.strip()]
    rows = [{"task_id": task.task_id, "completion": completion} for completion in completions]
    assert "Failed" not in evaluate(write_samples(tmp_path / "s.jsonl", rows), "--extract").stdout


@pytest.mark.long
@pytest.mark.parametrize(
    ("options", "numbers"),
    [
        (["--id-range", 2, 4], [2, 3]),
        (["--tasks", "starter_7, 3", "--tasks", "Starter/12"], [3, 7, 12]),
        (["--limit", 2], [0, 1]),
        (["--id-range", 5, 99, "--limit", 1], [5]),
    ],
)
def test_a_subset_is_labelled_wherever_its_score_is(tmp_path, options, numbers):
    samples = write_samples(tmp_path / "s.jsonl", RIGHT)
    assert f"PARTIAL SCORE: {len(numbers)} of 20" in evaluate(samples, *options).stdout
    assert list(read_results(samples)["eval"]) == [f"Starter/{number}" for number in numbers]
    assert read_results(samples)["partial"] is True
    assert "PARTIAL" in run("show", samples.with_suffix(".eval_results.json")).stdout


def test_a_subset_with_nothing_to_judge_is_refused(tmp_path):
    samples = write_samples(tmp_path / "s.jsonl", RIGHT[:1])
    assert "no task '99'" in evaluate(samples, "--tasks", 99).stderr
    assert "no sample for the chosen tasks" in evaluate(samples, "--tasks", 5).stderr


@pytest.mark.long
def test_sanitize_keeps_other_keys_and_unknown_tasks(tmp_path):
    stranger = {"task_id": "Starter/99", "completion": "as it was"}
    refusal = {"task_id": "Starter/0", "solution": "I can't."}
    raw = write_samples(tmp_path / "s.jsonl", [*FENCED, stranger, refusal])
    before = raw.read_bytes()
    output = Path(run("sanitize", "--samples", raw).stdout.strip())
    assert (output.name, raw.read_bytes()) == ("s-sanitized.jsonl", before)
    assert (rows(output)[0]["n"], rows(output)[20]) == (1, stranger)
    assert "Failed: 1 of 21 samples (1 no code)" in evaluate(output).stdout
    assert run("sanitize", raw, "--debug_task", "3").stdout.startswith("# Starter/3\n")
    run("sanitize", raw, "--inplace")
    assert raw.read_bytes() == output.read_bytes()


@pytest.mark.long
def test_sanitize_a_folder(tmp_path):
    folder = write_folder(tmp_path / "run", FENCED[:3])
    run("sanitize", folder)
    assert "Failed" not in evaluate(tmp_path / "run-sanitized").stdout
    assert (tmp_path / "run-sanitized/Starter_2/2.py").is_file()


def test_syncheck(tmp_path):
    odd = [{**RIGHT[2], "solution": text} for text in (" ", "(" * 500, "\x1b[2J", "\0")]
    samples = write_samples(tmp_path / "s.jsonl", [RIGHT[0], FENCED[1], *odd])
    output = run("syncheck", samples, "starter", "--nsample_check", 1, "--verbose").stdout
    assert "Starter/1 sample 0: line 1: " in output
    assert "Starter/2 sample 0: it is empty" in output
    assert "17 tasks have fewer than 1 samples" in output
    assert "1 of 6 samples compile.\n1 of the others look like raw answers" in output
    assert "\x1b" not in output
