"""`evalharness doctor`."""

from collections.abc import Iterator, Sequence

import click

from evalharness.cli.benchmarks import benchmark_lines
from evalharness.support.errors import HarnessError, require_posix
from evalharness.support.terminal import printable


@click.command()
@click.option("--all", "in_full", is_flag=True, help="Also list what is in order, and each remedy.")
def doctor(in_full: bool) -> None:
    """Try the sandbox's guards, and show the cores, memory, data and engines found here.

    Exits with status 1 if programs cannot be judged safely.
    """
    require_posix()
    problems: list[str] = []
    click.echo(printable("\n  ".join(_machine())))
    parts = {"Back ends": _backends(), "Languages": _languages()}
    for title, states in parts.items():
        click.echo(printable("\n  ".join(_listed(title, [*states], in_full))))
    if in_full:
        click.echo(printable("\n  ".join(["Benchmarks", *benchmark_lines()])))
    click.echo(printable("\n  ".join(_sandbox(problems, in_full))))
    if not in_full:
        click.echo("With --all, it also lists the benchmarks, the versions and what to install.")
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


State = tuple[str, bool, str]
"""A name, whether it can be used, and its version or the remedy."""


def _listed(title: str, states: Sequence[State], in_full: bool) -> Iterator[str]:
    if in_full:
        yield from (title, *(f"{name}: {detail}" for name, _, detail in states))
        return
    yield f"{title}: {', '.join(name for name, is_here, _ in states if is_here)}"
    if missing := [name for name, is_here, _ in states if not is_here]:
        yield f"not installed: {', '.join(missing)}"


def _backends() -> Iterator[State]:
    from evalharness.support import plugins

    for name, point in plugins.installed(plugins.DECODERS).items():
        try:
            point.load().check_installed()
        except Exception as error:
            yield name, False, str(error)
        else:
            yield name, True, "installed"


def _languages() -> Iterator[State]:
    from evalharness.languages.language import find_language
    from evalharness.support import plugins

    for name in plugins.installed(plugins.LANGUAGES):
        try:
            yield name, True, "; ".join(find_language(name).versions.values()) or "installed"
        except Exception as error:  # another package's language may raise anything
            yield name, False, str(error)


def _sandbox(problems: list[str], in_full: bool) -> Iterator[str]:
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
        elif value and in_full:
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
        if reached or in_full:
            yield f"{'NOT BLOCKED' if reached else 'blocked':11} {action}"
    yield f"{[*outcomes.values()].count(False)} of {len(outcomes)} attempts to get out were blocked"
    if not guards.confine:
        problems.append(f"This host cannot confine programs. {REMEDIES}")
    elif any(outcomes.values()):
        problems.append("A guard did not hold.")
