"""The workers, and the queue from which each is handed the most urgent job."""

import heapq
import itertools
import logging
import math
import pickle
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, Protocol, TypeVar

from evalharness.judge.launch import launch_worker
from evalharness.sandbox.config import SandboxConfig
from evalharness.sandbox.policy import Fault
from evalharness.sandbox.sandbox import Sandbox
from evalharness.support.errors import HarnessError
from evalharness.support.files import forget

logger = logging.getLogger(__name__)

KEPT_BYTES = 1 << 20  # as pickles; the objects take several times that
KEPT_ARGUMENTS = 256
SECONDS_TO_END = 10
WorkItem = Callable[..., Any]
"""It can be pickled, and is called with its shared arguments' values and then a sandbox."""
T = TypeVar("T")
U = TypeVar("U")
ATTEMPTS = 3
RUNAWAY_SECONDS = 0.2  # a small chance of reaching the time limit
ITEMS_PER_JOB = 16

Keep = Callable[[Any], None] | None
_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)
MOST_SECONDS = 0.5


@dataclass(eq=False)
class SharedArgument:
    """Something that many jobs need. Equal keys mean equal values."""

    key: str
    value: object


class Worker(Protocol):
    def run(self, job: WorkItem, shared: Sequence[SharedArgument]) -> Any:
        """After a Fault, the next job gets a fresh start."""

    def interrupt(self) -> None:
        """End whatever is running, for good. Any thread may call this."""

    def close(self) -> None: ...


class LocalWorker:
    """Its process is started when first needed."""

    def __init__(self, config: SandboxConfig) -> None:
        self._config = config
        self._process: subprocess.Popen[bytes] | None = None
        self._sent: dict[str, int] = {}
        """The size of each argument that it holds, the least recently used first."""
        self._interrupted = False
        self._lock = threading.Lock()

    def run(self, job: WorkItem, shared: Sequence[SharedArgument]) -> Any:
        new = {p.key: pickle.dumps(p.value) for p in shared if p.key not in self._sent}
        try:
            if not self._process:
                self._start()
            keys = [argument.key for argument in shared]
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
            self._socket, self._process = launch_worker()
            self._connection = Connection(self._socket.dup().detach())
        self._connection.send(sys.path)
        self._connection.send(self._config)

    def _hang_up(self) -> None:
        """Closing would not do, since a fork of the caller may hold the socket too."""
        if self._process:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def _make_room(self, keys: Sequence[str], new: dict[str, bytes]) -> list[str]:
        """Gives the keys of the arguments that it is to forget."""
        sent, dropped = self._sent, []
        for key in keys:
            sent[key] = len(new[key]) if key in new else sent.pop(key)
        size = sum(sent.values()) if new else 0
        while len(sent) > len(keys) and (size > KEPT_BYTES or len(sent) > KEPT_ARGUMENTS):
            dropped.append(oldest := next(iter(sent)))
            size -= sent.pop(oldest)
        return dropped


Entry = tuple[float, int, WorkItem, Sequence[SharedArgument], Keep, Future[Any], Context]


@contextmanager
def dropping_jobs_once(abandoned: threading.Event) -> Iterator[None]:
    """Once it is set, jobs submitted here, and those chained to them, fail instead of starting."""
    token = _abandoned.set(abandoned)
    try:
        yield
    finally:
        _abandoned.reset(token)


class Pool:
    def __init__(self, config: SandboxConfig, size: int, workers: Sequence[Worker] = ()) -> None:
        """`workers` take the place of `size` local ones."""
        self.config = config
        self.size = size
        self.checked_languages: set[str] = set()
        self._queue: list[Entry] = []
        self._arrivals = itertools.count()
        lock = threading.RLock()
        self._changed = threading.Condition(lock)
        self._resized = threading.Condition(lock)
        self._holds = 0
        self._closed = False
        self._workers = workers or [LocalWorker(config) for _ in range(size)]
        self._in_use = len(self._workers)
        self._threads = [
            threading.Thread(target=self._serve, args=numbered, name="judge", daemon=True)
            for numbered in enumerate(self._workers)
        ]
        for thread in self._threads:
            thread.start()

    def submit(
        self,
        job: WorkItem,
        urgency: float,
        shared: Sequence[SharedArgument] = (),
        keep: Keep = None,
    ) -> Future[Any]:
        """`keep` gets the result before anyone who waits for it."""
        future: Future[Any] = Future()
        with self._changed:
            if self._closed:
                future.set_exception(HarnessError("The judge was closed."))
            else:
                entry = (-urgency, next(self._arrivals), job, shared, keep, future, copy_context())
                heapq.heappush(self._queue, entry)
                self._changed.notify()
        return future

    def map(self, function: Callable[[T], U], items: Sequence[T]) -> Iterator[U]:
        """Has the workers do our own work, such as extraction, before any program that waits."""
        size = max(1, min(ITEMS_PER_JOB, len(items) // self.size))
        parts: list[Future[list[U]]] = [
            self.submit(partial(_apply, function, items[start : start + size]), math.inf)
            for start in range(0, len(items), size)
        ]
        return (result for part in parts for result in part.result())

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Start nothing until a whole batch is in, so that its longest job goes first."""
        with self._changed:
            self._holds += 1
        try:
            yield
        finally:
            with self._changed:
                self._holds -= 1
                self._changed.notify_all()

    def use_at_most(self, workers: int) -> None:
        """The others finish their jobs and end their processes, until they are wanted again."""
        with self._changed:
            if workers != self._in_use:
                self._in_use = workers
                self._changed.notify_all()
                self._resized.notify_all()

    def close(self) -> None:
        """End running programs now. Jobs that have not finished fail."""
        with self._changed:
            self._closed = True
            waiting, self._queue = self._queue, []
            self._changed.notify_all()
            self._resized.notify_all()
        for worker in self._workers:
            worker.interrupt()
        for *_, future, _ in waiting:
            future.set_exception(HarnessError("The judge was closed."))
        for thread in self._threads:
            thread.join()

    def _serve(self, number: int, worker: Worker) -> None:
        while True:
            while entry := self._take(number):
                *_, job, shared, keep, future, context = entry
                # The future's callbacks run here too, and may submit more.
                context.run(self._settle, job, shared, keep, future, worker)
            worker.close()
            with self._changed:
                self._resized.wait_for(lambda: self._closed or number < self._in_use)
                if self._closed:
                    return

    def _take(self, number: int) -> Entry | None:
        """None once the worker with this number is not wanted."""
        with self._changed:
            while not self._closed and number < self._in_use:
                if self._queue and not self._holds:
                    return heapq.heappop(self._queue)
                self._changed.wait()
        return None

    def _settle(
        self,
        job: WorkItem,
        shared: Sequence[SharedArgument],
        keep: Keep,
        future: Future[Any],
        worker: Worker,
    ) -> None:
        if (abandoned := _abandoned.get()) and abandoned.is_set():
            future.set_exception(HarnessError("Nobody waits for this verdict any more."))
            return
        try:
            result = self._run(job, shared, worker)
            if keep:
                keep(result)
        except Exception as error:
            future.set_exception(error)
        else:
            future.set_result(result)

    def _run(self, job: WorkItem, shared: Sequence[SharedArgument], worker: Worker) -> Any:
        for attempt in itertools.count(1):
            try:
                return worker.run(job, shared)
            except Fault as fault:
                if attempt == ATTEMPTS:
                    forget("host")  # it may have lost a guard, so the next run tries them again
                if attempt == ATTEMPTS or self._closed:
                    raise HarnessError(
                        f"The judge failed {attempt} times in a row, through no fault of the "
                        f"program: {fault}. No score is given."
                    ) from fault
                logger.warning("The judge had a fault, and tries again: %s.", fault)
        raise AssertionError("unreachable")


class InlinePool(Pool):
    """It fails the jobs that would keep the others waiting, for the real pool to spread out."""

    def __init__(self, sandbox: Sandbox) -> None:
        super().__init__(sandbox.config, 0)
        self.size = 1
        self._sandbox = sandbox
        self._deadline = time.monotonic() + MOST_SECONDS

    def submit(
        self,
        job: WorkItem,
        urgency: float,
        shared: Sequence[SharedArgument] = (),
        keep: Keep = None,
    ) -> Future[Any]:
        future: Future[Any] = Future()
        try:
            if RUNAWAY_SECONDS <= urgency < math.inf or time.monotonic() > self._deadline:
                raise HarnessError("It was postponed.")
            future.set_result(job(*(argument.value for argument in shared), self._sandbox))
        except HarnessError as error:
            future.set_exception(error)
        return future


def _apply(function: Callable[[T], U], items: Sequence[T], sandbox: Sandbox) -> list[U]:
    return list(map(function, items))
