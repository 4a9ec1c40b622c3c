"""`python unprivileged.py COMMAND...` runs it as an ordinary user, with no network but loopback.

Root becomes `nobody`. Anyone else stays who they are, which takes user namespaces.
`--open PATH`, before the command, names a further folder that may lie in root's home.
"""

import compileall
import os
import sys
from pathlib import Path

from evalharness.sandbox.confined import namespaces
from evalharness.sandbox.confined.libc import call

NOBODY = 65534
CHECKOUT = Path(__file__).resolve().parents[1]


def compile_project() -> None:
    """As pip has compiled the peers. Otherwise each process that we time might do it again."""
    for package in ("evalharness", "decoders", "datasets"):
        compileall.compile_dir(CHECKOUT / package, quiet=2)


def open_the_way_to(paths: list[Path]) -> None:
    """The interpreter may be in root's home. In this process's view alone, let others through."""
    call("unshare", namespaces.NEW_MOUNTS)
    namespaces._mount("none", "/", namespaces.RECURSIVE | namespaces.PRIVATE)
    sources = {path: os.open(path, os.O_PATH) for path in paths}
    for closed in sorted({folder for path in paths for folder in path.parents}):
        if closed.exists() and not closed.stat().st_mode & 0o001:
            namespaces._mount("tmpfs", str(closed), 0, "tmpfs", "mode=755")
    for path, descriptor in sources.items():
        namespaces._bind(f"/proc/self/fd/{descriptor}", path)


def main() -> None:
    command, opened = sys.argv[1:], [sys.prefix, sys.base_prefix]
    while command[0] == "--open":
        _, path, *command = command
        opened.append(path)
    compile_project()
    is_root = os.getuid() == 0
    if not is_root:
        namespaces.become_own_users(0)
    call("unshare", namespaces.NEW_NETWORK)
    namespaces.start_loopback()
    if is_root:
        os.umask(0o022)
        open_the_way_to([CHECKOUT, *(Path(path).resolve() for path in opened)])
        os.chdir(CHECKOUT)
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)
    os.execve(command[0], command, {"PATH": os.defpath, "HOME": "/tmp", "PYTHONHASHSEED": "0"})


if __name__ == "__main__":
    main()
