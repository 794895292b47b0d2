"""Real GPT-2, and the synthetic files of the newer architectures."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tools"))
import synthetic_gguf  # noqa: E402

GPT2 = json.loads((ROOT / "tests" / "fixtures" / "models" / "gpt2_real.json").read_text())
BILLIONS_OF_PARAMETERS = {
    "qwen3-30b-a3b": 30.5,
    "mixtral-8x7b": 46.7,
    "qwen3.5-9b": 9.0,
    "qwen3.5-35b-a3b": 34.7,
    "gemma4-31b": 30.7,
    "gemma4-26b-a4b": 25.2,
    "gemma4-e4b": 7.5,
    "gpt-oss-20b": 20.9,
    "deepseek-v2-lite": 15.7,
}


def mix_of(shape):
    return "MXFP4" if shape == "gpt-oss-20b" else "Q4_K_M"


def write_tiny(path, shape, mix):
    command = [sys.executable, ROOT / "tools" / "synthetic_gguf.py", shape, mix, path, "--tiny", "--no-end-token"]
    subprocess.run(command, check=True, capture_output=True)
    return path


def continuation(ridge, model, text, *flags):
    return json.loads(ridge("run", model, text, "--raw", "-n", 6, "--temp", 0, "--json", *flags).stdout)


def test_gpt2_agrees_with_transformers(ridge, real_model):
    folder = real_model("openai-community/gpt2")
    result = continuation(ridge, folder, GPT2["text"], "--device", "reference")
    assert (result["prompt_tokens"], result["tokens"]) == (GPT2["prompt_tokens"], GPT2["tokens"])
    assert result["logprobs"] == pytest.approx(GPT2["logprobs"], abs=2e-3)
    assert continuation(ridge, folder, GPT2["text"], "--device", "cpu")["tokens"] == GPT2["tokens"]


@pytest.mark.parametrize("shape", BILLIONS_OF_PARAMETERS)
def test_a_full_size_header_is_described_and_predicted(ridge, tmp_path, shape):
    real, mix, path = synthetic_gguf.SHAPES[shape], mix_of(shape), tmp_path / "hollow.gguf"
    keys = synthetic_gguf.model_keys(shape, real, mix)
    synthetic_gguf.write(str(path), keys, list(synthetic_gguf.tensors(real, mix)), hollow=True)
    info = json.loads(ridge("info", path, "--json").stdout)
    assert round(info["parameters"] / 1e9, 1) == BILLIONS_OF_PARAMETERS[shape]
    assert info.get("experts", 0) == real.experts
    assert "tokens/s" in ridge("predict", path, "--gpu", "h100-sxm").stdout


@pytest.mark.parametrize("shape", BILLIONS_OF_PARAMETERS)
def test_a_tiny_synthetic_model_runs_as_on_the_reference(ridge, tmp_path, shape):
    model = write_tiny(tmp_path / "tiny.gguf", shape, mix_of(shape))
    text = "a prompt that is longer than the window " * 3
    cpu, reference = (continuation(ridge, model, text, "-c", 256, "--device", d) for d in ("cpu", "reference"))
    assert len(cpu["tokens"]) == 6
    assert cpu["logprobs"][0] == pytest.approx(reference["logprobs"][0], abs=0.2)


def test_info_gives_sizes_that_differ_between_layers(ridge, tmp_path):
    assert "KV heads        2 or 1\n" in ridge("info", write_tiny(tmp_path / "tiny.gguf", "gemma4-31b", "Q8_0")).stdout
