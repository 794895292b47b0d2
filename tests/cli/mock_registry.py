"""Ollama's registry on loopback: manifests, and blobs that redirect to a second server. Also writes a local store."""

import hashlib
import json

from mock_hub import Handler, MockHub, url_of

MANIFEST_TYPE = "application/vnd.docker.distribution.manifest.v2+json"


def digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def manifest(layers):
    """`layers` maps a kind, such as model or params, to its bytes."""
    config = {"mediaType": "application/vnd.docker.container.image.v1+json", "digest": digest(b"{}"), "size": 2}
    entries = [
        {"mediaType": f"application/vnd.ollama.image.{kind}", "digest": digest(content), "size": len(content)}
        for kind, content in layers.items()
    ]
    return json.dumps({"schemaVersion": 2, "mediaType": MANIFEST_TYPE, "config": config, "layers": entries})


def write_store(store, name, layers):
    """As `ollama pull` leaves it. `name` is HOST/NAMESPACE/MODEL/TAG."""
    path = store / "manifests" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(manifest(layers))
    (store / "blobs").mkdir(exist_ok=True)
    for content in layers.values():
        (store / "blobs" / digest(content).replace(":", "-")).write_bytes(content)
    return path


class RegistryHandler(Handler):
    def do_GET(self):
        registry = self.server.hub
        is_storage = self.server is registry.storage
        registry.log.append({"path": self.path, "storage": is_storage, "headers": dict(self.headers)})
        repository, route, reference = self.path.removeprefix("/v2/").rsplit("/", 2)
        if registry.token:
            return self.reply(401, b'{"errors":[{"code":"UNAUTHORIZED"}]}')
        layers = registry.repositories.get(f"{repository}:{reference}")
        if route == "manifests" and layers and self.headers["Accept"] == MANIFEST_TYPE:
            return self.reply(200, registry.rewrite(manifest(layers)).encode())
        for kind, content in (layer for layers in registry.repositories.values() for layer in layers.items()):
            if route == "blobs" and digest(content) == reference:
                if not is_storage:
                    return self.reply(307, b"", {"Location": url_of(registry.storage) + self.path})
                faults = registry.faults.get(kind)
                return self.send_content(content, {}, faults.pop(0) if faults else None)
        return self.reply(404, b'{"errors":[{"code":"MANIFEST_UNKNOWN"}]}')


class MockRegistry(MockHub):
    """`repositories` maps NAMESPACE/MODEL:TAG to layers, and `faults` a kind of layer to what its downloads suffer."""

    handler = RegistryHandler

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
