"""A root folder for jobs, where the kernel gives no private view of the machine.

Nothing can be mounted there, so it holds hard links to the readable files, or else copies. It is
kept between runs. Each readable folder belongs to a group of its own, and a job is given only the
groups of the folders that its policy names.
"""

import logging
import os
import shutil
import stat
import zlib
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path

from evalharness.sandbox.confined.confinement import NOBODY
from evalharness.support.digests import digest

logger = logging.getLogger(__name__)

HOME = Path("/var/cache/evalharness-root")  # where only root can write
ROOT, STAMPS = HOME / "root", HOME / "stamps"
FIRST_GROUP, GROUPS = 20_000, 40_000  # containers often have only 65,536 ids
STAMPED_ENTRIES = 3000


def mirror(readable: Sequence[str], hidden: Collection[str]) -> list[int]:
    """Brings those paths up to date in ROOT, and gives the groups that may read them."""
    from filelock import FileLock  # late, since it is slow to import

    real = {Path(path).resolve() for path in readable}
    tops = sorted(path for path in real if real.isdisjoint(path.parents))
    HOME.mkdir(0o700, parents=True, exist_ok=True)
    STAMPS.mkdir(exist_ok=True)
    with FileLock(HOME / "lock"):
        _make_folders(ROOT / "proc/self")
        (ROOT / "proc/self/maps").touch(0o644)  # scikit-learn looks there for thread pools
        _make_folders(ROOT / "jobs")
        (ROOT / "jobs").chmod(0o711)
        for path in tops:
            _update(path, {secret for secret in map(Path, hidden) if path in secret.parents})
        for name in sorted(readable):
            link = _inside(Path(name))
            # Through a link in there, we would write to the machine's own folders.
            if (folder := link.parent.resolve()).is_relative_to(ROOT) and not os.path.lexists(link):
                _make_folders(folder)
                link.symlink_to(os.path.relpath(_inside(Path(name).resolve()), folder))
    return sorted({_group(folder) for path in tops for folder in (path, *path.parents)})


def refresh(folders: Sequence[str]) -> None:
    """For the cache's folders, in which things are built while a run goes on."""
    entries = (entry for folder in folders if os.path.isdir(folder) for entry in os.scandir(folder))
    states = []
    for entry in entries:
        with suppress(FileNotFoundError):
            states.append((entry.path, entry.stat().st_mtime_ns))
    _mirror_once(tuple(folders), digest(states))


@lru_cache
def _mirror_once(folders: tuple[str, ...], state: str) -> None:
    mirror(folders, ())


def _update(path: Path, hidden: set[Path]) -> None:
    stamp, target = STAMPS / digest(str(path)), _inside(path)
    state = digest(sorted(hidden), [*islice(_states(path), STAMPED_ENTRIES)])
    if os.path.lexists(target) and stamp.exists() and stamp.read_text() == state:
        return
    if path.name.endswith("-packages"):  # the largest by far
        logger.info("Linking or copying %s into the sandbox's root, which may take minutes.", path)
    _make_folders(target.parent)
    _copy(str(path), str(target), {*map(str, hidden)})
    if path.is_dir() and not any((STAMPS / digest(str(p))).exists() for p in path.parents):
        os.chown(target, 0, _group(path))
        target.chmod(0o750)
    stamp.write_text(state)


def _states(path: Path) -> Iterator[object]:
    """From the top down, since an installer changes the upper folders. A device has no state."""
    waiting = deque([path] if path.is_dir() or path.is_file() else [])
    while waiting:
        with suppress(FileNotFoundError):
            status = (entry := waiting.popleft()).lstat()
            yield str(entry), status.st_mtime_ns, status.st_size
            if stat.S_ISDIR(status.st_mode):
                waiting += sorted(e for e in entry.iterdir() if e.name != "__pycache__")


def _copy(source: str, target: str, hidden: Collection[str]) -> None:
    status = os.lstat(source)
    if stat.S_ISDIR(status.st_mode):
        if os.path.islink(target) or not os.path.isdir(target):
            _remove(target)
            os.mkdir(target)
        os.chmod(target, 0o755)
        names = {name for name in os.listdir(source) if f"{source}/{name}" not in hidden}
        for name in {*os.listdir(target)} - names:
            _remove(f"{target}/{name}")
        for name in names:
            with suppress(FileNotFoundError):  # it was removed while we looked
                _copy(f"{source}/{name}", f"{target}/{name}", hidden)
        return
    with suppress(FileNotFoundError):
        if os.path.samestat(status, os.lstat(target)):
            return
        _remove(target)
    if stat.S_ISLNK(status.st_mode):
        os.symlink(os.readlink(source), target)
    elif stat.S_ISCHR(status.st_mode) and os.path.dirname(source) == "/dev":
        os.mknod(target, status.st_mode, status.st_rdev)
        os.chmod(target, 0o666)
    elif stat.S_ISREG(status.st_mode):
        # A link shares the file's mode, which must let the job read it and not change it.
        if status.st_mode & 0o006 == 0o004 and status.st_uid != NOBODY != status.st_gid:
            with suppress(OSError):  # on another file system
                return os.link(source, target)
        shutil.copy2(source, target)
        os.chmod(target, 0o755 if status.st_mode & 0o100 else 0o644)


def _remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)


def _make_folders(folder: Path) -> None:
    for each in (*reversed(folder.parents), folder):
        if not each.exists():
            each.mkdir()
            each.chmod(0o755)  # whatever the umask


def _inside(path: Path) -> Path:
    return ROOT / path.relative_to("/")


def _group(path: Path) -> int:
    return FIRST_GROUP + zlib.crc32(os.fsencode(path)) % GROUPS
