"""What a job is using at this moment, as the system tells it."""

import os
import sys
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from evalharness.sandbox.confined.confinement import BYTES_PER_FILE
from evalharness.sandbox.policy import Fault

ASLEEP = {psutil.STATUS_SLEEPING, psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE}
CLOCK_TICK = 0.01


class Usage(NamedTuple):
    cpu_seconds: float
    is_busy: bool
    """Whether some thread runs, or waits only for a core."""
    threads: int
    memory_bytes: int
    pids: list[int]
    """Of the processes that have not ended."""


class LoneProcess:
    def __init__(self, pid: int) -> None:
        self.pid = pid

    def usage(self) -> Usage:
        try:
            process = psutil.Process(self.pid)
            with process.oneshot():
                cpu, (threads, busy) = sum(process.cpu_times()[:2]), _state(process)
            # Linux caps its address space, and macOS does not.
            memory = 0 if sys.platform == "linux" or not threads else process.memory_info().rss
        except psutil.NoSuchProcess:
            return Usage(0, False, 0, 0, [])
        return Usage(cpu, busy, threads, memory, [self.pid] if threads else [])


class ProcessTree:
    """A process group, which the system call filter lets no descendant leave."""

    def __init__(self, leader: int, memory_limit: int) -> None:
        self.leader = leader
        self.memory_limit = memory_limit
        self.own_seconds: dict[int, float] = {}

    def usage(self) -> Usage:
        with_children, any_busy, all_threads = 0.0, False, 0
        resident: dict[psutil.Process, int] = {}
        for pid in _pids(self.leader, os.getpgid):
            with suppress(psutil.NoSuchProcess), (process := psutil.Process(pid)).oneshot():
                times, (threads, busy) = process.cpu_times(), _state(process)
                self.own_seconds[pid] = max(CLOCK_TICK, sum(times[:2]))
                with_children += sum(times[:4])
                any_busy, all_threads = any_busy or busy, all_threads + threads
                if threads:
                    resident[process] = process.memory_info().rss
        # Each sum may miss some: the first a child that nobody waits for, the second a brief one.
        cpu = max(with_children, sum(self.own_seconds.values()))
        memory = sum(resident.values())
        if memory > self.memory_limit:  # only then is it worth counting shared pages once
            memory = sum(_proportional(*pair) for pair in resident.items())
        return Usage(cpu, any_busy, all_threads, memory, [process.pid for process in resident])


def switches(pid: int) -> int:
    """How often it has gone to sleep."""
    try:
        return psutil.Process(pid).num_ctx_switches().voluntary
    except psutil.NoSuchProcess:
        return 0


def new_group(session: int, known: Container[int]) -> int:
    """Our id for a fork in another PID namespace. Only a server's forks lead process groups."""
    for pid in _pids(session, os.getsid):
        with suppress(OSError):
            if os.getpgid(pid) == pid != session and pid not in known:
                return pid
    raise Fault("a confined process cannot be found in /proc")


def overfills(scratch: str, limit: int, pids: list[int]) -> bool:
    """For a scratch folder that the kernel does not cap."""
    unlinked = {}
    for pid in pids:
        with suppress(OSError):
            for descriptor in Path(f"/proc/{pid}/fd").iterdir():  # deleted files that it keeps open
                with suppress(OSError):
                    status = descriptor.stat()
                    unlinked[status.st_ino] = 0 if status.st_nlink else status.st_size
    size, count, folders = sum(unlinked.values()), 0, [os.path.dirname(scratch)]
    most = max(64, limit // BYTES_PER_FILE)
    while folders and size <= limit and count <= most:
        try:
            for entry in os.scandir(folders.pop()):
                count += 1
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                else:
                    size += entry.stat(follow_symlinks=False).st_size
        except (FileNotFoundError, NotADirectoryError):
            continue  # removed while we looked
        except OSError:
            return True  # made unreadable, or too deep to name: it could hide any amount
    return size > limit or count > most


def _pids(leader: int, leader_of: Callable[[int], int]) -> Iterator[int]:
    for pid in reversed(psutil.pids()):  # the newest first
        with suppress(OSError):
            if leader_of(pid) == leader:
                yield pid


def _state(process: psutil.Process) -> tuple[int, bool]:
    """Its threads, which are none once it has ended, and whether it is busy."""
    status, threads = process.status(), process.num_threads()
    if status == psutil.STATUS_ZOMBIE and threads <= 1:
        return 0, False
    return threads, status not in ASLEEP or (threads > 1 and _any_thread_runs(process))


def _any_thread_runs(process: psutil.Process) -> bool:
    if sys.platform != "linux":
        return False
    for thread in process.threads():
        with suppress(psutil.NoSuchProcess):
            if psutil.Process(thread.id).status() == psutil.STATUS_RUNNING:
                return True
    return False


def _proportional(process: psutil.Process, resident: int) -> int:
    try:
        return process.memory_full_info().pss
    except psutil.AccessDenied:
        return resident
    except psutil.NoSuchProcess:
        return 0
