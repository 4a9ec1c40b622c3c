"""Where the cache is, and how a file or a folder is made without ever being seen half written."""

import marshal
import os
import secrets
import shutil
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar, cast

from platformdirs import user_cache_path

from evalharness.support.digests import digest
from evalharness.support.errors import InputError

READY = "ready"
MOST_REMEMBERED = 16
T = TypeVar("T")

_failures: dict[Path, InputError] = {}


def cache_folder() -> Path:
    chosen = os.environ.get("EVALHARNESS_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("evalharness")


def data_folder() -> Path | None:
    chosen = os.environ.get("EVALHARNESS_DATA")
    return Path(chosen).expanduser().absolute() if chosen else None


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[BinaryIO]:
    """Write beside `path`, then rename, which is atomic on NFS too.

    A `durable` file also survives a power cut; files that carry a checksum need not wait for that.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".evalharness-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def built_once(folder: Path, build: Callable[[], str]) -> str:
    """Gives the text that `build` returned when it filled the folder, in this run or another.

    What it holds may not be movable, so it is built in place, and a file marks it as whole.
    """
    if not (folder / READY).exists():
        from filelock import FileLock  # late, since workers that judge Python never need it

        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if folder in _failures:  # many tasks may need it
                raise _failures[folder]
            if not (folder / READY).exists():
                shutil.rmtree(folder, ignore_errors=True)
                try:
                    text = build()
                except InputError as error:
                    _failures[folder] = error
                    shutil.rmtree(folder, ignore_errors=True)
                    raise
                with replacing(folder / READY) as file:
                    file.write(text.encode())
    return (folder / READY).read_text()


def remembered(name: str, key: object, work: Callable[[], T]) -> T:
    """What `work` gave for that key before, or else gives now. It must be plain data.

    Only the last few keys of a name are kept. Without a cache, the work is simply done again.
    """
    path = cache_folder() / "remembered" / f"{name}-{digest(key, sys.version)}"
    with suppress(EOFError, OSError, TypeError, ValueError):
        checksum, data = (content := path.read_bytes())[:4], memoryview(content)[4:]
        if checksum == zlib.crc32(data).to_bytes(4, "big"):
            return cast("T", marshal.loads(data))
    value = work()
    with suppress(OSError):
        for old in sorted(path.parent.glob(f"{name}-*"), key=os.path.getmtime)[:-MOST_REMEMBERED]:
            old.unlink()
        with replacing(path, durable=False) as file:
            packed = marshal.dumps(cast("Any", value))
            file.write(zlib.crc32(packed).to_bytes(4, "big") + packed)
    return value


def file_state(path: Path) -> tuple[object, ...]:
    """It changes whenever the file does."""
    status = path.stat()
    return str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def forget(name: str) -> None:
    """All that is remembered under that name."""
    for path in (cache_folder() / "remembered").glob(f"{name}-*"):
        with suppress(OSError):
            path.unlink()
