"""Writes a study's report files, and renders the CSV."""

import csv
import io
from pathlib import Path
from typing import Any

from sumlab.base import files
from sumlab.metrics.outputs import NGRAM_NAMES
from sumlab.metrics.predictions import system_figures
from sumlab.report import cells, latex, paper, tables
from sumlab.report.cells import FURTHER_HEADERS, ROUGE_HEADERS, Row
from sumlab.report.choice import BITS, PERCENTAGES, Choice
from sumlab.report.text import markdown

_FIELDS = (
    *("system", "dataset", "split", "seed", "count"),
    *ROUGE_HEADERS,
    *PERCENTAGES,
    *("signature", BITS),
)
_CONTEXT = ("study", "title", "scale")
_NGRAMS = tuple(NGRAM_NAMES.values())
_TRAITS = (
    *(f"duplicate_{name}" for name in (*_NGRAMS, "sentences")),
    *(f"novel_{name}" for name in _NGRAMS),
    *("copied_sentences", "mean_p_gen"),
)
# The CSV's columns. Other programs may count them, so a new one goes at the end of `_LAST_COLUMNS`.
_COLUMNS = (
    *(*_FIELDS, *_CONTEXT, "notes", "failure", "state"),
    *(f"{field}_{end}" for field in ROUGE_HEADERS for end in ("low", "high")),
    *("paper", "paper_system", "paper_source", "paper_variant", "comparable", "not_comparable"),
    *(f"{kind}_{field}" for field in ROUGE_HEADERS for kind in ("ours", "paper", "difference")),
    *(field for field in _TRAITS if field not in _FIELDS),
    *(f"paper_{field}" for field in _TRAITS),
    *("parameters", "flops", "departures"),
    *FURTHER_HEADERS,
    *(f"{field}_{end}" for field in FURTHER_HEADERS for end in ("low", "high")),
    *(f"{kind}_{field}" for field in FURTHER_HEADERS for kind in ("ours", "paper", "difference")),
)
_LAST_COLUMNS = ("frozen_parameters", cells.SPEED)  # They follow those of the systems' figures.


def write_reports(
    results: dict[str, Any],
    folder: Path,
    workdir: Path | None = None,
    *,
    plots: bool = True,
    choice: Choice | None = None,
) -> None:
    """Writes table.md, table.csv, the LaTeX tables, the plots and report.html for a results.json.

    With the study's `workdir`, the page shows examples too. A `choice` narrows the Markdown and
    the LaTeX, and the other files stay whole.
    """
    # Imported here, since other commands need only this package's text.
    from sumlab.report.page import write_page
    from sumlab.report.plots import write_plots

    latex.write_tables(paper.sheets(results, choice), results.get("name", results["study"]), folder)
    contents = {
        "table.md": markdown(tables.build(results, choice)),
        "table.csv": spreadsheet(results),
    }
    for name, text in contents.items():
        with files.atomic_write(folder / name) as temporary:
            temporary.write_bytes(text.encode("utf-8", errors="backslashreplace"))
    write_plots(results, folder, draw=plots)
    write_page(results, folder, workdir, choice)


def spreadsheet(results: dict[str, Any]) -> str:
    """Every cell unrounded. Each row repeats the study's context, so that it survives a filter."""
    context = {field: results[field] for field in _CONTEXT}
    context["notes"] = "; ".join(results.get("notes", ()))
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    figures = (figure.result_field for figure in system_figures().values())
    added = cells.added_headers(results["rows"])
    own = (field + end for field in added for end in ("", "_low", "_high", "_signature"))
    columns = (*_COLUMNS, *figures, *_LAST_COLUMNS, *own)
    writer.writerow(map(_inert, columns))
    for row in cells.all_cells(results):
        values = row | context | _own_columns(row) | _published_columns(row)
        writer.writerow(_inert(values.get(column)) for column in columns)
    return buffer.getvalue()


def _own_columns(row: Row) -> Row:
    values = {"state": cells.gap([row]) or "done", **row.get("cost", {})}
    if "cause" in row:
        values["failure"] = cells.printable(f"{row['stage']}: {row['cause']}")
    for field, (low, high) in row.get("interval", {}).items():
        values |= {f"{field}_low": low, f"{field}_high": high}
    changes = (tables.spell_departure(k, *both) for k, both in row.get("departures", {}).items())
    return values | {"departures": "; ".join(changes)}


def _published_columns(row: Row) -> Row:
    if not (published := row.get("published")):
        return {}
    values = {"paper": published["paper"]}
    values |= {f"paper_{name}": published[name] for name in ("system", "source", "variant")}
    values |= {f"paper_{field}": value for field, value in published["figures"].items()}
    if "ours" in published:
        values["comparable"] = "no" if published["obstacles"] else "yes"
        values["not_comparable"] = "; ".join(published["obstacles"])
    for field, ours in published.get("ours", {}).items():
        values |= {f"ours_{field}": ours, f"difference_{field}": ours - values[f"paper_{field}"]}
    return values


def _inert(value: object) -> object:
    """Puts an apostrophe before text that a spreadsheet would otherwise run as a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return "'" + value
    return value
