"""Writes report.html, a page that holds everything it shows and may request nothing."""

import base64
import dataclasses
import hashlib
import itertools
import struct
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

from sumlab.base.files import atomic_write
from sumlab.report import cells, findings, latex, paper, tables
from sumlab.report.choice import MEAN, Choice, legend, usual_columns
from sumlab.report.formats import spreadsheet
from sumlab.report.plots import read_plots
from sumlab.report.plots.charts import caveat

_SECTIONS = ("Scores", "Learning curves", "Repetition and novelty")
_TYPES = {".tex": "application/x-tex", ".csv": "text/csv", ".pdf": "application/pdf"}


class _Download(NamedTuple):
    """A file that the page carries, so that it can be saved wherever the page has been sent."""

    name: str
    address: str


def write_page(
    results: dict[str, Any], folder: Path, workdir: Path | None, choice: Choice | None = None
) -> None:
    """Inlines the plots that `write_plots` left in `folder`. The examples need a `workdir`."""
    import jinja2

    datasets: list[dict[str, Any]] = []
    missing = ["Examples were left out. sumlab report adds them, if the workdir has its stages."]
    if workdir is not None:
        from sumlab.report.page.examples import gather

        datasets, missing = gather(results, workdir, choice.examples if choice else ())
    plots = read_plots(results, folder)
    sections: dict[str, list[dict[str, Any]]] = {title: [] for title in _SECTIONS}
    for name, chart, files in plots:
        if files:
            png, pdf = files
            plot = {"chart": chart, "png": _base64(png), "pdf": _download(f"{name}.pdf", pdf)}
            sections[chart.section].append(plot | {"size": struct.unpack(">II", png[16:24])})
    sheets = paper.sheets(results)
    sources = latex.render(sheets, results.get("name", results["study"])).items()
    table, best = _main_table(results)

    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    style = read_asset("marks.css") + read_asset("page.css")
    script = "".join(map(read_asset, ("marking.js", "reading.js", "browser.js")))
    text = environment.from_string(read_asset("page.html.j2")).render(
        study=cells.printable(results["study"]),
        scale=cells.printable(results["scale"]),
        findings=findings.find(results),
        won=findings.WON,
        caveat=caveat(results),
        table=table,
        best=best,
        width=_width,
        latex={s.title: _download(*file) for s, file in zip(sheets, sources, strict=True)},
        csv=_download("table.csv", spreadsheet(results)),
        departures_title=tables.DEPARTURES,
        gaps=(cells.FAILED, cells.UNFINISHED),
        sections={title: found for title, found in sections.items() if found},
        undrawn=not all(files for _, _, files in plots),
        datasets=datasets,
        missing=missing,
        style=style,
        script=script,
        policy=_policy(style, script),
    )
    with atomic_write(folder / "report.html") as temporary:
        temporary.write_bytes(text.encode("utf-8", errors="backslashreplace"))


def read_asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def _main_table(results: dict[str, Any]) -> tuple[cells.Table, set[tuple[str, str, str]]]:
    """The table with the score that decides, and its best cells by system, dataset and header."""
    groups, columns = cells.group(results), usual_columns(results["rows"])
    table, details = tables.build(results), []
    if results["rows"] and findings.deciding_column(results["rows"]) is MEAN:
        columns.insert(sum(column.field in cells.ROUGE_HEADERS for column in columns), MEAN)
        details = list(legend([MEAN], {}))[1:]
    best = {
        (paper.label(name, block.systems[name]), cells.printable(block.dataset), column.header)
        for block in paper.split_blocks(groups)
        for column in columns
        for name in paper.best_rows(block, column)
        if len(paper.best_rows(block, column)) < len(block.rivals())  # Not if all of them tie.
    }
    details += [f"Bold: the best of a column{paper.apart(groups)}"] * bool(best)
    blocks = [
        [
            [paper.label(name, rows), dataset]
            + [cells.MISSING if c is MEAN and cells.gap(rows) else c.text(rows) for c in columns]
            for name, rows in systems.items()
        ]
        for dataset, systems in groups.items()
    ]
    header = [*cells.NAME_HEADERS, *(column.header for column in columns)]
    details = [*table.details[:1], *details, *table.details[1:]]
    return dataclasses.replace(table, header=header, blocks=blocks, details=details), best


def _width(table: cells.Table) -> int:
    """Of the columns of figures, in characters with the space between them."""
    columns = list(zip(table.header, *itertools.chain(*table.blocks), strict=True))
    return sum(max(map(len, column)) + 2 for column in columns[table.names :])


def _download(name: str, content: str | bytes) -> _Download:
    if isinstance(content, str):
        content = content.encode("utf-8", errors="backslashreplace")
    return _Download(name, f"data:{_TYPES[Path(name).suffix]};base64,{_base64(content)}")


def _policy(style: str, script: str) -> str:
    """Allows only the page's own style and script, so text that escaped its quoting cannot run."""
    style, script = (_base64(hashlib.sha256(text.encode()).digest()) for text in (style, script))
    return (
        f"default-src 'none'; img-src data:; style-src 'sha256-{style}'; "
        f"script-src 'sha256-{script}'; base-uri 'none'; form-action 'none'"
    )


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
