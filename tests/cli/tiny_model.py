"""Writes small Llama folders that run in milliseconds."""

import json
import struct
from pathlib import Path

import numpy as np

TOKENIZER = Path(__file__).resolve().parents[1] / "fixtures" / "tokenizer" / "llama3" / "tokenizer.json"
BOS, END_OF_TEXT, END_OF_MESSAGE, END_OF_TURN = 641, 642, 643, 644
VOCABULARY, WIDTH = 645, 64
TEMPLATE = "{{ bos_token }}{% for m in messages %}{{ m.role }}: {{ m.content }}<|eot_id|>{% endfor %}assistant:"


def token(spelling):
    return json.loads(TOKENIZER.read_text())["model"]["vocab"][spelling]


def random_weights(seed=0):
    random = np.random.default_rng(seed)
    weights = {name: random.normal(size=(VOCABULARY, WIDTH)) / 4 for name in ("model.embed_tokens", "lm_head")}
    weights["model.norm"] = np.ones(WIDTH)
    for layer in ("model.layers.0", "model.layers.1"):
        for name in [f"self_attn.{part}" for part in "qkvo"] + ["mlp.gate", "mlp.up", "mlp.down"]:
            weights[f"{layer}.{name}_proj"] = random.normal(size=(WIDTH, WIDTH)) / 8
        for name in ("input", "post_attention"):
            weights[f"{layer}.{name}_layernorm"] = np.ones(WIDTH)
    return weights


def scripted_weights(script):
    """A model that follows each token of the script with the next, and any other token with the first."""
    weights = {name: values if values.ndim == 1 else values * 0 for name, values in random_weights().items()}
    weights["model.embed_tokens"][:, 0] = 1
    for place, scripted in enumerate(script):
        weights["lm_head"][scripted, place] = 10
        weights["model.embed_tokens"][scripted] = np.eye(WIDTH)[place + 1]
    return weights


def write_model(folder, weights, generation=None, context=256, config=None):
    folder.mkdir()
    sizes = {"hidden_size": WIDTH, "intermediate_size": WIDTH, "num_hidden_layers": 2, "num_attention_heads": 1}
    files = {
        "config": {"model_type": "llama", "vocab_size": VOCABULARY, "max_position_embeddings": context, **sizes},
        "generation_config": {"eos_token_id": END_OF_TEXT, **(generation or {})},
        "tokenizer_config": {"bos_token": "<|begin_of_text|>", "chat_template": TEMPLATE},
    }
    files["config"] |= config or {}
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    (folder / "tokenizer.json").write_bytes(TOKENIZER.read_bytes())
    named = {name if name.endswith(("A_log", "dt_bias")) else f"{name}.weight": each for name, each in weights.items()}
    write_safetensors(folder / "model.safetensors", named)
    return folder


def write_safetensors(path, tensors):
    header, data = {}, b""
    for name, values in tensors.items():
        offsets = [len(data), len(data) + 4 * values.size]
        header[name] = {"dtype": "F32", "shape": values.shape, "data_offsets": offsets}
        data += values.astype("<f4").tobytes()
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def write_endless_model(folder):
    """A model that says "a" until it is stopped."""
    weights = scripted_weights([token("a")])
    weights["model.embed_tokens"][token("a")] = weights["model.embed_tokens"][0]
    return write_model(folder, weights, context=1 << 16)


def write_qwen3_encoder(folder, ranks):
    """A Qwen3 that embeds by its last token, as sentence-transformers saves it, or one that scores a pair."""
    weights = random_weights()
    head = weights.pop("lm_head")
    weights |= {f"model.layers.{i}.self_attn.{part}_norm": np.ones(WIDTH) for i in range(2) for part in "qk"}
    write_model(folder, weights | ({"score": head[:1]} if ranks else {}), context=1024)
    config = json.loads((folder / "config.json").read_text())
    config |= {"model_type": "qwen3", "head_dim": WIDTH, "num_key_value_heads": 1, "tie_word_embeddings": True}
    if ranks:
        config |= {"architectures": ["Qwen3ForSequenceClassification"], "id2label": {"0": "relevance"}}
    else:
        (folder / "1_Pooling").mkdir()
        (folder / "1_Pooling/config.json").write_text('{"pooling_mode_lasttoken": true}')
        pooling = {"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}
        (folder / "modules.json").write_text(json.dumps([pooling]))
    (folder / "config.json").write_text(json.dumps(config))
    return folder
