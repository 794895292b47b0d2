#!/usr/bin/env python3
"""Rewrite the marked parts of README.md and docs/performance.md, and the chart, from saved results.

    publish.py speed-cuda.json speed-cpu.json checks.json

Each file replaces the parts of its kind, and is kept in docs/results. The other parts stay as they are.
"""

import argparse
import json
import re
from pathlib import Path

import chart
import cpu_peers
import tables
from tables import Result

PAGE = "docs/performance.md"
README = "README.md"
CHART = "docs/speed.svg"

# For each kind of results: the page, the name in its markers, and what writes the text between them.
PARTS = {
    "speed-cuda": [
        (PAGE, "speed-cuda", tables.comparison),
        (PAGE, "older-kernels", tables.older_kernels),
        (PAGE, "sweep", tables.sweep),
        (README, "headline-cuda", tables.headline),
    ],
    "speed-cpu": [(PAGE, "speed-cpu", cpu_peers.comparison), (README, "headline-cpu", tables.headline)],
    "speed-avx512": [(PAGE, "speed-avx512", cpu_peers.comparison)],
    "checks-cpu": [(PAGE, "checks-cpu", tables.checks)],
    "speed-models": [(PAGE, "speed-models", tables.models), (README, "headline-models", tables.models_headline)],
    "speed-types": [(PAGE, "speed-types", tables.types)],
    "offload": [(PAGE, "offload", tables.offload)],
    "serving-cuda": [(PAGE, "serving-cuda", tables.serving), (README, "headline-serving", tables.serving_headline)],
    "serving-cpu": [(PAGE, "serving-cpu", tables.serving)],
    "checks": [(PAGE, "checks", tables.checks)],
}


def replace_part(page: str, name: str, text: str) -> str:
    begin, end = f"<!-- begin {name} -->", f"<!-- end {name} -->"
    page, count = re.subn(f"(?s){begin}.*?{end}", lambda _: f"{begin}\n{text}\n{end}", page)
    if count != 1:
        raise ValueError(f"the page needs one {begin} and one {end}")
    return page


def one_row_a_line(results: Result) -> str:
    heading = json.dumps({key: value for key, value in results.items() if key != "rows"})
    return heading[:-1] + ', "rows": [\n' + ",\n".join(map(json.dumps, results["rows"])) + "\n]}\n"


def render(results: Result, pages: dict[str, str]) -> None:
    kind = results["kind"]
    if kind in ("speed-cuda", "speed-cpu") and not tables.rows_of(results, "main"):
        raise ValueError("it has no row of the main table")
    for page, name, write in PARTS[kind]:
        pages[page] = replace_part(pages[page], name, write(results))
    if kind == "speed-cuda":
        pages[CHART] = chart.draw(tables.rows_of(results, "main"), tables.device_name(results))
    pages[f"docs/results/{kind}.json"] = one_row_a_line(results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "results", type=Path, nargs="+", help="the output of measure.py, measure_serving.py or verify.py"
    )
    parser.add_argument("--root", type=Path, default=Path(__file__).resolve().parents[2], help="the checkout")
    args = parser.parse_args()
    pages = {page: (args.root / page).read_text() for page in (PAGE, README)}
    for path in args.results:
        try:
            render(json.loads(path.read_bytes()), pages)
        except (OSError, ValueError, KeyError, TypeError) as error:
            parser.exit(1, f"cannot publish {path}, so nothing was written: {type(error).__name__}: {error}\n")
    for page, text in pages.items():
        (args.root / page).parent.mkdir(exist_ok=True)
        (args.root / page).write_text(text)


if __name__ == "__main__":
    main()
