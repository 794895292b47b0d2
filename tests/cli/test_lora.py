import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from gguf_file import Gguf, encoded
from mock_hub import MockHub
from serving import Server
from tiny_model import VOCABULARY, WIDTH, random_weights, write_model, write_safetensors

ADAPTERS = Path(__file__).resolve().parents[1] / "fixtures" / "adapters"
RECORDED = json.loads((ADAPTERS / "replies.json").read_text())
PLAIN, PATTERNS, PLAIN_GGUF = ADAPTERS / "plain", ADAPTERS / "patterns", ADAPTERS / "plain.gguf"
Q = "base_model.model.model.layers.0.self_attn.q_proj"
PAIR = {f"{Q}.lora_A.weight": np.ones((2, WIDTH)), f"{Q}.lora_B.weight": np.ones((WIDTH, 2))}


@pytest.fixture(scope="module")
def bases(ridge, tmp_path_factory):
    folder = write_model(tmp_path_factory.mktemp("lora") / "tiny", random_weights())
    for mix in ("F32", "Q8_0"):
        ridge("quantize", folder, folder.parent / f"{mix}.gguf", mix)
    return {"folder": folder, "F32": folder.parent / "F32.gguf", "Q8_0": folder.parent / "Q8_0.gguf"}


def flags(adapters):
    return [word for adapter in adapters for word in ("--lora", adapter)]


def reply(ridge, model, *adapters, device="reference", env=None):
    arguments = ("--raw", RECORDED["prompt"], "-n", 8, "--temp", 0, "--json", "--device", device)
    return json.loads(ridge("run", model, *arguments, *flags(adapters), env=env).stdout)


def assert_same(got, expected, tolerance=1e-3):
    assert got["tokens"] == expected["tokens"]
    assert got["logprobs"] == pytest.approx(expected["logprobs"], abs=tolerance)


def write_adapter(folder, tensors, **config):
    folder.mkdir()
    (folder / "adapter_config.json").write_text(json.dumps({"peft_type": "LORA", "r": 2, "lora_alpha": 2, **config}))
    write_safetensors(folder / "adapter_model.safetensors", tensors)
    return folder


@pytest.mark.parametrize("base", ["folder", "F32"])
@pytest.mark.parametrize(
    ("recorded", "adapters"),
    [
        ("plain", [PLAIN]),
        ("plain", [PLAIN_GGUF]),
        ("plain", [f"{PLAIN}/adapter_model.safetensors:1.5", f"{PLAIN_GGUF}:-0.5", f"{PATTERNS}:0"]),
        ("patterns", [PATTERNS]),
        ("plain+patterns", [PATTERNS, PLAIN_GGUF]),
    ],
)
def test_every_pairing_of_sources_gives_what_peft_does(ridge, bases, base, recorded, adapters):
    assert_same(reply(ridge, bases[base], *adapters), RECORDED[recorded])


@pytest.mark.parametrize("device", ["cpu", "auto"])
def test_a_quantized_base_keeps_its_own_small_error(ridge, bases, tmp_path, device):
    (tmp_path / "text").write_text(RECORDED["prompt"] * 8)

    def divergence(*arguments):
        common = ("--file", tmp_path / "text", "-c", 64, "--json", "--device", device, *flags([PLAIN, PATTERNS]))
        return json.loads(ridge("perplexity", bases["Q8_0"], *common, *arguments).stdout)["kl_divergence"]

    assert divergence("--against-device", "reference") < 0.005
    assert divergence("--against", bases["Q8_0"]) > 0.3  # which has no adapter
    got = reply(ridge, bases["Q8_0"], PLAIN, PATTERNS, device=device)
    assert got["logprobs"][0] == pytest.approx(RECORDED["plain+patterns"]["logprobs"][0], abs=0.1)


def test_saved_embeddings_replace_the_models(ridge, bases, tmp_path):
    other = random_weights(seed=1)
    saved = {name: other[name] for name in ("model.embed_tokens", "lm_head")}
    adapter = write_adapter(tmp_path / "a", {f"base_model.model.{name}.weight": v for name, v in saved.items()})
    expected = reply(ridge, write_model(tmp_path / "merged", random_weights() | saved))
    assert_same(reply(ridge, bases["F32"], adapter), expected)


def test_an_adapter_as_windows_saves_it(ridge, bases, tmp_path):
    folder = shutil.copytree(PLAIN, tmp_path / "my adapter:2")
    config = folder / "adapter_config.json"
    (folder / "Adapter_Config.JSON").write_bytes(config.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    config.unlink()
    assert_same(reply(ridge, bases["folder"], folder), RECORDED["plain"])


def test_an_adapter_is_downloaded_once_by_its_name(ridge, bases, tmp_path):
    hub = MockHub()
    files = {path.name: path.read_bytes() for path in PLAIN.iterdir()}
    hub.repositories = {"o/peft": files | {"optimizer.bin": b"x"}, "o/gguf": {"a-F32.gguf": PLAIN_GGUF.read_bytes()}}
    env = {"HF_HUB_CACHE": tmp_path, "HF_ENDPOINT": hub.endpoint, "HF_TOKEN": "test", "HF_HUB_OFFLINE": None}
    for offline in ({}, {"HF_HUB_OFFLINE": 1}):
        assert_same(
            reply(ridge, bases["F32"], "hf:o/peft:0.5", "hf:o/gguf:F32:0.5", env=env | offline), RECORDED["plain"]
        )
    hub.close()
    assert not list(tmp_path.rglob("optimizer.bin"))


@pytest.mark.parametrize(
    ("tensors", "config", "words"),
    [
        (PAIR, {"use_dora": True}, "use_dora is true"),
        (PAIR, {"peft_type": "IA3"}, "IA3"),
        (PAIR, {"init_lora_weights": "pissa_niter_4"}, "pissa"),
        (PAIR, {"alora_invocation_tokens": [1]}, "alora_invocation_tokens"),
        (PAIR, {"alpha_pattern": {"(": 1}}, "("),
        (PAIR | {f"{Q}.lora_magnitude_vector": np.ones(WIDTH)}, {}, "lora_magnitude_vector"),
        ({f"{Q}.lora_A.weight": np.ones((2, WIDTH))}, {}, "lacks half"),
        (PAIR | {f"{Q}.lora_A.weight": np.ones((2, 32))}, {}, "another model"),
        (PAIR | {f"{Q}.lora_B.weight": np.full((WIDTH, 2), np.nan)}, {}, "not finite"),
        ({name.replace(".0.", ".7."): values for name, values in PAIR.items()}, {}, "blk.7.attn_q"),
        ({name.replace("self_attn.q", "mlp.experts.3.up"): v for name, v in PAIR.items()}, {}, "experts.3.up_proj"),
        ({"base_model.model.lm_head.weight": np.ones((VOCABULARY + 2, WIDTH))}, {}, "adds tokens"),
    ],
)
def test_what_cannot_be_applied_is_refused_by_name(ridge, bases, tmp_path, tensors, config, words):
    result = ridge("run", bases["F32"], "hi", "--lora", write_adapter(tmp_path / "a", tensors, **config), check=False)
    assert (result.returncode, result.stdout) == (1, "") and words in result.stderr


def test_a_wrong_file_or_flag_is_explained(ridge, bases, tmp_path):
    foreign = Gguf.read(PLAIN_GGUF)
    foreign.keys["general.architecture"] = encoded("qwen3")
    for arguments, status, words in (
        ((bases["F32"], "--lora", foreign.write(tmp_path / "a.gguf")), 1, "for a qwen3 model"),
        ((bases["F32"], "--lora", bases["F32"]), 1, "no adapter"),
        ((bases["F32"], "--lora", bases["folder"]), 1, "adapter_config.json"),
        ((bases["F32"], "--lora", f"{PLAIN}:nan"), 2, "FILE:SCALE"),
        ((PLAIN,), 1, "--lora"),
        ((PLAIN_GGUF,), 1, "--lora"),
    ):
        result = ridge("run", *arguments, "-p", "hi", check=False)
        assert result.returncode == status and words in result.stderr


def test_the_measuring_commands_count_the_adapter(ridge, bases):
    def costs(*more):
        bench = ridge("bench", bases["F32"], "-p", 0, "-n", 2, "-r", 1, "--device", "reference", "--json", *more)
        predicted = ridge("predict", bases["F32"], "--gpu", "t4", "--json", *more)
        return json.loads(bench.stdout)[0]["bytes_per_token"], json.loads(predicted.stdout)["memory_bytes"]

    assert np.all(np.greater(costs("--lora", PLAIN), costs()))


def test_the_disk_cache_is_shared_only_under_the_same_adapters(ridge, bases, tmp_path):
    def cached_tokens(*adapters):
        with Server(ridge.path, bases["F32"], "--device", "cpu", "--cache-dir", tmp_path, *flags(adapters)) as server:
            body = {"prompt": list(range(200)), "max_tokens": 1}
            return server.json("/v1/completions", body)["usage"]["prompt_tokens_details"]["cached_tokens"]

    assert [cached_tokens(), cached_tokens(PLAIN), cached_tokens(f"{PLAIN}:0.5")] == [0, 0, 0]
    assert cached_tokens(PLAIN) >= 128


def test_a_delta_nets_value_heads_are_tiled_for_a_gguf(ridge, tmp_path):
    model = tmp_path / "m.gguf"
    script = ADAPTERS.parents[2] / "tools/synthetic_gguf.py"
    subprocess.run([sys.executable, script, "qwen3.5-9b", "F32", model, "--tiny"], check=True)
    keys = json.loads(ridge("info", model, "--json", "--metadata").stdout)["metadata"]
    groups, heads, inner = (keys[f"qwen35.ssm.{name}"] for name in ("group_count", "time_step_rank", "inner_size"))
    assert 1 < groups < heads
    tiled = np.arange(inner).reshape(groups, heads // groups, -1).swapaxes(0, 1).ravel()
    random, merged, pairs = np.random.default_rng(0), Gguf.read(model), {}
    for module, name in (("in_proj_qkv", "attn_qkv"), ("in_proj_z", "attn_gate"), ("out_proj", "ssm_out")):
        matrix = merged.tensors[f"blk.0.{name}.weight"]
        up, down = random.normal(size=(len(matrix), 2)) / 4, random.normal(size=(2, matrix.shape[1])) / 4
        prefix = f"base_model.model.model.layers.0.linear_attn.{module}"
        pairs |= {f"{prefix}.lora_A.weight": down, f"{prefix}.lora_B.weight": up}
        change = up @ down
        values = change.T if name == "ssm_out" else change[-inner:]
        values[:] = values[tiled]
        merged.tensors[f"blk.0.{name}.weight"] = matrix + change
    expected = reply(ridge, merged.write(tmp_path / "merged.gguf"))
    assert_same(reply(ridge, model, write_adapter(tmp_path / "a", pairs)), expected)
    assert reply(ridge, model)["logprobs"] != pytest.approx(expected["logprobs"], abs=1e-2)
