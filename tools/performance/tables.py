"""Saved results as Markdown."""

from collections.abc import Iterable, Sequence
from typing import Any

Result = dict[str, Any]

TARGET_OF_LEVER = {"sm90": "sm_80", "sm80": "sm_75"}
NOISE = 0.02  # a smaller fall is within the spread between runs


def table(columns: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int) -> str:
    rule = ["---" if index < text_columns else "---:" for index in range(len(columns))]
    lines = ["| " + " | ".join(cells) + " |" for cells in (columns, *rows)]
    return "\n".join([lines[0], "|" + "|".join(rule) + "|", *lines[1:]])


def number(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def median(row: Result, engine: str = "ridge") -> float | None:
    value: float | None = row.get(engine, {}).get("median")
    return value


def speed(row: Result, engine: str = "ridge") -> str:
    value = median(row, engine)
    if value is None:
        return "failed" if "error" in row.get(engine, {}) else "–"
    samples = row[engine]["samples"]
    spread = (max(samples) - min(samples)) / 2 / value
    return number(value) + (f" ± {spread:.0%}" if spread >= NOISE else "")


def ratio(row: Result) -> str:
    ours, theirs = median(row), median(row, "llama.cpp")
    return f"{ours / theirs:.2f}×" if ours and theirs else "–"


def test_name(row: Result) -> str:
    sequences = f" × {row['parallel']}" if row["parallel"] > 1 else ""
    return f"{row['test']}{sequences}" + (f" at depth {row['depth']:,}" if row["depth"] else "")


def limit_cells(row: Result) -> list[str]:
    value = median(row)
    return [number(row["limit"]), f"{value / row['limit']:.0%}" if value and row["limit"] else "–"]


def target_cell(row: Result) -> str:
    value, target = median(row), row["target"]
    text = number(target)
    if times := row.get("target_ratio"):
        target, text = times * (median(row, "llama.cpp") or 0), f"{times:g}×"
    if share := row.get("target_share"):
        target, text = share * (row["limit"] or 0), f"{share:.0%}"
    if not value or not target:
        return text
    return f"{text}, " + ("met" if value >= target else f"**{1 - value / target:.1%} short**")


def rows_of(results: Result, name: str) -> list[Result]:
    return [row for row in results["rows"] if row["table"] == name]


def machine_line(results: Result) -> str:
    machine = results["machine"]
    return f"Measured on {machine['date']}: {'; '.join(machine[part] for part in ('gpu', 'cpu') if part in machine)}."


def device_name(results: Result) -> str:
    machine: dict[str, str] = results["machine"]
    return machine.get("gpu", machine["cpu"]).split(", driver")[0]


def comparison(results: Result) -> str:
    rows = rows_of(results, "main")
    targets = any(row["target"] for row in rows)
    columns = ["File", "Test", "llama.cpp", "Ridge", "Ratio", "Limit", "Of limit", *["Target"] * targets]
    cells = (
        [row["model"], test_name(row), speed(row, "llama.cpp"), speed(row), ratio(row), *limit_cells(row)]
        + [target_cell(row)] * targets
        for row in rows
    )
    return f"{machine_line(results)}\n\n{table(columns, cells, 2)}"


def models(results: Result) -> str:
    columns = ["File", "Test", "llama.cpp", "Ridge", "Ratio", "Of limit", "Target", "llama.cpp, `-ub 2048`"]
    cells = (
        [row["model"], row["test"], speed(row, "llama.cpp"), speed(row), ratio(row), limit_cells(row)[1]]
        + [target_cell(row), speed(row, "llama.cpp, larger batch")]
        for row in results["rows"]
    )
    return f"{machine_line(results)}\n\n{table(columns, cells, 2)}"


def models_headline(results: Result) -> str:
    def span(test: str) -> str:
        rows = [row for row in results["rows"] if row["test"] == test]
        ratios = [(median(row) or 0) / peer for row in rows if (peer := median(row, "llama.cpp"))]
        return f"**{min(ratios):.1f}× to {max(ratios):.1f}×** in {test}"

    count = len({row["model"] for row in results["rows"]})
    models = f"{count} Qwen3, Qwen3.5, Gemma 4 and gpt-oss models"
    return f"- {device_name(results)}, {models}, beside llama.cpp: {span('tg128')}, and {span('pp4096')}."


def types(results: Result) -> str:
    prefill = {row["model"]: row for row in results["rows"] if row["test"] == "pp512"}
    cells = (
        [
            row["model"].split()[-1],
            speed(row),
            *limit_cells(row),
            target_cell(row),
            speed(prefill.get(row["model"], {})),
        ]
        for row in results["rows"]
        if row["test"] == "tg128"
    )
    return f"{machine_line(results)}\n\n{table(['Type', 'tg128', 'Limit', 'Of limit', 'Target', 'pp512'], cells, 1)}"


def offload(results: Result) -> str:
    cells = (
        [
            row["test"],
            f"`{row['llama.cpp']['flags']}`",
            speed(row, "llama.cpp"),
            speed(row),
            ratio(row),
            target_cell(row),
        ]
        for row in results["rows"]
    )
    columns = ["Test", "llama.cpp's best flags", "llama.cpp", "Ridge", "Ratio", "Target"]
    return f"{machine_line(results)}\nRidge's plan: {results['plan']}.\n\n{table(columns, cells, 2)}"


def older_kernels(results: Result) -> str:
    cells = (
        [TARGET_OF_LEVER[row["disable"]], f"`--disable {row['disable']}`", row["test"], speed(row), target_cell(row)]
        for row in rows_of(results, "older")
    )
    return table(["Kernels", "Flag", "Test", "Ridge", "Target"], cells, 3)


def sweep_cells(rows: Sequence[Result]) -> tuple[list[str], int]:
    """Each speed, marked where a smaller batch was faster, and how many are marked."""
    cells, falls, best = [], 0, 0.0
    for row in rows:
        value = median(row)
        fell = value is not None and value < best * (1 - NOISE)
        cells.append(f"**{number(value)} ({value / best - 1:.0%})**" if value and fell else speed(row))
        falls += fell
        best = max(best, value or 0)
    return cells, falls


def sweep(results: Result) -> str:
    prefill = {int(row["test"][2:]): row for row in rows_of(results, "sweep-prefill")}
    decode = {row["parallel"]: row for row in rows_of(results, "sweep-decode")}
    sizes = sorted(prefill.keys() | decode.keys())
    (first, first_falls), (second, second_falls) = (
        sweep_cells([column.get(size, {}) for size in sizes]) for column in (prefill, decode)
    )
    verdict = (
        f"Of {len(sizes)} sizes, {first_falls} in prefill and {second_falls} in decode are more than {NOISE:.0%} "
        "slower than a smaller batch."
    )
    cells = zip(map(str, sizes), first, second, strict=True)
    return f"{verdict}\n\n{table(['N', 'A prompt of N tokens', 'N sequences decoding'], cells, 0)}"


def figure(value: float | None, unit: str) -> str:
    if value is None:
        return "not measured"
    if unit == "×":
        return f"{value:.2f}×"
    return f"{value:.1e}" if 0 < value < 0.01 and not unit else f"{value:,.4g} {unit}".strip()


def checks(results: Result) -> str:
    cells = (
        [
            row["name"],
            "ok" if row["passed"] else "**miss**",
            " ".join(row["detail"].replace("|", "/").split())[:80],
            figure(row["figure"] and float(f"{row['figure']:.3g}"), row["unit"]),
            figure(float(f"{row['bound']:.3g}"), row["unit"]),
        ]
        for row in results["rows"]
    )
    return f"{machine_line(results)}\n\n{table(['Check', 'Result', 'Detail', 'Figure', 'Bound'], cells, 3)}"


def serving_ratio(row: Result) -> float:
    """How many times as fast as the baseline."""
    times: float = row["measured"]["median"] / row["baseline"]["median"]
    return 1 / times if row["unit"] == "ms" else times


def serving(results: Result) -> str:
    def cells(row: Result) -> list[str]:
        sides = [f"{row[side]['name']}: {speed(row, side)} {row['unit']}" for side in ("baseline", "measured")]
        verdict = "met" if serving_ratio(row) >= row["target"] else "**missed**"
        return [row["name"], *sides, f"{serving_ratio(row):.2f}×", f"{row['target']:g}×, {verdict}"]

    rows = table(["Load", "Baseline", "Measured", "Speed", "Target"], map(cells, results["rows"]), 3)
    return f"{machine_line(results)} The file is {results['model']}.\n\n{rows}"


def serving_headline(results: Result) -> str:
    [row] = [row for row in results["rows"] if row["baseline"]["name"] == "llama-server"]
    figure = f"**{number(median(row, 'measured'))}** tokens/s out ({serving_ratio(row):.2f}× llama-server)"
    return f"- {device_name(results)}, {results['model']}, serving {row['name']}: {figure}."


def headline(results: Result) -> str:
    rows = rows_of(results, "main")
    shown = [row for row in rows if row["model"] == rows[0]["model"] and not row["depth"] and median(row)]
    figures = "; ".join(f"{row['test']} **{number(median(row))}** ({ratio(row)} llama.cpp)" for row in shown)
    aimed = [row for row in results["rows"] if row["target"]]
    met = sum((median(row) or 0) >= row["target"] for row in aimed)
    tally = f"\n  It meets the targets of {met} of the {len(aimed)} rows that have one." if aimed else ""
    return f"- {device_name(results)}, {rows[0]['model']}, in tokens/s: {figures}.{tally}"
