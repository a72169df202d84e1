"""Writes a study's report files, and renders the two that are not plain text: LaTeX and CSV."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sumlab.base import files
from sumlab.metrics.outputs import NGRAM_NAMES
from sumlab.metrics.predictions import system_figures
from sumlab.report import cells, tables
from sumlab.report.cells import FURTHER_HEADERS, ROUGE_HEADERS, Row, Table
from sumlab.report.text import markdown

_LATEX_ESCAPES = str.maketrans(
    {
        **{character: "\\" + character for character in "#$%&_{}"},
        # Braces stop a preceding \\ or rule from taking these as its own argument.
        **{character: "{" + character + "}" for character in "[]*`"},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}\allowbreak{}",  # A signature has no space at which to break.
        '"': r"\texttt{\char34}",  # Roman type may have a curly one, and babel makes it active.
        "±": r"$\pm$",
        "×": r"$\times$",
        "λ": r"$\lambda$",
        "–": r"\textendash{}",
    }
)
# What pdfLaTeX sets with no package, in any font encoding.
_SAFE = "ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõöøùúûüýÿĆćČčŁłŃńŒœŘřŚśŠšŽž‘’“”—"
_FOREIGN = re.compile(f"[^ -~{_SAFE}]")
_CHARACTER = r"""% A character that the engine or its font lacks is shown as its code point.
\providecommand{\sumlabchar}[2]{%
  \ifdefined\Umathchar\iffontchar\font"#2 #1\else[U+#2]\fi\else[U+#2]\fi}"""
_FIT = r"""% With \usepackage{graphicx}, a table that is too wide is scaled down.
\providecommand{\sumlabfit}[1]{\ifdefined\resizebox
  \resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{#1}\else#1\fi}"""
_LINES_IN_A_FLOAT = 44  # Remarks included. A float cannot break, and would run off the page.
_FEWEST_ROWS = 10
_CHARACTERS_IN_A_LINE = 85

_FIELDS = (
    *("system", "dataset", "split", "seed", "count"),
    *ROUGE_HEADERS,
    *tables.PERCENTAGES,
    *("signature", tables.BITS),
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
    results: dict[str, Any], folder: Path, workdir: Path | None = None, *, plots: bool = True
) -> None:
    """Writes table.md, table.tex, table.csv, the plots and report.html for a results.json.

    With the study's `workdir`, the page shows examples too.
    """
    # Imported here, since other commands need only this package's text.
    from sumlab.report.page import write_page
    from sumlab.report.plots import write_plots

    table = tables.build(results)
    contents = {
        "table.md": markdown(table),
        "table.tex": latex(table),
        "table.csv": spreadsheet(results),
    }
    for name, text in contents.items():
        with files.atomic_write(folder / name) as temporary:
            temporary.write_bytes(text.encode("utf-8", errors="backslashreplace"))
    write_plots(results, folder, draw=plots)
    write_page(results, folder, workdir)


def latex(table: Table) -> str:
    """The tables with booktabs. They compile with pdfLaTeX, XeLaTeX and LuaLaTeX alike."""
    output = [line for part in (table, *table.more) for line in _floats(part)]
    if table.departures:
        output += [r"{\footnotesize\raggedright", rf"\textbf{{{_escape(tables.DEPARTURES)}}}\par"]
        output += [*(_escape(line) + r"\par" for line in table.departures), "}"]
    text = "\n".join(output)
    preamble = [r"% Needs \usepackage{booktabs}.", _FIT, *[_CHARACTER] * (r"\sumlabchar" in text)]
    return "\n".join([*preamble, text, ""])


def _floats(table: Table) -> Iterator[str]:
    lines = [(index == 0, row) for block in table.blocks for index, row in enumerate(block)]
    alignment = "l" * table.names + "r" * (len(table.header) - table.names)
    below = sum(1 + len(text) // _CHARACTERS_IN_A_LINE for text in table.notes + table.details)
    rows = max(_FEWEST_ROWS, _LINES_IN_A_FLOAT - below)
    for start in range(0, max(1, len(lines)), rows):
        stop = start + rows
        yield from (r"\begin{table*}", r"\centering\footnotesize\setlength{\tabcolsep}{4pt}")
        yield rf"\caption{{{_escape(table.title)}{' (continued)' * bool(start)}}}"
        yield r"\sumlabfit{%"
        yield from (rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", _latex_line(table.header))
        for index, (opens_block, row) in enumerate(lines[start:stop]):
            yield from [r"\midrule"] * (opens_block or index == 0)
            yield _latex_line(row)
        yield from (r"\bottomrule", r"\end{tabular}}", r"\par\smallskip\raggedright")
        remarks = table.notes + (table.details if stop >= len(lines) else [])
        yield from (_escape(remark) + r"\par" for remark in remarks)
        yield r"\end{table*}"


def _latex_line(cells: list[str]) -> str:
    return " & ".join(map(_escape, cells)) + r" \\"


def _escape(text: str) -> str:
    text = unicodedata.normalize("NFC", text).translate(_LATEX_ESCAPES)
    text = _FOREIGN.sub(lambda found: rf"\sumlabchar{{{found[0]}}}{{{ord(found[0]):04X}}}", text)
    return re.sub(r"([-',])(?=\1)", r"\1{}", text)  # TeX joins these, as -- into a dash.


def spreadsheet(results: dict[str, Any]) -> str:
    """Every cell unrounded. Each row repeats the study's context, so that it survives a filter."""
    context = {field: results[field] for field in _CONTEXT}
    context["notes"] = "; ".join(results.get("notes", ()))
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    figures = (figure.result_field for figure in system_figures().values())
    columns = (*_COLUMNS, *figures, *_LAST_COLUMNS)
    writer.writerow(columns)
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
