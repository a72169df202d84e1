"""Nishida et al.'s extractor and HotpotQA's baseline. docs/other-systems.md has the departures."""

from pathlib import Path
from typing import Any, NamedTuple

from sumlab.base.config import override
from sumlab.runs.sizing import Profile
from sumlab.runs.stage import configure
from sumlab.runs.train import Train, sized_like
from sumlab.text.vocab import VocabConfig
from sumlab_zoo.qfe.config import QfeSystem, QfeTrain
from sumlab_zoo.word_vectors import WordVectors, WordVectorsConfig

from ..cli import launch
from . import rules
from .extractive import encoder_stage
from .scales import by_scale


class Scale(NamedTuple):
    system: QfeSystem
    baseline: dict[str, Any]  # How the baseline differs, besides its extractor.
    vocab: VocabConfig  # For learned vectors.


SCALES = by_scale(
    Scale,
    system={                               # test        demo       cpu        paper
        "model.vectors":                    ("learned",  "learned", "encoder", "words"),
        "model.embedding_dim":              (4,          32,        300,       300),
        "model.character_filters":          (0,          0,         16,        100),
        "model.word_matches":               (False,      True,      True,      False),
        "model.dim":                        (2,          24,        32,        150),
        "model.dropout":                    (0,          0,         0.3,       0.2),
        # At paper scale, twenty passes over the 90,447 questions.
        "training.steps":                   (4,          500,       500,       25_000),
        "training.batch_size":              (4,          16,        8,         72),
        "training.source_length":           (48,         128,       1536,      2250),
        "training.target_length":           (3,          5,         6,         13),
        "training.source_buckets":          (1,          1,         2,         4),
        "training.optimizer.learning_rate": (1e-3,       0.01,      3e-3,      1e-3),
        "training.optimizer.warmup_steps":  (0,          20,        20,        0),
        "training.optimizer.decay":         ("constant", "linear",  "linear",  "constant"),
        "training.optimizer.clip_norm":     (None,       5,         5,         None),
        "training.max_examples":            (32,         None,      None,      None),
        "training.validate_every":          (1000,       100,       100,       1000),
        "training.validation_examples":     (4,          128,       200,       2000),
        "search.batch_size":                (4,          32,        8,         16),
        "search.beam_size":                 (2,          5,         5,         5),
        "search.max_evidence":              (3,          5,         5,         12),
        "query_length":                     (12,         16,        64,        80),
        "max_sentences":                    (6,          16,        100,       100),
    },
    baseline={
        # The baseline's loss is a mean over some forty sentences, and QFE's is a sum. The weight
        # brings the two near each other.
        "evidence_weight":                  (...,        10,        20,        ...),
        "model.dim":                        (...,        ...,       ...,       80),
        "model.dropout":                    (...,        ...,       ...,       0),
    },
    vocab={
        "size":                             (100,        600,       ...,       ...),
        "max_examples":                     (32,         1000,      ...,       ...),
    },
)  # fmt: skip


def qfe(scale: str, data: str, init: Path | None = None) -> Train:
    """A reader that answers a query, and extracts the evidence one sentence after another."""
    return _stage(SCALES[scale].system, scale, data, init)


def baseline(scale: str, data: str) -> Train:
    """The same reader, with a classifier of each sentence."""
    changes = {"model.extractor": "independent", **SCALES[scale].baseline}
    return _stage(override(SCALES[scale].system, changes), scale, data)


def _stage(system: QfeSystem, scale: str, data: str, init: Path | None = None) -> Train:
    start: dict[str, Any]
    if init:
        start = {"init": init}
    elif system.model.vectors == "learned":
        start = {"vocab": rules.sized_vocab(SCALES[scale].vocab, scale, data)}
    elif system.model.vectors == "words":
        start = {"words": WordVectors(config=WordVectorsConfig(size=400_000), data=data)}
    else:
        start = {"encoder": configure(encoder_stage(scale, data), {"layers": 3})}
    config = sized_like(system, init) if init else system
    rule = rules.where_untuned(_passage_length, scale, data)
    return QfeTrain(name="qfe", config=config, data=data, rule=rule, **start)


def _passage_length(stage: Train, profile: Profile) -> dict[str, int]:
    """Room for the longest passage and the titles that are added, as evidence may be anywhere."""
    needed = rules.rounded(1.5 * profile.source.quantile(1), 64)
    return {"training.source_length": min(stage.config.training.source_length, needed)}


if __name__ == "__main__":
    launch(__spec__)
