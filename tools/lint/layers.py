"""Checks the includes of src against the order of its parts in CMakeLists.txt.

A part includes only itself and the parts before it, and so does each folder of src/backends. The public header includes
no part, and only capi includes it. docs/architecture.md lists the parts in the same order.
"""

import posixpath
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
KERNEL_SUFFIXES = {".cu", ".cuh"}
SUFFIXES = {".cpp", ".h", ".inc", *KERNEL_SUFFIXES}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+/[^">]+)')
# What a folder may not include although it comes earlier: no backend names a model, and the CUDA backend knows a card
# only as a gpu::Device.
KEPT_APART = {"backends": ["models", "text"], "backends/cuda": ["vgpu"]}


def read_layers(root: Path) -> list[str]:
    listed = re.search(r"foreach\(part ([^)]+)\)", (root / "CMakeLists.txt").read_text())
    if not listed:
        sys.exit("CMakeLists.txt has no foreach(part ...) to give the order of the layers")
    return listed[1].split()


def read_backends(root: Path) -> list[str]:
    path = root / "src/backends/CMakeLists.txt"
    names = re.findall(r"^add_subdirectory\((\w+)\)", path.read_text(), re.MULTILINE) if path.exists() else []
    return [f"backends/{name}" for name in names]


def includes(path: Path) -> Iterator[tuple[int, str]]:
    """The line and the path of each include that names a folder."""
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), start=1):
        if included := INCLUDE.match(line):
            yield number, posixpath.normpath(included[1])


def bans(source: str, layers: list[str], backends: list[str]) -> Iterator[tuple[str, str]]:
    """Each folder that holds `source`, with each folder that it may not include."""
    for order in (layers, backends):
        for index, folder in enumerate(order):
            if source.startswith(f"{folder}/"):
                yield from ((folder, other) for other in order[index + 1 :] + KEPT_APART.get(folder, []))
    layer = source.partition("/")[0]
    yield layer, ".."
    if layer != "capi":
        yield layer, "ridge"  # the public header


def violations(root: Path) -> Iterator[str]:
    layers, backends = read_layers(root), read_backends(root)
    page = root / "docs/architecture.md"
    if page.exists():
        table = page.read_text(encoding="utf-8").partition("## The parts")[2].partition("\n## ")[0]
        if re.findall(r"^\| `(\w+)` \|", table, re.MULTILINE) != layers:
            yield f"docs/architecture.md: the table of parts should list {', '.join(layers)}"
    for path in sorted((root / "include").rglob("*.h")):
        for number, included in includes(path):
            yield f"{path.relative_to(root)}:{number}: the public header may not include {included.partition('/')[0]}/"
    for path in sorted(path for path in (root / "src").rglob("*") if path.suffix in SUFFIXES):
        source = path.relative_to(root / "src").as_posix()
        if (layer := source.partition("/")[0]) not in layers:
            yield f"src/{source}: {layer} is not among the parts in CMakeLists.txt"
            continue
        for number, included in includes(path):
            # nvcc is given no include path, so a kernel reaches another folder from its own.
            if path.suffix in KERNEL_SUFFIXES and included.startswith("../"):
                included = posixpath.normpath(posixpath.join(posixpath.dirname(source), included))
            for folder, banned in bans(source, layers, backends):
                if included.startswith(f"{banned}/"):
                    yield f"src/{source}:{number}: {folder} may not include {banned}/"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT)) or 0)
