#!/usr/bin/env python3
"""Check the CPU backend's start, memory, accuracy and speed among neighbours, and save the results for publish.py.

    verify_cpu.py build/ridge --llama llama.cpp/build/bin --scratch /tmp/models --real a.gguf b.gguf --output out.json

Exits with 1 on a miss.
"""

import argparse
import dataclasses
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from findings import Finding
from model_files import Scratch
from programs import Command, Failure, Ridge, describe_machine, run, save, words
from suites import LLAMA_1B

TOKEN_CACHE_BYTES = 16 * 8 * 64 * 2 * 2  # of LLAMA_1B: layers, KV heads, head size, keys and values, f16
CHUNKS = 2


def seconds_and_peak(command: Command) -> tuple[float, int]:
    """A program's time from start to exit, and its peak resident bytes."""
    start, quiet = time.monotonic(), subprocess.DEVNULL
    with subprocess.Popen(words(command), stdin=quiet, stdout=quiet, stderr=quiet) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise Failure(f"{command[0]} exited with {os.waitstatus_to_exitcode(status)}")
    return time.monotonic() - start, usage.ru_maxrss * 1024


def check_start(ridge: Ridge, llama: Path, model: Path) -> Finding:
    ours = ridge.command("run", model, "--raw", "Hello", "-n", 1)
    theirs: Command = [llama / "llama-bench", "-m", model, "-p", 0, "-n", 1, "-r", 1, "--no-warmup"]
    theirs = [*theirs, "-t", len(os.sched_getaffinity(0))]
    turns = [[seconds_and_peak(command)[0] for command in (ours, theirs)] for _ in range(4)][1:]
    figure, bound = (statistics.median(times) for times in zip(*turns, strict=True))
    return Finding(f"Start to exit for one token of {LLAMA_1B}", figure, bound, "s", "llama.cpp's; medians of 3 turns")


def check_memory(ridge: Ridge, model: Path) -> Finding:
    prompt = 512
    peak = seconds_and_peak(ridge.command("bench", model, "-p", prompt, "-n", 16, "-r", 1))[1]
    bound = 1.05 * model.stat().st_size + prompt * TOKEN_CACHE_BYTES + 100e6
    return Finding(
        f"Peak resident memory in pp{prompt} and tg16", peak / 1e6, bound / 1e6, "MB", "1.05 × file + cache + 100"
    )


def decode_speed(ridge: Ridge, model: Path, threads: int, neighbours: int) -> float:
    """Each neighbour is a process that never sleeps."""
    busy = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(neighbours)]
    try:
        return float(ridge.json("bench", model, "-p", 0, "-n", 24, "-r", 3, "-t", threads)[0]["tokens_per_s"])
    finally:
        for process in busy:
            process.kill()
            process.wait()


def check_sharing(ridge: Ridge, model: Path) -> Iterator[Finding]:
    """A slowdown may pass the proportion by a quarter."""
    cores = len(os.sched_getaffinity(0))
    loads = {  # threads, neighbours, and the slowdown in proportion if a neighbour takes a whole core or half of each
        "alone": (cores, 0, 1.0),
        "one busy neighbour": (cores, 1, cores / max(cores - 1, 0.5)),
        "a busy neighbour on each core": (cores, cores, 2.0),
        "8 threads a core": (8 * cores, 0, 1.0),
    }
    turns = [{name: decode_speed(ridge, model, *load[:2]) for name, load in loads.items()} for _ in range(2)]
    speeds = {name: statistics.median(turn[name] for turn in turns) for name in loads}
    for name, (_, _, proportion) in list(loads.items())[1:]:
        detail = f"{speeds[name]:.1f} tokens/s, and {speeds['alone']:.1f} alone"
        yield Finding(
            f"Slowdown of decoding with {name}", speeds["alone"] / speeds[name], 1.25 * proportion, "", detail
        )


def llama_divergence(llama: Path, model: Path, text: Path) -> float:
    """From its own f32 arithmetic on the same weights."""
    with tempfile.TemporaryDirectory() as folder:
        exact, logits = Path(folder, "f32.gguf"), Path(folder, "logits")
        run([llama / "llama-quantize", "--allow-requantize", model, exact, "F32"], 600)
        score: Command = [llama / "llama-perplexity", "-f", text, "-c", 512, "-b", 512, "--chunks", CHUNKS]
        score = [*score, "-t", len(os.sched_getaffinity(0)), "--kl-divergence-base", logits]
        run([*score, "-m", exact, "-ctk", "f32", "-ctv", "f32", "-fa", "off"], 600)
        done = run([*score, "-m", model, "--kl-divergence"], 600)
    if not (found := re.search(r"Mean\s+KLD:\s+([\d.]+)", done.stdout + done.stderr)):
        raise Failure("llama-perplexity printed no mean KLD")
    return float(found[1])


def check_divergence(ridge: Ridge, llama: Path, model: Path, text: Path) -> Finding:
    ours = ridge.json("perplexity", model, "--file", text, "--chunks", CHUNKS, "--against-device", "reference")
    theirs = llama_divergence(llama, model, text)
    detail = f"1.1 × llama.cpp's {theirs:.1e}; {ours['tokens']} tokens"
    return Finding(f"KL of {model.stem}", ours["kl_divergence"], 1.1 * theirs, "", detail)


def checks(args: argparse.Namespace) -> Iterator[Finding]:
    ridge, model = Ridge(args.ridge.resolve(), "cpu", 600), Scratch(args.scratch).path(LLAMA_1B)
    yield check_start(ridge, args.llama, model)
    yield check_memory(ridge, model)
    yield from check_sharing(ridge, model)
    for real in args.real:
        yield check_divergence(ridge, args.llama, real, args.text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ridge", type=Path, help="the executable")
    parser.add_argument("--llama", type=Path, required=True, help="the folder with llama.cpp's programs")
    parser.add_argument("--scratch", type=Path, required=True, help="where the synthetic model is kept")
    parser.add_argument("--real", type=Path, nargs="+", required=True, help="GGUF files with real weights, for KL")
    parser.add_argument("--text", type=Path, default=Path("/usr/share/common-licenses/GPL-3"))
    parser.add_argument("--output", type=Path, required=True)
    args = parser.parse_args()
    rows = []
    try:
        for finding in checks(args):
            print(f"{finding.name}: {finding.figure:.4g} {finding.unit}, at most {finding.bound:.4g}", flush=True)
            rows.append(dataclasses.asdict(finding) | {"passed": finding.passed})
            save(args.output, {"kind": "checks-cpu", "machine": describe_machine("cpu"), "rows": rows})
    except Failure as error:
        parser.exit(1, f"{error}\n")
    return int(not all(row["passed"] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
