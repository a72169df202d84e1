"""Fits a system's trainings to a number of FLOPs, as `--dry_run` counts them."""

import math
from collections.abc import Sequence
from typing import Any, Literal

from pegasus_gsg.gap_config import GapConfig
from sumlab.base.errors import InputError
from sumlab.runs.estimates import estimate
from sumlab.runs.predict import PredictConfig
from sumlab.runs.stage import StageT, configure, lineage
from sumlab.runs.study import Setup
from sumlab.runs.train import Train

# § The data that studies use at each scale, unless --data and --corpus name other.

_SYNTHETIC_SCALES = ("test", "demo")


def is_synthetic(setup: Setup) -> bool:
    return setup.scale in _SYNTHETIC_SCALES


def datasets(setup: Setup, *real: str) -> Sequence[str]:
    return setup.datasets or (["synthetic"] if is_synthetic(setup) else real)


def pretraining_corpus(setup: Setup) -> str:
    """With --data and no --corpus, the vocabulary and the pretraining come from that data too."""
    return setup.corpus or datasets(setup, "c4" if setup.scale == "paper" else "cnn_dailymail")[0]


def held_out(setup: Setup, split: Literal["validation", "test"]) -> PredictConfig:
    """Comparisons of systems report on test. Sweeps choose a setting, so they use validation."""
    return PredictConfig(split=split, limit=8 if setup.scale == "test" else None)


# § What a cell of a sweep may spend. Sweeps build on these, and so share the cells they can.
# §
# § At `cpu` scale a cell takes 10 to 15 minutes on two cores. Other scales keep the recipes' sizes.

_SWEEPS: dict[str, dict[str, Any]] = {
    "cpu": {
        "pointer.training.steps": 1800,
        "pointer.training.schedule": "100/80:50%",  # That of `truncation`'s growing rows.
        "coverage.training.steps": 300,
        "pretrain.training.steps": 600,
        "finetune.training.steps": 700,
    },
}
_SAMPLES = {"cpu": {"validation": 1000, "test": 2000}}


def for_sweep(setup: Setup, stage: StageT) -> StageT:
    return configure(stage, _SWEEPS.get(setup.scale, {}))


def sampled(setup: Setup, split: Literal["validation", "test"]) -> PredictConfig:
    """The split, or as much of it as the scale affords to decode for every cell."""
    size = _SAMPLES.get(setup.scale, {}).get(split)
    return PredictConfig(split=split, sample=size) if size else held_out(setup, split)


# § Settings that would leave a PEGASUS row's label untrue without touching a swept value.


def objective_of(setup: Setup, pretrained: Train) -> GapConfig:
    """Refuses a pretraining that would read the summaries."""
    if (gaps := getattr(setup.configured(pretrained).config, "gaps", None)) is None:
        raise InputError(
            "This study pretrains, which the settings have switched off. Drop gaps=false."
        )
    return gaps


def gap_sentences_of(setup: Setup, pretrained: Train) -> GapConfig:
    """Refuses one without gap sentences, too."""
    if (gaps := objective_of(setup, pretrained)).strategy == "none":
        raise InputError(
            "This study's rows stand for gap sentences, which the settings have switched off. "
            "Drop gaps.preset=mlm or gaps.strategy=none; the study `objective` has such a row."
        )
    return gaps


def flops_of(model: Train) -> float:
    """Of all the trainings behind it."""
    estimates = [estimate(stage) for stage in _trainings(model)]
    if not all(estimates):
        raise InputError(
            f"{model.name} has no estimate of its FLOPs, so it cannot be fitted to a budget. "
            "In compare, --set=flops=inf lifts that."
        )
    return sum(found.flops for found in estimates if found)


def steps_within(model: Train, budget: float) -> dict[str, int | str]:
    """Settings that scale every training's steps alike, with its warm-up and its schedule.

    A frozen encoder costs by the example, so then the examples are scaled too.
    """
    factor = budget / flops_of(model)
    for margin in (1, 0.999, 0.99):  # Rounding may move a step into a costlier phase.
        if flops_of(configure(model, settings := _scaled(model, margin * factor))) <= budget:
            break
    return settings


def _scaled(model: Train, factor: float) -> dict[str, int | str]:
    settings: dict[str, int | str] = {}
    for stage in _trainings(model):
        config, start = stage.config.training, f"{stage.name}.training"
        steps = settings[f"{start}.steps"] = max(1, math.floor(config.steps * factor))
        settings[f"{start}.optimizer.warmup_steps"] = round(config.optimizer.warmup_steps * factor)
        if config.max_examples and stage.frozen_cost():
            settings[f"{start}.max_examples"] = max(1, math.floor(config.max_examples * factor))
        if config.schedule and "%" not in config.schedule:
            settings[f"{start}.schedule"] = "+".join(
                f"{phase.source_length}/{phase.target_length}:"
                f"{(phase.stop - phase.start) * steps // config.steps}"
                for phase in config.phases()[:-1]
            )
    return settings


def _trainings(model: Train) -> list[Train]:
    return list({s.name: s for s in lineage(model) if isinstance(s, Train)}.values())
