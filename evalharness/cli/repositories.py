"""`evalharness mine` and `evalharness prepare`: the commands for repository tasks."""

import sys
from pathlib import Path
from typing import Any

import click

from evalharness.cli.options import POSITIVE, dataset_options, flags, subset_options
from evalharness.support.errors import HarnessError, InputError, require_posix
from evalharness.support.options import filled
from evalharness.support.terminal import printable


@click.command()
@click.argument("repository", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The new benchmark's card. Its rows go beside it. Default: REPOSITORY-commits.toml",
)
@click.option(
    "--count", type=POSITIVE, default=20, show_default=True, help="Stop at so many tasks."
)
@click.option(
    "--revisions",
    default="HEAD",
    show_default=True,
    help="The commits to look at, such as v2.0..main.",
)
@click.option(
    "--test",
    default="",
    help=(
        "The test command, in which {tests} is the files of tests that a commit changes. "
        "Default: pytest on the whole suite, or on those files if it takes over a minute."
    ),
)
@click.option(
    "--install",
    help=(
        "The command that installs the project. Default: pip, with its extra for tests, "
        "if it has a pyproject.toml or a setup.py."
    ),
)
@click.option(
    "--package", multiple=True, help="A requirement of its tests, beside pytest. Repeatable."
)
@click.option(
    "--python-version",
    default="{}.{}".format(*sys.version_info),
    help="Such as 3.9. Default: evalharness's own.",
)
@flags("parallel", "min_time_limit", "max_memory_bytes", "unsafe_no_sandbox")
def mine(repository: Path, output: Path | None, revisions: str, **options: Any) -> None:
    """Make tasks of a REPOSITORY's commits that change code and tests, and print their card."""
    from evalharness.api import mine as mining
    from evalharness.benchmarks.card import RepositoryTable
    from evalharness.judge.settings import JudgeSettings
    from evalharness.support.git import git

    clone = repository.resolve()
    card = output or Path(f"{clone.name.removesuffix('.git')}-commits.toml")
    if card.suffix != ".toml" or not card.parent.is_dir():
        raise InputError("--output must be a .toml file, in a folder that exists.")
    if (install := options["install"]) is None:
        is_package = git(clone, "ls-tree", "--full-tree", "HEAD", "pyproject.toml", "setup.py")
        install = "python -m pip install -e .[test,tests,testing]" if is_package else ""
    uses_pytest = "pytest" in options["test"] or not options["test"]
    packages = [*options["package"], *(["pytest"] if uses_pytest else [])]
    table = RepositoryTable(
        test=options["test"], python=options["python_version"], packages=packages, install=install
    )
    found = mining.mine(
        clone, revisions, table, card, options["count"], filled(JudgeSettings, options)
    )
    click.echo(f"{found} tasks.", err=True)
    click.echo(printable(str(card)))


@click.command()
@dataset_options
@subset_options
@flags("parallel")
def prepare(dataset: str, mini: bool, noextreme: bool, **options: Any) -> None:
    """Build the environments, checkouts and packages that a benchmark's tasks need.

    Judging then needs no network.

    The dataset may be given without its flag: evalharness prepare swe-bench-lite
    """
    require_posix()
    from evalharness.benchmarks.loading import load_benchmark
    from evalharness.benchmarks.subset import chosen_subset
    from evalharness.generation.aider_chat import package_folder
    from evalharness.judge.settings import provide
    from evalharness.languages.python.environments import shared_environment
    from evalharness.suites.checkouts import disk_bytes, install_all
    from evalharness.support.capacity import default_workers
    from evalharness.support.files import cache_folder

    benchmark = load_benchmark(dataset, mini=mini, noextreme=noextreme)
    tasks = [benchmark.tasks[task_id] for task_id in chosen_subset(options).of(benchmark)]
    if benchmark.python:
        shared_environment(benchmark.python, benchmark.name)
    if benchmark.protocol.edit_formats:
        package_folder()
    provide(tasks)
    if not (checkouts := {t.task_id: each for t in tasks if (each := t.environment.checkout)}):
        click.echo(printable(f"{benchmark.name} is ready."))
        return
    built, failures = install_all(checkouts, options["parallel"] or default_workers())
    for task_id, cause in failures.items():
        click.echo(printable(f"{task_id}: {cause}"))
    size = f"{disk_bytes(built) / 1e9:.2f} GB"
    click.echo(
        printable(
            f"{len(built)} of {len(checkouts)} tasks are ready. They take {size} "
            f"in {cache_folder()}."
        )
    )
    if failures:
        raise HarnessError(f"{len(failures)} tasks could not be prepared.")
