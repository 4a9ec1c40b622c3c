"""A cap on what a run spends, which holds with requests in flight."""

import re
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from evalharness.generation.run_record import Prices, amount
from evalharness.support.errors import HarnessError

T = TypeVar("T")
TEMPLATE_TOKENS = 1024  # for what a server adds to a prompt, such as its words about tools
REFUSALS = {*range(400, 500), 503, 529} - {408}


class CapReached(HarnessError):
    exit_status = 3


class Budget:
    """A request is sent only while the most that it could cost still fits."""

    def __init__(self, cap: float, prices: Prices) -> None:
        self._cap, self._prices = cap, prices
        self._spent = 0.0
        self._in_flight: list[float] = []
        self._changed = threading.Condition()

    def add_stored(self, rows: Iterable[Mapping[str, Any]]) -> None:
        """Or a job that is started again and again would spend the cap each time."""
        with self._changed:
            self._spent += sum(map(self._prices.of_answer, rows))

    def spend(
        self,
        prompt: object,
        new_tokens: int,
        send: Callable[[], T],
        counts_in: Callable[[T], Mapping[str, Any]],
    ) -> T:
        """No token is shorter than a byte, so the prompt's text bounds its tokens."""
        size = len(str(prompt).encode(errors="replace")) + TEMPLATE_TOKENS
        cost = most = self._prices.cost(size, 0, new_tokens)
        with self._changed:
            while self._spent + sum(self._in_flight) + most > self._cap:
                if not self._in_flight:
                    raise CapReached(
                        f"Stopped by --max-cost {self._cap:g}: {amount(self._spent)} is spent, and "
                        f"the next request could cost {amount(most)}. The answers so far are "
                        "saved. To go on, run the same command with a higher cap, or none."
                    )
                self._changed.wait()
            self._in_flight.append(most)
        try:
            reply = send()
            counts = counts_in(reply)
            if None not in (counts.get("prompt_tokens"), counts.get("completion_tokens")):
                cost = self._prices.of_answer(counts)
            return reply
        except Exception as error:
            # A refusal is free. A request that timed out or broke off may yet be billed.
            status = getattr(error, "status", None) or getattr(error, "status_code", None)
            cost = 0 if status in REFUSALS else most
            raise
        finally:
            with self._changed:
                self._in_flight.remove(most)
                self._spent += cost
                self._changed.notify_all()


def longest_answer(limit: int, extra_inputs: Mapping[str, Any]) -> int:
    """The user's own fields may set a limit in place of ours."""
    limits = [
        longest_answer(limit, value) if isinstance(value, Mapping) else value
        for name, value in extra_inputs.items()
        if isinstance(value, Mapping) or re.search("(?i)tokens$|predict$", name)
    ]
    return max([limit, *(value for value in limits if isinstance(value, int))])
