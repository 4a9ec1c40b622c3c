"""The options that several commands share, and their types."""

import json
import logging
import math
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args, get_origin

import click
from annotated_types import Interval
from click.core import ParameterSource

from evalharness.support.errors import InputError, require_extra
from evalharness.support.options import (
    OPTIONS,
    UNBOUNDED,
    BackendOptions,
    GenerateOptions,
    JobOptions,
    JudgeOptions,
    Option,
    PriceOptions,
    PromptOptions,
    ScoreOptions,
    SubsetOptions,
    VariantOptions,
    declared,
)

if TYPE_CHECKING:
    from evalharness.core.benchmark import Benchmark

logger = logging.getLogger(__name__)

POSITIVE = click.IntRange(min=1)
PYTHON_WORDS = {"true": True, "false": False, "none": None}
HELP = "A name from `evalharness benchmarks`, or the path of a card or of a folder of tasks."
HELP_GROUPS: Mapping[str, Sequence[str]] = {
    "Main options": ["dataset", "model", "samples", "backend", "base_url", "n_samples", "limit"],
    "Which tasks": [*declared(SubsetOptions), *declared(VariantOptions)],
    "Cost": [*declared(PriceOptions), "max_cost"],
    "The run": [*declared(JobOptions)],
    "The model and its sampling": [*declared(BackendOptions)],
    "Prompts": [*declared(PromptOptions)],
    "Judging": [*declared(JudgeOptions)],
    "Scores": [*declared(ScoreOptions), "output_file", "as_json", "log_to"],
    "Other options": [],
}
MODEL = click.option(
    "--model", metavar="NAME", help="A checkpoint's folder, or a hub or served name."
)


class FiniteRange(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


class NamedValue(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    """A name, a separator, and a value that is JSON or else plain text."""

    def __init__(self, separator: str) -> None:
        self.separator = separator
        self.name = f"NAME{separator}VALUE"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        name, separator, text = (part.strip() for part in value.partition(self.separator))
        if not name or not separator:
            self.fail(f"write it as {self.name}.", param, ctx)  # the value may be a secret
        try:
            return name, json.loads(text)
        except ValueError as error:
            if text.startswith(("{", "[")):
                self.fail(f"the value of {name} is not JSON: {error}.", param, ctx)
            return name, PYTHON_WORDS.get(text.lower(), text)


class CommaSeparated(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    """`1,10`, also in Python's brackets."""

    name = "list"

    def __init__(self, item: Callable[..., Any]) -> None:
        self.item = item

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return [self.item(word, param, ctx) for word in value.strip("[]() ,").split(",")]


def adding(options: Sequence[Any]) -> Callable[[Any], Any]:
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


def completing(group: str) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    """For the shell: the names in an entry-point group."""

    def complete(ctx: click.Context, param: click.Parameter, start: str) -> list[str]:
        from evalharness.support.plugins import installed

        return [name for name in installed(f"evalharness.{group}") if name.startswith(start)]

    return complete


def flags(*names: str) -> Callable[[Any], Any]:
    """A decorator that gives a command these options."""
    return adding([_flag(OPTIONS[name]) for name in names])


def _flag(option: Option) -> Callable[[Any], Any]:
    if option.type is bool:
        # One that is on by default, or left to the engine, needs a way to switch it off.
        off = "" if option.default is False else f"/{option.negative_flag}"
        return click.option(
            option.flag + off, is_flag=True, default=option.default, help=option.help
        )
    return click.option(
        *filter(None, [option.flag, option.alias, option.name]),
        type=_flag_type(option),
        multiple=option.is_mapping or get_origin(option.type) is Sequence,
        default=option.default,
        show_default=True,
        metavar=option.metavar,
        shell_complete=completing(option.completes) if option.completes else None,
        help=option.help,
    )


def _flag_type(option: Option) -> Any:
    origin, parts = get_origin(option.type), get_args(option.type)
    if option.type in (int, float):
        return _number(option.type, option.bounds)
    if option.is_mapping:
        return NamedValue(option.separator)
    if origin is Literal:
        return click.Choice(parts, case_sensitive=False)
    if origin is tuple:
        return parts
    if origin is list:
        return CommaSeparated(_number(*get_args(parts[0])))
    if option.path == "file":
        return click.Path(exists=True, dir_okay=False, path_type=Path)
    if option.path == "folder":
        return click.Path(file_okay=False, path_type=Path)
    return str


def _number(kind: type, bounds: Interval) -> Any:
    if kind is int and bounds is UNBOUNDED:
        return int
    low: Any = bounds.ge if bounds.gt is None else bounds.gt
    high: Any = bounds.le if bounds.lt in (None, inf) else bounds.lt
    in_range = click.IntRange if kind is int else FiniteRange
    return in_range(low, high, min_open=low == bounds.gt, max_open=high == bounds.lt)


def _split(ctx: click.Context, param: click.Parameter, values: Sequence[str]) -> list[str]:
    names = []
    for value in values:
        is_path = os.path.exists(os.path.expanduser(value))
        names += [value] if is_path else [n for n in map(str.strip, value.split(",")) if n]
    if not names and not ctx.resilient_parsing:
        raise click.BadParameter("it names no dataset.")
    return list(dict.fromkeys(names))


def load_all(
    datasets: Sequence[str], mini: bool, noextreme: bool, options: Mapping[str, Any]
) -> list["Benchmark"]:
    """As far as the tasks that `options` choose need them."""
    from evalharness.benchmarks.loading import in_each_language, load_benchmark, wanting
    from evalharness.benchmarks.subset import chosen_subset

    families = {name: in_each_language(name) for name in datasets}
    for name, (_, lacking) in families.items():
        for language, why in lacking.items():
            logger.warning("%s-%s is left out. %s", name, language, why)
    datasets = [*dict.fromkeys(n for name in datasets for n in families[name][0] or [name])]
    with wanting(chosen_subset(options)):
        benchmarks = [load_benchmark(name, mini=mini, noextreme=noextreme) for name in datasets]
    given: dict[str, str] = {}
    for dataset, benchmark in zip(datasets, benchmarks, strict=True):
        if (first := given.setdefault(benchmark.name.lower(), dataset)) != dataset:
            raise InputError(
                f"{first} and {dataset} are both named {benchmark.name}, so their answers would "
                "share a file."
            )
    return benchmarks


_dataset = partial(
    click.option,
    "--dataset",
    required=True,
    metavar="NAME",
    shell_complete=completing("benchmarks"),
)
_variants = flags(*declared(VariantOptions))

dataset_options = adding([_dataset(help=HELP), _variants])
several_datasets = adding(
    [
        _dataset(
            multiple=True, callback=_split, help=f"{HELP} For several, repeat it or use commas."
        ),
        _variants,
    ]
)
subset_options = flags(*declared(SubsetOptions))


judge_options = flags(*declared(JudgeOptions))


model_options = adding([MODEL, flags(*declared(GenerateOptions))])  # they include a subset's


def as_given(options: Mapping[str, Any]) -> dict[str, Any]:
    """Without the flags' defaults, since a temperature of 0 that the user typed is a choice."""
    source = click.get_current_context().get_parameter_source
    return {k: v for k, v in options.items() if source(k) is not ParameterSource.DEFAULT}


@contextmanager
def resumable(keeps_answers: bool = True) -> Iterator[None]:
    """Tells the user who presses Ctrl-C that nothing is lost."""
    try:
        yield
    except KeyboardInterrupt:
        command = "the same command" + ("" if keeps_answers else ", without --no-resume,")
        click.echo(f"\nThe work so far is saved, and {command} resumes it.", err=True)
        raise


def _installed(ctx: click.Context, param: click.Parameter, names: Sequence[str]) -> Sequence[str]:
    for name in names:  # now, and not after hours of generation
        require_extra(name, name)
    return names


report_options = adding(
    [
        click.option(
            "--json", "as_json", is_flag=True, help="Print the summary as one JSON object."
        ),
        click.option(
            "--log-to",
            type=click.Choice(["wandb", "mlflow"], case_sensitive=False),
            multiple=True,
            callback=_installed,
            help="Send the settings, scores and samples to this tracker.",
        ),
    ]
)


def check_source(
    samples: Path | None, options: Mapping[str, Any], also_for_samples: Collection[str] = ()
) -> None:
    """Names the flags that are for the other of `--samples` and `--model`."""
    if bool(samples) == bool(options["model"]):
        raise click.UsageError("Give either --samples or --model.")
    shared = {*declared(SubsetOptions), *declared(PriceOptions), *also_for_samples}
    others = declared(GenerateOptions).keys() - shared if samples else {"extract"}
    if idle := [OPTIONS[name].flag for name in as_given(options) if name in others]:
        other = "--model" if samples else "--samples"
        logger.warning("These are for %s, so they have no effect: %s.", other, ", ".join(idle))


class Grouped(click.Command):
    """Its help leads with the few options that most runs need."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        left = {p.name: row for p in self.get_params(ctx) if (row := p.get_help_record(ctx))}
        for title, names in HELP_GROUPS.items():
            if rows := [left.pop(name) for name in names or [*left] if name in left]:
                with formatter.section(title):
                    formatter.write_dl(rows, col_max=24)
