"""Gathers the examples that report.html shows, from the stages' files and the data.

The page's size is bounded, so `selection` chooses which examples it holds. Whatever is missing from
the workdir costs only the rows that need it.
"""

import itertools
import json
import logging
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.base.formats import read_record
from sumlab.data.dataset import Dataset
from sumlab.data.options import ReadOptions
from sumlab.metrics.example_scores import ExampleScores
from sumlab.metrics.prediction_files import read_predictions
from sumlab.metrics.predictions import Prediction
from sumlab.report import cells, findings, paper
from sumlab.report.cells import Row, printable
from sumlab.report.choice import MEAN
from sumlab.report.page.marks import Article, not_entailed, with_absent_facts
from sumlab.report.page.selection import select, standings
from sumlab.report.page.traces import Traces, load_traces
from sumlab.runs.documents import with_documents
from sumlab.runs.predict import PREDICTIONS
from sumlab.runs.results import ROUGE_PARTS
from sumlab.runs.score import EXAMPLE_SCORES
from sumlab.runs.workspace import Workspace

logger = logging.getLogger(__name__)

_Systems = dict[str, list[Row]]  # A row for each seed.

MOST_EXAMPLES = 120  # Of a dataset.
MOST_TRACED = 60  # The first of them. Each is decoded again, and its attention takes much room.
MOST_BYTES = 4_000_000  # Of all datasets' examples together.
LONGEST_ARTICLE, LONGEST_SUMMARY = 20_000, 3_000  # Characters.
_MOST_REFERENCES = 4


def gather(
    results: dict[str, Any], workdir: Path, wanted: Sequence[str] = ()
) -> tuple[list[dict[str, Any]], list[str]]:
    """The script's data for each dataset, and a line for each thing that is missing.

    The examples whose ids are `wanted` are held whatever their scores.
    """
    groups: dict[tuple[str, str], _Systems] = {}
    datasets, notes = [], []
    for name, systems in cells.group(results).items():
        gaps = []
        for system, runs in systems.items():
            if gap := cells.gap(runs):
                gaps.append(f"{system} ({gap})")
            else:
                groups.setdefault((name, runs[0]["split"]), {})[system] = runs
        notes += [f"No summaries of {name} from {'; '.join(gaps)}."] * bool(gaps)
    for (name, split), rows in groups.items():
        try:
            if name not in results.get("data", {}):
                raise InputError("These results do not say where the data is. Run the study again.")
            if found := list(_read_systems(rows, workdir / "stages", notes)):
                source = _open(results["data"][name], workdir)
                content = _dataset(source, found, wanted, MOST_BYTES // len(groups), notes)
                several = sum(other == name for other, _ in groups) > 1
                datasets.append({"name": printable(name + f", {split}" * several), **content})
        except (InputError, OSError) as error:
            notes.append(f"No examples of {name} are shown. {error}")
    held = {example["id"] for dataset in datasets for example in dataset["examples"]}
    for key in wanted:
        if key not in held:
            logger.warning("report.html lacks the example %r, for which it found no scores.", key)
    return datasets, [printable(note) for note in notes]


def embedded_size(content: Any) -> int:
    text = json.dumps(content, separators=(",", ":"))
    return len(text) + 5 * sum(map(text.count, "<>&'"))  # The page spells these as \uXXXX.


class _System(NamedTuple):
    name: str
    rows: list[Row]  # One for each seed.
    seed: int | None  # The one that is shown, if there is more than one.
    stage: Path
    fingerprints: dict[str, str]
    documents: Path | None  # The stage whose documents it read in place of the data's.
    predictions: dict[str, Prediction]
    scores: ExampleScores

    def values(self, field: str, ids: Sequence[str]) -> np.ndarray:
        if field == MEAN.field:
            return np.mean([self.values(part, ids) for part in ROUGE_PARTS], axis=0)
        if field not in self.scores.scores:
            return np.full(len(ids), np.nan)
        places = {key: place for place, key in enumerate(self.scores.ids)}
        return self.scores.scores[field][[places[key] for key in ids]]


def _read_systems(systems: _Systems, stages: Path, notes: list[str]) -> Iterator[_System]:
    lost = []
    for name, rows in systems.items():
        if found := next(filter(None, (_read_system(row, rows, stages) for row in rows)), None):
            yield found
        else:
            lost.append(name)
    if lost:
        notes.append(
            f"The summaries or scores of {'; '.join(lost)} on {rows[0]['dataset']} are gone from "
            "the workdir or damaged, so they are not shown."
        )


def _read_system(row: Row, rows: list[Row], stages: Path) -> _System | None:
    try:
        folders = {own.partition("-")[0]: stages / own for own in row["stages"].values()}
        stage = folders["predict"]
        scores = ExampleScores.read(folders["score"] / EXAMPLE_SCORES)
        record = read_record(stage / "stage.json")
        fingerprints, other = record["fingerprints"], record["parents"].get("documents")
        predictions = read_predictions(stage / PREDICTIONS).join(scores.ids, row["system"])
    except (InputError, OSError, KeyError):
        return None
    documents = other and stages / other["folder"]
    if documents and not documents.is_dir():
        return None
    name, seed = paper.label(row["system"], rows), row["seed"] if len(rows) > 1 else None
    return _System(name, rows, seed, stage, fingerprints, documents, predictions, scores)


def _dataset(
    source: Dataset, systems: list[_System], wanted: Sequence[str], room: int, notes: list[str]
) -> dict[str, Any]:
    rows = [system.rows[0] for system in systems]
    ids = [key for key in systems[0].scores.ids if all(key in s.predictions for s in systems)]
    if not ids:
        raise InputError("Its rows have no example in common.")
    deciding = findings.deciding_column(rows)
    headers = {deciding.field: deciding.header} | cells.score_headers(rows)
    headers |= {f: printable(f) for s in systems for f in s.scores.scores if f not in headers}
    # Six decimals keep the page small, and keep equal scores equal after a mean of three.
    values_MSN = np.round([[system.values(f, ids) for system in systems] for f in headers], 6)
    better = [cells.better(rows, field) for field in headers]
    scores_MSN = values_MSN * np.reshape(better, (-1, 1, 1))

    pair = _leaders(systems)
    selection = select(scores_MSN, pair, MOST_EXAMPLES)
    asked = [ids.index(key) for key in wanted if key in ids]
    chosen = list(dict.fromkeys(asked + selection.examples))
    examples = _read_examples(source, rows[0]["split"], systems, [ids[i] for i in chosen])
    traces = list(_traces(systems, examples[:MOST_TRACED], notes))
    held: dict[int, dict[str, Any]] = {}
    for index, example in zip(chosen, examples, strict=True):
        content = _example(example, systems, traces, values_MSN[:, :, index]) | {"position": index}
        if (room := room - embedded_size(content)) < 0 and held and index not in asked:
            break
        held[index] = content
    for draw, index in enumerate(itertools.takewhile(held.__contains__, selection.sample)):
        held[index]["draw"] = draw

    shown = cells.score_headers(rows).keys() - {"rougeL"}
    return {
        "count": len(ids),
        "metrics": [
            {"field": field, "name": name, "better": sign, "usual": field in shown}
            | {"decimals": 1 if np.any(np.abs(values_SN) > 1) else 2}
            for (field, name), sign, values_SN in zip(
                headers.items(), better, values_MSN, strict=True
            )
        ],
        "systems": [
            {"name": s.name, "seed": s.seed, "entailment": s.scores.unsupported is not None}
            for s in systems
        ],
        "pair": pair,
        "standings": standings(scores_MSN, held),
        "examples": list(held.values()),
    }


def _leaders(systems: Sequence[_System]) -> list[int]:
    """The best system and the second, which the page compares to begin with."""
    column = findings.deciding_column([system.rows[0] for system in systems])

    def rank(index: int) -> tuple[bool, float]:
        rows = systems[index].rows
        return bool(paper.advantage(rows)), -float(np.mean(column.values(rows) or 0))

    return sorted(range(len(systems)), key=rank)[:2]


def _traces(systems: list[_System], examples: list[Example], notes: list[str]) -> Iterator[Traces]:
    name = systems[0].rows[0]["dataset"]
    others = [system.name for system in systems if system.documents != systems[0].documents]
    if others:
        notes.append(
            f"The articles of {name} are as {systems[0].name} read them. These read another "
            f"version, so their attention is not shown: {'; '.join(others)}."
        )
    for system in systems:
        if system.name in others:
            yield {}
            continue
        found, reason = load_traces(system.stage, examples, system.predictions)
        if reason:
            notes.append(f"Attention and p_gen are missing for {system.name} on {name}: {reason}")
        yield {example.id: found.get(example.id) for example in examples}


def _example(
    example: Example, systems: list[_System], traces: list[Traces], values_MS: np.ndarray
) -> dict[str, Any]:
    article, outputs = Article(example), []
    for system, found, values in zip(systems, traces, values_MS.T.tolist(), strict=True):
        output = _summary(system.predictions[example.id].text, article, found.get(example.id))
        if system.scores.unsupported is None:
            doubts = with_absent_facts(output["text"], example.documents)
        else:
            doubts = not_entailed(output["text"], system.scores.unsupported.get(example.id, ()))
        scores = [None if math.isnan(value) else value for value in values]
        outputs.append(output | {"scores": scores, "unsupported": list(doubts)})
    return {
        "id": example.id,
        "query": example.query and _cut(example.query, LONGEST_SUMMARY),
        "article": _cut(example.text, LONGEST_ARTICLE),
        "references": [_summary(text, article) for text in example.references[:_MOST_REFERENCES]],
        "referenceCount": len(example.references),
        "outputs": outputs,
    }


def _open(entry: Row, workdir: Path) -> Dataset:
    options = {entry["spec"]: ReadOptions(**entry["options"])} if entry["options"] else {}
    return Workspace(workdir, entry.get("data_dir"), options=options).source(entry["spec"])


def _read_examples(
    dataset: Dataset, split: str, systems: list[_System], ids: list[str]
) -> list[Example]:
    if any(dataset.fingerprint(split) not in system.fingerprints.values() for system in systems):
        raise InputError("The data has changed since it was summarized. Run the study again.")
    if systems[0].documents:
        dataset = with_documents(dataset, systems[0].documents)
    found: dict[str, Example] = {}
    wanted = set(ids)
    for example in dataset.examples(split):
        if example.id in wanted:
            found[example.id] = example
            if len(found) == len(ids):
                return [found[key] for key in ids]
    raise InputError("The data lacks examples that were scored. Run the study again.")


def _summary(text: str, article: Article, trace: Row | None = None) -> dict[str, Any]:
    shown = _cut(text, LONGEST_SUMMARY)
    content = shown | article.mark(shown["text"])
    if trace and trace["steps"]:
        steps = [step for step in trace["steps"] if step[1] <= LONGEST_SUMMARY]
        content |= {"read": trace["read"], "steps": steps}
    return content


def _cut(text: str, limit: int) -> dict[str, Any]:
    return {"text": text[:limit], "omitted": max(0, len(text) - limit)}
