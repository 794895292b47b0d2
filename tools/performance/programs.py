"""Runs the programs under test, and describes the machine that they ran on."""

import dataclasses
import datetime
import json
import os
import shutil
import signal
import statistics
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

Command = Sequence[object]


class Failure(Exception):
    """A program failed, ran out of time, or printed something other than what was expected."""


def words(command: Command) -> list[str]:
    return [str(word) for word in command]


def commas(values: Iterable[int]) -> str:
    """The distinct values as a list flag; 0, which leaves a test out, if there are none."""
    return ",".join(map(str, sorted(set(values)))) or "0"


def without_backtrace(log: str) -> str:
    return "\n".join(line for line in log.strip().splitlines() if ")[0x" not in line)


def run(command: Command, timeout: float, check: bool = True) -> subprocess.CompletedProcess[str]:
    name, pipe = Path(str(command[0])).name, subprocess.PIPE
    try:
        # A group of its own lets a profiler's child be stopped with the profiler.
        process = subprocess.Popen(
            words(command), stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, errors="replace", process_group=0
        )
    except OSError as error:
        raise Failure(f"cannot start {command[0]}: {error.strerror}") from error
    with process:
        try:
            output, errors = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired as error:
            raise Failure(f"{name} did not finish in {timeout:g} s") from error
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
    if check and process.returncode != 0:
        raise Failure(f"{name} exited with {process.returncode}: {without_backtrace(errors or output)[-600:]}")
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


def parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise Failure(f"expected JSON, and got {text[:200]!r}") from error


@dataclasses.dataclass(frozen=True)
class Ridge:
    executable: Path
    device: str
    timeout: float
    environment: tuple[str, ...] = ()  # NAME=VALUE

    def with_int8_prefill(self) -> "Ridge":
        """As on a card whose f16 rate is low."""
        return dataclasses.replace(self, environment=("RIDGE_CUDA_TUNING=int8_below_rate=9999",))

    def command(self, *arguments: object, under: Command = ()) -> list[str]:
        environment = ["env", *self.environment] if self.environment else []
        return words([*environment, *under, self.executable, *arguments, "--device", self.device])

    def json(self, *arguments: object) -> Any:
        return parse_json(run(self.command(*arguments, "--json"), self.timeout).stdout)


def describe_machine(device: str, threads: int | None = None) -> dict[str, str]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    name = next((line.split(":", 1)[1].strip() for line in lines if line.startswith("model name")), "unknown CPU")
    threads = threads or len(os.sched_getaffinity(0))
    machine = {"date": datetime.date.today().isoformat(), "cpu": f"{name}, {threads} threads"}
    if device == "cuda" and shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--id=0", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        machine["gpu"] = run(query, 30).stdout.strip().replace(", ", ", driver ")
    return machine


def add_samples(row: dict[str, Any], engine: str, speeds: Iterable[float]) -> None:
    result = row.setdefault(engine, {})
    result.setdefault("samples", []).extend(round(speed, 1) for speed in speeds)
    result["median"] = statistics.median(result["samples"])


def save(path: Path, results: dict[str, Any]) -> None:
    """Replaces the file whole, so that a run that is cut short leaves what it had measured."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    partial.write_text(json.dumps(results, indent=1) + "\n")
    partial.replace(path)
