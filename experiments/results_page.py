"""Rewrites the marked sections of docs/results.md from docs/results/*.json.

python -m experiments.results_page
"""

import argparse
import re
import shlex
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import quote

from sumlab.base.errors import InputError
from sumlab.base.files import atomic_write, unreadable
from sumlab.report import cells, tables, text, verdicts
from sumlab.report.plots import plan_charts, write_plots
from sumlab.runs.records import Record, read_results

from .studies import STUDIES
from .studies.claims import CLAIMS

Files = Mapping[Path, Record]

_NOT_RUN = "not yet run"
_MEASURES = {"rouge": "ROUGE", "duplicate_trigrams": "repeats"}
_MEASURES |= {"support_em": "support EM", "answer_f1": "answer F1"}


def rewritten(page: Path) -> str:
    """The page's new text. Its results lie in the folder of the same name."""
    try:
        content = page.read_text(encoding="utf-8")
    except OSError as error:
        raise unreadable(page, error) from error
    files = _read_files(page)
    for name, parts in (("claims", _claims(files)), ("studies", _studies(files))):
        start, end = f"<!-- generated: {name} -->", f"<!-- end: {name} -->"
        found = list(re.finditer(f"^{start}$.*?^{end}$", content, re.MULTILINE | re.DOTALL))
        if len(found) != 1:
            raise InputError(f"{page} needs a line {start} and a later line {end}, once each.")
        section = "\n\n".join([start, *filter(None, parts), end])
        content = content[: found[0].start()] + section + content[found[0].end() :]
    return content


def draw(page: Path) -> None:
    """Fills the page's `plots` folder, and deletes any other PNG in it."""
    folder, drawn = page.with_suffix("") / "plots", set()
    for path, results in _read_files(page).items():
        with tempfile.TemporaryDirectory() as scratch:
            shown = dict(_plots(path, results))
            for plot in write_plots(results, Path(scratch)) if shown else ():
                if plot.suffix == ".png" and plot.stem in shown:
                    drawn.add(folder / shown[plot.stem])
                    with atomic_write(folder / shown[plot.stem]) as temporary:
                        temporary.write_bytes(plot.read_bytes())
    for stale in set(folder.glob("*.png")) - drawn:
        stale.unlink()


def _read_files(page: Path) -> Files:
    """In the order of the studies."""
    files = {path: read_results(path) for path in sorted(page.with_suffix("").glob("*.json"))}
    order = {name: index for index, name in enumerate(STUDIES)}
    return dict(sorted(files.items(), key=lambda item: order.get(item[1]["study"], len(order))))


def _judged(results: Record, files: Files) -> Iterator[tuple[verdicts.Claim, verdicts.Verdict]]:
    for claim in CLAIMS.get(results["study"], ()):
        yield from ((claim, v) for v in verdicts.judge(claim, results, list(files.values())))


def _outcome(verdict: verdicts.Verdict) -> str:
    alone = verdict.difference and verdict.margin is None and verdict.outcome != verdicts.NOISE
    return verdict.outcome + " (examples only)" * bool(alone)


def _claims(files: Files) -> Iterator[str]:
    lines = []
    for study, claims in CLAIMS.items():
        runs = {path: results for path, results in files.items() if results["study"] == study}
        found: dict[verdicts.Claim, list[str]] = {claim: [] for claim in claims}
        for path, results in runs.items():
            for claim, verdict in _judged(results, files):
                run = f" in {path.stem}" * (len(runs) > 1)
                found[claim].append(f"{_outcome(verdict)} on {verdict.dataset}{run}")
        for claim, outcomes in found.items():
            outcome = "; ".join(outcomes) or (verdicts.UNTESTED if runs else _NOT_RUN)
            lines.append([study, claim.text, claim.source, outcome])
    header = ["Study", "Claim", "From", "Verdict"]
    yield text.markdown_body(cells.Table(title="", header=header, blocks=[lines], names=4))


def _studies(files: Files) -> Iterator[str]:
    for path, results in files.items():
        yield from _study(path, results, files)
    run = {results["study"] for results in files.values()}
    if waiting := [f"`{name}`" for name in STUDIES if name not in run]:
        yield from (f"## {_NOT_RUN.capitalize()}", ", ".join(waiting) + ".")


def _study(path: Path, results: Record, files: Files) -> Iterator[str]:
    table, link = tables.build(results), quote(path.parent.name)
    yield f"## {text.escape(table.title)}"
    yield f"From [{text.escape(path.name)}]({link}/{quote(path.name)})."
    flags = results.get("command") or [f"--{name}={results[name]}" for name in ("study", "scale")]
    command = cells.printable(shlex.join(["sumlab", "run", *flags, "--workdir=runs"]))
    yield f"```sh\n{command}\n```"
    yield text.markdown_body(table)
    if lines := [_evidence(*judged) for judged in _judged(results, files)]:
        header = ["Claim", "Dataset", "Verdict", "Deciding pair", "Difference", "Seed margin"]
        yield text.markdown_body(cells.Table(title="", header=header, blocks=[lines], names=4))
    for stem, name in _plots(path, results):
        yield f"![{stem.replace('-', ' ')}]({link}/plots/{quote(name)})"
    for part in table.more:
        yield from (f"### {text.escape(part.title)}", text.markdown_body(part))
    if table.departures:
        yield f"<details><summary>{tables.DEPARTURES}</summary>"
        yield from (text.bullets(table.departures), "</details>")


def _evidence(claim: verdicts.Claim, verdict: verdicts.Verdict) -> list[str]:
    difference = cells.MISSING
    if verdict.difference:
        mean, low, high = (cells.number(value, 2, "+") for value in verdict.difference)
        difference = f"{_MEASURES[claim.measure]} {mean} [{low}, {high}]"
    pair = " minus ".join(verdict.pair) if verdict.pair else cells.MISSING
    margin = cells.number(verdict.margin, 2)
    return [claim.text, verdict.dataset, _outcome(verdict), pair, difference, margin]


def _plots(path: Path, results: Record) -> Iterator[tuple[str, str]]:
    """The plots worth a place on the page, each by its own name and by its file's here."""
    traits = ("repetition", "novelty") if results.get("analysis") else ()
    kinds = ("rouge1", "support_em", "quality", *traits)
    stems = (stem for stem in plan_charts(results) if stem.startswith(kinds))
    return ((stem, f"{path.stem}-{stem}.png") for stem in stems)


def main() -> None:
    parser = argparse.ArgumentParser(description=(__doc__ or "").partition("\n")[0])
    parser.add_argument("page", nargs="?", type=Path, default=Path("docs/results.md"))
    page = parser.parse_args().page
    try:
        content = rewritten(page)
        draw(page)
        with atomic_write(page) as temporary:
            temporary.write_text(content, encoding="utf-8")
    except InputError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
