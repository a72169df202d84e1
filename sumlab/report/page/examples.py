"""Gathers the examples that report.html shows, from the stages' files and the data.

The page's size is bounded, so `select` chooses which examples it holds. `Article` then marks what
each summary copies from its article, and the words that the article lacks.
"""

import itertools
import json
import random
import re
from collections.abc import Iterable, Iterator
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
from sumlab.report import cells
from sumlab.report.cells import Row, printable
from sumlab.report.page.traces import Traces, load_traces
from sumlab.runs.documents import with_documents
from sumlab.runs.predict import PREDICTIONS
from sumlab.runs.score import EXAMPLE_SCORES
from sumlab.runs.workspace import Workspace
from sumlab.text.words import token_spans

SEED = 0

SHORTEST_COPY = 3  # Tokens. Shorter runs match by chance.

_ABSENT, _BREAK = "\0", "\1"

_Systems = dict[str, list[Row]]  # A row for each seed.

MOST_EXAMPLES = 60  # Of a dataset.
MOST_BYTES = 4_000_000  # Of all datasets' examples together.
LONGEST_ARTICLE, LONGEST_SUMMARY = 12_000, 3_000  # Characters.
_MOST_REFERENCES = 4
_METRICS = ("rouge1", "rouge2", "rougeLsum")  # The first decides who wins.


def gather(results: dict[str, Any], workdir: Path) -> tuple[list[dict[str, Any]], list[str]]:
    """The script's data for each dataset, and a line for each thing that is missing."""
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
                content = _dataset(name, source, split, found, MOST_BYTES // len(groups), notes)
                datasets.append({"name": printable(f"{name}, {split}"), **content})
        except (InputError, OSError) as error:
            notes.append(f"No examples of {name} are shown. {error}")
    return datasets, [printable(note) for note in notes]


class Selection(NamedTuple):
    examples: list[int]  # The most wanted first, so that any beginning of it is a fair selection.
    sample: list[int]  # Those of them that were drawn at random, in order.


def select(scores: np.ndarray, capacity: int) -> Selection:
    """Takes two of the biggest wins of one system over another for each random example.

    `scores` is [systems, examples], in whole numbers so that the page's script orders them alike.
    """
    systems, count = scores.shape
    sample = random.Random(SEED).sample(range(count), min(capacity, count))
    # Neighbours in the study come first, in case there are more pairs than places.
    pairs = sorted(itertools.permutations(range(systems), 2), key=lambda p: abs(p[0] - p[1]))
    rankings = [_wins(scores, *pair)[:capacity].tolist() for pair in pairs]
    by_rank = itertools.chain.from_iterable(itertools.zip_longest(*rankings))
    wins = iter(dict.fromkeys(example for example in by_rank if example is not None))
    chosen: dict[int, None] = {}
    for drawn, draw in enumerate(sample):
        more = chosen | dict.fromkeys([*itertools.islice(wins, 2), draw])
        if len(more) > capacity:
            return Selection(list(more)[:capacity], sample[:drawn])
        chosen = more
    return Selection(list(chosen), sample)


def count_wins(scores: np.ndarray, held: Iterable[int]) -> list[list[tuple[int, int]]]:
    """For each pair of systems: the number of wins, and how many of the biggest the page holds."""
    is_held = set(held).__contains__

    def count(winner: int, loser: int) -> tuple[int, int]:
        wins = _wins(scores, winner, loser)
        return len(wins), len(list(itertools.takewhile(is_held, wins)))

    return [[count(winner, loser) for loser in range(len(scores))] for winner in range(len(scores))]


class Article:
    """Finds phrases in an article by the tokens of novelty. Offsets are in `Example.text`."""

    def __init__(self, example: Example) -> None:
        # With a character for each distinct token, a phrase is a substring.
        self._codes: dict[str, str] = {}
        self._spans: list[tuple[int, int]] = []
        coded, offset = [], 0
        for document in example.documents:
            offset = example.text.index(document, offset)
            for token, start, end in token_spans(document):
                coded.append(self._codes.setdefault(token, chr(2 + len(self._codes))))
                self._spans.append((offset + start, offset + end))
            offset += len(document)
            coded.append(_BREAK)  # No phrase spans two documents.
            self._spans.append((offset, offset))
        self._coded = "".join(coded)

    def mark(self, summary: str) -> dict[str, Any]:
        """`novel` holds [start, end] and `copied` [start, end, start in the article, end there].

        Copies are the longest that can be had from left to right, within a line.
        """
        novel, copied = [], []
        for line in re.finditer(r"[^\n]+", summary):
            tokens = token_spans(line[0])
            spans = [(line.start() + start, line.start() + end) for _, start, end in tokens]
            coded = "".join(self._codes.get(token, _ABSENT) for token, _, _ in tokens)
            for run in re.finditer(f"{_ABSENT}+", coded):
                novel.append([spans[run.start()][0], spans[run.end() - 1][1]])
            first = 0
            while first < len(coded):
                place, length = self._longest(coded[first:])
                if length >= SHORTEST_COPY:
                    here = spans[first][0], spans[first + length - 1][1]
                    there = self._spans[place][0], self._spans[place + length - 1][1]
                    copied.append([*here, *there])
                first += length if length >= SHORTEST_COPY else 1
        return {"copied": copied, "novel": novel}

    def _longest(self, coded: str) -> tuple[int, int]:
        """The first place and the length of the longest beginning that the article has."""
        place = length = 0
        while length < len(coded) and (found := self._coded.find(coded[: length + 1], place)) >= 0:
            place, length = found, length + 1
        return place, length


def embedded_size(content: Any) -> int:
    text = json.dumps(content, separators=(",", ":"))
    return len(text) + 5 * sum(map(text.count, "<>&'"))  # The page spells these as \uXXXX.


def _wins(scores: np.ndarray, winner: int, loser: int) -> np.ndarray:
    """The examples on which `winner` scores higher, by falling margin. Ties keep their order."""
    margin = scores[winner] - scores[loser]
    return np.argsort(-margin, kind="stable")[: np.count_nonzero(margin > 0)]


class _System(NamedTuple):
    name: str
    seed: int | None  # If there is more than one.
    stage: Path
    fingerprints: dict[str, str]
    documents: Path | None  # The stage whose documents it read in place of the data's.
    predictions: dict[str, Prediction]
    scores: dict[str, list[int]]  # By id, in hundredths.


def _read_systems(rows: _Systems, stages: Path, notes: list[str]) -> Iterator[_System]:
    lost = []
    for name, (row, *other_seeds) in rows.items():
        try:
            folders = {own.partition("-")[0]: stages / own for own in row["stages"].values()}
            stage = folders["predict"]
            stored = ExampleScores.read(folders["score"] / EXAMPLE_SCORES)
            record = read_record(stage / "stage.json")
            fingerprints, other = record["fingerprints"], record["parents"].get("documents")
            predictions = read_predictions(stage / PREDICTIONS).join(stored.ids, name)
        except (InputError, OSError, KeyError):
            lost.append(name)
            continue
        hundredths = np.rint(100 * np.stack([stored.scores[m] for m in _METRICS], 1)).astype(int)
        scores = dict(zip(stored.ids, hundredths.tolist(), strict=True))
        seed = row["seed"] if other_seeds else None
        documents = other and stages / other["folder"]
        yield _System(printable(name), seed, stage, fingerprints, documents, predictions, scores)
    if lost:
        notes.append(
            f"The summaries or scores of {'; '.join(lost)} on {row['dataset']} are gone from the "
            "workdir or damaged, so they are not shown."
        )


def _dataset(
    name: str, source: Dataset, split: str, systems: list[_System], room: int, notes: list[str]
) -> dict[str, Any]:
    ids = [key for key in systems[0].scores if all(key in system.scores for system in systems)]
    scores = np.array([[system.scores[key][0] for key in ids] for system in systems])
    selection = select(scores, MOST_EXAMPLES)
    examples = _read_examples(source, split, systems, [ids[i] for i in selection.examples])
    traces: list[Traces] = []
    others = [system.name for system in systems if system.documents != systems[0].documents]
    if others:
        notes.append(
            f"The articles of {name} are as {systems[0].name} read them. These read another "
            f"version, so their attention is not shown: {'; '.join(others)}."
        )
    for system in systems:
        if system.name in others:
            traces.append({})
            continue
        found, reason = load_traces(system.stage, examples, system.predictions)
        traces.append(found)
        if reason:
            notes.append(f"Attention and p_gen are missing for {system.name} on {name}: {reason}")

    held: dict[int, dict[str, Any]] = {}
    for index, example in zip(selection.examples, examples, strict=True):
        article = Article(example)
        outputs = [
            _summary(system.predictions[example.id].text, article, found.get(example.id))
            | {"scores": system.scores[example.id]}
            for system, found in zip(systems, traces, strict=True)
        ]
        content = {
            "id": printable(example.id),
            "position": index,
            "draw": selection.sample.index(index) if index in selection.sample else None,
            "query": example.query and _cut(example.query, LONGEST_SUMMARY),
            "article": _cut(example.text, LONGEST_ARTICLE),
            "references": [
                _summary(text, article) for text in example.references[:_MOST_REFERENCES]
            ],
            "referenceCount": len(example.references),
            "outputs": outputs,
        }
        if (room := room - embedded_size(content)) < 0 and held:
            break
        held[index] = content
    return {
        "count": len(ids),
        "draws": len(list(itertools.takewhile(held.__contains__, selection.sample))),
        "systems": [{"name": system.name, "seed": system.seed} for system in systems],
        "wins": count_wins(scores, held),
        "examples": list(held.values()),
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
    for example in dataset.examples(split):
        if example.id in ids:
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
