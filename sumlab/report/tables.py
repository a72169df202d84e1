"""Turns a study's results into the cells and remarks that every format shows.

The main table has the scores. Smaller ones follow it: our figures beside a paper's, the figures of
single systems, intervals, repetition and novelty, the ranking and the costs.
"""

import dataclasses
import json
import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from sumlab.metrics.outputs import NGRAM_NAMES
from sumlab.metrics.predictions import SystemFigure, system_figures
from sumlab.report import cells
from sumlab.report.agreement import agreement_table
from sumlab.report.cells import (
    MISSING,
    NAME_HEADERS,
    ROUGE_HEADERS,
    SPEED,
    Groups,
    Row,
    Table,
    printable,
)
from sumlab.report.choice import Choice, legend
from sumlab.runs.records import warning_notes
from sumlab.runs.results import ROUGE_PARTS, paired

# On any one dataset a paper reports either rougeL or rougeLsum, and calls it ROUGE-L.
_REPORTED = (("rouge1",), ("rouge2",), ("rougeL", "rougeLsum"))
_COLUMNS = {ROUGE_HEADERS[fields[0]]: fields for fields in _REPORTED}
_NGRAMS = {name: f"{n}-grams" for n, name in NGRAM_NAMES.items()}
_TRAITS = {  # Title: (the header of each field, the legend).
    "Repetition": (
        {f"duplicate_{name}": header for name, header in _NGRAMS.items()}
        | {"duplicate_sentences": "Sentences"},
        "In %: n-grams and sentences that repeat an earlier one of the same summary",
    ),
    "Novelty": (
        {f"novel_{name}": header for name, header in _NGRAMS.items()}
        | {"copied_sentences": "Copied", "mean_p_gen": "p_gen"},
        "In %: n-grams that are not in the article, and sentences copied whole from it. "
        "p_gen is the mean while decoding",
    ),
}
_REFERENCES = "(references)"

DEPARTURES = "Departures from our recipe at paper scale, with its values in parentheses"
_DIFFERENCES = (
    "Mean: of ROUGE-1, ROUGE-2 and ROUGE-Lsum. Over next: the lead over the row below, with its "
    "95% interval in a paired bootstrap of the examples. * marks one that leaves out 0. "
    "`sumlab compare` tests any pairs, with p-values and Holm's correction."
)
_FLOPS = "FLOPs: of all the stages behind one seed, estimated for full-length examples"
_FROZEN = (
    "Frozen: a pretrained encoder's parameters. Its pass over the examples counts among the "
    "FLOPs, and its pretraining does not"
)
_SPEED = (
    "Summaries/s: timed once, after the first batches, on whatever machine decoded them and "
    "beside whatever else it ran"
)


def build(results: dict[str, Any], choice: Choice | None = None) -> Table:
    """The table for the contents of a results.json, with the smaller ones that follow it."""
    choice = choice or Choice()
    groups = choice.pick_rows(cells.group(results))
    columns = choice.pick_columns(results["rows"])
    scored = cells.select(groups, lambda rows: not cells.gap(rows))
    scores = cells.score_headers(results["rows"])
    failed = (c for c in results.get("failed", ()) if c["system"] in groups.get(c["dataset"], ()))
    papers = dict.fromkeys(filter(None, map(_paper, cells.each_system(groups))))
    more = [
        *map(agreement_table, results.get("agreement", ())),
        *(_beside_paper(paper, groups) for paper in papers),
        *_own_tables(scored),
        *(_system_figure(figure, scored) for figure in system_figures().values()),
        _intervals(scored, scores),
        *(
            _repetition_and_novelty(scored, results["references"])
            if results.get("analysis")
            else ()
        ),
        _ranking(scored, results.get("pairs", ())),
        _costs(scored),
    ]
    return Table(
        title=results["title"],
        header=[*NAME_HEADERS, *(column.header for column in columns)],
        blocks=cells.lines(groups, lambda rows: (column.text(rows) for column in columns)),
        notes=[*(f"Note: {note}" for note in results.get("notes", ())), *_failures(failed)],
        details=[*legend(columns, scored), *sources(results, groups)],
        more=[_with_warnings(table, results["rows"]) for table in more if table.blocks],
        departures=_departures(scored),
    )


def spell_departure(path: str, ours: Any, theirs: Any) -> str:
    """A setting with our value and, in parentheses, the paper's. Both are as --set takes them."""

    def spell(value: Any) -> str:
        if value is None:
            return "none"
        return value if value and isinstance(value, str) else json.dumps(value)

    return f"{path}={spell(ours)} ({spell(theirs)})"


def sources(results: dict[str, Any], groups: Groups) -> list[str]:
    """The remarks that say where the figures come from."""
    scored = cells.select(groups, lambda rows: not cells.gap(rows))
    name = f" as {results['name']}" if "name" in results else ""
    return [
        f"Study: {results['study']}{name}, at scale {results['scale']}",
        *cells.describe("Data", scored, describe_data),
        *cells.describe(
            "Runs", groups, lambda row: f"seed {row['seed']}" if "seed" in row else None
        ),
        *cells.describe("Signature", scored, lambda row: row.get("signature")),
        *(
            line
            for field in cells.added_headers(results["rows"])
            for line in _signature_of(field, scored)
        ),
    ]


def _signature_of(field: str, groups: Groups) -> list[str]:
    return cells.describe(f"Signature of {field}", groups, lambda r: r.get(f"{field}_signature"))


def describe_data(row: Row) -> str:
    count = row.get("count")
    size = MISSING if count is None else f"{count:,}"
    sample = "a seeded sample of " * ("|sample:" in (row.get("signature") or ""))
    return f"{cells.name_split(row.get('split'))}, {sample}{size} example{'s' * (count != 1)}"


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


def _with_warnings(table: Table, rows: Iterable[Row]) -> Table:
    """Any one table may be copied alone, so each has the warnings of its own rows."""
    shown = {tuple(line[:2]) for block in table.blocks for line in block}
    own = [row for row in rows if (printable(row["system"]), printable(row["dataset"])) in shown]
    notes = (f"Note: {note}" for note in warning_notes(own))
    return dataclasses.replace(table, notes=[*table.notes, *notes])


def _departures(groups: Groups) -> list[str]:
    """Lists each setting that departs from the paper's recipe once.

    A line names a set of stages, and has the departures that exactly those stages share.
    """
    holders: dict[tuple[str, str], set[tuple[str, str]]] = {}
    for row, *_ in cells.each_system(groups):
        for setting, values in row.get("departures", {}).items():
            stage, _, path = setting.partition(".")
            key = (stage if path else "", spell_departure(path or stage, *values))
            holders.setdefault(key, set()).add((row["dataset"], row["system"]))

    places: dict[str, list[str]] = {}
    for (stage, change), held in holders.items():
        places.setdefault(change, []).append(_place(stage, held, groups))
    changes: dict[str, list[str]] = {}
    for change, where in places.items():
        changes.setdefault(", ".join(where), []).append(change)
    return [f"{where}: {', '.join(found)}" for where, found in changes.items()]


def _place(stage: str, held: set[tuple[str, str]], groups: Groups) -> str:
    """Where a departure applies. A stage's name is enough if every row with that stage has it."""
    having = cells.select(groups, lambda rows: stage in rows[0].get("stages", ())) or groups
    if len(held) == len(cells.each_system(having)):
        return stage or "every row"
    return f"{stage} ({cells.name_rows(held, having)})" if stage else cells.name_rows(held, having)


def _paper(rows: list[Row]) -> str | None:
    return rows[0].get("published", {}).get("paper")


def _beside_paper(paper: str, groups: Groups) -> Table:
    groups = cells.select(groups, lambda rows: _paper(rows) == paper)
    scored = cells.select(groups, lambda rows: not cells.gap(rows))
    unlike = cells.select(scored, lambda rows: rows[0]["published"]["obstacles"])
    published = [rows[0]["published"] for rows in cells.each_system(groups)]
    columns = _columns(published)
    names = {
        rows[0]["system"]: rows[0]["published"]["system"] for rows in cells.each_system(groups)
    }
    obstacles: dict[str, set[tuple[str, str]]] = {}
    for row, *_ in cells.each_system(unlike):
        for obstacle in row["published"]["obstacles"]:
            obstacles.setdefault(obstacle, set()).add((row["dataset"], row["system"]))
    reasons = [
        obstacle
        if len(held) == len(cells.each_system(scored))
        else f"{obstacle} ({cells.name_rows(held, scored)})"
        for obstacle, held in obstacles.items()
    ]
    return Table(
        title=f"Beside {paper}",
        header=[
            *NAME_HEADERS,
            *(header for name in columns for header in (name, "Paper", "Diff")),
            "Comparable",
        ],
        blocks=cells.lines(groups, lambda rows: _line_beside_paper(rows, columns)),
        notes=[f"Not comparable: {'; '.join(reasons)}."] if reasons else [],
        details=[
            *cells.describe("The paper's ROUGE", groups, lambda row: row["published"]["variant"]),
            *cells.describe("Ours here", scored, lambda row: row["published"]["signature"]),
            "Rows: " + "; ".join(f'{ours} is its "{its}"' for ours, its in names.items()),
            *cells.describe("Figures", groups, lambda row: row["published"]["source"]),
            published[0]["citation"],
        ],
    )


def _columns(published: list[Row]) -> Mapping[str, tuple[str, ...]]:
    """The columns beside a paper: the three of ROUGE, or else the scores that the paper reports."""
    reported = {field for entry in published for field in entry["figures"]}
    if reported.isdisjoint(cells.FURTHER_HEADERS):
        return _COLUMNS
    every = _COLUMNS | {header: (field,) for field, header in cells.FURTHER_HEADERS.items()}
    return {header: fields for header, fields in every.items() if reported.intersection(fields)}


def _line_beside_paper(rows: list[Row], columns: Mapping[str, tuple[str, ...]]) -> Iterator[str]:
    published, gap = rows[0]["published"], cells.gap(rows)
    for fields in columns.values():
        field = next((field for field in fields if field in published["figures"]), None)
        theirs = published["figures"].get(field)
        if field is None or gap:
            yield from (gap or MISSING, cells.number(theirs, 2), MISSING)
            continue
        ours = cells.mean([row["published"]["ours"] for row in rows], field)
        yield from (cells.number(ours, 2), cells.number(theirs, 2))
        yield cells.number(None if ours is None else ours - theirs, 2, sign="+")
    yield MISSING if gap else "no" if published["obstacles"] else "yes"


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


def _system_figure(figure: SystemFigure, groups: Groups) -> Table:
    field = figure.result_field
    holders = cells.select(groups, lambda rows: field in rows[0])
    return Table(
        title=figure.title,
        header=[*NAME_HEADERS, figure.header],
        blocks=cells.lines(holders, lambda rows: [cells.number(cells.mean(rows, field), 1)]),
        details=[figure.legend],
    )


def _intervals(groups: Groups, scores: dict[str, str]) -> Table:
    def line(rows: list[Row]) -> Iterator[str]:
        bounds = cells.interval(rows)
        return ("[{:.2f}, {:.2f}]".format(*bounds[f]) if f in bounds else MISSING for f in scores)

    return Table(
        name="intervals",
        title="95% intervals over the examples",
        header=[*NAME_HEADERS, *scores.values()],
        blocks=cells.lines(cells.select(groups, cells.interval), line),
        details=[
            "A bootstrap of the scored examples, with the trained models held fixed. "
            "It does not include the spread over seeds."
        ],
    )


def _repetition_and_novelty(groups: Groups, references: Mapping[str, Row]) -> Iterator[Table]:
    """Repetition and novelty, of the systems and of the reference summaries."""
    groups = {
        dataset: {**systems, _REFERENCES: [references[dataset]]}
        for dataset, systems in groups.items()
    }
    for title, (headers, meaning) in _TRAITS.items():
        yield _traits(title, headers, meaning, groups)


def _traits(title: str, headers: Mapping[str, str], meaning: str, groups: Groups) -> Table:
    cited: dict[str, None] = {}

    def line(rows: list[Row]) -> Iterator[str]:
        published = rows[0].get("published", {})
        for field in headers:
            decimals = 2 if field == "mean_p_gen" else 1
            ours = cells.number(cells.mean(rows, field), decimals)
            if (theirs := published.get("figures", {}).get(field)) is None:
                yield ours
            else:
                cited[f"{published['paper']}, {published['tables'][field]}"] = None
                yield f"{ours} ({theirs:.{decimals}f})"

    blocks = cells.lines(groups, line)
    remark = (
        f"In parentheses: {'; '.join(cited)}. The paper gives no formulas, so these are not "
        "strictly comparable."
    )
    return Table(
        title=title,
        header=[*NAME_HEADERS, *headers.values()],
        blocks=blocks,
        details=[meaning, *[remark] * bool(cited)],
    )


def _ranking(groups: Groups, pairs: Sequence[Row]) -> Table:
    def block(dataset: str, systems: dict[str, list[Row]]) -> Iterator[list[str]]:
        means = {
            name: statistics.fmean(row[part] for row in rows for part in ROUGE_PARTS)
            for name, rows in systems.items()
        }
        order = sorted(means, key=lambda name: -means[name])
        for name, below in zip(order, [*order[1:], ""], strict=True):
            lead = [MISSING, MISSING]
            if found := paired(pairs, dataset, (name, below), "rouge"):
                mean, low, high = found
                lead = [f"{mean:+z.2f}{'*' * (low > 0)}", f"[{low:+z.2f}, {high:+z.2f}]"]
            yield [name, dataset, f"{means[name]:.2f}", *lead]

    return Table(
        name="ranking",
        title="Ranking, with paired tests",
        header=[*NAME_HEADERS, "Mean", "Over next", "95% interval"],
        blocks=[list(block(*item)) for item in cells.select(groups, cells.is_ranked).items()],
        details=[_DIFFERENCES],
    )


def _costs(groups: Groups) -> Table:
    def of_training(field: str) -> Callable[[list[Row]], float | None]:
        return lambda rows: rows[0].get("cost", {}).get(field)

    groups = cells.select(groups, lambda rows: "cost" in rows[0] or SPEED in rows[0])
    columns = [  # Header, value, format, legend.
        ("Parameters", of_training("parameters"), ",", None),
        ("Frozen", of_training("frozen_parameters"), ",", _FROZEN),
        ("FLOPs", of_training("flops"), ".2e", _FLOPS),
        ("Summaries/s", lambda rows: cells.mean(rows, SPEED), ",.1f", _SPEED),
    ]
    systems = cells.each_system(groups)
    columns = [column for column in columns if column[0] == "FLOPs" or any(map(column[1], systems))]

    def line(rows: list[Row]) -> Iterator[str]:
        for _, read, form, _ in columns:
            yield MISSING if (x := read(rows)) is None else format(x, form).replace("e+", "e")

    timed = columns[-1][0] != "FLOPs"
    return Table(
        name="cost",
        title="Cost of training" + " and of decoding" * timed,
        header=[*NAME_HEADERS, *(header for header, *_ in columns)],
        blocks=cells.lines(groups, line),
        details=[meaning for *_, meaning in columns if meaning],
    )
