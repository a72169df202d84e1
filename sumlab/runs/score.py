"""The stage that scores predictions, and reading back the scores of a whole study."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

from sumlab.base.config import keyed_values
from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.base.formats import read_record, write_record
from sumlab.base.own_code import Code
from sumlab.metrics import reading
from sumlab.metrics.comparison import Group
from sumlab.metrics.example_scores import ExampleScores, score_examples
from sumlab.metrics.metric import Chosen
from sumlab.metrics.outputs import analyze
from sumlab.metrics.prediction_files import read_predictions
from sumlab.metrics.predictions import read_references
from sumlab.metrics.rouge import RougeConfig
from sumlab.runs.predict import PREDICTIONS, Predict
from sumlab.runs.stage import Stage, Values, code_behind
from sumlab.runs.workspace import Workspace

SCORES = "scores.json"
EXAMPLE_SCORES = "example_scores.json"
RATINGS = "ratings.json"  # What people made of each summary, where a study has that.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Score(Stage):
    kind: ClassVar[str] = "score"
    version: ClassVar[int] = 4

    name: str = "score"
    config: RougeConfig = dataclasses.field(default_factory=RougeConfig)
    predictions: Predict
    metrics: tuple[Chosen, ...] = ()  # Besides ROUGE. With none, they leave no trace in the key.

    def with_metrics(self, metrics: Sequence[Chosen]) -> Self:
        """It keeps those of its own that have other names."""
        by_name = {metric.name: metric for metric in (*self.metrics, *metrics)}
        return dataclasses.replace(self, metrics=tuple(by_name.values()))

    def settings(self, values: Values = keyed_values) -> dict[str, Any]:
        added = {f"{m.name}@{m.config.version}": values(m.config) for m in self.metrics}
        return super().settings(values) | ({"metrics": added} if added else {})

    def own_code(self) -> list[Code]:
        own = (code for chosen in self.metrics for code in code_behind(chosen.metric))
        return sorted({*super().own_code(), *own})

    def paths(self) -> list[str]:
        return [*super().paths(), *(path for metric in self.metrics for path in metric.paths())]

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        metrics = tuple(metric.with_settings(settings) for metric in self.metrics)
        return dataclasses.replace(super().with_settings(settings), metrics=metrics)

    def fingerprints(self, workspace: Workspace) -> dict[str, str]:
        """Only the metrics' models, since the references are part of the parent's."""
        return {m.name: found for m in self.metrics if (found := m.config.fingerprint())}

    def examples(self, workspace: Workspace) -> Iterator[Example]:
        return self.predictions.config.examples(self.predictions.dataset(workspace))

    def run(self, folder: Path, workspace: Workspace) -> None:
        dataset, part = self.predictions.dataset(workspace), self.predictions.config
        references = read_references(self.examples(workspace))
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
                examples=self.examples(workspace),
                sample_seed=part.sample_seed if drawn else None,
                metrics=self.metrics,
            )
            figures, of_references = analyze(predictions, self.examples(workspace))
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
