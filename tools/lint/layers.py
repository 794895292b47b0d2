"""Checks that each folder of src includes only itself and the folders before it in CMakeLists.txt.

The public header includes none of them, and only capi includes it.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
KERNEL_SUFFIXES = {".cu", ".cuh"}
SUFFIXES = {".cpp", ".h", ".inc", *KERNEL_SUFFIXES}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">/]+)/')


def read_layers(root: Path) -> list[str]:
    listed = re.search(r"foreach\(part ([^)]+)\)", (root / "CMakeLists.txt").read_text())
    if not listed:
        sys.exit("CMakeLists.txt has no foreach(part ...) to give the order of the layers")
    return listed[1].split()


def violations(root: Path) -> Iterator[str]:
    layers = read_layers(root)
    for path in sorted((root / "include").rglob("*.h")):
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), start=1):
            if included := INCLUDE.match(line):
                yield f"{path.relative_to(root)}:{number}: the public header may not include {included[1]}/"
    for path in sorted(path for path in (root / "src").rglob("*") if path.suffix in SUFFIXES):
        name = path.relative_to(root)
        layer = name.parts[1]
        if layer not in layers:
            yield f"{name}: {layer} is not among the parts in CMakeLists.txt"
            continue
        forbidden = {"..", *layers[layers.index(layer) + 1 :]}
        if layer != "capi":
            forbidden.add("ridge")  # the public header
        # nvcc is given no include path, so a kernel reaches another layer by way of the top of src.
        way_up = "../" * (len(name.parts) - 2) if path.suffix in KERNEL_SUFFIXES else ""
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), start=1):
            if (included := INCLUDE.match(line.replace(f'"{way_up}', '"'))) and included[1] in forbidden:
                yield f"{name}:{number}: {layer} may not include {included[1]}/"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT)) or 0)
