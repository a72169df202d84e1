"""The benchmark's record as Markdown."""

import statistics
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.rows import OURS, ROWS, Row

_HEADER = ("Contestant", "A second (min–max)", "sumlab ÷ peer", "Peak GB", "Compiling, s", "Output")


def rate(result: dict[str, Any]) -> float:
    return result["units"] / statistics.median(result["seconds"])


def render(record: dict[str, Any]) -> str:
    rows = [(row, record["rows"][name]) for name, row in ROWS.items() if name in record["rows"]]
    parts = []
    for row, stored in rows:
        work = f"**{row.title}**, in {row.unit}. {stored['work']['description']}"
        parts += [textwrap.fill(work, 100), _table(_speeds(row, stored["contestants"]))]
    if any("†" in part for part in parts):
        parts.append("† The two sides were timed in different runs.")
    results = [result for _, stored in rows for result in stored["contestants"].values()]
    parts.append(textwrap.fill(_setting(record, results), 100, break_on_hyphens=False))
    return "\n\n".join(parts)


def rewrite(page: Path, label: str, report: str) -> None:
    """Replaces what lies between the label's two marks. A new label gets a section at the end."""
    begin, end = f"<!-- begin {label} -->\n", f"<!-- end {label} -->\n"
    text = page.read_text()
    if begin not in text:
        text += f"\n## Results: {label}\n\n{begin}{end}"
    before, after = text[: text.index(begin)], text[text.index(end) :]
    page.write_text(f"{before}{begin}\n{report}\n\n{after}")


def _speeds(row: Row, results: dict[str, Any]) -> Iterator[tuple[str, ...]]:
    for name in filter(results.__contains__, row.contestants):
        result = results[name]
        units, seconds, first = result["units"], result["seconds"], result["first_call_seconds"]
        spread = f"{_number(units / max(seconds))}–{_number(units / min(seconds))}"
        ours = results[OURS]["outputs"] if name != OURS and OURS in results else {}
        yield (
            name,
            f"{_number(rate(result))} ({spread})",
            "; ".join(_ratios(row, result, results)) if row.contestants[name].environment else "",
            f"{result['peak_bytes'] / 1e9:.2f}",
            f"{max(0, first - statistics.median(seconds)):.1f}" if result["compiles"] else "",
            "; ".join(_outputs(result["outputs"], ours)),
        )


def _ratios(row: Row, peer: dict[str, Any], results: dict[str, Any]) -> Iterator[str]:
    for name in (OURS, row.variant):
        if name in results:
            ratio = f"{_number(rate(results[name]) / rate(peer))}×"
            mark = "" if results[name]["run"] == peer["run"] else " †"
            yield (ratio if name == OURS else f"{name} {ratio}") + mark


def _outputs(own: dict[str, Any], ours: dict[str, Any]) -> Iterator[str]:
    if "losses" in own:
        yield "loss " + ", ".join(f"{loss:.5f}" for loss in own["losses"])
        if "losses" in ours:
            pairs = zip(own["losses"], ours["losses"], strict=True)
            yield f"within {max(abs(a - b) for a, b in pairs):.0e} of ours"
    if "digests" in own and "digests" in ours:
        pairs = zip(own["digests"].split(), ours["digests"].split(), strict=True)
        same = [a == b for a, b in pairs]
        yield f"{sum(same)} of {len(same)} equal ours"
    if "tokens" in own:
        yield f"{own['tokens']:,} tokens"


def _setting(record: dict[str, Any], results: list[dict[str, Any]]) -> str:
    machine = record["machine"]
    versions = sorted({f"{a} {b}" for result in results for a, b in result["versions"].items()})
    code = sorted({f"`{result['code']}`" for result in results})
    gpu = f"{machine['gpu']}, " if "gpu" in machine else ""
    return (
        f"{gpu}{machine['processor']}, {machine['cores']} cores, {machine['memory_gb']} GB, "
        f"{machine['system']}; computing in {record['precision']}. "
        f"Code {', '.join(code)}; {', '.join(versions)}."
    )


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def _table(lines: Iterator[tuple[str, ...]]) -> str:
    header, *body = (f"| {' | '.join(cells)} |" for cells in (_HEADER, *lines))
    return "\n".join([header, "|" + "---|" * len(_HEADER), *body])
