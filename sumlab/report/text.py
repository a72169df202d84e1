"""Lays out tables as text: a study's results, a comparison and a workdir's status.

All three have a form for the terminal. The results also have one in Markdown.
"""

import collections
import datetime
import itertools
import math
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from rich.cells import cell_len

from sumlab.metrics.comparison import CONFIDENCE
from sumlab.report import tables
from sumlab.report.cells import Row, Table, name_split, printable
from sumlab.report.choice import Choice

_WIDTH = 110
_DEPARTURES_SHOWN = 3

_STATUS_HEADER = ["Folder", "Stage", "For", "State", "Step", "Best loss", "Took", "Left"]


def render_text(results: dict[str, Any], choice: Choice | None = None) -> str:
    """The tables as aligned plain text, with no final newline. No cell is ever shortened."""
    table = tables.build(results, choice)
    parts = [_plain(part) for part in (table, *table.more)]
    if table.departures and any("published" in row for row in results["rows"]):
        parts.append("\n".join([tables.DEPARTURES, "", *_wrapped(table.departures)]))
    elif table.departures:  # With no published figure to explain, they would bury the scores.
        parts.append("\n".join(_wrapped([_some_departures(results["rows"])])))
    return "\n\n".join(parts)


def _some_departures(rows: Sequence[Row]) -> str:
    changes = list(
        dict.fromkeys(
            printable(tables.spell_departure(path, *values))
            for row in rows
            for path, values in row.get("departures", {}).items()
        )
    )
    rest = len(changes) - _DEPARTURES_SHOWN
    ending = f", and {rest} more that table.md lists" if rest > 0 else ""
    return f"{tables.DEPARTURES}: {', '.join(changes[:_DEPARTURES_SHOWN])}{ending}."


def render_comparison(result: Mapping[str, Any]) -> str:
    """The result of `sumlab.metrics.comparison.compare`, for a terminal."""
    lines = []
    for place in dict.fromkeys(map(_place, result["systems"])):
        systems, tests = (
            [row for row in result[part] if _place(row) == place]
            for part in ("systems", "comparisons")
        )
        count = systems[0]["count"]
        signatures = dict.fromkeys(row["signature"] for row in systems)
        added = [signature for signature in signatures if signature.startswith("metric:")]
        heading = [*place, f"{count:,} example{'' if count == 1 else 's'}"]
        heading += (signature for signature in signatures if signature not in added)
        lines += [*map(printable, [", ".join(heading), *added]), ""]
        lines += [*_system_means(systems), "", *_paired_tests(tests), ""]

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


def render_status(stages: Sequence[Row]) -> str:
    """The state of a workdir's stages, in a table for each study."""
    studies: dict[str | None, list[Row]] = {}
    for stage in stages:
        studies.setdefault(stage["study"], []).append(stage)
    return "\n\n".join(_plain(_status_table(study, found)) for study, found in studies.items())


def markdown(table: Table) -> str:
    sections = [f"# {escape(table.title)}", markdown_body(table)]
    for part in table.more:
        sections += [f"## {escape(part.title)}", markdown_body(part)]
    if table.departures:
        sections += [f"## {tables.DEPARTURES}", bullets(table.departures)]
    return "\n\n".join(sections) + "\n"


def markdown_body(table: Table) -> str:
    """One table with its remarks, and no heading."""
    blocks = [[list(map(escape, cells)) for cells in block] for block in table.blocks]
    header, *lines = _aligned(table, blocks)
    dashes = ["-" * max(1, cell_len(cell) - 1) for cell in header]
    rule = [f":{run}" if index < table.names else f"{run}:" for index, run in enumerate(dashes)]
    sections = [
        *(f"> {escape(note)}" for note in table.notes),
        "\n".join(f"| {' | '.join(cells)} |" for cells in [header, rule, *lines]),
        bullets(table.details),
    ]
    return "\n\n".join(filter(None, sections))


def bullets(lines: Iterable[str]) -> str:
    # A line that starts with a name could otherwise open a list of its own.
    escaped = (re.sub(r"^(\d+(?=[.)])|(?=[-+]))", r"\1\\", escape(line)) for line in lines)
    return "\n".join(f"- {line}" for line in escaped)


def escape(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", text)


def _plain(table: Table) -> str:
    """One table, without those that follow it."""
    header, *lines = _in_columns(table)
    rule = "-" * max(map(cell_len, [header, *lines]))
    output = [table.title, "", header]
    remaining = iter(lines)
    for block in table.blocks:
        output += [rule, *itertools.islice(remaining, len(block))]
    return "\n".join([*output, rule, *_wrapped(table.details + table.notes)])


def _wrapped(remarks: Iterable[str]) -> Iterator[str]:
    for remark in remarks:
        yield from textwrap.wrap(
            remark, _WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
        )


def _aligned(table: Table, blocks: list[list[list[str]]]) -> list[list[str]]:
    """The header and all the lines, padded to equal widths with the decimal points in line."""
    columns: list[list[str]] = []
    for heading, *cells in zip(table.header, *itertools.chain(*blocks), strict=True):
        left = len(columns) < table.names
        if not left:
            first = [re.split(r"(?=±| \()", cell)[0] for cell in cells]
            rest = [cell[len(start) :] for cell, start in zip(cells, first, strict=True)]
            width = max(map(len, rest), default=0)
            cells = [start + end.ljust(width) for start, end in zip(first, rest, strict=True)]
        column = [heading, *cells]
        width = max(map(cell_len, column))
        gaps = [(" " * (width - cell_len(cell)), cell) for cell in column]
        columns.append([cell + gap if left else gap + cell for gap, cell in gaps])
    return [list(line) for line in zip(*columns, strict=True)]


def _place(row: Row) -> tuple[str, ...]:
    return (row["dataset"], name_split(row["split"])) if "dataset" in row else ()


def _system_means(rows: Sequence[Row]) -> list[str]:
    seeded = any("seeds" in row for row in rows)
    lines = []
    for row in rows:
        name = row["system"]
        if row.get("oracle") and "(oracle)" not in name:
            name += " (oracle)"
        line = [name, row["metric"], f"{row['mean']:.2f}", f"[{row['low']:.2f}, {row['high']:.2f}]"]
        seeds = [str(row["seeds"]), f"{row['seed_deviation']:.2f}"] if "seeds" in row else ["", ""]
        lines.append(line + seeds * seeded)
    header = ["System", "Metric", "Mean", "95% interval", *["Seeds", "Deviation"] * seeded]
    return _in_columns(Table(title="", header=header, blocks=[lines]))


def _paired_tests(rows: Sequence[Row]) -> list[str]:
    header = ["System", "Minus", "Metric", "Difference", "95% interval", "p", "Holm p", ""]
    lines = []
    for row in rows:
        interval = f"[{row['low']:+.2f}, {row['high']:+.2f}]"
        names = [row["system"], row["baseline"], row["metric"]]
        mark = "*" if row["p_holm"] < round(1 - CONFIDENCE, 9) else ""
        lines.append(
            [*names, f"{row['difference']:+.2f}", interval, _p(row["p"]), _p(row["p_holm"]), mark]
        )
    return _in_columns(Table(title="", header=header, blocks=[lines], names=3))


def _p(value: float) -> str:
    """Four decimals, or as many as it takes not to look like 0."""
    return f"{value:.{max(4, -round(math.log10(value)))}f}"


def _in_columns(table: Table) -> list[str]:
    return ["  ".join(cells).rstrip() for cells in _aligned(table, table.blocks)]


def _status_table(study: str | None, stages: Sequence[Row]) -> Table:
    cells = [cell for stage in stages for cell in stage["cells"]]
    varied = [field for field in ("dataset", "seed") if len({cell[field] for cell in cells}) > 1]
    counts = collections.Counter(stage["state"] for stage in stages)
    states = ", ".join(f"{count} {state}" for state, count in counts.items())
    return Table(
        title=f"{study or 'Stages of no study'}: {states}",
        header=_STATUS_HEADER,
        names=4,
        blocks=[[_status_line(stage, varied) for stage in stages]],
        notes=[
            f"{stage['folder']} failed: " + stage["cause"].partition("\n")[0]
            for stage in stages
            if stage["cause"]
        ],
    )


def _status_line(stage: Row, varied: Sequence[str]) -> list[str]:
    step = "" if stage["steps"] is None else f"{stage['step'] or 0:,}/{stage['steps']:,}"
    loss = stage["best_validation_loss"]
    return [
        *(stage["folder"], stage["name"], _purpose(stage["cells"], varied), stage["state"], step),
        "" if loss is None else f"{loss:.3f} at {stage['best_step']:,}",
        *(_duration(stage[field]) for field in ("seconds", "seconds_left")),
    ]


def _purpose(cells: Sequence[dict[str, Any]], varied: Sequence[str]) -> str:
    """What the cells that need a stage have in common, or else their number."""
    shared = [field for field in ("system", *varied) if len({cell[field] for cell in cells}) == 1]
    words = [f"seed {cells[0][field]}" if field == "seed" else cells[0][field] for field in shared]
    return ", ".join(words if "system" in shared or not cells else [f"{len(cells)} cells", *words])


def _duration(seconds: float | None) -> str:
    return "" if seconds is None else str(datetime.timedelta(seconds=round(seconds)))
