"""`evalharness doctor`."""

from collections.abc import Iterator

import click

from evalharness.cli.benchmarks import benchmark_lines
from evalharness.support.errors import HarnessError, require_posix
from evalharness.support.terminal import printable


@click.command()
def doctor() -> None:
    """Try the sandbox's guards, and show the cores, memory, data and engines found here.

    Exits with status 1 if programs cannot be judged safely.
    """
    require_posix()
    problems: list[str] = []
    for lines in (_machine(), _benchmarks(), _backends(), _languages(), _sandbox(problems)):
        click.echo(printable("\n  ".join(lines)))
    if problems:
        raise HarnessError(" ".join(problems))


def _machine() -> Iterator[str]:
    import platform

    from evalharness.support import capacity
    from evalharness.support.files import cache_folder, data_folder

    yield f"Machine: {platform.platform()}, Python {platform.python_version()}"
    yield f"this job may use {capacity.cores()} cores and {capacity.memory() / 2**30:.1f} GiB"
    yield f"default workers: {capacity.default_workers()}"
    yield f"cache: {cache_folder()}"
    yield f"EVALHARNESS_DATA: {data_folder() or 'not set'}"


def _benchmarks() -> Iterator[str]:
    yield "Benchmarks"
    yield from benchmark_lines()


def _backends() -> Iterator[str]:
    from evalharness.support import plugins

    yield "Back ends"
    for name, point in plugins.installed(plugins.DECODERS).items():
        try:
            point.load().check_installed()
        except Exception as error:
            yield f"{name}: {error}"
        else:
            yield f"{name}: installed"


def _languages() -> Iterator[str]:
    from evalharness.languages.language import find_language
    from evalharness.support import plugins

    yield "Languages"
    for name in plugins.installed(plugins.LANGUAGES):
        try:
            state = "; ".join(find_language(name).versions.values()) or "installed"
        except Exception as error:  # another package's language may raise anything
            state = str(error)
        yield f"{name}: {state}"


def _sandbox(problems: list[str]) -> Iterator[str]:
    from evalharness.core.config import Limits
    from evalharness.judge.startup import open_pool, self_check
    from evalharness.sandbox.host import REMEDIES, examine_host
    from evalharness.sandbox.probes import run_probes

    host = examine_host()
    guards = host.config.guards
    yield f"Sandbox level: {guards.level}"
    for name, value in vars(guards).items():
        if name in host.missing:
            yield f"{name}: off, because {host.missing[name]}"
        elif value:
            yield f"{name}: {'on' if value is True else f'version {value}'}"
    try:
        with open_pool(host.config, Limits(), 1) as pool:
            self_check(pool, Limits())  # which a run takes as known
            yield "self-check: a right program passes, and a wrong one fails"
    except HarnessError as error:
        problems.append(str(error))
        return  # a judge that cannot run a program would seem to block everything
    outcomes = run_probes(host.config)
    for action, reached in outcomes.items():
        yield f"{'NOT BLOCKED' if reached else 'blocked':11} {action}"
    if not guards.confine:
        problems.append(f"This host cannot confine programs. {REMEDIES}")
    elif any(outcomes.values()):
        problems.append("A guard did not hold.")
