"""Nishida et al.'s extractor and HotpotQA's baseline. docs/other-systems.md has the departures."""

from pathlib import Path
from typing import Any, NamedTuple

from sumlab.base.config import override
from sumlab.runs.sizing import Profile
from sumlab.runs.stage import configure
from sumlab.runs.train import Train, sized_like
from sumlab.systems.system import Trainable
from sumlab.text.vocab import VocabConfig
from sumlab.training.config import OptimizerConfig, TrainingConfig
from sumlab_zoo.qfe.config import QfeConfig, QfeSearchConfig, QfeSystem, QfeTrain
from sumlab_zoo.word_vectors import WordVectors, WordVectorsConfig

from . import rules
from .extractive import encoder_stage

_ENCODER_LAYERS = 3
_GLOVE = WordVectorsConfig(size=400_000)


class Scale(NamedTuple):
    system: QfeSystem
    baseline: dict[str, Any]  # How the baseline differs, besides its extractor.
    vocab: VocabConfig | None = None  # For learned vectors.


_PAPER = Scale(
    QfeSystem(
        model=QfeConfig(vectors="words"),
        training=TrainingConfig(
            steps=25_000,  # Twenty passes over the 90,447 questions.
            batch_size=72,
            microbatches=3,
            source_length=2250,
            target_length=13,
            source_buckets=4,
            validate_every=1000,
            validation_examples=2000,
        ),
    ),
    baseline={"model.dim": 80, "model.dropout": 0},
)

_CPU = Scale(
    QfeSystem(
        model=QfeConfig(
            vectors="encoder", character_filters=16, word_matches=True, dim=32, dropout=0.3
        ),
        training=TrainingConfig(
            steps=500,
            batch_size=8,
            source_length=1536,
            target_length=6,
            source_buckets=2,
            optimizer=OptimizerConfig(
                learning_rate=3e-3, warmup_steps=20, decay="linear", clip_norm=5
            ),
            validate_every=125,
            validation_examples=200,
        ),
        search=QfeSearchConfig(batch_size=8, max_evidence=5),
        query_length=64,
    ),
    # The baseline's loss is a mean over some forty sentences, and QFE's is a sum. The weight
    # brings the two near each other.
    baseline={"evidence_weight": 20},
)

_DEMO = Scale(
    QfeSystem(
        model=QfeConfig(
            embedding_dim=32, character_filters=0, word_matches=True, dim=24, dropout=0
        ),
        training=TrainingConfig(
            steps=500,
            source_length=128,
            target_length=5,
            optimizer=OptimizerConfig(
                learning_rate=1e-2, warmup_steps=20, decay="linear", clip_norm=5
            ),
            validate_every=250,
            validation_examples=128,
        ),
        search=QfeSearchConfig(batch_size=32, max_evidence=5),
        query_length=16,
        max_sentences=16,
    ),
    baseline={"evidence_weight": 10},
    vocab=VocabConfig(size=600, max_examples=1000),
)

_TEST = Scale(
    QfeSystem(
        model=QfeConfig(embedding_dim=4, character_filters=0, dim=2, dropout=0),
        training=TrainingConfig(
            steps=4,
            batch_size=4,
            source_length=48,
            target_length=3,
            max_examples=32,
            validation_examples=4,
        ),
        search=QfeSearchConfig(batch_size=4, beam_size=2, max_evidence=3),
        query_length=12,
        max_sentences=6,
    ),
    baseline={},
    vocab=VocabConfig(size=100, max_examples=32),
)

SCALES = {"test": _TEST, "demo": _DEMO, "cpu": _CPU, "paper": _PAPER}


def qfe(scale: str, data: str, init: Path | None = None) -> Train:
    """A reader that answers a query, and extracts the evidence one sentence after another."""
    system = SCALES[scale].system
    if init:
        return _stage(sized_like(system, init), scale, data, init=init)
    return _from_scratch(scale, data, system)


def baseline(scale: str, data: str) -> Train:
    """The same reader, with a classifier of each sentence."""
    changes = {"model.extractor": "independent", **SCALES[scale].baseline}
    return _from_scratch(scale, data, override(SCALES[scale].system, changes))


def _from_scratch(scale: str, data: str, system: QfeSystem) -> Train:
    parent: dict[str, Any]
    if vocab := SCALES[scale].vocab:
        parent = {"vocab": rules.sized_vocab(vocab, scale, data)}
    elif system.model.vectors == "words":
        parent = {"words": WordVectors(config=_GLOVE, data=data)}
    else:
        parent = {"encoder": configure(encoder_stage(scale, data), {"layers": _ENCODER_LAYERS})}
    return _stage(system, scale, data, **parent)


def _stage(system: Trainable, scale: str, data: str, **start: Any) -> Train:
    rule = rules.where_untuned(_passage_length, scale, data)
    return QfeTrain(name="qfe", config=system, data=data, rule=rule, **start)


def _passage_length(stage: Train, profile: Profile) -> dict[str, int]:
    """Room for the longest passage and the titles that are added, as evidence may be anywhere."""
    needed = rules.rounded(1.5 * profile.source.quantile(1), 64)
    return {"training.source_length": min(stage.config.training.source_length, needed)}
