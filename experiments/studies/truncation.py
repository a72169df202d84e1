"""Asks how much of an article the pointer-generator should read, for a fixed cost of training.

    sumlab run --study=truncation --scale=cpu --workdir=runs

Each of the four rows with a fixed limit trains for 11 to 17 minutes on one core, and three more
rows have the same FLOPs.

At `cpu` scale every row reaches between 29.3 and 30.6 ROUGE-1 on CNN/DailyMail, far below lead-3,
and both of the paper's claims are within noise. It has not been run at `paper` scale. See
docs/results/truncation.md.
"""

import re
from collections.abc import Iterator

from sumlab.base.errors import InputError
from sumlab.runs.estimates import affordable_steps
from sumlab.runs.study import Cell, Setup, evaluate

from ..cli import launch
from ..recipes.pointer_generator import pointer
from ..recipes.scales import column
from .common import datasets, for_sweep, sampled

_SOURCE_LENGTHS = {
    "test": (8, 16),
    "demo": (24, 48, 96),
    "cpu": (100, 200, 400, 800),
    "paper": (100, 200, 400, 800),
}
_NOTE = (
    "Every row has the same training FLOPs, counted on full-length examples, "
    "so a shorter limit gets more steps."
)


def truncation(setup: Setup) -> Iterator[Cell]:
    """The pointer-generator by source limit, fixed or growing, at equal compute."""
    lengths = setup.sweep("training.source_length", _SOURCE_LENGTHS[column(setup.scale)])
    for data in datasets(setup, "cnn_dailymail"):
        model = for_sweep(setup, pointer(setup.scale, data))
        reference = setup.configured(model)  # Every row gets as many FLOPs as this.
        own = _schedules(sorted({*lengths}), reference.config.training.target_length, setup.scale)
        schedules = setup.sweep("training.schedule", defaults := list(own))
        for schedule in schedules:
            shortest = own[schedule] if schedules is defaults else _longest_source(schedule)
            if schedules is not defaults and max(lengths) < shortest:
                raise InputError(
                    f"The schedule {schedule} reads {shortest} tokens, which is more than any "
                    "row's limit. Raise training.source_length, or shorten the schedule."
                )
            for length in (length for length in lengths if length >= shortest):
                limits = {"source_length": length, "schedule": schedule}
                yield Cell(
                    system=f"{length} tokens" + (f", after {schedule}" if schedule else ""),
                    result=evaluate(model, data, sampled(setup, "validation")),
                    swept={f"training.{name}": value for name, value in limits.items()},
                    derived={"training.steps": affordable_steps(reference, limits)},
                    x=("Source limit, in tokens", length),
                    series=f"after {schedule}" if schedule else "fixed",
                    notes=(_NOTE,),
                )


def _schedules(lengths: list[int], target: int, scale: str) -> dict[str, int]:
    """The schedules to try: none, one jump, and one that passes through every length.

    Each maps to the shortest final limit that it is tried with.
    """
    schedules = {"": 0, f"{lengths[0]}/{target}:50%": lengths[0] + 1}
    if len(lengths) > 2 and scale != "cpu":
        steps = (f"{length}/{target}:{100 // len(lengths)}%" for length in lengths[:-1])
        schedules["+".join(steps)] = lengths[-1]
    return schedules


def _longest_source(schedule: str) -> int:
    """The schedule's longest source. A row with a lower limit would not follow its schedule."""
    return max(map(int, re.findall(r"(\d+)\s*/", schedule)), default=0)


if __name__ == "__main__":
    launch(__spec__)
