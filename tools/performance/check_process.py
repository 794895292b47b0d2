"""The checks on a whole process: its start, its memory and a long life."""

import concurrent.futures
import os
import re
import select
import statistics
import subprocess
import time
from collections.abc import Iterator

from findings import Finding, Setup, attempt
from model_files import Model
from programs import Failure, run
from suites import LLAMA_8B

GB = 1e9
MEMORY_CONTEXT = 8192
LARGEST_CONTEXT = 1 << 24
ENDLESS_MODEL = Model("qwen2.5-0.5b", "Q4_K_M", ("--layers", "2", "--vocabulary", "16384", "--no-end-token"))


def start_reply(setup: Setup, *flags: object) -> subprocess.Popen[bytes]:
    command = setup.ridge.command("run", setup.scratch.path(LLAMA_8B), "--raw", "Hello", "--seed", 1, *flags)
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def seconds_to_first_token(setup: Setup) -> float:
    start = time.monotonic()
    with start_reply(setup, "-n", 1) as process:
        assert process.stdout is not None
        ready = select.select([process.stdout], [], [], setup.ridge.timeout)[0] and process.stdout.read(1)
        seconds = time.monotonic() - start
        process.kill()
    if not ready:
        raise Failure("`ridge run` printed no token")
    return seconds


def check_start(setup: Setup) -> Iterator[Finding]:
    def median() -> tuple[float, str]:
        seconds_to_first_token(setup)  # brings the file into the page cache
        samples = [seconds_to_first_token(setup) for _ in range(3)]
        return statistics.median(samples), f"{min(samples):.2f} to {max(samples):.2f} in 3 runs"

    yield attempt("Process start to first token", 1.5, "s", median)


def planned_bytes(setup: Setup) -> tuple[float, float]:
    """The weights on the card and the cache of a token, from the refusal of a context that no card holds."""
    command = setup.ridge.command("run", setup.scratch.path(LLAMA_8B), "Hello", "-n", 1, "-c", LARGEST_CONTEXT)
    done = run(command, setup.ridge.timeout, check=False)
    refusal = re.search(r"([\d.]+) GB of weights, ([\d.]+) GB of cache.* is free\. Try -c \d+", done.stderr)
    if done.returncode != 1 or not refusal:
        raise Failure(f"a context that cannot fit was not refused with its needs: {done.stderr[-300:]}")
    return float(refusal[1]) * GB, float(refusal[2]) * GB / LARGEST_CONTEXT


def card_bytes() -> float:
    query = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return float(run(query, 30).stdout) * 2**20


def peak_bytes(setup: Setup) -> tuple[float, float]:
    """The most card memory that nvidia-smi saw during a reply, and the process's peak resident memory."""
    peak = idle = card_bytes()
    deadline = time.monotonic() + setup.ridge.timeout
    with start_reply(setup, "-n", 512, "-c", MEMORY_CONTEXT) as process:
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            peak = max(peak, card_bytes())
            if time.monotonic() > deadline:
                process.kill()
                raise Failure("`ridge run` did not finish")
    if ended[1] != 0:
        raise Failure(f"`ridge run` exited with {os.waitstatus_to_exitcode(ended[1])}")
    return peak - idle, ended[2].ru_maxrss * 1024.0


def check_memory(setup: Setup) -> Iterator[Finding]:
    file = setup.scratch.path(LLAMA_8B).stat().st_size
    weights, token_cache = planned_bytes(setup)
    detail = f"{weights / GB:.2f} GB for a file of {file / GB:.2f}"
    yield Finding("Weights on the card, over the file's size", weights / file, 1.05, "×", detail)
    card, host = peak_bytes(setup)
    if card < weights:
        raise Failure(f"nvidia-smi saw only {card / GB:.2f} GB on card 0, which is less than the weights")
    pool = token_cache * MEMORY_CONTEXT
    name = f"Card memory in a reply, with a context of {MEMORY_CONTEXT:,}"
    yield Finding(name, card / GB, (1.1 * file + pool) / GB + 1, "GB", f"1.1 × file + {pool / GB:.2f} of cache + 1")
    yield Finding("Peak host memory in that reply", host / GB, 1.1 * file / GB + 0.1, "GB", "1.1 × file + 0.1")


def steps_that_differ(setup: Setup) -> tuple[float, str]:
    """One long reply twice from one seed, replayed and launched kernel by kernel. Both load the card at once."""
    command = ["run", setup.scratch.path(ENDLESS_MODEL), "--raw", "Hello", "--seed", 1, "-n", setup.steps]
    command += ["--draft", "none"]
    command += ["-c", setup.steps + 64]
    eager = ["--disable", "replay,pipelining" if setup.ridge.device == "cuda" else "pipelining"]
    with concurrent.futures.ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda flags: setup.ridge.json(*command, *flags), ([], eager)))
    first, second = (list(zip(reply["tokens"], reply["logprobs"], strict=True)) for reply in replies)
    if not len(first) == len(second) == setup.steps:
        raise Failure(f"the replies ended after {len(first)} and {len(second)} tokens")
    differing = [step for step in range(setup.steps) if first[step] != second[step]]
    detail = f"first at step {differing[0]:,}" if differing else f"{len(set(replies[0]['tokens'])):,} distinct tokens"
    return len(differing), detail


def check_endurance(setup: Setup) -> Iterator[Finding]:
    name = f"Of {setup.steps:,} decode steps, those that differ between replay and eager launch"
    yield attempt(name, 0, "steps", lambda: steps_that_differ(setup))
