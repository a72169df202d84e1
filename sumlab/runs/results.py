"""Builds the contents of results.json from a plan and the stages' files. It reads no dataset.

That is each cell's scores, their intervals over examples, the paired differences between systems,
and the settings in which a cell departs from another.
"""

import functools
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sumlab.base.config import keyed_values
from sumlab.base.formats import read_record
from sumlab.data import known
from sumlab.data.prepared import prepared_from
from sumlab.data.seeded_split import PREFIX
from sumlab.metrics import agreement, answers, rouge
from sumlab.metrics.comparison import bootstrap_intervals, paired_p_values
from sumlab.metrics.example_scores import ExampleScores
from sumlab.metrics.metric import added_in
from sumlab.metrics.outputs import ngrams, words_of
from sumlab.metrics.prediction_files import read_predictions
from sumlab.runs import states
from sumlab.runs.predict import PREDICTIONS, SPEED, Predict
from sumlab.runs.records import Record, warning_notes
from sumlab.runs.score import EXAMPLE_SCORES, RATINGS, SCORES, Score
from sumlab.runs.stage import lineage
from sumlab.runs.status import read_curves
from sumlab.runs.train import RESULT
from sumlab.systems.system import Baseline

ROUGE_PARTS = ("rouge1", "rouge2", "rougeLsum")  # The measure `rouge` is their mean.
MEASURES = ("rouge", "duplicate_trigrams", "support_em", "answer_f1")
FIELDS = (*rouge.METRICS, "rougeSU4", *answers.METRICS)  # A row has some of these scores.

RESAMPLES, _SEED = 10_000, 0  # As in `sumlab compare`, which therefore gives the same intervals.
MOST_PAIRED = 24  # Systems on one dataset. Their pairs grow with the square.

_Samples = dict[str, np.ndarray]  # By field or measure, a number for each example.
Settings = dict[str, dict[str, Any]]  # By stage, and then by path.

_LABEL = ("system", "dataset", "split", "seed")
_PLACE = ("x", "series", "swept", "model", "ranked", "yardstick")
_INTERVALS = ("interval", "mean_interval")
_WHOLE_SHARE = 0.99  # Of a training split. Its public copies differ by a few hundred examples.


def gather(plan: Record, root: Path, earlier: Record | None = None) -> Record:
    """The results of a plan. If `earlier` ones have the same scores, their intervals serve."""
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
            failed.append(entry | {"cause": states.cause_of_failure(root, folder)} | _context(cell))
        else:
            missing.append(entry | _context(cell))

    notes += warning_notes(rows)
    for cells, verdict in ((failed, "failed"), (missing, "are unfinished")):
        if cells:
            notes.append(
                f"{len(cells)} of {len(plan['cells'])} cells {verdict}. "
                "A system shows no score unless all its seeds have one."
            )
    results = _pick(plan, ("study", "name", "title", "scale"))
    results |= {"notes": list(dict.fromkeys(notes)), "rows": rows, "failed": failed}
    results |= {"missing": missing, **_pick(plan, ("command", "data", "analysis"))}
    trainings = {name: stage["name"] for name, stage in _trainings(plan, list(plan["stages"]))}
    return results | {
        **_agreement(rows, root / "stages"),
        "references": references,
        "pairs": _pairs(results, root / "stages", earlier),
        "curves": read_curves(root / "stages", trainings),
    }


def _row(cell: Record, plan: Record, stages: Path) -> tuple[Record, dict[str, str], Record]:
    """A cell's row, a note for each flaw of its data by name, and the figures of its references."""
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


def _agreement(rows: Sequence[Record], stages: Path) -> Record:
    """For each dataset, how the scores agree with any ratings that its score stages hold."""
    rated: dict[str, dict[Path, None]] = {}
    for row in rows:
        if ((folder := _folders(row, stages)["score"]) / RATINGS).exists():
            rated.setdefault(row["dataset"], {})[folder] = None
    found = []
    for dataset, folders in rated.items():
        scores = [ExampleScores.read(folder / EXAMPLE_SCORES) for folder in folders]
        ratings = [read_record(folder / RATINGS) for folder in folders]
        measured = agreement.measure(scores, [r["ratings"] for r in ratings], RESAMPLES, _SEED)
        found.append({"dataset": dataset, **measured, **_pick(ratings[0], ("notes", "published"))})
    return {"agreement": found} if found else {}


def _folders(row: Record, stages: Path) -> dict[str, Path]:
    """By kind of stage."""
    return {folder.partition("-")[0]: stages / folder for folder in row["stages"].values()}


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
    tested = earlier and "pairs" in earlier and all("p" in pair for pair in earlier["pairs"])
    if earlier and tested and _sampled(earlier) == _sampled(results):
        for row, before in zip(results["rows"], earlier["rows"], strict=True):
            row |= _pick(before, _INTERVALS)
        return earlier["pairs"]
    return add_intervals(results["rows"], stages, _sampled(results)[1])


def _sampled(results: Record) -> tuple[list[Record], set[tuple[str, str]]]:
    """All that the intervals depend on: the scores, and the systems that lack a seed."""
    unscored = [*results.get("failed", ()), *results.get("missing", ())]
    fields = (*_LABEL, "stages", *FIELDS, "duplicate_trigrams")
    scores = [_pick(row, (*fields, *added_in(row))) for row in results["rows"]]
    return scores, {(cell["dataset"], cell["system"]) for cell in unscored}


def _trainings(plan: Record, folders: Sequence[str]) -> Iterator[tuple[str, Record]]:
    return ((name, plan["stages"][name]) for name in folders if name.startswith("train-"))


def _context(cell: Record) -> Record:
    return _pick(cell, (*_PLACE, "published"))


def _pick(record: Record, fields: Sequence[str]) -> Record:
    return {field: record[field] for field in fields if field in record}


def add_intervals(
    rows: Sequence[Record], stages: Path, incomplete: Collection[tuple[str, str]]
) -> list[Record]:
    """Gives each row its intervals, and returns the paired differences.

    A system in `incomplete`, by dataset and name, lacks a seed, and so has no mean to compare.
    """
    groups: dict[tuple[str, str, str], dict[str, list[tuple[Record, _Samples]]]] = {}
    for row in rows:
        folders = _folders(row, stages)
        scores = ExampleScores.read(folders["score"] / EXAMPLE_SCORES)
        alike = row["dataset"], scores.references, rouge.comparable(scores.signature)
        systems = groups.setdefault(alike, {})
        systems.setdefault(row["system"], []).append((row, _samples(scores, folders["predict"])))

    pairs: list[Record] = []
    for (dataset, *_), systems in groups.items():
        wanted = [([row], "interval", one) for runs in systems.values() for row, one in runs]
        means = {}
        for system, runs in systems.items():
            if (dataset, system) not in incomplete:
                means[system] = _mean([samples for _, samples in runs])
                if len(runs) > 1:
                    wanted.append(([row for row, _ in runs], "mean_interval", means[system]))
        found = _intervals(samples[f] for rows, _, samples in wanted for f in _fields(rows[0]))
        for holders, name, _ in wanted:
            intervals = {field: next(found) for field in _fields(holders[0])}
            for row in holders:
                row[name] = intervals
        if len(means) <= MOST_PAIRED:
            pairs += _dataset_pairs(dataset, means, {s: systems[s][0][0] for s in means})
    return pairs


def _fields(row: Record) -> list[str]:
    return [*(field for field in FIELDS if field in row), *added_in(row)]


def paired(
    pairs: Sequence[Record], dataset: str, systems: tuple[str, str], measure: str
) -> list[float] | None:
    """The first system's lead over the second, with the two ends of its interval."""
    for stored in pairs:
        if measure not in stored:
            continue
        mean, low, high = stored[measure]
        if (stored["dataset"], stored["system"], stored["baseline"]) == (dataset, *systems):
            return [mean, low, high]
        if (stored["dataset"], stored["baseline"], stored["system"]) == (dataset, *systems):
            return [-mean, -high, -low]
    return None


def paired_p(
    pairs: Sequence[Record], dataset: str, systems: tuple[str, str], field: str
) -> float | None:
    """The uncorrected p-value of two systems' difference in one field."""
    for stored in pairs:
        if stored["dataset"] == dataset and {stored["system"], stored["baseline"]} == {*systems}:
            return stored.get("p", {}).get(field)
    return None


def _dataset_pairs(
    dataset: str, means: dict[str, _Samples], rows: dict[str, Record]
) -> Iterator[Record]:
    def alike(a: str, b: str, field: str) -> bool:
        return rows[a].get(f"{field}_signature") == rows[b].get(f"{field}_signature")

    tested = {
        (a, b): [field for field in means[a] if field in means[b] and alike(a, b, field)]
        for a, b in itertools.combinations(means, 2)
    }
    shared = {
        (a, b): [measure for measure in (*MEASURES, *added_in(rows[a])) if measure in fields]
        for (a, b), fields in tested.items()
    }
    found = _intervals(means[b][m] - means[a][m] for a, b in shared for m in shared[a, b])
    differences = (means[b][f] - means[a][f] for a, b in tested for f in tested[a, b])
    p_values = paired_p_values(differences, RESAMPLES, _SEED)
    for (baseline, system), measures in shared.items():
        pair: Record = {"dataset": dataset, "system": system, "baseline": baseline}
        for measure in measures:
            difference = float(np.mean(means[system][measure] - means[baseline][measure]))
            pair[measure] = [round(difference, 4), *next(found)]
        yield pair | {"p": {field: next(p_values) for field in tested[baseline, system]}}


def _samples(scores: ExampleScores, predict: Path) -> _Samples:
    order = sorted(range(len(scores.ids)), key=scores.ids.__getitem__)
    samples = {
        field: scores.scores[field][order]
        for field in (*FIELDS, *scores.signatures)
        if field in scores.scores
    }
    samples["rouge"] = np.mean([samples[field] for field in ROUGE_PARTS], axis=0)

    predictions = read_predictions(predict / PREDICTIONS).join(scores.ids, predict.name)
    trigrams = (list(ngrams(words_of(predictions[scores.ids[index]].text), 3)) for index in order)
    total, distinct = np.array([(len(found), len(set(found))) for found in trigrams]).T
    # Each example's share of the pooled rate, so that their mean is the rate in the tables.
    samples["duplicate_trigrams"] = 100 * (total - distinct) / (total.mean() or 1)
    return samples


def _mean(runs: Sequence[_Samples]) -> _Samples:
    return {name: np.mean([samples[name] for samples in runs], axis=0) for name in runs[0]}


def _intervals(samples: Iterator[np.ndarray]) -> Iterator[list[float]]:
    for low, high in bootstrap_intervals(samples, RESAMPLES, _SEED):
        yield [round(low, 4), round(high, 4)]


def settings_of(result: Score) -> Settings:
    """All that decides a cell's summaries, but for the seed."""
    settings: Settings = {}
    for stage in lineage(result.predictions):
        own = settings[stage.name] = dict(_by_path(keyed_values(stage.config)))
        own.pop("training.seed", None)
        own.pop("timed", None)  # It is in the key only so that a speed gets measured.
        if isinstance(init := getattr(stage, "init", None), Path):
            own["init"] = str(init)
        if not isinstance(stage, Predict):
            own["data"] = data_name(stage.data)
        elif isinstance(stage.model, Baseline):
            own |= (item for item in _by_path(keyed_values(stage.model)) if item[0] != "seed")
        else:
            settings[stage.model.name] |= _by_path(
                keyed_values(stage.model.config.search), "search."
            )
            settings[stage.model.name].pop("search.seed", None)
    return settings


def identify(spec: str) -> str | None:
    """The known dataset that `spec` names. One made from it, as by `mix:`, is another."""
    return None if re.match("(?!tfds:|hf:)[a-z]{2,}:", spec) else known.identify(spec)


def data_name(spec: str) -> str:
    """The same for every copy of a known dataset, and with or without a seeded split."""
    spec = prepared_from(spec.removeprefix(PREFIX))
    return identify(spec) or spec


def between(ours: Settings, theirs: Settings) -> dict[str, list[Any]]:
    """Each differing path with the two values. A stage that one side lacks is false there."""
    found: dict[str, list[Any]] = {}
    for stage in {**ours, **theirs}:
        if stage not in ours or stage not in theirs:
            found[stage] = [stage in ours, stage in theirs]
            continue
        for path, value in ours[stage].items():
            # A section that is off on one side differs once, and not in each of its settings.
            if value != (other := theirs[stage].get(path, None if path == "init" else value)):
                found[f"{stage}.{path}"] = [value, other]
    return found


def _by_path(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each dotted path with its value, which for a section that is on is True."""
    for name, value in values.items():
        yield prefix + name, True if isinstance(value, dict) else value
        if isinstance(value, dict):
            yield from _by_path(value, f"{prefix}{name}.")
