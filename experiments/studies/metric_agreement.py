"""Correlates each metric with the experts' ratings of 16 systems in SummEval (Fabbri et al. 2021).

    sumlab run --study=metric_agreement --scale=cpu --workdir=runs

It trains nothing. docs/results/metric_agreement.md has the results, and says how to get the data.
--metrics adds a metric of your own. `test` and `demo` scale spoil synthetic summaries in known
ways, and use no metric that needs a model.
"""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sumlab.base.config import keyed_values
from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.base.files import hash_files
from sumlab.base.formats import write_record
from sumlab.data.jsonl import read_rows, write_rows
from sumlab.metrics.metric import Chosen, choose
from sumlab.metrics.outputs import Source
from sumlab.runs.predict import PREDICTIONS, Predict, PredictConfig, ReleasedOutputs
from sumlab.runs.score import RATINGS, Score
from sumlab.runs.stage import Values
from sumlab.runs.study import Cell, Setup
from sumlab.runs.workspace import Workspace
from sumlab_zoo.metrics.bertscore import BertScore
from sumlab_zoo.metrics.faithfulness import Faithfulness

from ..cli import launch
from .common import datasets, held_out, is_synthetic

_DATA, _SYNTHETIC = "outputs/cnndm_summeval", "synthetic"
_SPOILED = {"one sentence swapped": 1, "two sentences swapped": 2, "three sentences swapped": 3}
_SYSTEMS = tuple(f"M{n}" for n in (0, 1, 2, 5, 8, 9, 10, 11, 12, 13, 14, 15, 17, 20, 22, 23))
_ASPECTS = ("coherence", "consistency", "fluency", "relevance")
# A larger sample holds every smaller one. Faithfulness's settings were chosen on the 30 articles
# that a sample of 70 leaves out, so up to that size the results are on unseen ones.
_CPU_SAMPLE = 70
_PUBLISHED = {
    "ROUGE-1": (0.167, 0.160, 0.115, 0.326),
    "ROUGE-2": (0.184, 0.187, 0.159, 0.290),
    "BERTScore": (0.284, 0.110, 0.193, 0.312),
    "UniEval": (0.575, 0.446, 0.449, 0.426),
}
_SOURCES = {
    "published": {name: dict(zip(_ASPECTS, x, strict=True)) for name, x in _PUBLISHED.items()},
    "notes": [
        "The ratings are the means of three experts' in Fabbri et al. (2021). Only the first "
        "reference is used. The published figures are for all 100 articles, and second-hand from "
        "Liu et al. (2023, G-Eval).",
        "The model and settings of faithfulness were chosen on the 30 articles that the "
        "sample of 70 leaves out, and so on none of those.",
    ],
}
_MADE_UP = {"notes": ["No person rated these. A rating falls with each sentence that was swapped."]}


def metric_agreement(setup: Setup) -> Iterator[Cell]:
    """How well each metric agrees with people."""
    metrics = choose(["absent_names", "absent_numbers", "corrected_rouge"])
    metrics += (Chosen("copied_bigrams", _copied_bigrams),)
    part = PredictConfig(sample=_CPU_SAMPLE) if setup.scale == "cpu" else held_out(setup, "test")
    if not is_synthetic(setup):
        metrics += (Chosen("bertscore", BertScore()), Chosen("faithfulness", Faithfulness()))
    for data in datasets(setup, _DATA):
        for system in _SPOILED if data == _SYNTHETIC else _SYSTEMS:
            outputs = Rated(model=ReleasedOutputs(path=system), data=data, config=part)
            yield Cell(
                system=system, result=RatedScore(predictions=outputs, data=data, metrics=metrics)
            )


def _copied_bigrams(summary: str, example: Example) -> float:
    """Copying is rated as consistent, so a measure of faithfulness should be read beside this."""
    source = Source(example.documents, "unicode")
    new = source.lacks(source.tokenize(summary), 2)
    return 100 * new.count(False) / max(1, len(new))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Rated(Predict):
    """Takes a system's summaries from the data's own rows, which hold their ratings too."""

    model: ReleasedOutputs  # Its path is the system's key in `outputs` and in `human_scores`.

    def fingerprints(self, workspace: Workspace) -> dict[str, str]:
        files = workspace.source(self.data).files()
        return super().fingerprints(workspace) | {"rated": hash_files(files)}

    def run(self, folder: Path, workspace: Workspace) -> None:
        rows = ({"id": key, "summary": text} for key, text, _ in self.read(workspace))
        write_rows(folder / PREDICTIONS, rows)

    def read(self, workspace: Workspace) -> Iterator[tuple[str, str, dict[str, float]]]:
        """Each example's id, summary and ratings."""
        dataset, system = workspace.source(self.data), self.model.path
        examples = list(self.config.examples(dataset))
        if self.data == _SYNTHETIC:
            yield from _spoil(examples, _SPOILED[system])
            return
        rows = {str(row.get("id")): row for path in dataset.files() for _, row in read_rows(path)}
        for key in (example.id for example in examples):
            try:
                text, ratings = (rows[key][part][system] for part in ("outputs", "human_scores"))
                values = np.asarray_chkfinite([ratings[aspect] for aspect in _ASPECTS], float)
                yield key, text.strip(), dict(zip(_ASPECTS, values.tolist(), strict=True))
            except (KeyError, TypeError, ValueError, AttributeError):
                raise InputError(
                    f"{self.data} lacks the summary or the ratings of {system} for id {key!r}. "
                    "docs/results/metric_agreement.md says how to get SummEval."
                ) from None


@dataclasses.dataclass(frozen=True, kw_only=True)
class RatedScore(Score):
    """Scores against the first reference, as the published figures do, and keeps the ratings."""

    predictions: Rated

    def settings(self, values: Values = keyed_values) -> dict[str, Any]:
        sources = _MADE_UP if self.data == _SYNTHETIC else _SOURCES
        return super().settings(values) | {"sources": sources}

    def examples(self, workspace: Workspace) -> Iterator[Example]:
        for example in super().examples(workspace):
            yield dataclasses.replace(example, references=example.references[:1])

    def run(self, folder: Path, workspace: Workspace) -> None:
        super().run(folder, workspace)
        each = [ratings for *_, ratings in self.predictions.read(workspace)]
        ratings = {aspect: [own[aspect] for own in each] for aspect in each[0]}
        write_record(folder / RATINGS, {"ratings": ratings, **self.settings()["sources"]})


def _spoil(examples: list[Example], count: int) -> Iterator[tuple[str, str, dict[str, float]]]:
    """Each reference, with its first `count` sentences swapped for those of the next example."""
    for example, other in zip(examples, [*examples[1:], examples[0]], strict=True):
        ours, theirs = example.reference.split("\n"), other.reference.split("\n")[:count]
        lines = [*theirs, *ours[count:]]
        yield example.id, "\n".join(lines), {"consistency": 5 - 4 * len(theirs) / len(lines)}


if __name__ == "__main__":
    launch(__spec__)
