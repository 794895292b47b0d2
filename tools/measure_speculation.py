#!/usr/bin/env python3
"""Measure speculative decoding with a real model, beside plain decoding of the same replies.

    measure_speculation.py build/ridge MODEL [--draft SOURCE] [--tasks copy,essay] [-- FLAGS OF RUN]

The two sides take turns. A speed is the median of its runs, and a ratio the median over neighbouring runs.
"""

import argparse
import json
import statistics
import subprocess
from typing import Any

PASSAGE = (
    "The lighthouse at the end of the northern pier was built in 1874, after a winter in which three ships were lost "
    "on the sandbank. Its first keeper, a retired carpenter, kept a diary of the weather, the passing vessels and the "
    "birds that struck the lantern on foggy nights. The lamp burned paraffin until 1931, when a cable was laid from "
    "the town. Today the tower is a small museum, and visitors who climb its ninety steps can see the whole bay, the "
    "salt marshes to the east, and on a clear morning the chimneys of the old cement works."
)
CODE = """def summarize(orders):
    total = 0
    largest = None
    by_customer = {}
    for order in orders:
        if order.cancelled:
            continue
        amount = order.quantity * order.unit_price
        total += amount
        by_customer[order.customer] = by_customer.get(order.customer, 0) + amount
        if largest is None or amount > largest.quantity * largest.unit_price:
            largest = order
    return {"total": total, "largest": largest, "by_customer": by_customer}
"""
TASKS = {
    "copy": f"Repeat the following text exactly, word for word.\n\n{PASSAGE}",
    "edit": f"Rename the function to report, and give the whole code again.\n\n```python\n{CODE}```",
    "story": "Write a short story about a fisherman who finds a clock.",
    "essay": "Explain why the sky is blue and sunsets are red.",
}


def reply(command: list[str], task: str, *flags: str) -> dict[str, Any]:
    output = subprocess.run([*command, "-p", TASKS[task], *flags], check=True, capture_output=True).stdout
    result: dict[str, Any] = json.loads(output)
    result["speed"] = (len(result["tokens"]) - 1) / result["decode_seconds"]
    return result


def measure(command: list[str], task: str, draft: str, repeats: int) -> str:
    sides: dict[str, list[dict[str, Any]]] = {"none": [], draft: []}
    for turn in range(repeats):
        for source in list(sides)[:: 1 if turn % 2 == 0 else -1]:
            sides[source].append(reply(command, task, "--draft", source))
    plain, drafted = sides.values()
    if any(run["tokens"] != plain[0]["tokens"] for run in drafted):
        raise SystemExit(f"{task}: drafts changed the reply")
    ratios = [with_drafts["speed"] / without["speed"] for without, with_drafts in zip(plain, drafted, strict=True)]
    accepted, tried = (sum(run["drafts"][key] for run in drafted) // repeats for key in ("accepted", "drafted"))
    stated = statistics.median(1 + run["drafts"]["saved_seconds"] / run["decode_seconds"] for run in drafted)
    speeds = " | ".join(f"{statistics.median(run['speed'] for run in side):.0f}" for side in (plain, drafted))
    return (
        f"| {task} | {len(plain[0]['tokens'])} | {speeds} | {statistics.median(ratios):.2f}× "
        f"({min(ratios):.2f} to {max(ratios):.2f}) | {stated:.2f}× | {accepted} of {tried} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ridge")
    parser.add_argument("model")
    parser.add_argument("flags", nargs="*")
    parser.add_argument("--draft", default="ngram")
    parser.add_argument("--tasks", default=",".join(TASKS))
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_intermixed_args()
    command = [args.ridge, "run", args.model, "--json", "--deterministic", "-c", "1024", "-n", "160", *args.flags]
    print("| Task | Tokens | Plain | With drafts | Ratio | As `run` states it | Accepted |")
    print("|---|---:|---:|---:|---:|---:|---:|")
    for task in args.tasks.split(","):
        print(measure(command, task, args.draft, args.repeats), flush=True)


if __name__ == "__main__":
    main()
