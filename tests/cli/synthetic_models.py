"""Tiny GGUF files of today's architectures, which have a chat template and can speak of anything."""

import dataclasses
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tools"))
import synthetic_gguf

# Like a reasoning model's, its prompt ends in a way that the history of the next turn leaves out.
TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}<|eos|>{% endfor %}assistant: <think>"
# Recurrent state, sliding windows, and full attention alone.
KINDS = ["qwen3.5-9b", "gemma4-e4b", "llama-8b"]


def write_synthetic(path, name, **changes):
    shape = dataclasses.replace(synthetic_gguf.SHAPES[name].tiny(), **changes)
    keys = synthetic_gguf.metadata(name, shape, "Q8_0") | {"tokenizer.chat_template": TEMPLATE}
    synthetic_gguf.write(str(path), keys, list(synthetic_gguf.tensors(shape, "Q8_0")))
    return path
