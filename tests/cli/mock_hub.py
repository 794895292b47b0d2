"""A Hugging Face hub on loopback: its model, tree and resolve routes, and a second server for LFS files."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

PAGE_SIZE = 4


def is_lfs(path):
    return path.endswith((".safetensors", ".gguf", ".bin"))


def git_hash(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def blob_name(path, content):
    return hashlib.sha256(content).hexdigest() if is_lfs(path) else git_hash(content)


def tree_entry(path, content):
    entry = {"type": "file", "path": path, "size": len(content), "oid": git_hash(content)}
    if is_lfs(path):
        entry["oid"] = git_hash(b"pointer" + content)
        entry["lfs"] = {"oid": blob_name(path, content), "size": len(content), "pointerSize": 134}
    return entry


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", headers=None, length=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body) if length is None else length, **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self):
        hub = self.server.hub
        address = urlsplit(self.path)
        is_storage = self.server is hub.storage
        hub.log.append({"path": address.path, "storage": is_storage, "headers": dict(self.headers)})
        parts = unquote(address.path).split("/")[1:]
        is_api = parts[0] == "api"
        parts = parts[2:] if is_api else parts
        repository, route = "/".join(parts[:2]), parts[2:]
        authorized = is_storage or not hub.token or self.headers["Authorization"] == f"Bearer {hub.token}"
        if repository not in hub.repositories or not authorized:
            self.reply(401, b"{}", {"X-Error-Message": "Invalid username or password."})
        elif is_api:
            self.answer_api(repository, route, parse_qs(address.query))
        else:
            self.answer_file(repository, "/".join(route[2:]), is_storage)

    do_HEAD = do_GET

    def answer_api(self, repository, route, query):
        hub = self.server.hub
        headers = {}
        answer = {"id": repository, "sha": hub.commit(repository)}
        if route[:1] == ["tree"]:
            if route[1] not in ("main", hub.commit(repository)):
                return self.reply(404, b"{}", {"X-Error-Code": "RevisionNotFound"})
            entries = [{"type": "directory", "path": "onnx", "size": 0, "oid": "0" * 40}]
            entries += [tree_entry(*file) for file in hub.repositories[repository].items()]
            start = int(query.get("cursor", [0])[0])
            answer = entries[start : start + PAGE_SIZE]
            if start + PAGE_SIZE < len(entries):
                page = f"{hub.endpoint}{urlsplit(self.path).path}?recursive=true&cursor={start + PAGE_SIZE}"
                headers["Link"] = f'<{page}>; rel="next"'
        return self.reply(200, hub.rewrite(json.dumps(answer)).encode(), headers)

    def answer_file(self, repository, path, is_storage):
        hub = self.server.hub
        content = hub.repositories[repository].get(path)
        if content is None:
            return self.reply(404, b"", {"X-Error-Code": "EntryNotFound"})
        etag = f'"{blob_name(path, content)}"'
        headers = {"X-Repo-Commit": hub.commit(repository), "ETag": etag}
        if is_lfs(path) and not is_storage:
            location = f"{url_of(hub.storage)}/{repository}/resolve/signed/{quote(path)}"
            linked = {"Location": location, "X-Linked-Etag": etag, "X-Linked-Size": len(content)}
            return self.reply(302, b"Found", headers | linked)
        faults = hub.faults.get(path)
        return self.send_content(content, headers, faults.pop(0) if faults else None)

    def send_content(self, content, headers, fault):
        if isinstance(fault, int):
            return self.reply(fault, b"no")
        ranged = self.headers["Range"] and fault != "no ranges"
        first, last = self.headers["Range"].removeprefix("bytes=").split("-") if ranged else (0, "")
        start, end = int(first), min(int(last or len(content)) + 1, len(content))
        if ranged:
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(content)}"
        body = content[start:end]
        body = {"damage": body[:-1] + bytes([body[-1] ^ 1]) if body else b"", "longer": body + b"x"}.get(fault, body)
        sent = body[: len(body) // 2] if fault in ("cut", "stall") else body
        self.reply(206 if ranged else 200, sent, headers, len(body))
        if fault == "stall":
            self.server.hub.stalled.set()
            self.server.hub.released.wait(30)
        self.close_connection = sent != body
        return None


def url_of(server):
    return f"http://127.0.0.1:{server.server_port}"


class MockHub:
    """`faults` maps a path to what its next downloads suffer: a status, cut, stall, damage, longer or no ranges."""

    handler = Handler

    def __init__(self):
        self.repositories = {}
        self.faults = {}
        self.token = None
        self.rewrite = lambda answer: answer
        self.log = []
        self.stalled = threading.Event()
        self.released = threading.Event()
        self.servers = []
        self.storage = self.serve()
        self.endpoint = url_of(self.serve())

    def serve(self, tls=None):
        server = ThreadingHTTPServer(("127.0.0.1", 0), self.handler)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        self.servers.append(server)
        server.hub = self
        server.handle_error = lambda *_: None  # clients hang up on purpose
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return server

    def commit(self, repository):
        return git_hash(repr(self.repositories[repository]).encode())

    def close(self):
        self.released.set()
        for server in self.servers:
            server.shutdown()
            server.server_close()
