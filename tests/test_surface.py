"""surface.txt is written by hand. It lists what the manual shows, and all of it must exist."""

import inspect
import json
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from typing import get_args

import click
import pytest
from click.testing import CliRunner
from pydantic import BaseModel

import evalharness
import evalharness.rewards
from evalharness.benchmarks.card import Card
from evalharness.cli.main import main
from evalharness.languages.language import find_language
from evalharness.leaderboard.config import Config
from evalharness.rewards.grades import Batch, Grades
from evalharness.rewards.reward import RewardSettings
from evalharness.rewards.service import ServiceSettings, build_app
from evalharness.support import plugins
from evalharness.support.options import RunOptions

PINNED = Path(__file__).with_name("surface.txt")
STORED_RESULTS = PINNED.with_name("formats") / "v1/board/runs/demo-repair-e55cf4"
CARD = PINNED.with_name("formats") / "v1/card.toml"


def keys(model, prefix):
    for name, field in model.model_fields.items():
        kinds = [field.annotation, *get_args(field.annotation)]
        if inner := [k for k in kinds if isinstance(k, type(BaseModel))]:
            yield from keys(inner[0], f"{prefix}{name}.")
        elif name != "file" or "." in prefix:
            yield prefix + name


def python_names():
    for module in (evalharness, evalharness.rewards):
        for name in module.__all__:
            value, full_name = getattr(module, name), f"python {module.__name__}.{name}"
            yield full_name
            if inspect.isclass(value):
                present = {*dir(value), *getattr(value, "__annotations__", ())}
                yield from (f"{full_name}.{member}" for member in present)
            elif inspect.isfunction(value):
                for place, parameter in enumerate(inspect.signature(value).parameters.values()):
                    if parameter.kind == parameter.VAR_KEYWORD and get_args(parameter.annotation):
                        options = get_args(parameter.annotation)[0].__annotations__
                        yield from (f"{full_name}({option}=)" for option in options)
                    elif parameter.kind == parameter.VAR_KEYWORD and name.endswith("code_reward"):
                        yield from (
                            f"{full_name}({option}=)" for option in RewardSettings.model_fields
                        )
                    elif parameter.kind == parameter.POSITIONAL_OR_KEYWORD:
                        yield f"{full_name}({place}: {parameter.name})"
                    else:
                        yield f"{full_name}({parameter.name}=)"


def own_plugins(group):
    return [n for n, p in plugins.installed(group).items() if p.dist.name == "evalharness"]


def settings():
    sources = (path.read_text("utf-8") for path in Path(evalharness.__file__).parent.rglob("*.py"))
    named = {name for source in sources for name in re.findall(r'"(EVALHARNESS_\w+)"', source)}
    tools = (tool for name in own_plugins(plugins.LANGUAGES) for tool in find_language(name).tools)
    return named | {tool.setting for tool in tools}


def given_keys(folder):
    results = evalharness.load_results(STORED_RESULTS / "tiny.eval_results.json")
    yield from (f"key Result.to_dict {key}" for key in results[0].to_dict())
    comparison = evalharness.compare_results(results, results)
    yield from (f"key compare_results {key}" for key in comparison)
    benchmark = evalharness.load_benchmark(CARD)
    metrics = evalharness.score_results(benchmark, results).to_dict()
    yield from (f"key Score.to_dict {key}" for key in metrics)
    samples, output = next(STORED_RESULTS.glob("tiny/*0.jsonl")), folder / "results.json"

    def printed(*words):
        return json.loads(CliRunner().invoke(main, [*map(str, words), "--json"]).stdout)

    scores = printed("evaluate", "--dataset", CARD, "--samples", samples, "--output-file", output)
    yield from (f"key evaluate --json {key}" for key in scores[benchmark.name])
    yield from (f"key compare --json {key}" for key in printed("compare", output, output))
    shown = printed("show", output, results[0].sample.task_id)
    yield from (f"key show --json {key}" for key in shown[0])


def surface(folder):
    for name, command in {"": main, **main.commands}.items():
        yield f"command {name}".strip()
        for parameter in command.params:
            spellings = [*parameter.opts, *parameter.secondary_opts]
            is_option = isinstance(parameter, click.Option)
            yield from (f"command {name or '-'} {s if is_option else s.upper()}" for s in spellings)
    yield from python_names()
    yield from given_keys(folder)
    yield from (f"setting {name}" for name in settings())
    task = evalharness.load_benchmark("starter").tasks["Starter/0"]
    yield from (f"python task.{name}" for name in vars(task))
    yield from keys(Card, "card ")
    yield from keys(Config, "config ")
    yield from (f"config option {name}" for name in RunOptions.__annotations__)
    app = build_app(ServiceSettings("127.0.0.1", "", [], 1, None, 1000, 10))
    yield from (f"route {m} {r.path}" for r in app.routes for m in r.methods - {"HEAD"})
    yield from keys(Batch, "request ")
    yield from keys(Grades, "reply ")
    for group in (plugins.BENCHMARKS, plugins.DECODERS, plugins.LANGUAGES, plugins.SUITES):
        yield from (f"entry point {group} {name}" for name in own_plugins(group))


@pytest.mark.long
def test_all_that_is_promised_exists(tmp_path):
    assert set(PINNED.read_text().splitlines()) - set(surface(tmp_path)) == set()


def test_every_exported_name_and_command_is_promised():
    modules = (evalharness, evalharness.rewards)
    names = {f"python {module.__name__}.{name}" for module in modules for name in module.__all__}
    commands = {f"command {name}" for name in main.commands}
    assert (names | commands) - set(PINNED.read_text().splitlines()) == set()


def test_options_are_spelled_alike_in_commands_python_and_configs():
    flags = {parameter.name for parameter in main.commands["evaluate"].params}
    assert flags ^ RunOptions.__annotations__.keys() == {
        *("as_json", "log_to"),
        *("dataset", "samples", "model", "output_file"),  # a config says these in its own way
        "gpus",
    }


def test_the_shell_completes_commands_and_names():
    def complete(words):
        asked = {"COMP_WORDS": words, "COMP_CWORD": str(len(words.split()) - 1)}
        environment = {"_EVALHARNESS_COMPLETE": "bash_complete", **asked}
        result = CliRunner().invoke(main, prog_name="evalharness", env=environment)
        return result.stdout.replace("plain,", "").split()

    assert complete("evalharness lea") == ["leaderboard"]
    assert complete("evalharness evaluate --dataset mb") == ["mbpp", "mbpp-original"]
    assert complete("evalharness codegen --backend v") == ["vllm"]


def test_the_version():
    said = subprocess.check_output([sys.executable, "-m", "evalharness", "--version"], text=True)
    assert said.split()[-1] == version("evalharness")
