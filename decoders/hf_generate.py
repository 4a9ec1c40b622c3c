"""One answer at a time through transformers' `generate`, where our own loop is not known to work.

`generate` looks after the model's cache and positions. The tokens are still chosen by us, so a
sample is the same whichever way it takes.
"""

import math
from typing import Any

import torch
from transformers import GenerationConfig, LogitsProcessorList, StoppingCriteriaList

from evalharness.decoding.records import Answer
from evalharness.prompting.records import Request

from .hf_sampling import Sampler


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
