"""Runs `ridge serve` for a test, and speaks plain HTTP to it."""

import http.client
import json
import os
import socket
import subprocess
import tempfile
import time
from urllib.parse import urlsplit

# Generous, because it only bounds how long a failing test hangs.
PATIENCE = 120


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return result


class Server:
    """`ridge serve` on a free port. Leaving a `with` block stops it, and checks that it ends cleanly."""

    def __init__(self, executable, *args, env=None, launcher=()):
        environment = {**os.environ, "RIDGE_API_KEY": None, **(env or {})}
        self._log = tempfile.TemporaryFile(mode="a+b")  # noqa: SIM115
        self.process = subprocess.Popen(
            [*launcher, executable, "serve", *(() if "--port" in args else ("--port", "0")), *map(str, args)],
            env={name: str(value) for name, value in environment.items() if value is not None},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self._log,
        )
        with self.process.stdout as stdout:
            line = stdout.readline().decode()
        assert line.startswith("Listening on "), f"exit status {self.process.wait()}: {self.log()}"
        self.url = line.split()[-1]
        self.host, self.port = urlsplit(self.url).hostname, urlsplit(self.url).port

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._log:
            if self.process.returncode is None:
                self.stop()

    def stop(self):
        self.process.terminate()
        try:
            assert self.process.wait(PATIENCE) == 0, self.log()[-20000:]
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def log(self):
        return os.pread(self._log.fileno(), os.fstat(self._log.fileno()).st_size, 0).decode(errors="replace")

    def socket(self):
        return socket.create_connection((self.host, self.port), PATIENCE)

    def connect(self):
        return http.client.HTTPConnection(self.host, self.port, timeout=PATIENCE)

    def open(self, path, body=None, headers=None, method=None):
        """Sends a request, and returns its reply unread. A dict goes as JSON. Closing the reply disconnects."""
        connection = self.connect()
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        method = method or ("GET" if body is None else "POST")
        connection.request(method, path, data, {"Connection": "close", **(headers or {})})
        return connection.getresponse()

    def request(self, *args, **keywords):
        """As open(), with the reply's body in `text`."""
        with self.open(*args, **keywords) as reply:
            reply.text = reply.read().decode()
        return reply

    def json(self, *args, **keywords):
        reply = self.request(*args, **keywords)
        assert reply.status == 200, reply.text
        return json.loads(reply.text)

    def stats(self, headers=None):
        """Of the only loaded model."""
        (model,) = self.json("/stats", headers=headers)["models"]
        return model

    def wait_for(self, headers=None, **figures):
        """Waits until stats() has these values."""
        wait_until(lambda: figures.items() <= self.stats(headers).items())
