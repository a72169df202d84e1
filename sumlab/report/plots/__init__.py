"""A study's plots as PNG and PDF files. matplotlib loads only when one has to be drawn."""

import dataclasses
import hashlib
import json
from pathlib import Path
from typing import Any

from sumlab.base.files import atomic_write
from sumlab.report.plots.charts import Chart, plan_charts

_VERSION = 3  # Raise it when the same chart comes to be drawn differently.
_SUFFIXES = (".png", ".pdf")


def write_plots(results: dict[str, Any], folder: Path, *, draw: bool = True) -> list[Path]:
    """Brings `folder`/plots up to date, and gives its files. Without `draw`, only by deleting."""
    current = []
    for name, chart in plan_charts(results).items():
        paths = [folder / "plots" / f"{name}{suffix}" for suffix in _SUFFIXES]
        stamp = _stamp(name, chart)
        if not all(_holds(path, stamp) for path in paths):
            if not draw:
                continue
            from sumlab.report.plots.drawing import render

            for path, content in zip(paths, render(chart, stamp), strict=True):
                with atomic_write(path) as temporary:
                    temporary.write_bytes(content)
        current += paths
    for path in folder.glob("plots/[!.]*"):
        if path.suffix in _SUFFIXES and path not in current and _holds(path, _mark(path.stem)):
            path.unlink(missing_ok=True)
    return current


def read_plots(results: dict[str, Any], folder: Path) -> list[tuple[str, Chart, list[bytes]]]:
    """Each plot's name and contents, and its PNG and PDF if they are up to date."""
    plots = []
    for name, chart in plan_charts(results).items():
        paths = [folder / "plots" / f"{name}{suffix}" for suffix in _SUFFIXES]
        current = all(_holds(path, _stamp(name, chart)) for path in paths)
        plots.append((name, chart, [path.read_bytes() for path in paths if current]))
    return plots


def _mark(name: str) -> str:
    """Tells our files from a user's own, and from a copy that is kept under another name."""
    return f"sumlab:{name}:"


def _stamp(name: str, chart: Chart) -> str:
    """Goes in the files' metadata, and changes with anything that they show."""
    content = json.dumps([type(chart).__name__, dataclasses.asdict(chart)])
    return f"{_mark(name)}{_VERSION}:{hashlib.sha256(content.encode()).hexdigest()[:16]}"


def _holds(path: Path, text: str) -> bool:
    return path.is_file() and text.encode() in path.read_bytes()
