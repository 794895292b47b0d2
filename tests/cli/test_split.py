import json
import resource
import signal
import subprocess

import numpy as np
import pytest
from gguf_file import Gguf, encoded
from test_lora import PLAIN_GGUF
from tiny_model import random_weights, write_model

TENSORS = {f"t{9 - i}": np.arange(3 * (i + 1), dtype="f4").reshape(3, -1) for i in range(7)}
KEYS = {"z.last": encoded(1), "general.architecture": encoded("llama"), "a.first": encoded("text")}


@pytest.fixture
def whole(tmp_path):
    return Gguf(KEYS, TENSORS).write(tmp_path / "whole.gguf")


def split(ridge, *arguments):
    return json.loads(ridge("split", *arguments, "--json").stdout)


@pytest.mark.parametrize("alignment", [32, 256])
@pytest.mark.parametrize(("limit", "count"), [((), 1), (("--max-tensors", 3), 3), (("--max-size", 100), 5)])
def test_merging_the_shards_gives_the_same_bytes(ridge, tmp_path, alignment, limit, count):
    keys = KEYS | ({"general.alignment": encoded(alignment)} if alignment != 32 else {})
    whole = Gguf(keys, TENSORS).write(tmp_path / "whole.gguf", alignment)
    shards = split(ridge, whole, tmp_path / "part.gguf", *limit)
    assert shards == [str(tmp_path / f"part-{i + 1:05}-of-{count:05}.gguf") for i in range(count)]
    ridge("merge", shards[-1], tmp_path / "merged.gguf")
    assert (tmp_path / "merged.gguf").read_bytes() == whole.read_bytes()


def test_shards_have_the_keys_and_types_of_llama_gguf_split(ridge, whole, tmp_path):
    split(ridge, whole, tmp_path / "part", "--max-tensors", 4)
    for index, names in enumerate((list(TENSORS)[:4], list(TENSORS)[4:])):
        marks = {"split.no": bytes([2, 0, 0, 0, index, 0]), "split.tensors.count": b"\5\0\0\0\7\0\0\0"}
        marks["split.count"] = b"\2\0\0\0\2\0"
        expected = Gguf((KEYS if index == 0 else {}) | marks, {name: TENSORS[name] for name in names})
        assert (tmp_path / f"part-0000{index + 1}-of-00002.gguf").read_bytes() == expected.bytes()


def test_a_split_model_runs_and_a_missing_shard_is_named(ridge, tmp_path):
    ridge("quantize", write_model(tmp_path / "tiny", random_weights()), tmp_path / "m.gguf", "Q8_0")
    shards = split(ridge, tmp_path / "m.gguf", tmp_path / "m", "--max-tensors", 8)
    replies = [ridge("run", model, "hi", "-n", 5, "--temp", 0).stdout for model in (shards[1], tmp_path / "m.gguf")]
    assert replies[0] == replies[1]
    (tmp_path / "m-00002-of-00003.gguf").unlink()
    assert "shard 2 of 3 is missing" in ridge("merge", shards[0], tmp_path / "out.gguf", check=False).stderr
    assert not (tmp_path / "out.gguf").exists()


def test_nothing_is_lost_to_a_refusal(ridge, whole, tmp_path):
    shards = split(ridge, whole, tmp_path / "part", "--max-tensors", 4)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for arguments, words in (
        (("merge", shards[0], shards[1]), "overwrite the input"),
        (("split", shards[0], tmp_path / "part", "--max-tensors", 5), "overwrite the input"),
        (("split", whole, tmp_path / "x", "--max-size", 50), "more than a shard may hold"),
        (("split", tmp_path, tmp_path / "x"), "no GGUF file"),
        (("split", whole, tmp_path / "absent" / "x"), "cannot write"),
    ):
        assert words in ridge(*arguments, check=False).stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_neither_a_model_behind_quant_nor_an_adapter_is_overwritten(ridge, tmp_path):
    model, adapter, text = tmp_path / "m.gguf", tmp_path / "adapter.gguf", tmp_path / "text.txt"
    ridge("quantize", write_model(tmp_path / "tiny", random_weights()), model, "F32")
    adapter.write_bytes(PLAIN_GGUF.read_bytes())
    text.write_text("some words " * 100)
    before = [path.read_bytes() for path in (model, adapter)]
    for arguments, words in (
        (("merge", model, model, "--quant", "Q8_0"), "no --quant"),
        (("split", model, tmp_path / "part", "--quant", "Q8_0"), "no --quant"),
        (("quantize", model, model, "Q8_0", "--quant", "F16"), "overwrite the input"),
        (("imatrix", model, "-f", text, "-o", model, "--quant", "Q8_0"), "overwrite the input"),
        (("imatrix", model, "-f", text, "-o", adapter, "--lora", adapter), "overwrite the input"),
    ):
        assert words in ridge(*arguments, env={"XDG_CACHE_HOME": tmp_path / "cache"}, check=False).stderr
    assert [path.read_bytes() for path in (model, adapter)] == before


def test_a_failure_in_the_last_shard_leaves_no_shard(ridge, tmp_path):
    whole = Gguf(KEYS, TENSORS | {"large": np.zeros(4096)}).write(tmp_path / "whole.gguf")

    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))

    command = [ridge.path, "split", whole, tmp_path / "part", "--max-tensors", "3"]
    assert subprocess.run(command, preexec_fn=limit_files, capture_output=True).returncode == 1
    assert list(tmp_path.iterdir()) == [whole]
