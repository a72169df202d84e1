"""Reduces a study's results to the cells and remarks that every format shows."""

import dataclasses
import statistics
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from sumlab.report import beside_paper, cells, departures, standings
from sumlab.report.cells import FAILED as FAILED
from sumlab.report.cells import MISSING, NAME_HEADERS, ROUGE_HEADERS, Groups, Row, Table
from sumlab.report.cells import UNFINISHED as UNFINISHED
from sumlab.report.cells import all_cells as all_cells
from sumlab.report.cells import printable as printable
from sumlab.results.stored import warning_notes

DEPARTURES = "Departures from our recipe at paper scale, with its values in parentheses"
_ANSWERS = "Ans, Sup, Joint: exact match and F1 × 100 of the answer, its supporting facts and both"
BITS = "validation_bits_per_byte"
INCONSISTENCY = "inconsistency_rate"
PERCENTAGES = {  # Field: (header, meaning).
    "duplicate_trigrams": ("Dup", "duplicate trigrams"),
    "unknown_rate": ("Unk", "unknown tokens"),
    "cutoff_rate": ("Cut", "outputs cut off"),
    "source_truncated": ("Src", "sources truncated"),
    "target_truncated": ("Tgt", "training targets truncated"),
    "pretrain_target_truncated": ("Pre", "pretraining targets truncated"),
}
_WORDS = "mean_words"


class _Figure(NamedTuple):
    header: str
    meaning: str
    decimals: int


_FIGURES = {
    BITS: _Figure(
        "Bits", "unsmoothed loss per byte, on the validation examples that chose the checkpoint", 3
    ),
    _WORDS: _Figure("Words", "mean length of the outputs", 1),
}


def build(results: dict[str, Any]) -> Table:
    """The table for the contents of a results.json, with the smaller ones that follow it."""
    groups = cells.group(results)
    scored = cells.select(groups, lambda rows: not cells.gap(rows))
    scores = cells.score_headers(results["rows"])
    shown = [
        field for field in PERCENTAGES if any(row.get(field) is not None for row in results["rows"])
    ]
    # Only subword models have it, and a column that is mostly empty would not earn its width.
    subwords = all(any(field.endswith(BITS) for field in row) for row in results["rows"])
    bits = subwords and any(BITS in row for row in results["rows"])
    figures = [BITS] * bits + [_WORDS] * any(_WORDS in row for row in results["rows"])
    more = [
        *beside_paper.scores(groups),
        *_own_tables(scored),
        _inconsistency(scored),
        _intervals(scored, scores),
        *(beside_paper.traits(scored, results["references"]) if results.get("analysis") else ()),
        standings.differences(scored, results.get("pairs", ())),
        standings.costs(scored),
    ]
    return Table(
        title=results["title"],
        header=[
            *NAME_HEADERS,
            *scores.values(),
            *(_FIGURES[f].header for f in figures),
            *(PERCENTAGES[f][0] for f in shown),
        ],
        blocks=cells.lines(groups, lambda rows: _line(rows, scores, figures, shown)),
        notes=[
            *(f"Note: {note}" for note in results.get("notes", ())),
            *_failures(results.get("failed", ())),
        ],
        details=[
            *_legend(scored, scores, shown),
            *(f"{_FIGURES[f].header}: {_FIGURES[f].meaning}" for f in figures),
            f"Study: {results['study']}, at scale {results['scale']}",
            *cells.describe("Data", scored, _data),
            *cells.describe("Seeds", groups, lambda row: row.get("seed")),
            *cells.describe("Signature", scored, lambda row: row.get("signature")),
        ],
        more=[_with_warnings(table, results["rows"]) for table in more if table.blocks],
        departures=departures.describe(scored),
    )


def _with_warnings(table: Table, rows: Iterable[Row]) -> Table:
    """Any one table may be copied alone, so each has the warnings of its own rows."""
    shown = {tuple(line[:2]) for block in table.blocks for line in block}
    own = [row for row in rows if (printable(row["system"]), printable(row["dataset"])) in shown]
    notes = (f"Note: {note}" for note in warning_notes(own))
    return dataclasses.replace(table, notes=[*table.notes, *notes])


def _failures(failed: Iterable[Row]) -> list[str]:
    """A line for each failed stage, with the cells that it took with it."""
    lost: dict[tuple[str, str, str], list[str]] = {}
    for cell in failed:
        name = f"{cell['system']} on {cell['dataset']}, seed {cell['seed']}"
        cause = cell["cause"].partition("\n")[0]  # Its second line is the cure.
        lost.setdefault((cell["folder"], cell["stage"], cause), []).append(name)
    return [
        f"Failed in {stage} ({'; '.join(names)}): {cause}"
        for (_, stage, cause), names in lost.items()
    ]


def _line(
    rows: list[Row], scores: Iterable[str], figures: list[str], percentages: list[str]
) -> Iterator[str]:
    yield from (cells.gap(rows) or _with_spread(rows, field) for field in scores)
    yield from (cells.number(cells.mean(rows, f), _FIGURES[f].decimals) for f in figures)
    yield from (cells.number(cells.mean(rows, field), 1) for field in percentages)


def _with_spread(rows: list[Row], field: str) -> str:
    mean = cells.mean(rows, field)
    if mean is None or len(rows) == 1:
        return cells.number(mean, 2)
    return f"{mean:.2f}±{statistics.stdev(row[field] for row in rows):.2f}"


def _legend(groups: Groups, scores: dict[str, str], percentages: list[str]) -> list[str]:
    kinds = {
        "ROUGE: F1 × 100": ROUGE_HEADERS,
        _ANSWERS: cells.ANSWER_HEADERS,
    }
    lines = ["; ".join(text for text, fields in kinds.items() if scores.keys() & fields)]
    if any(len(rows) > 1 for rows in cells.each_system(groups)):
        lines[0] += ", mean ± sample standard deviation over seeds"
    if percentages:
        lines.append("In %: " + ", ".join(" ".join(PERCENTAGES[field]) for field in percentages))
    return lines


def _data(row: Row) -> str:
    count = row.get("count")
    size = MISSING if count is None else f"{count:,}"
    sample = "a seeded sample of " * ("|sample:" in (row.get("signature") or ""))
    return f"{cells.name_split(row.get('split'))}, {sample}{size} example{'s' * (count != 1)}"


def _intervals(groups: Groups, scores: dict[str, str]) -> Table:
    def of(rows: list[Row]) -> Row | None:
        return rows[0].get("interval" if len(rows) == 1 else "mean_interval")

    def line(rows: list[Row]) -> Iterator[str]:
        bounds = of(rows) or {}
        return ("[{:.2f}, {:.2f}]".format(*bounds[f]) if f in bounds else MISSING for f in scores)

    return Table(
        title="95% intervals over the examples",
        header=[*NAME_HEADERS, *scores.values()],
        blocks=cells.lines(cells.select(groups, of), line),
        details=[
            "A bootstrap of the scored examples, with the trained models held fixed. "
            "It does not include the spread over seeds."
        ],
    )


def _inconsistency(groups: Groups) -> Table:
    def line(rows: list[Row]) -> list[str]:
        return [cells.number(cells.mean(rows, INCONSISTENCY), 1)]

    return Table(
        title="Inconsistency",
        header=[*NAME_HEADERS, "Rate"],
        blocks=cells.lines(cells.select(groups, lambda rows: INCONSISTENCY in rows[0]), line),
        details=["% of steps whose most attended word lies in a sentence of below-average score"],
    )


def _own_tables(groups: Groups) -> Iterator[Table]:
    """A scoring stage may give its row a `table`: a title, a legend, and figures by header."""
    groups = cells.select(groups, lambda rows: "table" in rows[0])
    by_title = {rows[0]["table"]["title"]: rows[0]["table"] for rows in cells.each_system(groups)}
    return (_own_table(table, groups) for table in by_title.values())


def _own_table(table: Row, groups: Groups) -> Table:
    def line(rows: list[Row]) -> Iterator[str]:
        figures = [row["table"]["figures"] for row in rows]
        return (cells.number(cells.mean(figures, header), 2) for header in table["figures"])

    holders = cells.select(groups, lambda rows: rows[0]["table"]["title"] == table["title"])
    return Table(
        title=table["title"],
        header=[*NAME_HEADERS, *table["figures"]],
        blocks=cells.lines(holders, line),
        details=[table["legend"]],
    )
