"""Which of this machine's files a program may read."""

import importlib.util
import os
import site
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path

from evalharness.support import plugins
from evalharness.support.files import cache_folder, data_folder

SYSTEM_PATHS = """
    /lib /lib64 /usr/lib /usr/lib64 /usr/local/lib /usr/local/lib64 /etc/ld.so.cache
    /usr/share/zoneinfo /dev/null /dev/zero /dev/random /dev/urandom
    /nix/store /System/Library /opt/homebrew/Cellar /usr/local/Cellar
"""
LOADERS = ["/lib", "/lib64"]  # the kernel runs ld.so to start any other program


def import_path() -> list[str]:
    """The standard library and the installed packages, but not the user's own folders."""
    standard = sysconfig.get_path("stdlib")
    folders = [standard, os.path.join(standard, "lib-dynload")]
    folders += [path for path in sys.path if os.path.basename(path) == "lib-dynload"]
    installed = {*site.getsitepackages(), site.getusersitepackages()}
    # A cluster's modules may provide NumPy through PYTHONPATH.
    installed |= {str(path.parent) for path in _locations("numpy")}
    folders += [
        path for path in sys.path if os.path.realpath(path) in map(os.path.realpath, installed)
    ]
    return list(dict.fromkeys(os.path.realpath(path) for path in folders if os.path.isdir(path)))


def readable_paths(import_path: list[str], prefix: str) -> list[str]:
    paths = [*import_path, *SYSTEM_PATHS.split(), os.path.join(prefix, "lib")]
    for folder in os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep):
        if os.path.isabs(folder):
            paths += map(str, Path(folder).glob("lib*.so*"))
    return present(paths)


def present(paths: Iterable[str]) -> list[str]:
    return [path for path in dict.fromkeys(paths) if os.access(path, os.R_OK)]


def secret_paths(import_path: list[str]) -> list[str]:
    """Where solutions and expected values are."""
    groups = (plugins.installed(group) for group in (plugins.BENCHMARKS, plugins.DECODERS))
    packages = {point.module.partition(".")[0] for group in groups for point in group.values()}
    paths = [path for name in {"evalharness", *packages} for path in _locations(name)]
    copies = (Path(folder, name) for folder in import_path for name in {"evalharness", *packages})
    paths += filter(Path.exists, copies)  # another environment may have them too
    paths += [Path(v) for k, v in os.environ.items() if k.endswith("_OVERRIDE_PATH") and v]
    paths += [cache_folder(), *filter(None, [data_folder()])]
    return sorted({str(path.resolve()) for path in paths})


def inside(paths: Iterable[str], folders: Iterable[str]) -> list[str]:
    real = [os.path.realpath(folder) for folder in folders]
    return [path for path in paths if any(Path(path).is_relative_to(folder) for folder in real)]


def _locations(module: str) -> list[Path]:
    spec = importlib.util.find_spec(module)
    if spec is None:
        return []
    folders = spec.submodule_search_locations
    return [Path(path) for path in folders or filter(None, [spec.origin, spec.cached])]
