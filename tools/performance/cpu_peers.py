"""ik_llama.cpp as a peer, and the table of the CPU suite, whose targets are set against the fastest peer."""

import collections
import dataclasses
from collections.abc import Sequence
from pathlib import Path

import tables
from engines import Speeds, lengths
from programs import commas, parse_json, run
from suites import Row, Workload
from tables import Result

IK_PEERS = {"ik": False, "ik -rtr": True}  # whether it repacks its weights at load
PEERS = ("llama.cpp", *IK_PEERS)


@dataclasses.dataclass(frozen=True)
class IkBench:
    folder: Path
    repacks: bool
    repeats: int
    threads: int
    timeout: float

    def measure(self, path: Path, rows: Sequence[Row]) -> dict[Workload, Speeds]:
        flags: list[object] = ["-m", path, "-t", self.threads]  # flash attention is its default
        return self.batched(flags, rows) if rows[0].parallel > 1 else self.single(flags, rows)

    def single(self, flags: list[object], rows: Sequence[Row]) -> dict[Workload, Speeds]:
        shallow = [row for row in rows if not row.depth]
        flags += ["-p", lengths(shallow, "pp"), "-n", lengths(shallow, "tg"), "-rtr", int(self.repacks)]
        flags += [flag for row in rows if row.depth for flag in ("-gp", f"{row.depth},{row.test[2:]}")]
        output = run([self.folder / "llama-bench", *flags, "-r", self.repeats, "-o", "json"], self.timeout).stdout
        speeds = {}
        for test in parse_json(output):
            prompt, generated = test["n_prompt"], test["n_gen"]
            speeds[(f"tg{generated}", prompt, 1) if generated else (f"pp{prompt}", 0, 1)] = Speeds(test["samples_ts"])
        return speeds

    def batched(self, flags: list[object], rows: Sequence[Row]) -> dict[Workload, Speeds]:
        sizes = ",".join(str(row.parallel) for row in rows for _ in range(self.repeats))
        context = max(row.parallel for row in rows) * max(row.depth + int(row.test[2:]) for row in rows)
        flags += ["-npp", commas(row.depth for row in rows), "-ntg", lengths(rows, "tg"), "-npl", sizes, "-c", context]
        done = run([self.folder / "llama-batched-bench", *flags, *["-rtr"] * self.repacks], self.timeout)
        speeds: dict[Workload, Speeds] = collections.defaultdict(Speeds)
        for line in (done.stdout + done.stderr).splitlines():
            cells = [cell.strip() for cell in line.split("|")[1:-1]]  # PP, TG, B, and in the eighth the rate of TG
            if len(cells) == 10 and cells[0].isdigit():
                speeds[f"tg{cells[1]}", int(cells[0]), int(cells[2])].samples.append(float(cells[7]))
        return dict(speeds)


def verdict(row: Result) -> list[str]:
    """The ratio to the fastest peer, and whether the row reaches that target or else its share of the limit."""
    ours, best = tables.median(row), max(tables.median(row, peer) or 0 for peer in PEERS)
    times, share = row.get("target_ratio"), row.get("target_share")
    if not ours or not best:
        return ["–", "–"]
    if not times or not all(tables.median(row, peer) for peer in PEERS):
        return [f"{ours / best:.2f}×", "–"]
    needed = min(times * best, share * row["limit"]) if share and row["limit"] else times * best
    outcome = "met" if ours >= needed else f"**{1 - ours / needed:.1%} short**"
    return [f"{ours / best:.2f}×", f"{times:g}×{f' or {share:.0%}' if share else ''}, {outcome}"]


def comparison(results: Result) -> str:
    columns = ["File", "Test", "llama.cpp", "ik", "ik `-rtr`", "Ridge", "Of limit", "To the fastest", "Target"]
    cells = (
        [row["model"], tables.test_name(row), *(tables.speed(row, engine) for engine in (*PEERS, "ridge"))]
        + [tables.limit_cells(row)[1], *verdict(row)]
        for row in tables.rows_of(results, "main")
    )
    return f"{tables.machine_line(results)}\n\n{tables.table(columns, cells, 2)}"
