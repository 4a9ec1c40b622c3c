"""The queue of jobs, and for each worker a thread that hands it the most urgent one."""

import heapq
import itertools
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import Context, ContextVar, copy_context
from typing import Any

from evalharness.errors import HarnessError
from evalharness.judge.workers import Job, LocalWorker, Parcel, Worker
from evalharness.sandbox.policy import Fault
from evalharness.sandbox.recipe import Recipe

logger = logging.getLogger(__name__)

ATTEMPTS = 3

Keep = Callable[[Any], None] | None
Entry = tuple[float, int, Job, Sequence[Parcel], Keep, Future[Any], Context]

_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


@contextmanager
def dropping_jobs_once(abandoned: threading.Event) -> Iterator[None]:
    """Once it is set, jobs submitted here, and those chained to them, fail instead of starting."""
    token = _abandoned.set(abandoned)
    try:
        yield
    finally:
        _abandoned.reset(token)


class Pool:
    def __init__(self, recipe: Recipe, size: int, workers: Sequence[Worker] = ()) -> None:
        """`workers` take the place of `size` local ones."""
        self.recipe = recipe
        self.size = size
        self._queue: list[Entry] = []
        self._arrivals = itertools.count()
        lock = threading.RLock()
        self._changed = threading.Condition(lock)
        self._resized = threading.Condition(lock)
        self._holds = 0
        self._closed = False
        self._workers = workers or [LocalWorker(recipe) for _ in range(size)]
        self._in_use = len(self._workers)
        self._threads = [
            threading.Thread(target=self._serve, args=numbered, name="judge", daemon=True)
            for numbered in enumerate(self._workers)
        ]
        for thread in self._threads:
            thread.start()

    def submit(
        self, job: Job, urgency: float, parcels: Sequence[Parcel] = (), keep: Keep = None
    ) -> Future[Any]:
        """`keep` gets the result before anyone who waits for it."""
        future: Future[Any] = Future()
        with self._changed:
            if self._closed:
                future.set_exception(HarnessError("The judge was closed."))
            else:
                entry = (-urgency, next(self._arrivals), job, parcels, keep, future, copy_context())
                heapq.heappush(self._queue, entry)
                self._changed.notify()
        return future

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
                *_, job, parcels, keep, future, context = entry
                # The future's callbacks run here too, and may submit more.
                context.run(self._settle, job, parcels, keep, future, worker)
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
        self, job: Job, parcels: Sequence[Parcel], keep: Keep, future: Future[Any], worker: Worker
    ) -> None:
        if (abandoned := _abandoned.get()) and abandoned.is_set():
            future.set_exception(HarnessError("Nobody waits for this verdict any more."))
            return
        try:
            result = self._run(job, parcels, worker)
            if keep:
                keep(result)
        except Exception as error:
            future.set_exception(error)
        else:
            future.set_result(result)

    def _run(self, job: Job, parcels: Sequence[Parcel], worker: Worker) -> Any:
        for attempt in itertools.count(1):
            try:
                return worker.run(job, parcels)
            except Fault as fault:
                if attempt == ATTEMPTS or self._closed:
                    raise HarnessError(
                        f"The judge failed {attempt} times in a row, through no fault of the "
                        f"program: {fault}. No score is given."
                    ) from fault
                logger.warning("The judge had a fault, and tries again: %s.", fault)
        raise AssertionError("unreachable")
