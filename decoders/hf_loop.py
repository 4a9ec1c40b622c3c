"""The decoding loop of the `hf` back end.

transformers' own `generate` mixes in the checkpoint's sampling defaults, draws a whole batch from
one random stream, and returns nothing until the longest answer is done. This loop does none of it.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from evalharness.decoding.records import Answer
from evalharness.prompting.records import Request

from .hf_batch import Batch
from .hf_sampling import Row, Sampler

PROMPT_TOKENS_AT_ONCE = 2048
REFILL_SHARE = 0.25  # joining copies the cache, so it waits until this much of the batch is free


def decode_all(
    model: Any, sampler: Sampler, requests: Sequence[Request], size: int
) -> Iterator[Answer]:
    """Answer requests that share their sampling values, at most `size` at once."""
    joins = Batch(model, [requests[0].token_ids[:1]]).can_join
    # Like lengths need little padding; the longest go first, to run out of memory early.
    waiting = sorted(requests, key=lambda request: -len(request.token_ids))
    rows: list[Row] = []
    batch = None
    while rows or waiting:
        room = size - len(rows)
        if waiting and (not rows or (joins and room >= min(REFILL_SHARE * size, len(waiting)))):
            admitted, waiting = waiting[:room], waiting[room:]
            batch = _admit(model, batch, [request.token_ids for request in admitted], joins)
            rows += map(sampler.start, admitted)
        assert batch
        tokens = sampler.choose(rows, batch.history, batch.logits)
        answers = [row.add(token) for row, token in zip(rows, tokens.tolist(), strict=True)]
        yield from filter(None, answers)
        places = _unfinished(answers)
        rows = [rows[place] for place in places]
        if rows:
            batch.advance(tokens, places)
        else:
            batch = None


def _admit(model: Any, batch: Batch | None, prompts: Sequence[Sequence[int]], joins: bool) -> Batch:
    if not joins:
        return Batch(model, prompts)
    parts = [batch] if batch else []
    while prompts:  # a few at a time, so that little work goes into padding
        count = max(1, PROMPT_TOKENS_AT_ONCE // len(prompts[0]))
        parts.append(Batch(model, prompts[:count]))
        prompts = prompts[count:]
    parts[0].join(parts[1:])
    return parts[0]


def _unfinished(answers: Sequence[Answer | None]) -> list[int]:
    """The last rows fill the gaps, so that few rows of the cache have to move."""
    places = list(range(len(answers)))
    for place in reversed(range(len(answers))):
        if answers[place]:
            places[place] = places[-1]
            places.pop()
    return places
