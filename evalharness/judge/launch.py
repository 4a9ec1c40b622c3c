"""Starting a worker's process. This module imports little, so that a command can do it first."""

import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# Never a fork of the caller, which may hold threads, CUDA or a model's gigabytes.
BOOT = (
    "import gc, sys; gc.set_threshold(20_000); sys.path[0] = sys.argv[1]; "
    "from evalharness.judge.worker import main; main(int(sys.argv[2]))"
)

_early: list[tuple[socket.socket, "subprocess.Popen[bytes]"]] = []


def launch_worker() -> tuple[socket.socket, "subprocess.Popen[bytes]"]:
    with suppress(IndexError):
        return _early.pop()
    ours, theirs = socket.socketpair()
    ours.setblocking(True)  # whatever default the caller has set
    theirs.setblocking(True)
    with theirs:
        return ours, subprocess.Popen(
            [sys.executable, "-c", BOOT, str(Path(__file__).parents[2]), str(theirs.fileno())],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            start_new_session=True,  # Ctrl-C is the judge's to handle
        )


@contextmanager
def early_worker() -> Iterator[None]:
    """The next one that is asked for does its imports while the caller does its own."""
    _early.append(launch_worker())
    try:
        yield
    finally:
        for ours, process in _early:
            process.kill()
            process.wait()
            ours.close()
        _early.clear()
