"""Runs the stages behind a study's cells. results.py reads what they leave."""

import contextlib
import logging
from collections.abc import Callable, Sequence

from sumlab.base.errors import InputError, TrainingError
from sumlab.base.formats import read_record
from sumlab.metrics.predictions import read_references
from sumlab.runs import states
from sumlab.runs.predict import PredictConfig
from sumlab.runs.score import SCORES
from sumlab.runs.stage import Stage
from sumlab.runs.study import Cell
from sumlab.runs.workspace import Workspace
from sumlab.runtime import hosts

logger = logging.getLogger(__name__)


def run_cells(
    lineages: Sequence[Sequence[Stage]],
    workspace: Workspace,
    obstacle: Callable[[Stage], str | None] = lambda stage: None,
) -> int:
    """Runs each cell's stages, and returns the number of cells that failed.

    A failed training fails the cells that need it, and no others. `obstacle` may give a reason to
    count a stage as failed without running it.
    """
    succeeded: dict[str, bool] = {}

    def succeeds(stage: Stage) -> bool:
        folder = workspace.folder(stage).name
        if folder not in succeeded:
            if cause := obstacle(stage):
                _record(stage, workspace, cause)
            succeeded[folder] = not cause and _attempt(stage, workspace)
        return succeeded[folder]

    return sum(not all(map(succeeds, stages)) for stages in lineages)


def _attempt(stage: Stage, workspace: Workspace) -> bool:
    if hosts.is_leader():
        states.forget_failure(workspace.root, workspace.folder(stage).name)
    try:
        workspace.complete(stage)
    except TrainingError as error:
        logger.warning("%s failed, and the study goes on without it: %s", stage.name, error)
        _record(stage, workspace, str(error) or "Training failed.")
        return False
    except Exception as error:
        with contextlib.suppress(OSError, InputError):  # The cause may be a full disk.
            _record(stage, workspace, str(error) or type(error).__name__)
        raise
    return True


def _record(stage: Stage, workspace: Workspace, cause: str) -> None:
    if hosts.is_leader():
        states.record_failure(workspace.root, workspace.folder(stage).name, cause)


def check_data(cells: Sequence[Cell], workspace: Workspace) -> list[int]:
    """The number of examples that each cell is scored on.

    Missing or faulty data should stop a study now, not after a day of training.
    """
    specs: dict[str, str] = {}
    for cell in cells:
        name = workspace.dataset(cell.result.data).name
        if specs.setdefault(name, cell.result.data) != cell.result.data:
            raise InputError(f"Two datasets are named {name}, so their rows would mix. Rename one.")
    counts: dict[tuple[str, PredictConfig], int] = {}

    def count(cell: Cell) -> int:
        if (scores := workspace.folder(cell.result) / SCORES).exists():
            return read_record(scores)["scores"]["count"]
        data, config = cell.result.data, cell.result.predictions.config
        if (data, config) not in counts:
            counts[data, config] = len(read_references(config.examples(workspace.source(data))))
        return counts[data, config]

    return list(map(count, cells))
