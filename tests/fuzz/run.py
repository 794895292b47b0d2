"""Runs the fuzzers of ridge_fuzz, each from its seeds and with a dictionary of its parser's string literals."""

import argparse
import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LITERAL = re.compile(r'"((?:[^"\\\n]|\\.)*)"')
LONGEST_WORD = 48
MEGABYTES = 1024


@dataclass
class Target:
    name: str
    max_bytes: str
    brief_runs: str
    sources: list[str]


def list_targets(executable: Path) -> list[Target]:
    listing = subprocess.run([executable], check=True, stdout=subprocess.PIPE, text=True).stdout
    return [Target(name, size, runs, sources) for name, size, runs, *sources in map(str.split, listing.splitlines())]


def dictionary(target: Target) -> str:
    """In libFuzzer's format. Messages are left out, and a name also comes as a member of a JSON object."""
    words = set()
    for pattern in target.sources:
        paths = sorted((ROOT / "src").glob(pattern))
        if not paths:
            sys.exit(f"{target.name}: no source matches {pattern}")
        for path in paths:
            code = re.sub(r"^#include.*", "", path.read_text(encoding="utf-8"), flags=re.MULTILINE)
            words |= {word.replace(r"\n", "\n").replace(r"\"", '"') for word in LITERAL.findall(code)}
    words = {word for word in words if 0 < len(word.encode()) <= LONGEST_WORD and word.count(" ") < 2}
    if any("json" in word.lower() for word in words):
        words |= {f'"{word}":1,' for word in words if re.fullmatch(r"[\w$]+", word)}
    return "".join('"' + "".join(f"\\x{byte:02x}" for byte in word.encode()) + '"\n' for word in sorted(words))


def cpu_seconds(pid: int) -> float:
    """With that of its ended children, as wait4 reports it: LeakSanitizer does its checks in one."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def wait(pid: int, seconds: int | None) -> tuple[int, resource.struct_rusage]:
    """Ends a fuzzer once it has had `seconds` of CPU time: its own limit counts the wall's, busy machine or not."""
    while seconds and not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        if cpu_seconds(pid) >= seconds:
            os.kill(pid, signal.SIGUSR1)  # libFuzzer finishes its input, and exits with 0.
            break
        time.sleep(0.5)
    return os.wait4(pid, 0)[1:]


def fuzz(target: Target, options: argparse.Namespace) -> bool:
    """Whether there was no finding."""
    findings = options.executable.parent / "findings"
    findings.mkdir(exist_ok=True)
    # Some targets write files for each input, which is fastest in memory.
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None) as name:
        scratch = Path(name)
        seeds, corpus = scratch / "seeds", (options.corpus or scratch) / target.name
        seeds.mkdir()
        corpus.mkdir(parents=True, exist_ok=True)
        (scratch / "dictionary").write_text(dictionary(target), encoding="ascii")
        command = [options.executable, f"--target={target.name}"]
        environment = {"UBSAN_OPTIONS": "print_stacktrace=1", "ASAN_OPTIONS": "quarantine_size_mb=32"}
        environment |= os.environ | {"TMPDIR": name}
        subprocess.run([*command, f"--seeds={seeds}"], env=environment, check=True)
        command += [] if options.seconds else [f"-runs={target.brief_runs}"]
        command += [f"-seed={options.seed}", f"-max_len={target.max_bytes}", f"-dict={scratch / 'dictionary'}"]
        command += [f"-malloc_limit_mb={MEGABYTES}", f"-rss_limit_mb={2 * MEGABYTES}", "-print_funcs=0"]
        command += [f"-artifact_prefix={findings / target.name}-", "-report_slow_units=3600", corpus, seeds]
        with (scratch / "log").open("w") as errors, subprocess.Popen(command, env=environment, stderr=errors) as fuzzer:
            status, usage = wait(fuzzer.pid, options.seconds)
        log = (scratch / "log").read_text(encoding="utf-8", errors="replace")
    progress = re.findall(r"^#(\d+)\s.*cov: (\d+).*\n", log, re.MULTILINE)
    inputs, edges = progress[-1] if progress else ("0", "0")
    verdict = "no finding" if status == 0 else "FINDING\n" + re.sub(r"^#\d+\t.*\n", "", log, flags=re.MULTILINE)
    cpu = usage.ru_utime + usage.ru_stime
    print(f"{target.name:15} {cpu:6.1f} s of CPU {inputs:>9} inputs {edges:>6} edges  {verdict}", flush=True)
    return status == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help="all by default")
    parser.add_argument("--executable", type=Path, default=ROOT / "build-sanitize/tests/ridge_fuzz")
    parser.add_argument("--seconds", type=int, help="of CPU time for each; by default a small, fixed number of inputs")
    parser.add_argument("--seed", type=int, default=1, help="0 takes a random one")
    parser.add_argument("--corpus", type=Path, help="a folder that keeps the inputs found, for later runs")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    targets = {target.name: target for target in list_targets(options.executable)}
    if unknown := set(options.targets) - set(targets):
        parser.error(f"there is no target {', '.join(sorted(unknown))}; these are: {', '.join(targets)}")
    with ThreadPoolExecutor(options.jobs) as pool:
        results = list(pool.map(lambda name: fuzz(targets[name], options), options.targets or targets))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
