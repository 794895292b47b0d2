import filecmp
import json
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest
from tiny_model import random_weights, write_model

TEXT = "Two  3.14 caf\u00e9s\n\n<|im_end|>"


@pytest.fixture(scope="module")
def quantized(ridge, smollm, tmp_path_factory):
    path = tmp_path_factory.mktemp("quantize") / "smollm.GGUF"
    result = ridge("quantize", smollm, path, "q4_k_m")
    assert result.stdout == ""
    assert "6.17 bits a weight" in result.stderr
    return path


def test_q4_k_m_has_the_types_and_size_of_llama_quantize(ridge, quantized):
    info = json.loads(ridge("info", quantized, "--json").stdout)
    assert info["mix"] == "Q4_K_M"
    assert info["weight_bytes"] == 103_668_480
    counts = {kind: share["tensors"] for kind, share in info["types"].items()}
    assert counts == {"F32": 61, "Q5_0": 166, "Q8_0": 15, "Q4_K": 16, "Q6_K": 14}


def test_the_tokenizer_and_template_carry_over(ridge, smollm, quantized):
    assert ridge("tokenize", quantized, TEXT, "--json").stdout == ridge("tokenize", smollm, TEXT, "--json").stdout
    keys = json.loads(ridge("info", quantized, "--json", "--metadata").stdout)["metadata"]
    settings = json.loads((smollm / "tokenizer_config.json").read_text())
    assert keys["tokenizer.chat_template"] == settings["chat_template"]


def test_the_quant_flag_caches_the_same_file(ridge, smollm, quantized, tmp_path):
    def resolve():
        result = ridge("info", smollm, "--quant", "Q4_K_M", "--json", env={"XDG_CACHE_HOME": tmp_path})
        return Path(json.loads(result.stdout)["path"])

    entry = resolve()
    assert entry.parent == tmp_path / "ridge" / "quantized"
    assert filecmp.cmp(entry, quantized, shallow=False)
    written = entry.stat().st_mtime_ns
    assert resolve().stat().st_mtime_ns == written


def test_a_quantized_model_is_refused(ridge, quantized, tmp_path):
    result = ridge("quantize", "-m", quantized, tmp_path / "out.gguf", "Q4_0", check=False)
    assert result.returncode == 1
    assert "already quantized" in result.stderr


@pytest.mark.parametrize("arguments", [["out.gguf"], ["out.gguf", "Q9"], ["Q8_0", "out.gguf"]])
def test_wrong_usage(ridge, tmp_path, arguments):
    assert ridge("quantize", "model.gguf", *arguments, cwd=tmp_path, check=False).returncode == 2


def test_a_failed_write_leaves_nothing(ridge, smollm, tmp_path):
    result = subprocess.run(
        [ridge.path, "quantize", smollm, tmp_path / "out.gguf", "Q8_0"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5_000_000, 5_000_000)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert "out.gguf" in result.stderr
    assert "Free some space" in result.stderr
    assert list(tmp_path.iterdir()) == []


def is_writing_in(process, folder):
    try:
        return any(link.readlink().parent == folder for link in Path(f"/proc/{process.pid}/fd").iterdir())
    except FileNotFoundError:
        return False


def test_ctrl_c_keeps_the_old_file(ridge, smollm, tmp_path):
    output = tmp_path / "out.gguf"
    output.write_text("old")
    process = subprocess.Popen([ridge.path, "quantize", smollm, output, "Q4_K_M", "-t", "1"], stderr=subprocess.PIPE)
    while process.poll() is None and not is_writing_in(process, tmp_path.resolve()):
        time.sleep(0.01)
    process.send_signal(signal.SIGINT)
    assert b"interrupted" in process.communicate()[1]
    assert process.returncode == 1
    assert list(tmp_path.iterdir()) == [output]
    assert output.read_text() == "old"


def test_json_describes_the_file(ridge, tmp_path):
    output = tmp_path / 'a "b".gguf'
    result = ridge("quantize", write_model(tmp_path / "m", random_weights()), output, "q8_0", "--json")
    assert json.loads(result.stdout) == {"path": str(output), "mix": "Q8_0", "bytes": output.stat().st_size}


def test_list_and_rm_know_the_cached_copies(ridge, tmp_path):
    def run(*args):
        env = {"XDG_CACHE_HOME": tmp_path, "HF_HUB_CACHE": tmp_path / "hub", "HF_HUB_OFFLINE": 1}
        return ridge(*args, env=env)

    def copy_of(model, mix):
        return json.loads(run("info", model, "--quant", mix, "--json").stdout)["path"]

    def listed():
        return {entry["name"] for entry in json.loads(run("list", "--quantized", "--json").stdout)}

    snapshots = tmp_path / "hub" / "models--o--m" / "snapshots"
    snapshots.mkdir(parents=True)
    write_model(snapshots / ("0" * 40), random_weights())
    local = copy_of(write_model(tmp_path / "m", random_weights()), "Q8_0")
    assert {local, copy_of("hf:o/m", "Q8_0"), copy_of("hf:o/m", "Q4_0")} == listed()
    assert "--quantized" in run("list").stderr
    run("rm", "hf:o/m")
    assert listed() == {local}
    size = Path(local).stat().st_size
    assert json.loads(run("rm", local, "--json").stdout) == {"freed_bytes": size}
    assert listed() == set()


@pytest.mark.parametrize("device", ["cpu", "auto"])
def test_q4_k_m_with_short_rows_runs_on_the_fast_kernels(ridge, tmp_path, device):
    path = tmp_path / "m.gguf"
    ridge("quantize", write_model(tmp_path / "tiny", random_weights()), path, "Q4_K_M")
    assert set(json.loads(ridge("info", path, "--json").stdout)["types"]) == {"F32", "Q5_0", "Q8_0"}
    arguments = ("-f", "-", "-c", 32, "--device", device, "--against-device", "reference", "--json")
    assert json.loads(ridge("perplexity", path, *arguments, input=TEXT * 4).stdout)["kl_divergence"] < 1e-3


def test_a_mix_that_needs_an_importance_matrix_says_so(ridge, tmp_path):
    model = write_model(tmp_path / "tiny", random_weights())
    assert "--imatrix" in ridge("quantize", model, tmp_path / "m.gguf", "IQ2_XS", check=False).stderr
