"""The stage that scores predictions, and reading back the scores of a whole study."""

import dataclasses
from pathlib import Path
from typing import ClassVar

from sumlab.base.errors import InputError
from sumlab.base.formats import read_record, write_record
from sumlab.metrics import reading
from sumlab.metrics.comparison import Group
from sumlab.metrics.example_scores import ExampleScores, score_examples
from sumlab.metrics.outputs import analyze
from sumlab.metrics.prediction_files import read_predictions
from sumlab.metrics.predictions import read_references
from sumlab.metrics.rouge import RougeConfig
from sumlab.runs.predict import PREDICTIONS, Predict
from sumlab.runs.stage import Stage
from sumlab.runs.workspace import Workspace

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

        with reading.collect_warnings() as warnings:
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


def read_study(workdir: Path, study: str) -> tuple[list[Group], list[str]]:
    """A finished study's scores on each example, grouped by dataset and split, and its notes."""
    path = workdir / study / "results.json"
    command = f"`sumlab run --study={study} --workdir={workdir}`"
    if not path.is_file():
        found = ", ".join(sorted(other.parent.name for other in workdir.glob("*/results.json")))
        cure = f"Choose --study from: {found}." if found else f"Run {command} first."
        raise InputError(f"There is no {path}. {cure}")
    results = read_record(path)
    try:
        cells = [
            (row["dataset"], row["split"], row["system"], row["stages"]["score"])
            for row in results["rows"]
        ]
    except (KeyError, TypeError):
        cells = []
    if not cells or not all(isinstance(field, str) for cell in cells for field in cell):
        raise InputError(f"{path} does not name its rows' stages. Run {command} again.")

    groups: dict[tuple[str, str], dict[str, list[ExampleScores]]] = {}
    for dataset, split, system, stage in cells:
        file = workdir / "stages" / stage / EXAMPLE_SCORES
        if not file.is_file():
            raise InputError(
                f"There is no {file}: it was deleted, or an older sumlab made the stage.\n"
                f"Run {command} again with the flags it had; models and summaries are reused."
            )
        runs = groups.setdefault((dataset, split), {}).setdefault(system, [])
        runs.append(ExampleScores.read(file))
    return [
        Group(systems=systems, labels={"dataset": dataset, "split": split})
        for (dataset, split), systems in groups.items()
    ], results.get("notes", [])
