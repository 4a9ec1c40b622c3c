"""The handle on a worker, which sends it each job, and each suite only once."""

import pickle
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Protocol

from evalharness.sandbox.policy import Fault
from evalharness.sandbox.recipe import Recipe

# Never a fork of the caller, which may hold threads, CUDA or a model's gigabytes.
BOOT = (
    "import sys; sys.path[0] = sys.argv[1]; from evalharness.judge.worker import main; "
    "main(int(sys.argv[2]))"
)
KEPT_BYTES = 1 << 20  # as pickles; the objects take several times that
KEPT_PARCELS = 256
SECONDS_TO_END = 10

Job = Callable[..., Any]
"""Something that can be pickled. It is called with its parcels' values, and then a sandbox."""


@dataclass(eq=False)
class Parcel:
    """Something that many jobs need. Equal keys mean equal values."""

    key: str
    value: object


class Worker(Protocol):
    def run(self, job: Job, parcels: Sequence[Parcel]) -> Any:
        """After a Fault, the next job gets a fresh start."""

    def interrupt(self) -> None:
        """End whatever is running, for good. Any thread may call this."""

    def close(self) -> None: ...


class LocalWorker:
    """Its process is started when first needed."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._process: subprocess.Popen[bytes] | None = None
        self._sent: dict[str, int] = {}
        """The size of each parcel that it holds, the least recently used first."""
        self._interrupted = False
        self._lock = threading.Lock()

    def run(self, job: Job, parcels: Sequence[Parcel]) -> Any:
        new = {p.key: pickle.dumps(p.value) for p in parcels if p.key not in self._sent}
        try:
            if not self._process:
                self._start()
            keys = [parcel.key for parcel in parcels]
            self._connection.send((job, keys, new, self._make_room(keys, new)))
            result, error = self._connection.recv()
        except (EOFError, OSError) as cause:
            result, error = None, Fault(f"a worker was lost ({cause!r})")
        if isinstance(error, Fault):
            self.close()
        if error:
            raise error
        return result

    def interrupt(self) -> None:
        with self._lock:
            self._interrupted = True
            self._hang_up()

    def close(self) -> None:
        with self._lock:
            self._hang_up()
            process, self._process = self._process, None
        self._sent.clear()
        if process:
            self._connection.close()
            self._socket.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(SECONDS_TO_END)
            process.kill()
            process.wait()

    def _start(self) -> None:
        with self._lock:
            if self._interrupted:
                raise Fault("the judge was closed")
            self._socket, theirs = socket.socketpair()
            self._socket.setblocking(True)  # whatever default the caller has set
            theirs.setblocking(True)
            self._connection = Connection(self._socket.dup().detach())
            home = str(Path(__file__).parents[2])
            with theirs:
                self._process = subprocess.Popen(
                    [sys.executable, "-c", BOOT, home, str(theirs.fileno())],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,  # Ctrl-C is the judge's to handle
                )
        self._connection.send(sys.path)
        self._connection.send(self._recipe)

    def _hang_up(self) -> None:
        """Closing would not do, since a fork of the caller may hold the socket too."""
        if self._process:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def _make_room(self, keys: Sequence[str], new: dict[str, bytes]) -> list[str]:
        """Gives the keys of the parcels that it is to forget."""
        sent, dropped = self._sent, []
        for key in keys:
            sent[key] = len(new[key]) if key in new else sent.pop(key)
        size = sum(sent.values()) if new else 0
        while len(sent) > len(keys) and (size > KEPT_BYTES or len(sent) > KEPT_PARCELS):
            dropped.append(oldest := next(iter(sent)))
            size -= sent.pop(oldest)
        return dropped
