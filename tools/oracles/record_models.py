"""Records what transformers computes in f32, for tests/engine and tests/cli.

Usage: python tools/oracles/record_models.py (needs torch, transformers and tokenizers)
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from tokenizers import Tokenizer
from transformers import AutoConfig, AutoModelForCausalLM

FIXTURES = Path(__file__).resolve().parents[2] / "tests" / "fixtures" / "models"

COMMON = {
    "vocab_size": 97,
    "hidden_size": 128,
    "intermediate_size": 160,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 256,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000.0,
    "tie_word_embeddings": False,
}
# Short original contexts, so that each scaling changes the result within the prompt.
LLAMA3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 64}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
TINY_MODELS: dict[str, dict[str, Any]] = {
    "llama": {"model_type": "llama", "num_key_value_heads": 2, "tie_word_embeddings": True},
    "llama_linear": {"model_type": "llama", "rope_scaling": {"rope_type": "linear", "factor": 3.0}},
    "llama_llama3": {"model_type": "llama", "rope_scaling": {"rope_type": "llama3", **LLAMA3}, "rope_theta": 5e5},
    "llama_yarn": {"model_type": "llama", "rope_scaling": YARN, "attention_bias": True, "mlp_bias": True},
    "mistral": {"model_type": "mistral", "sliding_window": 40, "head_dim": 128},
    "qwen2": {"model_type": "qwen2", "hidden_size": 192, "num_attention_heads": 3, "rope_theta": 1e6},
    "qwen2_mixed": {"model_type": "qwen2", "use_sliding_window": True, "sliding_window": 70, "max_window_layers": 1},
    "qwen3": {"model_type": "qwen3", "head_dim": 128, "num_attention_heads": 4, "num_key_value_heads": 2},
    "qwen3_yarn": {"model_type": "qwen3", "head_dim": 64, "rope_scaling": {**YARN, "beta_fast": 4, "beta_slow": 2}},
}
TOKENS = [(7 * i * i + 3 * i + i // 5) % 97 for i in range(150)]
ROWS = [0, 1, 17, 39, 40, 41, 47, 48, 63, 64, 65, 69, 70, 95, 96, 111, 127, 128, 129, 143, 144, 147, 148, 149]

SMOLLM_TEXT = (
    "A ridge is a long, narrow stretch of high ground. Rain that falls on one side of it runs into one river, and rain "
    "that falls on the other side runs into another. Walkers like ridges for their views, although the wind can be "
    "strong there and the weather changes quickly. Before they set out, careful walkers check the forecast and pack"
)
SMOLLM_CONTEXT = 34


def seeded_bits(count: int, seed: int) -> NDArray[np.uint64]:
    x = (np.arange(count, dtype=np.uint64) + np.uint64(seed << 32)) * np.uint64(0x9E3779B97F4A7C15)
    return np.asarray((x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9), np.uint64)


def seeded_weight(name: str, shape: list[int], seed: int) -> torch.Tensor:
    """The same values as tests/engine/recorded_models.cpp makes. All are exact in BF16."""
    x = seeded_bits(int(np.prod(shape)), seed)
    unit = torch.from_numpy((x >> np.uint64(58)).astype(np.float32) / 32 - 1).reshape(shape)
    if "norm" in name:
        return 1 + unit / 2
    return unit / (4 if any(part in name for part in ("q_proj", "k_proj", "embed", "lm_head")) else 8)


def log_probabilities(model: Any, tokens: list[int]) -> torch.Tensor:
    return torch.log_softmax(model(torch.tensor([tokens])).logits[0], dim=-1)


def record_tiny(name: str, config: dict[str, Any]) -> None:
    settings = AutoConfig.for_model(**json.loads(json.dumps(config)))
    model = AutoModelForCausalLM.from_config(settings, dtype=torch.float32, attn_implementation="eager").eval()
    tensors = []
    for seed, (tensor, parameter) in enumerate(model.named_parameters()):
        parameter.copy_(seeded_weight(tensor, list(parameter.shape), seed))
        tensors.append([tensor, list(parameter.shape)])
    np.save(FIXTURES / f"{name}.npy", log_probabilities(model, TOKENS)[ROWS].numpy())
    write_json(name, {"config": config, "tensors": tensors, "tokens": TOKENS, "rows": ROWS})


def continue_greedily(model: Any, prompt: list[int]) -> tuple[list[int], list[float]]:
    tokens: list[int] = []
    logprobs = []
    for _ in range(6):
        best = log_probabilities(model, prompt + tokens)[-1].max(dim=0)
        tokens.append(int(best.indices))
        logprobs.append(round(float(best.values), 6))
    return tokens, logprobs


def record_smollm() -> None:
    folder = Path(snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "*.safetensors"]))
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager").eval()
    prompt = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(SMOLLM_TEXT).ids
    tokens, logprobs = continue_greedily(model, prompt)
    losses = []
    for start in range(0, len(prompt) - SMOLLM_CONTEXT + 1, SMOLLM_CONTEXT):
        chunk = prompt[start : start + SMOLLM_CONTEXT]
        rows = log_probabilities(model, chunk)
        losses += [-float(rows[i, chunk[i + 1]]) for i in range(SMOLLM_CONTEXT // 2, SMOLLM_CONTEXT - 1)]
    generation = {"text": SMOLLM_TEXT, "prompt_tokens": prompt, "tokens": tokens, "logprobs": logprobs}
    write_json("smollm", {**generation, "context": SMOLLM_CONTEXT, "perplexity": float(np.exp(np.mean(losses)))})


def record_gpt2() -> None:
    folder = Path(snapshot_download("openai-community/gpt2", allow_patterns=["*.json", "model.safetensors"]))
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager").eval()
    text = SMOLLM_TEXT + " 2½ litres,\n\n  café au lait and"
    prompt = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids
    tokens, logprobs = continue_greedily(model, prompt)
    write_json("gpt2_real", {"text": text, "prompt_tokens": prompt, "tokens": tokens, "logprobs": logprobs})


def write_json(name: str, fields: dict[str, Any]) -> None:
    lines = ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in fields.items())
    (FIXTURES / f"{name}.json").write_text(f"{{\n{lines}\n}}\n")


def main() -> None:
    FIXTURES.mkdir(exist_ok=True)
    with torch.no_grad():
        for name, config in TINY_MODELS.items():
            record_tiny(name, {**COMMON, **config})
        record_smollm()
        record_gpt2()


if __name__ == "__main__":
    main()
