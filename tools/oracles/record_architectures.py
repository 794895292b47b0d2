"""Records a tiny model of each architecture for tests/models: what transformers computes from it in f32, and the keys
and tensor checksums of the GGUF that llama.cpp's converter makes of it.

Usage: python tools/oracles/record_architectures.py LLAMA_CPP_SOURCE [NAME...] [--keep FOLDER]
(needs torch, transformers and tokenizers)
"""

import argparse
import copy
import importlib
import json
import math
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from record_models import FIXTURES, ROWS, TOKENS, seeded_bits, write_json
from safetensors.torch import load_file, save_file
from tiny_architectures import DECODERS, ENCODERS, EXTRA_FILES, NO, RESAVED, VOCABULARY, YES, Json
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

SECOND_SEGMENT = 70
TOWERS = ("visual.", "vision_tower.", "multi_modal_projector.", "embed_vision.")
SPELLINGS = [chr(33 + token) for token in range(94)] + ["n!", "yes", "no"]
MERGE = "n !"

# A tensor's name, shape, centre and spread. Bytes have an integer spread, and are marked by a fifth entry.
Spec = list[Any]


def spec_of(name: str, shape: list[int], model_type: str) -> Spec:
    """Keeps activations near 1, and attention neither flat nor fixed on one token. Every value is exact in BF16."""
    less_one = model_type.startswith(("gemma3", "qwen3_5")) and "linear_attn" not in name
    if name.endswith("q_norm.weight") and model_type.startswith("gemma4"):
        return [name, shape, 1 / 8, 1 / 16]
    if name.endswith(("A_log", "dt_bias")):
        return [name, shape, -1, 1]
    if name.endswith("router.scale"):
        return [name, shape, 8, 4]
    if len(shape) == 1:
        is_gain = not name.endswith(("bias", "sinks"))
        return [name, shape, int(is_gain and not less_one), 1 / 4 if "bias" in name else 1 / 2]
    columns_are_outputs = ".c_" in name or (model_type == "gpt_oss" and name.endswith("_proj"))
    spread = 2.0 ** round(math.log2(2 / math.sqrt(shape[-2 if columns_are_outputs else -1])))
    loud = ("q_proj", "k_proj", "query", "key", "lm_head") + (("gate_up_proj",) if model_type == "gpt_oss" else ())
    return [name, shape, 0, spread * (2 if any(part in name for part in loud) else 1)]


def packed_specs(name: str, shape: list[int]) -> list[Spec]:
    experts, inputs, outputs = shape
    blocks = [experts, outputs, inputs // 32]
    return [[f"{name}_blocks", [*blocks, 16], 0, 256, "U8"], [f"{name}_scales", blocks, 121, 3, "U8"]]


def seeded(spec: Spec, seed: int) -> torch.Tensor:
    """The same values as tests/engine/recorded_models.cpp makes."""
    _, shape, centre, spread, *is_bytes = spec
    bits = seeded_bits(math.prod(shape), seed).reshape(shape)
    if is_bytes:
        return torch.from_numpy((centre + (bits >> np.uint64(56)) % spread).astype(np.uint8))
    return torch.from_numpy(centre + spread * ((bits >> np.uint64(58)).astype(np.float32) / 32 - 1))


def new_model(config: Json) -> Any:
    keys = {key: value for key, value in copy.deepcopy(config).items() if key != "quantization_config"}
    return getattr(transformers, config["architectures"][0])(transformers.AutoConfig.for_model(**keys))


def checkpoint_specs(config: Json, folder: Path) -> list[Spec]:
    """Takes names and shapes from what transformers saves. Of each tower for images, one tensor is enough."""
    new_model(config).save_pretrained(folder)
    specs = []
    towers = set()
    for name, tensor in sorted(load_file(folder / "model.safetensors").items()):
        tower = next((tower for tower in TOWERS if tower in name), None)
        if tower in towers or tensor.dim() == 0:
            continue
        towers |= {tower} - {None}
        if "quantization_config" in config and ".experts." in name and name.endswith("_proj"):
            specs += packed_specs(name, list(tensor.shape))
        else:
            specs.append(spec_of(name, list(tensor.shape), config["model_type"]))
    return specs


def write_folder(folder: Path, files: Json, weights: dict[str, torch.Tensor]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


def load(config: Json, weights: dict[str, torch.Tensor], folder: Path) -> Any:
    floats = {name: values for name, values in weights.items() if values.is_floating_point()}
    for stem in (name.removesuffix("_blocks") for name in weights if name.endswith("_blocks")):
        unpacked = convert_moe_packed_tensors(weights[f"{stem}_blocks"], weights[f"{stem}_scales"])
        floats[stem] = unpacked.float().contiguous()
    write_folder(folder, {"config.json": {k: v for k, v in config.items() if k != "quantization_config"}}, floats)
    model, report = getattr(transformers, config["architectures"][0]).from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    missing = [name for name in report["missing_keys"] if not any(tower in name for tower in TOWERS)]
    assert not missing and not report["unexpected_keys"], report
    return model.eval()


def results(name: str, model: Any) -> torch.Tensor:
    """Log-probabilities or hidden states of ROWS, or a reranker's one score."""
    tokens = torch.tensor([TOKENS])
    if name in DECODERS:
        return torch.log_softmax(model(input_ids=tokens).logits[0], dim=-1)[ROWS]
    if name == "qwen3_reranker":
        return torch.softmax(model(input_ids=tokens).logits[:, -1, [YES, NO]], dim=-1)[:, :1]
    pair = {"token_type_ids": (torch.arange(len(TOKENS))[None] >= SECOND_SEGMENT).long()}
    output = model(input_ids=tokens, **(pair if name == "bert_cross_encoder" else {}))
    return output.logits if "logits" in output else output.last_hidden_state[0, ROWS]


def tokenizer_json() -> Json:
    vocabulary = {spelling: token for token, spelling in enumerate(SPELLINGS)}
    return {
        "added_tokens": [],
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
        "model": {"type": "BPE", "vocab": vocabulary, "merges": [MERGE]},
    }


def convert(folder: Path, config: Json, output: Path) -> None:
    """The converter knows tokenizers by their checksums, so the tiny vocabulary is written for it."""
    conversion, gguf = importlib.import_module("conversion"), importlib.import_module("gguf")

    def set_vocab(self: Any) -> None:
        self.gguf_writer.add_tokenizer_model("gpt2")
        self.gguf_writer.add_tokenizer_pre("gpt-2")
        self.gguf_writer.add_token_list(SPELLINGS)
        self.gguf_writer.add_token_merges([MERGE])
        if config["model_type"] == "bert":
            self.gguf_writer.add_token_type_count(config["type_vocab_size"])

    kind = conversion.get_model_class(config["architectures"][0])
    kind.no_mtp = True
    converter = kind(folder, gguf.LlamaFileType.ALL_F32, output)
    type(getattr(converter, "impl", converter)).set_vocab = set_vocab
    converter.write()


def checksum(values: NDArray[np.float32]) -> float:
    """Changes with any value's place. As in tests/models."""
    weights = (seeded_bits(values.size, 0) >> np.uint64(58)).astype(np.float64) / 32 - 1
    return round(float(values.reshape(-1).astype(np.float64) @ weights), 4)


def describe_gguf(path: Path) -> Json:
    gguf = importlib.import_module("gguf")
    reader = gguf.GGUFReader(path)
    architecture = reader.fields["general.architecture"].contents()
    keys = {key: field.contents() for key, field in reader.fields.items() if key.startswith(f"{architecture}.")}
    tensors = {}
    for tensor in sorted(reader.tensors, key=lambda tensor: tensor.name):
        values = gguf.dequantize(tensor.data, tensor.tensor_type)
        tensors[tensor.name] = [tensor.shape.tolist(), checksum(np.minimum(values, 1e3))]
    return {"gguf_keys": {"general.architecture": architecture, **keys}, "gguf_tensors": tensors}


def record(name: str, config: Json, scratch: Path) -> None:
    folder = scratch / name
    with tempfile.TemporaryDirectory() as saved:
        specs = checkpoint_specs(config, Path(saved))
        if name in RESAVED:
            config = json.loads((Path(saved) / "config.json").read_text())
        weights = {spec[0]: seeded(spec, seed) for seed, spec in enumerate(specs)}
        np.save(FIXTURES / f"{name}.npy", results(name, load(config, weights, Path(saved))).numpy())
    files = EXTRA_FILES.get(name, {})
    write_folder(folder, {"config.json": config, "tokenizer.json": tokenizer_json(), **files}, weights)
    fields = {"config": config, "files": files, "tensors": specs}
    # The converter drops BERT's pooler, and finds a Qwen3 reranker's answers through a real tokenizer.
    if name in DECODERS or name in ("bert", "qwen3_embedding"):
        convert(folder, config, scratch / f"{name}.gguf")
        fields |= describe_gguf(scratch / f"{name}.gguf")
    write_json(name, fields)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("llama_cpp", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--keep", type=Path, help="where to leave the folders and GGUFs")
    args = parser.parse_args()
    sys.path[:0] = [str(args.llama_cpp), str(args.llama_cpp / "gguf-py")]
    assert len(SPELLINGS) == VOCABULARY
    write_json("prompt", {"tokens": TOKENS, "rows": ROWS, "tokenizer": tokenizer_json()})
    models = DECODERS | ENCODERS
    with torch.no_grad(), tempfile.TemporaryDirectory() as scratch:
        for name in args.names or models:
            record(name, models[name], args.keep or Path(scratch))


if __name__ == "__main__":
    main()
