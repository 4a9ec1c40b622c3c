"""SWE-bench's own Python, packages and commands for each of its repositories and versions.

They are read from the last release of its package that has them, which is fetched for that alone.
"""

import posixpath
import re
import runpy
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

from evalharness.core.config import Checkout, Recipe
from evalharness.languages.python.environments import package_name, pip_install
from evalharness.support.errors import InputError
from evalharness.support.files import built_once, cache_folder

RELEASE = "swebench==4.1.0"
# Steps that only root in an image can take.
FOR_THE_SYSTEM = re.compile(r"apt-get|locale-gen|/etc/")
NOT_TESTS = re.compile(r"(?:\.(?:json|png|txt|md|jpe?g|pkl|ya?ml|toml)|csv)$")
# The versions in the official images, where those that the pins would give today break tests or
# have no wheel. They are from the lock files at SWE-bench's tag v4.1.0. Each key is a pattern.
LOCKED = {
    "astropy/astropy 3.1": "pytest==7.1.3",  # this one is from a row's own eval_script
    "matplotlib/matplotlib 3.[1-7]": "pytest==8.3.4",
    "mwaskom/seaborn *": "pytest==8.3.3",
    "psf/requests *": "pytest==7.4.4",
    "scikit-learn/scikit-learn 0.*": "cython==0.29.24 joblib==1.1.1 pytest==6.2.4",
    "scikit-learn/scikit-learn 1.3": "cython==3.0.7 numpy==1.26.4 scipy==1.13.0 pandas==2.2.3 "
    "joblib==1.4.2 pytest==7.4.4 threadpoolctl==3.5.0",
    "sphinx-doc/sphinx [3-7].*": "babel==2.16.0 cython==3.0.11 docutils==0.21.2 html5lib==1.1 "
    "imagesize==1.4.1 pygments==2.18.0 pytest==8.3.3 pytest-cov==5.0.0 requests==2.32.3 "
    "snowballstemmer==2.2.0",
}
BEFORE_TESTS = {"astropy/astropy 3.1": "export SETUPTOOLS_USE_DISTUTILS=stdlib"}
# tox's links to an interpreter do not lead into a virtual environment. This is what it would run.
THROUGH_TOX = re.compile(r"tox --current-env -epy\d+ -v --"), "python -X dev -m pytest -rA"


@cache
def _constants() -> Mapping[str, Any]:
    folder = cache_folder() / "environments" / RELEASE.replace("==", "-")

    def fetch() -> str:
        pip_install("--python", sys.executable, "--no-deps", "--target", folder, RELEASE)
        return RELEASE

    built_once(folder, fetch)
    return runpy.run_path(str(folder / "swebench/harness/constants/python.py"))


def _pins(checkout: Checkout) -> Mapping[str, Any]:
    name, version = checkout.repository.name, checkout.version
    if not (pins := _constants()["MAP_REPO_VERSION_TO_SPECS_PY"].get(name, {}).get(version)):
        raise InputError(
            f"SWE-bench has no pins for {name} {version}, so its card must give repository.test"
        )
    return dict(pins)


def official_recipe(checkout: Checkout) -> Recipe:
    pins, conda_file = _pins(checkout), ""
    packages = shlex.split(pins.get("packages", ""))
    if packages == ["requirements.txt"]:
        packages = [*_requirements(checkout, _own_file(checkout, "MAP_REPO_TO_REQS_PATHS"))]
    elif packages == ["environment.yml"]:
        text = _text(checkout, _own_file(checkout, "MAP_REPO_TO_ENV_YML_PATHS"))
        packages, conda_file = [], re.sub(r"(?m)^name:.*", "", text)
    steps = [step for step in pins.get("pre_install", ()) if not FOR_THE_SYSTEM.search(step)]
    install = "\n".join([*steps, pins["install"]])
    install = install.replace("/testbed", "$PWD").replace('"/tmp/', '"$PWD/../')  # its own
    locked = " ".join(_entries(LOCKED, checkout)).split()
    first, last = (
        tuple(line for line in lines if package_name(line) not in map(package_name, locked))
        for lines in (packages, pins.get("pip_packages", ()))
    )
    lists = (*first, *locked) if first else (), (*last, *locked)
    return Recipe(pins["python"], lists, install, conda_file=conda_file)


def adapted(checkout: Checkout, command: str) -> str:
    """An official test command, as it must be without its image."""
    return "\n".join([*_entries(BEFORE_TESTS, checkout), re.sub(*THROUGH_TOX, command)])


def _entries(table: Mapping[str, str], checkout: Checkout) -> list[str]:
    name = f"{checkout.repository.name} {checkout.version}"
    return [entry for pattern, entry in table.items() if fnmatchcase(name, pattern)]


def official_command(checkout: Checkout, test_files: Sequence[str]) -> str:
    """For a row that does not have its own."""
    command = _pins(checkout)["test_cmd"]
    tests = [path for path in test_files if not NOT_TESTS.search(path)]
    if "runtests.py" in command:  # which takes the names of modules
        tests = [p.removesuffix(".py").removeprefix("tests/").replace("/", ".") for p in tests]
    return adapted(checkout, f"{command} {shlex.join(tests)}".strip())


def _own_file(checkout: Checkout, table: str) -> str:
    paths = _constants()[table][checkout.repository.name]
    return next((path for path in paths if _text(checkout, path)), paths[0])  # type: ignore[no-any-return]


def _text(checkout: Checkout, path: str) -> str:
    text = checkout.repository.file(checkout.setup_commit or checkout.commit, path) or ""
    return text.replace("types-pkg_resources", "types-setuptools")  # it was withdrawn


def _requirements(checkout: Checkout, path: str) -> Iterator[str]:
    for line in _text(checkout, path).splitlines():
        line = re.sub(r"(^|\s)#.*", "", line).strip()
        if line.startswith("-r"):
            included = posixpath.join(posixpath.dirname(path), line[2:].strip())
            yield from _requirements(checkout, posixpath.normpath(included))
        elif line and not line.startswith(("-", ".")):
            yield line
