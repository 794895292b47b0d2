"""Treats several C++ sources as one translation unit, so that the headers which they share are processed once.

As a program it is a compiler launcher for CMake's unity files: `unity.py COMPILER ARGUMENTS...`. Sources that cannot
share a unit are compiled apart and joined by `ld -r`, so no source has to mind the private names of another.
"""

import os
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

INCLUDE = re.compile(r'^\s*#\s*include\s*"([^"]+)"', re.MULTILINE)
NAMESPACE = re.compile(r"^namespace ([\w:]+) \{$", re.MULTILINE)
UNNAMED_NAMESPACE = re.compile(r"^namespace \{$(.*?)^\}  // namespace$", re.MULTILINE | re.DOTALL)
# The last word before the first bracket, equals sign, colon or semicolon of a line that is not indented.
DECLARED_NAME = re.compile(r"^(?!template|using|namespace)\w[^\n(={;]*?\b(\w+)(?: final)?(?:[({;\[]| [={:])", re.M)
ALIAS = re.compile(r"^using (\w+) = (.*);", re.MULTILINE)


def private_names(path: Path) -> dict[str, str]:
    """What each name in the unnamed namespaces means. Only an alias can mean the same in two sources."""
    text = path.read_text(encoding="utf-8")
    scope = next(iter(NAMESPACE.findall(text)), "")
    names = {"main": str(path)} if "\nint main(" in text else {}
    for body in UNNAMED_NAMESPACE.findall(text):
        names |= {f"{scope}::{name}": str(path) for name in DECLARED_NAME.findall(body)}
        names |= {f"{scope}::{name}": meaning for name, meaning in ALIAS.findall(body)}
    return names


def make_batches(paths: Sequence[Path], limit: int) -> list[list[Path]]:
    """Keeps apart the sources that give a private name different meanings."""
    batches: list[tuple[list[Path], dict[str, str]]] = []
    for path in paths:
        names = private_names(path)
        for batch, known in batches:
            if len(batch) < limit and all(known.get(name, meaning) == meaning for name, meaning in names.items()):
                batch.append(path)
                known |= names
                break
        else:
            batches.append(([path], names))
    return [batch for batch, _ in batches]


def split(batch: list[Path], errors: str) -> list[list[Path]]:
    """For sources that may only fail to compile together: sets the ones with errors apart, or else halves the batch."""
    apart = [path for path in batch if re.search(rf"/{re.escape(path.name)}:\d+:\d+: error", errors)]
    if len(apart) in (0, len(batch)):
        apart = batch[len(batch) // 2 :]
    return [apart, [path for path in batch if path not in apart]]


def compile_unity_file(command: list[str]) -> int:
    unity, output, depfile = (command[command.index(flag) + 1] for flag in ("-c", "-o", "-MF"))
    members = [Path(name) for name in INCLUDE.findall(Path(unity).read_text(encoding="utf-8"))]
    pending = make_batches(members, len(members))
    stems: list[str] = []
    while pending:
        batch = pending.pop()
        stem = f"{output}.{len(stems)}"
        # Relative paths let checkouts share a compiler cache.
        lines = (f'#include "{os.path.relpath(path, Path(stem).parent)}"\n' for path in batch)
        Path(f"{stem}.cpp").write_text("".join(lines), encoding="utf-8")
        renamed = {unity: f"{stem}.cpp", command.index("-o") + 1: f"{stem}.o", depfile: f"{stem}.d"}
        words = [renamed.get(index) or renamed.get(word, word) for index, word in enumerate(command)]
        result = subprocess.run(words, stderr=subprocess.PIPE, text=True, errors="replace")
        if result.returncode != 0 and len(batch) > 1:
            pending += split(batch, result.stderr)
            continue
        print(result.stderr, end="", file=sys.stderr)
        if result.returncode != 0:
            return result.returncode
        stems.append(stem)
    Path(depfile).write_bytes(b"".join(Path(f"{stem}.d").read_bytes() for stem in stems))
    compiler = next(word for word in command if word.endswith("++") or "++-" in word)
    linker = subprocess.run([compiler, "-print-prog-name=ld"], capture_output=True, text=True).stdout.strip()
    return subprocess.run([linker, "-r", "-o", output, *(f"{stem}.o" for stem in stems)]).returncode


def main() -> int:
    command = sys.argv[1:]
    if Path(command[command.index("-c") + 1]).parent.name == "Unity":
        return compile_unity_file(command)
    return subprocess.run(command).returncode


if __name__ == "__main__":
    sys.exit(main())
