"""From a config to its runs. All that can be checked without a model is checked here."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

from evalharness.benchmarks.loading import is_named, load_benchmark
from evalharness.benchmarks.subset import chosen_subset
from evalharness.generation.checkpoints import fingerprint
from evalharness.generation.run import (
    GenerationRun,
    codegen_settings,
)
from evalharness.judge.settings import software_for
from evalharness.leaderboard.config import Config, EntryTable, Match, find_matches, find_samples
from evalharness.leaderboard.runs import Group, Plan, Run
from evalharness.results.entries import Entry, Facts
from evalharness.results.files import samples_digest
from evalharness.results.metrics import Scoring, metric_file
from evalharness.support.digests import code_digest, digest, tree_digest
from evalharness.support.errors import InputError
from evalharness.support.options import (
    OPTIONS,
    Changes,
    GenerateOptions,
    RunOptions,
    SubsetOptions,
    declared,
)
from evalharness.support.validation import checked

PATHS = ("model", *(name for name, option in OPTIONS.items() if option.path))
OURS_TO_SET = [name for name, option in OPTIONS.items() if not option.in_configs]
NEUTRAL = {name for name, option in OPTIONS.items() if option.changes is Changes.NOTHING}
SAMPLING = {"temperature", "n_samples"}
GENERATION = declared(GenerateOptions).keys() - declared(SubsetOptions).keys()


def make_plan(config: Config) -> Plan:
    planner = _Planner(config)
    with planner.noting("defaults"):
        _options(config.defaults)
    for name, table in config.settings.items():
        with planner.noting(f"settings.{name}"):
            _options(table)
    for number, entry in enumerate([] if planner.problems else config.entries, 1):
        with planner.noting(f"entry {number}"):
            planner.add_samples(entry) if entry.samples else planner.add_models(entry)
    if planner.problems:
        raise InputError("\n".join(planner.problems))
    logs = planner.output / "logs"
    groups = [Group(t, logs / f"{_slug(t)}.log", runs) for t, runs in planner.groups.items()]
    return Plan(config.title, planner.output, groups)


class _Planner:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.folder = config.locate(".")
        self.output = config.locate(config.output)
        self.groups: dict[str, list[Run]] = {}
        self.problems: list[str] = []
        self._taken: set[Path] = set()
        self._load = cache(load_benchmark)
        self._fingerprint = cache(fingerprint)
        self._software = cache(self._judging_software)

    @contextmanager
    def noting(self, where: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.problems.append(f"{self.config.file}: {where}: {error}")

    def add_samples(self, table: EntryTable) -> None:
        own = _options(table.model_extra or {})
        chosen = table.model_dump(include={"model", "datasets", "settings"}, exclude_none=True)
        if strays := {*chosen, *(own.keys() & GENERATION)}:
            raise InputError(f"{min(strays)} does not go with samples")
        defaults = {k: v for k, v in _options(self.config.defaults).items() if k not in GENERATION}
        first = Path(next(iter(table.samples.values()))).stem
        for dataset, pattern in table.samples.items():
            for match in find_samples(pattern, self.folder):
                if not (samples := self.config.locate(match.path)).exists():
                    raise InputError(f"there is no file {samples}")
                name = " ".join(filter(None, [table.name, match.part])) or first
                entry = Entry(name=name, **_facts(table))
                self._add(f"samples of {name}", entry, name, dataset, samples, {**defaults, **own})

    def add_models(self, table: EntryTable) -> None:
        datasets = self.config.datasets if table.datasets is None else table.datasets
        if not table.model or not datasets:
            raise InputError("it needs datasets" if table.model else "it needs a model or samples")
        if unknown := {*(table.settings or ())} - self.config.settings.keys():
            raise InputError(f"there is no [settings.{min(unknown)}]")
        settings = [*self.config.settings] if table.settings is None else table.settings
        own = _merged(self.config.defaults, table.model_extra or {})
        adapters = find_matches(own.get("adapter", ""), self.folder)
        models = find_matches(table.model, self.folder)
        for model, adapter, setting in product(models, adapters, settings or [""]):
            if model.part and not self._is_model(model):
                continue
            options = {**own, "model": model.path, "adapter": adapter.path or None}
            options = _merged(options, self.config.settings.get(setting, {}))
            named = partial(_model_entry, table, own.get("adapter"), model, adapter)
            in_full = named(f" ({setting})" if setting else "")
            entry = in_full if len(settings) > 1 else named("")
            title = f"{model.path} on {codegen_settings(self._located(options)).backend}"
            for dataset in datasets:
                self._add(title, entry, in_full.name, dataset, None, options)

    def _judging_software(self, dataset: str, python: str | None, **variant: bool) -> str:
        return software_for(self._load(dataset, **variant), python)

    def _paths(self, given: Mapping[str, Any]) -> dict[str, Path]:
        return {name: self.config.locate(str(given[name])) for name in PATHS if given.get(name)}

    def _located(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {
            **given,
            **{n: str(path) for n, path in self._paths(given).items() if path.exists()},
        }

    def _located_metric(self, metric: str) -> str:
        file = metric_file(metric)
        return f"{self.config.locate(file)}:{metric.rpartition(':')[2]}" if file else metric

    def _is_model(self, match: Match) -> bool:
        path = self.config.locate(match.path)
        return path.is_dir() or path.suffix.lower() == ".gguf"

    def _add(
        self,
        group: str,
        entry: Entry,
        key: str,
        dataset: str,
        samples: Path | None,
        given: Mapping[str, Any],
    ) -> None:
        """`key` names its folder, and stays the same when other settings come and go."""
        is_folder = not is_named(dataset) and self.config.locate(dataset).is_dir()
        if is_folder or dataset.lower().endswith(".toml"):
            dataset = str(self.config.locate(dataset))
        variant = {name: bool(given.get(name)) for name in ("mini", "noextreme")}
        benchmark = self._load(dataset, **variant)
        folder = self.output / "runs" / _slug(key)
        paths = self._paths(given)
        local = {name: path for name, path in paths.items() if path.exists()}
        options = self._located(given)
        metrics = [self._located_metric(metric) for metric in given.get("metric", ())]
        options["metric"] = metrics
        scoring = Scoring.of(benchmark, by=options.get("by"), metric=metrics)
        gpus, servers = 0, []
        if samples:
            chosen_subset(options).of(benchmark)
        else:
            options |= {"root": folder, "name": "samples"}
            job = GenerationRun(benchmark, codegen_settings(options))
            options["backend"] = job.settings.backend  # so that every node runs the same one
            job.decoder_class.check_installed()
            if job.is_served and not options.get("base_url"):  # the environment may name it
                server = job.decoder_class.identify(job.settings.model).get("server")
                servers = [server] if server else []
            if "data_parallel" in job.decoder_class.model_settings:  # it runs on this machine
                gpus = options.get("tp", 1) * options.get("dp", 1)
                for name in paths.keys() - local.keys():
                    if str(given[name]).startswith((".", "/", "~")):  # so not a name on the hub
                        raise InputError(f"{name}: there is no {paths[name]}")
        stamp = digest(
            sorted((k, v) for k, v in given.items() if k not in NEUTRAL),
            replace(benchmark, tasks={}),  # with its hash, prompts, stops, limits and libraries
            [
                (t.language, t.environment, t.answer_format.wording(t))
                for t in benchmark.tasks.values()
            ],
            tree_digest(filter(None, map(metric_file, metrics))),
            code_digest(*(metric.of_task.__module__ for metric in scoring.metrics)),
            self._software(dataset, options.get("python"), **variant),
            samples and samples_digest(samples),
            [self._fingerprint(path) for name, path in local.items() if name != "python"],
            *servers,
            None if samples else OPTIONS["protocol"].value_in(given),
            OPTIONS["extract"].value_in(given) if samples else None,
        )
        gpus = 0 if samples else options.get("gpus", gpus)
        run = Run(entry, folder, dataset, benchmark.name, samples, options, gpus, stamp)
        if run.results in self._taken:
            raise InputError(f"{run} is there twice. Give one of them another name")
        self._taken.add(run.results)
        self.groups.setdefault(group, []).append(run)


def _options(table: Mapping[str, Any]) -> dict[str, Any]:
    if ours := [key for key in OURS_TO_SET if key in table]:
        raise InputError(f"{ours[0]} cannot be set here")
    return dict(checked(RunOptions, table))


def _merged(options: Mapping[str, Any], table: Mapping[str, Any]) -> dict[str, Any]:
    """A table of names and values, such as `engine_arg`, adds to the earlier one."""
    merged = dict(options)
    if table.keys() & SAMPLING:
        merged.pop("greedy", None)
    if table.get("greedy"):
        merged = {key: value for key, value in merged.items() if key not in SAMPLING}
    for key, value in _options(table).items():
        merged[key] = {**merged.get(key, {}), **value} if isinstance(value, Mapping) else value
    return merged


def _facts(table: EntryTable) -> dict[str, Any]:
    return table.model_dump(include=set(Facts.model_fields))


def _model_entry(
    table: EntryTable, adapters: str | None, model: Match, adapter: Match, label: str
) -> Entry:
    def joined(*parts: str | None, between: str = "+") -> str:
        return between.join(filter(None, parts)) + label

    if table.name:
        name = joined(table.name, model.part, adapter.part, between=" ")
        series = joined(table.name, adapter.part and model.part, between=" ")
    else:
        name = joined(model.path, adapter.path)
        series = joined(model.path, adapters) if adapter.part else joined(table.model, adapters)
    step = (adapter if adapter.part else model).step
    return Entry(name=name, series=None if step is None else series, step=step, **_facts(table))


def _slug(name: str) -> str:
    """A folder's name. The digest keeps apart names that differ in case or in odd characters."""
    words = re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII)[-80:].strip(".-")
    return f"{words}-{hashlib.sha256(ascii(name).encode()).hexdigest()[:6]}".lstrip("-")
