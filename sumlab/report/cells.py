"""What a table is, and how the rows of a system's seeds become its cells."""

import dataclasses
import math
import statistics
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from sumlab.data.dataset import UNSPLIT
from sumlab.metrics.metric import LOWER_IS_BETTER, added_in

Row = dict[str, Any]
Groups = dict[str, dict[str, list[Row]]]  # By dataset and then by system, a row for each seed.

SPEED = "summaries_per_second"
MISSING = "–"
FAILED = "failed"
UNFINISHED = "missing"
_LONGEST_LIST = 60  # Characters. Beyond them, "the other rows" reads better than their names.
NAME_HEADERS = ("System", "Dataset")
ROUGE_HEADERS = {"rouge1": "R-1", "rouge2": "R-2", "rougeL": "R-L", "rougeLsum": "R-Lsum"}
ANSWER_HEADERS = {
    f"{part}_{kind}": f"{header} {kind.upper()}"
    for part, header in (("answer", "Ans"), ("support", "Sup"), ("joint", "Joint"))
    for kind in ("em", "f1")
}
FURTHER_HEADERS = {"rougeSU4": "R-SU4", **ANSWER_HEADERS}  # Scores that only some rows have.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Table:
    """Every string is one line of printable text, not yet escaped for any format."""

    title: str
    name: str = ""  # For its file and label, if the title does not serve.
    header: list[str]
    blocks: list[list[list[str]]]  # A block for each dataset, a line of cells for each system.
    notes: list[str] = dataclasses.field(default_factory=list)  # To read before the numbers.
    details: list[str] = dataclasses.field(default_factory=list)  # How they were obtained.
    names: int = len(NAME_HEADERS)  # So many first columns hold names, and the rest numbers.
    more: list["Table"] = dataclasses.field(default_factory=list)  # Smaller ones that follow it.
    departures: list[str] = dataclasses.field(default_factory=list)

    def __post_init__(self) -> None:
        blocks = [[list(map(printable, line)) for line in block] for block in self.blocks if block]
        texts = ("header", "notes", "details", "departures")
        clean = {name: list(map(printable, getattr(self, name))) for name in texts}
        for name, value in {**clean, "title": printable(self.title), "blocks": blocks}.items():
            object.__setattr__(self, name, value)


def printable(value: object) -> str:
    """The text on one line, with control characters, which a terminal would obey, spelled out."""
    return "".join(
        ascii(character)[1:-1] if unicodedata.category(character) in ("Cc", "Cs") else character
        for character in " ".join(str(value).split())
    )


def name_split(split: str | None) -> str:
    return "all rows" if split == UNSPLIT else f"{split or 'unnamed'} split"


def score_headers(rows: Sequence[Row]) -> dict[str, str]:
    """The scores to show. ROUGE is left out if every row is scored on its evidence."""
    further = {f: header for f, header in FURTHER_HEADERS.items() if any(f in row for row in rows)}
    if rows and all("support_em" in row for row in rows):
        return {f: h for f, h in further.items() if f in ANSWER_HEADERS} | added_headers(rows)
    return ROUGE_HEADERS | further | added_headers(rows)


def added_headers(rows: Sequence[Row]) -> dict[str, str]:
    """The metrics of --metrics, each under its own name."""
    return {field: field for row in rows for field in added_in(row)}


def better(rows: Sequence[Row], field: str) -> int:
    """1 if a higher score is better, and -1 if a lower one is."""
    return -1 if any(LOWER_IS_BETTER in row.get(f"{field}_signature", "") for row in rows) else 1


def all_cells(results: dict[str, Any]) -> list[Row]:
    """The scored rows, with the failed and missing cells put back at their place in the study."""
    cells = list(results["rows"])
    unscored = [*results.get("failed", ()), *results.get("missing", ())]
    for cell in sorted(unscored, key=lambda cell: cell["position"]):
        cells.insert(cell["position"], cell)
    return cells


def group(results: dict[str, Any]) -> Groups:
    groups: Groups = {}
    for row in all_cells(results):
        groups.setdefault(row["dataset"], {}).setdefault(row["system"], []).append(row)
    return groups


def select(groups: Groups, keep: Callable[[list[Row]], object]) -> Groups:
    chosen = {
        dataset: {name: rows for name, rows in systems.items() if keep(rows)}
        for dataset, systems in groups.items()
    }
    return {dataset: systems for dataset, systems in chosen.items() if systems}


def each_system(groups: Groups) -> list[list[Row]]:
    return [rows for systems in groups.values() for rows in systems.values()]


def lines(groups: Groups, cells: Callable[[list[Row]], Iterable[str]]) -> list[list[list[str]]]:
    """A table's blocks, with each system's names in front of its `cells`."""
    return [
        [[system, dataset, *cells(rows)] for system, rows in systems.items()]
        for dataset, systems in groups.items()
    ]


def gap(rows: Sequence[Row]) -> str | None:
    """The word that stands in place of a system's scores, or None if every seed has them."""
    if any("cause" in row for row in rows):
        return FAILED
    return UNFINISHED if any("position" in row for row in rows) else None


def mean(rows: Sequence[Row], field: str) -> float | None:
    values = [row[field] for row in rows if row.get(field) is not None]
    # A mean over only some of the seeds would pass for a mean over all of them.
    if len(values) < len(rows) or not all(map(math.isfinite, values)):
        return None
    return statistics.fmean(values)


def number(value: float | None, decimals: int, sign: str = "") -> str:
    return MISSING if value is None else f"{value:{sign}z.{decimals}f}"


def describe(label: str, groups: Groups, read: Callable[[Row], Any]) -> list[str]:
    """Remarks on a value: one line if all rows agree, or else one for each value with its rows."""
    holders: dict[str, list[tuple[str, str]]] = {}
    for dataset, systems in groups.items():
        for system, rows in systems.items():
            values = dict.fromkeys(str(value) for value in map(read, rows) if value is not None)
            holders.setdefault(", ".join(values) or MISSING, []).append((dataset, system))
    if len(holders) <= 1:
        return [f"{label}: {value}" for value in holders]
    named = {value: name_rows(held, groups) for value, held in holders.items()}
    if len(named[longest := max(named, key=lambda value: len(named[value]))]) > _LONGEST_LIST:
        del named[longest]  # It has to come last.
        named[longest] = "the other rows"
    return [f"{label} ({rows}): {value}" for value, rows in named.items()]


def name_rows(chosen: Collection[tuple[str, str]], groups: Groups) -> str:
    """Names the chosen (dataset, system) pairs. A dataset alone means all the systems on it."""
    parts: dict[tuple[str, str], list[str]] = {}  # Datasets with the same few systems share one.
    for dataset, systems in groups.items():
        if names := [system for system in systems if (dataset, system) in chosen]:
            whole = len(names) == len(systems)
            if len(names) > 1 and any("," in name for name in names):
                names = [f"“{name}”" for name in names]
            key = ("", dataset) if whole else (f"{', '.join(names)} on ", "")
            parts.setdefault(key, []).append(dataset)
    return "; ".join(systems + " and ".join(datasets) for (systems, _), datasets in parts.items())


def is_ranked(rows: Sequence[Row]) -> bool:
    """Whether a system takes part in the study's ranking."""
    return bool(rows[0].get("ranked") and not rows[0].get("oracle") and not gap(rows))


def interval(rows: Sequence[Row]) -> Row:
    """Each score's interval over the examples. With several seeds, it is that of their mean."""
    return rows[0].get("interval" if len(rows) == 1 else "mean_interval") or {}
