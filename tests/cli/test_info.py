import json
from pathlib import Path

import pytest
from tiny_model import VOCABULARY, WIDTH, random_weights, write_model

KEYS = Path(__file__).resolve().parents[1] / "fixtures" / "formats" / "keys.gguf"


def test_a_folder(ridge, smollm):
    info = json.loads(ridge("info", smollm, "--json").stdout)
    assert (info["architecture"], info["parameters"], info["weight_bytes"]) == ("llama", 134_515_008, 269_030_016)
    assert (info["layers"], info["heads"], info["kv_heads"], info["context"]) == (30, 9, 3, 8192)
    text = ridge("info", smollm).stdout
    assert "134,515,008" in text
    assert "269.0 MB, 16.00 bits a weight" in text


def test_keys_and_tensors(ridge):
    info = json.loads(ridge("info", KEYS, "--json", "--metadata", "--tensors").stdout)
    assert info["tensors"][1] == {"name": "cube", "type": "F16", "shape": [4, 3, 2]}
    expected = {
        "i64": -(2**63),
        "f64": 0.1,
        "bool": True,
        "string": "h\u00e9llo",
        "floats": {"type": "f32", "count": 2},
    }
    assert {key: info["metadata"][key] for key in expected} == expected
    lines = [line.split() for line in ridge("info", KEYS, "--metadata", "--tensors").stdout.splitlines()]
    assert ["strings", "string[3]"] in lines
    assert ["cube", "F16", "4", "x", "3", "x", "2"] in lines


def test_a_files_text_cannot_drive_the_terminal_or_break_the_json(ridge, tmp_path):
    path = tmp_path / "model.gguf"
    path.write_bytes(KEYS.read_bytes().replace("h\u00e9llo".encode(), b"\x1b[2J\xff\n"))
    assert "\\x1b[2J\ufffd\\n" in ridge("info", path, "--metadata").stdout
    assert json.loads(ridge("info", path, "--metadata", "--json").stdout)["metadata"]["string"] == "\x1b[2J\ufffd\n"


@pytest.mark.parametrize(
    ("contents", "diagnosis"),
    [
        (b"<!DOCTYPE html>", "HTML page"),
        (b"version https://git-lfs", "Git LFS"),
        (KEYS.read_bytes()[:-250], "truncated"),
    ],
    ids=["html", "lfs", "cut"],
)
def test_a_broken_file(ridge, tmp_path, contents, diagnosis):
    path = tmp_path / "model.gguf"
    path.write_bytes(contents)
    result = ridge("info", path, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert str(path) in result.stderr
    assert diagnosis in result.stderr


def test_a_tied_head_that_differs_in_one_row_is_kept(ridge, tmp_path):
    def parameters(name, change):
        weights = random_weights()
        weights["lm_head"] = weights["model.embed_tokens"].copy()
        weights["lm_head"][VOCABULARY - 2, 0] += change
        config = write_model(tmp_path / name, weights) / "config.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | {"tie_word_embeddings": True}))
        return json.loads(ridge("info", config.parent, "--json").stdout)["parameters"]

    assert parameters("tuned", 1) - parameters("tied", 0) == VOCABULARY * WIDTH


def test_the_instruction_set_in_use_is_the_one_that_runs(ridge, tmp_path):
    model = write_model(tmp_path / "model", random_weights())
    cpu = json.loads(ridge("info", "--json").stdout)["cpu"]
    assert json.loads(ridge("info", model, "--json").stdout)["cpu"] == cpu
    assert f"CPU kernels     {cpu['kernels']}\n" in ridge("info", model).stdout
    flags = ("run", model, "--raw", "a", "-n", "1", "--device", "cpu")
    assert f"cpu ({cpu['kernels']}," in ridge(*flags).stderr
    for each in cpu["available"]:
        chosen = ("--instruction-set", each["instruction_set"].upper())
        kernels = json.loads(ridge("info", "--json", *chosen).stdout)["cpu"]["kernels"]
        assert f"cpu ({kernels}," in ridge(*flags, *chosen).stderr
    refused = ridge(*flags, "--instruction-set", "mmx", check=False)
    assert refused.returncode == 2
    assert "there is no instruction set 'mmx'" in refused.stderr
