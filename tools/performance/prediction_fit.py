"""Fits the cost model's constants to measured kernels.

`ridge predict --kernels` gives each kernel's time as a formula of the constants, so the model itself is written once.
"""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from prediction_errors import Predictor
from prediction_measure import Json, kernel_key
from programs import Failure

Array = NDArray[np.float64]
CONSTANT = re.compile(r"RIDGE_CONSTANT\((\w+), ([^)]+)\)")
FIXED = "kOne"
SHORTEST_US = 4.0  # below this, a kernel's measured time is mostly noise
STEP_WEIGHT = 2.0  # of a step's total, beside its kernels together
ROUNDS = 60


def read_constants(path: Path) -> dict[str, float]:
    return {name: float(value) for name, value in CONSTANT.findall(path.read_text())}


def write_constants(path: Path, values: dict[str, float]) -> None:
    rounded = {name: float(f"{value:.3g}") for name, value in values.items()}
    path.write_text(CONSTANT.sub(lambda found: f"RIDGE_CONSTANT({found[1]}, {rounded[found[1]]:g})", path.read_text()))


@dataclasses.dataclass(frozen=True)
class Problem:
    terms: Array  # [the serial part, then each resource][kernel][constant]
    measured: Array  # [kernel]
    weights: Array  # [kernel]: an error counts by the kernel's share of its step
    shares: Array  # [step][kernel]: its launches, over the step's measured time

    def times(self, values: Array) -> tuple[Array, Array]:
        """Each kernel's time, and how it changes with the logarithm of each constant."""
        resources = np.maximum(self.terms[1:] @ values, 0)
        together = np.cbrt((resources**3).sum(axis=0))
        pull = (resources / np.maximum(together, 1e-12)) ** 2
        slopes = self.terms[0] + np.einsum("rk,rkc->kc", pull, self.terms[1:])
        return self.terms[0] @ values + together, slopes * values

    def residuals(self, values: Array) -> tuple[Array, Array]:
        times, slopes = self.times(values)
        errors = np.concatenate([self.weights * (times - self.measured), STEP_WEIGHT * (self.shares @ times - 1)])
        return errors, np.vstack([self.weights[:, None] * slopes, STEP_WEIGHT * self.shares @ slopes])


def predicted_kernels(predictor: Predictor, case: Json) -> list[Json]:
    rows = case["rows"]
    test = ["-p", rows, "-n", 0, "-b", rows] if case["phase"] == "prefill" else ["-p", 0, "-n", 1, "--parallel", rows]
    kernels: list[Json] = predictor.ask(case, "-d", case["position"], *test, "--kernels")["kernels"]
    if any(kernel_key(kernel) not in case["kernels_us"] for kernel in kernels):
        raise Failure(f"{case['shape']} no longer runs the kernels that were measured: measure again")
    return kernels


def build_problem(predictor: Predictor, cases: Sequence[Json], names: Sequence[str]) -> Problem:
    rows = [(step, kernel) for step, case in enumerate(cases) for kernel in predicted_kernels(predictor, case)]
    terms = np.zeros((1 + max(len(kernel["resources"]) for _, kernel in rows), len(rows), len(names)))
    measured, shares = np.zeros(len(rows)), np.zeros((len(cases), len(rows)))
    for row, (step, kernel) in enumerate(rows):
        case = cases[step]
        for part, amounts in enumerate([kernel["serial"], *kernel["resources"]]):
            for name, amount in amounts.items():
                terms[part, row, names.index(name)] = amount
        # What is to be predicted is the unprofiled step.
        measured[row] = case["kernels_us"][kernel_key(kernel)] * case["unprofiled_us"] / case["timeline_us"]
        shares[step, row] = kernel["count"] / case["unprofiled_us"]
    return Problem(terms, measured, np.sqrt(shares.sum(axis=0) / np.maximum(measured, SHORTEST_US)), shares)


def solve(problem: Problem, start: Array, free: NDArray[np.bool_]) -> Array:
    """Levenberg-Marquardt on the logarithms, which keeps every constant positive."""
    values, damping = start, 1e-2
    for _ in range(ROUNDS):
        errors, slopes = problem.residuals(values)
        slopes = slopes * free
        curvature, gradient = slopes.T @ slopes, slopes.T @ errors
        for _ in range(12):
            change = np.linalg.solve(curvature + damping * np.eye(len(values)), -gradient)
            trial = values * np.exp(np.clip(change, -1, 1))
            gain = 1 - np.sum(problem.residuals(trial)[0] ** 2) / np.sum(errors**2)
            if gain > 0:
                values, damping = trial, damping / 3
                break
            damping *= 4
        if gain < 1e-4:
            break
    return values


def fit(
    predictor: Predictor, cases: Sequence[Json], start: dict[str, float], prefixes: tuple[str, ...] = ("k",)
) -> tuple[dict[str, float], Array]:
    """The constants, and the error of each step with them. Only those with a prefix, and that a case uses, change."""
    names = [FIXED, *start]
    problem = build_problem(predictor, cases, names)
    free = np.array([name != FIXED and name.startswith(prefixes) for name in names])
    values = solve(problem, np.array([1.0, *start.values()]), free)
    return dict(zip(start, values[1:].tolist(), strict=True)), problem.shares @ problem.times(values)[0] - 1
