"""Measures, under a 1 GB memory cap, how soon an input past each limit is refused and how costs grow with a job.

Times are the executable's CPU seconds, which a busy machine hardly changes. The status is 1 if a refusal is wrong or
takes over a second, or if ten times the job costs much more than ten times as much.
"""

import argparse
import statistics
import sys
from pathlib import Path

from capped import Outcome
from job import Job
from refusals import REFUSALS, Refusal
from scalings import SCALINGS, Scaling

MOST_SECONDS = 1
# For ten times the job: sorting, and caches that it no longer fits.
MOST_GROWTH = 20
CLOCK_TICK = 0.01


def median_outcome(job: Job, executable: Path, repeats: int) -> Outcome:
    outcomes = [job.run(executable) for _ in range(repeats)]
    median = statistics.median_low(outcome.cpu_seconds for outcome in outcomes)
    return next(outcome for outcome in outcomes if outcome.cpu_seconds == median)


def check_refusal(refusal: Refusal, executable: Path, repeats: int) -> bool:
    outcome = median_outcome(refusal.job, executable, repeats)
    verdict = "" if outcome.cpu_seconds <= MOST_SECONDS else "SLOW"
    if not refusal.is_met_by(outcome):
        verdict = f"WRONG: status {outcome.status}, {outcome.message[-300:].strip()}"
    print(f"{refusal.limit:42} {outcome.cpu_seconds:6.2f} s {outcome.megabytes:5.0f} MB  {verdict}", flush=True)
    return not verdict


def check_scaling(scaling: Scaling, executable: Path, repeats: int) -> bool:
    usual, tenfold = (median_outcome(scaling.job(scaling.usual * times), executable, repeats) for times in (1, 10))
    time, memory = tenfold.cpu_seconds / max(usual.cpu_seconds, CLOCK_TICK), tenfold.megabytes / usual.megabytes
    verdict = "" if max(time, memory) <= MOST_GROWTH else "TOO STEEP"
    for outcome in (usual, tenfold):
        if outcome.status not in (0, 200):
            verdict = f"WRONG: status {outcome.status}, {outcome.message[-300:].strip()}"
    print(
        f"{scaling.subject:42} {scaling.usual:>7} {usual.cpu_seconds:5.2f} s {usual.megabytes:4.0f} MB;",
        f"ten times: {tenfold.cpu_seconds:5.2f} s {tenfold.megabytes:4.0f} MB  x{time:<4.1f} x{memory:<4.1f} {verdict}",
        flush=True,
    )
    return not verdict


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("starts", nargs="*", default=[""], help="only the rows whose names start so")
    parser.add_argument("--executable", type=Path, default=Path(__file__).resolve().parents[2] / "build/ridge")
    parser.add_argument("-r", "--repeats", type=int, default=3)
    options = parser.parse_args()
    starts, rest = tuple(options.starts), (options.executable.resolve(), options.repeats)
    results = [check_refusal(each, *rest) for each in REFUSALS if each.limit.startswith(starts)]
    results += [check_scaling(each, *rest) for each in SCALINGS if each.subject.startswith(starts)]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
