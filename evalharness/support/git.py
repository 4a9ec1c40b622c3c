"""Reading a repository's history. A user's clone is never written to."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from evalharness.support.errors import InputError
from evalharness.support.files import cache_folder

# A user's own settings could change what a checkout or a diff holds.
SETTINGS = {
    "safe.directory": "*",
    "core.autocrlf": "false",
    "core.quotepath": "false",
    "core.hooksPath": os.devnull,
    "commit.gpgsign": "false",
    "tag.gpgsign": "false",
    "gc.auto": "0",
    "user.name": "evalharness",
    "user.email": "evalharness@localhost",
}


def git(folder: Path, *arguments: str | Path) -> str:
    """Bytes that are not UTF-8 come back as surrogates."""
    options = [word for name, value in SETTINGS.items() for word in ("-c", f"{name}={value}")]
    # Inside a git hook, these would name the user's own repository.
    ignored = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    environment = {name: value for name, value in os.environ.items() if name not in ignored}
    try:
        done = subprocess.run(
            ["git", "-C", folder, *options, *arguments],
            env={**environment, "GIT_TERMINAL_PROMPT": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except FileNotFoundError:
        raise InputError("repository tasks need git, which is not installed") from None
    if done.returncode:
        said = " ".join(done.stderr.decode(errors="replace").split())[-300:]
        raise InputError(f"git {arguments[0]} failed in {folder} ({said})")
    return done.stdout.decode(errors="surrogateescape")


def has_commit(clone: Path, commit: str) -> bool:
    try:
        return not git(clone, "cat-file", "-e", f"{commit}^{{commit}}")
    except InputError:
        return False


@dataclass(frozen=True)
class Repository:
    name: str
    """OWNER/NAME, on GitHub."""
    path: str = ""
    """Its clone, if a card names one."""

    @property
    def is_here(self) -> bool:
        return bool(self._users_clone) or self._cached.exists()

    @property
    def _cached(self) -> Path:
        return cache_folder() / "repositories" / self.name.replace("/", "__")

    @property
    def _users_clone(self) -> Path | None:
        name, folder = self._cached.name, os.environ.get("EVALHARNESS_REPOS")
        given = [Path(folder, name + end).expanduser() for end in ("", ".git")] if folder else []
        return Path(self.path) if self.path else next(filter(Path.exists, given), None)

    def clone_with(self, commit: str) -> Path:
        """The user's own, or else one in the cache, which is fetched if it lacks the commit."""
        if clone := self._users_clone:
            git(clone, "rev-parse", "--git-dir")
        else:
            clone = self._fetched(self._cached, commit)
        if not has_commit(clone, commit):
            raise InputError(f"the clone {clone} lacks the commit {commit}")
        return clone

    def file(self, commit: str, path: str) -> str | None:
        clone = self.clone_with(commit)
        is_there = git(clone, "ls-tree", "--full-tree", commit, "--", path).split()[1:2] == ["blob"]
        return git(clone, "cat-file", "blob", f"{commit}:{path}") if is_there else None

    def _fetched(self, clone: Path, commit: str) -> Path:
        from filelock import FileLock  # late, since it is slow to import

        clone.parent.mkdir(parents=True, exist_ok=True)
        url, draft = f"https://github.com/{self.name}.git", Path(f"{clone}.partial")
        with FileLock(f"{clone}.lock"):
            try:
                if not clone.exists():
                    shutil.rmtree(draft, ignore_errors=True)
                    git(clone.parent, "clone", "--quiet", "--bare", url, draft)
                    draft.rename(clone)
                if not has_commit(clone, commit):
                    git(clone, "fetch", "--quiet", "origin", commit)
            except InputError as error:
                remedy = (
                    f"put a clone named {clone.name} in the folder that EVALHARNESS_REPOS names"
                )
                raise InputError(f"{self.name} cannot be fetched, so {remedy}: {error}") from None
        return clone
