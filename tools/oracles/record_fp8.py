#!/usr/bin/env python3
"""Record tests/fixtures/formats/fp8*: FP8 matrices that torch wrote, and what transformers makes of them."""

from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers.integrations.finegrained_fp8 import _dequantize_fp8_weight

FIXTURES = Path(__file__).resolve().parents[2] / "tests" / "fixtures" / "formats"
# A matrix of the first layer, its shape, its scale's name, shape and type, and the block that shares a scale.
MATRICES = [
    ("self_attn.q_proj", (16, 16), "weight_scale", (), torch.float32, None),
    ("self_attn.k_proj", (5, 20), "weight_scale", (5, 1), torch.bfloat16, None),
    ("mlp.up_proj", (130, 7), "weight_scale_inv", (2, 1), torch.float32, [128, 128]),
    ("mlp.gate_proj", (129, 131), "weight_scale_inv", (2, 2), torch.float8_e8m0fnu, [128, 128]),
]


def main() -> None:
    torch.manual_seed(0)
    weights = {"model.embed_tokens.weight": torch.zeros(4, 8), "model.layers.0.mlp.up_proj.input_scale": torch.ones(1)}
    expected = {}
    finite = torch.tensor([bits for bits in range(256) if bits % 128 != 127], dtype=torch.uint8)
    for name, shape, scale_name, scale_shape, scale_type, block in MATRICES:
        codes = finite[torch.arange(shape[0] * shape[1]) * 37 % len(finite)].view(torch.float8_e4m3fn).reshape(shape)
        scale = (torch.rand(scale_shape) * 0.01).to(scale_type)
        weights |= {f"model.layers.0.{name}.weight": codes, f"model.layers.0.{name}.{scale_name}": scale}
        expected[name] = _dequantize_fp8_weight(codes, scale, block, torch.float32).half()
    save_file(weights, FIXTURES / "fp8.safetensors")
    save_file(expected, FIXTURES / "fp8_expected.safetensors")


if __name__ == "__main__":
    main()
