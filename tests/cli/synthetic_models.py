"""Tiny GGUF files of today's architectures, which have a chat template and can speak of anything."""

import dataclasses
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tools"))
import synthetic_gguf
from synthetic.layouts import Tensor

# Like a reasoning model's, its prompt ends in a way that the history of the next turn leaves out.
TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}<|eos|>{% endfor %}assistant: <think>"
# Recurrent state, sliding windows, and full attention alone.
KINDS = ["qwen3.5-9b", "gemma4-e4b", "llama-8b"]


def write_synthetic(path, name, head=False, mix="Q8_0", **changes):
    """With `head`, the last layer becomes a multi-token prediction head."""
    shape = dataclasses.replace(synthetic_gguf.SHAPES[name].tiny(), **changes)
    keys = synthetic_gguf.metadata(name, shape, mix) | {"tokenizer.chat_template": TEMPLATE}
    tensors = list(synthetic_gguf.tensors(shape, mix))
    if head:
        keys[f"{shape.arch}.nextn_predict_layers"] = 1
        prefix = f"blk.{shape.layers - 1}.nextn"
        tensors.append(Tensor(f"{prefix}.eh_proj.weight", (2 * shape.width, shape.width), "Q8_0"))
        for norm in ("enorm", "hnorm", "shared_head_norm"):
            tensors.append(Tensor(f"{prefix}.{norm}.weight", (shape.width,), "F32", centre=1))
    synthetic_gguf.write(str(path), keys, tensors)
    return path
