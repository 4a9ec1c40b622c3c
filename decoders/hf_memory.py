"""How many sequences the `hf` back end runs at once."""

import logging
from typing import Any

import psutil
import torch

from evalharness.support import capacity

logger = logging.getLogger("evalharness.decoders.hf")

SAFE_SIZE = 4
# Past these, a larger batch is no faster.
LARGEST_ON_CPU = 64
LARGEST_ON_GPU = 256
SHARE_OF_FREE_MEMORY = 0.6
LOGITS_COPIES = 8  # sampling sorts and sums them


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
