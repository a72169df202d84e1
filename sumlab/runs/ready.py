"""Rows for what needs no training here: a model, a baseline, or a file of someone's summaries."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from sumlab.base.errors import InputError
from sumlab.base.example import digest_document
from sumlab.base.files import split_label, user_path
from sumlab.data.dataset import training_split
from sumlab.data.jsonl import write_rows
from sumlab.data.questions import answer_fields
from sumlab.data.seeded_split import SeededSplit
from sumlab.metrics.prediction_files import read_predictions
from sumlab.metrics.predictions import Prediction, check_documents
from sumlab.runs.given import Given, GivenConfig
from sumlab.runs.predict import PREDICTIONS, Released, ReleasedOutputs
from sumlab.runs.score import Score
from sumlab.runs.study import Cell, Setup, Study, evaluate
from sumlab.runs.workspace import Workspace
from sumlab.systems.models import CONFIG, model_path, open_model
from sumlab.systems.system import find_named

_MODEL_FILES = (CONFIG, "config.json")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Outputs(Released):
    """Takes its summaries from a file, in any form that `sumlab score --predictions` takes."""

    def place(self, workspace: Workspace) -> Path:
        return user_path(self.model.path)

    def read(self, workspace: Workspace) -> dict[str, Prediction]:
        """The summary of each row to score. The file may cover the rest of the split too."""
        dataset, listing = workspace.dataset(self.data), read_predictions(self.place(workspace))
        owner = f"the {self.config.split} split of {dataset.name}"
        digests = {row.id: digest_document(row.text) for row in self.config.examples(dataset)}
        every_id = [row.id for row in dataset.examples(self.config.split)]
        source = workspace.source(self.data)
        if isinstance(source, SeededSplit) and len(listing.items) > len(every_id):
            every_id = [row.id for row in source.source.examples(training_split(source.source))]
        listing = listing.aligned(every_id, owner)
        held = set(listing.ids or ())
        listing.join([key for key in every_id if key in held or key in digests], owner)
        check_documents([(owner, digests), (listing.source, listing.documents())])
        rows = listing.join(list(digests), owner, limit=len(every_id))
        if count := sum(bool(row.trained_on) for row in rows.values()):
            raise InputError(
                f"The model behind {listing.source} was trained on {count:,} rows of {owner}. "
                "Give the summaries of a model that has not seen them."
            )
        return rows

    def run(self, folder: Path, workspace: Workspace) -> None:
        rows = (
            {"id": key, "summary": row.text, **answer_fields(row.answer, row.evidence)}
            for key, row in self.read(workspace).items()
        )
        write_rows(folder / PREDICTIONS, rows)


def with_models(study: Study, models: Sequence[str]) -> Study:
    """The study with a row for each MODEL or LABEL=MODEL, scored as its own rows are."""

    def extended(setup: Setup) -> Iterator[Cell]:
        yield from (cells := list(study(setup)))
        firsts = {cell.result.data: cell for cell in reversed(cells)}
        for label, model in map(labelled, models):
            for cell in reversed(firsts.values()):
                ranked = any(c.ranked for c in cells if c.result.data == cell.result.data)
                result = _scored_like(cell.result, model)
                yield Cell(system=label, result=result, optional=cell.optional, ranked=ranked)

    return extended if models else study


def with_fitting_outputs(cells: Sequence[Cell], workspace: Workspace) -> list[Cell]:
    """Keeps each file of summaries on the one dataset that it fits, before anything is trained."""
    faults: dict[str, dict[str, InputError | None]] = {}  # By file, and then by dataset.
    for stage in _outputs(cells):
        try:
            if stage.data not in faults.setdefault(stage.model.path, {}):
                faults[stage.model.path][stage.data] = None
                stage.read(workspace)
        except InputError as error:
            faults[stage.model.path][stage.data] = error
    for path, by_data in faults.items():
        fitting = [data for data, fault in by_data.items() if fault is None]
        if not fitting:
            raise InputError("\n".join(dict.fromkeys(map(str, by_data.values()))))
        if len(fitting) > 1:
            raise InputError(
                f"The rows of {path} would fit {' and '.join(fitting)} alike. Give one as --data."
            )
    misfits = [s for s in _outputs(cells) if faults[s.model.path][s.data]]
    kept = [cell for cell in cells if cell.result.predictions not in misfits]
    # Notes on what was left out ride on the last cell.
    notes = (note for cell in cells if cell.result.predictions in misfits for note in cell.notes)
    return [*kept[:-1], dataclasses.replace(kept[-1], notes=(*kept[-1].notes, *notes))]


def _outputs(cells: Iterable[Cell]) -> list[Outputs]:
    return [stage for cell in cells if isinstance(stage := cell.result.predictions, Outputs)]


def labelled(text: str) -> tuple[str, str]:
    label, model = split_label(text)
    if not model.strip():
        raise InputError("--model is empty. Give MODEL or LABEL=MODEL, or drop it.")
    is_here = os.path.exists(user_path(model))  # noqa: PTH110
    return label or (user_path(model).resolve().name if is_here else model), model


def _scored_like(other: Score, model: str) -> Score:
    data, part, path = other.data, other.predictions.config, model_path(model)
    is_model = any((path / name).is_file() for name in _MODEL_FILES)
    if not is_model and find_named(model):
        predictions = evaluate(model, data, part).predictions
    elif not is_model and path.exists():
        outputs = ReleasedOutputs(path=str(path))
        predictions = Outputs(
            model=outputs, data=data, config=dataclasses.replace(part, timed=False)
        )
    else:
        config = GivenConfig(search=open_model(path).system().search)
        predictions = evaluate(Given(config=config, data=data, init=path), data, part).predictions
    return Score(config=other.config, metrics=other.metrics, predictions=predictions, data=data)
