"""The tokens behind a run's answers, and what they cost."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from evalharness.errors import InputError

COUNTS = ("prompt_tokens", "completion_tokens", "reasoning_tokens", "cached_tokens")
OPTIONAL_COUNTS = ("reasoning_tokens", "cached_tokens", "seconds")  # only some back ends give them


@dataclass(frozen=True)
class Prices:
    """For a million tokens, in any currency."""

    input_price: float | None = None
    output_price: float | None = None
    cached_input_price: float | None = None

    def __post_init__(self) -> None:
        if self.are_given and None in (self.input_price, self.output_price):
            raise InputError("A cost needs both --input-price and --output-price.")

    @property
    def are_given(self) -> bool:
        return any(price is not None for price in vars(self).values())

    def cost(self, prompt: int, cached: int, completion: int) -> float:
        full = self.input_price or 0
        reduced = full if self.cached_input_price is None else self.cached_input_price
        output = completion * (self.output_price or 0)
        return ((prompt - cached) * full + cached * reduced + output) / 1e6


def token_counts(answers: Iterable[Mapping[str, Any]]) -> dict[str, int]:
    """As a run record holds them."""
    counts = dict.fromkeys(["answers", *COUNTS, "uncounted_answers"], 0)
    for answer in answers:
        counts["answers"] += 1
        counts["uncounted_answers"] += answer.get("completion_tokens") is None
        for name in COUNTS:
            counts[name] += answer.get(name) or 0
    return counts


def usage_lines(record: Mapping[str, Any] | None, prices: Prices) -> Iterator[str]:
    """`record` is a run record."""
    counts = {name: value for name, value in (record or {}).items() if type(value) is int}
    prompt, completion, reasoning, cached = (counts.get(name, 0) for name in COUNTS)
    if not (prompt or completion):
        if prices.are_given:
            yield "Cost: unknown, since these answers came without token counts"
        return
    uncounted = counts.get("uncounted_answers", 0)
    yield (
        f"Tokens of the {counts.get('answers', 0)} stored answers: "
        + f"{prompt:,} input"
        + f" ({cached:,} cached)" * bool(cached)
        + f", {completion:,} output"
        + f" ({reasoning:,} reasoning)" * bool(reasoning)
        + f". {uncounted} answers came without counts" * bool(uncounted)
    )
    if prices.are_given:
        cost = prices.cost(prompt, cached, completion)
        figure = f"{cost:,.2f}" if cost >= 1 else f"{cost:.4f}"
        yield f"Cost at the given prices: {'at least ' * bool(uncounted)}{figure}"
