"""Draws each kind of chart."""

import functools
import io
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from PIL import Image, PngImagePlugin

from sumlab.report.plots.charts import Bars, Chart, Curves, Ranking, Sweep, Tradeoff, Value
from sumlab.report.plots.sheet import (
    INK,
    MUTED,
    NORMAL,
    SMALL,
    STYLE,
    draw_value,
    explain,
    lay_out,
    series_style,
    sheet,
    short,
    symbol,
    width_of,
    wrap,
)

_DPI = 200
_HEIGHT, _LEFT = 2.2, 0.58
_ABSENT: dict[str, Any] = {"rotation": 90, "ha": "center", "va": "bottom", "size": SMALL}
_NEUTRAL: dict[str, Any] = {"color": MUTED, "linewidth": 1.1}
_RING: dict[str, Any] = {"marker": "o", "markersize": 10, "fillstyle": "none", "linestyle": ""}
_OURS: dict[str, Any] = {"facecolor": "#8c959f", "linewidth": 0}  # For the bars of no system.
_PAPER: dict[str, Any] = {"facecolor": "white", "edgecolor": MUTED, "hatch": "//////", "lw": 0.6}


def render(chart: Chart, stamp: str) -> tuple[bytes, bytes]:
    """A PNG and a PDF, with `stamp` in their metadata and no date."""
    png, pdf = io.BytesIO(), io.BytesIO()
    with matplotlib.rc_context():
        matplotlib.rcdefaults()  # A user's own settings have no say.
        matplotlib.rcParams.update(STYLE)
        figure = draw(chart)
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None, "Keywords": stamp})
        figure.set_dpi(_DPI)
        pixels, size = FigureCanvasAgg(figure).print_to_buffer()
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Comment", stamp)
    image = Image.frombytes("RGBA", size, pixels).convert("RGB")
    # A palette cuts the size to a third.
    image = image.quantize(256, Image.Quantize.MAXCOVERAGE)
    image.save(png, "png", pnginfo=notes, dpi=(_DPI, _DPI))
    return png.getvalue(), pdf.getvalue()


@functools.singledispatch
def draw(chart: Chart) -> Figure:
    raise TypeError(f"{type(chart).__name__} cannot be drawn.")


@draw.register
def _ranking(chart: Ranking) -> Figure:
    names, left, pitch = _row_names(chart.systems, room=1.75)
    key = explain(value for value in chart.systems.values() if isinstance(value, Value))
    figure, axes = sheet(chart, [key], height=pitch * len(names), left=left, right=0.56)
    for row, (name, value) in enumerate(chart.systems.items()):
        if isinstance(value, Value):
            draw_value(axes, row, value, chart.looks[name], upright=False)
        text = f"{value.mean:.2f}" if isinstance(value, Value) else value
        beside = ("axes fraction", "data")
        axes.annotate(text, (1, row), (40, 0), beside, "offset points", ha="right", va="center")
    _name_rows(axes, names)
    axes.set_xlabel(chart.metric)
    axes.margins(x=0.08)
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.grid()
    return figure


@draw.register
def _sweep(chart: Sweep) -> Figure:
    axis = lay_out(x for points in chart.lines.values() for x, _ in points)
    # A named line has one look for all its points. On a line with no name, each keeps its own.
    of_lines = {
        name: (chart.looks[systems[0]][0], index)
        for index, (name, systems) in enumerate(chart.systems.items())
        if name
    }
    key = [(symbol(**series_style(look)), name) for name, look in of_lines.items()]
    others = list(chart.others.items())
    key += [(symbol(**series_style(chart.looks[name], linestyle="")), name) for name, _ in others]
    values = [value for points in chart.lines.values() for _, value in points if value]
    meanings = explain([*values, *chart.others.values()])
    figure, axes = sheet(chart, [key, meanings], height=_HEIGHT, left=_LEFT)
    on_axis = axes.get_xaxis_transform()

    for index, (name, points) in enumerate(chart.lines.items()):
        shift = 0.03 * (index - (len(chart.lines) - 1) / 2)  # So that no error bar hides another.
        places = [axis.places[x] + shift for x, _ in points]
        means = [value.mean if value else math.nan for _, value in points]
        axes.plot(places, means, **(series_style(of_lines[name], marker="") if name else _NEUTRAL))
        for place, (_, value), system in zip(places, points, chart.systems[name], strict=True):
            look = of_lines.get(name, chart.looks[system])
            if value:
                draw_value(axes, place, value, look, upright=True)
            else:
                color = series_style(look)["color"]
                axes.text(place, 0.03, "no score", transform=on_axis, color=color, **_ABSENT)
    for number, (name, value) in enumerate(others):
        draw_value(axes, 1.2 + 0.09 * number, value, chart.looks[name], upright=True)
    end = 1.2 + 0.09 * len(others) if others else 1.08
    ticks = dict(axis.labels)
    if others:  # They have no place on the scale, so a rule and a label set them off from it.
        axes.axvline(1.11, color=MUTED, linewidth=0.8, linestyle="--")
        ticks[(1.11 + end) / 2] = "others"
    if axis.gap is not None:
        blank = {"facecolor": "white", "linewidth": 0, "pad": 0.5}
        axes.text(axis.gap, 0, "//", transform=on_axis, ha="center", va="center", bbox=blank)
    axes.set_xticks(list(ticks), list(ticks.values()))
    label = "".join(wrap(chart.axis, NORMAL, 3, most=1)) + " (log scale)" * axis.logarithmic
    axes.set(xlim=(-0.08, end), xlabel=label, ylabel=chart.metric)
    _rule(axes)
    return figure


@draw.register
def _tradeoff(chart: Tradeoff) -> Figure:
    points = list(chart.systems.values())
    looks = [chart.looks[name] for name in chart.systems]
    styles = [
        series_style(look, **({"linestyle": ""} if x else {"marker": ""}))
        for look, (x, _) in zip(looks, points, strict=True)
    ]
    key = [(symbol(**style), name) for style, name in zip(styles, chart.systems, strict=True)]
    meanings = explain(value for x, value in points if x)
    figure, axes = sheet(chart, [key, meanings], height=1.4 * _HEIGHT, left=_LEFT)
    for index, (x, value) in enumerate(points):
        if x:
            draw_value(axes, x, value, looks[index], upright=True)
        else:
            axes.axhline(value.mean, **styles[index])
    places = [x for x, _ in points if x]
    axes.set(xscale="log", xlabel=f"{chart.axis} (log scale)", ylabel=chart.metric)
    axes.set_xlim(min(places) / 2, max(places) * 2)
    wide = max(places) / min(places) > 20
    axes.xaxis.set_major_locator(LogLocator(subs=[1] if wide else [1, 2, 5], numticks=8))
    axes.xaxis.set_major_formatter(lambda x, _: f"{x:g}".replace("e+0", "e").replace("e+", "e"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    _rule(axes)
    return figure


@draw.register
def _curves(chart: Curves) -> Figure:
    # A training is validated seldom, so a line through those points would mostly be a guess.
    key = [(symbol(**series_style(chart.looks[name])), name) for name in chart.runs]
    parts = [
        (symbol(**_NEUTRAL), "training"),
        (symbol(color=MUTED, marker="o", markersize=4.5, linestyle=""), "validation"),
    ]
    if any(run["kept"] for runs in chart.runs.values() for run in runs):
        parts.append((symbol(color=MUTED, **_RING), chart.kept))
    figure, axes = sheet(chart, [key, parts], height=_HEIGHT, left=_LEFT)
    for name, runs in chart.runs.items():
        style = functools.partial(series_style, chart.looks[name])
        for run in runs:
            if points := run["train"]:
                line = style(marker="." if len(points) == 1 else "", linewidth=1.1, alpha=0.8)
                axes.plot(*zip(*points, strict=True), **line)
            if points := run["validation"]:
                marks = style(linestyle="", markersize=4.5 if len(points) <= 12 else 2.5)
                axes.plot(*zip(*points, strict=True), **marks, zorder=3)
            for point in run["kept"]:
                axes.plot(*point, **style(**_RING), zorder=4, clip_on=False)
    axes.set(xlabel="step", ylabel="loss")
    axes.set_xlim(left=0)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
    axes.xaxis.set_major_formatter(lambda step, _: short(step))
    _rule(axes)
    if len(losses := {*_settled_losses(chart)}) > 1:
        margin = 0.08 * (max(losses) - min(losses))
        axes.set_ylim(min(losses) - margin, max(losses) + margin)
    return figure


def _settled_losses(chart: Curves) -> Iterator[float]:
    """All but the steep fall in the first tenth of a training, which would flatten the rest."""
    for run in itertools.chain.from_iterable(chart.runs.values()):
        yield from (loss for _, loss in run["validation"])
        yield from (loss for step, loss in run["train"] if step > run["train"][-1][0] / 10)
        yield from sorted(loss for _, loss in run["train"])[:1]


@draw.register
def _bars(chart: Bars) -> Figure:
    values = [value for _, row in chart.rows for value in row if value]
    published = [value.published for value in values if value.published is not None]
    names, left, pitch = _row_names((name for name, _ in chart.rows), room=2.6)
    key = [(Patch(**_OURS), "ours"), (Patch(**_PAPER), "paper")] if published else []
    pitch = max(pitch, 0.36 if published else 0)
    figure, axes = sheet(chart, [key], height=pitch * len(names), left=left)
    # One scale for all columns, with room for the longest bar's number.
    scale = 0.68 / (max(*published, *(value.mean for value in values), 0) or 1)
    thickness = 0.125 / pitch

    def bar(column: int, y: float, percent: float, style: dict[str, Any], color: str) -> None:
        axes.add_patch(Rectangle((column, y - thickness / 2), percent * scale, thickness, **style))
        end = column + percent * scale + 0.03
        axes.text(end, y, f"{percent:.1f}", va="center_baseline", size=SMALL, color=color)

    for row, (name, cells) in enumerate(chart.rows):
        look = chart.looks.get(name)
        ours = _OURS | {"facecolor": series_style(look)["color"]} if look else _OURS
        for column, value in enumerate(cells):
            if value is None:
                axes.text(column + 0.03, row, "–", va="center", color=MUTED)
            elif value.published is None:
                bar(column, row, value.mean, ours, INK)
            else:
                bar(column, row - 0.55 * thickness, value.mean, ours, INK)
                bar(column, row + 0.55 * thickness, value.published, _PAPER, MUTED)
    _name_rows(axes, names)
    axes.set_xticks(range(len(chart.columns)), chart.columns, ha="left")
    axes.set_xlim(-0.002, len(chart.columns))
    axes.tick_params(axis="x", length=0, labeltop=True, labelbottom=False)
    axes.spines["bottom"].set_visible(False)
    axes.grid(axis="x", color="#c4cad1")
    return figure


def _row_names(names: Iterable[str], room: float) -> tuple[list[str], float, float]:
    """The wrapped names, the margin that they need, and the height of a row."""
    wrapped = ["\n".join(wrap(name, NORMAL, room)) for name in names]
    breaks = max(name.count("\n") for name in wrapped)
    return wrapped, width_of("\n".join(wrapped), NORMAL) + 0.1, 0.26 + 0.125 * breaks


def _name_rows(axes: Axes, names: list[str]) -> None:
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0, pad=6)
    axes.spines["left"].set_visible(False)


def _rule(axes: Axes) -> None:
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.margins(y=0.08)
    axes.grid(axis="y")
