"""How the `hf` back end chooses each token, and where an answer ends."""

import math
from collections.abc import Sequence
from random import Random
from typing import Any

import torch
import transformers
from transformers import GenerationConfig, LogitsProcessorList, StoppingCriteriaList

from evalharness.generation.answer import LENGTH, STOP, Answer
from evalharness.generation.request import Request, Sampling
from evalharness.generation.tokenizer import Tokenizer
from evalharness.support.errors import HarnessError


class Sampler:
    def __init__(self, model: Any, tokenizer: Tokenizer, sampling: Sampling, masks: bool) -> None:
        configured = model.generation_config.eos_token_id  # none, one or a list
        self._end_ids = {tokenizer.pretrained.eos_token_id}
        self._end_ids.update(configured if isinstance(configured, list) else [configured])
        self._tokenizer = tokenizer
        self._is_greedy = sampling.temperature == 0
        self._top_p = sampling.top_p
        self._processors = logits_processors(sampling)
        self._masked: list[int] | None = None if masks else []

    def start(self, request: Request) -> "Row":
        return Row(request, self._tokenizer, self._end_ids)

    def choose(
        self, rows: Sequence["Row"], history: torch.Tensor, logits: torch.Tensor
    ) -> torch.Tensor:
        """The next token of each row."""
        if self._masked is None:  # only the logits say for certain how many ids the model has
            self._masked = self._tokenizer.unknown_ids(logits.shape[1])
        logits[:, self._masked] = -math.inf
        for row, own in zip(rows, logits, strict=True):
            row.restrict(own)
        scores: torch.Tensor = self._processors(history, logits)
        scores = scores if self._is_greedy else scores.softmax(dim=-1)
        if scores.max().isnan():
            raise HarnessError("The model's output is not a number. Try another --dtype.")
        if self._is_greedy:
            return scores.argmax(dim=-1)
        return draw(scores, self._top_p, [row.random for row in rows])


def draw(chances: torch.Tensor, top_p: float, randoms: Sequence[Random]) -> torch.Tensor:
    """A token for each row, from its nucleus: those whose likelier tokens sum to at most `top_p`.

    Sorting the vocabulary would take a fifth of a small model's time. So a token outside the
    nucleus is drawn again, from those that are likelier than it, as in FlashInfer.
    """
    totals = chances.cumsum(dim=1)
    points = totals.new_tensor([[random.random()] for random in randoms]) * totals[:, -1:]
    tokens = torch.searchsorted(totals, points, right=True).clamp(max=chances.shape[1] - 1)
    own = chances.gather(1, tokens)
    likelier = chances * (chances > own)
    # Rounding can land on a token that has no chance at all.
    is_outside = (likelier.sum(dim=1) > top_p) | (own[:, 0] == 0)
    if again := is_outside.nonzero()[:, 0].tolist():
        tokens[again, 0] = draw(likelier[again], top_p, [randoms[row] for row in again])
    return tokens[:, 0]


def logits_processors(sampling: Sampling) -> Any:
    """In vLLM's order, which ends with top-p, so that both engines have one distribution."""
    steps: list[Any] = []
    if sampling.repetition_penalty != 1:
        penalty = float(sampling.repetition_penalty)
        steps.append(transformers.RepetitionPenaltyLogitsProcessor(penalty))
    if sampling.temperature > 0:
        steps.append(transformers.TemperatureLogitsWarper(float(sampling.temperature)))
        if sampling.min_p > 0:
            steps.append(transformers.MinPLogitsWarper(sampling.min_p))
        if sampling.top_k > 0:
            steps.append(transformers.TopKLogitsWarper(sampling.top_k))
    return transformers.LogitsProcessorList(steps)


class Row:
    """One answer in the making."""

    def __init__(self, request: Request, tokenizer: Tokenizer, end_ids: set[int]) -> None:
        self._request = request
        self._tokenizer = tokenizer
        self._end_ids = end_ids | tokenizer.stop_ids(request.stops)
        self.random = Random(request.seed)
        self._new_ids: list[int] = []
        # A token is at least a byte, so this many tokens hold any stop that has just ended.
        self._window = 1 + max((len(stop.encode()) for stop in request.stops), default=0)

    def restrict(self, logits: torch.Tensor) -> None:
        if not self._new_ids and (allowed := list(self._request.first_tokens)):
            kept = logits[allowed]
            logits.fill_(-math.inf)[allowed] = kept

    def add(self, token: int) -> Answer | None:
        """Give the answer if this token ends it."""
        self._new_ids.append(token)
        if token in self._end_ids:
            return self._answer(self._new_ids[:-1], STOP)
        tail = self._tokenizer.decode(self._new_ids[-self._window :])
        if any(stop in tail for stop in self._request.stops):
            answer = self._answer(self._new_ids, STOP)
            if any(stop in answer.text for stop in self._request.stops):  # not in the healed text
                return answer
        if len(self._new_ids) >= self._request.max_new_tokens:
            return self._answer(self._new_ids, LENGTH)
        return None

    def _answer(self, text_ids: Sequence[int], finish_reason: str) -> Answer:
        request = self._request
        return Answer(
            request.task_id,
            request.index,
            self._tokenizer.answer_text(request, text_ids),
            finish_reason=finish_reason,
            prompt_tokens=len(request.token_ids),
            completion_tokens=len(self._new_ids),
        )


def generate_alone(model: Any, sampler: Sampler, request: Request) -> Answer:
    row, answer = sampler.start(request), None

    def force_choice(history: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        nonlocal answer
        if answer:  # on some devices `generate` learns of the end a step late
            return logits
        token = sampler.choose([row], history, logits)
        answer = row.add(int(token))
        return torch.full_like(logits, -math.inf).index_fill(1, token, 0)

    def is_done(history: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
        return torch.tensor([answer is not None], device=history.device)

    ids = torch.tensor([request.token_ids], device=model.device)
    # `generate` fills whatever it is not given from the checkpoint's defaults, so they are hidden.
    defaults = model.generation_config
    model.generation_config = GenerationConfig(  # type: ignore[no-untyped-call]
        bos_token_id=defaults.bos_token_id, decoder_start_token_id=defaults.decoder_start_token_id
    )
    try:
        model.generate(
            input_ids=ids,
            attention_mask=torch.ones_like(ids),
            max_new_tokens=request.max_new_tokens,
            logits_processor=LogitsProcessorList([force_choice]),
            stopping_criteria=StoppingCriteriaList([is_done]),
        )
    finally:
        model.generation_config = defaults
    assert answer
    return answer
