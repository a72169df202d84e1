"""See et al.'s three models. docs/pointer-generator.md lists how each scale departs from them."""

from pathlib import Path
from typing import Any, NamedTuple

from pgen_jax.config import PointerGeneratorSystem
from sumlab.base.config import override
from sumlab.runs.train import Train, sized_like
from sumlab.runs.vocab import Vocab
from sumlab.text.vocab import VocabConfig

from ..cli import launch
from . import rules
from .scales import by_scale

TUNED_ON = ("cnn_dailymail",)


class Scale(NamedTuple):
    vocab: VocabConfig
    pointer: PointerGeneratorSystem
    coverage: dict[str, Any]  # How the second phase differs.
    seq2seq: dict[str, Any]  # How the baseline differs, besides having no pointer.


# The paper raises its limits in stages but lists none. These are Hsu et al.'s (2018).
_STAGE_LIMITS = ("50/15", "100/25", "150/40", "200/50", "250/60", "300/80", "350/100")
_STAGES = "+".join(f"{limits}:10000" for limits in _STAGE_LIMITS)

SCALES = by_scale(
    Scale,
    vocab={                                # test        demo      cpu           paper
        "size":                             (100,        600,      6000,         50_000),
        "max_examples":                     (32,         None,     None,         None),
    },
    pointer={
        "model.embedding_dim":              (8,          32,       96,           128),
        "model.hidden_dim":                 (8,          48,       128,          256),
        "model.attention_dim":              (8,          32,       64,           512),
        "model.tied_output":                (False,      True,     True,         False),
        "model.initialization":             ("paper",    "scaled", "scaled",     "paper"),
        "training.steps":                   (4,          500,      4500,         230_000),
        "training.batch_size":              (4,          16,       32,           16),
        "training.source_length":           (16,         96,       200,          400),
        "training.target_length":           (8,          36,       80,           100),
        "training.schedule":                ("",         "",       "100/50:50%", _STAGES),
        "training.source_buckets":          (1,          1,        1,            4),
        "training.target_buckets":          (1,          1,        3,            1),
        "training.optimizer.kind":          ("adam",     "adam",   "muon",       "adagrad"),
        "training.optimizer.learning_rate": (1e-3,       0.01,     0.015,        0.15),
        "training.optimizer.warmup_steps":  (0,          20,       100,          0),
        "training.optimizer.decay":         ("constant", "linear", "linear",     "constant"),
        "training.optimizer.clip_norm":     (None,       2,        2,            2),
        "training.max_examples":            (32,         None,     None,         None),
        "training.validate_every":          (1000,       100,      500,          5000),
        "training.validation_examples":     (4,          128,      512,          13_368),
        "training.sample_examples":         (0,          0,        32,           64),
        "search.beam_size":                 (2,          4,        4,            4),
        "search.min_length":                (2,          0,        35,           35),
        "search.max_length":                (8,          48,       100,          120),
        "search.length_penalty":            ("power",    "power",  "power",      "see"),
        "search.stopping":                  ("bound",    "bound",  "bound",      "first_finished"),
        "search.ban_unknown":               (False,      False,    True,         False),
        "search.batch_size":                (4,          32,       32,           16),
        "search.initial_attention":         (False,      False,    False,        True),
    },
    coverage={
        "training.steps":                   (...,        150,      500,          3000),
        "training.validate_every":          (...,        30,       100,          500),
        "training.optimizer.warmup_steps":  (...,        ...,      20,           ...),
        "model.coverage.fresh_weights":     (...,        ...,      ...,          True),
        "training.optimizer.learning_rate": (...,        5e-3,     8e-3,         ...),
    },
    seq2seq={
        "training.steps":                   (...,        ...,      ...,          600_000),
    },
)  # fmt: skip


def seq2seq(scale: str, data: str, init: Path | None = None) -> Train:
    """Seq2seq with attention: the baseline of See et al. (2017)."""
    changes = {"model.pointer": False, "model.coverage": False, "average_over": "tokens"}
    return _stage("seq2seq", scale, data, init, changes | SCALES[scale].seq2seq)


def pointer(scale: str, data: str, init: Path | None = None) -> Train:
    """The pointer-generator, which can copy words from the article."""
    return _stage("pointer", scale, data, init, {"model.pointer": True, "model.coverage": False})


def pointer_coverage(scale: str, data: str, init: Path | None = None) -> Train:
    """The pointer-generator, then a short phase with coverage from its best checkpoint."""
    changes = {"model.pointer": True, "model.coverage": True, "training.schedule": ""}
    return _stage(
        "coverage", scale, data, init or pointer(scale, data), changes | SCALES[scale].coverage
    )


def vocab(scale: str, data: str) -> Vocab:
    return rules.sized_vocab(SCALES[scale].vocab, scale, data, TUNED_ON)


def _stage(
    name: str, scale: str, data: str, init: Train | Path | None, changes: dict[str, Any]
) -> Train:
    system = SCALES[scale].pointer
    config = override(sized_like(system, init) if isinstance(init, Path) else system, changes)
    words = None if init else vocab(scale, data)
    rule = rules.where_untuned(rules.lengths, scale, data, TUNED_ON)
    return Train(name=name, config=config, data=data, vocab=words, init=init, rule=rule)


if __name__ == "__main__":
    launch(__spec__)
