"""Running a script on many inputs, each in a fork of one process that has compiled it.

The script never runs in that process, so each run starts from the same state. It ends at the first
run that fails, or leaves a file or a process, and processes of the usual kind take over from there.
"""

import ctypes
import os
import sys
import time
from collections.abc import Collection
from types import CodeType

from evalharness.sandbox.confined import wire
from evalharness.sandbox.confined.commands import nameless_file
from evalharness.sandbox.confined.confinement import MAX_OPEN_FILES, adopt_orphans

from .program import prepare
from .script import compile_script, make_main_module, run_as_main, stand_in_for_system

if sys.platform != "win32":  # where nothing is judged, but benchmarks are still loaded
    import resource


CLOCK_TICK_NANOSECONDS = 10_000_000  # within one, a folder's time need not show a change
# Python's own runs hooks for threads and for `random`, which take a quarter of the time.
_fork = ctypes.PyDLL(None).fork
SECONDS_UNHEARD = 0.025  # well within the time that our owner waits for a reply

Files = tuple[int, int]
"""A run's standard input and output."""


def rerun_script(
    channel: wire.Channel,
    source: str,
    preamble: str,
    libraries: Collection[str] | None,
    memory: int,
) -> None:
    prepare(preamble + source, libraries)
    adopt_orphans()
    channel.reply(wire.READY, b"", 0, time.process_time())
    resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    for stream in (0, 1):  # so that Python's streams are made for files, as the runs' will be
        os.dup2(nameless_file(), stream)
    code = compile_script(source)
    make_main_module(preamble)
    stand_in_for_system(source)
    folders = [folder for folder in (".", "..", "../tmp") if os.path.exists(folder)]
    changed = [os.stat(folder).st_ctime_ns for folder in folders]
    if (wait := max(changed) + CLOCK_TICK_NANOSECONDS - time.time_ns()) > 0:
        time.sleep(min(wait, CLOCK_TICK_NANOSECONDS) / 1e9)
    pending: list[Files] = []
    while True:
        pending = pending or [*map(_files_for, channel.request())]
        endings = _run_some(pending, code, source)
        if _has_children() or changed != [os.stat(folder).st_ctime_ns for folder in folders]:
            return
        for _, status, used in endings:
            given, printed = pending.pop(0)
            if status or (size := os.lseek(printed, 0, os.SEEK_END)) >= wire.PART_SIZE:
                return
            channel.reply(wire.VALUE, os.pread(printed, size, 0), 0, used.ru_utime + used.ru_stime)
            os.close(given)
            os.close(printed)


def _files_for(stdin: bytes) -> Files:
    os.pwrite(given := nameless_file(), stdin, 0)
    return given, nameless_file()


def _run_some(
    runs: list[Files], code: CodeType, source: str
) -> list[tuple[int, int, "resource.struct_rusage"]]:
    """Each page that we touch between two forks is faulted in again, so this loop is bare."""
    endings, deadline = [], time.monotonic() + SECONDS_UNHEARD
    for given, printed in runs:
        if not (child := _fork()):
            try:
                os.dup2(given, 0)
                os.dup2(printed, 1)
                os.closerange(3, MAX_OPEN_FILES)
                run_as_main(code, source)
                os._exit(0)
            finally:
                os._exit(1)
        endings.append(os.wait4(child, 0))
        if endings[-1][1] or time.monotonic() > deadline:
            break
    return endings


def _has_children() -> bool:
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return True
