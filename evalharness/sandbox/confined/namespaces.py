"""A private view of the machine: a read-only root that holds only the libraries, and no network."""

import errno
import os
import re
import signal
import socket
import struct
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from .libc import DIE_WITH_PARENT, call

NEW_MOUNTS, NEW_IPC, NEW_USERS, NEW_NETWORK = 0x20000, 0x8000000, 0x10000000, 0x40000000
NEW_PIDS = 0x20000000
READ_ONLY, NO_SUID, NO_DEVICES, NO_EXEC, REMOUNT = 1, 2, 4, 8, 32
BIND, RECURSIVE, PRIVATE = 1 << 12, 1 << 14, 1 << 18
DETACH = 2

SCRATCH, TEMPORARY = "/.evalharness/scratch", "/.evalharness/tmp"
CHANGES, HOSTS = "/.evalharness/changes", "/etc/hosts"
SET_INTERFACE_FLAGS, UP = 0x8914, 1
OUTER_TEMPORARY = "/.outer"  # what is to be seen of the machine's own /tmp


def enter(
    readable: Sequence[str], hidden: Sequence[str], mount_point: str, is_tree: bool, has_proc: bool
) -> bool:
    """Move this process there, and return whether it has a network of its own.

    `mount_point` is any folder: others never see it covered.

    Only commands get /proc. In a fork of ours, /proc/self/exe would lead out to a writable mount.
    """
    become_own_users(NEW_MOUNTS | NEW_IPC)
    has_own_network = False
    with suppress(OSError):  # clusters often allow none, and the system call filter has no sockets
        call("unshare", NEW_NETWORK)
        has_own_network = True
    if is_tree:
        _become_init()
    _mount("none", "/", RECURSIVE | PRIVATE)

    real_paths = {path: os.path.realpath(path) for path in readable}
    # Opened first, since the new root may cover them.
    sources = {real: os.open(real, os.O_PATH) for real in sorted(set(real_paths.values()))}
    root = os.path.realpath(mount_point)
    _mount("tmpfs", root, NO_SUID, "tmpfs", "mode=755")
    for real, descriptor in sources.items():
        _bind(f"/proc/self/fd/{descriptor}", Path(root + real))
        os.close(descriptor)
    for path in hidden:
        if os.path.isdir(root + path):
            _mount("tmpfs", root + path, READ_ONLY, "tmpfs")
        elif os.path.exists(root + path):
            _mount(os.devnull, root + path, BIND)
    os.makedirs(root + SCRATCH)
    os.makedirs(root + TEMPORARY)
    os.makedirs(root + CHANGES)
    mounts = _mounts_below(root)
    if has_proc:
        _mount_proc(root)

    os.chdir(root)
    call("pivot_root", b".", b".")
    call("umount2", b".", DETACH)
    os.chdir("/")
    for path, real in sorted(real_paths.items()):
        if not os.path.lexists(path):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.symlink(real, path)
    os.makedirs("/etc", exist_ok=True)
    with suppress(OSError):  # the job may have been given the machine's own
        Path(HOSTS).touch(exist_ok=False)
        Path(HOSTS).write_bytes(b"127.0.0.1 localhost\n")
    os.makedirs("/dev", exist_ok=True)
    os.symlink(TEMPORARY, "/dev/shm")  # for the locks of multiprocessing
    if not has_proc:
        # A mere link, in an empty folder. Without it, Intel's MKL (conda's NumPy) ends the process.
        os.makedirs("/proc/self")
        os.symlink(sys.executable, "/proc/self/exe")
        Path("/proc/self/maps").touch()  # scikit-learn looks there for thread pools
    os.makedirs("/tmp", exist_ok=True)
    os.rename("/tmp", OUTER_TEMPORARY)
    os.symlink(TEMPORARY, "/tmp")
    for mount in ["/", *(re.sub("^/tmp(?=/)", OUTER_TEMPORARY, path) for path in mounts)]:
        with suppress(FileNotFoundError):  # it lies under a hidden folder
            # A user namespace may not clear the flags that a mount came with.
            kept = os.statvfs(mount).f_flag & (NO_SUID | NO_DEVICES | NO_EXEC)
            _mount("none", mount, REMOUNT | BIND | READ_ONLY | kept)
    return has_own_network


def start_loopback() -> None:
    with socket.socket() as any_socket:
        call("ioctl", any_socket.fileno(), SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))


def mount_overlay(folder: str, size: int, files: int) -> None:
    """Changes to the folder then go to memory. This takes Linux 5.11."""
    _mount("tmpfs", CHANGES, NO_SUID | NO_DEVICES, "tmpfs", f"size={size},nr_inodes={files}")
    try:
        os.mkdir(f"{CHANGES}/upper")
        os.mkdir(f"{CHANGES}/work")
        os.chdir(folder)  # since its path may hold the commas and colons that part the options
        options = f"userxattr,lowerdir=.,upperdir={CHANGES}/upper,workdir={CHANGES}/work"
        _mount("overlay", folder, NO_SUID | NO_DEVICES, "overlay", options)
    finally:
        os.chdir("/")
        call("umount2", os.fsencode(CHANGES), DETACH)  # the overlay keeps it


def unmount_overlay(folder: str) -> None:
    call("umount2", os.fsencode(folder), DETACH)


def _become_init() -> None:
    """Go on as the first process of a PID namespace. Its members can signal nobody outside it,
    nor us, and the kernel ends them all when we end.
    """
    call("unshare", NEW_PIDS)
    if child := os.fork():
        os.closerange(3, os.sysconf("SC_OPEN_MAX"))
        os._exit(bool(os.waitpid(child, 0)[1]))
    call(*DIE_WITH_PARENT)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # members can send a signal that has a handler


def _mount_proc(root: str) -> None:
    os.mkdir(f"{root}/proc")
    for options in ("subset=pid", ""):  # the first takes Linux 5.8
        with suppress(OSError):  # some containers allow neither, and most programs can do without
            _mount(
                "proc", f"{root}/proc", READ_ONLY | NO_SUID | NO_DEVICES | NO_EXEC, "proc", options
            )
            break
    os.symlink("/proc/self/fd", f"{root}/dev/fd")  # Bash's <(...), and Node's standard input
    for descriptor, name in enumerate(["stdin", "stdout", "stderr"]):
        os.symlink(f"fd/{descriptor}", f"{root}/dev/{name}")


def become_own_users(other_namespaces: int) -> None:
    """The same user, in a user namespace of its own, which lets it make the others."""
    user, group = os.geteuid(), os.getegid()
    call("unshare", NEW_USERS | other_namespaces)
    if (setgroups := Path("/proc/self/setgroups")).exists():  # older gVisor has none
        setgroups.write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")


def mount_scratch(size: int, files: int) -> None:
    """And /tmp, in which the libraries that lie in the machine's own stay where they are."""
    for folder in (SCRATCH, TEMPORARY):
        try:
            _mount("tmpfs", folder, NO_SUID | NO_DEVICES, "tmpfs", f"size={size},nr_inodes={files}")
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            # Older gVisor can cap only the bytes.
            _mount("tmpfs", folder, NO_SUID | NO_DEVICES, "tmpfs", f"size={size}")
    for entry in os.scandir(OUTER_TEMPORARY):
        if entry.is_symlink():
            os.symlink(os.readlink(entry), Path(TEMPORARY, entry.name))
        else:
            _bind(entry.path, Path(TEMPORARY, entry.name))


def unmount_scratch() -> None:
    for folder in (SCRATCH, TEMPORARY):
        call("umount2", os.fsencode(folder), DETACH)


def _bind(source: str, target: Path) -> None:
    if target.exists():  # it came with a folder above it
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    if os.path.isdir(source):
        target.mkdir()
    else:
        target.touch()
    _mount(source, str(target), BIND | RECURSIVE)


def _mounts_below(root: str) -> list[str]:
    points = (line.split()[4] for line in Path("/proc/self/mountinfo").read_bytes().splitlines())
    paths = (re.sub(rb"\\([0-7]{3})", lambda m: bytes([int(m[1], 8)]), p) for p in points)
    return [p.removeprefix(root) for p in map(os.fsdecode, paths) if p.startswith(root + "/")]


def _mount(source: str, target: str, flags: int, kind: str = "", options: str = "") -> None:
    call("mount", os.fsencode(source), os.fsencode(target), kind.encode(), flags, options.encode())
