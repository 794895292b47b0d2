"""Has PEFT write two adapters of the tests' tiny Llama, and records what it generates with them.

Usage: python tools/oracles/record_adapters.py LLAMA_CPP_SOURCE (needs torch, transformers and peft)

Writes tests/fixtures/adapters, where llama.cpp's convert_lora_to_gguf.py makes a GGUF of the plain one.
"""

import json
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests" / "fixtures" / "adapters"
PROMPT = "A ridge is a long, narrow stretch of high ground."
CONFIGS: dict[str, dict[str, Any]] = {
    "plain": {"r": 2, "lora_alpha": 5, "target_modules": ["q_proj", "k_proj", "v_proj", "up_proj", "embed_tokens"]},
    "patterns": {
        "r": 2,
        "lora_alpha": 3,
        "use_rslora": True,
        "target_modules": ["q_proj", "o_proj", "gate_proj", "down_proj", "lm_head"],
        "rank_pattern": {"q_proj": 3},
        "alpha_pattern": {r"layers\.1\..*_proj": 7, "^lm_head": 1, "proj": 100},
    },
}


def write_adapter(base: Path, name: str) -> None:
    torch.manual_seed(len(name))
    model = get_peft_model(AutoModelForCausalLM.from_pretrained(base), LoraConfig(**CONFIGS[name]))
    for key, parameter in model.named_parameters():
        if "lora_" in key:
            torch.nn.init.normal_(parameter, std=0.1)
    model.peft_config["default"].base_model_name_or_path = "tiny"
    model.save_pretrained(FIXTURES / name, save_embedding_layers=False)
    (FIXTURES / name / "README.md").unlink()


def generate(base: Path, names: list[str]) -> dict[str, Any]:
    model = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base), FIXTURES / names[0], names[0])
    for name in names[1:]:
        model.load_adapter(FIXTURES / name, name)
    model.base_model.set_adapter(names)
    tokens = Tokenizer.from_file(str(base / "tokenizer.json")).encode(PROMPT).ids
    logprobs = []
    for _ in range(8):
        best = model(torch.tensor([tokens])).logits[0, -1].log_softmax(0).max(0)
        tokens.append(int(best.indices))
        logprobs.append(round(float(best.values), 5))
    return {"tokens": tokens[-8:], "logprobs": logprobs}


def main() -> None:
    torch.set_grad_enabled(False)
    tiny = runpy.run_path(str(ROOT / "tests" / "cli" / "tiny_model.py"))
    with tempfile.TemporaryDirectory() as scratch:
        base = tiny["write_model"](Path(scratch) / "tiny", tiny["random_weights"]())
        config = json.loads((base / "config.json").read_text()) | {"architectures": ["LlamaForCausalLM"]}
        (base / "config.json").write_text(json.dumps(config))
        for name in CONFIGS:
            write_adapter(base, name)
        converter = Path(sys.argv[1]) / "convert_lora_to_gguf.py"
        options = ["--base", base, "--outtype", "f32", "--outfile", FIXTURES / "plain.gguf"]
        subprocess.run([sys.executable, converter, FIXTURES / "plain", *options], check=True)
        replies = {"+".join(names): generate(base, names) for names in (["plain"], ["patterns"], list(CONFIGS))}
    (FIXTURES / "replies.json").write_text(json.dumps({"prompt": PROMPT, **replies}) + "\n")


if __name__ == "__main__":
    main()
