"""A pool for use inside a worker, which so does many quick jobs for one exchange with its owner."""

import math
import time
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

from evalharness.errors import HarnessError
from evalharness.judge.batch import RUNAWAY_SECONDS
from evalharness.judge.pool import Keep, Pool
from evalharness.judge.workers import Job, Parcel
from evalharness.sandbox.sandbox import Sandbox

MOST_SECONDS = 0.5


class InlinePool(Pool):
    """It fails the jobs that would keep the others waiting, for the real pool to spread out."""

    def __init__(self, sandbox: Sandbox) -> None:
        super().__init__(sandbox.recipe, 0)
        self.size = 1
        self._sandbox = sandbox
        self._deadline = time.monotonic() + MOST_SECONDS

    def submit(
        self, job: Job, urgency: float, parcels: Sequence[Parcel] = (), keep: Keep = None
    ) -> Future[Any]:
        future: Future[Any] = Future()
        try:
            if RUNAWAY_SECONDS <= urgency < math.inf or time.monotonic() > self._deadline:
                raise HarnessError("It was postponed.")
            future.set_result(job(*(parcel.value for parcel in parcels), self._sandbox))
        except HarnessError as error:
            future.set_exception(error)
        return future
