"""The pools of workers that rewards keep warm, and their share of the machine's cores."""

import atexit
import fcntl
import itertools
import os
import tempfile
import threading
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from evalharness.core.config import Limits
from evalharness.judge.pool import Pool
from evalharness.judge.startup import fit_to_memory, open_pool, sandbox_here
from evalharness.support.capacity import default_workers
from evalharness.support.digests import digest

# Set by torchrun and accelerate, DeepSpeed, and Open MPI.
RANK_COUNTS = ("LOCAL_WORLD_SIZE", "LOCAL_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE")


class Peers:
    """The processes that judge on the same cores, where no launcher says how many they are.

    Each holds a lock on a numbered file, which the kernel frees however the process ends.
    """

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


class Pools:
    """One for each size and environment that is asked for, kept warm until the process ends."""

    _peers: Peers | None

    def __init__(self) -> None:
        self._forget()
        self._inherited: list[ExitStack] = []
        os.register_at_fork(after_in_child=self._after_fork)
        atexit.register(self.close)

    def get(
        self,
        workers: int | None,
        python: str | None,
        among_peers: bool = False,
        allow_unconfined: bool = False,
    ) -> Pool:
        """`among_peers` splits the cores with the other processes that ask for that."""
        size = workers or own_share()
        with self._lock:
            if among_peers and not self._peers:
                self._peers = self._stack.enter_context(closing(Peers()))
            if (key := (size, python, allow_unconfined)) not in self._warm:
                config = replace(sandbox_here(allow_unconfined, python), forks_ahead=True)
                opening = open_pool(config, fit_to_memory(Limits()), size)
                self._warm[key] = self._stack.enter_context(opening)
            if among_peers and self._peers:
                self._warm[key].use_at_most(-(-default_workers() // self._peers.count()))
            return self._warm[key]

    def close(self) -> None:
        with self._lock:
            self._warm.clear()
            self._peers = None
            self._stack.close()

    def _after_fork(self) -> None:
        """A fork has none of the threads, and must not close the sockets that it shares."""
        self._inherited.append(self._stack)
        self._forget()

    def _forget(self) -> None:
        self._lock = threading.Lock()
        self._stack = ExitStack()
        self._peers = None
        self._warm: dict[object, Pool] = {}


def own_share() -> int:
    """This trainer rank's part of the machine."""
    counts = (os.environ.get(name, "") for name in RANK_COUNTS)
    ranks = next((int(count) for count in counts if count.isdecimal() and int(count)), 1)
    return -(-default_workers() // ranks)


POOLS = Pools()
