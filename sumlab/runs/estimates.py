"""Each stage's parameters and arithmetic, by formula. It imports no JAX."""

import bisect
import dataclasses
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from sumlab.base.config import override
from sumlab.base.errors import InputError
from sumlab.decoding.config import SearchConfig
from sumlab.runs.given import Given
from sumlab.runs.predict import Predict
from sumlab.runs.stage import Stage, lineage, planned_key
from sumlab.runs.train import Train
from sumlab.systems import models
from sumlab.systems.system import Cost, Trainable
from sumlab.text.subwords import SHIFT

_MOST_STEPS = 2**31


class Estimate(NamedTuple):
    parameters: int
    flops: float  # Of all of a training's steps, or of decoding one example.
    vocabulary_known: bool = True
    frozen_parameters: int = 0


def estimate(stage: Stage) -> Estimate | None:
    """None for a stage that runs no network, or whose system gives no cost."""
    model = stage.model if isinstance(stage, Predict) else stage
    if not isinstance(model, Train | Given) or isinstance(stage, Given):
        return None
    size = vocab_size(model)
    if isinstance(stage, Train):
        found = _training(stage, size or 0)
    else:
        found = _decoding(model.config if isinstance(model, Train) else model.system(), size or 0)
    # If a model has parts, one of them brings the vocabulary, and the stage's `cost` counts it.
    has_parts = isinstance(model, Train) and bool(model.config.parts)
    return found and found._replace(vocabulary_known=size is not None or has_parts)


def affordable_steps(stage: Train, limits: Mapping[str, Any]) -> int:
    """The most steps that cost no more than the stage's own, if `training` has these settings."""
    size = vocab_size(stage) or 0
    budget = _training(stage, size)
    assert budget is not None
    # Any schedule ends before so many steps, so only a fault in `limits` raises here.
    config = override(stage.config.training, {**limits, "steps": _MOST_STEPS})

    def flops(steps: int) -> float:
        try:
            training = dataclasses.replace(config, steps=steps)
        except InputError:  # Too few for the schedule.
            return 0
        system = dataclasses.replace(stage.config, training=training)
        found = _training(dataclasses.replace(stage, config=system), size)
        assert found is not None
        return found.flops

    steps = bisect.bisect_right(range(1, _MOST_STEPS), budget.flops, key=flops)
    if not flops(steps):
        raise InputError(
            f"The compute of {stage.config.training.steps:,} steps ends before a limit of "
            f"{config.source_length} tokens is reached. Raise training.steps, or shorten the "
            "schedule or the limit."
        )
    return steps


def _training(stage: Train, ids: int) -> Estimate | None:
    config, flops = stage.config.training, 0.0
    passes = 4 if config.rematerialize else 3  # The backward pass counts as two.
    for phase in config.phases():
        if not (cost := stage.cost(ids, phase.source_length, phase.target_length)):
            return None
        flops += passes * cost.flops * config.batch_size * (phase.stop - phase.start)

    assert cost is not None
    frozen = stage.frozen_cost() or Cost(0, 0, 0)
    flops += frozen.flops * (config.max_examples or config.steps * config.batch_size)
    return Estimate(cost.parameters, flops, frozen_parameters=frozen.parameters)


def _decoding(system: Trainable, ids: int) -> Estimate | None:
    if not isinstance(search := system.search, SearchConfig):
        return None
    source = search.source_length or system.training.source_length
    cost, encoding = (system.cost(ids, source, steps) for steps in (search.max_length, 0))
    if not cost or not encoding:
        return None
    flops = encoding.flops + search.beam_size * (cost.flops - encoding.flops)
    return Estimate(cost.parameters, flops)


def vocab_size(stage: Train | Given) -> int | None:
    """The number of ids, if the plan tells it."""
    if isinstance(stage, Train) and stage.vocab:
        config = stage.vocab.config
        return config.size + (0 if config.kind == "word" else SHIFT)
    if isinstance(stage.init, Path):
        return models.vocab_size(stage.init)
    return None if stage.init is None else vocab_size(stage.init)


def number_stages(results: Iterable[Stage]) -> dict[str, tuple[int, Stage]]:
    """Each distinct stage by its planned key, numbered in running order."""
    numbered: dict[str, tuple[int, Stage]] = {}
    for stage in (member for result in results for member in lineage(result)):
        numbered.setdefault(planned_key(stage), (len(numbered) + 1, stage))
    return numbered
