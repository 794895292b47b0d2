"""Runs the executable under a memory cap, and tells what a command or a request cost it."""

import http.client
import json
import os
import resource
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

CAP_BYTES = 10**9  # of address space, so the executable, its stacks and the files that it maps all count
MOST_CPU_SECONDS = 120
# A child starts with its parent's peak memory, so this small process stands between.
LAUNCHER = """import json, os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(json.dumps([os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000]))"""

# A path's body, and whether another page follows.
HubAnswer = Callable[[str], tuple[bytes, bool]]


@dataclass
class Outcome:
    status: int  # of the process, or of HTTP
    message: str
    cpu_seconds: float
    megabytes: float  # resident, at the peak


def apply_caps() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_CPU_SECONDS, MOST_CPU_SECONDS))


def environment(folder: Path, hub: str = "") -> dict[str, str]:
    """Keeps every store in the folder, and every download away from any hub but the mock."""
    variables = {"HOME": str(folder), "OLLAMA_MODELS": str(folder / "ollama"), "PATH": os.environ["PATH"]}
    return variables | ({"HF_ENDPOINT": hub, "RIDGE_OLLAMA_REGISTRY": hub} if hub else {"HF_HUB_OFFLINE": "1"})


def run(executable: Path, arguments: Sequence[str], folder: Path, hub: str = "") -> Outcome:
    result = subprocess.run(
        [sys.executable, "-I", "-S", "-c", LAUNCHER, executable, *arguments],
        cwd=folder,
        env=environment(folder, hub),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        preexec_fn=apply_caps,
    )
    status, cpu_seconds, megabytes = json.loads(result.stdout)
    return Outcome(status, result.stderr.decode(errors="replace"), cpu_seconds, megabytes)


def cpu_seconds_of(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def post(executable: Path, flags: Sequence[str], folder: Path, path: str, body: bytes) -> Outcome:
    """Serves the folder's `model` for one request."""
    command = [executable, "serve", "model", "--port", "0", "--device", "cpu", "-t", "1", "--parallel", "1", *flags]
    with subprocess.Popen(
        command,  # type: ignore[arg-type]
        cwd=folder,
        env=environment(folder),
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        preexec_fn=apply_caps,
    ) as server:
        try:
            assert server.stdout is not None
            connection = http.client.HTTPConnection(server.stdout.readline().decode().rpartition("//")[2].strip())
            while not is_healthy(connection):
                time.sleep(0.01)
            before = cpu_seconds_of(server.pid)
            with suppress(ConnectionError):  # a refusal may come before the body is sent
                connection.request("POST", path, body)
            reply = connection.getresponse()
            message = reply.read().decode()
            peak = Path(f"/proc/{server.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
            return Outcome(reply.status, message, cpu_seconds_of(server.pid) - before, int(peak) / 1000)
        finally:
            server.kill()


def is_healthy(connection: http.client.HTTPConnection) -> bool:
    connection.request("GET", "/health")
    with connection.getresponse() as reply:
        reply.read()
        return reply.status == 200


@contextmanager
def mock_hub(answer: HubAnswer) -> Iterator[str]:
    """Gives the address of a hub on loopback."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            body, has_more = answer(self.path)
            with suppress(ConnectionError):
                self.send_response_only(200)
                if has_more:
                    self.send_header("Link", '<?cursor=next>; rel="next"')
                self.end_headers()
                self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
