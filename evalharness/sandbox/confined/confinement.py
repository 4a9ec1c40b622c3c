"""Puts the guards in place: the slow ones once in the fork server, the rest in each fork.

tempfile and subprocess are avoided here: what they import makes every fork a third slower.
"""

import ctypes
import errno
import math
import os
import re
import signal
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from . import landlock, namespaces, seatbelt
from .libc import DIE_WITH_PARENT, call, prepared

if sys.platform != "win32":  # where nothing is judged, but benchmarks are still loaded
    import resource


BYTES_PER_FILE = 16 << 10  # of the scratch folder's size, for each file that it may hold
MAX_THREADS = 128
MAX_TREE_THREADS = 1024
MAX_OPEN_FILES = 256
STACK_BYTES = 120 << 20  # just under the room that Linux always leaves for the stack

OWN_PID = 0x7E57AB1E  # stands in the system call filter for the id that each fork will have
SET_SECCOMP, SET_CHILD_SUBREAPER, SET_NO_NEW_PRIVILEGES = 22, 36, 38
SECCOMP_FILTER = 2
NOBODY = 65534
OWN_MAPS = "/proc/self/maps"
BPF_INSTRUCTION_SIZE = 8
WORD = struct.Struct("=I")
OWN_CAPABILITIES, NO_CAPABILITIES = struct.pack("=Ii", 0x20080522, 0), bytes(24)  # version 3


class Plan(NamedTuple):
    readable: list[str]
    runnable: list[str]
    hidden: list[str]
    is_tree: bool
    runs_commands: bool
    scratch_bytes: int
    temporary_folder: str
    namespaces: bool
    landlock: int
    """The version of Landlock to use, or 0."""
    syscall_filter: bytes
    seatbelt: bool
    folder: str
    loopback_filter: bytes
    """In place of the other, if a network of its own can be had."""
    root: str
    """The folder that its jobs take for the root, as NOBODY in `groups`. "" if there is none."""
    groups: list[int]


class _FilterProgram(ctypes.Structure):
    _fields_ = [("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p)]


class Confinement:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.has_descendants = plan.is_tree or not (plan.syscall_filter or plan.seatbelt)
        if plan.namespaces:
            where = plan.readable, plan.hidden, plan.temporary_folder
            has_network = namespaces.enter(*where, plan.is_tree, has_proc=plan.runs_commands)
            if has_network and plan.loopback_filter:
                namespaces.start_loopback()
                self.plan = plan = plan._replace(syscall_filter=plan.loopback_filter)
            self.scratch = namespaces.SCRATCH
        else:
            folder = os.path.join(plan.temporary_folder, f"evalharness-{os.urandom(8).hex()}")
            os.mkdir(folder, 0o700)
            self.scratch = os.path.join(folder, "scratch")
        self.parent = os.getpid()
        self.own_folder = ""
        """Where the jobs find the plan's folder, while they have one."""
        if self.has_descendants and sys.platform == "linux":
            adopt_orphans()
        self._make_scratch()
        os.environ.update(HOME=self.scratch, TMPDIR=self.scratch)
        self.filter = _FilterProgram(len(plan.syscall_filter) // BPF_INSTRUCTION_SIZE)
        self._last_steps = [*self._prepare_last_steps()]
        self._limit_resources()

    def provide_folder(self) -> None:
        """Before a job, unless the last one's files have been kept."""
        plan = self.plan
        if self.own_folder or not plan.folder:
            return
        if plan.namespaces:
            with suppress(OSError):
                namespaces.mount_overlay(plan.folder, plan.scratch_bytes, self._most_files)
                self.own_folder = plan.folder
        if not self.own_folder:
            self.own_folder = os.path.join(self.scratch, os.path.basename(plan.folder))
            if os.spawnlp(
                os.P_WAIT, "cp", "cp", "-a", "--reflink=auto", plan.folder, self.own_folder
            ):
                raise OSError(f"cannot copy {plan.folder}")
            if plan.root:
                os.spawnlp(
                    os.P_WAIT, "chown", "chown", "-hR", f"{NOBODY}:{NOBODY}", self.own_folder
                )
        os.environ["EVALHARNESS_FOLDER"] = self.own_folder.removeprefix(plan.root)

    def confine_fork(self, memory: int, seconds: float) -> None:
        os.chdir(self.scratch)
        if self.plan.is_tree:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            if math.isfinite(seconds):  # for the case that all who watch it are killed together
                _set_limit(resource.RLIMIT_CPU, 2 * math.ceil(seconds) + 10)
        elif sys.platform == "linux":  # macOS ignores it; there the resource monitor caps memory
            _set_limit(resource.RLIMIT_AS, memory)
        if self.plan.root:
            os.chroot(self.plan.root)
            os.environ.update(HOME=os.getcwd(), TMPDIR=os.getcwd())
            os.setgroups(self.plan.groups)
            os.setgid(NOBODY)
            os.setuid(NOBODY)
        code = self.plan.syscall_filter.replace(WORD.pack(OWN_PID), WORD.pack(os.getpid()))
        self.filter.instructions = code
        for step in self._last_steps:
            step()
        if os.getppid() != self.parent:
            raise OSError("the parent has died")

    def _prepare_last_steps(self) -> Iterator[Callable[[], object]]:
        plan = self.plan
        if sys.platform == "linux":
            yield prepared("capset", OWN_CAPABILITIES, NO_CAPABILITIES)
            yield prepared(*DIE_WITH_PARENT)
        if plan.landlock and plan.runs_commands and not plan.namespaces:
            yield self._restrict_with_own_maps
        elif plan.landlock:
            yield from landlock.restricting_steps(self._make_ruleset())
        if plan.seatbelt:
            profile = seatbelt.make_profile(plan.readable, plan.hidden, self.scratch)
            yield partial(seatbelt.restrict_self, profile)
        if plan.syscall_filter:
            address = ctypes.addressof(self.filter)
            yield prepared("prctl", SET_SECCOMP, SECCOMP_FILTER, address, 0, 0)

    def _restrict_with_own_maps(self) -> None:
        """Mono finds its stack there. The open file keeps the inode that the rule names."""
        os.set_inheritable(os.open(OWN_MAPS, os.O_PATH), True)
        for step in landlock.restricting_steps(self._make_ruleset(OWN_MAPS)):
            step()

    def _make_ruleset(self, *more: str) -> int:
        plan = self.plan
        # A rule names an inode, and the scratch folder gets new ones, so name the one above.
        above = os.path.dirname(self.scratch)
        readable, writable = [*plan.readable, *more], [above]
        if plan.namespaces:  # where only a command's /proc is real
            readable += ["/proc", namespaces.HOSTS]
        if plan.namespaces and plan.folder:  # all else in there is on a read-only mount
            writable.append(os.path.dirname(plan.folder))
        runnable = [*plan.runnable, *writable] if plan.is_tree else plan.runnable
        has_loopback = bool(plan.loopback_filter) and plan.syscall_filter is plan.loopback_filter
        return landlock.make_ruleset(
            plan.landlock, readable, runnable, plan.hidden, writable, has_loopback
        )

    def _limit_resources(self) -> None:
        """The limits that are the same for every fork, which inherits them."""
        _set_limit(resource.RLIMIT_FSIZE, self.plan.scratch_bytes)
        _set_limit(resource.RLIMIT_NOFILE, 1024 if self.plan.folder else MAX_OPEN_FILES)
        _set_limit(resource.RLIMIT_CORE, 1)  # unlike 0, this stops a dump to a pipe too
        if sys.platform == "linux":
            _set_limit(resource.RLIMIT_STACK, STACK_BYTES)
            call("prctl", SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
        # The resource monitor caps threads too, but only when it looks. Before Linux 5.14, this
        # limit counted all of a user's threads, in any namespace.
        release = [int(number) for number in re.findall(r"\d+", os.uname().release)[:2]]
        if self.plan.namespaces and release >= [5, 14]:
            threads = MAX_TREE_THREADS if self.plan.is_tree else MAX_THREADS
            _set_limit(resource.RLIMIT_NPROC, 2 * threads + 256)

    def renew_scratch(self) -> None:
        """Leave nothing of one program for the next."""
        if self.own_folder and self.own_folder == self.plan.folder:
            namespaces.unmount_overlay(self.own_folder)
        self.own_folder = ""
        with suppress(OSError):  # the program may have removed or replaced the folder
            if self._scratch_state() == self.fresh_state:
                return
        if self.plan.namespaces:
            namespaces.unmount_scratch()
        else:
            self._remove("-mindepth", "1")
        self._make_scratch()

    def close(self) -> None:
        if not self.plan.namespaces:
            self._remove()

    def _make_scratch(self) -> None:
        if self.plan.namespaces:
            namespaces.mount_scratch(self.plan.scratch_bytes, self._most_files)
        else:
            os.mkdir(self.scratch)
        for folder in self._writable_folders():
            if self.plan.root:
                os.chown(folder, NOBODY, NOBODY)
            os.utime(folder, (0, 0))  # so that any change shows
        self.fresh_state = self._scratch_state()

    @property
    def _most_files(self) -> int:
        return max(64, self.plan.scratch_bytes // BYTES_PER_FILE)

    def _writable_folders(self) -> list[str]:
        other = namespaces.TEMPORARY if self.plan.namespaces else os.path.dirname(self.scratch)
        return [self.scratch, other]

    def _scratch_state(self) -> list[object]:
        """With the entries, since a program may be able to set the times back."""
        statuses = {folder: os.lstat(folder) for folder in self._writable_folders()}
        return [(s.st_ino, s.st_mode, s.st_mtime_ns, os.listdir(f)) for f, s in statuses.items()]

    def _remove(self, *options: str) -> None:
        # Unlike shutil, these cope with any depth of folders and with folders made unreadable.
        folder = os.path.dirname(self.scratch)
        if not self.plan.root:  # root needs no rights, and would change a library through its link
            os.spawnlp(os.P_WAIT, "chmod", "chmod", "-R", "u+rwx", folder)
        if os.spawnlp(os.P_WAIT, "find", "find", folder, *options, "-delete"):
            raise OSError(f"cannot empty {folder}")


def adopt_orphans() -> None:
    try:
        call("prctl", SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    except OSError as error:
        if error.errno != errno.EINVAL:  # older gVisor cannot
            raise


def _set_limit(kind: int, limit: int) -> None:
    hard = resource.getrlimit(kind)[1]
    limit = limit if hard == resource.RLIM_INFINITY else min(limit, hard)
    resource.setrlimit(kind, (limit, limit))
