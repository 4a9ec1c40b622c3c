"""Ending a fork, and all that it started."""

import os
import signal
import sys
import time
from collections.abc import Container, Iterator
from contextlib import suppress

from . import wire
from .confinement import Confinement

RSS_UNIT = 1024 if sys.platform == "linux" else 1


def reap(pid: int, patience: float, confinement: Confinement, others: Container[int]) -> bytes:
    """Gives a `wire.ENDING`. `others` are the forks that go on."""
    deadline = time.monotonic() + patience
    while not (ended := os.wait4(pid, os.WNOHANG))[0] and time.monotonic() < deadline:
        time.sleep(0.001)
    if confinement.has_descendants:
        with suppress(ProcessLookupError, PermissionError):  # macOS's word for a group of zombies
            os.killpg(pid, signal.SIGKILL)
    if killed := not ended[0]:
        os.kill(pid, signal.SIGKILL)
        ended = os.wait4(pid, 0)
    used = [ended[2]]
    if confinement.has_descendants:
        with suppress(ChildProcessError):
            while True:  # orphans become our children
                used.append(os.wait4(-pid, 0)[2])
        # Without the filter, a process can leave its group.
        while not confinement.plan.syscall_filter and (left := [*_children(others)]):
            for child in left:
                os.kill(child, signal.SIGKILL)
                used.append(os.wait4(child, 0)[2])
    seconds = sum(each.ru_utime + each.ru_stime for each in used)
    memory = max(each.ru_maxrss for each in used) * RSS_UNIT
    return wire.ENDING.pack(os.waitstatus_to_exitcode(ended[1]), killed, seconds, memory)


def _children(others: Container[int]) -> Iterator[int]:
    with suppress(ChildProcessError, FileNotFoundError):
        if sys.platform == "linux":
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)  # raises if there is none
        for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
            with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
                parent = int(file.read().rpartition(b")")[2].split()[1])
                if parent == os.getpid() and pid not in others:
                    yield pid
