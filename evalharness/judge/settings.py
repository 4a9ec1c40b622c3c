"""From the user's options to a judge for a benchmark."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace

from evalharness.core.benchmark import Benchmark
from evalharness.core.config import JudgeConfig, Limits
from evalharness.core.task import Task
from evalharness.judge.cache import Cache, libraries_digest
from evalharness.judge.cluster import cluster_pool, connected
from evalharness.judge.judge import Judge, allowed_modules
from evalharness.judge.startup import check_languages, fit_to_memory, open_pool, sandbox_here
from evalharness.languages.language import find_language
from evalharness.languages.python.environments import environment_folder
from evalharness.languages.toolchain import MissingToolchain
from evalharness.sandbox.interpreter import Interpreter
from evalharness.support.digests import code_digest, digest
from evalharness.support.errors import require_posix
from evalharness.support.files import READY

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class JudgeSettings:
    """`JudgeOptions`, as `filled` parses them. A limit of None is the benchmark's, or the usual."""

    parallel: int | None = None
    python: str | None = None
    ray: str | None = None
    base_only: bool = False
    test_details: bool = False
    no_cache: bool = False
    min_time_limit: float | None = None
    min_suite_time_limit: float | None = None
    gt_time_limit_factor: float = Limits.reference_factor
    max_memory_bytes: int | None = None
    unsafe_no_sandbox: bool = False

    def limits(self, benchmark: Benchmark) -> Limits:
        return Limits(
            self.min_time_limit or benchmark.test_seconds or Limits.min_test_seconds,
            self.min_suite_time_limit or benchmark.suite_seconds or Limits.min_suite_seconds,
            self.gt_time_limit_factor,
            self.max_memory_bytes or benchmark.memory_bytes or Limits.memory_bytes,
        )


@contextmanager
def open_judge(
    benchmark: Benchmark, settings: JudgeSettings, task_ids: Iterable[str] | None = None
) -> Iterator[Judge]:
    """One that has passed its self-check, and has the tools for those tasks, or else for all."""
    require_posix()
    limits = fit_to_memory(settings.limits(benchmark))
    chosen = benchmark.tasks.keys() if task_ids is None else benchmark.tasks.keys() & task_ids
    tasks = [task for task_id, task in benchmark.tasks.items() if task_id in chosen]
    settings = replace(settings, python=settings.python or _official_python(benchmark))
    if benchmark.python and not settings.python:
        logger.warning(
            "Many of these tasks need libraries of their own. `evalharness prepare %s` installs "
            "them, at the official versions.",
            benchmark.name,
        )
    config = sandbox_here(settings.unsafe_no_sandbox, settings.python)
    with ExitStack() as stack:
        workers = 1 if settings.ray else settings.parallel
        pool = stack.enter_context(open_pool(config, limits, workers))
        if settings.ray:
            ray = stack.enter_context(connected(settings.ray))
            pool = cluster_pool(ray, pool.config, limits, settings.python, settings.parallel)
            stack.callback(pool.close)
        check_languages(pool, {task.language for task in tasks}, limits)
        provide(tasks)
        suites = benchmark.suites[:1] if settings.base_only else None
        rules = JudgeConfig(limits, suites, settings.test_details, bool(settings.python))
        yield Judge(pool, rules, Cache(pool.config), not settings.no_cache)


def provide(tasks: Iterable[Task]) -> None:
    problems = {
        t.task_id: why for t in tasks for name in t.suites if (why := t.suite(name).provide())
    }
    if problems:
        logger.warning(
            (
                "%d tasks get this machine's packages, since their own could not be "
                "fetched. For %s, %s."
            ),
            len(problems),
            *next(iter(problems.items())),
        )


def software_for(benchmark: Benchmark, python: str | None) -> str:
    """A digest of the code, the toolchains and the libraries that its verdicts depend on."""
    python = python or _official_python(benchmark)
    interpreter = Interpreter.named(python) if python else Interpreter.own()
    tasks = benchmark.tasks.values()
    modules = {type(suite).__module__ for task in tasks for suite in task.suites.values()}
    parts: list[object] = [interpreter.version, code_digest(__name__, *modules)]
    for name, allowed in {
        (task.language, None if python else allowed_modules(task.environment, interpreter)): None
        for task in tasks
    }:
        language = find_language(name)
        with suppress(MissingToolchain):  # its run will say so, unless it is on another machine
            parts += [code_digest(type(language).__module__), language.versions]
            parts.append(libraries_digest(language, interpreter, allowed))
    return digest(*parts)


def _official_python(benchmark: Benchmark) -> str | None:
    if not benchmark.python:
        return None
    folder = environment_folder(benchmark.python)
    return str(folder) if (folder / READY).exists() else None
