#!/usr/bin/env python3
"""Record tests/fixtures/formats from the gguf package, llama.cpp and transformers.

record_formats.py LLAMA_CPP_BIN_FOLDER
"""

import argparse
import ctypes
import json
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import gguf
import numpy as np
import transformers
from numpy.typing import NDArray

FIXTURES = Path(__file__).resolve().parents[2] / "tests" / "fixtures" / "formats"
TYPES = ["F16", "BF16", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q4_K", "Q5_K", "Q6_K"]
LOW_BIT_TYPES = "Q2_K Q3_K IQ1_S IQ1_M IQ2_XXS IQ2_XS IQ2_S IQ3_XXS IQ3_S IQ4_NL IQ4_XS MXFP4"
NEED_IMPORTANCE = ["IQ1_S", "IQ2_XXS", "IQ2_XS"]  # llama.cpp does not encode these without it
MIXES = (
    "F32 F16 BF16 Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q4_K_S Q4_K_M Q5_K_S Q5_K_M Q6_K IQ4_NL IQ4_XS MXFP4_MOE Q3_K_S Q3_K_M "
    "Q3_K_L IQ3_XXS IQ3_XS IQ3_S IQ3_M Q2_K Q2_K_S IQ2_XXS IQ2_XS IQ2_S IQ2_M IQ1_S IQ1_M"
)


class MixModel(NamedTuple):
    layers: int
    width: int
    ffn: int
    tied: bool
    heads: int = 2  # of one KV head
    experts: int = 0
    importance: bool = False


MIX_MODELS = [
    (MixModel(18, 256, 256, False, importance=True), MIXES),
    (MixModel(9, 256, 256, False, heads=4), MIXES),
    (MixModel(9, 256, 256, True, experts=8, importance=True), MIXES),
    (MixModel(2, 96, 40, True, importance=True), MIXES),
    (MixModel(80, 256, 32, True), "Q4_K_S Q4_K_M Q3_K_S Q2_K"),
]


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def encode_with_ggml(
    library: ctypes.CDLL, values: NDArray[np.float32], name: str, importance: NDArray[np.float32] | None
) -> NDArray[np.uint8]:
    kind = gguf.GGMLQuantizationType[name]
    blocks = np.zeros(gguf.quant_shape_to_byte_shape(values.shape, kind), np.uint8)
    pointers = [ctypes.c_void_p(values.ctypes.data), ctypes.c_void_p(blocks.ctypes.data)]
    weights = None if importance is None else ctypes.c_void_p(importance.ctypes.data)
    library.ggml_quantize_chunk(int(kind), *pointers, *map(ctypes.c_int64, (0, *values.shape)), weights)
    return blocks


def record_blocks(bin_folder: Path) -> None:
    """For each type: random bytes and what gguf decodes them to, and what llama.cpp encodes `values` to."""
    library = ctypes.CDLL(str(next(bin_folder.parent.rglob("libggml-base.so*"))))
    rng = np.random.default_rng(0)
    values = (rng.standard_t(5, (16, 256)) * 0.02).astype(np.float32)
    importance = np.random.default_rng(1).lognormal(0, 1, 256).astype(np.float32)
    writer = gguf.GGUFWriter(FIXTURES / "blocks.gguf", "none")
    writer.add_tensor("values", values)
    writer.add_tensor("importance", importance)
    for name in [*TYPES, *LOW_BIT_TYPES.split()]:
        kind = gguf.GGMLQuantizationType[name]
        noise = rng.integers(0, 256, gguf.quant_shape_to_byte_shape((2, 256), kind), dtype=np.uint8)
        if name == "MXFP4":
            noise[0, 0:51:17] = 0, 1, 255  # the exponents whose scales are subnormal, and the largest
        writer.add_tensor(f"{name}.noise", noise, raw_dtype=kind)
        with np.errstate(all="ignore"):
            writer.add_tensor(f"{name}.decoded", gguf.dequantize(noise, kind))
        even = np.ones_like(importance) if name in NEED_IMPORTANCE else None
        writer.add_tensor(f"{name}.encoded", encode_with_ggml(library, values, name, even), raw_dtype=kind)
        if name not in ("F16", "BF16", "Q8_0"):
            writer.add_tensor(f"{name}.weighted", encode_with_ggml(library, values, name, importance), raw_dtype=kind)
    for name in ("IQ1_S", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S"):
        book = getattr(gguf.quants, name).grid.astype(np.int64).ravel()
        writer.add_int64(f"{name}.checksum", int(book @ np.arange(1, book.size + 1) ** 2))
    finish(writer)


def record_keys() -> None:
    """Every value type, an unusual alignment and a tensor of three dimensions."""
    writer = gguf.GGUFWriter(FIXTURES / "keys.gguf", "none")
    writer.add_custom_alignment(256)
    for bits in (8, 16, 32, 64):
        getattr(writer, f"add_uint{bits}")(f"u{bits}", 2 ** min(bits, 63) - 1)
        getattr(writer, f"add_int{bits}")(f"i{bits}", -(2 ** (bits - 1)))
    writer.add_float32("f32", 0.25)
    writer.add_float64("f64", 0.1)
    writer.add_bool("bool", True)
    writer.add_string("string", "h\u00e9llo")
    writer.add_array("nested", [[1, 2], [3]])
    writer.add_array("strings", ["a", "", "bc"])
    writer.add_array("integers", [1, -2, 3])
    writer.add_array("floats", [0.5, -1.5])
    writer.add_array("bools", [True, False, True])
    writer.add_tensor("first", np.arange(3, dtype=np.float32))
    writer.add_tensor("cube", np.arange(24, dtype=np.float16).reshape(2, 3, 4))
    finish(writer)


def mix_model_shapes(model: MixModel) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {"token_embd": (4, model.width), "output_norm": (model.width,)}
    if not model.tied:
        shapes["output"] = (4, model.width)
    suffix, stack = ("_exps", (model.experts,)) if model.experts else ("", ())
    for i in range(model.layers):
        shapes |= {f"blk.{i}.{name}": (4, model.width) for name in ("attn_q", "attn_k", "attn_v", "attn_output")}
        shapes[f"blk.{i}.ffn_up{suffix}"] = (*stack, 4, model.width)
        shapes[f"blk.{i}.ffn_down{suffix}"] = (*stack, 4, model.ffn)
        if model.experts:
            shapes[f"blk.{i}.ffn_gate_inp"] = (model.experts, model.width)
    return shapes


def write_mix_model(path: Path, model: MixModel) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    counts = {"block_count": model.layers, "embedding_length": model.width, "feed_forward_length": model.ffn}
    counts |= {"context_length": 64, "attention.head_count": model.heads, "attention.head_count_kv": 1}
    counts |= {"expert_count": model.experts, "expert_used_count": min(model.experts, 2)}
    for key, count in counts.items():
        writer.add_uint32(f"llama.{key}", count)
    writer.add_layer_norm_rms_eps(1e-5)
    for name, shape in mix_model_shapes(model).items():
        writer.add_tensor(f"{name}.weight", np.zeros(shape, np.float32))
    finish(writer)


def write_even_importance(path: Path, model: MixModel) -> None:
    writer = gguf.GGUFWriter(path, "none")
    writer.add_array("imatrix.datasets", ["none"])
    writer.add_uint32("imatrix.chunk_count", 1)
    writer.add_uint32("imatrix.chunk_size", 1)
    for name, shape in mix_model_shapes(model).items():
        matrices = shape[0] if len(shape) == 3 else 1
        writer.add_tensor(f"{name}.weight.in_sum2", np.ones((matrices, shape[-1]), np.float32))
        writer.add_tensor(f"{name}.weight.counts", np.ones((matrices, 1), np.float32))
    finish(writer)


def record_mix_model(bin_folder: Path, model: MixModel, mixes: str) -> object:
    """For each mix and kind of tensor, the types that llama-quantize picks, layer by layer; null if it refuses."""
    chosen: dict[str, dict[str, str] | None] = {}
    with tempfile.TemporaryDirectory() as folder:
        source, importance, result = (Path(folder, f"{name}.gguf") for name in ("source", "importance", "result"))
        write_mix_model(source, model)
        write_even_importance(importance, model)
        command = [str(bin_folder / "llama-quantize"), *(["--imatrix", str(importance)] if model.importance else [])]
        for mix in mixes.split():
            run = subprocess.run([*command, source, result, mix, "1"], check=False, capture_output=True)
            if run.returncode != 0 and not model.importance and b"importance matrix" in run.stderr:
                chosen[mix] = None
                continue
            run.check_returncode()
            kinds: dict[str, list[str]] = {}
            types = {tensor.name: tensor.tensor_type.name for tensor in gguf.GGUFReader(result).tensors}
            for name in mix_model_shapes(model):
                kinds.setdefault(name.split(".")[-1], []).append(types[f"{name}.weight"])
            chosen[mix] = {kind: " ".join(each if len(set(each)) > 1 else each[:1]) for kind, each in kinds.items()}
    return model._asdict() | {"mixes": chosen}


def record_llama3_rope() -> None:
    """What Llama 3.1's scaling divides each frequency by."""
    scaling = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 8192}
    frequencies = []
    for rope in ({"rope_type": "default"}, {"rope_type": "llama3", **scaling}):
        config = transformers.LlamaConfig(max_position_embeddings=131072, rope_parameters={"rope_theta": 5e5, **rope})
        frequencies.append(transformers.models.llama.modeling_llama.LlamaRotaryEmbedding(config).inv_freq)
    (FIXTURES / "llama3_rope.json").write_text(json.dumps((frequencies[0] / frequencies[1]).tolist()) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bin_folder", type=Path)
    bin_folder = parser.parse_args().bin_folder.resolve()
    record_blocks(bin_folder)
    record_keys()
    models = [json.dumps(record_mix_model(bin_folder, *model)) for model in MIX_MODELS]
    (FIXTURES / "mixes.json").write_text("[\n" + ",\n".join(models) + "\n]\n")
    record_llama3_rope()


if __name__ == "__main__":
    main()
