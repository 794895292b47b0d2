"""The metadata of each architecture, and a vocabulary."""

import itertools

from .blocks import FILE_TYPES
from .layouts import DELTA_HEAD, DELTA_TAPS, LATENT, LATENT_ROTATED, LATENT_VALUE
from .shapes import Shape

Keys = dict[str, object]


def vocabulary(size: int) -> tuple[list[str], list[str]]:
    """A byte-level BPE vocabulary of letter runs; the last two tokens are BOS and EOS."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [b for b in range(256) if b not in visible]
    tokens = [chr(b) if b in visible else chr(256 + hidden.index(b)) for b in range(256)]
    letters = "abcdefghijklmnopqrstuvwxyz"
    runs = ("".join(run) for n in (2, 3, 4) for run in itertools.product("\u0120" + letters, *[letters] * (n - 1)))
    merged = list(itertools.islice(runs, size - 258))
    return [*tokens, *merged, "<|bos|>", "<|eos|>"], [f"{t[:-1]} {t[-1]}" for t in merged]


def yarn(factor: float) -> Keys:
    return {"rope.scaling.type": "yarn", "rope.scaling.factor": factor, "rope.scaling.original_context_length": 4096}


def qwen35_keys(shape: Shape) -> Keys:
    return {
        "rope.dimension_count": shape.head_dim // 4,
        "rope.dimension_sections": [11, 11, 10, 0],
        "full_attention_interval": shape.period,
        "ssm.conv_kernel": DELTA_TAPS,
        "ssm.state_size": DELTA_HEAD,
        "ssm.group_count": shape.key_heads,
        "ssm.time_step_rank": shape.value_heads,
        "ssm.inner_size": shape.value_heads * DELTA_HEAD,
        **({"expert_shared_feed_forward_length": shape.shared_ffn} if shape.experts else {}),
    }


def gemma4_keys(shape: Shape) -> Keys:
    slides = [not shape.is_global(layer) for layer in range(shape.layers)]
    sizes = ("attention.key_length", "attention.value_length", "rope.dimension_count")
    global_kv_heads = shape.global_kv_heads or shape.kv_heads
    return {
        **{key: 2 * shape.head_dim for key in sizes},
        **{f"{key}_swa": shape.head_dim for key in sizes},
        "feed_forward_length": shape.dense_ffn or shape.ffn,
        "attention.head_count_kv": [shape.kv_heads if local else global_kv_heads for local in slides],
        "attention.sliding_window": shape.window,
        "attention.sliding_window_pattern": slides,
        "attention.shared_kv_layers": shape.borrowing_layers,
        "embedding_length_per_layer_input": shape.per_layer_input,
        "rope.freq_base_swa": 1e4,
        "final_logit_softcapping": 30.0,
    }


def gpt_oss_keys(shape: Shape) -> Keys:
    return {"attention.sliding_window": shape.window, **yarn(32.0)}


def deepseek2_keys(shape: Shape) -> Keys:
    return {
        "feed_forward_length": shape.dense_ffn,
        "leading_dense_block_count": 1,
        "expert_shared_count": shape.shared_ffn // shape.ffn,
        "attention.head_count_kv": 1,
        "attention.q_lora_rank": 0,
        "attention.kv_lora_rank": LATENT,
        "attention.key_length": LATENT + LATENT_ROTATED,
        "attention.value_length": LATENT,
        "attention.key_length_mla": shape.head_dim,
        "attention.value_length_mla": LATENT_VALUE,
        "rope.dimension_count": LATENT_ROTATED,
        "rope.scaling.yarn_log_multiplier": 0.0707,
        **yarn(40.0),
    }


OWN_KEYS = {
    "qwen35": qwen35_keys,
    "qwen35moe": qwen35_keys,
    "gemma4": gemma4_keys,
    "gpt-oss": gpt_oss_keys,
    "deepseek2": deepseek2_keys,
}


def model_keys(name: str, shape: Shape, mix: str) -> Keys:
    model: Keys = {
        "block_count": shape.layers,
        "context_length": 131072,
        "embedding_length": shape.width,
        "feed_forward_length": shape.ffn,
        "attention.head_count": shape.heads,
        "attention.head_count_kv": shape.kv_heads,
        "attention.key_length": shape.head_dim,
        "attention.value_length": shape.head_dim,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "rope.freq_base": shape.rope_base,
        "rope.dimension_count": shape.head_dim,
        "vocab_size": shape.vocab,
    }
    if shape.experts:
        model |= {"expert_count": shape.experts, "expert_used_count": shape.experts_used}
        model["expert_feed_forward_length"] = shape.ffn
    if shape.arch in OWN_KEYS:
        model |= OWN_KEYS[shape.arch](shape)
    return {
        "general.architecture": shape.arch,
        "general.name": f"{name} (random weights)",
        "general.file_type": FILE_TYPES[mix],
        "general.quantization_version": 2,
        **{f"{shape.arch}.{key}": value for key, value in model.items()},
    }


def metadata(name: str, shape: Shape, mix: str) -> Keys:
    tokens, merges = vocabulary(shape.vocab)
    return {
        **model_keys(name, shape, mix),
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "llama-bpe" if shape.arch == "llama" else "qwen2",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": [1] * (shape.vocab - 2) + [3, 3],
        "tokenizer.ggml.merges": merges,
        "tokenizer.ggml.bos_token_id": shape.vocab - 2,
        "tokenizer.ggml.eos_token_id": shape.vocab - 1,
    }
