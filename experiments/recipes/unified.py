"""The unified model's four trainings. docs/other-systems.md lists how each scale departs."""

from pathlib import Path
from typing import Any, NamedTuple

from sumlab.base.config import override
from sumlab.runs.train import Train, sized_like
from sumlab_zoo.unified.config import (
    ExtractorConfig,
    UnifiedConfig,
    UnifiedSearchConfig,
    UnifiedSystem,
)

from ..cli import launch
from . import pointer_generator, rules
from .scales import column

# By each training's name: the half that it changes, and how the resulting model summarizes.
_TRAININGS: dict[str, dict[str, Any]] = {
    "extractor": {"trains": "extractor", "search.mode": "extractor", "model.coverage": False},
    "abstracter": {"trains": "abstracter", "search.mode": "two_stage", "model.coverage": False},
    "coverage": {"trains": "abstracter", "search.mode": "two_stage", "model.coverage": True},
    "unified": {"trains": "both", "search.mode": "end_to_end", "model.coverage": True},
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
        extractor={"steps": 150, "validate_every": 30},
        abstracter={"steps": 400, "source_length": 64, "validate_every": 80},
        coverage={
            "steps": 50,
            "validate_every": 10,
            "source_length": 64,
            "optimizer.learning_rate": 5e-3,
        },
        joint={"steps": 150, "validate_every": 30, "optimizer.learning_rate": 5e-3},
    ),
    "cpu": Scale(
        ExtractorConfig(embedding_dim=48, hidden_dim=32, sentences=16, words=32),
        extractor={"steps": 1200, "validate_every": 240},
        abstracter={
            "steps": 1800,
            "validate_every": 360,
            "source_length": 160,
            "schedule": "100/50:50%",
        },
        coverage={
            "steps": 200,
            "validate_every": 40,
            "source_length": 160,
            "optimizer.learning_rate": 8e-3,
        },
        joint={"steps": 400, "validate_every": 80, "optimizer.learning_rate": 4e-3},
    ),
    "paper": Scale(
        ExtractorConfig(),
        extractor={"steps": 27_000, "batch_size": 64, "validate_every": 1000},
        abstracter={"steps": 80_000},
        coverage={"steps": 1000, "validate_every": 200},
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
    return _stage(
        "unified", scale, data, init or two_stage(scale, data), SCALES[column(scale)].joint
    )


def two_stage(scale: str, data: str) -> Train:
    """The abstracter learns from the labelled sentences, and then learns coverage."""
    plain = _stage(
        "abstracter", scale, data, extractor(scale, data), SCALES[column(scale)].abstracter
    )
    return _stage("coverage", scale, data, plain, SCALES[column(scale)].coverage)


def extractor(scale: str, data: str) -> Train:
    """The extractor has fixed shapes, and writes no sample summaries."""
    fixed = {"source_buckets": 1, "target_buckets": 1, "sample_examples": 0}
    return _stage("extractor", scale, data, None, fixed | SCALES[column(scale)].extractor)


def _stage(
    name: str, scale: str, data: str, init: Train | Path | None, training: dict[str, Any]
) -> Train:
    pointer = pointer_generator.SCALES[scale].pointer
    if name != "abstracter":  # Only that training raises its length limits as it goes.
        training = {"schedule": "", **training}
    system = UnifiedSystem(
        model=UnifiedConfig(**vars(pointer.model), extractor=SCALES[column(scale)].sizes),
        training=override(pointer.training, training),
        search=UnifiedSearchConfig(**vars(pointer.search)),
    )
    sized = sized_like(system, init) if isinstance(init, Path) else system
    config = override(sized, _TRAININGS[name])
    vocab = None if init else pointer_generator.vocab(scale, data)
    rule = rules.where_untuned(rules.lengths, scale, data, pointer_generator.TUNED_ON)
    return Train(name=name, config=config, data=data, vocab=vocab, init=init, rule=rule)


if __name__ == "__main__":
    launch(__spec__)
