#!/usr/bin/env python3
"""Measure `ridge serve` beside llama-server, `ridge bench` and itself, and save the results for publish.py.

    measure_serving.py build/ridge --llama llama.cpp/build/bin --scratch /tmp/models --output serving-cuda.json

Each row takes turns between a baseline and the thing measured. Exits with 1 if a row could not be measured.
"""

import argparse
import contextlib
import dataclasses
import os
import random
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from model_files import Model, Scratch
from programs import Failure, Ridge, describe_machine, parse_json, run, save
from servers import Body, Server, serving
from suites import LLAMA_1B, LLAMA_8B

PROMPT, REPLY, PREFIX = 512, 128, 8000
MODEL_AND_CLIENTS = {"cuda": (LLAMA_8B, 32), "cpu": (LLAMA_1B, 8)}
TIMES_LLAMA_SERVER = {"cuda": 2.0, "cpu": 1.2}

RECORD = {
    "name": {"type": "string", "maxLength": 40},
    "tag": {"type": "string", "pattern": "^[a-z]{3,12}$"},
    "kind": {"enum": ["file", "folder", "link"]},
    "size": {"type": "integer", "minimum": 0, "maximum": 100_000},
}
# Too long to finish, so that every reply has the same number of tokens.
SCHEMA = {
    "type": "array",
    "minItems": 100,
    "items": {"type": "object", "properties": RECORD, "required": list(RECORD), "additionalProperties": False},
}

Row = dict[str, Any]


@dataclasses.dataclass
class Bench:
    ridge: Ridge
    model: Path
    clients: int
    rounds: int
    llama: Path | None
    threads: int
    prompts: random.Random = dataclasses.field(default_factory=lambda: random.Random(0))

    def serve(self, *flags: object) -> contextlib.AbstractContextManager[Server]:
        room = ["-c", PREFIX + 192, "--cache-tokens", 4 * PREFIX + 2 * self.clients * (PROMPT + REPLY)]
        # Random weights repeat themselves, so drafts would be accepted far more often than with a real model.
        command = self.ridge.command("serve", self.model, "-t", self.threads, "-q", "--draft", "none", *room, *flags)
        return serving(command, self.ridge.timeout)

    def compare(self, name: str, unit: str, least: float, sides: dict[str, Callable[[], float]]) -> Row:
        """The first side is the baseline, and `least` the target for the second over the first."""
        samples: dict[str, list[float]] = {side: [] for side in sides}
        for turn in range(self.rounds):
            for side in reversed(sides) if turn % 2 else sides:
                samples[side].append(round(sides[side](), 2))
        figures = [{"name": side, "samples": each, "median": statistics.median(each)} for side, each in samples.items()]
        return {"name": name, "unit": unit, "target": least, "baseline": figures[0], "measured": figures[1]}

    def load(self, server: Server, clients: int) -> float:
        """Output tokens/s. On a card, a first wave records the graphs and two more are timed."""
        waves, warm_up = (2, clients) if self.ridge.device == "cuda" else (1, 0)
        flags = ["--clients", clients, "-p", PROMPT, "-n", REPLY, "--requests", waves * clients, "--warmup", warm_up]
        command = [self.ridge.executable, "bench", "--url", server.url, *flags, "--json"]
        result = parse_json(run(command, self.ridge.timeout).stdout)[0]
        if result["inexact_replies"] or result["cached_tokens"] > result["prompt_tokens"] / 100:
            raise Failure(f"the server did other work than it was asked for: {result}")
        return float(result["tokens_per_s"])

    def speed(self, *flags: object) -> float:
        repeats = 3 if self.ridge.device == "cuda" else 1
        return float(self.ridge.json("bench", self.model, "-t", self.threads, "-r", repeats, *flags)[0]["tokens_per_s"])

    def without_http(self, clients: int) -> float:
        """The output tokens/s of the same work in `ridge bench`. A reply's first token comes with its prompt."""
        prefill = self.speed("-p", PROMPT, "-n", 0, "--parallel", clients)
        decode = self.speed("-p", 0, "-n", REPLY, "-d", PROMPT, "--parallel", clients)
        return REPLY / (PROMPT / prefill + (REPLY - 1) / decode)

    def request(self, prompt_tokens: int, **fields: object) -> Body:
        return {"prompt": [self.prompts.randrange(1000, 10_000) for _ in range(prompt_tokens)], "seed": 1, **fields}


def against_llama_server(bench: Bench, ours: Server) -> Iterator[Row]:
    if bench.llama is None:
        raise Failure("it needs --llama")
    device = ["-dev", "CUDA0", "-ngl", 999] if bench.ridge.device == "cuda" else ["-dev", "none", "-ngl", 0]
    room = ["-np", bench.clients, "-c", bench.clients * (PROMPT + 2 * REPLY), "--cache-ram", 0]
    command = [bench.llama / "llama-server", "-m", bench.model, "-fa", "on", "-t", bench.threads, *device, *room]
    with serving(command, bench.ridge.timeout) as theirs:
        theirs.complete(bench.request(64, max_tokens=4))
        sides = {
            "llama-server": lambda: bench.load(theirs, bench.clients),
            "Ridge": lambda: bench.load(ours, bench.clients),
        }
        yield bench.compare(f"{bench.clients} clients", "tokens/s", TIMES_LLAMA_SERVER[bench.ridge.device], sides)


def against_bench(bench: Bench, ours: Server) -> Iterator[Row]:
    def row(clients: int) -> Row:
        sides = {"`bench`": lambda: bench.without_http(clients), "HTTP": lambda: bench.load(ours, clients)}
        return bench.compare(f"{clients} client{'s' * (clients > 1)}", "tokens/s", 0.95, sides)

    yield from map(row, (bench.clients, 1))


def repeated_prefix(bench: Bench, ours: Server) -> Iterator[Row]:
    def milliseconds(prefix: list[int], cached: int) -> float:
        body = bench.request(16, max_tokens=1)
        [reply], seconds = ours.complete_all([body | {"prompt": prefix + body["prompt"]}])
        if abs(reply["usage"]["prompt_tokens_details"]["cached_tokens"] - cached) > 16:
            raise Failure(f"expected {cached} cached tokens: {reply['usage']}")
        return 1e3 * seconds

    prefixes = []

    def new() -> float:
        prefixes.append(bench.request(PREFIX)["prompt"])
        return milliseconds(prefixes[-1], 0)

    sides = {"new": new, "repeated": lambda: milliseconds(prefixes[-1], PREFIX)}
    yield bench.compare(f"First token after a prefix of {PREFIX:,}", "ms", 10, sides)


def constrained(bench: Bench, ours: Server) -> Iterator[Row]:
    def speed(clients: int, **fields: object) -> float:
        bodies = [bench.request(16, max_tokens=2 * REPLY, **fields) for _ in range(clients)]
        replies, seconds = ours.complete_all(bodies)
        if any(reply["usage"]["completion_tokens"] != 2 * REPLY for reply in replies):
            raise Failure("a reply ended early")
        if "json_schema" in fields and not all(reply["choices"][0]["text"].lstrip()[0] == "[" for reply in replies):
            raise Failure("a reply ignored its schema")
        return clients * 2 * REPLY / seconds

    def row(clients: int) -> Row:
        sides: dict[str, Callable[[], float]] = {
            "free": lambda: speed(clients, ignore_eos=True),
            "JSON Schema": lambda: speed(clients, json_schema=SCHEMA),
        }
        for warm_up in sides.values():
            warm_up()
        return bench.compare(f"Decoding, {clients} at once", "tokens/s", 0.95, sides)

    yield from map(row, (1, bench.clients))


def check_identical(bench: Bench, server: Server) -> None:
    """Replies in a crowd, from the cache, and alone on a server with short steps and no cache."""
    bodies = [bench.request(length, max_tokens=24, logprobs=0, ignore_eos=True) for length in range(5, 900, 19)]
    crowded, cached = (server.complete_all(bodies)[0] for _ in range(2))
    with bench.serve("--deterministic", "--no-prefix-cache", "--parallel", 1, "-b", 100) as lone:
        for index in range(0, len(bodies), 4):
            alone = lone.complete(bodies[index])["choices"]
            if (
                not alone[0]["logprobs"]["token_logprobs"]
                or not alone == crowded[index]["choices"] == cached[index]["choices"]
            ):
                raise Failure(f"a prompt of {len(bodies[index]['prompt'])} tokens got replies that differ")


def deterministic(bench: Bench, ours: Server) -> Iterator[Row]:
    with bench.serve("--deterministic") as exact:
        check_identical(bench, exact)

        def row(clients: int) -> Row:
            sides = {
                "default": lambda: bench.load(ours, clients),
                "`--deterministic`": lambda: bench.load(exact, clients),
            }
            return bench.compare(f"{clients} client{'s' * (clients > 1)}", "tokens/s", 0.8, sides)

        yield from map(row, (1, 4, 8, bench.clients))


GROUPS = {
    "llama-server": against_llama_server,
    "http": against_bench,
    "prefix": repeated_prefix,
    "masks": constrained,
    "deterministic": deterministic,
}
DEFAULT_GROUPS = {"cuda": list(GROUPS), "cpu": ["llama-server"]}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ridge", type=Path, help="the executable")
    parser.add_argument("--llama", type=Path, help="the folder with llama-server")
    parser.add_argument("--scratch", type=Path, required=True, help="where the model is kept")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--device", choices=MODEL_AND_CLIENTS, default="cuda")
    parser.add_argument("--only", nargs="+", choices=GROUPS)
    parser.add_argument("--layers", type=int, help="fewer layers than the real model has, to try the script")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each side, in alternating order (default: 3)")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--timeout", type=float, default=600, help="seconds for each run of a program")
    args = parser.parse_args()
    if min(args.rounds, args.threads) < 1:
        parser.error("--rounds and --threads take 1 or more")
    return args


def main() -> int:
    args = parse_arguments()
    start, failed = time.monotonic(), False
    model, clients = MODEL_AND_CLIENTS[args.device]
    if args.layers:
        model = Model(model.shape, model.mix, ("--layers", str(args.layers), "--vocabulary", "16384"))
    ridge = Ridge(args.ridge.resolve(), args.device, args.timeout)
    bench = Bench(ridge, Scratch(args.scratch).path(model), clients, args.rounds, args.llama, args.threads)
    machine = describe_machine(args.device, args.threads)
    results: Row = {"kind": f"serving-{args.device}", "machine": machine, "model": str(model), "rows": []}
    with bench.serve() as ours:
        ours.complete(bench.request(PROMPT, max_tokens=4))
        for group in args.only or DEFAULT_GROUPS[args.device]:
            try:
                for row in GROUPS[group](bench, ours):
                    results["rows"].append(row)
                    save(args.output, results)
                    figures = [f"{row[side]['name']} {row[side]['samples']}" for side in ("baseline", "measured")]
                    print(f"[{time.monotonic() - start:3.0f} s] {row['name']}: {', '.join(figures)}", flush=True)
            except Failure as error:
                print(f"{group} failed: {error}", file=sys.stderr, flush=True)
                failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
