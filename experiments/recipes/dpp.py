"""Cho et al.'s DPP and its capsule network. docs/other-systems.md lists how each scale departs."""

from pathlib import Path
from typing import Any, NamedTuple

from sumlab.base.config import override
from sumlab.runs.sizing import Profile
from sumlab.runs.train import Train, sized_like
from sumlab.runs.vocab import Vocab
from sumlab.systems.system import Trainable
from sumlab.text.vocab import VocabConfig
from sumlab_zoo.dpp.config import CapsuleSystem, DppSystem, DppTrain
from sumlab_zoo.word_vectors import WordVectors, WordVectorsConfig

from ..cli import launch
from . import rules
from .scales import by_scale, column

COMBINED = 0.2  # The capsule network's share of the similarity: the paper's λ on DUC-2004.
_TUNED_ON = ("multi_news", "cnn_dailymail")


class Scale(NamedTuple):
    vocab: VocabConfig  # Of the capsule network, unless that reads GloVe's vectors.
    capsule: CapsuleSystem
    dpp: DppSystem


SCALES = by_scale(
    Scale,
    vocab={                                # test        demo      cpu       paper
        "size":                             (100,        600,      8000,     ...),
        "max_examples":                     (32,         1000,     5000,     ...),
    },
    capsule={
        "model.words":                      (8,          22,       42,       42),
        "model.glove":                      (False,      False,    False,    True),
        "model.embedding_dim":              (4,          32,       64,       300),
        "model.filters":                    (2,          8,        24,       100),
        "model.capsules":                   (2,          4,        8,        12),
        "model.capsule_dim":                (2,          8,        16,       30),
        "model.routings":                   (2,          3,        3,        3),
        "model.hidden_dim":                 (4,          32,       64,       100),
        "model.decoder_dim":                (4,          16,       32,       256),
        # At paper scale, ten passes over the 1.1 million sentences of the summaries.
        "training.steps":                   (4,          300,      3000,     430_000),
        # A batch counts rows, each of two pairs.
        "training.batch_size":              (4,          25,       25,       25),
        "training.source_length":           (8,          22,       42,       42),
        "training.target_length":           (8,          22,       42,       42),
        "training.optimizer.learning_rate": (1e-3,       5e-3,     2e-3,     1e-3),
        "training.optimizer.warmup_steps":  (0,          0,        50,       0),
        "training.optimizer.decay":         ("constant", "linear", "linear", "linear"),
        "training.max_examples":            (32,         2000,     25_000,   None),
        "training.validate_every":          (1000,       60,       500,      10_000),
        "training.validation_examples":     (4,          200,      1000,     13_368),
    },
    dpp={
        "training.steps":                   (4,          200,      400,      400),
        "training.batch_size":              (4,          16,       16,       16),
        "training.source_length":           (8,          100,      200,      1000),
        "training.target_length":           (50,         50,       50,       50),
        "training.optimizer.learning_rate": (0.05,       0.05,     0.05,     0.05),
        "training.optimizer.decay":         ("linear",   "linear", "linear", "linear"),
        "training.max_examples":            (8,          500,      1000,     None),
        "training.validate_every":          (1000,       40,       80,       80),
        "training.validation_examples":     (8,          100,      100,      100),
        "search.max_words":                 (30,         30,       100,      100),
    },
)  # fmt: skip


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
    if column(scale) in (
        "cpu",
        "paper",
    ):  # As in the paper, its pairs of sentences are mined from news.
        data = "cnn_dailymail"
    if sizes.capsule.model.glove:
        words = WordVectors(config=WordVectorsConfig(), data=data)
        return DppTrain(name="capsule", config=sizes.capsule, data=data, words=words)
    vocab = rules.sized_vocab(sizes.vocab, scale, data, _TUNED_ON)
    return DppTrain(name="capsule", config=sizes.capsule, data=data, vocab=vocab)


if __name__ == "__main__":
    launch(__spec__)
