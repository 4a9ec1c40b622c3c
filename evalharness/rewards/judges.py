"""The judge that all the rewards and tools of a process share."""

import atexit
import os
import threading
from contextlib import ExitStack, closing

from evalharness.judge.judge import Judge
from evalharness.judge.startup import fit_to_memory, open_judge, recipe_here
from evalharness.rewards.peers import Peers
from evalharness.support.capacity import default_workers
from evalharness.verdicts import Limits

# Set by torchrun and accelerate, DeepSpeed, and Open MPI.
RANK_COUNTS = ("LOCAL_WORLD_SIZE", "LOCAL_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE")


class Judges:
    """One for each size and environment that is asked for, kept warm until the process ends."""

    _peers: Peers | None

    def __init__(self) -> None:
        self._forget()
        self._inherited: list[ExitStack] = []
        os.register_at_fork(after_in_child=self._after_fork)
        atexit.register(self.close)

    def get(self, workers: int | None, python: str | None, among_peers: bool = False) -> Judge:
        """`among_peers` splits the cores with the other processes that ask for that."""
        size = workers or own_share()
        with self._lock:
            if among_peers and not self._peers:
                self._peers = self._stack.enter_context(closing(Peers()))
            if (key := (size, python)) not in self._warm:
                opening = open_judge(recipe_here(python=python), fit_to_memory(Limits()), size)
                self._warm[key] = self._stack.enter_context(opening)
            if among_peers and self._peers:
                self._warm[key].pool.use_at_most(-(-default_workers() // self._peers.count()))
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
        self._warm: dict[object, Judge] = {}


def own_share() -> int:
    """This trainer rank's part of the machine."""
    counts = (os.environ.get(name, "") for name in RANK_COUNTS)
    ranks = next((int(count) for count in counts if count.isdecimal() and int(count)), 1)
    return -(-default_workers() // ranks)


JUDGES = Judges()
