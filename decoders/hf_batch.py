"""Sequences that go through a transformers model together."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch

from .hf_cache import can_join, join_caches, stack_right

CACHE_NAMES = ("cache", "past_key_values", "cache_params")  # transformers 5 has had all three


class Batch:
    """The sequences, padded on the left, the model's cache of them, and their next logits."""

    def __init__(self, model: Any, prompts: Sequence[Sequence[int]]) -> None:
        self._model = model
        self._parameters = inspect.signature(model.forward).parameters
        self._cache_name = next(name for name in CACHE_NAMES if name in self._parameters)
        # A model without attention (Mamba) is done with the padding after the prompt, and would
        # misread a mask that is longer than its input.
        self._attends = hasattr(model.config.get_text_config(), "num_attention_heads")
        rows = [torch.tensor([prompt], device=model.device) for prompt in prompts]
        width = max(map(len, prompts))
        self._ids = stack_right(rows, width)
        self._mask = stack_right([torch.ones_like(row) for row in rows], width)
        self._cache: Any = None
        self._forward(width)

    @property
    def can_join(self) -> bool:
        return can_join(self._cache)

    @property
    def history(self) -> torch.Tensor:
        """Padding repeats a row's last token, so the repetition penalty sees nothing new in it."""
        return torch.where(self._mask.bool(), self._ids, self._ids[:, -1:])

    def join(self, others: Sequence["Batch"]) -> None:
        """Append their rows, and drop the padding that no row needs any more."""
        batches = [self, *others]
        width = max(int(batch._mask.sum(dim=1).max()) for batch in batches)
        self._ids = stack_right([batch._ids for batch in batches], width)
        self._mask = stack_right([batch._mask for batch in batches], width)
        self._cache = join_caches([batch._cache for batch in batches], width)
        self.logits: torch.Tensor = torch.cat([batch.logits for batch in batches])

    def advance(self, tokens: torch.Tensor, places: Sequence[int]) -> None:
        """Add a token to each row, and go on with only the rows at `places`, in that order."""
        self._ids = torch.cat([self._ids, tokens[:, None]], dim=1)
        self._mask = torch.nn.functional.pad(self._mask, (0, 1), value=1)
        if len(places) < len(tokens):
            index = torch.tensor(places, device=self._ids.device)
            self._ids, self._mask = self._ids[index], self._mask[index]
            self._cache.reorder_cache(index)
        self._forward(1)

    @torch.no_grad()
    def _forward(self, unseen: int) -> None:
        positions = (self._mask.cumsum(dim=1) - 1).clamp(min=0)
        optional = {"position_ids": positions[:, -unseen:], "logits_to_keep": 1}
        output = self._model(
            input_ids=self._ids[:, -unseen:],
            attention_mask=self._mask if self._attends or self._cache is None else None,
            use_cache=True,
            **{self._cache_name: self._cache},
            **{name: value for name, value in optional.items() if name in self._parameters},
        )
        self._cache = getattr(output, self._cache_name)
        self.logits = output.logits[:, -1].to(self._ids.device, torch.float32)
