"""A script written for EvalPlus works with one word changed."""

import gzip
import json
import shlex

import pytest

from evalharness.benchmarks.loading import load_benchmark
from evalharness.cli.evalplus import rewrite
from evalharness.cli.main import main
from evalharness.support.errors import InputError
from tests.core.test_evaluate import RIGHT
from tests.judging import read_results, run, write_samples

CODEGEN = "codegen --model m --dataset humaneval"
EVALUATE = "evaluate --dataset humaneval"


def parsed(line):
    name, *words = shlex.split(line)
    command = main.commands[name]
    return command.make_context(name, rewrite(name, command, words)).params


GENERATING = [
    ("--root r", "--root r"),
    ("--bs 4", "--concurrency 4"),
    ("--n_samples 5 --temperature=0.8", "--n-samples 5 --temperature 0.8"),
    ("--greedy True", "--greedy"),
    ("--greedy=False", ""),
    ("--nogreedy", ""),
    ("--resume", ""),
    ("--resume False", "--no-resume"),
    ("--noresume", "--no-resume"),
    ("--id_range [0,10]", "--id-range 0 10"),
    ("--id_range '[0, 10]'", "--id-range 0 10"),
    ("--id_range [0, 10] --greedy", "--id-range 0 10 --greedy"),
    ("--id-range='(0,10)'", "--id-range 0 10"),
    ("--id_range 0,10", "--id-range 0 10"),
    ("--id_range None", ""),
    ("--version default", ""),
    ("--version v0.1.10", ""),
    ("--force_base_prompt true", "--force-base-prompt"),
    ("--backend openai --base_url http://h/a_b", "--backend openai --base-url http://h/a_b"),
    ("--backend openai --verify_certificate False", "--backend openai --engine-arg verify=false"),
    ("--backend openai --verify_certificate", "--backend openai"),
    ("-tp 2", "--tp 2"),
    ("--dtype half", "--dtype float16"),
    ("--trust_remote_code 1", "--trust-remote-code"),
    ("--enable_prefix_caching True", "--enable-prefix-caching"),
    ("--enable_prefix_caching False", "--no-enable-prefix-caching"),
    ("--enable_chunked_prefill", "--backend vllm --engine-arg enable_chunked_prefill=true"),
    (
        "--backend hf --attn_implementation sdpa",
        "--backend hf --engine-arg attn_implementation=sdpa",
    ),
    ("--backend hf --device_map auto", "--backend hf --engine-arg device_map=auto"),
    ("--backend hf --gguf_file a_b.gguf", "--backend hf --engine-arg gguf_file=a_b.gguf"),
    ("--backend ollama --num_ctx 4096", "--backend ollama --extra-input num_ctx:4096"),
    ("--jsonl_fmt True", ""),
    ("--jsonl_fmt False", "--also-folder"),
    ("--gptqmodel_backend auto", ""),
]
JUDGING = [
    ("--base_only", "--base-only"),
    ("--base-only False --parallel=3", "--parallel 3"),
    ("--parallel None", ""),
    ("--test_details True", "--test-details"),
    ("--i_just_wanna_run", "--no-cache"),
    ("--i-just-wanna-run False", ""),
    ("--min_time_limit 1 --gt_time_limit_factor 2", "--min-time-limit 1 --gt-time-limit-factor 2"),
    ("--mini True", "--mini"),
    ("--noextreme True", "--noextreme"),
    ("--output_file a_b.json", "--output-file a_b.json"),
]


@pytest.mark.parametrize(
    ("command", "theirs", "ours"),
    [(CODEGEN, *pair) for pair in GENERATING]
    + [(EVALUATE, *pair) for pair in GENERATING + JUDGING],
)
def test_each_spelling_means_what_ours_does(command, theirs, ours):
    name, *words = shlex.split(f"{command} {ours}")
    assert parsed(f"{command} {theirs}") == main.commands[name].make_context(name, words).params


def test_positions_and_the_default_back_end():
    expected = parsed(f"{CODEGEN} --greedy")
    for line in (
        "m humaneval --greedy",
        "--greedy m --dataset humaneval",
        "--model m --greedy humaneval",
    ):
        assert parsed(f"codegen {line}") == expected
    assert parsed("evaluate humaneval --samples .") == parsed(f"{EVALUATE} --samples .")


def test_a_value_is_never_rewritten():
    assert parsed(f"{CODEGEN} --system_prompt --n_samples")["system_prompt"] == "--n_samples"


def test_a_flag_that_the_back_end_has_no_use_for_is_pointed_out():
    result = run("prompt", "--dataset=starter", "--model=m", "--backend=openai", "--dtype=half")
    assert result.exit_code == 0
    assert "--dtype has no effect with the openai back end" in result.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{CODEGEN} --backend gptqmodel", "no gptqmodel back end"),
        (f"{CODEGEN} --gptqmodel_backend marlin", "no --gptqmodel-backend"),
        (f"{CODEGEN} --gguf_file a.gguf", "needs --backend hf"),
        (f"{CODEGEN} --version v0.1.9", "only v0.1.10"),
        (f"{CODEGEN} --greedy=maybe", "True or False"),
        (f"{CODEGEN} --no_such 1", "--no-such"),
        (f"{CODEGEN} --id_range [1]", "--id-range"),
        (f"{CODEGEN} --num_ctx", "--num-ctx needs a value"),
        (f"{CODEGEN} extra", "extra"),
    ],
)
def test_what_we_lack_is_refused_by_name(line, message, monkeypatch):
    monkeypatch.setattr("evalharness.benchmarks.loading.load_benchmark", pytest.fail)
    result = run(*shlex.split(line))
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.long
def test_its_limits_come_from_its_environment_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("EVALPLUS_MAX_MEMORY_BYTES", str(1 << 30))
    monkeypatch.setenv("EVALPLUS_TIMEOUT_PER_TASK", "90")
    samples = write_samples(tmp_path / "s.jsonl", RIGHT[:1])
    run("evaluate", "starter", "--samples", samples)
    limits = read_results(samples)["limits"]
    assert (limits["max_memory_bytes"], limits["min_suite_time_limit"]) == (1 << 30, 90)
    monkeypatch.setenv("EVALPLUS_MAX_MEMORY_BYTES", "-1")
    assert parsed(EVALUATE)["max_memory_bytes"] > 1 << 50


@pytest.mark.parametrize(("name", "file"), [("humaneval", "HumanEvalPlus"), ("mbpp", "MbppPlus")])
def test_its_override_paths(shared, tmp_path, monkeypatch, name, file):
    first = gzip.decompress((shared / f"benchmarks/{file}.jsonl.gz").read_bytes()).splitlines()[0]
    (tmp_path / "own.jsonl").write_bytes(first)
    monkeypatch.setenv(f"{name.upper()}_OVERRIDE_PATH", str(tmp_path / "own.jsonl"))
    assert list(load_benchmark(name).tasks) == [json.loads(first)["task_id"]]
    (tmp_path / "own.jsonl").write_text("{}")
    with pytest.raises(InputError, match="OVERRIDE_PATH does not name"):
        load_benchmark(name)
