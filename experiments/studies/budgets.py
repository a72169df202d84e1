"""What a cell of a sweep may spend. Sweeps build on these, and so share the cells they can.

At `cpu` scale a cell takes 10 to 15 minutes on two cores. Other scales keep the recipes' sizes.
"""

from typing import Any, Literal

from sumlab.stages.cells import Setup
from sumlab.stages.predict import PredictConfig
from sumlab.stages.stage import StageT, configure

from .data import held_out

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
