#!/usr/bin/env python3
"""Measure Ridge and llama.cpp on a model that is larger than the card's free memory, for publish.py.

    measure_offload.py build/ridge --llama llama.cpp/build/bin --scratch /tmp/models --output offload.json

This process holds all of the card's memory but --memory. Ridge gets no flags. llama.cpp runs with each of
--peer-flags, and its best result in each test counts.
"""

import argparse
import ctypes
import os
import statistics
import sys
from pathlib import Path
from typing import Any

from engines import llama_test_name
from model_files import Model, Scratch
from programs import Failure, Ridge, add_samples, describe_machine, parse_json, run, save

MODEL = Model("qwen3-30b-a3b", "Q4_K_M")
TARGET_RATIO = 1.2
TIMEOUT = 300
# Its own fitting with a small margin, with the weights in their mapping and in pinned memory. -ub is for pp4096.
PEER_FLAGS = [f"-fitt 300 -lm {mode}" for mode in ("mmap", "none -b 4096 -ub 4096", "none", "mmap -b 4096 -ub 4096")]

Rows = dict[str, dict[str, Any]]


def leave_free(wanted: int) -> None:
    """Takes the rest of card 0's memory until this process ends."""
    driver = ctypes.CDLL("libcuda.so.1")

    def call(name: str, *arguments: object) -> None:
        if status := getattr(driver, name)(*arguments):
            raise Failure(f"{name} failed with status {status}")

    context, free, total = ctypes.c_void_p(), ctypes.c_size_t(), ctypes.c_size_t()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)
    call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
    if free.value > wanted:
        call("cuMemAlloc_v2", ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(free.value - wanted))


def measure_ridge(args: argparse.Namespace, model: Path, rows: Rows) -> str:
    """Returns the plan that it printed."""
    ridge = Ridge(args.ridge.resolve(), "cuda", TIMEOUT)
    result = run(ridge.command("bench", model, "-p", "512,4096", "-n", 128, "-r", args.repeats, "--json"), TIMEOUT)
    for test in parse_json(result.stdout):
        add_samples(rows[test["test"]], "ridge", test["samples"])
    return next(line for line in result.stderr.splitlines() if "host memory" in line).removeprefix("note: ")


def measure_peer(args: argparse.Namespace, model: Path, flags: str, rows: Rows) -> None:
    bench = [args.llama / "llama-bench", "-m", model, "-fa", "on", "-dev", "CUDA0", "-o", "json", "-r", args.repeats]
    tests = ["-p", 4096, "-n", 0] if "-ub" in flags.split() else ["-p", 512, "-n", 128]
    try:
        output = run([*bench, "-t", len(os.sched_getaffinity(0)), *flags.split(), *tests], TIMEOUT).stdout
    except Failure as error:
        print(f"llama.cpp {flags}: {error}", flush=True)
        return
    for test in parse_json(output):
        row, samples = rows[llama_test_name(test)], test["samples_ts"]
        print(f"llama.cpp {flags}: {row['test']} {statistics.median(samples):.1f}", flush=True)
        if statistics.median(samples) > row["llama.cpp"].get("median", 0):
            row["llama.cpp"] = {"flags": flags}
            add_samples(row, "llama.cpp", samples)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ridge", type=Path, help="the executable")
    parser.add_argument("--llama", type=Path, required=True, help="the folder with llama-bench")
    parser.add_argument("--scratch", type=Path, required=True, help="where the model is kept")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--memory", type=float, default=8, help="GB of the card to leave free (default: 8)")
    parser.add_argument("--peer-flags", nargs="+", default=PEER_FLAGS, help="the ways to offload that llama.cpp tries")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()

    rows: Rows = {
        test: {"test": test, "target": None, "target_ratio": TARGET_RATIO, "llama.cpp": {"flags": "none ran"}}
        for test in ("tg128", "pp512", "pp4096")
    }
    try:
        model = Scratch(args.scratch).path(MODEL)
        leave_free(int(args.memory * 1e9))
        plan = measure_ridge(args, model, rows)
        print(plan, {test: row["ridge"]["median"] for test, row in rows.items()}, flush=True)
        heading = {"kind": "offload", "machine": describe_machine("cuda"), "plan": plan}
        for flags in args.peer_flags:
            measure_peer(args, model, flags, rows)
            save(args.output, heading | {"rows": [*rows.values()]})
    except (Failure, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
