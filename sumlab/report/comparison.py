"""The result of `compare` as text for a terminal."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.cells import cell_len

from sumlab.metrics.significance import CONFIDENCE
from sumlab.report.cells import name_split, printable

Row = Mapping[str, Any]


def render_comparison(result: Mapping[str, Any]) -> str:
    lines = []
    for place in dict.fromkeys(map(_place, result["systems"])):
        systems, tests = (
            [row for row in result[part] if _place(row) == place]
            for part in ("systems", "comparisons")
        )
        count = systems[0]["count"]
        signatures = dict.fromkeys(row["signature"] for row in systems)
        heading = [*place, f"{count:,} example{'' if count == 1 else 's'}", *signatures]
        lines += [printable(", ".join(heading)), ""]
        lines += [*_systems(systems), "", *_tests(tests), ""]

    count = len(result["comparisons"])
    lines += [
        f"* Below 0.05 after Holm's correction for {count} test{'' if count == 1 else 's'}. "
        "The intervals are not corrected.",
        f"Tests: {result['test_signature']}",
    ]
    if any("seeds" in row for row in result["systems"]):
        lines.append(
            "Each example's score is the mean over seeds. Intervals and tests cover the choice of "
            "examples only: read them beside the deviation among seeds."
        )
    return "\n".join(lines + [printable(f"Note: {note}") for note in result["notes"]])


def _place(row: Row) -> tuple[str, ...]:
    return (row["dataset"], name_split(row["split"])) if "dataset" in row else ()


def _systems(rows: Sequence[Row]) -> Iterator[str]:
    seeded = any("seeds" in row for row in rows)
    table = [["System", "Metric", "Mean", "95% interval", *(["Seeds", "Deviation"] * seeded)]]
    for row in rows:
        name = row["system"]
        if row.get("oracle") and "(oracle)" not in name:
            name += " (oracle)"
        cells = [
            name,
            row["metric"],
            f"{row['mean']:.2f}",
            f"[{row['low']:.2f}, {row['high']:.2f}]",
        ]
        if "seeds" in row:
            cells += [str(row["seeds"]), f"{row['seed_deviation']:.2f}"]
        table.append(cells)
    return _align(table, names=2)


def _tests(rows: Sequence[Row]) -> Iterator[str]:
    table = [["System", "Minus", "Metric", "Difference", "95% interval", "p", "Holm p"]]
    for row in rows:
        interval = f"[{row['low']:+.2f}, {row['high']:+.2f}]"
        names = [row["system"], row["baseline"], row["metric"]]
        mark = "*" if row["p_holm"] < round(1 - CONFIDENCE, 9) else ""
        table.append(
            [*names, f"{row['difference']:+.2f}", interval, _p(row["p"]), _p(row["p_holm"]), mark]
        )
    return _align(table, names=3)


def _p(value: float) -> str:
    """Four decimals, or as many as it takes not to look like 0."""
    return f"{value:.{max(4, -round(math.log10(value)))}f}"


def _align(table: Sequence[Sequence[str]], names: int) -> Iterator[str]:
    """The first `names` columns go to the left, and the numbers to the right."""
    lines = [[printable(cell) for cell in line] for line in table]
    widths: dict[int, int] = {}
    for line in lines:
        for index, cell in enumerate(line):
            widths[index] = max(widths.get(index, 0), cell_len(cell))
    for line in lines:
        cells = []
        for index, cell in enumerate(line):
            space = " " * (widths[index] - cell_len(cell))
            cells.append(cell + space if index < names else space + cell)
        yield "  ".join(cells).rstrip()
