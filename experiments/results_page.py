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
from sumlab.report import agreement, cells, tables, text, verdicts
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
    return {path: read_results(path) for path in sorted(folder.glob("*.json"))}


def _between_marks(page: Path, sections: Iterable[str]) -> str:
    content = page.read_text(encoding="utf-8") if page.exists() else f"{_START}{_END}\n"
    before, _, rest = content.partition(_START)
    if _END not in rest:
        raise InputError(f"{page} needs a line {_START} and a later line {_END}.")
    return before + "\n\n".join([_START, *sections, _END]) + rest.partition(_END)[2]


def _index(titles: Mapping[str, str], files: Files) -> str:
    lines = ["| Study | What it compares | Run at scale | Verdicts |", "|---|---|---|---|"]
    for study, heading in titles.items():
        runs = [results for results in files.values() if results["study"] == study]
        counts = collections.Counter(v.outcome for run in runs for _, v in _judged(run, files))
        outcomes = [f"{counts[name]} {name}" for name in verdicts.OUTCOMES[::-1] if counts[name]]
        scales = ", ".join(run["scale"] for run in runs) or _NOT_RUN
        link = f"[`{study}`]({quote(study)}.md)"
        lines.append(f"| {link} | {text.escape(heading)} | {scales} | {', '.join(outcomes)} |")
    return "\n".join(lines)


def _study(study: str, files: Files) -> Iterator[str]:
    runs = {path: results for path, results in files.items() if results["study"] == study}
    for path, results in runs.items():
        yield from _run(path, results, files)
    if not runs:
        yield _command([f"--study={study}", "--scale=cpu"])
        yield "This study has no recorded run on real data, at any scale."
        if claims := [[claim.text, claim.source, _NOT_RUN] for claim in CLAIMS.get(study, ())]:
            yield _table(["Claim", "From", "Verdict"], claims)


def _run(path: Path, results: Record, files: Files) -> Iterator[str]:
    table = tables.build(results)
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
    for stem, name in _plots(path, results).items():
        yield f"![{stem.replace('-', ' ')}](plots/{quote(name)})"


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


def _evidence(claim: verdicts.Claim, verdict: verdicts.Verdict) -> list[str]:
    outcome, difference = verdict.outcome, cells.MISSING
    if verdict.difference:
        mean, low, high = (cells.number(value, 2, "+") for value in verdict.difference)
        difference = f"{_MEASURES[claim.measure]} {mean} [{low}, {high}]"
        if verdict.margin is None and verdict.outcome != verdicts.NOISE:
            outcome += " (examples only)"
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
    return {s: f"{path.stem}-{s}.png" for s in plan_charts(results) if s.startswith(kinds)}


if __name__ == "__main__":
    main()
