"""Runs the package's `ridge` executable."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from ridge._errors import Error, IoError, UsageError
from ridge._library import NATIVE

_EXECUTABLE = NATIVE / "ridge"
_NVRTC = Path("nvidia", "cu13", "lib", "libnvrtc.so.13")
_EXIT_USAGE = 2
_SECONDS_TO_CLEAN_UP = 5


def _environment() -> dict[str, str]:
    """Names NVIDIA's NVRTC wheel, if it is installed, which the executable uses where it finds no nvcc."""
    found = (str(path.absolute()) for folder in sys.path if (path := Path(folder, _NVRTC)).exists())
    return {"RIDGE_NVRTC": next(found, ""), **os.environ}


def main() -> NoReturn:
    """The `ridge` command. The executable takes over this process, with its terminal and its signals."""
    try:
        os.execve(_EXECUTABLE, ["ridge", *sys.argv[1:]], _environment())
    except OSError as error:
        sys.exit(f"ridge: cannot run {_EXECUTABLE}: {error.strerror}")


def flags(**values: object) -> list[str]:
    """None and False leave a flag out, and a list repeats it. No value can be taken for another flag."""
    words = []
    for name, given in values.items():
        for value in given if isinstance(given, list) else [given]:
            if value is not None and value is not False:
                words.append(f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}"))
    return words


@dataclass(frozen=True)
class Outcome:
    data: Any  # what --json printed; None if nothing
    html: str
    notes: list[str]
    failure: Error | None

    def checked(self) -> "Outcome":
        if self.failure:
            raise self.failure
        return self


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="ridge-") as folder:
        yield Path(folder).resolve()


def _communicate(arguments: list[str]) -> tuple[int, bytes, bytes]:
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(
            [_EXECUTABLE, *arguments], env=_environment(), stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe
        )
    except OSError as error:
        raise IoError(f"cannot run {_EXECUTABLE}: {error.strerror}") from None
    with process:
        try:
            output, errors = process.communicate()
        except BaseException:
            process.terminate()
            try:
                process.communicate(timeout=_SECONDS_TO_CLEAN_UP)
            except subprocess.TimeoutExpired:
                process.kill()
            raise
    return process.returncode, output, errors


def run(arguments: list[str], scratch: Path | None = None, html: bool = False) -> Outcome:
    """Runs a command with --json, and with --html if asked. The results do not name the `scratch` folder."""

    def text(data: bytes) -> str:
        return (data.replace(bytes(scratch) + b"/", b"") if scratch else data).decode(errors="replace")

    with scratch_folder() as folder:
        page = folder / "report.html"
        status, output, errors = _communicate([*arguments, *flags(json=True, html=page if html else None)])
        report = text(page.read_bytes()) if page.exists() else ""
    before, _, message = f"\n{text(errors)}".partition("\nridge: ")
    kind = UsageError if status == _EXIT_USAGE else Error
    return Outcome(
        data=json.loads(text(output)) if output and status >= 0 else None,
        html=report,
        notes=[line.removeprefix("note: ") for line in before.splitlines() if line.startswith("note: ")],
        failure=kind(message.strip() or f"ridge ended with status {status}: {before.strip()}") if status else None,
    )
