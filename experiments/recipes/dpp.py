"""Cho et al.'s DPP and its capsule network. docs/other-systems.md lists how each scale departs."""

from pathlib import Path
from typing import Any, NamedTuple

from sumlab.base.config import override
from sumlab.runs.sizing import Profile
from sumlab.runs.train import Train, sized_like
from sumlab.runs.vocab import Vocab
from sumlab.systems.system import Trainable
from sumlab.text.vocab import VocabConfig
from sumlab.training.config import OptimizerConfig, TrainingConfig
from sumlab_zoo.dpp.config import CapsuleConfig, CapsuleSystem, CapsuleTrain, DppSystem, DppTrain
from sumlab_zoo.word_vectors import WordVectors, WordVectorsConfig

from . import rules

COMBINED = 0.2  # The capsule network's share of the similarity: the paper's λ on DUC-2004.
_TUNED_ON = ("multi_news", "cnn_dailymail")


class Scale(NamedTuple):
    pairs: str | None  # The data that pairs are mined from, if not the recipe's own.
    words: VocabConfig | WordVectorsConfig
    capsule: CapsuleSystem
    dpp: DppSystem


def _quality(steps: int, batch_size: int, sentences: int, examples: int | None) -> DppSystem:
    return DppSystem(
        training=TrainingConfig(
            steps=steps,
            batch_size=batch_size,
            source_length=sentences,
            target_length=50,
            optimizer=OptimizerConfig(learning_rate=0.05, decay="linear"),
            max_examples=examples,
            validation_examples=min(100, examples or 100),
        )
    )


_PAPER = Scale(
    "cnn_dailymail",
    WordVectorsConfig(),
    CapsuleSystem(
        model=CapsuleConfig(glove=True),
        training=TrainingConfig(
            steps=430_000,  # Ten passes over the 1.1 million sentences of the summaries.
            batch_size=25,  # Rows, each of two pairs.
            source_length=42,
            target_length=42,
            optimizer=OptimizerConfig(decay="linear"),
            validate_every=10_000,
            validation_examples=13_368,
        ),
    ),
    _quality(steps=400, batch_size=16, sentences=1000, examples=None),
)

_CPU = Scale(
    "cnn_dailymail",
    VocabConfig(size=8000, max_examples=5000),
    CapsuleSystem(
        model=CapsuleConfig(
            embedding_dim=64, filters=24, capsules=8, capsule_dim=16, hidden_dim=64, decoder_dim=32
        ),
        training=TrainingConfig(
            steps=3000,
            batch_size=25,
            source_length=42,
            target_length=42,
            optimizer=OptimizerConfig(learning_rate=2e-3, warmup_steps=50, decay="linear"),
            max_examples=25_000,
            validate_every=500,
        ),
    ),
    _quality(steps=400, batch_size=16, sentences=200, examples=1000),
)

_DEMO = Scale(
    None,
    VocabConfig(size=600, max_examples=1000),
    CapsuleSystem(
        model=CapsuleConfig(
            words=22,
            embedding_dim=32,
            filters=8,
            capsules=4,
            capsule_dim=8,
            hidden_dim=32,
            decoder_dim=16,
        ),
        training=TrainingConfig(
            steps=300,
            batch_size=25,
            source_length=22,
            target_length=22,
            optimizer=OptimizerConfig(learning_rate=5e-3, decay="linear"),
            max_examples=2000,
            validation_examples=200,
        ),
    ),
    override(_quality(200, batch_size=16, sentences=100, examples=500), {"search.max_words": 30}),
)

_TEST = Scale(
    None,
    VocabConfig(size=100, max_examples=32),
    CapsuleSystem(
        model=CapsuleConfig(
            words=8,
            embedding_dim=4,
            filters=2,
            capsules=2,
            capsule_dim=2,
            routings=2,
            hidden_dim=4,
            decoder_dim=4,
        ),
        training=TrainingConfig(
            steps=4,
            batch_size=4,
            source_length=8,
            target_length=8,
            max_examples=32,
            validation_examples=4,
        ),
    ),
    override(_quality(4, batch_size=4, sentences=8, examples=8), {"search.max_words": 30}),
)

SCALES = {"test": _TEST, "demo": _DEMO, "cpu": _CPU, "paper": _PAPER}


def dpp(scale: str, data: str, init: Path | None = None) -> Train:
    """A DPP for several documents, after the capsule network that joins its cosine similarity."""
    config = override(SCALES[scale].dpp, {"model.capsule_weight": COMBINED})
    if init:  # The stored model has its own capsule network.
        return _stage(sized_like(config, init), scale, data, init=init)
    return _stage(config, scale, data, capsule=_capsule(scale, data))


def dpp_cosine(scale: str, data: str, init: Path | None = None) -> Train:
    """The DPP with TF-IDF cosine as its only similarity, which needs no other data."""
    config = SCALES[scale].dpp
    if init:
        sized_like(config, init)  # Refuses another kind of model.
        return _stage(config, scale, data, init=init)
    # Every model's folder holds a tokenizer, though this one reads none.
    vocab = Vocab(config=VocabConfig(size=5, max_examples=1), data=data)
    return _stage(config, scale, data, vocab=vocab)


def _stage(config: Trainable, scale: str, data: str, **start: Any) -> Train:
    rule = rules.where_untuned(_summary_length, scale, data, _TUNED_ON)
    return DppTrain(name="dpp", config=config, data=data, rule=rule, **start)


def _summary_length(stage: Train, profile: Profile) -> dict[str, int]:
    """Limits a summary to the median length of the references."""
    words = profile.summary_words.quantile(0.5)
    return {"search.max_words": words} if words else {}


def _capsule(scale: str, data: str) -> Train:
    sizes = SCALES[scale]
    data, config = sizes.pairs or data, sizes.capsule
    if isinstance(sizes.words, VocabConfig):
        vocab = rules.sized_vocab(sizes.words, scale, data, _TUNED_ON)
        return CapsuleTrain(name="capsule", config=config, data=data, vocab=vocab)
    words = WordVectors(config=sizes.words, data=data)
    return CapsuleTrain(name="capsule", config=config, data=data, words=words)
