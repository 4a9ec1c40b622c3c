"""The architectures on which our own decoding loop gives the same answers as `generate`."""

from typing import Any

# By `model_type`. tests/decoders/test_hf_architectures.py tries every one, alone and in batches.
BATCHED = frozenset(
    """
    apertus arcee bamba bloom codegen cohere cohere2 deepseek_v2 deepseek_v3 ernie4_5 ernie4_5_moe
    exaone4 falcon falcon_h1 falcon_mamba gemma gemma2 gemma3 gemma3_text gemma3n_text gemma4
    gemma4_text glm glm4 glm4_moe glm4_moe_lite gpt2 gpt_bigcode gpt_neo gpt_neox gpt_oss gptj
    granite granitemoe granitemoehybrid hunyuan_v1_dense jamba lfm2 lfm2_moe llama
    mamba mamba2 minimax_m2 ministral ministral3 mistral mistral3 mixtral mpt nemotron nemotron_h
    olmo olmo2 olmo3 olmoe opt phi phi3 phimoe qwen2 qwen2_moe qwen3 qwen3_5_moe_text qwen3_5_text
    qwen3_moe qwen3_next seed_oss smollm3 stablelm starcoder2 xglm
    """.split()  # noqa: SIM905
)


def runs_in_batches(model: Any) -> bool:
    """A checkpoint's own code may do anything under a known name."""
    return model.config.model_type in BATCHED and type(model).__module__.startswith("transformers.")
