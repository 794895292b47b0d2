"""Fixtures for the tests that run the executable."""

import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from api_models import babbler, babbler_model, busy, scripted  # noqa: F401
from browser import chromium, open_page  # noqa: F401
from installed import package, site_packages  # noqa: F401
from mock_registry import MockRegistry
from serving import Server
from simulating import sim  # noqa: F401

ROOT = Path(__file__).resolve().parents[2]
EXECUTABLE = Path(os.environ.get("RIDGE_EXECUTABLE", ROOT / "build" / "ridge"))
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Ridge:
    """Runs the executable. `env` adds to the environment, and a value of None removes a variable."""

    path = EXECUTABLE

    def __call__(self, *args, env=None, input="", check=True, cwd=None, timeout=600):
        merged = {name: str(value) for name, value in {**os.environ, **(env or {})}.items() if value is not None}
        stdin = input.encode() if isinstance(input, str) else input or b""
        command = [self.path, *map(str, args)]
        result = subprocess.run(command, env=merged, input=stdin, cwd=cwd, timeout=timeout, capture_output=True)
        # Decoded here because text mode would hide carriage returns.
        result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode(errors="replace")
        assert result.returncode >= 0, f"ended by signal {-result.returncode}: {result.stderr}"
        if check:
            assert result.returncode == 0, result.stderr
        return result


def cached_snapshot(repository):
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    hub = Path(os.environ.get("HF_HUB_CACHE") or Path(os.environ.get("HF_HOME") or cache / "huggingface") / "hub")
    snapshots = hub.glob(f"models--{repository.replace('/', '--')}/snapshots/*")
    needed = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
    return next((folder for folder in snapshots if all((folder / name).exists() for name in needed)), None)


@pytest.fixture(scope="session", autouse=True)
def no_other_stores(tmp_path_factory):
    """Keeps every test away from Ollama's registry, and from the models that Ollama and LM Studio hold here."""
    empty = tmp_path_factory.mktemp("stores")
    with MockRegistry() as registry, pytest.MonkeyPatch.context() as patch:
        patch.setenv("RIDGE_OLLAMA_REGISTRY", registry.endpoint)
        patch.setenv("no_proxy", ",".join(filter(None, ("127.0.0.1", os.environ.get("no_proxy")))))
        for name in ("OLLAMA_MODELS", "RIDGE_OLLAMA_CACHE", "RIDGE_LMSTUDIO_MODELS"):
            patch.setenv(name, str(empty / name))
        yield


@pytest.fixture
def chats(tmp_path, monkeypatch):
    """The folder of saved chats. Any test that chats needs it, to keep them and their caches out of the real home."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "state" / "ridge" / "chats"


@pytest.fixture(scope="session")
def ridge():
    assert EXECUTABLE.exists(), f"{EXECUTABLE} is missing: run make"
    return Ridge()


@pytest.fixture(scope="session")
def real_model(ridge):
    """Gives a repository's folder, downloaded once. Offline, its tests are skipped, except in CI."""

    def folder(repository):
        if not cached_snapshot(repository):
            pull = ridge("pull", f"hf:{repository}", check=False)
            if pull.returncode != 0:
                (pytest.fail if os.environ.get("CI") else pytest.skip)(f"cannot download {repository}: {pull.stderr}")
        return cached_snapshot(repository)

    return folder


@pytest.fixture(scope="session")
def smollm(real_model):
    return real_model(SMOLLM)


@pytest.fixture(scope="session")
def public_data():
    """The folder of public test data beside the repository."""
    folder = ROOT.parent / "shared" / "public"
    if not folder.is_dir():
        pytest.skip(f"{folder} is absent")
    return folder


@pytest.fixture
def serve(ridge):
    """Starts `ridge serve` with these arguments, until the test ends."""
    with ExitStack() as servers:
        yield lambda *args, env=None: servers.enter_context(Server(ridge.path, *args, env=env))


@pytest.fixture(scope="session")
def server(ridge, smollm):
    """SmolLM2-135M-Instruct under the name smollm, for every test that needs no flags of its own."""
    with Server(ridge.path, smollm, "--alias", "smollm", "--device", "cpu", "-c", 4096) as running:
        yield running
