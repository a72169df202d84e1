"""Writes report.html, a page that holds everything it shows and may request nothing."""

import base64
import hashlib
import struct
from importlib import resources
from pathlib import Path
from typing import Any

from sumlab.base.files import atomic_write
from sumlab.report import cells, tables
from sumlab.report.plots import read_plots

_SECTIONS = ("Scores", "Learning curves", "Repetition and novelty")


def write_page(results: dict[str, Any], folder: Path, workdir: Path | None) -> None:
    """Inlines the plots that `write_plots` left in `folder`. The examples need a `workdir`."""
    import jinja2

    datasets: list[dict[str, Any]] = []
    missing = ["Examples were left out. sumlab report adds them, if the workdir has its stages."]
    if workdir is not None:
        from sumlab.report.page.examples import gather

        datasets, missing = gather(results, workdir)
    plots = read_plots(results, folder)
    sections: dict[str, list[dict[str, Any]]] = {title: [] for title in _SECTIONS}
    for name, chart, png in plots:
        if png:
            size = struct.unpack(">II", png[16:24])
            plot = {"name": name, "chart": chart, "png": _base64(png), "size": size}
            sections[chart.section].append(plot)

    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    style, script = _read("page.css"), _read("marking.js") + _read("browser.js")
    text = environment.from_string(_read("page.html.j2")).render(
        study=cells.printable(results["study"]),
        scale=cells.printable(results["scale"]),
        table=tables.build(results),
        departures_title=tables.DEPARTURES,
        gaps=(cells.FAILED, cells.UNFINISHED),
        sections={title: found for title, found in sections.items() if found},
        undrawn=not all(png for _, _, png in plots),
        datasets=datasets,
        missing=missing,
        style=style,
        script=script,
        policy=_policy(style, script),
    )
    with atomic_write(folder / "report.html") as temporary:
        temporary.write_bytes(text.encode("utf-8", errors="backslashreplace"))


def _policy(style: str, script: str) -> str:
    """Allows only the page's own style and script, so text that escaped its quoting cannot run."""
    style, script = (_base64(hashlib.sha256(text.encode()).digest()) for text in (style, script))
    return (
        f"default-src 'none'; img-src data:; style-src 'sha256-{style}'; "
        f"script-src 'sha256-{script}'; base-uri 'none'; form-action 'none'"
    )


def _read(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
