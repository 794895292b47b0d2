"""Runs clang-tidy on the C++ sources of a build, or on those below the given paths.

Most of clang-tidy's time goes to library headers, so many sources are checked as one translation unit.
A source that passed is not checked again until it, a project header that it includes, its flags or the checks change.
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import unity

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ridge-lint"
CLANG_TIDY = "clang-tidy-19"
BATCH_SIZE = 48

HEADER_IN_FLAG = re.compile(r'"([^"]+\.h)"')


@dataclass(frozen=True)
class Source:
    path: Path
    flags: tuple[str, ...]


@cache
def read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def read_sources(build: Path) -> list[Source]:
    """The build's own unity files are taken apart, and other generated files are left out."""
    sources = []
    for entry in json.loads(read(build / "compile_commands.json")):
        words = shlex.split(entry["command"])
        flags = tuple(word for word in words[1 : words.index("-o")] if word != "-Werror")
        path = Path(entry["file"])
        members = [Path(name) for name in unity.INCLUDE.findall(read(path))] if path.parent.name == "Unity" else [path]
        sources += [Source(member, flags) for member in members if not member.is_relative_to(build)]
    return list(dict.fromkeys(sources))


def files_read_by(source: Source) -> set[Path]:
    folders = [Path(flag[2:]) for flag in source.flags if flag.startswith("-I")]
    found: set[Path] = set()
    pending = [
        (source.path.parent, name) for name in (source.path.name, *HEADER_IN_FLAG.findall(" ".join(source.flags)))
    ]
    while pending:
        beside, name = pending.pop()
        path = next((file.resolve() for folder in (beside, *folders) if (file := folder / name).is_file()), None)
        if path and path not in found:
            found.add(path)
            pending += [(path.parent, included) for included in unity.INCLUDE.findall(read(path))]
    return found


@cache
def checker_identity() -> str:
    version = subprocess.run([CLANG_TIDY, "--version"], capture_output=True, text=True, check=True).stdout
    return version.splitlines()[0] + read(ROOT / ".clang-tidy") + read(Path(__file__))


def stamp_of(source: Source) -> Path:
    """The same in every checkout."""
    inputs = [checker_identity(), *source.flags, *(f"{path}\0{read(path)}" for path in sorted(files_read_by(source)))]
    return CACHE / hashlib.sha256("\0".join(inputs).replace(str(ROOT), "").encode()).hexdigest()


def shared_flags(sources: Iterable[Source]) -> tuple[str, ...]:
    """One source's flags, with the folders and macros of the others."""
    first, *others = sources
    added = (flag for source in others for flag in source.flags if flag[:2] in ("-I", "-D") and flag not in first.flags)
    return (*first.flags, *dict.fromkeys(added))


def make_batches(sources: list[Source]) -> list[list[Source]]:
    groups: defaultdict[object, dict[Path, Source]] = defaultdict(dict)
    for source in sources:
        # An instruction set's kernels are one source under many flags, and a system folder cannot be added by itself.
        apart = any(flag.startswith(("-DRIDGE_ISA=", "-isystem")) for flag in source.flags)
        groups[source.flags if apart else source.path.relative_to(ROOT).parts[0]][source.path] = source
    batches = [
        [group[path] for path in batch]
        for group in groups.values()
        for batch in unity.make_batches(list(group), BATCH_SIZE)
    ]
    return sorted(batches, key=len, reverse=True)


def run_clang_tidy(batch: list[Source]) -> subprocess.CompletedProcess[str]:
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as unit:
        unit.writelines(f'#include "{source.path}"  // NOLINT(bugprone-suspicious-include)\n' for source in batch)
        unit.flush()
        command = [CLANG_TIDY, "--quiet", f"--config-file={ROOT / '.clang-tidy'}", unit.name, "--"]
        return subprocess.run([*command, *shared_flags(batch), "-w"], capture_output=True, text=True, errors="replace")


def check(batch: list[Source]) -> bool:
    stamps = [stamp_of(source) for source in batch]
    result = run_clang_tidy(batch)
    if "[clang-diagnostic-error]" in result.stdout and len(batch) > 1:
        parts = unity.split([source.path for source in batch], result.stdout)
        return all([check([source for source in batch if source.path in part]) for part in parts])
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    for stamp in stamps:
        stamp.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[ROOT])
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()

    wanted = [path.resolve() for path in arguments.paths]
    sources = [
        source for source in read_sources(arguments.build.resolve()) if any(map(source.path.is_relative_to, wanted))
    ]
    if not sources:
        parser.error("the build has no source below these paths")
    CACHE.mkdir(parents=True, exist_ok=True)
    changed = [source for source in sources if not stamp_of(source).exists()]
    batches = make_batches(changed)
    print(f"clang-tidy: {len(changed)} of {len(sources)} sources to check, in {len(batches)} batches", flush=True)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        return 0 if all(list(pool.map(check, batches))) else 1


if __name__ == "__main__":
    sys.exit(main())
