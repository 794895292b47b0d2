#!/usr/bin/env python3
"""Time a model on one rank and on several, in turns, after checking that they give the same reply.

measure_split.py model.gguf --ranks 2 [--device cpu] [--threads 1] [--output results.json]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

PROMPT = "The capital of France is"
MOST_LOGPROB_ERROR = 0.25


def run(arguments: argparse.Namespace, kind: str | None, *words: str) -> Any:
    launcher = ["mpirun", "-n", str(arguments.ranks), "--bind-to", "none", "--oversubscribe"]
    launcher += ["--allow-run-as-root"] * (os.getuid() == 0)
    command = [arguments.ridge, *words, "--device", arguments.device, "-t", str(arguments.threads), "--json"]
    result = subprocess.run(
        [*launcher, *command, "--split", kind] if kind else command, stdin=subprocess.DEVNULL, capture_output=True
    )
    if result.returncode != 0:
        sys.exit(result.stderr.decode(errors="replace"))
    return json.loads(result.stdout)


def check(arguments: argparse.Namespace) -> None:
    words = ["run", arguments.model, "--raw", "-p", PROMPT, "-n", "1", "--temp", "0", "-c", "256"]
    alone = run(arguments, None, *words)
    for kind in arguments.kinds:
        split = run(arguments, kind, *words)
        if split["tokens"] != alone["tokens"] or abs(split["logprobs"][0] - alone["logprobs"][0]) > MOST_LOGPROB_ERROR:
            sys.exit(f"the {kind} split gives another reply: {split} and {alone}")


def measure(arguments: argparse.Namespace) -> dict[str, dict[str, float]]:
    words = ["bench", arguments.model, "-p", str(arguments.prompt), "-n", str(arguments.tokens), "-r", "1"]
    samples: dict[str, dict[str, list[float]]] = {}
    for _ in range(arguments.rounds):
        for kind in [None, *arguments.kinds]:
            for test in run(arguments, kind, *words):
                samples.setdefault(test["test"], {}).setdefault(kind or "alone", []).append(test["tokens_per_s"])
    return {test: {kind: statistics.median(runs) for kind, runs in kinds.items()} for test, kinds in samples.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--ridge", default="build/ridge")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=1, help="of each rank")
    parser.add_argument("--kinds", nargs="+", default=["tensor", "pipeline"], choices=["tensor", "pipeline"])
    parser.add_argument("--prompt", type=int, default=0, help="tokens to prefill")
    parser.add_argument("--tokens", type=int, default=64, help="tokens to generate")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--output", type=Path, help="where to write the medians as JSON")
    arguments = parser.parse_args()
    check(arguments)
    medians = measure(arguments)
    for test, kinds in medians.items():
        for kind, speed in kinds.items():
            print(f"{test:<8} {kind:<9} {speed:8.1f} tokens/s  {speed / kinds['alone']:.2f}x")
    if arguments.output:
        arguments.output.write_text(json.dumps(medians, indent=1) + "\n")


if __name__ == "__main__":
    main()
