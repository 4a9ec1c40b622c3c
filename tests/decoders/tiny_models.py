"""Tiny random models of any architecture, made by shrinking its default config."""

from dataclasses import fields

from tests.generating import build_tokenizer

SIZES = {
    32: "hidden_size d_model n_embd embed_dim word_embed_proj_dim lru_width "
    "attention_hidden_size intermediate_size ffn_dim d_ff n_inner ffn_hidden_size "
    "moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size "
    "intermediate_size_mlp decoder_ffn_dim encoder_ffn_dim",
    16: "head_dim global_head_dim v_head_dim kv_lora_rank q_lora_rank index_head_dim d_kv "
    "linear_key_head_dim linear_value_head_dim mamba_d_head mamba_head_dim",
    8: "qk_rope_head_dim qk_nope_head_dim rotary_dim sliding_window attention_window_size "
    "attention_chunk_size index_topk state_size mamba_d_state ssm_state_size chunk_size "
    "mamba_chunk_size floor_scale hidden_size_per_layer_input",
    4: "num_experts num_local_experts n_routed_experts moe_num_experts mamba_n_heads "
    "mamba_num_heads num_hidden_layers n_layer n_layers num_layers decoder_layers encoder_layers",
    2: "num_attention_heads num_key_value_heads n_head n_heads num_heads attention_heads "
    "num_experts_per_tok moe_k index_n_heads linear_num_key_heads linear_num_value_heads "
    "decoder_attention_heads encoder_attention_heads",
    1: "n_group topk_group n_groups first_k_dense_replace depth",
}
SMALL = {name: size for size, names in SIZES.items() for name in names.split()}
HYBRID = {"attn_layer_period": 2, "attn_layer_offset": 1}
WINDOWS = {"layer_types": ["sliding_attention", "full_attention"] * 2}
PARTICULAR = {
    "bamba": {"attn_layer_indices": [1, 3]},
    "codegen": {"n_head": 4},
    "deepseek_v2": {"head_dim": 8},
    "falcon_h1": {"mamba_d_ssm": 64},
    "gemma3_text": WINDOWS,
    "gemma3n_text": {**WINDOWS, "num_kv_shared_layers": 2},
    "gpt_neo": {"attention_types": [[["global", "local"], 2]], "window_size": 8},
    "granitemoehybrid": {"layer_types": ["mamba", "attention"] * 2},
    "jamba": HYBRID,
    "lfm2": {"full_attn_idxs": [1, 3]},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"] * 2},
    "mamba2": {"num_heads": 4},
    "ministral3": {
        "rope_parameters": {
            "rope_type": "default",
            "rope_theta": 10000.0,
            "llama_4_scaling_beta": 0.5,
            "original_max_position_embeddings": 8,
        }
    },
    "t5": {"decoder_start_token_id": 0, "initializer_factor": 5.0},
}


def small_values(config_class, vocabulary):
    values = SMALL | {
        "vocab_size": vocabulary,
        "vocab_size_per_layer_input": vocabulary,
        "initializer_range": 0.3,
        "tie_word_embeddings": False,  # or it mostly repeats its last token
        "pad_token_id": 0,
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    names = {field.name for field in fields(config_class)}
    if "qk_rope_head_dim" in names:
        names.discard("head_dim")
    chosen = {name: value for name, value in values.items() if name in names}
    defaults = config_class() if config_class.sub_configs else None
    for name in config_class.sub_configs:
        if (part := getattr(defaults, name, None)) is not None:
            chosen[name] = small_values(type(part), vocabulary)
    return chosen | PARTICULAR.get(config_class.model_type, {})


def build_architecture(folder, architecture, auto_class="AutoModelForCausalLM", **values):
    """Saves it, and gives it as loaded from there."""
    tokenizer = build_tokenizer()
    import torch
    import transformers

    torch.manual_seed(0)
    config_class = transformers.CONFIG_MAPPING[architecture]
    config = config_class(**small_values(config_class, len(tokenizer)) | values)
    auto = getattr(transformers, auto_class)
    auto.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return auto.from_pretrained(folder)


def longrope(head_size, switch):
    factors = {"short_factor": [1.0] * (head_size // 2), "long_factor": [8.0] * (head_size // 2)}
    rope = {"rope_type": "longrope", "rope_theta": 10000.0, **factors}
    return {"original_max_position_embeddings": switch, "rope_parameters": rope}
