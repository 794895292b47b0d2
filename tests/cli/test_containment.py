"""What a hub, a registry or an index names stays in its folder, and a token stays with the hub."""

# ruff: noqa: F811

import json
import threading
from http.server import ThreadingHTTPServer
from urllib.parse import quote

import numpy as np
import pytest
from mock_hub import Handler, blob_name, url_of
from mock_registry import digest, write_store
from test_ollama_store import LIBRARY, stores  # noqa: F401
from test_pull import hub  # noqa: F401
from tiny_model import random_weights, write_model, write_safetensors

TOKEN = "hf_kept_with_the_hub"
SECRET = b"what lies outside"
# Deep enough to leave the cache from a snapshot, and shallow enough to stay in the test's own folder.
UP = "../../../../../"
LEAVING = [f"{UP}out", f"a/../{UP}out", f"./{UP}out", UP.replace("/", "\\") + "out", f"..\0/{UP}out", "{folder}/out"]


def files_of(folder):
    return {path for path in folder.rglob("*") if not path.is_dir()}


@pytest.fixture
def scratch(hub, tmp_path):
    """The folder for the headers that `predict` fetches, as deep as a snapshot."""
    folder = tmp_path / "home/a/b/c"
    folder.mkdir(parents=True)
    hub.env["TMPDIR"] = folder
    return folder


@pytest.mark.parametrize("command", [["pull"], ["predict", "--gpu", "t4"]], ids=["whole", "headers"])
@pytest.mark.parametrize("name", LEAVING, ids=range(len(LEAVING)))
def test_no_name_of_a_tree_or_an_index_is_fetched_or_written_outside(hub, tmp_path, scratch, command, name):
    name = name.format(folder=tmp_path)
    index = json.dumps({"weight_map": {"a": name}}).encode()
    hub.repositories["o/gguf"] = {f"{name}.gguf": b"x"}
    hub.repositories["o/index"] = {"config.json": b"{}", "model.safetensors.index.json": index, name: b"x"}
    assert "neither a GGUF" in hub.fail(*command, "hf:o/gguf")
    assert "outside the model" in hub.fail(*command, "hf:o/index")
    assert all(path.is_relative_to(hub.cache) for path in files_of(tmp_path))
    assert not [request for request in hub.log if "out" in request["path"]]


def test_a_pull_leaves_out_unsafe_settings_and_links_only_to_its_own_blobs(hub, tmp_path):
    unsafe = [f"additional_chat_templates/../{UP}out.jinja", f"1_/../{UP}out/config.json"]
    hub.repositories["o/folder"] |= dict.fromkeys([*unsafe, "1_%2e%2e/config.json", "1_..a/config.json"], b"{}")
    snapshot = hub.pull("hf:o/folder")
    assert (snapshot / "1_%2e%2e/config.json").exists()
    assert all(path.resolve().parent == snapshot.parents[1] / "blobs" for path in files_of(snapshot))
    assert all(path.is_relative_to(hub.cache) for path in files_of(tmp_path))


def test_a_file_cannot_serve_as_the_folder_of_another(hub, tmp_path):
    first = "additional_chat_templates/a.jinja"
    hub.repositories["o/folder"] |= {first: str(tmp_path).encode(), f"{first}/out.jinja": b"x"}
    assert "cannot write" in hub.fail("pull", "hf:o/folder")
    assert not list(tmp_path.rglob("out*"))


@pytest.mark.parametrize("planted", ["models--o--gguf/blobs/{}.incomplete", ".locks/models--o--gguf/{}.lock"])
def test_a_download_does_not_write_through_a_link(hub, tmp_path, planted):
    (tmp_path / "out").write_bytes(SECRET)
    link = hub.cache / planted.format(blob_name(".gguf", b"m-Q4_K_M.gguf"))
    link.parent.mkdir(parents=True)
    link.symlink_to(tmp_path / "out")
    assert "cannot write" in hub.fail("pull", "hf:o/gguf")
    assert (tmp_path / "out").read_bytes() == SECRET


@pytest.mark.parametrize("name", ["hf:o/gguf:Q4_K_M", "hf:o/gguf"])
def test_rm_removes_links_and_not_what_they_point_to(hub, tmp_path, name):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/m-Q4_K_M.gguf").write_bytes(SECRET)
    model = hub.pull("hf:o/gguf")
    model.unlink()
    model.symlink_to(tmp_path / "out/m-Q4_K_M.gguf")
    (model.parent / "folder").symlink_to(tmp_path / "out")
    hub.run("rm", name)
    assert not model.is_symlink()
    assert (tmp_path / "out/m-Q4_K_M.gguf").read_bytes() == SECRET


@pytest.mark.parametrize("name", ["../out/{file}", "{folder}/out/{file}", "link/../out/{file}", "..", "..\0"])
def test_a_folders_own_files_cannot_name_one_outside_it(ridge, tmp_path, name):
    model, outside = write_model(tmp_path / "model", random_weights()), tmp_path / "out"
    outside.mkdir()
    (model / "link").symlink_to(outside)
    for folder in (outside, tmp_path):
        (folder / "config.json").write_text('{"pooling_mode": "mean"}')
    (model / "modules.json").write_text(
        json.dumps([{"type": "a.Pooling", "path": name.format(folder=tmp_path, file="")}])
    )
    assert "must name a subfolder" in ridge("info", model, check=False).stderr

    (model / "modules.json").unlink()
    (model / "model.safetensors").unlink()
    write_safetensors(outside / "shard", {"model.embed_tokens.weight": np.zeros((1, 1))})
    index = {"weight_map": {"model.embed_tokens.weight": name.format(folder=tmp_path, file="shard")}}
    (model / "model.safetensors.index.json").write_text(json.dumps(index))
    assert "must name a file of the same folder" in ridge("info", model, check=False).stderr


@pytest.mark.parametrize("tail", ["../../out", "0" * 53 + "/../../out", "0" * 63 + "\\u0000", "A" * 64, "0" * 65])
def test_an_ollama_digest_is_a_hash_or_the_manifest_is_refused(stores, tail):
    layers = {"model": b"weights", "system": b"S"}
    stores.repositories["library/m:latest"] = layers
    stores.rewrite = lambda text: text.replace(digest(b"S"), f"sha256:{tail}")
    assert "64 hex digits" in stores.fail("pull", "ollama:m")
    assert [request["path"] for request in stores.log] == ["/v2/library/m/manifests/latest"]
    assert not stores.own.exists()

    manifest = write_store(stores.ollama, f"{LIBRARY}/m/latest", layers)
    manifest.write_text(stores.rewrite(manifest.read_text()))
    assert "64 hex digits" in stores.fail("info", manifest)


class Redirecting(Handler):
    """Sends a request for /hop/N/PATH, or for PATH if N is 0, on to the hub's `hops[N]`. The last one answers."""

    def do_GET(self):
        mock = self.server.hub
        mock.seen.append((self.headers["Host"], f"{self.path} {self.headers}"))
        _, _, number, path = self.path.split("/", 3) if self.path.startswith("/hop/") else ("", "", 0, self.path[1:])
        if int(number) < len(mock.hops):
            return self.reply(mock.status, b"", {"Location": f"{mock.hops[int(number)]}/hop/{int(number) + 1}/{path}"})
        self.path = f"/{path}"
        return super().do_GET()


@pytest.fixture
def places(hub):
    """The hub, and the same answers under another port, and under another address with the hub's port."""
    hub.handler, hub.seen, hub.hops, hub.status = Redirecting, [], [], 302
    own = hub.serve()
    twin = ThreadingHTTPServer(("127.0.0.2", own.server_port), Redirecting)
    twin.hub = hub
    hub.servers.append(twin)
    threading.Thread(target=twin.serve_forever, args=(0.01,), daemon=True).start()
    hub.endpoint = url_of(own)
    hub.env |= {"HF_ENDPOINT": hub.endpoint, "HF_TOKEN": TOKEN, "no_proxy": "*"}
    others = {"port": url_of(hub.serve()), "address": f"http://127.0.0.2:{own.server_port}"}
    return others | {"hub": hub.endpoint}


def holders(mock):
    """The hosts that saw the token."""
    seen = mock.seen + [(request["headers"]["Host"], str(request["headers"])) for request in mock.log]
    return {f"http://{host}" for host, request in seen if TOKEN in request}


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
@pytest.mark.parametrize("hops", [["port"], ["address"], ["hub", "address", "address", "hub", "port"]], ids="-".join)
def test_a_token_follows_no_redirect_to_another_host(hub, places, hops, status):
    hub.hops, hub.status = [places[hop] for hop in hops], status
    assert hub.pull("hf:o/gguf").read_bytes() == b"m-Q4_K_M.gguf"
    assert {f"http://{host}" for host, _ in hub.seen} == {hub.endpoint, *hub.hops}
    assert holders(hub) == {hub.endpoint}


def test_another_host_cannot_ask_for_the_token(hub, places):
    hub.hops, hub.token = [places["address"]], TOKEN
    assert "401" in hub.fail("pull", "hf:o/gguf")
    assert holders(hub) == {hub.endpoint}


def test_a_next_page_is_asked_of_the_hub_whatever_its_link_says(hub, places):
    own, hub.endpoint = hub.endpoint, places["address"]
    hub.pull("hf:o/gguf")
    assert any("cursor=" in request for _, request in hub.seen)
    assert {f"http://{host}" for host, _ in hub.seen} == holders(hub) == {own}


def test_a_redirect_cannot_read_a_local_file_or_go_round_for_ever(hub, places, tmp_path):
    answer = tmp_path / "hop/1/api/models/o/gguf"
    answer.parent.mkdir(parents=True)
    answer.write_text(json.dumps({"sha": hub.commit("o/gguf")}))
    hub.hops = [f"file://{quote(str(tmp_path))}"]
    assert "file" in hub.fail("pull", "hf:o/gguf")
    assert len(hub.seen) == 1
    hub.hops = [places["hub"]] * 11
    assert "redirects" in hub.fail("pull", "hf:o/gguf")
