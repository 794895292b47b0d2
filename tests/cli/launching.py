"""Runs the executable under mpirun, on this machine alone."""

import os
import re
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from serving import PATIENCE, Server


def has_open_mpi():
    return shutil.which("mpirun") and b"Open MPI" in subprocess.run(["mpirun", "--version"], capture_output=True).stdout


needs_mpirun = pytest.mark.skipif(not has_open_mpi(), reason="Open MPI's mpirun is not installed")

# Naming the components also spares each start the search for fabrics.
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--mca", "pml", "ob1"]
ON_THIS_MACHINE = ["--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]


def launch(*words, prefix=(), options=ON_THIS_MACHINE):
    command = [*prefix, *MPIRUN, *options, *map(str, words)]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=PATIENCE)


class LaunchedServer(Server):
    """`ridge serve` on several ranks. `process` is mpirun, and `ranks` has the others' ids."""

    def __init__(self, executable, ranks, *args):
        super().__init__(executable, *args, launcher=[*MPIRUN, *ON_THIS_MACHINE, "-n", str(ranks)])
        children = [
            int(path.name)
            for path in Path("/proc").glob("[0-9]*")
            if status_of(path.name).get("PPid") == str(self.process.pid)
        ]
        self.ranks = sorted(children, key=rank_of)
        assert len(self.ranks) == ranks

    def stop(self):
        os.kill(self.ranks[0], signal.SIGTERM)
        try:
            assert self.process.wait(PATIENCE) == 0, self.log()[-20000:]
        finally:
            self.kill()

    def kill(self):
        if self.process.poll() is None:
            for pid in self.ranks:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        super().kill()


def status_of(pid):
    """Empty for a process that is gone."""
    try:
        return dict(re.findall(r"(\w+):\s+(\S+)", Path(f"/proc/{pid}/status").read_text()))
    except OSError:
        return {}


def rank_of(pid):
    variables = dict(entry.partition(b"=")[::2] for entry in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"))
    return int(variables[b"OMPI_COMM_WORLD_RANK"])


@contextmanager
def two_hosts(folder):
    """Two network namespaces that a veth pair joins. Gives launch()'s keywords for a rank in each."""
    names = [f"ridge{os.getpid()}{side}" for side in "ab"]
    addresses = ["192.0.2.1", "192.0.2.2"]

    def ip(*words):
        subprocess.run(["ip", *words], check=True, capture_output=True)

    try:
        try:
            for name in names:
                ip("netns", "add", name)
            ip("-n", names[0], "link", "add", "wire", "type", "veth", "peer", "name", "wire", "netns", names[1])
        except (OSError, subprocess.CalledProcessError) as error:
            pytest.skip(f"cannot make network namespaces: {error}")
        for name, address in zip(names, addresses, strict=True):
            ip("-n", name, "address", "add", f"{address}/30", "dev", "wire")
            for device in ("lo", "wire"):
                ip("-n", name, "link", "set", device, "up")
        # Stands in for ssh. The second host has a name of its own.
        agent = folder / "enter"
        agent.write_text(f'#!/bin/sh\nshift\nexec ip netns exec {names[1]} unshare --uts sh -c "hostname second; $*"\n')
        agent.chmod(0o755)
        options = ["--host", ",".join(addresses), "--mca", "plm_rsh_agent", str(agent), "--mca", "btl", "self,tcp"]
        yield {"prefix": ["ip", "netns", "exec", names[0]], "options": options}
    finally:
        for name in names:
            with suppress(OSError, subprocess.CalledProcessError):
                ip("netns", "delete", name)
