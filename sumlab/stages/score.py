"""The stage that scores predictions."""

import dataclasses
from pathlib import Path
from typing import ClassVar

from sumlab.formats import write_record
from sumlab.metrics import caveats
from sumlab.metrics.example_scores import score_examples
from sumlab.metrics.outputs import analyze
from sumlab.metrics.prediction_files import read_predictions
from sumlab.metrics.predictions import read_references
from sumlab.metrics.rouge import RougeConfig
from sumlab.stages.predict import PREDICTIONS, Predict
from sumlab.stages.stage import Stage
from sumlab.stages.workspace import Workspace

SCORES = "scores.json"
EXAMPLE_SCORES = "example_scores.json"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Score(Stage):
    kind: ClassVar[str] = "score"
    version: ClassVar[int] = 4

    name: str = "score"
    config: RougeConfig = dataclasses.field(default_factory=RougeConfig)
    predictions: Predict

    def fingerprints(self, workspace: Workspace) -> dict[str, str]:
        return {}  # The references are part of the parent's fingerprint.

    def run(self, folder: Path, workspace: Workspace) -> None:
        dataset, part = self.predictions.dataset(workspace), self.predictions.config
        references = read_references(part.examples(dataset))
        count = len(references)
        whole = workspace.dataset(self.predictions.data)
        drawn = (part.limit or part.sample) and whole.count_examples(part.split, count + 1) > count

        with caveats.collect() as warnings:
            listing = read_predictions(workspace.folder(self.predictions) / PREDICTIONS)
            predictions = listing.join(list(references), dataset.name)
            scores = score_examples(
                predictions,
                references,
                self.config,
                examples=part.examples(dataset),
                sample_seed=part.sample_seed if drawn else None,
            )
            figures, of_references = analyze(predictions, part.examples(dataset))
        scores = dataclasses.replace(scores, warnings=warnings)
        scores.write(folder / EXAMPLE_SCORES)
        record = {"scores": scores.summary() | figures, "references": of_references}
        write_record(folder / SCORES, record | {"split": dataset.find_split(part.split)})
