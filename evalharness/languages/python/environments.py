"""Python environments that are built once and then only read. None of our code runs in them."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from uv import find_uv_bin

from evalharness.core.config import Recipe
from evalharness.support.children import run_tool
from evalharness.support.digests import digest
from evalharness.support.errors import InputError
from evalharness.support.files import built_once, cache_folder
from evalharness.support.terminal import printable

# The last that install an old project in place, as its setup.py expects.
BUILD_TOOLS = ("pip<25", "setuptools<76", "wheel")


def pip_install(*arguments: str | Path) -> None:
    run_tool("installing its packages", find_uv_bin(), "pip", "install", "--quiet", *arguments)


def environment_folder(recipe: Recipe) -> Path:
    return (
        cache_folder() / "environments" / digest(recipe.python, recipe.packages, recipe.conda_file)
    )


def shared_environment(recipe: Recipe, title: str) -> Path:
    """With the recipe's packages, but not its project."""
    folder = environment_folder(recipe)

    def build() -> str:
        print(printable(f"Building the environment for {title}."), file=sys.stderr)  # in a worker
        if recipe.conda_file:
            _conda_environment(folder, recipe.python, recipe.conda_file)
        else:
            run_tool(
                "making its environment",
                find_python(recipe.python),
                "-m",
                "venv",
                "--without-pip",
                folder,
            )
        python = folder / "bin/python"
        _install_into(python, BUILD_TOOLS)
        for requirements in filter(None, recipe.packages):
            pip_install_those_that_build(python, requirements)
        run_tool(
            "compiling it",
            "sh",
            "-c",
            '"$0" -m compileall -qq "$1" || true',
            python,
            site_packages(folder),
        )
        return title

    built_once(folder, build)
    return folder


def pip_install_those_that_build(python: Path, requirements: Sequence[str]) -> None:
    """A project's list may have a driver that needs a system's headers, which few tests use."""
    try:
        _install_into(python, requirements)
    except InputError:
        kept, failures = list[str](), []
        for requirement in requirements:
            try:
                pip_install("--python", python, "--", *kept, requirement)  # whose pins must hold
                kept.append(requirement)
            except InputError as error:
                if not _is_published(python, requirement):  # or the network is down for now
                    raise
                failures.append(f"{requirement} is left out, since {error}"[:300])
        print(printable("\n".join(failures)), file=sys.stderr)


def _install_into(python: Path, requirements: Sequence[str]) -> None:
    """uv is quick, but only pip serves Python 3.5, and builds the oldest packages."""
    try:
        pip_install("--python", python, "--", *requirements)
    except InputError:
        if not python.with_name("pip").exists():
            run_tool("installing pip", python, "-m", "ensurepip", "--default-pip")
        run_tool("installing its packages", python, "-m", "pip", "install", "--", *requirements)


def package_name(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0].lower()


def _is_published(python: Path, requirement: str) -> bool:
    command = [str(python), "-m", "pip", "index", "versions", package_name(requirement)]
    return not subprocess.run(command, capture_output=True).returncode


def site_packages(environment: Path) -> Path:
    return max(environment.glob("lib/python*/site-packages"), key=lambda path: len(str(path)))


def find_python(version: str) -> Path:
    """One that is installed, or else one that conda or uv fetches into the cache."""
    if os.sep in version:
        return Path(version)
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser() / "versions"
    on_path = shutil.which(f"python{'.'.join(version.split('.')[:2])}")
    for python in filter(
        None, [sys.executable, on_path, *map(str, pyenv.glob(f"{version}*/bin/python"))]
    ):
        with suppress(InputError):  # pyenv's shims fail for a version that is not the chosen one
            said = run_tool(
                "asking", python, "-c", "import sys; print(sys.version, sys.executable)"
            )
            if f"{said.split()[0]}.".startswith(f"{version}."):
                return Path(said.rpartition("] ")[2]).resolve()
    folder = cache_folder() / "environments" / f"python-{digest(version)}"

    def fetch() -> str:
        if _conda():
            _conda_environment(folder, version)
            return str(folder / "bin/python")
        what = f"Python {version} is not installed, and fetching it with uv"
        run_tool(
            what, find_uv_bin(), "python", "install", "--no-bin", "--install-dir", folder, version
        )
        return str(next(folder.glob("*/bin/python")))

    return Path(built_once(folder, fetch))


def _conda() -> str | None:
    return next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)


def _conda_environment(folder: Path, version: str, conda_file: str = "") -> None:
    if not (conda := _conda()):
        raise InputError("its environment needs micromamba or conda, and neither is installed")
    options = "--yes", "--prefix", folder  # with --quiet, micromamba would not say why it fails
    what = f"making an environment with Python {version} by {Path(conda).name}"
    run_tool(
        what,
        conda,
        "create",
        *options,
        "--override-channels",
        "-c",
        "conda-forge",
        f"python={version}",
    )
    if conda_file:
        (folder / "conda-meta/pinned").write_text(f"python {version}.*\n")
        (file := folder / "environment.yml").write_text(conda_file)
        run_tool(
            what,
            conda,
            "env",
            "update",
            *options[1:],
            "--file",
            file,
            settings={"CONDA_ALWAYS_YES": "1", "MAMBA_ALWAYS_YES": "true"},
        )
