"""The tables as a paper shows them, each of which has to be understood alone.

The main one has the best of each column in bold, and marks the differences from a baseline that
the paired tests found. A row is only ever set against rows that were scored on the same examples in
the same way. An oracle is set against none, and nor is a model that was trained on the examples.
A row that is there for scale cannot win, but may be chosen as the baseline.
"""

import dataclasses
import html
import re
import statistics
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sumlab.metrics import rouge
from sumlab.metrics.comparison import CONFIDENCE, holm
from sumlab.report import cells, tables
from sumlab.report.cells import Groups, Row, Table, printable
from sumlab.report.choice import MEAN, Choice, Column, legend
from sumlab.runs.results import MOST_PAIRED, RESAMPLES, paired, paired_p

BETTER, WORSE = "*", "†"
LEVEL = round(1 - CONFIDENCE, 9)
ORACLE, LEAKED = "oracle", "trained on these examples"
_TRAINED_ON = re.compile(r"was trained on ([\d,]+) of these")  # The scorer's warning.
_MOST_SEEN = 0.01  # Public sets repeat a few documents across their splits, which bars no model.
# The notes without which any of a study's tables could pass for more than it is.
_CAVEATS = ("Note: Synthetic data", "Note: Reduced scale", "Note: Incomplete")
_PROVENANCE = ("Study", "Data")


class Entry(NamedTuple):
    text: str
    bold: bool = False
    mark: str = ""


class Section(NamedTuple):
    """Rows that were scored alike. Each line starts with its label."""

    heading: str
    lines: list[list[Entry]]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sheet:
    """A table with its caption. Every string is printable, and not yet escaped."""

    name: str  # Empty for the main table.
    title: str
    explanation: str = ""  # The rest of the caption.
    header: list[str]
    sections: list[Section]
    notes: list[str]
    details: list[str]

    @property
    def caption(self) -> str:
        """It names the data of a single section, which then needs no heading."""
        headings = [section.heading for section in self.sections]
        place = f" ({headings[0]})" if len(headings) == 1 and headings[0] else ""
        return f"{self.title.rstrip('.')}{place}. {self.explanation}".strip()


class Block(NamedTuple):
    dataset: str
    heading: str
    systems: dict[str, list[Row]]

    def rivals(self) -> dict[str, list[Row]]:
        return {name: rows for name, rows in self.fair().items() if not rows[0].get("yardstick")}

    def fair(self) -> dict[str, list[Row]]:
        """The rows with a score that owes nothing to the answers."""
        return {n: r for n, r in self.systems.items() if not advantage(r) and not cells.gap(r)}


_Marks = dict[tuple[str, str, str], str]  # By dataset, system and field.


def sheets(results: dict[str, Any], choice: Choice | None = None) -> list[Sheet]:
    """The main table, and then the others."""
    choice = choice or Choice()
    table = tables.build(results, choice)
    groups = choice.pick_rows(cells.group(results))
    choice.check_baseline(cells.group(results))
    columns = choice.pick_columns(results["rows"])
    if not choice.columns:
        columns = [column for column in columns if column.is_score]
        # Older results have tests of the mean of three ROUGE scores, and of none by itself.
        older = any("p" not in pair for pair in results.get("pairs", ()))
        if older and choice.marks and columns[0].field in cells.ROUGE_HEADERS:
            columns.append(MEAN)
    found = [_ranked(results, groups, columns, choice, table)]

    plain = dataclasses.replace(choice, columns=(), marks=False)
    if others := [c for c in plain.pick_columns(results["rows"]) if not c.is_score]:
        sheet = _ranked(results, groups, others, plain, table)
        found.append(dataclasses.replace(sheet, name="outputs", title="Outputs and truncation"))
    parts = list(table.more)
    if table.departures:
        lines = [[line] for line in table.departures]
        header = ["Stages: settings"]
        parts.append(
            Table(name="departures", title=tables.DEPARTURES, header=header, blocks=[lines])
        )
    return found + [_further(part, table) for part in parts]


def html_table(results: dict[str, Any]) -> str:
    """The main table with its caption and notes, as HTML that needs no style sheet."""

    def cell(tag: str, entry: Entry, side: str) -> str:
        text = f"<b>{html.escape(entry.text)}</b>" if entry.bold else html.escape(entry.text)
        mark = f"<sup>{entry.mark}</sup>" if entry.mark else ""
        return f'<{tag} style="text-align:{side};padding:2px 8px">{text}{mark}</{tag}>'

    def line(tag: str, entries: Sequence[Entry]) -> str:
        sides = ["left", *["right"] * (len(entries) - 1)]
        return f"<tr>{''.join(map(cell, [tag] * len(entries), entries, sides))}</tr>"

    sheet = sheets(results)[0]
    # The classes keep a notebook from setting text between dollar signs as mathematics.
    output = ['<div class="tex2jax_ignore mathjax_ignore">', "<table>"]
    output.append(f'<caption style="text-align:left">{html.escape(sheet.caption)}</caption>')
    output.append(f"<thead>{line('th', [Entry(text) for text in sheet.header])}</thead>")
    for heading, lines in sheet.sections:
        output.append("<tbody>")
        if len(sheet.sections) > 1:
            span = f'colspan="{len(sheet.header)}" style="text-align:left"'
            output.append(f"<tr><th {span}><i>{html.escape(heading)}</i></th></tr>")
        output += [*(line("td", entries) for entries in lines), "</tbody>"]
    remarks = "<br>".join(map(html.escape, sheet.notes + sheet.details))
    return "\n".join([*output, "</table>", f"<p><small>{remarks}</small></p>", "</div>"])


def _further(part: Table, main: Table) -> Sheet:
    """One of the smaller tables, with the dataset as a heading in place of a column."""
    keep = [index for index in range(len(part.header)) if index != 1]
    return Sheet(
        name=part.name or part.title,
        title=part.title,
        header=[part.header[index] for index in keep],
        sections=[
            Section("".join(block[0][1:2]), [[Entry(line[i]) for i in keep] for line in block])
            for block in part.blocks
        ],
        notes=[*(note for note in main.notes if note.startswith(_CAVEATS)), *part.notes],
        details=[*part.details, *(line for line in main.details if line.startswith(_PROVENANCE))],
    )


def _ranked(
    results: dict[str, Any], groups: Groups, columns: list[Column], choice: Choice, table: Table
) -> Sheet:
    blocks = list(split_blocks(groups))
    marks, sentences = _test(results, blocks, columns, choice) if choice.marks else ({}, [])
    sections = [_section(block, columns, marks) for block in blocks]
    if any(entry.bold for section in sections for line in section.lines for entry in line):
        among = " among the rows on the same data" * (len(blocks) > 1)
        sentences.insert(0, f"Bold: the best of a column{among}{apart(groups)}.")
    return Sheet(
        name="",
        title=table.title,
        explanation=printable(" ".join(sentences)),
        header=["System", *(column.header + "↓" * (column.better < 0) for column in columns)],
        sections=sections,
        notes=table.notes,
        details=list(map(printable, [*legend(columns, groups), *tables.sources(results, groups)])),
    )


def advantage(rows: Sequence[Row]) -> str | None:
    """The label of a row that cannot win because it has seen the answers, or else None."""
    if rows[0].get("oracle"):
        return ORACLE
    for row in rows:
        found = _TRAINED_ON.search(" ".join(row.get("warnings", ())))
        if found and int(found[1].replace(",", "")) > _MOST_SEEN * row["count"]:
            return LEAKED
    return None


def apart(groups: Groups) -> str:
    """The end of a sentence on the best rows, which names those that cannot be among them."""
    found = set(map(advantage, cells.each_system(groups)))
    kinds = ["oracles"] * (ORACLE in found) + [f"models {LEAKED}"] * (LEAKED in found)
    kinds += ["rows for scale"] * any(r[0].get("yardstick") for r in cells.each_system(groups))
    return f", {' and '.join(kinds)} apart" if kinds else ""


def label(name: str, rows: Sequence[Row]) -> str:
    """A row's name, with its advantage unless the name says so already."""
    found = advantage(rows)
    return printable(f"{name} ({found})" if found and found not in name.lower() else name)


def split_blocks(groups: Groups) -> Iterator[Block]:
    """A dataset has several blocks if its rows differ in their examples or their scorer."""
    for dataset, systems in groups.items():
        kinds = {
            name: (tables.describe_data(rows[0]), rouge.comparable(rows[0].get("signature") or ""))
            for name, rows in systems.items()
            if not cells.gap(rows)
        }
        distinct = list(dict.fromkeys(kinds.values())) or [("", "")]
        varied = [len(set(values)) > 1 for values in zip(*distinct, strict=True)]
        for kind in distinct:
            told = (text for text, varies in zip(kind, varied, strict=True) if varies)
            own = {
                name: rows for name, rows in systems.items() if kinds.get(name, distinct[0]) == kind
            }
            yield Block(dataset, printable(", ".join([dataset, *told])), own)


def _section(block: Block, columns: Sequence[Column], marks: _Marks) -> Section:
    best = {column: best_rows(block, column) for column in columns}
    lines = []
    for name, rows in block.systems.items():
        entries = (
            Entry(c.text(rows), name in best[c], marks.get((block.dataset, name, c.field), ""))
            for c in columns
        )
        lines.append([Entry(label(name, rows)), *entries])
    return Section(block.heading, lines)


def best_rows(block: Block, column: Column) -> set[str]:
    """The rows with the best figure as it is printed, so that equal figures look alike."""
    shown = {
        name: column.better * float(format(statistics.fmean(values), column.form))
        for name, rows in block.rivals().items()
        if column.better and (values := column.values(rows))
    }
    return {name for name in shown if shown[name] == max(shown.values()) and len(shown) > 1}


class _Test(NamedTuple):
    block: Block
    systems: tuple[str, str]  # A row, and its baseline.
    column: Column
    lead: float


def _tests(
    groups: Groups, blocks: Sequence[Block], columns: Sequence[Column], chosen: str | None
) -> Iterator[_Test]:
    """Each figure that can be set against its baseline's. The baseline need not be shown."""
    whole = list(split_blocks(groups))
    for block in blocks:
        shown = block.rivals()
        alike = next(
            (b.fair() for b in whole if b.dataset == block.dataset and shown.keys() & b.rivals()),
            {},
        )
        baseline = next(iter(shown), "") if chosen is None else chosen
        for name, rows in shown.items() if baseline in alike else ():
            for column in columns:
                ours, theirs = column.values(rows), column.values(alike[baseline])
                if name != baseline and column.better and ours and theirs:
                    lead = statistics.fmean(ours) - statistics.fmean(theirs)
                    yield _Test(block, (name, baseline), column, lead)


def _test(
    results: dict[str, Any], blocks: Sequence[Block], columns: Sequence[Column], choice: Choice
) -> tuple[_Marks, list[str]]:
    """The marks, and the sentences that say what they mean and what was not tested."""
    pairs = results.get("pairs", ())
    wanted = list(_tests(cells.group(results), blocks, columns, choice.baseline))
    older = any("p" not in pair for pair in pairs)
    read = paired if older else paired_p
    found = [(t, read(pairs, t.block.dataset, t.systems, t.column.field)) for t in wanted]
    tests = [test for test, outcome in found if outcome is not None]
    outcomes: list[Any] = [outcome for _, outcome in found if outcome is not None]
    if not tests:
        contested = any(column.better for column in columns) and (
            choice.baseline is not None or any(len(block.rivals()) > 1 for block in blocks)
        )
        return {}, [f"No differences were tested{_limit(results, wanted)}."] * contested

    if older:
        differs = [low > 0 or high < 0 for _, low, high in outcomes]
        method = "95% paired bootstrap interval, not corrected for multiple comparisons"
    else:
        differs = [p < LEVEL for p in holm(outcomes)]
        method = f"paired randomization test, p < {LEVEL}"
        method += f" after Holm's correction for the {len(tests)} tests here" * (len(tests) > 1)
    marks = {
        (t.block.dataset, t.systems[0], t.column.field): BETTER
        if t.lead * t.column.better > 0
        else WORSE
        for t, significant in zip(tests, differs, strict=True)
        if significant
    }
    baselines = {test.block.heading: test.systems[1] for test in tests}
    named = "; ".join(f"“{name}” on {heading}" for heading, name in baselines.items())
    if len(set(baselines.values())) == 1:
        named = f"“{tests[0].systems[1]}”"
    sentences = [
        f"{BETTER} better and {WORSE} worse than {named} ({method}).",
        "The test covers the choice of examples, and not of training seeds.",
    ]
    if not older and len(tests) / (RESAMPLES + 1) >= LEVEL:
        sentences.append("With so many tests, none can reach that level.")
    if len(tested := dict.fromkeys(test.column.header for test in tests)) < len(columns):
        sentences.append(f"Tested: only {', '.join(tested)}.")
    untested = [b.heading for b in blocks if b.heading not in baselines and b.rivals()]
    done = {(test.block.heading, test.systems) for test in tests}
    untested += dict.fromkeys(
        f"“{t.systems[0]}” on {t.block.heading}"
        for t in wanted
        if t.block.heading in baselines and (t.block.heading, t.systems) not in done
    )
    if untested:
        sentences.append(f"Not tested: {'; '.join(untested)}{_limit(results, wanted)}.")
    return marks, sentences


def _limit(results: dict[str, Any], wanted: Sequence[_Test]) -> str:
    groups = cells.group(results)
    crowded = any(len(groups[test.block.dataset]) > MOST_PAIRED for test in wanted)
    return f" (a dataset may have at most {MOST_PAIRED} rows for that)" * crowded
