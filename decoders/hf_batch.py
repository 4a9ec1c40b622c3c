"""Our own decoding loop, which fills a batch up again as its answers end."""

import inspect
import logging
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import psutil
import torch
from transformers.cache_utils import DynamicCache, DynamicLayer

from evalharness.generation.answer import Answer
from evalharness.generation.request import Request
from evalharness.support import capacity

from .hf_sampling import Row, Sampler

logger = logging.getLogger("evalharness.decoders.hf")

SPARE_COLUMNS = 128
CACHE_NAMES = ("cache", "past_key_values", "cache_params")  # transformers 5 has had all three
SAFE_SIZE = 4
# Past these, a larger batch is no faster.
LARGEST_ON_CPU = 64
LARGEST_ON_GPU = 256
SHARE_OF_FREE_MEMORY = 0.6
LOGITS_COPIES = 8  # sampling scales and sums them
PROMPT_TOKENS_AT_ONCE = 2048
REFILL_SHARE = 0.25  # joining copies the cache, so it waits until this much of the batch is free


class RoomyLayer(DynamicLayer):
    """`keys` and `values` are views of buffers that have room for more tokens."""

    _buffers: list[torch.Tensor]

    def __init__(self, parts: Sequence[Any], width: int) -> None:
        """Stack the rows of other layers, keeping the last `width` tokens of each."""
        super().__init__()  # type: ignore[no-untyped-call]
        self.device = parts[0].keys.device
        self.is_initialized = True
        self._take(parts, width)

    def update(
        self, key_states: torch.Tensor, value_states: torch.Tensor, *args: Any, **kwargs: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        start = self.get_seq_length()
        end = start + key_states.shape[2]
        if end > self._buffers[0].shape[2]:
            self._take([self], start)
        for buffer, states in zip(self._buffers, (key_states, value_states), strict=True):
            buffer[:, :, start:end] = states
        return self._show(end)

    def reorder_cache(self, beam_idx: torch.LongTensor) -> None:
        """Only the rows whose place changes are copied."""
        index = beam_idx.to(self.device)
        moved = (index != torch.arange(len(index), device=self.device)).nonzero()[:, 0]
        for buffer in self._buffers:
            buffer[moved] = buffer[index[moved]]
        self._buffers = [buffer[: len(index)] for buffer in self._buffers]
        self._show(self.get_seq_length())

    def _take(self, parts: Sequence[Any], width: int) -> None:
        self._buffers = [
            stack_right([part.keys for part in parts], width, SPARE_COLUMNS, dim=2),
            stack_right([part.values for part in parts], width, SPARE_COLUMNS, dim=2),
        ]
        self._show(width)

    def _show(self, width: int) -> tuple[torch.Tensor, torch.Tensor]:
        self.keys, self.values = (buffer[:, :, :width] for buffer in self._buffers)
        return self.keys, self.values


def stack_right(
    tensors: Sequence[torch.Tensor], width: int, spare: int = 0, dim: int = 1
) -> torch.Tensor:
    """Stack rows so that they all end at `width`, with zeros before and `spare` zeros after."""
    shape = [sum(map(len, tensors)), *tensors[0].shape[1:]]
    shape[dim] = width + spare
    stacked = tensors[0].new_zeros(shape)
    for rows, tensor in zip(stacked.split([len(t) for t in tensors]), tensors, strict=True):  # type: ignore[no-untyped-call]
        kept = min(width, tensor.shape[dim])
        rows.narrow(dim, width - kept, kept).copy_(tensor.narrow(dim, -kept, kept))
    return stacked


def can_join(cache: Any) -> bool:
    """Sliding windows and recurrent states are left as transformers keeps them."""
    layers: Any = cache.layers if type(cache) is DynamicCache else [None]
    return all(
        type(layer) in (DynamicLayer, RoomyLayer) and layer.is_initialized for layer in layers
    )


def join_caches(caches: Sequence[Any], width: int) -> Any:
    """Uses them up a layer at a time, so that two whole copies are never held."""
    joined = caches[0]
    for depth in range(len(joined.layers)):
        layer = RoomyLayer([cache.layers[depth] for cache in caches], width)
        for cache in caches:
            cache.layers[depth] = layer
    return joined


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

    def repeat_rows(self, copies: Sequence[int]) -> None:
        if max(copies) > 1:
            index = torch.repeat_interleave(torch.tensor(copies, device=self._ids.device))
            self._ids, self._mask, self.logits = (
                self._ids[index],
                self._mask[index],
                self.logits[index],
            )
            self._cache.reorder_cache(index)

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


def fitting_batch_size(model: Any, tokens: int) -> int:
    """An estimate for sequences of so many tokens. If it is too high, the batch shrinks later."""
    try:
        row = _bytes_per_row(model, tokens)
    except Exception:  # each architecture's config has its own names, and its own errors
        logger.warning(
            "Cannot estimate this model's memory, so it writes %d answers at a time. "
            "--bs sets another number.",
            SAFE_SIZE,
        )
        return SAFE_SIZE
    if gpus := {weight.device for weight in model.parameters() if weight.is_cuda}:
        free, largest = sum(torch.cuda.mem_get_info(gpu)[0] for gpu in gpus), LARGEST_ON_GPU
    else:
        room = capacity.memory() - psutil.Process().memory_info().rss
        free, largest = min(room, psutil.virtual_memory().available), LARGEST_ON_CPU
    return max(1, min(largest, int(SHARE_OF_FREE_MEMORY * free / row)))


def _bytes_per_row(model: Any, tokens: int) -> int:
    config = model.config.get_text_config()
    layers = getattr(config, "per_layer_config", None) or [config] * config.num_hidden_layers
    cache = 2 * sum(map(_key_width, layers)) * tokens * model.dtype.itemsize
    return int(cache + LOGITS_COPIES * config.vocab_size * torch.float32.itemsize)


def _key_width(layer: Any) -> int:
    heads = getattr(layer, "num_attention_heads", 1)
    head_size = getattr(layer, "head_dim", None) or layer.hidden_size // heads
    return int((getattr(layer, "num_key_value_heads", None) or heads) * head_size)


def is_out_of_memory(error: Exception) -> bool:
    """Only CUDA has an error type for it."""
    words = ("out of memory", "can't allocate memory")
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(
        phrase in str(error) for phrase in words
    )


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
        is_due = not rows or (joins and room >= min(REFILL_SHARE * size, len(waiting)))
        if is_due and (count := _admissible(waiting, room, size)):
            admitted, waiting = waiting[:count], waiting[count:]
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


def _admissible(waiting: Sequence[Request], room: int, size: int) -> int:
    """A task's samples start together if a batch can hold them, so that its prompt is read once."""
    count = 0
    for _, samples in groupby(waiting[: room + size], key=lambda request: request.token_ids):
        if count + (more := len([*samples])) > room:
            return room if more > size else count
        count += more
    return count


def _admit(model: Any, batch: Batch | None, prompts: Sequence[Sequence[int]], joins: bool) -> Batch:
    if not joins:
        return Batch(model, prompts)
    parts = [batch] if batch else []
    runs = [(prompt, len([*copies])) for prompt, copies in groupby(prompts)]
    while runs:  # a few at a time, so that little work goes into padding
        count = max(1, PROMPT_TOKENS_AT_ONCE // len(runs[0][0]))
        parts.append(Batch(model, [prompt for prompt, _ in runs[:count]]))
        parts[-1].repeat_rows([copies for _, copies in runs[:count]])
        runs = runs[count:]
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
