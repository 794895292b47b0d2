"""Turns a group of rows on one file into one run of `ridge bench`, llama-bench or llama-batched-bench."""

import collections
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from programs import Ridge, commas, parse_json, run
from suites import Row, Workload

LLAMA_DEFAULT_BATCH = 512


@dataclasses.dataclass
class Speeds:
    samples: list[float] = dataclasses.field(default_factory=list)  # tokens/s, without the warm-up
    limit: float | None = None
    larger_batch: list[float] = dataclasses.field(default_factory=list)  # the same under Row.peer_batch


class Engine(Protocol):
    def measure(self, path: Path, rows: Sequence[Row]) -> dict[Workload, Speeds]: ...


def lengths(rows: Sequence[Row], kind: str) -> str:
    return commas(int(row.test[2:]) for row in rows if row.test.startswith(kind))


def test_flags(rows: Sequence[Row]) -> list[str]:
    """Both programs spell these alike, and run each test at each depth."""
    return ["-p", lengths(rows, "pp"), "-n", lengths(rows, "tg"), "-d", commas(row.depth for row in rows)]


def llama_test_name(test: dict[str, int]) -> str:
    return f"pp{test['n_prompt']}" if test["n_prompt"] else f"tg{test['n_gen']}"


def extra_warm_ups(device: str, rows: Sequence[Row]) -> int:
    """A short prompt is one step, and Ridge takes four of those to launch and then record it in both of its slots."""
    return 3 if device == "cuda" and any(row.test.startswith("pp") and int(row.test[2:]) <= 512 for row in rows) else 0


@dataclasses.dataclass(frozen=True)
class RidgeBench:
    ridge: Ridge
    repeats: int
    threads: int

    def measure(self, path: Path, rows: Sequence[Row]) -> dict[Workload, Speeds]:
        flags = [*test_flags(rows), "--parallel", commas(row.parallel for row in rows)]
        flags += ["--disable", rows[0].disable] if rows[0].disable else []
        dropped = extra_warm_ups(self.ridge.device, rows)
        speeds = {}
        for test in self.ridge.json("bench", path, *flags, "-r", dropped + self.repeats, "-t", self.threads):
            workload = test["test"], test["depth"], test["parallel"]
            speeds[workload] = Speeds(test["samples"][dropped:], test["limit_tokens_per_s"])
        return speeds


@dataclasses.dataclass(frozen=True)
class LlamaBench:
    folder: Path
    device: str
    repeats: int
    threads: int
    timeout: float

    def measure(self, path: Path, rows: Sequence[Row]) -> dict[Workload, Speeds]:
        flags = ["-m", str(path), "-fa", "on", "-t", str(self.threads)]
        # Naming the device makes a build without CUDA fail, where it would otherwise time the CPU.
        flags += ["-dev", "CUDA0", "-ngl", "999"] if self.device == "cuda" else ["-dev", "none", "-ngl", "0"]
        return self.batched(flags, rows) if rows[0].parallel > 1 else self.single(flags, rows)

    def single(self, flags: list[str], rows: Sequence[Row]) -> dict[Workload, Speeds]:
        # Its own warm-up of one token leaves the recording of CUDA graphs to the first sample.
        dropped = max(extra_warm_ups(self.device, rows), int(self.device == "cuda"))
        command = [self.folder / "llama-bench", *flags, *test_flags(rows), "-r", dropped + self.repeats, "-o", "json"]
        larger = rows[0].peer_batch
        command += ["-ub", f"{LLAMA_DEFAULT_BATCH},{larger}"] if larger else []
        speeds: dict[Workload, Speeds] = {}
        for test in parse_json(run(command, self.timeout).stdout):
            found = speeds.setdefault((llama_test_name(test), test["n_depth"], 1), Speeds())
            samples = found.larger_batch if larger and test["n_ubatch"] == larger else found.samples
            samples += test["samples_ts"][dropped:]
        return speeds

    def batched(self, flags: list[str], rows: Sequence[Row]) -> dict[Workload, Speeds]:
        # It has no flag for repeats, so each size is listed again. -pps prefills once and copies the cache to every
        # sequence: each still has its own, as the cache is not unified.
        sizes = ",".join(str(row.parallel) for row in rows for _ in range(self.repeats + 1))
        sizes += ",1"  # it can exit before its last line is written, so that line is one that nothing needs
        context = max(row.parallel for row in rows) * max(row.depth + int(row.test[2:]) for row in rows)
        flags = [*flags, "-npp", commas(row.depth for row in rows), "-ntg", lengths(rows, "tg"), "-npl", sizes, "-pps"]
        command = [self.folder / "llama-batched-bench", *flags, "-c", context, "--output-format", "jsonl"]
        samples = collections.defaultdict(list)
        for line in run(command, self.timeout).stdout.splitlines():
            if line.startswith("{"):
                test = parse_json(line)
                samples[f"tg{test['tg']}", test["pp"], test["pl"]].append(test["speed_tg"])
        return {workload: Speeds(speeds[1:]) for workload, speeds in samples.items()}
