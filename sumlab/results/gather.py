"""Builds the contents of results.json from a plan and the stages' files. It reads no dataset."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

from sumlab.formats import read_record
from sumlab.results import failures, states
from sumlab.results.curves import read_curves
from sumlab.results.stored import Record, warning_notes
from sumlab.results.uncertainty import FIELDS, add_intervals
from sumlab.stages.predict import SPEED
from sumlab.stages.score import SCORES
from sumlab.stages.train import RESULT

_LABEL = ("system", "dataset", "split", "seed")
_PLACE = ("x", "series", "swept", "model", "ranked")
_INTERVALS = ("interval", "mean_interval")
_WHOLE_SHARE = 0.99  # Of a training split. Its public copies differ by a few hundred examples.


def gather(plan: Record, root: Path, earlier: Record | None = None) -> Record:
    """`earlier` results spare the resampling, if their scores are the same."""
    state_of = functools.cache(functools.partial(states.state_of, root))
    rows, failed, missing = [], [], []
    notes = list(plan["notes"])
    references: Record = {}
    for position, cell in enumerate(plan["cells"]):
        folder = next((name for name in cell["stages"] if state_of(name) != "done"), None)
        if folder is None:
            row, flaws, of_references = _row(cell, plan, root / "stages")
            rows.append(row)
            notes += [*cell["notes"], *flaws.values()]
            references.setdefault(cell["dataset"], of_references | cell["references"])
            continue
        entry = _pick(cell, _LABEL)
        entry |= {"position": position, "stage": plan["stages"][folder]["name"], "folder": folder}
        if state_of(folder) == "failed":
            failed.append(entry | {"cause": failures.cause(root, folder)} | _context(cell))
        else:
            missing.append(entry | _context(cell))

    notes += warning_notes(rows)
    for cells, verdict in ((failed, "failed"), (missing, "are unfinished")):
        if cells:
            notes.append(
                f"{len(cells)} of {len(plan['cells'])} cells {verdict}. "
                "A system shows no score unless all its seeds have one."
            )
    results = _pick(plan, ("study", "title", "scale"))
    results |= {"notes": list(dict.fromkeys(notes)), "rows": rows, "failed": failed}
    results |= {"missing": missing, **_pick(plan, ("command", "data", "analysis"))}
    trainings = {name: stage["name"] for name, stage in _trainings(plan, list(plan["stages"]))}
    return results | {
        "references": references,
        "pairs": _pairs(results, root / "stages", earlier),
        "curves": read_curves(root / "stages", trainings),
    }


def _row(cell: Record, plan: Record, stages: Path) -> tuple[Record, dict[str, str], Record]:
    """Also what is amiss with its data, each by name and as a note, and its references' figures."""
    own = [folder for folder in cell["stages"] if folder != cell["rescored"]]
    record = read_record(stages / own[-1] / SCORES)
    row = _pick(cell, _LABEL) | record["scores"] | ({"oracle": True} if cell["oracle"] else {})
    row |= _pick(record, ("split",))  # Data without splits serves as whichever was asked for.
    flaws = dict(_scored_flaws(cell, row["count"]))
    trainings = list(_trainings(plan, own))
    for folder, stage in trainings:
        facts = read_record(stages / folder / RESULT)
        prefix = "" if folder == trainings[-1][0] else f"{stage['name']}_"
        row[f"{prefix}target_truncated"] = facts["target_truncated"]
        row[f"{prefix}validation_loss"] = facts["validation"]["loss"]
        if "bits_per_byte" in facts["validation"]:
            if stage["dataset"] != cell["dataset"]:  # Bits compare only on the same text.
                prefix = f"{stage['name']}_"
            row[f"{prefix}validation_bits_per_byte"] = facts["validation"]["bits_per_byte"]
        flaws |= _trained_flaws(stage, facts["examples"] + facts["dropped"])
    row["stages"] = {plan["stages"][folder]["name"]: folder for folder in own}
    row |= _context(cell) | _pick(cell, ("departures",))
    if trainings:
        flops = [stage["flops"] for _, stage in trainings]
        total = None if None in flops else sum(flops)
        parts = (read_record(stages / part / RESULT) for part in trainings[-1][1].get("parts", ()))
        row["cost"] = {"parameters": sum(f["parameters"] for f in (facts, *parts)), "flops": total}
        row["cost"] |= _pick(trainings[-1][1], ("frozen_parameters",))
    if cell.get("ranked") and (speed := stages / own[-2] / SPEED).exists():
        row["summaries_per_second"] = read_record(speed)["summaries_per_second"]
    if published := row.get("published"):
        scores = read_record(stages / cell["stages"][-1] / SCORES)["scores"]
        ours = {f: scores[f] for f in published["figures"] if f in FIELDS and f in scores}
        row["published"] = published | {"ours": ours, "signature": scores["signature"]}
        row["published"]["obstacles"] = [*published["obstacles"], *flaws]
        if warnings := [*row.get("warnings", ()), *scores.get("warnings", ())]:
            row["warnings"] = list(dict.fromkeys(warnings))
    return row, flaws, record["references"]


def _scored_flaws(cell: Record, count: int) -> Iterator[tuple[str, str]]:
    official, split, name = cell["official_count"], cell["split"], cell["dataset"]
    if official is not None and count != official:
        flaw = f"{'incomplete' if count < official else 'not the official'} {split} split"
        counts = f"{count:,} examples of {name} were scored, and the official one has {official:,}"
        yield flaw, f"{flaw.capitalize()}: {counts}."


def _trained_flaws(stage: Record, count: int) -> Iterator[tuple[str, str]]:
    official, name = stage["official_count"], stage["dataset"]
    if official is not None and count < _WHOLE_SHARE * official:
        counts = f"training read {count:,} examples, and the official one has {official:,}"
        yield f"incomplete train split of {name}", f"Incomplete train split of {name}: {counts}."


def _pairs(results: Record, stages: Path, earlier: Record | None) -> list[Record]:
    if earlier and "pairs" in earlier and _sampled(earlier) == _sampled(results):
        for row, before in zip(results["rows"], earlier["rows"], strict=True):
            row |= _pick(before, _INTERVALS)
        return earlier["pairs"]
    return add_intervals(results["rows"], stages, _sampled(results)[1])


def _sampled(results: Record) -> tuple[list[Record], set[tuple[str, str]]]:
    """All that the intervals depend on: the scores, and the systems that lack a seed."""
    unscored = [*results.get("failed", ()), *results.get("missing", ())]
    fields = (*_LABEL, "stages", *FIELDS, "duplicate_trigrams")
    scores = [_pick(row, fields) for row in results["rows"]]
    return scores, {(cell["dataset"], cell["system"]) for cell in unscored}


def _trainings(plan: Record, folders: Sequence[str]) -> Iterator[tuple[str, Record]]:
    return ((name, plan["stages"][name]) for name in folders if name.startswith("train-"))


def _context(cell: Record) -> Record:
    return _pick(cell, (*_PLACE, "published"))


def _pick(record: Record, fields: Sequence[str]) -> Record:
    return {field: record[field] for field in fields if field in record}
