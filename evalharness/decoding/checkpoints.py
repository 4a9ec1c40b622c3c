"""What can be told of a checkpoint without reading all of its weights."""

import hashlib
import os
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from evalharness.decoding.records import ModelSettings
from evalharness.errors import InputError

WEIGHT_FILES = (
    "*.safetensors",
    "pytorch_model*.bin",
    "adapter_model.bin",
    "*.gguf",
    "*config.json",
)
LONGROPE = ("longrope", "su")
BLOCKS, BLOCK_SIZE = 1024, 4096


def identify_checkpoint(settings: ModelSettings) -> dict[str, str | None]:
    weights: str | None
    if os.path.exists(settings.model):
        weights = fingerprint(Path(settings.model, settings.engine_args.get("subfolder", "")))
    else:
        weights = _hub_revision(settings)
    adapter = fingerprint(adapter_folder(settings.adapter)) if settings.adapter else None
    return {"weights": weights, "adapter_weights": adapter}


def fingerprint(path: Path) -> str:
    """Of blocks spread evenly over each file: training changes nearly every one."""
    files = [path] if path.is_file() else {f for name in WEIGHT_FILES for f in path.glob(name)}
    checksum = hashlib.sha256()
    for name in sorted(files):
        size = name.stat().st_size
        checksum.update(b"%d" % size)
        with name.open("rb") as file:
            for offset in range(0, size, max(BLOCK_SIZE, size // BLOCKS)):
                file.seek(offset)
                checksum.update(file.read(BLOCK_SIZE))
    return f"fingerprint {checksum.hexdigest()[:16]}"


def adapter_folder(adapter: str) -> Path:
    """Downloads it, if it is a name on the hub."""
    try:
        if not (folder := Path(adapter)).is_dir():
            from huggingface_hub import snapshot_download

            folder = Path(snapshot_download(adapter, allow_patterns="adapter_*"))
        (folder / "adapter_config.json").stat()
    except Exception as error:  # the hub has errors of its own
        raise InputError(f"{adapter!r} is not a LoRA adapter's folder or name: {error}") from error
    return folder


def longrope_switch(config: Mapping[str, Any]) -> int | None:
    """The length past which a LongRoPE model (Phi-3.5, Phi-4-mini) rescales all its positions."""
    config = config.get("text_config") or config
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    key = "original_max_position_embeddings"
    for values in (rope, *rope.values()):  # they may be given for each type of layer
        if isinstance(values, dict) and values.get("rope_type", values.get("type")) in LONGROPE:
            return int(config.get(key) or values.get(key) or config["max_position_embeddings"])
    return None


def _hub_revision(settings: ModelSettings) -> str | None:
    """Loading the tokenizer has put the config into the cache, under its commit."""
    if not find_spec("huggingface_hub"):
        return None
    from huggingface_hub import try_to_load_from_cache

    where = {key: settings.engine_args.get(key) for key in ("revision", "cache_dir")}
    try:
        config = try_to_load_from_cache(settings.model, "config.json", **where)
    except ValueError:  # not a name that the hub could have
        return None
    return f"revision {Path(config).parent.name}" if isinstance(config, str) else None
