"""Compares `ridge predict` with stored runs of `ridge bench`. It needs no card, and no weights."""

import dataclasses
import statistics
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from prediction_cases import ROOT
from prediction_measure import Json
from programs import parse_json, run
from tables import table

sys.path.append(str(ROOT / "tools"))
import synthetic_gguf  # noqa: E402

BOUNDS = {"decode": 0.07, "prefill": 0.12}  # on the mean
MEMORY_BOUND = 0.03  # on every load


@dataclasses.dataclass(frozen=True)
class Predictor:
    executable: Path
    card: str
    folder: Path  # for files that have a model's header and no weights

    def model(self, case: Json) -> Path:
        path = self.folder / f"{case['shape']}-{case['mix']}-{case['layers']}-hollow.gguf"
        if not path.exists():
            real = synthetic_gguf.SHAPES[case["shape"]]
            shape = real.with_layers(case["layers"] or real.layers)
            keys = synthetic_gguf.model_keys(case["shape"], shape, case["mix"])
            synthetic_gguf.write(str(path), keys, list(synthetic_gguf.tensors(shape, case["mix"])), hollow=True)
        return path

    def ask(self, case: Json, *flags: object) -> Json:
        command = ["env", f"RIDGE_CUDA_TUNING={case['tuning']}", self.executable, "predict", self.model(case)]
        answer: Json = parse_json(run([*command, "--gpu", self.card, *flags, "--json"], 60).stdout)
        return answer


@dataclasses.dataclass(frozen=True)
class Comparison:
    kind: str  # decode, prefill or memory
    name: str
    measured: float
    predicted: float

    @property
    def error(self) -> float:
        return self.predicted / self.measured - 1


def compare_speed(predictor: Predictor, case: Json) -> Comparison:
    kind, tokens = "prefill" if case["test"].startswith("pp") else "decode", int(case["test"][2:])
    test = ["-p", tokens, "-n", 0] if kind == "prefill" else ["-p", 0, "-n", tokens]
    answer = predictor.ask(case, *test, "-d", case["depth"], "--parallel", case["parallel"])
    name = f"{case['shape']} {case['mix']}, {case['test']} × {case['parallel']} at depth {case['depth']:,}"
    return Comparison(kind, name, case["tokens_per_s"], answer[f"{kind}_tokens_per_s"])


def compare_memory(predictor: Predictor, case: Json) -> Comparison:
    load = case["load"]
    answer = predictor.ask(case, "-c", load["context"], "--parallel", load["parallel"], "-p", 0, "-n", 0)
    name = f"{case['shape']} {case['mix']}, {load['parallel']} × {load['context']:,} tokens, in MB"
    return Comparison("memory", name, load["memory_bytes"] / 1e6, answer["memory_bytes"] / 1e6)


def compare(predictor: Predictor, cases: Sequence[Json]) -> list[Comparison]:
    loads = {str((case["shape"], case["mix"], case["load"])): case for case in cases if "load" in case}
    return [*(compare_speed(predictor, c) for c in cases), *(compare_memory(predictor, c) for c in loads.values())]


def of_kind(comparisons: Iterable[Comparison], kind: str) -> list[Comparison]:
    """The worst first."""
    return sorted((each for each in comparisons if each.kind == kind), key=lambda each: -abs(each.error))


def mean_error(comparisons: Iterable[Comparison]) -> float:
    return statistics.fmean(abs(each.error) for each in comparisons)


def misses(comparisons: Sequence[Comparison]) -> list[str]:
    means = {kind: mean_error(of_kind(comparisons, kind)) for kind in BOUNDS}
    found = [f"the mean error of {kind} is {mean:.1%}" for kind, mean in means.items() if mean > BOUNDS[kind]]
    memory = of_kind(comparisons, "memory")
    return found + [f"the memory of {c.name} is off by {c.error:.1%}" for c in memory if abs(c.error) > MEMORY_BOUND]


def error_tables(comparisons: Sequence[Comparison]) -> str:
    kinds = {kind: found for kind in (*BOUNDS, "memory") if (found := of_kind(comparisons, kind))}
    summary = [
        [kind.capitalize(), str(len(found)), f"{mean_error(found):.1%}"]
        + [f"{statistics.fmean(c.error for c in found):+.1%}", f"{found[0].error:+.1%}"]
        for kind, found in kinds.items()
    ]
    worst = [
        [c.name, f"{c.measured:,.0f}", f"{c.predicted:,.0f}", f"{c.error:+.1%}"]
        for kind, found in kinds.items()
        for c in found[: 1 if kind == "memory" else 3]
    ]
    tables = [
        table(["", "Cases", "Mean error", "Bias", "Worst"], summary, 1),
        table(["The worst cases", "Measured", "Predicted", "Error"], worst, 1),
    ]
    return "\n\n".join(tables)
