"""Counting the processes that judge on the same cores, where no launcher says how many they are."""

import fcntl
import itertools
import os
import tempfile
from pathlib import Path

from evalharness.support.digests import digest


class Peers:
    """Each holds a lock on a numbered file, which the kernel frees however the process ends."""

    def __init__(self) -> None:
        cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
        self._folder = Path(tempfile.gettempdir(), f"evalharness-{os.getuid()}-{digest(cores)}")
        self._folder.mkdir(mode=0o700, exist_ok=True)
        for number in itertools.count():
            self._seat = os.open(self._folder / str(number), os.O_CREAT | os.O_RDWR, 0o600)
            if _lock(self._seat, fcntl.LOCK_EX):
                break
            os.close(self._seat)

    def count(self) -> int:
        """This process included."""
        taken = 0
        for path in self._folder.glob("*"):
            with path.open("rb") as seat:
                taken += not _lock(seat.fileno(), fcntl.LOCK_SH)
        return max(1, taken)

    def close(self) -> None:
        os.close(self._seat)


def _lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
