"""`ridge pull`, `list` and `rm`, and model names, against a mock hub."""

import json
import os
import random
import resource
import signal
import ssl
import subprocess
from pathlib import Path

import pytest
from mock_hub import MockHub, blob_name

WEIGHTS = random.Random(1).randbytes(300_000)
FOLDER = {
    "config.json": b"{}",
    "tokenizer.json": b'{"t": 1}',
    "tokenizer_config.json": b'{"c": 1}',
    "chat_template.jinja": b"",
    "model.safetensors": WEIGHTS,
}
UNNEEDED = {"README.md": b"#", "pytorch_model.bin": b"p", "onnx/config.json": b"o", "consolidated.safetensors": b"c"}
GGUFS = [
    "m-UD-Q4_K_M.gguf",
    "m-Q4_K_M.gguf",
    "m-BF16.gguf",
    "m #1.f16.gguf",
    "mmproj-Q5_0.gguf",
    "Q8_0/m-Q8_0-00001-of-00002.gguf",
    "Q8_0/m-Q8_0-00002-of-00002.gguf",
]


class Hub(MockHub):
    """The mock, with an empty cache and the executable pointed at both."""

    def __init__(self, ridge, home):
        super().__init__()
        self.ridge = ridge
        self.cache = home / "hub"
        self.repositories = {"o/folder": FOLDER | UNNEEDED, "o/gguf": {path: path.encode() for path in GGUFS}}
        self.env = {name: None for name in os.environ if name.startswith(("HF_", "HUGGING"))}
        self.env |= {"HF_HOME": str(home), "HF_ENDPOINT": self.endpoint, "no_proxy": "127.0.0.1"}

    def run(self, *args, check=True, **env):
        return self.ridge(*args, env=self.env | env, check=check)

    def pull(self, name, **env):
        return Path(self.run("pull", name, **env).stdout.removesuffix("\n"))

    def fail(self, *args, **env):
        result = self.run(*args, check=False, **env)
        assert (result.returncode, result.stdout) == (1, ""), result.stderr
        return result.stderr

    def start_pull(self, **options):
        env = {name: value for name, value in (os.environ | self.env).items() if value is not None}
        command = [self.ridge.path, "pull", "hf:o/folder"]
        return subprocess.Popen(
            command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **options
        )

    def names(self):
        return [model["name"] for model in json.loads(self.run("list", "--json").stdout)]

    def ranges(self):
        return [request["headers"].get("Range") for request in self.log if request["storage"]]

    def assert_nothing_passes_for_whole(self):
        assert self.names() == []
        assert not list(self.cache.glob("*/snapshots/*"))
        assert not list(self.cache.glob(f"*/blobs/{blob_name('.gguf', WEIGHTS)}"))


@pytest.fixture
def hub(ridge, tmp_path):
    mock = Hub(ridge, tmp_path / "home")
    yield mock
    mock.close()


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_folder_lands_in_the_hubs_layout_with_only_what_is_needed(hub):
    snapshot = hub.pull("hf:o/folder")
    root = hub.cache / "models--o--folder"
    assert snapshot == root / "snapshots" / hub.commit("o/folder")
    assert contents(snapshot) == FOLDER
    assert (root / "refs" / "main").read_text() == hub.commit("o/folder")
    for path, content in FOLDER.items():
        assert os.readlink(snapshot / path) == f"../../blobs/{blob_name(path, content)}"
        assert (hub.cache / ".locks" / root.name / f"{blob_name(path, content)}.lock").exists()
    size = sum(map(len, FOLDER.values()))
    assert json.loads(hub.run("list", "--json").stdout) == [
        {"name": "hf:o/folder", "path": str(snapshot), "bytes": size}
    ]


def test_shards_are_those_that_the_index_names(hub):
    index = json.dumps({"weight_map": {"a": "w-0.safetensors", "b": "w-1.safetensors"}}).encode()
    needed = {
        "config.json": b"{}",
        "model.safetensors.index.json": index,
        "w-0.safetensors": b"0",
        "w-1.safetensors": b"1",
    }
    hub.repositories["o/big"] = needed | UNNEEDED
    snapshot = hub.pull("o/big")
    assert contents(snapshot) == needed
    assert hub.names() == ["hf:o/big"]
    (snapshot / "w-1.safetensors").resolve().unlink()
    assert hub.names() == []


@pytest.mark.parametrize(
    ("suffix", "files"),
    [("", [1]), (":ud-q4_k_m", [0]), (":F16", [3]), (":m-BF16.gguf", [2]), (":Q8_0", [5, 6])],
)
def test_a_gguf_is_chosen_by_its_type(hub, suffix, files):
    first = hub.pull(f"hf:o/gguf{suffix}")
    snapshot = hub.cache / "models--o--gguf" / "snapshots" / hub.commit("o/gguf")
    assert contents(snapshot) == {GGUFS[i]: GGUFS[i].encode() for i in files}
    assert first == snapshot / GGUFS[files[0]]
    assert hub.pull(hub.names()[0], HF_HUB_OFFLINE="1") == first


def test_what_is_not_there_is_explained(hub):
    assert "BF16, Q4_K_M, UD-Q4_K_M" in hub.fail("pull", "hf:o/gguf:Q4_K")
    assert "no Q5_0 file" in hub.fail("pull", "hf:o/gguf:Q5_0")
    assert "--quant Q8_0" in hub.fail("pull", "hf:o/folder:Q8_0")
    assert "HF_TOKEN" in hub.fail("pull", "hf:o/absent")
    assert "not found" in hub.fail("tokenize", "ollama:llama3:8b", "hi")
    del hub.repositories["o/gguf"][GGUFS[6]]
    assert "1 of the 2 shards" in hub.fail("pull", "hf:o/gguf:Q8_0")
    hub.rewrite = lambda _: "<html>Log in to the network</html>"
    assert "HF_ENDPOINT" in hub.fail("pull", "hf:o/folder")


@pytest.mark.parametrize("name", ["hf:", "hf:../x", "hf:a/b/c", "hf:a--b/c", "hf:a/b:", "hf:a/b?x", "/tmp", "."])
def test_a_malformed_name_is_wrong_usage(hub, name):
    assert [hub.run(command, name, check=False).returncode for command in ("pull", "rm")] == [2, 2]
    assert hub.log == []


def test_a_mistyped_path_is_not_sent_to_the_hub(hub):
    assert "models/typo.gguf" in hub.fail("tokenize", "models/typo.gguf", "hi")
    assert hub.log == []


def test_a_cached_model_needs_no_network(hub, smollm):
    hub.repositories["o/real"] = {path: (smollm / path).read_bytes() for path in FOLDER if path.endswith(".json")}
    hub.repositories["o/real"]["model.safetensors"] = b"w"
    expected = hub.run("tokenize", smollm, "Hello", "--json").stdout
    assert hub.run("tokenize", "o/real", "Hello", "--json").stdout == expected
    hub.log.clear()
    for name in ("hf:o/real", "o/real", "HF:O/Real"):
        assert hub.run("tokenize", name, "Hello", "--json").stdout == expected
    assert "give the path" in hub.fail("tokenize", "hf:o/folder", "Hello", HF_HUB_OFFLINE="1")
    assert hub.log == []
    hub.close()
    assert "give the path" in hub.fail("tokenize", "hf:o/folder", "Hello")


def test_an_update_fetches_only_what_changed(hub):
    hub.pull("hf:o/folder")
    hub.repositories["o/folder"]["config.json"] = b'{"new": 1}'
    hub.log.clear()
    snapshot = hub.pull("hf:o/folder")
    assert [request["path"].split("/")[-1] for request in hub.log if "/resolve/" in request["path"]] == ["config.json"]
    assert hub.pull("hf:o/folder", HF_HUB_OFFLINE="1") == snapshot
    assert hub.names() == ["hf:o/folder"]


def test_the_token_goes_to_the_hub_alone(hub, tmp_path):
    hub.token = "hf_test"
    assert "HF_TOKEN" in hub.fail("pull", "hf:o/folder")
    assert "line end" in hub.fail("pull", "hf:o/folder", HF_TOKEN="a\r\nX-Header: 1")
    hub.pull("hf:o/folder", HF_TOKEN="hf_test")
    (tmp_path / "home" / "token").write_text("hf_test\r\n", "utf-8-sig")
    assert hub.pull("hf:o/gguf", HF_HUB_CACHE=tmp_path / "other").is_relative_to(tmp_path / "other")
    assert [request["headers"].get("Authorization") for request in hub.log if request["storage"]] == [None, None]


@pytest.mark.parametrize(
    ("faults", "ranges"),
    [
        (["cut", "cut"], [None, "bytes=150000-", "bytes=225000-"]),
        (["cut", "no ranges"], [None, "bytes=150000-"]),
        (["stall"], [None, "bytes=150000-"]),
        ([503, 429], [None, None, None]),
    ],
)
def test_a_download_survives_passing_faults(hub, faults, ranges):
    hub.faults["model.safetensors"] = list(faults)
    assert contents(hub.pull("hf:o/folder", HF_HUB_DOWNLOAD_TIMEOUT="1" if "stall" in faults else None)) == FOLDER
    assert hub.ranges() == ranges


@pytest.mark.parametrize(
    ("path", "faults", "message"),
    [
        ("model.safetensors", ["damage"], "damaged"),
        ("config.json", ["damage"], "damaged"),
        ("model.safetensors", ["longer"], "more than"),
        ("model.safetensors", [404], "not found"),
        ("model.safetensors", ["cut", 500, 500, 500], "resumes"),
    ],
)
def test_a_failed_download_leaves_no_model(hub, path, faults, message):
    hub.faults[path] = list(faults)
    error = hub.fail("pull", "hf:o/folder")
    assert path in error
    assert message in error
    hub.assert_nothing_passes_for_whole()
    assert contents(hub.pull("hf:o/folder")) == FOLDER


@pytest.mark.parametrize("spoil", [False, True])
def test_ctrl_c_leaves_a_part_that_is_resumed_if_sound(hub, spoil):
    hub.faults["model.safetensors"] = ["stall"]
    process = hub.start_pull()
    assert hub.stalled.wait(30)
    process.send_signal(signal.SIGINT)
    assert "interrupted" in process.communicate()[1]
    assert process.returncode == 1
    hub.assert_nothing_passes_for_whole()
    (partial,) = hub.cache.glob("*/blobs/*.incomplete")
    partial.write_bytes(bytes(1000) if spoil else WEIGHTS[:1000])
    assert contents(hub.pull("hf:o/folder")) == FOLDER
    assert hub.ranges() == [None, "bytes=1000-"] + [None] * spoil


def test_a_full_disk_is_named(hub):
    process = hub.start_pull(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)))
    assert "Free some space" in process.communicate()[1]
    assert process.returncode == 1
    hub.assert_nothing_passes_for_whole()
    hub.rewrite = lambda answer: answer.replace("300000", str(2**46))
    assert "free" in hub.fail("pull", "hf:o/folder")


def test_a_mirror_that_names_an_old_commit_gives_its_main_branch(hub):
    hub.rewrite = lambda answer: answer.replace(hub.commit("o/folder"), "a" * 40)
    folder = hub.pull("hf:o/folder")
    assert folder.name == hub.commit("o/folder")
    assert (folder / "model.safetensors").read_bytes() == WEIGHTS


def test_two_pulls_at_once_download_once(hub):
    hub.faults["model.safetensors"] = ["stall"]
    processes = [hub.start_pull(), hub.start_pull()]
    assert all("Downloading" in process.stderr.readline() for process in processes)
    hub.released.set()
    assert [process.wait() for process in processes] == [0, 0]
    assert hub.ranges() == [None, "bytes=150000-"]


@pytest.mark.parametrize("field", ["path", "absolute path", "index", "hash", "commit"])
def test_names_from_the_server_cannot_leave_the_cache(hub, tmp_path, field):
    outside = "../../../../out"
    index = json.dumps({"weight_map": {"a": outside}}).encode()
    hub.repositories["o/bad"] = {
        "path": {f"{outside}.gguf": b"x"},
        "absolute path": {f"{tmp_path}/out.gguf": b"x"},
        "index": {"config.json": b"{}", "model.safetensors.index.json": index, outside: b"x"},
    }.get(field, {"m.gguf": b"x"})
    replaced = {"hash": blob_name("m.gguf", b"x"), "commit": hub.commit("o/bad")}.get(field, outside)
    hub.rewrite = lambda answer: answer.replace(replaced, outside)
    hub.fail("pull", "hf:o/bad")
    assert not list(tmp_path.rglob("out*"))


def test_rm_removes_one_type_or_a_repository(hub):
    for name in ("hf:o/folder", "hf:o/gguf", "hf:o/gguf:Q8_0"):
        hub.pull(name)
    assert hub.names() == ["hf:o/folder", "hf:o/gguf:Q8_0", "hf:o/gguf:Q4_K_M"]
    assert "hf:o/folder" in hub.run("list").stdout
    freed = json.loads(hub.run("rm", "o/gguf:q8_0", "--json").stdout)["freed_bytes"]
    assert freed == len(GGUFS[5] + GGUFS[6])
    assert hub.names() == ["hf:o/folder", "hf:o/gguf:Q4_K_M"]
    assert "ridge list" in hub.fail("rm", "hf:o/gguf:Q8_0")
    hub.run("rm", "hf:o/gguf:Q4_K_M")
    hub.run("rm", "hf:o/folder")
    assert not list(hub.cache.glob("models--*"))


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "CURL_CA_BUNDLE"])
def test_a_private_certificate_is_trusted_only_when_named(hub, tmp_path, variable):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=mock -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    secure = hub.serve(context)
    hub.env |= {"HF_ENDPOINT": f"https://127.0.0.1:{secure.server_port}", "SSL_CERT_FILE": None, "CURL_CA_BUNDLE": None}
    assert variable in hub.fail("pull", "hf:o/gguf")
    # The listing now arrives, and the redirect from HTTPS to the storage's plain HTTP is refused.
    assert "m-Q4_K_M.gguf" in hub.fail("pull", "hf:o/gguf", **{variable: certificate})
    assert hub.ranges() == []
