#!/usr/bin/env python3
"""Measure Ridge and llama.cpp side by side on synthetic models, and save the results for publish.py.

    measure.py build/ridge --llama llama.cpp/build/bin --scratch /tmp/models --output speed-cuda.json

Exits with 1 if a row could not be measured. A missed target is a result, not a failure.
"""

import argparse
import collections
import dataclasses
import os
import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cpu_peers import IK_PEERS, IkBench
from engines import Engine, LlamaBench, RidgeBench
from model_files import Scratch
from programs import Failure, Ridge, add_samples, describe_machine, save
from suites import SUITES, Row


def in_groups(rows: Sequence[Row]) -> list[list[Row]]:
    """Rows that share one load of a model without the flags' cross product adding other tests."""
    groups = collections.defaultdict(list)
    for row in rows:
        batched = row.parallel > 1 and row.table == "main"
        groups[row.model, row.table, row.disable, row.depth > 0, batched].append(row)
    return list(groups.values())


class Comparison:
    def __init__(self, rows: Sequence[Row], engines: dict[str, Engine], scratch: Scratch) -> None:
        self.engines, self.scratch = engines, scratch
        self.results: dict[Row, dict[str, Any]] = {
            row: dataclasses.asdict(row) | {"model": str(row.model), "limit": None} for row in rows
        }
        self.failed = False

    def take_turns(self, group: Sequence[Row], rounds: int) -> None:
        names = list(self.engines) if group[0].table == "main" else ["ridge"]
        for turn in range(rounds):
            for name in reversed(names) if turn % 2 else names:
                self.measure(name, group)

    def measure(self, name: str, group: Sequence[Row]) -> None:
        try:
            speeds = self.engines[name].measure(self.scratch.path(group[0].model), group)
            if not all(row.workload in speeds and speeds[row.workload].samples for row in group):
                raise Failure("the output lacks this test")
        except Failure as error:
            self.recover(name, group, error)
            return
        for row in group:
            add_samples(self.results[row], name, speeds[row.workload].samples)
            if row.test.startswith("pp") and speeds[row.workload].larger_batch:
                add_samples(self.results[row], f"{name}, larger batch", speeds[row.workload].larger_batch)
            if limit := speeds[row.workload].limit:
                # A disturbance can only lower a measured limit.
                self.results[row]["limit"] = max(round(limit, 1), self.results[row]["limit"] or 0)

    def recover(self, name: str, group: Sequence[Row], error: Failure) -> None:
        """Halves the group until the failure belongs to one row."""
        if len(group) > 1:
            self.measure(name, group[: len(group) // 2])
            self.measure(name, group[len(group) // 2 :])
            return
        self.results[group[0]].setdefault(name, {})["error"] = str(error)
        self.failed = True
        print(f"{group[0].name} failed in {name}: {error}", file=sys.stderr, flush=True)

    def describe(self, row: Row) -> str:
        result = self.results[row]
        figures = {name: result.get(name, {}).get("median") for name in self.engines}
        figures |= {"limit": result["limit"], "target": row.target}
        return f"{row.name:<44}" + "".join(f"  {name} {figure:8.1f}" for name, figure in figures.items() if figure)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ridge", type=Path, help="the executable")
    parser.add_argument("--llama", type=Path, help="the folder with llama-bench and llama-batched-bench")
    parser.add_argument("--ik", type=Path, help="the same folder of ik_llama.cpp, a second peer on the CPU")
    parser.add_argument("--scratch", type=Path, required=True, help="where the models are kept; cuda's take 51 GB")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--suite", choices=SUITES, help="of suites.py (default: the device's)")
    parser.add_argument("--discard", type=float, metavar="GB", help="delete each model after use, and keep this much")
    parser.add_argument("--rows", type=re.compile, default="", help="only rows whose names hold this expression")
    parser.add_argument("--repeats", type=int, default=3, help="timed runs in each turn, after a warm-up (default: 3)")
    parser.add_argument("--rounds", type=int, default=1, help="turns for each engine, in alternating order")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--timeout", type=float, default=600, help="seconds for each run of a program")
    args = parser.parse_args()
    if min(args.repeats, args.rounds, args.threads) < 1:
        parser.error("--repeats, --rounds and --threads take 1 or more")
    for program in [args.ridge, *([args.llama / "llama-bench"] if args.llama else [])]:
        if not program.is_file():
            parser.error(f"there is no {program}")
    args.suite = args.suite or args.device
    args.rows = [row for row in SUITES[args.suite] if args.rows.search(row.name)]
    if not args.rows:
        parser.error("--rows matches none of these:\n" + "\n".join(row.name for row in SUITES[args.suite]))
    return args


def main() -> int:
    args = parse_arguments()
    start = time.monotonic()
    ridge = Ridge(args.ridge.resolve(), args.device, args.timeout)
    engines: dict[str, Engine] = {"ridge": RidgeBench(ridge, args.repeats, args.threads)}
    if args.llama:
        engines["llama.cpp"] = LlamaBench(args.llama.resolve(), args.device, args.repeats, args.threads, args.timeout)
    for name, repacks in IK_PEERS.items() if args.ik else ():
        engines[name] = IkBench(args.ik.resolve(), repacks, args.repeats, args.threads, args.timeout)
    scratch = Scratch(args.scratch)
    groups = in_groups(args.rows)
    if args.discard:
        ready = scratch.in_turn([group[0].model for group in groups], args.discard * 1e9)
    else:
        scratch.prepare(row.model for row in args.rows)
        ready = (group[0].model for group in groups)

    comparison = Comparison(args.rows, engines, scratch)
    heading = {"kind": f"speed-{args.suite}", "machine": describe_machine(args.device, args.threads)}
    for _, group in zip(ready, groups, strict=True):
        comparison.take_turns(group, args.rounds)
        save(args.output, heading | {"rows": list(comparison.results.values())})
        for row in group:
            print(f"[{time.monotonic() - start:3.0f} s] {comparison.describe(row)}", flush=True)
    return int(comparison.failed)


if __name__ == "__main__":
    sys.exit(main())
