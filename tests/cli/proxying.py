"""Runs HAProxy on deploy/haproxy.cfg, on loopback, before replicas that a test has started."""

import csv
import os
import shutil
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

from serving import PATIENCE, Server, wait_until

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"
HAPROXY = shutil.which("haproxy", path=os.environ["PATH"] + ":/usr/sbin")


class Proxy(Server):
    """Has the requests of a Server. `edit` changes the configuration's text, and `env` adds to its variables."""

    def __init__(self, replicas, edit=lambda text: text, env=None):
        # A socket's path has to be short.
        self._folder = tempfile.TemporaryDirectory(prefix="ridge-proxy-")
        folder = Path(self._folder.name)
        (folder / "haproxy.cfg").write_text(edit((DEPLOY / "haproxy.cfg").read_text()))
        self._admin = folder / "admin"
        self._log = tempfile.TemporaryFile(mode="a+b")  # noqa: SIM115
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.host, self.port = listener.getsockname()
            variables = {
                "RIDGE_BIND": f"fd@{listener.fileno()}",
                "RIDGE_LUA": DEPLOY / "conversation.lua",
                "RIDGE_ADMIN": self._admin,
                "RIDGE_PEER": f"unix@{folder}/peer",
                "RIDGE_UNPRIVILEGED": 1,
                **{f"RIDGE_REPLICA{i}": f"{each.host}:{each.port}" for i, each in enumerate(replicas, 1)},
                **(env or {}),
            }
            self.process = subprocess.Popen(
                [HAPROXY, "-db", "-f", folder / "haproxy.cfg"],
                env={name: str(value) for name, value in variables.items()},
                pass_fds=[listener.fileno()],
                stdout=self._log,
                stderr=self._log,
            )
        self.url = f"http://{self.host}:{self.port}"
        self._replicas = len(replicas)

    def __enter__(self):
        try:
            wait_until(lambda: len(self.healthy()) == self._replicas)
        except BaseException:
            self.stop()
            raise
        return self

    def stop(self):
        self.kill()
        self._folder.cleanup()
        assert "Lua function" not in self.log(), self.log()[-5000:]

    def command(self, line):
        assert self.process.poll() is None, self.log()
        with socket.socket(socket.AF_UNIX) as admin:
            admin.settimeout(PATIENCE)
            if admin.connect_ex(str(self._admin)) != 0:
                return ""
            admin.sendall(line.encode() + b"\n")
            return admin.makefile().read()

    def rows(self):
        table = csv.DictReader(self.command("show stat replicas 4 -1").splitlines())
        return {row["svname"]: row for row in table}

    def healthy(self):
        """The names of the replicas that have passed a check and get requests."""
        return {name for name, row in self.rows().items() if row["status"] == "UP" and "L7OK" in row["check_status"]}

    def retries(self):
        return sum(int(row["wretr"]) + int(row["wredis"]) for row in self.rows().values())


class NameServer:
    """Answers every query for IPv4 addresses with `addresses`, as a cluster does for a headless service."""

    def __init__(self, addresses):
        self.addresses = addresses
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", 0))
        self.endpoint = "{}:{}".format(*self._socket.getsockname())
        self._thread = threading.Thread(target=self._answer)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        with self._socket:
            self._socket.sendto(b"", self._socket.getsockname())
            self._thread.join()

    def _answer(self):
        while True:
            query, asker = self._socket.recvfrom(512)
            if not query:
                return
            question = query[12 : query.index(0, 12) + 5]
            addresses = self.addresses if question.endswith(b"\0\1\0\1") else []
            records = [bytes.fromhex("c00c 0001 0001 00000001 0004") + socket.inet_aton(each) for each in addresses]
            header = query[:2] + bytes.fromhex(f"8580 0001 {len(records):04x} 0000 0000")
            self._socket.sendto(header + question + b"".join(records), asker)
