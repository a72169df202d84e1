"""The stage that scores predictions."""

import dataclasses
from pathlib import Path
from typing import ClassVar

from sumlab.config import Config
from sumlab.data.jsonl import read_rows
from sumlab.formats import write_record
from sumlab.metrics.outputs import describe_outputs
from sumlab.metrics.predictions import read_predictions, score_examples
from sumlab.stages.predict import PREDICTIONS, Predict
from sumlab.stages.stage import Stage
from sumlab.stages.workspace import Workspace

SCORES = "scores.json"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Score(Stage):
    kind: ClassVar[str] = "score"

    name: str = "score"
    config: Config = dataclasses.field(default_factory=Config)
    predictions: Predict

    def fingerprints(self, workspace: Workspace) -> dict[str, str]:
        return {}  # The references are part of the parent's fingerprint.

    def run(self, folder: Path, workspace: Workspace) -> None:
        path, config = workspace.folder(self.predictions) / PREDICTIONS, self.predictions.config
        examples = workspace.dataset(self.data).examples(config.split, config.limit)
        scores = score_examples(read_predictions(path), examples)
        scores |= describe_outputs([row for _, row in read_rows(path)])
        write_record(folder / SCORES, {"scores": scores})
