"""The pieces that oversized inputs are made of."""

import json
import math
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

TOKENIZER = Path(__file__).resolve().parents[2] / "tests/fixtures/tokenizer/llama3/tokenizer.json"
TEMPLATE = "{% if tools %}{{ tools | tojson }}{% endif %}{% for m in messages %}{{ m.content }}<|eot_id|>{% endfor %}"
MIB = 1 << 20
VOCABULARY, WIDTH = 645, 32
U8, U32, STRING, ARRAY = 0, 4, 8, 9


@dataclass
class Sparse:
    """A file that ends in zeros, which take no room on the disk."""

    start: bytes
    zeros: int


# Anything else is written as JSON.
Files = dict[str, bytes | str | Sparse | Any]


def write_files(folder: Path, files: Files) -> None:
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        start = content.start if isinstance(content, Sparse) else content
        with path.open("wb") as file:
            file.write(as_bytes(start))
            if isinstance(content, Sparse):
                file.truncate(len(start) + content.zeros)


def as_bytes(content: Any) -> bytes:
    return (
        content
        if isinstance(content, bytes)
        else (content if isinstance(content, str) else json.dumps(content)).encode()
    )


def listed(item: str, count: int) -> str:
    """A JSON list of copies."""
    return "[" + (item + ",") * (count - 1) + item + "]"


def keyed(count: int) -> str:
    """A JSON object."""
    return '{"' + '":0,"'.join(map(str, range(count))) + '":0}'


def counted(data: bytes) -> bytes:
    return struct.pack("<Q", len(data)) + data


def gguf(keys: dict[str, bytes] | None = None, shapes: dict[str, list[int]] | None = None) -> Sparse:
    """`keys` have their type and value as the file holds them. Tensors are f32 zeros, with the row length first."""
    keys, shapes = keys or {}, shapes or {}
    parts = [b"GGUF", struct.pack("<IQQ", 3, len(shapes), len(keys))]
    parts += [counted(name.encode()) + value for name, value in keys.items()]
    end = 0
    for name, shape in shapes.items():
        parts += [counted(name.encode()), struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, 0, end)]
        end += -(-4 * math.prod(shape) // 32) * 32
    header = b"".join(parts)
    return Sparse(header, -len(header) % 32 + min(end, 1 << 30))


def number_key(value: int) -> bytes:
    return struct.pack("<II", U32, value)


def text_key(text: str) -> bytes:
    return struct.pack("<I", STRING) + counted(text.encode())


def safetensors(shapes: dict[str, list[int]]) -> Sparse:
    header, end = {}, 0
    for name, shape in shapes.items():
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [end, end := end + 4 * math.prod(shape)]}
    return Sparse(counted(json.dumps(header).encode()), end)


def tokenizer(**changes: Any) -> Files:
    return {"model/tokenizer.json": json.loads(TOKENIZER.read_text(encoding="utf-8")) | changes}


def llama(layers: int = 1, **changes: Any) -> Files:
    """The folder `model`: a Llama whose weights are zeros."""
    shapes = {"model.embed_tokens.weight": [VOCABULARY, WIDTH], "model.norm.weight": [WIDTH]}
    for layer in range(layers):
        for name in [f"self_attn.{part}" for part in "qkvo"] + ["mlp.gate", "mlp.up", "mlp.down"]:
            shapes[f"model.layers.{layer}.{name}_proj.weight"] = [WIDTH, WIDTH]
        for name in ("input", "post_attention"):
            shapes[f"model.layers.{layer}.{name}_layernorm.weight"] = [WIDTH]
    config = {"model_type": "llama", "vocab_size": VOCABULARY, "hidden_size": WIDTH, "intermediate_size": WIDTH}
    config |= {"num_hidden_layers": layers, "num_attention_heads": 1, "max_position_embeddings": 4096}
    return tokenizer() | {
        "model/config.json": config | {"tie_word_embeddings": True} | changes,
        "model/chat_template.jinja": TEMPLATE,
        "model/model.safetensors": safetensors(shapes),
    }


def chat(content: str = "Hi", **fields: Any) -> dict[str, Any]:
    return {"messages": [{"role": "user", "content": content}], **fields}


def tool(name: str) -> dict[str, Any]:
    parameters = {"type": "object", "properties": {"path": {"type": "string"}, "line": {"type": "integer"}}}
    return {"type": "function", "function": {"name": name, "description": "Reads a file", "parameters": parameters}}
