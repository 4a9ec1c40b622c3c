"""From a dataset's name, or its card, to its benchmark."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from evalharness.benchmarks.subset import Subset
from evalharness.core.benchmark import Benchmark
from evalharness.languages.language import find_language
from evalharness.languages.toolchain import MissingToolchain
from evalharness.support import plugins
from evalharness.support.errors import InputError
from evalharness.support.quiet import no_warnings

MOST_EXTENSIONS = 10
LANG = "LANG"

_wanted: ContextVar[Subset | None] = ContextVar("wanted", default=None)


@contextmanager
def wanting(subset: Subset | None) -> Iterator[None]:
    """Lets a large benchmark that is loaded meanwhile leave out the files that are not needed."""
    token = _wanted.set(subset)
    try:
        yield
    finally:
        _wanted.reset(token)


def wanted_subset() -> Subset:
    return _wanted.get() or Subset()


def load_benchmark(
    dataset: str | Path, *, mini: bool = False, noextreme: bool = False
) -> Benchmark:
    """By its name, or by the path of its card or of its folder of tasks."""
    if not isinstance(dataset, str | os.PathLike):
        raise InputError(f"dataset must be a name or a path, not {type(dataset).__name__}.")
    if not all(flag in (True, False, None) for flag in (mini, noextreme)):
        raise InputError("mini and noextreme must be True or False.")
    if mini and noextreme:
        raise InputError("Give --mini or --noextreme, not both.")
    return _load(str(dataset), "mini" if mini else "noextreme" if noextreme else None)


def _load(name: str, variant: str | None = None, depth: int = 0) -> Benchmark:
    """An entry point is a function of the variant ("mini", "noextreme" or None)."""
    if is_folder(name):
        from evalharness.benchmarks.folders import load_folder  # late, since it is slow to import

        refuse_variant(name, variant)
        return load_folder(Path(name).expanduser())
    if not name.lower().endswith(".toml"):
        if not is_named(name) and os.path.isfile(name):
            raise InputError(f"{name} is a file of rows. Give a card (.toml) that describes it.")
        if name.lower() in ("humaneval+", "mbpp+"):
            raise InputError(f"Give {name[:-1]}, which is scored with and without the extra tests.")
        return replace(_named(name, variant), variant=variant)
    # Late, since reading a card takes libraries that the other benchmarks do without.
    from evalharness.benchmarks.card import read_card
    from evalharness.benchmarks.card_tasks import build_benchmark, extend_benchmark

    refuse_variant(name, variant)
    card = read_card(Path(name).expanduser())
    if not card.extends:
        with no_warnings():  # test code is parsed
            return build_benchmark(card)
    if depth == MOST_EXTENSIONS:
        raise InputError(f"{name}: extends: the cards extend each other in a circle.")
    is_path = card.extends.lower().endswith(".toml") or "/" in card.extends
    parent = os.path.abspath(card.file.parent / card.extends) if is_path else card.extends
    with wanting(None):  # the card's filters come before the subset
        return extend_benchmark(card, _load(parent, depth=depth + 1))


def is_folder(name: str) -> bool:
    """A benchmark's name wins over a folder of that name, which is often where its results go."""
    return not is_named(name) and os.path.isdir(os.path.expanduser(name))


def is_named(name: str) -> bool:
    return entry_name(name).lower() in map(str.lower, plugins.installed(plugins.BENCHMARKS))


def entry_name(name: str) -> str:
    """An entry point whose name ends in LANG stands for one benchmark in each language."""
    family = f"{name.lower().rpartition('-')[0]}-{LANG}"
    points = plugins.installed(plugins.BENCHMARKS)
    return family if family in points and name.lower() not in points else name


def in_each_language(name: str) -> tuple[list[str], dict[str, str]]:
    """For a family's name: its benchmarks that have a toolchain here, and what the rest lack."""
    points, family = plugins.installed(plugins.BENCHMARKS), name.lower()
    point = None if family in points else points.get(f"{family}-{LANG}")
    usable, lacking = [], {}
    for language in getattr(import_module(point.module), "LANGUAGES", ()) if point else ():
        try:
            if find_language(language).versions:
                usable.append(f"{family}-{language}")
        except MissingToolchain as error:
            lacking[language] = str(error)
        except InputError:
            lacking[language] = "No installed package adds this language."
    if lacking and not usable:
        raise InputError(f"No language of {family} can be run. {next(iter(lacking.values()))}")
    return usable, lacking


def _named(name: str, variant: str | None) -> Benchmark:
    point = plugins.find(plugins.BENCHMARKS, entry_name(name), "dataset")
    language = [name.lower().rpartition("-")[2]] if point.name.endswith(f"-{LANG}") else []
    if language == [LANG.lower()]:
        raise InputError(f"In place of {LANG} goes a language, such as cpp or js.")
    benchmark: Benchmark = point.load()(variant, *language)
    return benchmark


def refuse_variant(name: str, variant: str | None) -> None:
    if variant:
        raise InputError(f"The dataset {name} has no {variant} version.")
