"""What all plots share: the style, the frame, the symbols and the axis of a swept number.

Lengths are in inches. The heading, key and remarks are placed by measuring their text, which takes
half the time of matplotlib's layout engines and lets a plot grow with its names.
"""

import bisect
import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ft2font import LoadFlags
from matplotlib.lines import Line2D
from more_itertools import divide

from sumlab.report.plots.charts import Chart, Look, Value

INK, MUTED, RULE, WARNING = "#1f2328", "#59636e", "#e3e6ea", "#8a4b00"
SMALL, NORMAL, LARGE = 7.5, 8.5, 10
STYLE: dict[Any, Any] = {
    "font.family": "DejaVu Sans",  # It comes with matplotlib, so every machine draws alike.
    "font.size": NORMAL,
    "text.parse_math": False,
    "text.hinting": "no_hinting",
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": RULE,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), INK),
    **dict.fromkeys(("axes.edgecolor", "xtick.color", "ytick.color"), "#8c959f"),
}

Key = Sequence[tuple[Artist, str]]

_MARGIN = 0.14
_LEADING = 1.45 / 72  # For each point of type.
_HANDLE = 0.5  # A key's symbol, with the space around it.

_LOG_RATIO = 8  # Values that span less than this stay on a linear axis.
_SWEPT_WIDTH = 2.4  # Inches from the first swept value to the last, where other rows take room.

# After Okabe and Ito, and three more. Series also differ in their marker and their dashes.
_COLORS = "#0072b2 #d55e00 #009e73 #a8558c #a87400 #3d3d3d #3d9fd6 #882255 #6a4fc9 #6b8e23".split()  # noqa: SIM905
_MARKERS = "os^vPX<>p*h"
_DASHES = ("-", (0, (4, 1.5)), (0, (1, 1.2)), (0, (5, 1.2, 1, 1.2)))
_SEEDS: dict[str, Any] = {"linewidth": 9, "alpha": 0.28, "solid_capstyle": "butt"}
_PAPER: dict[str, Any] = {"marker": "D", "markersize": 5.5, "fillstyle": "none", "linestyle": ""}


def sheet(
    chart: Chart, key: Sequence[Key], *, height: float, left: float, right: float = 0.08
) -> tuple[Figure, Axes]:
    """A figure that lacks only its data. `height` is the axes', and the margins hold labels."""
    width = 9.2 if chart.wide else 4.6
    room = width - 2 * _MARGIN
    figure = Figure()
    inches = figure.dpi_scale_trans

    def write(text: str, size: float, y: float, **style: Any) -> float:
        for line in reversed(wrap(text, size * (1.15 if "weight" in style else 1), room, most=20)):
            figure.text(_MARGIN, y, line, size=size, transform=inches, **style)
            y += size * _LEADING
        return y

    y = write(" ".join(chart.remarks), SMALL, _MARGIN, color=MUTED)
    for entries in filter(None, reversed(key)):
        labels = ["\n".join(wrap(label, SMALL, room - _HANDLE)) for _, label in entries]
        columns = next(n for n in (3, 2, 1) if n == 1 or _key_width(labels, n) <= room)
        legend = figure.legend(
            [handle for handle, _ in entries],
            labels,
            loc="lower left",
            bbox_to_anchor=(_MARGIN, y),
            bbox_transform=inches,
            ncols=columns,
            fontsize=SMALL,
            frameon=False,
            borderpad=0,
            borderaxespad=0,
            handlelength=2.6,
            columnspacing=1.2,
        )
        y += legend.get_window_extent().height / figure.dpi + 0.09
    bottom = y + (0.05 if chart.wide else 0.42)
    y = write(chart.warning, SMALL, bottom + height + (0.36 if chart.wide else 0.16), color=WARNING)
    total = write(chart.title, LARGE, y + 0.02, weight="bold") + _MARGIN / 2
    figure.set_size_inches(width, round(total, 2))
    box = ((_MARGIN + left) / width, bottom / total, (room - left - right) / width, height / total)
    return figure, figure.add_axes(box)


def wrap(text: str, size: float, room: float, most: int = 4) -> list[str]:
    """Breaks text into at most `most` lines. A character that the font lacks shows as its code."""
    text = "".join(c if _advance(c) is not None else f"[U+{ord(c):04X}]" for c in text)
    lines: list[str] = []
    while text := text.lstrip():
        if len(lines) == most:
            return [*lines[:-1], lines[-1][:-1] + "…"]
        widths = itertools.accumulate(width_of(character, size) for character in text)
        end = max(1, bisect.bisect(list(widths), room))
        if end < len(text) and (space := text.rfind(" ", 0, end + 1)) > 0:
            end = space
        lines.append(text[:end])
        text = text[end:]
    return lines


def width_of(text: str, size: float) -> float:
    return max(sum(_advance(c) or 0 for c in line) for line in text.split("\n")) * size / 72


class Axis(NamedTuple):
    places: dict[float, float]  # Of each value, from 0 to 1.
    labels: dict[float, str]  # By place.
    logarithmic: bool
    gap: float | None  # Where a logarithmic axis is broken, to hold a zero.


def lay_out(values: Iterable[float]) -> Axis:
    """Places swept values on an axis, which is logarithmic if that spaces them more evenly."""
    ordered = sorted(set(values))
    positive = [value for value in ordered if value > 0]
    logs = list(map(math.log, positive))
    logarithmic = (
        len(positive) >= 3
        and ordered[0] >= 0
        and positive[-1] >= _LOG_RATIO * positive[0]
        and _widest_step(logs) < _widest_step(positive)
    )
    broken = logarithmic and ordered[0] == 0
    if broken:
        logs.insert(0, logs[0] - (logs[-1] - logs[0]) / (len(logs) - 1))
    raw = logs if logarithmic else ordered
    places = [(x - raw[0]) / (raw[-1] - raw[0]) for x in raw] if len(raw) > 1 else [0.5]
    labels: dict[float, str] = {}
    for value, place in zip(ordered, places, strict=True):
        if all(
            (place - taken) * _SWEPT_WIDTH >= width_of(f"{label}  {short(value)}", NORMAL) / 2
            for taken, label in labels.items()
        ):
            labels[place] = short(value)
    gap = places[1] / 2 if broken else None
    return Axis(dict(zip(ordered, places, strict=True)), labels, logarithmic, gap)


def short(value: float) -> str:
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if abs(value) >= size and value % (size / 10) == 0:
            return f"{value / size:g}{suffix}"
    return f"{value:,.8g}"


def series_style(look: Look, **changes: Any) -> dict[str, Any]:
    color, shape = look
    return {
        "color": _COLORS[color % len(_COLORS)],
        "marker": _MARKERS[shape % len(_MARKERS)],
        "linestyle": _DASHES[shape % len(_DASHES)],
        "markersize": 4.5,
        "linewidth": 1.3,
        **changes,
    }


def symbol(**style: Any) -> Line2D:
    return Line2D([], [], **style)


def draw_value(axes: Axes, place: float, value: Value, look: Look, *, upright: bool) -> None:
    """Draws a value with its interval, its spread over seeds and the paper's figure."""
    style = series_style(look)

    def draw(*scores: float, **how: Any) -> None:
        places = [place] * len(scores)
        axes.plot(*((places, scores) if upright else (scores, places)), **how)

    if value.deviation is not None:
        ends = value.mean - value.deviation, value.mean + value.deviation
        draw(*ends, color=style["color"], **_SEEDS)
    if value.interval:
        cap = "_" if upright else "|"
        draw(*value.interval, color=INK, linewidth=0.9, marker=cap, markersize=5)
    if value.published is not None:
        draw(value.published, color=style["color"], **_PAPER)
    draw(value.mean, **style, zorder=3)


def explain(values: Iterable[Value]) -> list[tuple[Artist, str]]:
    """The key to those symbols that the values need."""
    values = list(values)
    key: list[tuple[Artist, str]] = []
    if any(value.interval for value in values):
        key.append((symbol(color=INK, linewidth=0.9), "95% interval over examples"))
    if any(value.deviation is not None for value in values):
        key.append((symbol(color=MUTED, **_SEEDS), "±1 s.d. over seeds"))
    if any(value.published is not None for value in values):
        key.append((symbol(color=MUTED, **_PAPER), "paper"))
    return key


def _key_width(labels: Sequence[str], columns: int) -> float:
    """matplotlib fills columns from the top, and the first ones take what is left over."""
    texts = ("\n".join(column) for column in divide(columns, labels))
    return sum(width_of(text, SMALL) + _HANDLE for text in texts if text)


@functools.cache
def _advance(character: str) -> float | None:
    """A character's width in ems, or None if the font lacks it."""
    font = font_manager.get_font(font_manager.findfont(STYLE["font.family"]))
    if not font.get_char_index(ord(character)):
        return None
    font.set_size(100, 72)
    return font.load_char(ord(character), LoadFlags.NO_HINTING).linearHoriAdvance / 65536 / 100


def _widest_step(ordered: list[float]) -> float:
    return max(b - a for a, b in itertools.pairwise(ordered)) / (ordered[-1] - ordered[0])
