"""`ridge sim` on a source string and NumPy arrays."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict, Unpack

from ridge._command import Outcome, flags, run, scratch_folder
from ridge._errors import Error, UsageError
from ridge._loading import Name
from ridge._report import Report, from_json

Extent = int | tuple[int, ...]

_PTX = re.compile(r"^\s*\.version\s+\d", re.MULTILINE)
_NO_COMPILER = "nvcc is not "
_GET_COMPILER = "\nWithout a CUDA toolkit, install NVIDIA's compiler as a wheel: pip install 'ridge-llm[nvrtc]'"


@dataclass(frozen=True)
class Finding:
    """A bug, with the first place at which it was seen."""

    kind: str
    message: str
    file: str
    line: int
    block: list[int]
    thread: list[int]
    count: int


@dataclass(frozen=True)
class Run(Report):
    """One launch. The time and the verdict are None if it was not timed. `data` has all of `ridge sim --json`."""

    kernel: str
    gpu: str
    time_us: float | None
    bound: str | None
    occupancy: float
    limiter: str
    findings: list[Finding]
    label: str | None = field(repr=False)
    verdict: str | None = field(repr=False)
    advice: str | None = field(repr=False)
    cycles: int | None = field(repr=False)
    dram_gb_per_s: float | None = field(repr=False)
    flops: float | None = field(repr=False)
    registers: int | None = field(repr=False)
    dram_bytes: int = field(repr=False)
    load_sectors: int = field(repr=False)
    store_sectors: int = field(repr=False)
    bank_conflicts: int = field(repr=False)
    output: str = field(repr=False)
    notes: list[str] = field(repr=False)
    data: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class Comparison(Report):
    """Several launches, with one page that sets them side by side."""

    runs: list[Run]

    def __iter__(self) -> Iterator[Run]:
        return iter(self.runs)

    def __len__(self) -> int:
        return len(self.runs)

    def __getitem__(self, index: int) -> Run:
        return self.runs[index]


class KernelError(Error):
    """A launch did not finish, or had a finding with `check`. `result` is its report."""

    result: Run | Comparison


class SimOptions(TypedDict, total=False):
    """The flags of `ridge sim`. `timing` and `html` are on by default."""

    check: bool
    sample: int | None
    budget: int | None
    defines: Mapping[str, object]
    include: Sequence[Name]
    fast_math: bool
    threads: int | None
    timing: bool
    html: bool


def sim(
    source: Name,
    *arguments: Any,
    gpu: Name,
    grid: Extent,
    block: Extent,
    kernel: str | None = None,
    shared: int | str | None = None,
    cluster: Extent | None = None,
    registers: int | None = None,
    **options: Unpack[SimOptions],
) -> Run:
    """Launches a kernel on a virtual card. `source` is CUDA C++ or PTX, or a Path to a file of either.

    An argument is a number, an array, a record for a structure, None for a null pointer, or a text such as "f32[1024]"
    for a buffer that is not needed afterwards. What the kernel writes appears in the arrays, unless `sample` is given.
    """
    import numpy as np

    launch = dict(gpu=gpu, grid=grid, block=block, kernel=kernel, shared=shared, cluster=cluster, registers=registers)
    if any(isinstance(value, list) for value in (*launch.values(), *arguments)):
        raise TypeError("sim() takes tuples for sizes and arrays for buffers; compare() takes lists of alternatives")
    arrays = {index: each for index, each in enumerate(arguments) if isinstance(each, np.ndarray)}
    with scratch_folder() as scratch:
        saved = {} if options.get("sample") else {index: scratch / f"saved{index}.npy" for index in arrays}
        saves = flags(save=[f"{index}={path}" for index, path in saved.items()])
        outcome = _simulate(scratch, source, arguments, launch, options, saves)
        if isinstance(outcome.data, list):
            raise UsageError("these arguments ask for several runs, which compare() makes")
        if outcome.data["completed"]:
            _write_back(arrays, {index: np.load(path) for index, path in saved.items()})
    result = _read_run(outcome.data, outcome.notes, outcome.html)
    _tell_findings(outcome, result, [result])
    return result


def compare(
    source: Name,
    *arguments: Any,
    gpu: Name | list[str],
    grid: Extent | list[Any],
    block: Extent | list[Any],
    kernel: str | list[str] | None = None,
    shared: int | str | list[Any] | None = None,
    cluster: Extent | list[Any] | None = None,
    registers: int | list[int] | None = None,
    **options: Unpack[SimOptions],
) -> Comparison:
    """As `sim`, but any setting or argument may be a list of alternatives, and no array is written.

    Each card gets every run. The other lists go in step.
    """
    launch = dict(gpu=gpu, grid=grid, block=block, kernel=kernel, shared=shared, cluster=cluster, registers=registers)
    with scratch_folder() as scratch:
        outcome = _simulate(scratch, source, arguments, launch, options, [])
    listed = outcome.data if isinstance(outcome.data, list) else [outcome.data]
    result = Comparison([_read_run(each, outcome.notes, "") for each in listed], html=outcome.html)
    _tell_findings(outcome, result, result.runs)
    return result


def _simulate(
    scratch: Path, source: Name, arguments: Sequence[Any], launch: dict[str, Any], options: SimOptions, more: list[str]
) -> Outcome:
    """The outcome holds a report, though the launch may have failed."""
    words = ["sim", str(_source_file(source, scratch)), *_option_flags(options), *more]
    words += flags(**{name: [_setting(each) for each in _alternatives(given)] for name, given in launch.items()})
    for index, given in enumerate(arguments):
        spelled = (_argument(each, scratch / f"arg{index}-{n}.npy") for n, each in enumerate(_alternatives(given)))
        words += flags(arg="|".join(spelled))
    outcome = run(words, scratch, html=options.get("html", True) and options.get("timing", True))
    if outcome.data is None and _NO_COMPILER in str(outcome.failure):
        raise Error(f"{outcome.failure}{_GET_COMPILER}")
    return outcome.checked() if outcome.data is None else outcome


def _source_file(source: Name, scratch: Path) -> Path:
    if isinstance(source, os.PathLike):
        return Path(source).absolute()
    if "\n" not in source and source.lower().endswith((".cu", ".ptx")):
        raise UsageError(f"a str is the source itself; name a file as pathlib.Path({source!r})")
    text = source.removeprefix("\ufeff")
    path = scratch / ("kernel.ptx" if _PTX.search(text) else "kernel.cu")
    path.write_text(text, encoding="utf-8")
    return path


def _option_flags(options: SimOptions) -> list[str]:
    for name in options.keys() - SimOptions.__optional_keys__:
        raise TypeError(f"there is no option '{name}'; there are {', '.join(SimOptions.__annotations__)}")
    return flags(
        **{name: options.get(name) for name in ("check", "sample", "budget", "fast_math", "threads")},
        no_timing=not options.get("timing", True),
        define=[f"{name}={_number(value)}" for name, value in options.get("defines", {}).items()],
        include=list(options.get("include", [])),
    )


def _alternatives(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given]


def _setting(value: Any) -> Any:
    return ",".join(map(str, value)) if isinstance(value, tuple) else value


def _number(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _argument(value: Any, file: Path) -> str:
    import numpy as np

    if isinstance(value, np.ndarray | np.void):
        np.save(file, value, allow_pickle=False)
        return str(file)
    if value is None:
        return "null"
    if isinstance(value, int | float | str | np.number | np.bool_):
        return _number(value.item() if isinstance(value, np.generic) else value)
    raise TypeError(f"a kernel's argument is a number or a NumPy array, not a {type(value).__name__}")


def _write_back(arrays: dict[int, Any], results: dict[int, Any]) -> None:
    """Writes all the arrays that the kernel changed, or none."""
    import numpy as np

    results = {index: result.astype(arrays[index].dtype, copy=False) for index, result in results.items()}
    changed = [index for index, result in results.items() if result.tobytes() != arrays[index].tobytes()]
    for index in changed:
        if not arrays[index].flags.writeable:
            raise UsageError(f"the kernel wrote to argument {index}, which is a read-only array")
        for other in arrays.keys() - {index}:
            if np.shares_memory(arrays[index], arrays[other]):
                raise UsageError(
                    f"the kernel wrote to argument {index}, which shares memory with argument {other}; "
                    "each array is a buffer of its own on the virtual card, so pass a copy"
                )
    for index in changed:
        arrays[index][...] = results[index]


def _read_run(data: dict[str, Any], notes: list[str], html: str) -> Run:
    findings = [from_json(Finding, finding) for finding in data["findings"]]
    label = f"[{data['label']}] " if "label" in data else ""
    own = [note.removeprefix(label) for note in notes if note.startswith(label)]
    return from_json(Run, data, findings=findings, notes=own, html=html)


def _tell_findings(outcome: Outcome, result: Run | Comparison, runs: list[Run]) -> None:
    if outcome.failure:
        error = KernelError(str(outcome.failure))
        error.result = result
        raise error
    for each in runs:
        if each.findings:
            warnings.warn(each.findings[0].message, RuntimeWarning, stacklevel=3)
