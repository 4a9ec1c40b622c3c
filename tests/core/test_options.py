"""What derives from an option's one declaration."""

import json
import subprocess
import sys
from dataclasses import MISSING, fields

import pytest

import evalharness
from evalharness.generation.answer import ModelSettings
from evalharness.generation.plan import CodegenSettings
from evalharness.generation.request import PromptSettings, Sampling
from evalharness.generation.run import codegen_settings
from evalharness.leaderboard.config import read_config
from evalharness.leaderboard.plan import NEUTRAL, make_plan
from evalharness.support.options import (
    BackendOptions,
    GenerateOptions,
    JudgeOptions,
    declared,
    option_values,
    options_of,
)
from tests.decoders.loopback import serving
from tests.generating import codegen
from tests.judging import run

BOARD = 'datasets = ["starter"]\n[[entries]]\nmodel = "m"\nlimit = 1\n'


def by_flag(folder, name, value):
    flag = "--" + name.replace("_", "-")
    result = codegen(folder, "--model", "m", "--backend", "scripted", "--limit", 1, flag, value)
    return result.stderr if result.exit_code else None


def by_keyword(folder, name, value):
    starter = evalharness.load_benchmark("starter")
    try:
        evalharness.generate_samples(
            starter, "m", backend="scripted", limit=1, root=folder, **{name: value}
        )
    except evalharness.InputError as error:
        return str(error)
    return None


def by_config(folder, name, value):
    (folder / "board.toml").write_text(f'{BOARD}backend = "scripted"\n{name} = {value}')
    result = run("leaderboard", folder / "board.toml")
    return result.stderr if result.exit_code else None


@pytest.mark.long
@pytest.mark.parametrize("refusal", [by_flag, by_keyword, by_config])
def test_a_declared_option_reaches_the_flag_the_api_and_the_config(refusal, tmp_path, scripted):
    assert "does not take --bs" in refusal(tmp_path, "bs", 2)
    assert "max_turns" in refusal(tmp_path, "max_turns", 101).replace("-", "_")
    assert refusal(tmp_path, "seed", 7) is None
    [record] = tmp_path.rglob("*.run.json")
    settings = json.loads(record.read_text())["settings"]
    assert (settings["seed"], settings["top_p"]) == (7, 0.95)
    assert not settings.keys() & {"timeout", "batch_size", "base_url"}


def test_a_switch_that_is_refused_is_named_as_it_was_given(tmp_path, scripted):
    switches = ["--no-enable-prefix-caching", "--token-healing", "--no-vocabulary-mask"]
    result = codegen(tmp_path, "--model", "m", "--backend", "scripted", *switches)
    assert f"does not take {', '.join(switches)}." in result.stderr


def test_every_generation_option_fills_one_field():
    names = [
        option.name
        for option, _ in option_values(codegen_settings({"model": "m", "backend": "hf"}))
    ]
    read_by_name = ["greedy", "force_base_prompt", "force_chat", "max_cost"]
    assert sorted(names + read_by_name) == sorted(
        [*declared(GenerateOptions), *declared(JudgeOptions)]
    )
    assert {option.name for option in options_of(Sampling)} <= declared(BackendOptions).keys()


@pytest.mark.parametrize("record", [CodegenSettings, ModelSettings, PromptSettings, Sampling])
def test_a_field_has_its_options_default(record):
    defaults = {f.name: f.default for f in fields(record) if f.default is not MISSING}
    declared_defaults = {option.field: option.default for option in options_of(record)}
    assert {**defaults, **declared_defaults}.items() >= defaults.items()


def test_help_imports_nothing_slow():
    code = "import sys, evalharness.cli.main; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {*modules} & {"pydantic", "tqdm", "numpy", "evalharness.judge"}


@pytest.mark.long
def test_only_neutral_options_leave_a_stamp_alone(tmp_path):
    def stamp(line):
        (tmp_path / "board.toml").write_text(f'{BOARD}backend = "openai"\n{line}')
        return make_plan(read_config(tmp_path / "board.toml")).groups[0].runs[0].stamp

    assert stamp("") == stamp("bs = 2\ntimeout = 5\nno_cache = true") != stamp("seed = 1")
    never_in_a_config = {"name", "root", "ray"}
    neutral = {"parallel", "gpus", "bs", "dp", "timeout", "max_retries", "no_cache"}
    neutral |= {"input_price", "output_price", "cached_input_price", "max_cost"}
    assert NEUTRAL - never_in_a_config == neutral


@pytest.mark.long
def test_a_server_that_the_environment_names_is_part_of_the_stamp(tmp_path, monkeypatch):
    def stamp(url):
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        return make_plan(read_config(tmp_path / "board.toml")).groups[0].runs[0].stamp

    (tmp_path / "board.toml").write_text(f'{BOARD}backend = "openai"')
    first = stamp("http://127.0.0.1/a")
    assert first == stamp("http://127.0.0.1/a/") != stamp("http://127.0.0.1/b")


@pytest.mark.slow
def test_an_entry_pointed_at_another_server_is_asked_again(tmp_path, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    choice = {"index": 0, "finish_reason": "stop", "message": {"content": "pass"}}
    board = tmp_path / "board.toml"
    with serving(lambda body: (200, {"choices": [choice]})) as server:
        board.write_text(f'{BOARD}backend = "openai"\nbase_url = "{server.url}/first"')
        assert run("leaderboard", board).exit_code == 0
        assert "done " in run("leaderboard", board, "--dry-run").stdout
        board.write_text(board.read_text().replace("/first", "/second"))
        result = run("leaderboard", board)
    assert (result.exit_code, server.last_path) == (0, "/second/chat/completions")
