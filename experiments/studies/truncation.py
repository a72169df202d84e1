"""sumlab run --study=truncation --scale=cpu --workdir=runs"""

from collections.abc import Iterator

from sumlab.config import override
from sumlab.stages.study import Cell, Setup, evaluate
from sumlab.training.config import TrainingConfig

from ..recipes.pointer_generator import pointer
from .data import datasets, held_out

_SOURCE_LENGTHS = {
    "test": (8, 16),
    "demo": (24, 48, 96),
    "cpu": (100, 200, 400),
    "paper": (100, 200, 400, 800),
}


def truncation(setup: Setup) -> Iterator[Cell]:
    """The pointer-generator by source limit, fixed or growing, at an equal number of steps."""
    for data in datasets(setup, "cnn_dailymail"):
        model = pointer(setup.scale, data)
        result = evaluate(model, data, held_out(setup, "validation"))
        given = setup.sweep("training.source_length", _SOURCE_LENGTHS[setup.scale])
        lengths = [override(TrainingConfig(), {"source_length": n}).source_length for n in given]
        growing = f"{min(lengths)}/{model.config.training.target_length}:50%"
        for schedule in setup.sweep("training.schedule", ("", growing)):
            for length in lengths:
                if schedule is growing and length == min(lengths):
                    continue  # It would grow from its limit to its limit.
                yield Cell(
                    system=f"{length} tokens" + (f", after {schedule}" if schedule else ""),
                    result=result,
                    swept={"training.source_length": length, "training.schedule": schedule},
                )
