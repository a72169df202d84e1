"""Fits a study's cells to the data and the models at hand, and says what that has changed."""

import dataclasses
import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from sumlab.base.errors import InputError
from sumlab.base.formats import read_record, write_record
from sumlab.data.dataset import UNSPLIT, training_split
from sumlab.runs.predict import Released
from sumlab.runs.stage import digest, lineage
from sumlab.runs.study import Cell
from sumlab.runs.train import Train
from sumlab.runs.workspace import Workspace

logger = logging.getLogger(__name__)

_LIMIT = "training.max_examples"
_COUNT = "count.json"


def with_data_at_hand(cells: Sequence[Cell], workspace: Workspace) -> list[Cell]:
    """If some optional cells have local data, leaves out the others in place of fetching theirs."""

    def absent_outputs(cell: Cell) -> Iterator[str]:
        stage = cell.result.predictions
        if isinstance(stage, Released) and stage.place(workspace) is None:
            yield f"Left out, since --data_dir lacks {stage.model.path}: {cell.system}."

    cells = _leave_out(cells, absent_outputs)
    names = list(dict.fromkeys(cell.result.data for cell in cells if cell.optional))
    local = [name for name in names if workspace.is_local(name)]
    if not local:
        return list(cells)
    absent = [name for name in names if name not in local]
    untrainable = [
        name for name in local if {"train", UNSPLIT}.isdisjoint(workspace.source(name).splits)
    ]
    notes = [
        f"Left out, {reason}: {', '.join(found)}."
        for reason, found in (
            ("since --data_dir lacks them (--data=NAME fetches one)", absent),
            ("for want of a train split", untrainable),
        )
        if found
    ]
    gone = {*absent, *untrainable}
    return _noted([c for c in cells if not (c.optional and c.result.data in gone)], notes)


def with_enough_examples(cells: Sequence[Cell], workspace: Workspace) -> list[Cell]:
    """Leaves out a row whose label stands for more training examples than the data has."""

    def shortfalls(cell: Cell) -> Iterator[str]:
        for stage in lineage(cell.result):
            if isinstance(stage, Train) and {_LIMIT, f"{stage.name}.{_LIMIT}"} & {*cell.swept}:
                wanted = stage.config.training.max_examples
                if wanted and (found := _count(stage, wanted, workspace)) < wanted:
                    yield (
                        f"Left out: the rows that train on {wanted:,} examples of "
                        f"{workspace.source(stage.data).name}, which has {found:,}."
                    )

    return _leave_out(cells, shortfalls)


def with_models_at_hand(cells: Sequence[Cell], workspace: Workspace) -> list[Cell]:
    """Uses a row's `reusable` models, if those of all its seeds are in the workdir."""

    def is_there(cell: Cell) -> bool:
        model = cell.reusable and cell.reusable.predictions.model
        return isinstance(model, Train) and not workspace.force and workspace.has(model)

    lacking = {(cell.system, cell.result.data) for cell in cells if not is_there(cell)}
    found, names = [], dict[str, None]()
    for cell in cells:
        if cell.reusable and (cell.system, cell.result.data) not in lacking:
            cell, names[cell.system] = dataclasses.replace(cell, result=cell.reusable), None
        found.append(cell)
    note = f"Found in the workdir, and so trained beyond the budget: {'; '.join(names)}."
    return _noted(found, [note] if names else [])


def _leave_out(cells: Sequence[Cell], reasons: Callable[[Cell], Iterator[str]]) -> list[Cell]:
    """Leaves out each cell for which there are `reasons`, and notes them."""
    judged = [(cell, list(reasons(cell))) for cell in cells]
    notes = dict.fromkeys(note for _, found in judged for note in found)
    return _noted([cell for cell, found in judged if not found], list(notes))


def _count(stage: Train, limit: int, workspace: Workspace) -> int:
    """The training rows, up to `limit`. The count is stored, since each job of a study needs it."""
    dataset = stage.source(workspace)
    split = training_split(dataset)

    def write(folder: Path) -> None:
        write_record(folder / _COUNT, {"count": dataset.count_examples(split, limit)})

    key = digest([dataset.fingerprint(split), dataset.reader_version, limit])
    folder = workspace.ensure(workspace.root / "cache" / f"count-{key}", write)
    return read_record(folder / _COUNT)["count"]


def _noted(cells: list[Cell], notes: Sequence[str]) -> list[Cell]:
    if notes and all(cell.yardstick for cell in cells):
        raise InputError(f"No row is left to run. {notes[-1]}\nGive more data, or ask for less.")
    for note in notes:
        logger.warning("%s", note)
    if not notes:
        return cells
    return [*cells[:-1], dataclasses.replace(cells[-1], notes=(*cells[-1].notes, *notes))]
