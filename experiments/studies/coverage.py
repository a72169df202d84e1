"""Asks which part of coverage stops the pointer-generator from repeating itself.

    sumlab run --study=coverage --scale=cpu --workdir=runs

Most rows share one pointer, which trains for 16 minutes on one core, and add about 4 minutes each.

At `cpu` scale coverage raises ROUGE-1 on CNN/DailyMail from 32.2 to 37.5, and trigram blocking to
37.8. It has not been run at `paper` scale. See docs/results/coverage.md.
"""

import dataclasses
from collections.abc import Iterator

from sumlab.base.config import flatten
from sumlab.runs.stage import configure
from sumlab.runs.study import Cell, Setup, evaluate
from sumlab.runs.train import Train

from ..cli import launch
from ..recipes.pointer_generator import pointer_coverage
from .common import datasets, for_sweep, lead, sampled

_WEIGHT, _BLOCKING = "model.coverage.loss_weight", "search.no_repeat_ngram"
_NOTE = "Every row has as many steps as the pointer and its late phase together."


def coverage(setup: Setup) -> Iterator[Cell]:
    """Coverage by the weight of its loss and by when it starts, against trigram blocking."""
    for data in datasets(setup, "cnn_dailymail"):
        yield from (dataclasses.replace(cell, notes=(_NOTE,)) for cell in _rows(setup, data))
        yield lead(data, sampled(setup, "validation"))


def _rows(setup: Setup, data: str) -> Iterator[Cell]:
    late = for_sweep(setup, pointer_coverage(setup.scale, data))
    assert isinstance(late.init, Train)
    part = sampled(setup, "validation")

    # The same second phase without coverage, so that its extra steps are not taken for its effect.
    control = evaluate(configure(late, {"coverage.model.coverage": False}), data, part)
    without = {"model.coverage": False, _BLOCKING: 0}
    yield Cell(system="no coverage", result=control, swept=without)
    for size in setup.sweep(_BLOCKING, (3,)):
        label = "trigram blocking" if size == 3 else f"{size}-gram blocking"
        if size:  # 0 is the row above.
            yield Cell(system=label, result=control, swept=without | {_BLOCKING: size})

    for weight in setup.sweep(_WEIGHT, (1,) if setup.scale == "test" else (0, 1, 2)):
        phases = {"pointer.model.coverage": False, "coverage.model.coverage": True}
        yield Cell(
            system=f"λ = {weight}, late",
            result=evaluate(late, data, part),
            swept={**phases, _WEIGHT: weight},
            x=("Weight of the coverage loss", weight),
            series="late",
        )

    steps = sum(setup.configured(stage).config.training.steps for stage in (late.init, late))
    same_model = {k: v for k, v in flatten(late.config).items() if k.startswith("model.coverage")}
    for weight in setup.sweep(_WEIGHT, (1,)):
        yield Cell(
            system=f"λ = {weight}, from step 0",
            result=evaluate(configure(late.init, same_model), data, part),
            swept={"model.coverage": True, _WEIGHT: weight},
            derived={"training.steps": steps},
            x=("Weight of the coverage loss", weight),
            series="from step 0",
        )


if __name__ == "__main__":
    launch(__spec__)
