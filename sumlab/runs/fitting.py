"""Chooses the precision, layout, microbatches and recomputation with which a training fits.

A plan chooses by formula. A run starts from that choice, and checks it with the compiler.
"""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from sumlab.base.config import LayoutKind
from sumlab.base.errors import InputError
from sumlab.runs.memory import training_memory
from sumlab.runs.train import Train
from sumlab.runtime.devices import CPU, Devices
from sumlab.training.config import Choice, TrainingConfig

_ROOM = 0.9  # The rest of a device holds the next batch, and what the allocator cannot use.
_COPIED_AT_MOST = 0.5  # Of the room. Larger weights and optimizers are split among the devices.
_MOST_FILLER = 1 / 8  # The share of empty rows that a number of microbatches may add.
_PLAINLY_FITS = 0.5  # On a CPU, a step within this share of the room is not compiled to be sure.


class Fit(NamedTuple):
    choice: Choice
    memory: float | None  # The bytes on each device, if they are known.
    room: float

    @property
    def fits(self) -> bool:
        return self.memory is None or self.memory <= self.room


def chosen(stage: Train, choice: Choice) -> Train:
    """The stage with nothing left open. It has another key, so it must not be stored."""
    training = dataclasses.replace(stage.config.training, **choice._asdict())
    return dataclasses.replace(stage, config=dataclasses.replace(stage.config, training=training))


def memory_of(stage: Train, vocab_size: int, devices: int) -> dict[str, float] | None:
    """The bytes on each device by formula, for the longest examples. None if it has no cost."""
    config = stage.config.training
    cost = stage.cost(vocab_size, config.source_length, config.target_length)
    return training_memory(cost, config, devices) if cost else None


def plan_fit(stage: Train, vocab_size: int, devices: Devices) -> Fit:
    """The first choice that fits by formula, or else the leanest."""
    room = _room(stage.config.training, devices)
    for choice in _choices(stage, vocab_size, devices):
        parts = memory_of(chosen(stage, choice), vocab_size, devices.number)
        if (fit := Fit(choice, sum(parts.values()) if parts else None, room)).fits:
            break
    return fit


def find_fit(
    stage: Train, vocab_size: int, devices: Devices, compiled: Callable[[Train], float]
) -> Fit:
    """The first choice that fits by `compiled`, which is infinite where the compiler gives up.

    Compiling is slow, so the formula passes over hopeless choices. Each miss corrects it.
    """
    config, choices = stage.config.training, _choices(stage, vocab_size, devices)
    room, correction = _room(config, devices), 1.0
    for choice in choices:
        candidate = chosen(stage, choice)
        guess = sum((memory_of(candidate, vocab_size, devices.number) or {}).values())
        if devices.name == CPU and not config.memory_gb and guess <= _PLAINLY_FITS * room:
            return Fit(choice, None, room)
        if guess * correction > room and choice != choices[-1]:
            continue
        if (fit := Fit(choice, needed := compiled(candidate), room)).fits:
            return fit
        if guess and math.isfinite(needed):
            correction = needed / guess
    raise InputError(f"{stage.name} does not fit {devices}. {shortfall(config, fit)}")


def shortfall(config: TrainingConfig, fit: Fit) -> str:
    """Why the leanest choice does not fit, and the cure."""
    assert fit.memory is not None
    needs = f"{fit.memory / 1e9:.3g} GB" if math.isfinite(fit.memory) else "more"
    given = {
        "precision": config.precision == "float32",
        "layout": config.layout == "data_parallel",
        "microbatches": config.microbatches is not None,
        "rematerialize": config.rematerialize is False,
        "memory_gb": config.memory_gb is not None,
    }
    fixed = " and ".join(f"training.{name}" for name, is_set in given.items() if is_set)
    return (
        f"Each has room for {fit.room / 1e9:.3g} GB, and a step needs {needs} ({fit.choice}).\n"
        + (f"Leave {fixed} unset, or use" if fixed else "Use")
        + " more devices, a smaller model or shorter length limits."
    )


def room_on(devices: Devices) -> float:
    return _ROOM * devices.memory


def _room(config: TrainingConfig, devices: Devices) -> float:
    return config.memory_gb * 1e9 if config.memory_gb else room_on(devices)


def _choices(stage: Train, vocab_size: int, devices: Devices) -> list[Choice]:
    """What the settings allow, from the fastest to the leanest.

    Microbatches come before recomputation, since they add no arithmetic.
    """
    config = stage.config.training
    precision = config.choice.precision
    if config.precision == "auto" and devices.bfloat16:
        precision = "bfloat16"
    parts = [config.microbatches] if config.microbatches else [*_microbatches(config, devices)]
    layouts: list[LayoutKind] = [config.choice.layout]
    if config.layout == "auto" and devices.number > 1:
        copied = chosen(stage, Choice(precision, "data_parallel", parts[-1], False))
        held = memory_of(copied, vocab_size, devices.number) or {}
        size = sum(held.get(name, 0) for name in ("weights", "gradients", "optimizer"))
        small = size <= _COPIED_AT_MOST * _room(config, devices)
        layouts = ["data_parallel", "fully_sharded"] if small else ["fully_sharded"]
    ways = [(layout, bool(config.rematerialize)) for layout in layouts]
    ways += [(layouts[-1], True)] if config.rematerialize is None else []
    return [Choice(precision, layout, count, again) for layout, again in ways for count in parts]


def _microbatches(config: TrainingConfig, devices: Devices) -> Iterator[int]:
    """Divisors of a device's rows, and powers of two where they come close to that."""
    rows = math.ceil(config.batch_size / devices.number)
    for count in range(1, rows + 1):
        filler = -rows % count
        if not filler or (count.bit_count() == 1 and filler <= _MOST_FILLER * rows):
            yield count
