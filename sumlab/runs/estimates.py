"""What a dry run prints: each stage's parameters, memory and arithmetic. It imports no JAX."""

import bisect
import dataclasses
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sumlab.base.config import override, unusual_values
from sumlab.base.errors import InputError
from sumlab.decoding.config import SearchConfig
from sumlab.runs.given import Given
from sumlab.runs.predict import Predict
from sumlab.runs.stage import Stage, lineage, planned_key
from sumlab.runs.train import Train
from sumlab.systems import models
from sumlab.systems.system import Cost, Trainable
from sumlab.text.subwords import SHIFT

_BYTES = {"float32": 4, "bfloat16": 2}
# How many numbers an optimizer keeps for each parameter. Too small to count are Adafactor's row and
# column of each matrix, and Muon's second number for embeddings and vectors.
_OPTIMIZER_STATE = {"adam": 2, "adagrad": 1, "adafactor": 0, "muon": 1}
_MOST_STEPS = 2**31
_PREFIXES = ("", "k", "M", "G", "T", "P", "E", "Z", "Y")


class Estimate(NamedTuple):
    parameters: int
    parts: dict[str, float]  # Bytes, by what they hold.
    flops: float  # Of all of a training's steps, or of decoding one example.
    sharded: bool  # Whether devices split the weights, and not only the batch.
    vocabulary_known: bool = True
    frozen_parameters: int = 0

    @property
    def memory(self) -> float:
        return sum(self.parts.values())

    def memory_on_each(self, devices: int) -> float:
        split = self.parts if self.sharded else ("activations", "search")
        return sum(part / devices if name in split else part for name, part in self.parts.items())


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

    assert cost is not None  # That of the last phase, which has the longest examples.
    weights, width = 4 * cost.parameters, _BYTES[config.choice.precision]
    rows = math.ceil(config.batch_size / config.choice.microbatches)
    parts = {
        "weights": weights + (width * cost.parameters if width < 4 else 0),  # And a narrow copy.
        "gradients": weights
        * (2 if config.choice.microbatches > 1 else 1),  # And their running sum.
        "optimizer": weights * _OPTIMIZER_STATE[config.optimizer.kind],
        "activations": width * cost.activations * rows,
    }
    parts = {name: part for name, part in parts.items() if part}
    frozen = stage.frozen_cost() or Cost(0, 0, 0)
    flops += frozen.flops * (config.max_examples or config.steps * config.batch_size)
    sharded = config.choice.layout == "fully_sharded"
    return Estimate(cost.parameters, parts, flops, sharded, frozen_parameters=frozen.parameters)


def _decoding(system: Trainable, ids: int) -> Estimate | None:
    if not isinstance(search := system.search, SearchConfig):
        return None
    source = search.source_length or system.training.source_length
    cost, encoding = (system.cost(ids, source, steps) for steps in (search.max_length, 0))
    if not cost or not encoding:
        return None
    width = _BYTES[search.precision]
    parts = {
        "weights": width * cost.parameters,
        "search": width * cost.search_state * search.batch_size,
    }
    flops = encoding.flops + search.beam_size * (cost.flops - encoding.flops)
    return Estimate(cost.parameters, parts, flops, search.layout == "fully_sharded")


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


def describe_plan(results: Sequence[Stage], devices: int = 1) -> Iterator[str]:
    """Each distinct stage with its settings and its cost, and then the totals."""
    numbered = number_stages(results)
    estimates = []
    for number, stage in numbered.values():
        parents = map(planned_key, stage.parents.values())
        after = "".join(f", after {numbered[key][0]}" for key in parents)
        yield f"{number:>3}. {stage.name} on {stage.data}{after}"
        if settings := " ".join(_spell(stage.settings(unusual_values))):
            yield f"     {settings}"
        if found := estimate(stage):
            estimates.append((stage, found))
            yield f"     {_describe(found, training=isinstance(stage, Train))}"
    if estimates:
        trainings = [found for stage, found in estimates if isinstance(stage, Train)]
        planned = sum(isinstance(stage, Train) for _, stage in numbered.values())
        yield (
            f"Total: {_scientific(sum(found.flops for found in trainings))} FLOPs of training in "
            + (f"{len(trainings)} of " if len(trainings) < planned else "")
            + f"{planned} stage{'' if planned == 1 else 's'}; "
            f"at most {_bytes(max(found.memory for _, found in estimates))} at a time."
        )
        yield "These are estimates for full-length examples, on one device."
        if devices > 1:
            most = max(found.memory_on_each(devices) for _, found in estimates)
            yield f"On {devices} devices, each holds at most {_bytes(most)}."


def _describe(found: Estimate, training: bool) -> str:
    size = f"{found.parameters:,} parameters"
    if not found.vocabulary_known:
        size += " besides the vocabulary, which no figure here counts"
    parts = ", ".join(f"{name} {_bytes(part)}" for name, part in found.parts.items())
    work = f"{_scientific(found.flops)} FLOPs" + ("" if training else " an example")
    return f"{size}; {_bytes(found.memory)} ({parts}); {work}"


def _scientific(value: float) -> str:
    return f"{value:.1e}".replace("e+0", "e").replace("e+", "e")


def _bytes(count: float) -> str:
    power = 0
    while count >= 999.5 and power + 1 < len(_PREFIXES):
        count, power = count / 1000, power + 1
    return f"{count:.3g} {_PREFIXES[power]}B"


def _spell(settings: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _spell(value, f"{prefix}{name}.") if value else [f"{prefix}{name}"]
        else:
            yield f"{prefix}{name}={value if isinstance(value, str) else json.dumps(value)}"
