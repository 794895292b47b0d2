"""Drafting with a model's own head. Each model here has a head that is right by construction, if it is run rightly."""

import numpy as np
import pytest
from synthetic_models import KINDS, write_synthetic
from test_speculation import ALWAYS, reply
from tiny_model import END_OF_TEXT, VOCABULARY, WIDTH, write_model

RANDOM = np.random.default_rng(0)
CONFIG = {
    "model_type": "qwen3_5_text",
    "num_key_value_heads": 1,
    "head_dim": WIDTH,
    "layer_types": ["linear_attention", "full_attention"],
    **{f"linear_num_{part}_heads": 1 for part in ("key", "value")},
    **{f"linear_{part}_head_dim": 128 for part in ("key", "value")},
}


def layer(prefix, strength, recurrent=False):
    """`strength` scales what the layer adds to the residual."""
    shapes = {"mlp.gate_proj": (WIDTH, WIDTH), "mlp.up_proj": (WIDTH, WIDTH), "mlp.down_proj": (WIDTH, WIDTH)}
    shapes |= {"input_layernorm": (WIDTH,), "post_attention_layernorm": (WIDTH,)}
    if recurrent:
        inputs = {"qkv": 384, "z": 128, "a": 1, "b": 1}
        shapes |= {f"linear_attn.in_proj_{name}": (rows, WIDTH) for name, rows in inputs.items()}
        shapes |= {"linear_attn.conv1d": (384, 1, 4), "linear_attn.norm": (128,), "linear_attn.out_proj": (WIDTH, 128)}
        shapes |= {"linear_attn.A_log": (1,), "linear_attn.dt_bias": (1,)}
    else:
        shapes |= {f"self_attn.{name}_proj": (WIDTH * (1 + (name == "q")), WIDTH) for name in "qkvo"}
        shapes |= {"self_attn.q_norm": (WIDTH,), "self_attn.k_norm": (WIDTH,)}
    adds = ("down_proj", "out_proj", "o_proj")
    return {
        f"{prefix}.{name}": RANDOM.normal(size=shape) / 8 * (strength if name.endswith(adds) else 1)
        for name, shape in shapes.items()
    }


def write_with_head(folder, reads, strength=0):
    """Without strength, a token depends only on the one before it, modulo the width."""
    gain, embedding_gain = RANDOM.uniform(0.5, 2, size=(2, WIDTH))
    output = RANDOM.normal(size=(VOCABULARY, WIDTH)) / 4
    output[END_OF_TEXT - 1 :] = -9
    following = np.eye(WIDTH)[output.argmax(axis=0) % WIDTH].T
    nothing = np.zeros((WIDTH, WIDTH))
    halves = (np.diag(1 / embedding_gain), nothing) if reads == "token" else (nothing, following)
    weights = {
        "model.embed_tokens": 8 * np.eye(WIDTH)[np.arange(VOCABULARY) % WIDTH],
        "model.norm": gain - 1,
        "lm_head": output,
        "mtp.fc": np.hstack(halves),
        "mtp.pre_fc_norm_embedding": embedding_gain - 1,
        "mtp.pre_fc_norm_hidden": np.zeros(WIDTH),
        "mtp.norm": gain - 1,
        **layer("model.layers.0", strength, recurrent=True),
        **layer("model.layers.1", strength),
        **layer("mtp.layers.0", strength),
    }
    return write_model(folder, weights, config=CONFIG)


@pytest.mark.parametrize(("reads", "temperature"), [("token", 1), ("hidden state", 0)])
def test_a_head_that_knows_the_model_is_always_right(ridge, tmp_path, reads, temperature):
    folder = write_with_head(tmp_path / "m", reads)
    ridge("quantize", folder, tmp_path / "m.gguf", "F32")
    expected, _ = reply(ridge, folder, "--temp", temperature, "--draft", "none")
    assert len(set(expected[0])) > 2
    for model in (folder, tmp_path / "m.gguf"):
        actual, drafts = reply(ridge, model, "--temp", temperature, "--draft", "mtp", *ALWAYS)
        assert actual == expected and drafts["accepted"] == drafts["drafted"] > 45


def test_a_head_that_is_often_wrong_changes_nothing(ridge, serve, tmp_path):
    model = write_with_head(tmp_path / "m", "token", strength=0.1)
    expected, _ = reply(ridge, model, "--temp", 1, "--draft", "none")
    actual, drafts = reply(ridge, model, "--temp", 1, "--draft", "mtp", "-b", 8, *ALWAYS)
    assert actual == expected and 0 < drafts["accepted"] < drafts["drafted"]

    body = {"prompt": "1 2 3 " * 20, "seed": 1, "max_tokens": 40, "n": 3}
    plain = serve(model, "--device", "cpu", "--draft", "none").json("/v1/completions", body)["choices"]
    server = serve(model, "--device", "cpu", "--draft", "mtp", *ALWAYS)
    for _ in ("fresh", "from the prefix cache"):
        accepted = server.stats()["accepted_tokens"]
        assert server.json("/v1/completions", body)["choices"] == plain
        assert server.stats()["accepted_tokens"] > accepted


@pytest.mark.parametrize(("kind", "cause"), [(KINDS[0], "lacks blk.2.nextn.eh_proj"), (KINDS[2], "this is llama")])
def test_a_model_without_a_head_is_refused(ridge, tmp_path, kind, cause):
    result = ridge("run", write_synthetic(tmp_path / "m.gguf", kind), "-p", "Hi", "--draft", "MTP", check=False)
    assert result.returncode == 1 and cause in result.stderr
