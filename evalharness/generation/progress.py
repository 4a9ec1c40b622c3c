"""How a run stands while it goes on: a bar on a terminal, and an occasional line in a log."""

import logging
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, wait
from statistics import fmean
from typing import Any

from tqdm import tqdm

from evalharness.core.verdict import Verdict
from evalharness.generation.answer import LENGTH
from evalharness.generation.budget import CapReached
from evalharness.generation.run_record import Prices, amount

logger = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 60


class Progress:
    """As a context, it tells the score so far if Ctrl-C or the cap ends the run."""

    def __init__(self, total: int, prices: Prices) -> None:
        self._total, self._prices = total, prices
        self._answers = self._cut_off = self._tokens = 0
        self._cost = 0.0
        self._pending: deque[tuple[str, Future[Verdict]]] = deque()
        self._judged, self._passed = Counter[str](), Counter[str]()

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, CapReached):
            wait([verdict for _, verdict in self._pending])
        self._pending = deque(pair for pair in self._pending if pair[1].done())
        if isinstance(error, CapReached | KeyboardInterrupt) and self._answers:
            logger.info("PARTIAL, after %d of %d answers: %s", self._answers, self._total, self)

    def count(self, rows: Iterable[Mapping[str, Any]]) -> None:
        """Of raw answers."""
        for row in rows:
            self._answers += 1
            self._cut_off += row.get("finish_reason") == LENGTH
            self._tokens += (row.get("prompt_tokens") or 0) + (row.get("completion_tokens") or 0)
            self._cost += self._prices.of_answer(row)

    def shown(self, rows: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        told = time.monotonic()
        with tqdm(
            desc="Generating", total=self._total, initial=self._answers, leave=False, disable=None
        ) as bar:
            for row in rows:
                self.count([row])
                yield row
                if not bar.disable:
                    bar.set_postfix_str(str(self), refresh=False)
                    bar.update()
                elif time.monotonic() - told >= SECONDS_BETWEEN_LINES:
                    told = time.monotonic()
                    logger.info("%d of %d answers: %s", self._answers, self._total, self)

    def watch(self, task_id: str, verdict: Future[Verdict]) -> None:
        self._pending.append((task_id, verdict))

    def __str__(self) -> str:
        while self._pending and self._pending[0][1].done():
            task_id, verdict = self._pending.popleft()
            if not (verdict.cancelled() or verdict.exception()):
                self._passed[task_id] += not verdict.result().failure
                self._judged[task_id] += 1
        rates = [self._passed[task] / count for task, count in self._judged.items()]
        parts = [f"score {fmean(rates):.3f} on {len(rates)} tasks"] if rates else []
        parts += [f"{self._cut_off} cut off", f"{self._tokens:,} tokens"]
        return ", ".join(
            [*parts, f"cost {amount(self._cost)}"] if self._prices.are_given else parts
        )
