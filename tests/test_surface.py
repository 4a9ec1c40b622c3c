"""surface.txt pins what is promised. Add to it on purpose; never take a line out."""

import dataclasses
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
from evalharness.benchmark.card import Card
from evalharness.cli.main import main
from evalharness.languages.language import find_language
from evalharness.leaderboard.config import Config
from evalharness.rewards.records import Batch, Grades
from evalharness.rewards.service import ServiceSettings, build_app
from evalharness.support import plugins
from evalharness.support.options import RunOptions

PINNED = Path(__file__).with_name("surface.txt")
# Of these classes, only what the manual names is public.
DOCUMENTED = {
    "Benchmark": "name tasks",
    "Decoder": "close generate model_settings sampling_values takes tokenizer",
    "Language": "build_command built_files error example failed_check fence_names file_name name "
    "print_statement processes run_command tools with_tests",
    "RemoteDecoder": "answer sampling",
    "Sample": "task_id solution extra",
    "Tool": "name install version_arguments",
}
# One is the self-check's own, and java is always the one beside javac.
PRIVATE_SETTINGS = {"EVALHARNESS_CANARY", "EVALHARNESS_JAVA"}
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
            if name in DOCUMENTED:
                present = {*dir(value), *getattr(value, "__annotations__", ())}
                yield from (f"{full_name}.{n}" for n in present & set(DOCUMENTED[name].split()))
            elif dataclasses.is_dataclass(value):
                fields = dataclasses.fields(value)
                yield from (f"{full_name}.{f.name}" for f in fields if f.name[0] != "_")
                yield from [f"{full_name}.to_dict"] * hasattr(value, "to_dict")
            elif inspect.isfunction(value):
                for place, parameter in enumerate(inspect.signature(value).parameters.values()):
                    if parameter.kind == parameter.VAR_KEYWORD and get_args(parameter.annotation):
                        options = get_args(parameter.annotation)[0].__annotations__
                        yield from (f"{full_name}({option}=)" for option in options)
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
    return (named | {tool.setting for tool in tools}) - PRIVATE_SETTINGS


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
    documented = {"task_id", "prompt", "question", "entry_point", "reference"}
    yield from (f"python task.{name}" for name in documented & vars(task).keys())
    yield from keys(Card, "card ")
    yield from keys(Config, "config ")
    yield from (f"config option {name}" for name in RunOptions.__annotations__)
    app = build_app(ServiceSettings("127.0.0.1", "", [], 1, None, 1000, 10))
    yield from (f"route {m} {r.path}" for r in app.routes for m in r.methods - {"HEAD"})
    yield from keys(Batch, "request ")
    yield from keys(Grades, "reply ")
    for group in (plugins.BENCHMARKS, plugins.DECODERS, plugins.LANGUAGES):
        yield from (f"entry point {group} {name}" for name in own_plugins(group))


@pytest.mark.long
def test_the_public_surface_is_the_pinned_one(tmp_path):
    assert set(surface(tmp_path)) == set(PINNED.read_text().splitlines())


def test_options_are_spelled_alike_in_commands_python_and_configs():
    flags = {parameter.name for parameter in main.commands["evaluate"].params}
    assert flags ^ RunOptions.__annotations__.keys() == {
        "as_json",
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
