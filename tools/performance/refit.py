#!/usr/bin/env python3
"""Refit the constants of `ridge predict` after kernels change, and try them on models that the fit never saw.

    refit.py build/ridge --scratch models

The stages, all by default:
  kernels  times each kernel of the fitting cases with `ridge explain`
  bench    runs `ridge bench` on the held-out models, and watches the card's memory
  fit      fits the constants to those kernels, rewrites constants.inc, and builds again
  report   compares predictions with the bench runs, and rewrites the tables of docs/predict.md
Only the first two need the card. To try another card with no fitting: --only bench report --gpu PROFILE.
With --mixed, the cases are those of experts, delta nets and low-bit types, and only their constants change.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import prediction_cases as cases
from model_files import Scratch
from prediction_errors import Predictor, compare, error_tables, misses
from prediction_fit import fit, read_constants, write_constants
from prediction_measure import VERSION, Json, measure_all, measure_bench, measure_kernels
from programs import Failure, Ridge, run
from publish import replace_part

STAGES = ("kernels", "bench", "fit", "report")
CONSTANTS = cases.ROOT / "src" / "perf" / "predict" / "constants.inc"
PAGE = cases.ROOT / "docs" / "predict.md"


def load(path: Path) -> Json:
    try:
        results: Json = json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise Failure(f"cannot read {path}: {error}") from error
    if results.get("version") != VERSION:
        raise Failure(f"{path} has version {results.get('version')}, and this script reads {VERSION}")
    return results


def refit(predictor: Predictor, kernels: Path, mixed: bool) -> None:
    prefixes = cases.MIXED_CONSTANTS if mixed else ("k",)
    values, errors = fit(predictor, load(kernels)["cases"], read_constants(CONSTANTS), prefixes)
    write_constants(CONSTANTS, values)
    print(f"{len(errors)} steps fitted: mean error {np.abs(errors).mean():.1%}, worst {np.abs(errors).max():.1%}")


def report(predictor: Predictor, bench: Path, label: str) -> bool:
    results = load(bench)
    comparisons = compare(predictor, results["cases"])
    machine = results["machine"]
    text = f"Measured on {machine['date']}: {machine.get('gpu', machine['cpu'])}.\n\n{error_tables(comparisons)}"
    print(text, *misses(comparisons), sep="\n")
    if f"<!-- begin {label} -->" in PAGE.read_text():
        PAGE.write_text(replace_part(PAGE.read_text(), label, text))
    return not misses(comparisons)


def run_stages(args: argparse.Namespace, hollow: Path) -> bool:
    label = Path(args.gpu).stem + ("-mixed" if args.mixed else "")
    kernels, bench = (args.results / f"predict-{stage}-{label}.json" for stage in STAGES[:2])
    ridge, predictor = Ridge(args.ridge, args.device, args.timeout), Predictor(args.ridge, args.gpu, hollow)
    fitting, held_out = (cases.CPU_FIT, cases.CPU_HELD_OUT) if args.device == "cpu" else (cases.FIT, cases.HELD_OUT)
    if args.mixed:
        fitting, held_out = cases.MIXED_FIT, cases.MIXED_HELD_OUT
    passed = True
    if "kernels" in args.only:
        passed &= measure_all(ridge, Scratch(args.scratch), fitting, measure_kernels, kernels)
    if "bench" in args.only:
        passed &= measure_all(ridge, Scratch(args.scratch), held_out, measure_bench, bench)
    if "fit" in args.only:
        refit(predictor, kernels, args.mixed)
        if "report" in args.only:
            run(["cmake", "--build", args.ridge.parent, "--target", "ridge"], 3600)
    if "report" in args.only:
        passed &= report(predictor, bench, label)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ridge", type=Path, help="the executable, in its build folder")
    parser.add_argument("--scratch", type=Path, default=Path("models"), help="a folder for 120 GB of synthetic models")
    parser.add_argument("--gpu", default="h100-sxm", help="this machine's card, or its profile from `ridge probe`")
    parser.add_argument("--device", default="cuda", choices=("cuda", "cpu"))
    parser.add_argument("--mixed", action="store_true", help="the cases of experts, delta nets and low-bit types")
    parser.add_argument("--only", nargs="+", choices=STAGES, default=STAGES)
    parser.add_argument("--results", type=Path, default=cases.RESULTS, help="where measurements are kept")
    parser.add_argument("--timeout", type=float, default=600, help="seconds for one load of a model")
    args = parser.parse_args()
    args.ridge = args.ridge.resolve()
    try:
        with tempfile.TemporaryDirectory() as hollow:
            return 0 if run_stages(args, Path(hollow)) else 1
    except Failure as failure:
        print(failure, file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
