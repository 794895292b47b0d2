"""The package among its process's other affairs: the GIL, Ctrl-C, fork() and exit."""

import os
import select
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest
from installed import output_of
from serving import PATIENCE
from simulating import COPY_PTX

# The second thread can answer only while the main one, which is inside Ridge, does not hold the GIL.
SCRIPT = """
import signal, sys, threading, time, ridge
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=lambda: print(sys.stdin.readline().upper(), end=""), daemon=True).start()
{setup}
try:
    {work}
except KeyboardInterrupt:
    {afterwards}
"""
LOAD = "model = ridge.Model(sys.argv[1], device='cpu', threads=1, parallel=2, draft='none')"
ONCE_BUSY = """
def watch():
    while not model.stats().running: time.sleep(0.001)
    print("busy")
watcher = threading.Thread(target=watch)
"""
# Left to finish, each of these works counts a whole context of tokens.
ONCE_IDLE = """while model.stats().running: time.sleep(0.001)
    print(model.stats().prompt_tokens + model.stats().generated_tokens < 60_000)"""


@contextmanager
def python(*arguments, setup="", work, afterwards="print(True)", env=None):
    code = SCRIPT.format(setup=setup, work=work, afterwards=afterwards)
    command = [sys.executable, "-u", "-c", code, *map(str, arguments)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, **pipes, env={**os.environ, **(env or {})}) as process:
        try:
            yield process
        finally:
            process.kill()


def line_of(process):
    line = b""
    while not line.endswith(b"\n"):
        assert select.select([process.stdout], [], [], PATIENCE)[0] and (byte := process.stdout.read(1))
        line += byte
    return line.decode().strip()


def assert_responds_and_stops(process):
    process.stdin.write(b"awake\n")
    assert line_of(process) == "AWAKE"
    process.send_signal(signal.SIGINT)
    assert line_of(process) == "True" and process.wait(PATIENCE) == 0


def test_a_download_that_hangs(package, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(PATIENCE)
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}", "HF_HUB_CACHE": str(tmp_path)}
        env |= {"HF_HOME": str(tmp_path), "HF_TOKEN": "", "HF_HUB_OFFLINE": "0"}
        with python(work="ridge.Model('hf:owner/model')", env=env) as process, silent.accept()[0]:
            assert_responds_and_stops(process)


def test_a_load_that_quantizes(package, smollm, tmp_path):
    setup = "said = []\ndef progress(*_):\n    if not said: said.append(print('busy'))"
    work = "ridge.Model(sys.argv[1], quant='IQ4_NL', progress=progress)"
    with python(smollm, setup=setup, work=work, env={"XDG_CACHE_HOME": str(tmp_path)}) as process:
        assert line_of(process) == "busy"
        assert_responds_and_stops(process)
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and path.stat().st_size]


@pytest.mark.parametrize(
    "work",
    [
        "watcher.start(); model.chat(['a', 'b', 'c'])",
        "with model.chat('a', stream=True) as stream: watcher.start(); list(stream)",
        "watcher.start(); model.logits([1] * 65000, last=1)",
    ],
)
def test_generation(package, babbler_model, work):
    with python(babbler_model, setup=LOAD + ONCE_BUSY, work=work, afterwards=ONCE_IDLE) as process:
        assert line_of(process) == "busy"
        assert_responds_and_stops(process)


def test_a_kernel_that_never_ends(package, tmp_path):
    endless = COPY_PTX.replace("  ret;", "again:\n  add.u32 %r1, %r1, 1;\n  st.global.u32 [%b], %r1;\n  bra again;")
    setup = """
def watch():
    while not open(f"/proc/self/task/{threading.main_thread().native_id}/children").read(): time.sleep(0.001)
    print("busy")
threading.Thread(target=watch).start()
"""
    launch = "gpu='t4', grid=1, block=1, registers=8, budget=10**15, timing=False"
    work = f"ridge.sim(sys.argv[1], 'u32[1]', 'u32[1]', 1, {launch})"
    with python(endless, setup=setup, work=work, env={"TMPDIR": str(tmp_path)}) as process:
        assert line_of(process) == "busy"
        assert_responds_and_stops(process)
    assert not list(tmp_path.iterdir())


def test_a_forked_child_is_told_and_both_exit_with_a_stream_running(package, babbler_model):
    script = f"""
import os, sys, ridge
{LOAD}
stream = model.chat("a", stream=True)
if child := os.fork():
    print(os.waitpid(child, 0)[1], len(model.chat("b", max_tokens=2).tokens))
else:
    try: model.chat("b")
    except ridge.UsageError as error: print("fork()" in str(error))
"""
    assert output_of(sys.executable, "-c", script, babbler_model) == "True\n0 2\n"


def test_a_stream_that_failed_does_not_hold_up_the_next_load(package, babbler_model):
    setup = """
model = ridge.Model(sys.argv[1], device="virtual:t4", context=512, parallel=1, draft="none")
streams = []
def attempt():
    streams.append(model.complete("a" * 400, max_tokens=1, stream=True))
    try: streams[-1].reply()
    except ridge.Error: print("failed")
"""
    enough_to_load = {"RIDGE_VGPU": "budget=10000"}
    with python(babbler_model, setup=setup, work="attempt(); attempt()", env=enough_to_load) as process:
        assert [line_of(process), line_of(process)] == ["failed", "failed"]


def test_the_command_is_the_executable_and_the_kernels_are_there_once(ridge, package, site_packages):
    assert output_of(sys.executable, "-m", "ridge", "gpus") == ridge("gpus").stdout
    assert subprocess.run([sys.executable, "-m", "ridge", "--nonsense"], capture_output=True).returncode == 2
    assert output_of(sys.executable, "-c", "import sys, ridge; print('numpy' in sys.modules)") == "False\n"
    native = sum(path.stat().st_size for path in (site_packages / "ridge/_native").iterdir())
    assert native < ridge.path.stat().st_size + 20e6 and (site_packages / "ridge/py.typed").exists()
