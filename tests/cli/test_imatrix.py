import json
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from gguf_file import Gguf, encoded
from tiny_model import BOS, WIDTH, random_weights, write_model

ROOT = Path(__file__).resolve().parents[2]
TEXT = (ROOT / "LICENSE").read_text()
Q = "blk.0.attn_q.weight"


@pytest.fixture
def tiny(tmp_path):
    """A few columns of its embedding are far larger than the others, as in a trained model."""
    weights = random_weights()
    weights["model.embed_tokens"][:, ::16] *= 20
    return write_model(tmp_path / "tiny", weights), weights


def compute(ridge, model, output, *more):
    ridge("imatrix", model, "--file", "-", "-o", output, "-c", 64, "--chunks", 3, *more, input=TEXT)
    return output


def normed(rows):
    return rows / np.sqrt((rows**2).mean(1, keepdims=True) + 1e-6)


def test_the_sums_are_those_of_each_projections_input(ridge, tiny, tmp_path):
    folder, weights = tiny
    file = Gguf.read(compute(ridge, folder, tmp_path / "i.gguf", "-b", 24))
    tokens = np.array(json.loads(ridge("tokenize", folder, TEXT, "--json").stdout)[:192])
    tokens[::64] = BOS
    expected = (normed(weights["model.embed_tokens"][tokens]) ** 2).sum(0)
    assert file.tensors[f"{Q}.in_sum2"][0] == pytest.approx(expected, rel=2e-3)
    assert len(file.tensors) == 2 * 2 * 7
    assert all(values == [[192]] for name, values in file.tensors.items() if name.endswith(".counts"))
    assert (file.keys["imatrix.chunk_count"], file.keys["imatrix.chunk_size"]) == (encoded(3), encoded(64))


def test_each_expert_sums_the_rows_that_are_routed_to_it(ridge, tmp_path):
    path = tmp_path / "moe.gguf"
    subprocess.run(
        [sys.executable, ROOT / "tools/synthetic_gguf.py", "mixtral-8x7b", "F32", path, "--tiny"], check=True
    )
    sums = Gguf.read(one_chunk(ridge, path)).tensors
    ridge("run", path, "--raw", "-p", TEXT[:200], "-n", 1, "--disable", "fusion,early-select", "--dump", tmp_path / "d")
    x = np.load(next((tmp_path / "d").glob("*blk.0.ffn_norm.npy")))[:32]
    weights = {name.split(".")[2]: v for name, v in Gguf.read(path).tensors.items() if name.startswith("blk.0.")}
    picked = np.argsort(-x @ weights["ffn_gate_inp"].T)[:, :2]
    for expert in range(len(weights["ffn_gate_inp"])):
        rows = x[(picked == expert).any(1)]
        gate = rows @ weights["ffn_gate_exps"][expert].T
        inner = gate / (1 + np.exp(-gate)) * (rows @ weights["ffn_up_exps"][expert].T)
        for name, inputs in (("gate", rows), ("up", rows), ("down", inner)):
            assert sums[f"blk.0.ffn_{name}_exps.weight.counts"][expert] == len(rows)
            got = sums[f"blk.0.ffn_{name}_exps.weight.in_sum2"][expert]
            assert got == pytest.approx((inputs**2).sum(0), rel=1e-2, abs=1e-7)

    ridge("quantize", path, tmp_path / "q.gguf", "Q4_K_M", "--imatrix", path.with_suffix(".i"))
    tensors = json.loads(ridge("info", tmp_path / "q.gguf", "--tensors", "--json").stdout)["tensors"]
    types = {tensor["name"]: tensor["type"] for tensor in tensors}
    assert (types["blk.0.ffn_gate_inp.weight"], types["blk.0.ffn_up_exps.weight"]) == ("F32", "Q4_K")


def one_chunk(ridge, model):
    ridge("imatrix", model, "-f", "-", "-o", model.with_suffix(".i"), "-c", 32, "--chunks", 1, input=TEXT[:200])
    return model.with_suffix(".i")


def test_either_format_lowers_the_divergence(ridge, tiny, tmp_path):
    def divergence(*more):
        ridge("quantize", tiny[0], tmp_path / "q.gguf", "Q4_0", *more)
        arguments = ("--against", tiny[0], "--file", "-", "-c", 64, "--device", "reference", "--json")
        return json.loads(ridge("perplexity", tmp_path / "q.gguf", *arguments, input=TEXT).stdout)["kl_divergence"]

    new, old = (divergence("--imatrix", compute(ridge, tiny[0], tmp_path / name)) for name in ("i.gguf", "i.dat"))
    assert new == old < 0.95 * divergence()


def older_format(name, values, calls=4):
    entry = (
        struct.pack("<i", len(name)) + name.encode() + struct.pack(f"<ii{len(values)}f", calls, len(values), *values)
    )
    return struct.pack("<i", 1) + entry


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (older_format(Q, [1] * WIDTH)[:-1], "truncated"),
        (older_format(Q, [1] * 32), "another model"),
        (older_format(Q, [np.nan] * WIDTH), "damaged"),
        (older_format("blk.9.attn_q.weight", [1] * WIDTH), "none of this model's"),
        (b"\xff" * 64, "no importance matrix"),
        (Gguf({}, {f"{Q}.in_sum2": np.full(WIDTH, 1e30), f"{Q}.counts": np.full(1, 1e-30)}).bytes(), "damaged"),
        (b"<html>", "HTML"),
        (Gguf({}, {"a": np.ones(4)}).bytes(), "no importance matrix"),
        (Gguf({}, {f"{Q}.in_sum2": np.ones(WIDTH)}).bytes(), "counts"),
    ],
    ids=range(9),
)
def test_a_wrong_matrix_is_refused(ridge, tiny, tmp_path, contents, words):
    (tmp_path / "i").write_bytes(contents)
    result = ridge("quantize", tiny[0], tmp_path / "q.gguf", "Q4_0", "--imatrix", tmp_path / "i", check=False)
    assert result.returncode == 1 and words in result.stderr and not (tmp_path / "q.gguf").exists()


def test_a_short_text_or_a_bad_output_is_refused(ridge, tiny, tmp_path):
    def refusal(output, text):
        return ridge("imatrix", tiny[0], "-f", "-", "-o", output, input=text, check=False).stderr

    assert "one chunk takes 256" in refusal(tmp_path / "i.gguf", "short")
    assert "overwrite the input" in refusal(tiny[0] / "config.json", TEXT)
    assert "cannot write" in refusal(tmp_path / "absent" / "i.gguf", TEXT)
