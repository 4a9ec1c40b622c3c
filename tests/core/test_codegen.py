import json
import resource
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from evalharness.answers.extraction import extract_program
from evalharness.benchmarks.loading import load_benchmark
from evalharness.cli.options import NamedValue
from evalharness.generation.answer import Answer, ModelSettings
from evalharness.generation.answer_files import raw_path, samples_path
from evalharness.generation.codegen import generate_samples
from evalharness.generation.decoder import cut_at_stops
from evalharness.generation.plan import CodegenSettings
from evalharness.generation.run import GenerationRun
from tests.core.scripted_decoder import asked
from tests.core.test_evaluate import evaluate
from tests.generating import codegen, raw_rows, rows, samples_file
from tests.judging import read_results, write_samples

JOB = ["--model", "org/m", "--backend", "scripted", "--id-range", "8", "11"]
JOB += ["--n-samples", "2", "--temperature", "0.5", "--protocol", "evalplus"]
KEYS = [(f"Starter/{number}", index) for number in (8, 9, 10) for index in (0, 1)]


pytestmark = pytest.mark.usefixtures("scripted")


@pytest.fixture
def path(tmp_path):
    """The samples file of a finished run."""
    path = samples_file(codegen(tmp_path, *JOB))
    asked.clear()
    return path


def contents(path):
    return path.read_bytes(), raw_path(path).read_bytes()


def keys(rows):
    return [(row["task_id"], row["index"]) for row in rows]


def in_a_process(root, *options, **popen):
    command = [sys.executable, "-B", "-m", "evalharness", "codegen", "--dataset", "starter"]
    return subprocess.run(
        [*command, "--root", root, *JOB, *options], capture_output=True, text=True, **popen
    )


def test_files_are_named_and_ordered(tmp_path, path):
    assert path == tmp_path / "starter/org--m_scripted_temp_0.5.jsonl"
    assert keys(rows(path)) == keys(raw_rows(path)) == KEYS
    tasks = load_benchmark("starter").tasks
    for raw, row in zip(raw_rows(path), rows(path), strict=True):
        assert raw["solution"].startswith("Voilà")
        assert row["solution"] == extract_program(raw["solution"], tasks[raw["task_id"]]).program


def test_a_models_path_loses_its_outer_dots_and_slashes():
    path = samples_path(Path("r"), "d", "../runs/v1.5/", "b", 0)
    assert path == Path("r/d/runs--v1.5_b_temp_0.0.jsonl")
    assert raw_path(path) == Path("r/d/runs--v1.5_b_temp_0.0.raw.jsonl")


def test_a_finished_job_asks_for_nothing(tmp_path, path):
    before = contents(path)
    assert "Reusing 6 of 6" in codegen(tmp_path, *JOB).stderr
    assert (asked, contents(path)) == ([], before)


@pytest.mark.long
def test_a_larger_job_asks_for_the_rest_and_a_smaller_one_loses_nothing(tmp_path, path):
    codegen(tmp_path, *JOB, "--id-range", 7, 9, "--n-samples", 3)
    assert asked == [[("Starter/7", 0), ("Starter/7", 1), ("Starter/7", 2), ("Starter/8", 2)]]
    assert set(keys(rows(path))) == {*KEYS, *asked[0]}


def test_a_hole_in_the_middle_is_filled(tmp_path, path):
    clean = contents(path)
    lines = clean[1].splitlines(keepends=True)
    raw_path(path).write_bytes(b"".join(lines[:2] + lines[3:]))
    codegen(tmp_path, *JOB)
    assert (asked, contents(path)) == ([[KEYS[2]]], clean)


@pytest.mark.long
def test_files_torn_anywhere_are_mended(tmp_path, path):
    clean = contents(path)
    for file, whole in zip((path, raw_path(path)), clean, strict=True):
        first = whole.index(b"\n")
        for size in (0, 1, first - 1, first, first + 1, first + 2, len(whole) - 1):
            asked.clear()
            file.write_bytes(whole[:size])
            samples_file(codegen(tmp_path, *JOB))
            assert contents(path) == clean
            assert file != path or not asked


@pytest.mark.long
def test_killed_and_resumed_equals_one_clean_run(tmp_path, path):
    root = tmp_path / "killed"
    assert in_a_process(root, "--engine-arg", "kill_after=4").returncode == -signal.SIGKILL
    assert contents(samples_file(codegen(root, *JOB))) == contents(path)
    assert asked == [KEYS[:2]]


@pytest.mark.long
def test_a_disk_that_fills_loses_nothing(tmp_path, path):
    root, size = tmp_path / "full", raw_path(path).stat().st_size - 10
    run = in_a_process(
        root, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
    )
    assert run.returncode == 1
    assert "Error: Cannot write" in run.stderr
    assert "Traceback" not in run.stderr
    assert contents(samples_file(codegen(root, *JOB))) == contents(path)
    assert 0 < len(asked[0]) < len(KEYS)


def test_a_sample_is_on_disk_when_yielded_and_a_second_run_is_refused(tmp_path):
    settings = CodegenSettings("scripted", ModelSettings("m"), root=tmp_path)
    job = GenerationRun(load_benchmark("starter"), settings)
    with closing(generate_samples(job)) as samples:
        first = next(samples)
        assert [row["solution"] for row in rows(job.path)] == [first.solution]
        second = codegen(tmp_path, "--model", "m", "--backend", "scripted")
    assert second.exit_code == 2
    assert "Another run" in second.stderr
    assert len(list(generate_samples(job))) == len(job.keys)


def test_evalpluss_rows_saved_on_windows_are_resumed(tmp_path, path):
    path.unlink()
    lines = [json.dumps({"task_id": "Starter/9", "solution": f"x = {n}"}) for n in (1, 2)]
    raw_path(path).write_bytes(("\r\n\r\n".join(lines) + "\r\n").encode("utf-8-sig"))
    codegen(tmp_path, *JOB)
    assert asked == [KEYS[:2] + KEYS[4:]]
    assert [row["solution"] for row in raw_rows(path)[2:4]] == ["x = 1", "x = 2"]


@pytest.mark.parametrize(
    "line",
    [
        b"{broken",
        b"[]",
        b'{"task_id": "Starter/8"}',
        b'{"task_id": "Starter/8", "solution": "", "index": "3"}',
        b'{"task_id": "Starter/8", "solution": "", "index": 0}',
    ],
)
def test_a_malformed_line_is_named_and_nothing_is_changed(tmp_path, path, line):
    raw_path(path).write_bytes(raw_path(path).read_bytes() + line + b"\n")
    before = contents(path)
    result = codegen(tmp_path, *JOB)
    assert result.exit_code == 2
    assert "raw.jsonl, line 7" in result.stderr
    assert contents(path) == before


def test_a_half_finished_file_without_its_raw_answers_is_continued(tmp_path, path):
    whole = rows(path)
    raw_path(path).unlink()
    path.with_suffix(".run.json").unlink()
    write_samples(path, [{"task_id": r["task_id"], "solution": r["solution"]} for r in whole[:3]])
    assert "no run record" in codegen(tmp_path, *JOB).stderr
    assert (rows(path), asked) == (whole, [KEYS[3:]])


def test_starting_afresh_and_writing_folders(tmp_path, path):
    codegen(tmp_path, *JOB, "--resume", "False", "--jsonl_fmt", "False")
    assert asked == [KEYS]
    assert (path.with_suffix("") / "Starter_8/1.py").read_text() == rows(path)[1]["solution"]


def test_starting_afresh_on_some_tasks_keeps_the_others(tmp_path, path):
    before = contents(path)
    codegen(tmp_path, *JOB, "--no-resume", "--limit", 1)
    assert (asked, contents(path)) == ([KEYS[:2]], before)


def test_greedy_overrides_sampling_and_subsets_narrow(tmp_path):
    result = codegen(tmp_path, *JOB, "--greedy", "--tasks", "3,9,10", "--limit", 1)
    assert "--greedy overrides" in result.stderr
    assert asked == [[("Starter/9", 0)]]


@pytest.mark.parametrize(
    ("fault", "message", "kept"),
    [
        ("fail_after=2", "the engine broke", 2),
        ("copies=2", "twice", 1),
        ("copies=0", "6 of 6 unanswered", 0),
        ("end=abort", "gave up", 0),
    ],
)
def test_a_back_ends_fault_is_an_error_and_leaves_holes(tmp_path, fault, message, kept):
    result = codegen(tmp_path, *JOB, "--engine-arg", fault)
    assert result.exit_code == 1
    assert message in result.stderr
    codegen(tmp_path, *JOB)
    assert len(asked[1]) == len(KEYS) - kept


def test_cut_off_answers_are_counted(tmp_path):
    assert "cut off 6 of 6" in codegen(tmp_path, *JOB, "--engine-arg", "end=length").stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--dataset", "nope"], "Unknown dataset"),
        (["--backend", "nope"], "Unknown back end"),
        (["--model", ""], "--model"),
        (["--temperature", "0"], "At temperature 0"),
        (["--temperature", "nan"], "--temperature"),
        (["--id-range", "5", "5"], "holds no task"),
        (["--mini", "--noextreme"], "not both"),
        (["--top-k", "5", "--tp", "2"], "does not take --tp, --top-k"),
        (["--force-base-prompt"], "builds the prompt from messages"),
        (["--engine-arg", "novalue"], "NAME=VALUE"),
        (["--extra-input", "a:{broken"], "not JSON"),
        (["--extra-input", "temperature:1"], "--temperature"),
    ],
)
def test_bad_input_is_refused_before_any_work(tmp_path, options, message):
    result = codegen(tmp_path, *JOB, *options)
    assert (result.exit_code, result.stdout, asked) == (2, "", [])
    assert message in result.stderr


@pytest.mark.parametrize("backend", ["hf", "vllm"])
def test_a_missing_extra_gives_the_install_command(tmp_path, monkeypatch, backend):
    monkeypatch.setitem(sys.modules, "transformers", None)
    result = codegen(tmp_path, "--model", "m", "--backend", backend)
    assert result.exit_code == 2
    is_too_old = sys.version_info < (3, 11)
    assert ("Python 3.11" if is_too_old else f'pip install ".[{backend}]"') in result.stderr


@pytest.mark.parametrize(
    ("text", "value"),
    [("0.5", 0.5), ("False", False), ("None", None), ("a=b", "a=b"), ('{"a": [1]}', {"a": [1]})],
)
def test_named_values(text, value):
    assert NamedValue("=").convert(f"name={text}", None, None) == ("name", value)


def test_an_answer_is_cut_at_its_earliest_stop():
    answer = Answer("T", 0, "a\nclass B\ndef c", finish_reason="length")
    assert cut_at_stops(answer, ["\ndef ", "\nclass "]) == Answer("T", 0, "a", finish_reason="stop")
    assert cut_at_stops(answer, ["\nimport "]) == answer


@pytest.mark.long
@pytest.mark.parametrize(
    ("options", "difference"),
    [
        (["--seed", 1], "seed was 0 and is now 1"),
        (["--max-new-tokens", 9], "max_new_tokens was 768 and is now 9"),
        (["--protocol", "reasoning"], 'protocol was "evalplus" and is now "reasoning"'),
        (["--system-prompt", "Hi"], 'system_prompt was null and is now "Hi"'),
        (["--engine-arg", "a=1"], 'engine_args was {} and is now {"a": 1}'),
        (["--model", "other", "--name", "org/m"], 'model was "org/m"'),
    ],
)
@pytest.mark.parametrize("resuming", ["--resume", "--no-resume"])
def test_other_settings_get_a_file_of_their_own(tmp_path, path, options, difference, resuming):
    before = contents(path), path.with_suffix(".run.json").read_bytes()
    result = codegen(tmp_path, *JOB, *options, resuming)
    assert samples_file(result).name == "org--m+run2_scripted_temp_0.5.jsonl"
    assert difference in result.stderr
    assert (contents(path), path.with_suffix(".run.json").read_bytes()) == before
    asked.clear()
    assert samples_file(codegen(tmp_path, *JOB, *options)) == samples_file(result)
    assert (samples_file(codegen(tmp_path, *JOB)), asked) == (path, [])


@pytest.mark.long
def test_a_run_record_reaches_the_results(path):
    assert evaluate(path).exit_code == 0
    assert read_results(path)["run"]["settings"]["temperature"] == 0.5


def test_long_names_stay_short_and_apart():
    paths = [samples_path(Path(), "d", f"/{n}/{'é' * 300}/step-9", "vllm", 0) for n in "ab"]
    assert paths[0] != paths[1]
    assert all(len(raw_path(path).name.encode()) < 240 for path in paths)
    assert paths[0].name.endswith("--step-9_vllm_temp_0.0.jsonl")


@pytest.mark.long
def test_ctrl_c_says_that_the_same_command_resumes(tmp_path):
    stop = ["--engine-arg", "interrupt_after=4"]
    assert "the same command resumes" in codegen(tmp_path, *JOB, *stop).stderr
    assert "Reusing 4 of 6" in codegen(tmp_path, *JOB).stderr
    assert "without --no-resume" in codegen(tmp_path, *JOB, *stop, "--no-resume").stderr
