"""Decides from a results.json which charts there are, and describes each as plain data."""

import dataclasses
import itertools
import math
import re
import statistics
from collections.abc import Iterator
from typing import Any, ClassVar

from sumlab.metrics.outputs import NGRAM_NAMES
from sumlab.report import cells
from sumlab.report.cells import Row, printable

# `train` and `validation`, as lists of [step, loss]. `kept` lists the validation whose checkpoint
# was kept, once a score rests on it.
Run = dict[str, list[list[float]]]

Look = tuple[int, int]  # The number of a colour, and that of a marker with its dashes.

Systems = dict[str, list[Row]]  # A row for each seed.

_ROUGE = {"rouge1": "ROUGE-1", "rouge2": "ROUGE-2", "rougeLsum": "ROUGE-Lsum"}
_ANSWERS = {"support_em": "Support EM", "answer_f1": "Answer F1", "joint_f1": "Joint F1"}
_NGRAMS = tuple(NGRAM_NAMES.values())
# See et al. count a sentence as novel unless it is a whole sentence of the article.
_TRAITS = (
    ("Repetition", "duplicate", "duplicate_sentences", "repeat an earlier one of the summary"),
    ("Novelty", "novel", "copied_sentences", "are not in the article"),
)
_UNKNOWN = "Unknown tokens count as novel."
_MOST_BESIDE = 4  # With more systems off a sweep's axis, all get a chart by system too.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Value:
    mean: float  # Over seeds.
    interval: tuple[float, float] | None = None  # Over test examples.
    deviation: float | None = None  # Among seeds.
    published: float | None = None

    def __str__(self) -> str:
        paper = "" if self.published is None else f" (paper {self.published:g})"
        return f"{self.mean:.{2 if abs(self.mean) < 1 and self.mean else 1}f}{paper}"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Chart:
    section: ClassVar[str] = "Scores"  # Of the page.
    wide: ClassVar[bool] = False

    title: str
    # Says that the data is synthetic or the scale reduced, since a plot may be copied alone.
    warning: str = ""
    remarks: list[str]
    # By the name of a system or a curve. A system has one colour in all of a study's plots.
    looks: dict[str, Look] = dataclasses.field(default_factory=dict)

    def in_words(self) -> str:
        """A description for readers who cannot see the image."""
        return " ".join(filter(None, [f"{self.title}.", self.warning, "; ".join(self._figures())]))

    def _figures(self) -> Iterator[str]:
        yield from ()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Ranking(Chart):
    """A score for each system."""

    metric: str
    systems: dict[str, Value | str]  # A word, such as "failed", stands for no score.

    def _figures(self) -> Iterator[str]:
        return (f"{name}: {value}" for name, value in self.systems.items())


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sweep(Chart):
    """A score against a swept number."""

    metric: str
    axis: str
    lines: dict[str, list[tuple[float, Value | None]]]  # In order of x. None leaves a gap.
    systems: dict[str, list[str]]  # Those of each line's points.
    others: dict[str, Value]  # Systems with no place on the axis, which are drawn beside it.

    def _figures(self) -> Iterator[str]:
        for name, points in self.lines.items():
            yield from (f"{name or self.axis} at {x:g}: {y or 'no score'}" for x, y in points)
        yield from (f"{name}: {value}" for name, value in self.others.items())


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tradeoff(Chart):
    """A score against a cost, on a log scale."""

    metric: str
    axis: str
    systems: dict[str, tuple[float | None, Value]]  # One with no cost is a line across the plot.

    def _figures(self) -> Iterator[str]:
        for name, (x, value) in self.systems.items():
            yield f"{name}: {value}" + (f" at {x:.3g}" if x else "")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Curves(Chart):
    """Loss against steps."""

    section: ClassVar[str] = "Learning curves"

    runs: dict[str, list[Run]]  # By label, for each seed.
    kept: str  # What became of the kept checkpoints.

    def _figures(self) -> Iterator[str]:
        for name, runs in self.runs.items():
            for run in runs:
                for step, loss in run["kept"] or run["validation"][-1:]:
                    kept = f", the {self.kept}" * bool(run["kept"])
                    yield f"{name}: validation loss {loss:.2f} at step {step:g}{kept}"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Bars(Chart):
    """Percentages, with a row for each system and a column for each size of n-gram."""

    section: ClassVar[str] = "Repetition and novelty"
    wide: ClassVar[bool] = True

    columns: list[str]
    rows: list[tuple[str, list[Value | None]]]

    def _figures(self) -> Iterator[str]:
        for name, values in self.rows:
            cells = zip(self.columns, values, strict=True)
            yield f"{name}: " + ", ".join(f"{column} {value}" for column, value in cells if value)


Named = Iterator[tuple[str, Chart]]


def plan_charts(results: dict[str, Any]) -> dict[str, Chart]:
    """The charts that the results call for, by the stem of their files' names."""
    looks = _looks(results)
    found = [*_curves(results, looks), *_agreements(results)]
    for dataset, named in cells.group(results).items():
        systems = {printable(name): rows for name, rows in named.items()}
        if not all(map(cells.gap, systems.values())):
            references = results.get("references", {}).get(dataset)
            found += _scores(printable(dataset), systems)
            found += _tradeoffs(printable(dataset), systems)
            found += _bars(printable(dataset), systems, references)

    charts: dict[str, Chart] = {}
    warning = caveat(results)
    for name, chart in found:
        stem = re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-")[:80]
        stems = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        free = next(stem for stem in stems if stem not in charts)
        charts[free] = dataclasses.replace(chart, warning=warning, looks=chart.looks or looks)
    return charts


def _looks(results: dict[str, Any]) -> dict[str, Look]:
    """Each system has a colour of its own, unless it shares a named line of a sweep with others."""
    colors: dict[str, int] = {}
    looks: dict[str, Look] = {}
    for row in cells.all_cells(results):
        system = printable(row["system"])
        owner = printable(row.get("series", "")) if row.get("x") else ""
        color = colors.setdefault(owner or system, len(colors))
        looks.setdefault(system, (color, len(looks)))
    return looks


def caveat(results: dict[str, Any]) -> str:
    """Says so if the data is synthetic or the scale reduced."""
    synthetic = any(note.startswith("Synthetic") for note in results.get("notes", ()))
    parts = ["Synthetic data"] * synthetic
    if results["scale"] != "paper":
        parts.append(f"{'reduced' if synthetic else 'Reduced'} scale ({results['scale']})")
    return printable(f"{', '.join(parts)}: not comparable with published scores.") if parts else ""


def _scores(dataset: str, systems: Systems) -> Named:
    axes: dict[str, dict[tuple[str, float], list[Row]]] = {}
    for rows in systems.values():
        if x := rows[0].get("x"):
            axes.setdefault(printable(x[0]), {})[printable(rows[0].get("series", "")), x[1]] = rows
    others = {name: rows for name, rows in systems.items() if not rows[0].get("x")}
    if sum(map(len, axes.values())) + len(others) < len(systems):
        axes = {}  # Systems that share a place, as --grid can make them, would hide each other.
    beside = others if len(others) <= _MOST_BESIDE else {}
    scored = [rows[0] for rows in systems.values() if not cells.gap(rows)]
    by_rouge = "rouge1" in cells.score_headers(scored)

    added = {field: printable(name) for field, name in cells.added_headers(scored).items()}
    for field, score in ((_ROUGE if by_rouge else _ANSWERS) | added).items():
        metric = f"{score} F1" if field in _ROUGE else score
        metric += " (lower is better)" * (cells.better(scored, field) < 0)
        cited = {name: rows for name, rows in systems.items() if field in _figures(rows)}
        title = f"{score} on {dataset}"
        remarks = _sizes(systems) + _papers(cited, variant=field in _ROUGE)
        for axis, places in axes.items():
            lines: dict[str, list[tuple[float, Value | None]]] = {s: [] for s, _ in places}
            names: dict[str, list[str]] = {series: [] for series in lines}
            for series, x in sorted(places):
                lines[series].append((x, _value(places[series, x], field)))
                names[series].append(printable(places[series, x][0]["system"]))
            chart = Sweep(
                title=title,
                remarks=[*remarks, *_gaps(systems)],
                metric=metric,
                axis=axis,
                lines=lines,
                systems=names,
                others={name: v for name, rows in beside.items() if (v := _value(rows, field))},
            )
            yield f"{field} by {axis} on {dataset}", chart
        if not axes or beside != others:
            values = {
                name: _value(rows, field) or cells.gap(rows) or cells.MISSING
                for name, rows in systems.items()
            }
            ranking = Ranking(title=title, remarks=remarks, metric=metric, systems=values)
            yield f"{field} on {dataset}", ranking


def _agreements(results: dict[str, Any]) -> Named:
    """For each aspect that people rated, the metrics by their correlation with the ratings."""
    for found in results.get("agreement", ()):
        aspects: dict[str, dict[str, Value | str]] = {}
        for metric, by_aspect in found["correlations"].items():
            for aspect, own in by_aspect.items():
                value = Value(mean=own[0], interval=(own[1], own[2])) if own else cells.MISSING
                aspects.setdefault(printable(aspect), {})[printable(metric)] = value
        for aspect, values in aspects.items():
            title = f"Agreement with {aspect} on {printable(found['dataset'])}"
            chart = Ranking(
                title=title,
                remarks=[f"Among {found['systems']} systems, on {found['count']:,} examples."],
                metric="Spearman's correlation",
                systems=values,
                looks=dict.fromkeys(values, (0, 0)),
            )
            yield title, chart


def _tradeoffs(dataset: str, systems: Systems) -> Named:
    ranked = {name: rows for name, rows in systems.items() if cells.is_ranked(rows)}
    values = {name: _value(rows, "rougeLsum") for name, rows in ranked.items()}
    for name, axis, cost in (
        ("training cost", "FLOPs of training", lambda rows: rows[0].get("cost", {}).get("flops")),
        ("speed", "summaries a second", lambda rows: cells.mean(rows, cells.SPEED)),
    ):
        points = {
            system: (cost(ranked[system]), dataclasses.replace(value, published=None))
            for system, value in values.items()
            if value
        }
        if any(x for x, _ in points.values()):
            lines = [f"Lines: no recorded {name}."] * (not all(x for x, _ in points.values()))
            chart = Tradeoff(
                title=f"ROUGE-Lsum against {name} on {dataset}",
                remarks=[*_sizes(ranked), *lines, *_gaps(systems)],
                metric="ROUGE-Lsum F1",
                axis=axis,
                systems=points,
            )
            yield f"quality against {name} on {dataset}", chart


def _bars(dataset: str, systems: Systems, references: Row | None) -> Named:
    groups = [(name, rows) for name, rows in systems.items() if not cells.gap(rows)]
    if references:
        groups.append(("Reference summaries", [references]))
    for title, prefix, sentences, meaning in _TRAITS:
        lines, cited = [], {}
        for name, rows in groups:
            values = [_value(rows, f) for f in [*(f"{prefix}_{n}" for n in _NGRAMS), sentences]]
            if prefix == "novel" and (copied := values[-1]):
                paper = None if copied.published is None else round(100 - copied.published, 6)
                values[-1] = Value(mean=100 - copied.mean, published=paper)
            lines.append((name, values))
            if any(value and value.published is not None for value in values):
                cited[name] = rows
        if any(value for _, values in lines for value in values):
            papers = _papers(cited, variant=False)
            unknown = prefix == "novel" and any(rows[0].get("unknown_rate") for _, rows in groups)
            chart = Bars(
                title=f"{title} on {dataset}: % that {meaning}",
                remarks=[*_sizes(systems), *papers, *[_UNKNOWN] * unknown, *_gaps(systems)],
                columns=[*(f"{n}-grams" for n in range(1, len(_NGRAMS) + 1)), "sentences"],
                rows=lines,
            )
            yield f"{title} on {dataset}", chart


def _curves(results: dict[str, Any], of_systems: dict[str, Look]) -> Named:
    groups: dict[tuple[str, str], dict[str, list[Run]]] = {}
    looks: dict[tuple[str, str], dict[str, Look]] = {}
    scored = {_last_training(row) for row in results["rows"]}
    rows = cells.all_cells(results)
    curves = results.get("curves", {})
    users = {
        folder: [r for r in rows if folder in (*r.get("stages", {}).values(), r.get("folder"))]
        for folder in curves
    }
    datasets = {folder: {row["dataset"] for row in users[folder]} for folder in curves}
    # One plot for a stage that serves several datasets, though some of its seeds serve only one.
    shared = {curve["name"] for folder, curve in curves.items() if len(datasets[folder]) != 1}
    for folder, curve in curves.items():
        run = {
            part: [point for point in curve.get(part, ()) if math.isfinite(point[1])]
            for part in ("train", "validation")
        }
        if any(run.values()):
            place = "" if curve["name"] in shared else f" for {min(datasets[folder])}"
            finished = any("stages" in row for row in users[folder])
            run["kept"] = _kept(run["validation"], curve.get("kept")) if finished else []
            names = _owners(users[folder])
            label = printable(_label(names) or folder)
            groups.setdefault((curve["name"], place), {}).setdefault(label, []).append(run)
            own = looks.setdefault((curve["name"], place), {})
            own.setdefault(label, of_systems[printable(names[0])] if names else (len(own),) * 2)
    for (stage, place), runs in groups.items():
        remarks = ["Losses compare only within one vocabulary and objective."] * (len(runs) > 1)
        title = printable(f"Loss in stage {stage}{place}")
        last = any(curve["name"] == stage for folder, curve in curves.items() if folder in scored)
        kept = "scored checkpoint" if last else "checkpoint passed on"
        chart = Curves(
            title=title, remarks=remarks, runs=runs, kept=kept, looks=looks[stage, place]
        )
        yield f"loss in {stage}{place}", chart


def _last_training(row: Row) -> str | None:
    folders = reversed(row.get("stages", {}).values())
    return next((folder for folder in folders if folder.startswith("train-")), None)


def _kept(validations: list[list[float]], step: int | None) -> list[list[float]]:
    """Older results do not give the step. The trainer keeps the lowest loss, the later if equal."""
    known = [point for point in validations if point[0] == step]
    return known or sorted(validations, key=lambda point: (point[1], -point[0]))[:1]


def _owners(users: list[Row]) -> list[str]:
    """The systems that end with a training, and not those that continue from it."""
    fewest = min((len(row.get("stages", ())) for row in users), default=0)
    return [*{row["system"]: None for row in users if len(row.get("stages", ())) == fewest}]


def _label(names: list[str]) -> str:
    return " / ".join(names) if len(names) <= 2 else f"{names[0]} and {len(names) - 1} more"


def _sizes(systems: Systems) -> list[str]:
    scored = [rows for rows in systems.values() if not cells.gap(rows)]
    sizes = {
        f"{row['count']:,} {row.get('split', 'test')} examples": None
        for row, *_ in scored
        if row.get("count")
    }
    seeds = sorted({len(rows) for rows in scored})
    runs = f"{' or '.join(map(str, seeds))} seed{'s' * (seeds != [1])}"
    return [printable(", ".join([*sizes, runs]) + ".")]


def _papers(systems: Systems, *, variant: bool) -> list[str]:
    remarks: dict[str, None] = {}
    for rows in systems.values():
        if (published := rows[0].get("published")) and not cells.gap(rows):
            how = f". Its ROUGE: {published['variant']}" if variant else ""
            remarks[printable(f"Paper: {published['paper']}{how}.")] = None
            if variant and published.get("signature") != rows[0].get("signature"):
                remarks["Ours are from another scorer here."] = None
    return list(remarks)


def _gaps(systems: Systems) -> list[str]:
    names = [f"{name} ({gap})" for name, rows in systems.items() if (gap := cells.gap(rows))]
    return [f"No score: {'; '.join(names)}."] if names else []


def _value(rows: list[Row], field: str) -> Value | None:
    """None unless every seed has the figure, as in the tables."""
    if (mean := cells.mean(rows, field)) is None:
        return None
    interval = cells.interval(rows).get(field)
    return Value(
        mean=mean,
        interval=interval and tuple(interval),
        deviation=statistics.stdev(row[field] for row in rows) if len(rows) > 1 else None,
        published=_figures(rows).get(field),
    )


def _figures(rows: list[Row]) -> dict[str, float]:
    return rows[0].get("published", {}).get("figures", {})
