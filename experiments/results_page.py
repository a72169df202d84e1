"""Generates the pages of docs/results/ from the results files that lie beside them.

    python -m experiments.results_page

Each study has a page, STUDY.md, and README.md is their index. Only the text between a page's two
marks is rewritten, so the remarks that follow it are edited in the page itself.
"""

import argparse
import collections
import dataclasses
import shlex
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from sumlab.base.errors import InputError
from sumlab.base.files import atomic_write
from sumlab.report import agreement, cells, describe_result, tables, text, verdicts
from sumlab.report.choice import Choice, usual_columns
from sumlab.report.plots import plan_charts, write_plots
from sumlab.runs.records import Record, read_results

from .studies import STUDIES, title
from .studies.claims import CLAIMS

Files = Mapping[Path, Record]

_START, _END = "<!-- generated -->", "<!-- end generated -->"
_NOT_RUN = "not yet run"
_MEASURES = {
    "rouge": "ROUGE",
    "duplicate_trigrams": "repeats",
    "support_em": "support EM",
    "answer_f1": "answer F1",
}
# Of a study's further tables, these hold its main finding. `sumlab report` prints the others.
_FURTHER_TABLES = ("Inconsistency", "Rank of the best summary", agreement.TITLE)
# The index explains the columns once, so a page keeps only the details that are its own.
_OWN_DETAILS = ("Data", "Runs", "Signature")
_JUDGED = "At this scale, [judged](README.md#verdicts) against the spread over {}:"
_NOVELTY = "novel_bigrams"  # It shows how far a model has drifted towards copying.
_PARTIAL = "Only [part of the data](README.md#the-data) was used."


def main() -> None:
    parser = argparse.ArgumentParser(description=title(sys.modules[__name__]))
    parser.add_argument("folder", nargs="?", type=Path, default=Path("docs/results"))
    folder = parser.parse_args().folder
    try:
        for path, content in pages(folder).items():
            with atomic_write(path) as temporary:
                temporary.write_text(content, encoding="utf-8")
        draw(folder)
    except InputError as error:
        sys.exit(str(error))


def pages(folder: Path) -> dict[Path, str]:
    """The text that the index and each study's page should have."""
    files = _read_files(folder)
    titles = {name: title(study).rstrip(".") for name, study in STUDIES.items()}
    titles |= {run["study"]: run["title"] for run in files.values() if run["study"] not in titles}
    sections = {"README": [_index(titles, files)]}
    for study, heading in titles.items():
        sections[study] = [f"# {text.escape(heading)}", *_study(study, files)]
    paths = {name: folder / f"{name}.md" for name in sections}
    return {path: _between_marks(path, sections[name]) for name, path in paths.items()}


def draw(folder: Path) -> None:
    """Fills the `plots` folder, and deletes any other PNG in it."""
    drawn = set()
    for path, results in _read_files(folder).items():
        shown = _plots(path, results)
        with tempfile.TemporaryDirectory() as scratch:
            for plot in write_plots(results, Path(scratch)) if shown else ():
                if plot.suffix == ".png" and plot.stem in shown:
                    drawn.add(target := folder / "plots" / shown[plot.stem])
                    with atomic_write(target) as temporary:
                        temporary.write_bytes(plot.read_bytes())
    for stale in set(folder.glob("plots/*.png")) - drawn:
        stale.unlink()


def _read_files(folder: Path) -> Files:
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}. Give the one that holds the results files.")
    paths = sorted(folder.glob("*.json"), key=lambda path: path.stem)  # A variant comes second.
    return {path: read_results(path) for path in paths}


def _is_variant(path: Path, results: Record) -> bool:
    """A further run, STUDY-SCALE-NAME.json. It gets one plot, and the index leaves it out."""
    return path.stem.startswith(f"{results['study']}-{results['scale']}-")


def _between_marks(page: Path, sections: Iterable[str]) -> str:
    content = page.read_text(encoding="utf-8") if page.exists() else f"{_START}{_END}\n"
    before, _, rest = content.partition(_START)
    if _END not in rest:
        raise InputError(f"{page} needs a line {_START} and a later line {_END}.")
    return before + "\n\n".join([_START, *sections, _END]) + rest.partition(_END)[2]


def _index(titles: Mapping[str, str], files: Files) -> str:
    lines = ["| Study | What it compares | Run at scale | Verdicts |", "|---|---|---|---|"]
    for study, heading in titles.items():
        runs = [r for p, r in files.items() if r["study"] == study and not _is_variant(p, r)]
        found = [verdict for run in runs for _, verdict in _judged(run, files)]
        found.sort(key=lambda v: (-verdicts.OUTCOMES.index(v.outcome), _outcome(v)))
        outcomes = [f"{n} {name}" for name, n in collections.Counter(map(_outcome, found)).items()]
        scales = ", ".join(run["scale"] for run in runs) or _NOT_RUN
        link = f"[`{study}`]({quote(study)}.md)"
        lines.append(f"| {link} | {text.escape(heading)} | {scales} | {', '.join(outcomes)} |")
    return "\n".join(lines)


def _study(study: str, files: Files) -> Iterator[str]:
    runs = {path: results for path, results in files.items() if results["study"] == study}
    for number, (path, results) in enumerate(runs.items()):
        if number:
            yield f"## {text.escape((results.get('name') or results['scale']).replace('_', ' '))}"
        yield from _run(path, results, files)
    if not runs:
        yield _command([f"--study={study}", "--scale=cpu"])
        yield "This study has no recorded run on real data, at any scale."
        if claims := [[claim.text, claim.source, _NOT_RUN] for claim in CLAIMS.get(study, ())]:
            yield _table(["Claim", "From", "Verdict"], claims)


def _run(path: Path, results: Record, files: Files) -> Iterator[str]:
    plots = [
        f"![{stem.replace('-', ' ')}](plots/{quote(name)})"
        for stem, name in _plots(path, results).items()
    ]
    yield from plots[:1]
    yield from _opening(results, files)
    table = tables.build(results, Choice(columns=_columns(results["rows"])))
    flags = results.get("command") or [f"--{name}={results[name]}" for name in ("study", "scale")]
    yield _command(flags)
    notes = [text.escape(note.removeprefix("Note: ")) for note in table.notes]
    if notes := list(dict.fromkeys(_PARTIAL if n.startswith("Incomplete") else n for n in notes)):
        yield "> " + " ".join(notes)
    details = [line for line in table.details if line.startswith(_OWN_DETAILS)]
    yield text.markdown_body(_shortened(dataclasses.replace(table, notes=[], details=details)))
    source = f"[{text.escape(path.name)}]({quote(path.name)})"
    yield f"From {source}. [The index](README.md#columns) explains the columns and verdicts."
    yield from (text.markdown_body(part) for part in table.more if part.title in _FURTHER_TABLES)
    if lines := [_evidence(*judged) for judged in _judged(results, files)]:
        yield _table(["Claim", "Verdict", "Deciding pair", "Difference", "Seed margin"], lines)
    yield from plots[1:]


def _opening(results: Record, files: Files) -> Iterator[str]:
    """A sentence for each claim that the run has tested, or else one that says who won."""
    tested: dict[verdicts.Claim, dict[str, list[str]]] = {}
    spread = "examples alone, since no seed margin is known"
    for claim, verdict in _judged(results, files):
        if verdict.outcome != verdicts.UNTESTED:
            tested.setdefault(claim, {}).setdefault(_outcome(verdict), []).append(verdict.dataset)
        if verdict.margin is not None:
            spread = "seeds and over examples"
    if not tested:
        yield text.escape(describe_result(results, list(files.values())))
        return
    lines = []
    for claim, outcomes in tested.items():
        found = (f"**{name}** on {text.escape(' and '.join(on))}" for name, on in outcomes.items())
        claimed = text.escape(f"“{claim.text}” ({claim.source})")
        lines.append(f"- {claimed} is {', and '.join(found)}.")
    yield from (_JUDGED.format(spread), "\n".join(lines))


def _columns(rows: Sequence[Record]) -> list[str]:
    """The usual columns but those that are all zeros, and novelty."""
    fields = [c.field for c in usual_columns(rows) if any(row.get(c.field) for row in rows)]
    return fields + [_NOVELTY] * any(row.get(_NOVELTY) for row in rows)


def _command(flags: Sequence[str]) -> str:
    command = shlex.join(["sumlab", "run", *flags, "--workdir=runs"])
    return f"```sh\n{cells.printable(command)}\n```"


def _shortened(table: cells.Table) -> cells.Table:
    """A table of one dataset names it once, below the rows, in place of a column."""
    if len(table.blocks) != 1:
        return table
    return dataclasses.replace(
        table,
        header=[table.header[0], *table.header[2:]],
        blocks=[[[system, *scores] for system, _, *scores in table.blocks[0]]],
        names=1,
        details=[f"Dataset: {table.blocks[0][0][1]}", *table.details],
    )


def _table(header: list[str], lines: list[list[str]]) -> str:
    return text.markdown_body(cells.Table(title="", header=header, blocks=[lines], names=3))


def _judged(results: Record, files: Files) -> Iterator[tuple[verdicts.Claim, verdicts.Verdict]]:
    """Every claim of the study. One that is about none of the run's datasets is not tested."""
    for claim in CLAIMS.get(results["study"], ()):
        found = list(verdicts.judge(claim, results, list(files.values())))
        for verdict in found or [verdicts.Verdict(verdicts.UNTESTED, dataset="")]:
            yield claim, verdict


def _outcome(verdict: verdicts.Verdict) -> str:
    decided = verdict.outcome in (verdicts.SUPPORTED, verdicts.CONTRADICTED)
    return verdict.outcome + " (examples only)" * (decided and verdict.margin is None)


def _evidence(claim: verdicts.Claim, verdict: verdicts.Verdict) -> list[str]:
    outcome, difference = _outcome(verdict), cells.MISSING
    if verdict.difference:
        mean, low, high = (cells.number(value, 2, "+") for value in verdict.difference)
        difference = f"{_MEASURES[claim.measure]} {mean} [{low}, {high}]"
    return [
        f"{claim.text} ({claim.source})",
        f"{outcome} on {verdict.dataset}" if verdict.dataset else outcome,
        " minus ".join(verdict.pair) if verdict.pair else cells.MISSING,
        difference,
        cells.number(verdict.margin, 2),
    ]


def _plots(path: Path, results: Record) -> dict[str, str]:
    """The file name of each plot that the page shows, by the plot's name in a workdir."""
    traits = ("repetition", "novelty") if results.get("analysis") else ()
    kinds = ("rouge1", "support_em", "quality", *traits)
    if results.get("agreement"):  # Its rows only supply the summaries.
        kinds = ("agreement-with-consistency",)
    stems = [stem for stem in plan_charts(results) if stem.startswith(kinds)]
    # The first opens the page, and CNN/DailyMail is where these small models work best.
    stems.sort(key=lambda stem: not (stem.startswith("rouge1") and stem.endswith("cnn_dailymail")))
    shown = stems[:1] if _is_variant(path, results) else stems
    return {stem: f"{path.stem}-{stem}.png" for stem in shown}


if __name__ == "__main__":
    main()
