"""The unified model's four trainings. docs/other-systems.md lists how each scale departs."""

from pathlib import Path
from typing import Any, Literal, NamedTuple

from sumlab.base.config import override
from sumlab.runs.train import Train, sized_like
from sumlab.systems.system import Trainable
from sumlab_zoo.unified.config import (
    ExtractorConfig,
    UnifiedConfig,
    UnifiedSearchConfig,
    UnifiedSystem,
)

from . import pointer_generator, rules

# How a model summarizes, by the part that its last training changed.
_MODES: dict[str, Literal["extractor", "two_stage", "end_to_end"]] = {
    "extractor": "extractor",
    "abstracter": "two_stage",
    "both": "end_to_end",
}


class Scale(NamedTuple):
    """Each training's settings, where they differ from the pointer-generator's at that scale."""

    sizes: ExtractorConfig
    extractor: dict[str, Any]
    abstracter: dict[str, Any]
    coverage: dict[str, Any]
    joint: dict[str, Any]


SCALES = {
    "test": Scale(ExtractorConfig(embedding_dim=8, hidden_dim=4, sentences=6, words=8), *[{}] * 4),
    "demo": Scale(
        ExtractorConfig(embedding_dim=24, hidden_dim=16, sentences=12, words=16),
        extractor={"steps": 150},
        abstracter={"steps": 400, "source_length": 64},
        coverage={"steps": 50, "source_length": 64, "optimizer.learning_rate": 5e-3},
        joint={"steps": 150, "optimizer.learning_rate": 5e-3},
    ),
    "cpu": Scale(
        ExtractorConfig(embedding_dim=48, hidden_dim=32, sentences=16, words=32),
        extractor={"steps": 1200, "validate_every": 300},
        abstracter={"steps": 1800, "source_length": 160, "schedule": "100/50:50%"},
        coverage={"steps": 200, "source_length": 160, "optimizer.learning_rate": 2e-3},
        joint={"steps": 400, "validate_every": 200, "optimizer.learning_rate": 1e-3},
    ),
    "paper": Scale(
        ExtractorConfig(),
        extractor={"steps": 27_000, "batch_size": 64, "validate_every": 1000},
        abstracter={"steps": 80_000},
        coverage={"steps": 1000, "validate_every": 500},
        joint={
            "steps": 50_000,
            "batch_size": 8,
            "source_length": 600,
            "optimizer.learning_rate": 0.01,
        },
    ),
}


def unified(scale: str, data: str, init: Path | None = None) -> Train:
    """Hsu et al.'s extractor and abstracter, trained apart and then end to end."""
    system: Trainable = _system(scale, "both", SCALES[scale].joint, coverage=True)
    if init:
        system = override(sized_like(system, init), {"model.coverage": True})
    return _stage("unified", system, scale, data, init=init or two_stage(scale, data))


def two_stage(scale: str, data: str) -> Train:
    """The abstracter learns from the labelled sentences, and then learns coverage."""
    sizes = SCALES[scale]
    plain = _system(scale, "abstracter", sizes.abstracter)
    covering = _system(scale, "abstracter", sizes.coverage, coverage=True)
    first = _stage("abstracter", plain, scale, data, init=extractor(scale, data))
    return _stage("coverage", covering, scale, data, init=first)


def extractor(scale: str, data: str) -> Train:
    system = _system(scale, "extractor", SCALES[scale].extractor)
    return _stage("extractor", system, scale, data, vocab=pointer_generator.vocab(scale, data))


def _stage(name: str, system: Trainable, scale: str, data: str, **start: Any) -> Train:
    rule = rules.where_untuned(rules.lengths, scale, data, pointer_generator.TUNED_ON)
    return Train(name=name, config=system, data=data, rule=rule, **start)


def _system(
    scale: str,
    trains: Literal["extractor", "abstracter", "both"],
    training: dict[str, Any],
    *,
    coverage: bool = False,
) -> UnifiedSystem:
    pointer = pointer_generator.SCALES[scale].pointer
    if trains != "abstracter" or coverage:
        training = {"schedule": "", **training}
    if trains == "extractor":  # The extractor has fixed shapes, and writes no sample summaries.
        training = {"source_buckets": 1, "target_buckets": 1, "sample_examples": 0, **training}
    system = UnifiedSystem(
        model=UnifiedConfig(**vars(pointer.model), extractor=SCALES[scale].sizes),
        training=override(pointer.training, training),
        search=UnifiedSearchConfig(**vars(pointer.search), mode=_MODES[trains]),
        trains=trains,
    )
    return override(system, {"model.coverage": coverage})
