"""Models under Ollama's and LM Studio's names."""

import json

import numpy as np
import pytest
from gguf_file import Gguf, encoded
from mock_registry import MockRegistry, digest, write_store
from test_lora import PLAIN_GGUF, RECORDED, assert_same, reply
from tiny_model import random_weights, scripted_weights, token, write_model

LIBRARY = "registry.ollama.ai/library"
USER = {"role": "user", "content": "U"}
CHAT = [{"role": "system", "content": "S"}, USER, {"role": "assistant", "content": "A"}, USER | {"content": "V"}]


class Stores(MockRegistry):
    """The mock, with empty stores and the executable pointed at them."""

    def __init__(self, ridge, home):
        super().__init__()
        self.ridge = ridge
        self.own, self.ollama = home / ".cache/ridge/ollama", home / ".ollama/models"
        self.env = dict.fromkeys(("XDG_CACHE_HOME", "RIDGE_OLLAMA_CACHE", "RIDGE_LMSTUDIO_MODELS", "HF_HUB_OFFLINE"))
        self.env |= {"HOME": home, "HF_HUB_CACHE": home / "hub", "HF_TOKEN": "hf_test"}
        self.env |= {"OLLAMA_MODELS": self.ollama, "RIDGE_OLLAMA_REGISTRY": self.endpoint}

    def run(self, *args, **options):
        return self.ridge(*args, env=self.env, **options)

    def fail(self, *args, status=1):
        result = self.run(*args, check=False)
        assert (result.returncode, result.stdout) == (status, ""), result.stderr
        return result.stderr

    def names(self):
        return [model["name"] for model in json.loads(self.run("list", "--json").stdout)]

    def blobs(self):
        return {path.name.replace("-", ":") for path in self.own.glob("blobs/*")}

    def prompt(self, layers, messages):
        write_store(self.ollama, f"{LIBRARY}/m/latest", layers)
        return self.run("template", "ollama:m", "--request", "-", input=json.dumps({"messages": messages})).stdout


@pytest.fixture
def stores(ridge, tmp_path):
    with Stores(ridge, tmp_path) as mock:
        yield mock


@pytest.fixture(scope="module")
def gguf(ridge, tmp_path_factory):
    folder = write_model(tmp_path_factory.mktemp("ollama") / "tiny", random_weights())
    ridge("quantize", folder, folder / "m.gguf", "F32")
    return folder / "m.gguf"


def test_a_pull_follows_redirects_resumes_and_fetches_only_what_runs(stores, gguf):
    layers = {"model": gguf.read_bytes(), "system": b"S", "license": b"L", "projector": b"P"}
    stores.repositories["library/tiny:1b"] = layers
    stores.faults["model"] = ["cut", 503]
    assert "Downloading ollama:tiny:1b" in stores.run("run", "ollama:tiny:1b", "hi", "-n", 1).stderr
    assert stores.blobs() == {digest(layers["model"]), digest(b"S")}
    assert f"bytes={len(layers['model']) // 2}-" in [request["headers"].get("Range") for request in stores.log]
    assert not any("Authorization" in request["headers"] for request in stores.log)
    stores.log.clear()
    stores.run("info", "OLLAMA:registry.ollama.ai/library/Tiny:1B")
    assert (stores.log, stores.names(), stores.ollama.exists()) == ([], ["ollama:tiny:1b"], False)


def test_an_update_and_rm_free_only_what_no_other_name_needs(stores):
    stores.repositories = {"me/m:latest": {"model": b"old", "system": b"S"}, "me/m:other": {"model": b"old"}}
    for name in ("ollama:me/m", "ollama:me/m:other"):
        stores.run("pull", name)
    stores.repositories["me/m:latest"] = {"model": b"new"}
    stores.run("pull", "ollama:me/m")
    assert stores.blobs() == {digest(b"old"), digest(b"new")}
    assert json.loads(stores.run("rm", "ollama:me/m:other", "--json").stdout) == {"freed_bytes": 3}
    assert (stores.blobs(), stores.names()) == ({digest(b"new")}, ["ollama:me/m:latest"])


def test_a_pull_that_fails_leaves_no_model(stores):
    stores.repositories = {"library/m:latest": {"model": b"weights"}, "library/m:cloud": {"params": b"{}"}}
    stores.faults["model"] = ["damage"]
    assert "damaged" in stores.fail("pull", "ollama:m")
    assert "not found" in stores.fail("pull", "ollama:m:absent")
    assert "cloud" in stores.fail("pull", "ollama:m:cloud")
    stores.rewrite = lambda text: text.replace(digest(b"weights"), "sha256:../../" + "a" * 58)
    assert "64 hex digits" in stores.fail("pull", "ollama:m")
    stores.token = "needed"
    assert "does not sign in" in stores.fail("pull", "ollama:m")
    assert (stores.names(), stores.blobs()) == ([], set())


@pytest.mark.parametrize("name", ["", "..", "../m", "a/../m", "m:..", "m:a/b", "/m", "m:", "a/b/c/d", "m?x", "m:%2e"])
def test_no_name_leaves_its_folder(stores, name):
    assert "no model name" in stores.fail("pull", f"ollama:{name}", status=2)
    assert stores.log == []


def test_what_ollama_holds_runs_in_place_and_is_never_removed(ridge, stores, gguf):
    layers = {"model": gguf.read_bytes(), "adapter": PLAIN_GGUF.read_bytes()}
    path = write_store(stores.ollama, f"{LIBRARY}/tuned/latest", layers)
    write_store(stores.ollama, "hf.co/o/r/Q8_0", {"model": gguf.read_bytes()})
    write_store(stores.ollama, f"{LIBRARY}/partial/latest", {"model": b"gone"})
    (stores.ollama / "blobs" / digest(b"gone").replace(":", "-")).unlink()
    (path.parent / "junk").write_text("{")
    assert stores.names() == ["ollama:hf.co/o/r:Q8_0", "ollama:tuned:latest"]
    assert_same(reply(ridge, "ollama:tuned", env=stores.env), RECORDED["plain"])
    assert stores.log == []
    stores.repositories["library/tuned:latest"] = layers
    assert stores.run("pull", "ollama:tuned").stdout == f"{path}\n"
    assert "'ollama rm tuned:latest'" in stores.fail("rm", "ollama:tuned")
    assert "adapter" in stores.fail("info", "ollama:tuned", "--quant", "Q8_0")
    assert path.exists() and not stores.own.exists()


def test_parameters_and_system_apply_and_the_rest_is_named(ridge, stores, tmp_path):
    folder = write_model(tmp_path / "says", scripted_weights([token("a"), token("b"), 640, token("c")]))
    ridge("quantize", folder, folder / "m.gguf", "F32")
    model = Gguf.read(folder / "m.gguf")
    types = bytearray(model.keys["tokenizer.ggml.token_type"])
    types[16 + 4 * 640] = 3  # a control token, which ends nothing by itself
    model.keys["tokenizer.ggml.token_type"] = bytes(types)
    spelling = next(
        s for s, i in json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"].items() if i == 640
    )
    parameters = {"temperature": 0, "top_k": 7, "stop": [spelling, "User:"], "num_ctx": 64, "repeat_penalty": 1}
    layers = {"model": model.bytes(), "params": json.dumps(parameters).encode(), "system": b"Be {{ brief }}"}
    assert "system: Be {{ brief }}" in stores.prompt(layers | {"template": b"T", "messages": b"[]"}, [USER])
    result = stores.run("run", "ollama:m", "hi", "--json")
    assert json.loads(result.stdout)["text"] == "ab"
    assert all(words in result.stderr for words in ("not used: num_ctx, stop User:\n", "TEMPLATE", "MESSAGE"))
    keys = json.loads(stores.run("info", "ollama:m", "--json", "--metadata").stdout)["metadata"]
    assert (keys["general.sampling.temp"], keys["general.sampling.top_k"]) == (0, 7)
    assert "brief" not in stores.prompt(layers, CHAT)


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{{ if .System }}<{{ .System }}>{{ end }}{{ .Prompt }}={{ .Response }};", "<S>U=A;V="),
        ('{{ with .System }}"{{ . }}"\\{{ end }}[{{ .Prompt }}] {%', '"S"\\[U] {%A[V] {%'),
        (
            "{{- /* } */ -}}\n {{ range $i, $m := .Messages }}{{ $last := eq (len (slice $.Messages $i)) 1 }}"
            '{{- if eq .Role "system" "tool" }}{{ continue }}{{ else if and $last (ne $m.Role `x`) }}{{ $.System }}'
            '{{ end }}{{ if $.Tools }}{{ unknown . }}{{ end }}{{ .Content | printf "%s\\n" }} \n {{- end }}>',
            "U\nA\nSV\n>",
        ),
    ],
)
def test_a_go_template_serves_where_the_gguf_has_none(stores, gguf, template, expected):
    model = Gguf.read(gguf)
    del model.keys["tokenizer.chat_template"]
    assert stores.prompt({"model": model.bytes(), "template": template.encode()}, CHAT) == expected
    stores.prompt({"model": model.bytes(), "template": template.encode() + b"{{ if"}, CHAT)
    assert "TEMPLATE is not used" in stores.run("run", "ollama:m", "hi", "-n", 1).stderr


def test_ollamas_own_names_are_translated_or_refused(stores):
    def described(architecture, keys, names):
        keys = {"general.architecture": architecture} | keys
        model = Gguf({key: encoded(value) for key, value in keys.items()}, dict.fromkeys(names, np.zeros(4)))
        write_store(stores.ollama, f"{LIBRARY}/m/latest", {"model": model.bytes()})
        result = stores.run("info", "ollama:m", "--json", "--metadata", "--tensors", check=False)
        info = json.loads(result.stdout or "{}")
        return info.get("metadata"), [tensor["name"] for tensor in info.get("tensors", [])], result.stderr

    keys, names, _ = described("gptoss", {"gptoss.block_count": 1}, ["blk.0.attn_out.bias", "blk.0.attn_sinks"])
    assert (keys["general.architecture"], keys["gpt-oss.block_count"]) == ("gpt-oss", 1)
    assert names == ["blk.0.attn_output.bias", "blk.0.attn_sinks.weight"]
    given = {"gemma3.context_length": 131072, "gemma3.rope.local.freq_base": 5.0}
    keys, names, _ = described("gemma3", given, ["v.blk.0.attn_q.weight", "output_norm.weight"])
    assert (keys["gemma3.rope.freq_base_swa"], keys["gemma3.rope.scaling.factor"], names) == (
        5,
        8,
        ["output_norm.weight"],
    )
    assert keys["tokenizer.ggml.add_space_prefix"] is False
    early = {"gemma3.context_length": 8192, "gemma3.final_logit_softcapping": 30.0}
    keys = described("gemma3", early | {"gemma3.block_count": 26}, ["output_norm.weight"])[0]
    assert not {"gemma3.final_logit_softcapping", "gemma3.rope.scaling.factor"} & keys.keys()
    keys = described("gemma3", early | {"gemma3.block_count": 34}, ["output_norm.weight"])[0]
    assert keys["gemma3.rope.scaling.factor"] == 8
    keys = described("gemma3", early | {"gemma3.rope.scaling.beta_fast": 64.0}, ["output_norm.weight"])[0]
    assert (keys["gemma3.rope.scaling.yarn_beta_fast"], keys["gemma3.final_logit_softcapping"]) == (64, 30)
    assert "alternates the rows" in described("gptoss", {}, ["blk.0.ffn_gate_up_exps.weight"])[2]
    assert "Ollama's own GGUF of qwen35" in described("qwen35", {}, ["v.blk.0.attn_q.weight"])[2]


def test_the_server_pulls_and_serves_ollamas_names(stores, serve, gguf):
    stores.repositories = {f"library/tiny:{tag}": {"model": gguf.read_bytes()} for tag in ("latest", "1b")}
    server = serve("--device", "cpu", env=stores.env)
    for name in ("tiny", "tiny:1b"):
        assert server.json("/api/pull", {"model": name, "stream": False}) == {"status": "success"}
    for name, full in (("tiny", "latest"), ("tiny:latest", "latest"), ("tiny:1b", "1b"), ("ollama:tiny:1b", "1b")):
        body = {"model": name, "messages": [USER], "max_tokens": 1}
        assert server.json("/v1/chat/completions", body)["model"] == f"ollama:tiny:{full}"
    host = stores.endpoint.removeprefix("http://")
    for name in (f"{host}/library/tiny", f"ollama:{host}/library/tiny"):
        refusal = server.request("/api/pull", {"model": name})
        assert refusal.status == 400 and "only models of" in refusal.text


@pytest.mark.parametrize("moved", [False, True])
def test_what_lm_studio_holds_runs_and_is_never_removed(stores, gguf, tmp_path, moved):
    models = tmp_path / ("elsewhere" if moved else ".lmstudio/models")
    (models / "pub/Tiny-GGUF").mkdir(parents=True)
    if moved:
        (tmp_path / ".lmstudio-home-pointer").write_text(f"{tmp_path}\r\n")
        (tmp_path / "settings.json").write_text(json.dumps({"downloadsFolder": str(models)}))
    for name in ("Tiny-Q4_K_M.gguf", "mmproj-F16.gguf", "Tiny-Q8_0-00001-of-00002.gguf"):
        (models / "pub/Tiny-GGUF" / name).symlink_to(gguf)
    assert stores.names() == ["lmstudio:pub/Tiny-GGUF:Q4_K_M"]
    for name in (*stores.names(), "lmstudio:pub/tiny-gguf"):
        stores.run("run", name, "hi", "-n", 1)
        assert "belongs to LM Studio" in stores.fail("rm", name)
    assert "ridge list" in stores.fail("info", "lmstudio:pub/absent")
    assert len(stores.names()) == 1
