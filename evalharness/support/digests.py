"""Short names for things, by their content."""

import hashlib
import os
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def tree_digest(paths: Iterable[str | Path]) -> str:
    """It changes whenever a file in those folders, or one of those files, does."""
    checksum, pending, seen = hashlib.sha256(), sorted(map(str, paths)), set()
    while pending:
        path = pending.pop()
        with suppress(OSError):
            status = os.stat(path)
            if not stat.S_ISDIR(status.st_mode):
                checksum.update(os.fsencode(f"{path} {status.st_size} {status.st_mtime_ns}\n"))
            elif (folder := (status.st_dev, status.st_ino)) not in seen:  # links may form a loop
                seen.add(folder)
                pending += (f"{path}/{n}" for n in sorted(os.listdir(path)) if n != "__pycache__")
    return checksum.hexdigest()[:32]


def code_digest(*modules: str) -> str:
    """Of the source of the packages that those imported modules belong to."""
    return _packages_digest(*sorted({module.partition(".")[0] for module in modules}))


@cache
def _packages_digest(*names: str) -> str:
    checksum = hashlib.sha256()
    for package in filter(None, map(sys.modules.get, names)):
        folders = map(Path, getattr(package, "__path__", ()))
        files = [file for folder in folders for file in folder.rglob("*.py")]
        for file in sorted(files) or filter(None, [getattr(package, "__file__", None)]):
            with suppress(OSError):
                checksum.update(Path(file).read_bytes())
    return checksum.hexdigest()[:32]


def content_digest(root: Path, files: Iterable[Path]) -> str:
    """Of their bytes, and of their paths from `root`, which may itself be the one file."""
    checksum = hashlib.sha256()
    for path in files:
        checksum.update(b"" if path == root else os.fsencode(path.relative_to(root)))
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                checksum.update(block)
    return checksum.hexdigest()
