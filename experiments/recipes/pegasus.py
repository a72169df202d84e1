"""PEGASUS's pretraining and fine-tuning, with or without a copy head.

At `cpu` scale the data sizes each training: `_small_model` is the rule for a model that starts from
random weights, and `_checkpoint` the rule for a pretrained one. docs/pegasus.md and
docs/hugging-face.md give those rules in words, and say how each scale departs from the paper.
"""

import dataclasses
import math
import sys
from pathlib import Path
from typing import Any, NamedTuple

from pegasus_gsg.config import TransformerConfig
from pegasus_gsg.system import DOWNSTREAM, PegasusSystem
from sumlab.base.config import override, override_known
from sumlab.data import known
from sumlab.runs.sizing import Profile, adjusted
from sumlab.runs.train import Train, sized_like
from sumlab.runs.vocab import Vocab
from sumlab.systems.models import open_model
from sumlab.systems.system import Trainable
from sumlab.text.vocab import VocabConfig
from sumlab_zoo.pegasus_pointer.config import PegasusPointerSystem

from ..cli import launch
from . import rules
from .scales import by_scale, column

_FEWEST_STEPS = 50
_VALIDATIONS = 8
# Beyond so many passes over its data, a stage only learns it by heart.
_EPOCHS = {"pretrain": 10, "finetune": 4, "few": 2, "checkpoint": 3}
_RATE_FOR_FEW = 0.008  # The learning rate with fewer than `rules.ENOUGH_EXAMPLES`.
_RATE_TO_KEEP_COPYING = 0.004  # At a higher one, so few examples undo what pretraining taught.
_ONE_SENTENCE = 48  # Tokens. So short a summary has no cause to repeat a pair of them.
_CHECKPOINT_FLOPS = 6e13  # About 40 minutes of two slow cores, which train at 25 GFLOP/s.
# A checkpoint gets the longest of these source limits with which it can afford so many examples.
_CHECKPOINT_SOURCES = (512, 384, 256)
_CHECKPOINT_EXAMPLES = 1000
_LONGEST_TARGET = 128
# References count as extractive if they copy a larger share of their bigrams than this.
_EXTRACTIVE = 0.3  # News highlights copy 0.44, and XSum's summaries 0.16.

# Adafactor's rate is relative to each weight's size, so one suits T5 and BART, whose sizes differ.
_CHECKPOINT = {
    "gaps.visible": 0,  # It can copy already.
    "training.batch_size": 4,
    "training.validation_examples": 32,
    "training.optimizer.kind": "adafactor",
    "training.optimizer.learning_rate": 0.002,
    "search.beam_size": 4,
    "search.batch_size": 4,
}


class Scale(NamedTuple):
    vocab: VocabConfig
    pretrain: PegasusSystem
    finetune: dict[str, Any]  # How fine-tuning differs, besides its targets and label smoothing.


SCALES = by_scale(
    Scale,
    vocab={                                # test        demo       cpu        paper
        "kind":                             ("unigram",  "bpe",     "unigram", "unigram"),
        "size":                             (150,        1600,      4000,      96_000),
        "flexible":                         (True,       False,     False,     False),
        "lowercase":                        (True,       False,     True,      False),
        "max_examples":                     (32,         1000,      3000,      500_000),
    },
    pretrain={
        "model.encoder_layers":             (1,          1,         2,         12),
        "model.decoder_layers":             (1,          2,         2,         12),
        "model.dim":                        (8,          64,        128,       768),
        "model.feedforward_dim":            (16,         128,       384,       3072),
        "model.heads":                      (2,          2,         2,         12),
        "model.dropout":                    (0.1,        0,         0,         0.1),
        # Without the next three, learning to copy takes far more steps than two cores give.
        "model.rotary":                     (False,      True,      True,      False),
        "model.shifted_heads":              (0,          1,         1,         0),
        "model.init":                       ("glorot",   "copying", "copying", "glorot"),
        "training.steps":                   (4,          500,       1500,      500_000),
        "training.batch_size":              (4,          16,        16,        256),
        "training.source_length":           (16,         128,       192,       512),
        "training.target_length":           (8,          64,        96,        256),
        # Adam serves the tests, since it compiles faster than Adafactor.
        "training.optimizer.kind":          ("adam",     "muon",    "muon",    "adafactor"),
        "training.optimizer.learning_rate": (0.01,       0.02,      0.02,      0.01),
        "training.optimizer.warmup_steps":  (0,          20,        20,        0),
        "training.optimizer.decay":         ("constant", "linear",  "linear",  "inverse_sqrt"),
        "training.optimizer.clip_norm":     (None,       1,         1,         None),
        "training.max_examples":            (32,         None,      None,      None),
        "training.validate_every":          (1000,       100,       300,       5000),
        "training.validation_examples":     (4,          128,       256,       4096),
        "search.beam_size":                 (2,          4,         8,         8),
        "search.min_length":                (2,          0,         0,         0),
        "search.max_length":                (8,          72,        112,       256),
        "search.length_penalty":            ("power",    "gnmt",    "power",   "gnmt"),
        "search.alpha":                     (1,          0.8,       1,         0.8),
        "search.no_repeat_ngram":           (0,          0,         4,         0),
        "search.batch_size":                (4,          32,        16,        16),
        "gaps":                             (True,       True,      True,      True),
        "gaps.max_words":                   (None,       None,      160,       None),
        "gaps.visible":                     (0,          0,         0.5,       0),
    },
    finetune={
        "training.steps":                   (...,        300,       2700,      50_000),
        "training.validate_every":          (...,        60,        ...,       2000),
        "training.optimizer.warmup_steps":  (...,        ...,       ...,       10_000),
        "training.optimizer.learning_rate": (...,        ...,       0.015,     5e-4),
    },
)  # fmt: skip
# The paper's vocabulary, lengths and batch on a smaller model, so that a sweep takes a GPU a day.
SCALES["gpu"] = SCALES["paper"]._replace(
    pretrain=override(
        SCALES["paper"].pretrain, {"model.preset": "small", "training.steps": 40_000}
    ),
    finetune=SCALES["paper"].finetune
    | {
        "training.steps": 8000,
        "training.validate_every": 1000,
        "training.optimizer.warmup_steps": 1000,
    },
)


def vocab(scale: str, corpus: str) -> Vocab:
    return rules.sized_vocab(SCALES[scale].vocab, scale, corpus)


def pretrain(scale: str, data: str, init: Path | None = None) -> Train:
    """PEGASUS's gap-sentence pretraining, on documents alone."""
    system = SCALES[scale].pretrain
    if init:
        return _stage("pretrain", scale, data, sized_like(system, init), init=init)
    return _stage("pretrain", scale, data, system, vocab=vocab(scale, data))


def finetune(scale: str, data: str, init: Train | Vocab | Path | None = None) -> Train:
    """Fine-tunes PEGASUS on summaries; with no --init, pretrains on the same documents first."""
    sizes = SCALES[scale]
    changes = {"gaps": False, "label_smoothing": 0.1, **sizes.finetune}
    if column(scale) == "paper" and (published := DOWNSTREAM.get(known.identify(data) or "")):
        # The published steps and rates suit a large model, so `gpu` keeps its own.
        changes |= published.settings() | (sizes.finetune if scale == "gpu" else {})
    stored = _stored(init)
    system = override(sized_like(sizes.pretrain, stored) if stored else sizes.pretrain, changes)
    if isinstance(init, Vocab):  # From random weights.
        return _stage("finetune", scale, data, system, vocab=init)
    return _stage("finetune", scale, data, system, init=init or pretrain(scale, data))


def pegasus_pointer(scale: str, data: str, init: Train | Vocab | Path | None = None) -> Train:
    """The Transformer with a copy head: gap-sentence pretraining, then summaries and coverage."""
    return _with_head(finetune(scale, data, init or pretrain_pointer(scale, data)), coverage=1)


def pretrain_pointer(scale: str, data: str) -> Train:
    """Pretrains without the coverage loss, which See et al. found to harm an untrained model."""
    return _with_head(pretrain(scale, data), coverage=0)


def _stage(name: str, scale: str, data: str, system: Trainable, **start: Any) -> Train:
    rule = rules.where_untuned(_lengths, scale, data)
    if (
        scale in ("demo", "cpu")
        and (stored := _stored(start.get("init")))
        and _is_checkpoint(system)
    ):
        repeats = open_model(stored).system().search.no_repeat_ngram or 3
        system = override_known(system, _CHECKPOINT | {"search.no_repeat_ngram": repeats})
        rule = _checkpoint if scale == "cpu" else rule
    elif scale == "cpu":
        rule = _small_model
    return Train(name=name, config=system, data=data, rule=rule, **start)


def _stored(init: Train | Vocab | Path | None) -> Path | None:
    """The stored model that a training starts from, be it through other trainings."""
    return (
        _stored(init.init) if isinstance(init, Train) else init if isinstance(init, Path) else None
    )


def _is_checkpoint(system: Trainable) -> bool:
    """Whether --init is a larger model than these recipes train, which their rates would wreck."""
    model, own = system.model, SCALES["cpu"].pretrain.model
    assert isinstance(model, TransformerConfig)
    return model.dim > own.dim and model.init != own.init


def _with_head(stage: Train, coverage: float) -> Train:
    system = PegasusPointerSystem(**vars(stage.config), coverage_weight=coverage)
    return dataclasses.replace(stage, config=system)


def _lengths(stage: Train, profile: Profile) -> dict[str, Any]:
    return (rules.source_length if _system(stage).gaps else rules.lengths)(stage, profile)


def _small_model(stage: Train, profile: Profile) -> dict[str, Any]:
    """Lengths from the data, and the steps that the recipe's FLOPs then buy."""
    settings = _lengths(stage, profile)
    if profile.source.quantile(0.5) < 0.75 * settings["training.source_length"]:
        settings["training.source_buckets"] = 3  # Or most of a batch would be padding.
    sized = adjusted(stage, settings)
    steps = stage.config.training.steps * _flops(stage, profile) / _flops(sized, profile)
    if _system(stage).gaps:
        return settings | _schedule(sized, profile, steps, _EPOCHS["pretrain"])
    if few := profile.examples < rules.ENOUGH_EXAMPLES:
        settings["training.optimizer.learning_rate"] = _RATE_FOR_FEW
    settings |= _schedule(sized, profile, steps, _EPOCHS["few" if few else "finetune"])
    if profile.target and profile.target.quantile(0.5) < _ONE_SENTENCE:
        settings["search.no_repeat_ngram"] = 2
    elif few and profile.extractive > _EXTRACTIVE:
        settings["search.no_repeat_ngram"] = 3  # It has not learnt to leave what it has copied.
        if stage.init:
            settings["training.optimizer.learning_rate"] = _RATE_TO_KEEP_COPYING
    return settings | _search(sized, profile, longest=stage.config.search.max_length)


def _checkpoint(stage: Train, profile: Profile) -> dict[str, Any]:
    """The longest sources with which the budget still buys enough examples."""
    system = _system(stage)
    positions = system.model.learned_positions or sys.maxsize
    needed = min(positions, rules.rounded(profile.source.quantile(rules.COVERED)))
    target = system.training.target_length
    if not system.gaps:
        target = rules.rounded(profile.target.quantile(rules.COVERED))
    for limit in _CHECKPOINT_SOURCES:
        settings: dict[str, Any] = {
            "training.source_length": min(limit, needed),
            "training.target_length": min(target, _LONGEST_TARGET, positions),
        }
        sized = adjusted(stage, settings)
        examples = _CHECKPOINT_FLOPS / _flops(sized, profile)
        if examples >= _CHECKPOINT_EXAMPLES:
            break
    config = sized.config.training
    settings |= _schedule(sized, profile, examples / config.batch_size, _EPOCHS["checkpoint"])
    if system.gaps:  # With their gaps taken out, so many words about fill the source.
        return settings | {"gaps.max_words": config.source_length}
    # Reading costs a third of training, and the checkpoint has learnt to read further than this.
    read = max(config.source_length, min(_CHECKPOINT_SOURCES[0], needed))
    search = _search(sized, profile, longest=min(2 * _LONGEST_TARGET, positions))
    return settings | {"search.source_length": read} | search


def _schedule(stage: Train, profile: Profile, affordable: float, epochs: int) -> dict[str, Any]:
    """As many steps as are `affordable`, but no more than `epochs` passes over the data."""
    enough = max(_FEWEST_STEPS, epochs * profile.examples / stage.config.training.batch_size)
    steps = max(1, int(min(affordable, enough)))
    actual = adjusted(stage, {"training.steps": steps}).config.training.steps
    return {
        "training.steps": steps,
        "training.validate_every": max(_FEWEST_STEPS, math.ceil(actual / _VALIDATIONS)),
    }


def _search(stage: Train, profile: Profile, longest: int) -> dict[str, Any]:
    """A model that copies would end after a sentence or two, so it is held to the usual length."""
    if not profile.target:
        return {}
    stage = adjusted(stage, {"search.max_length": longest})
    settings = rules.search_lengths(stage, profile, stage.config.training.target_length)
    if profile.extractive > _EXTRACTIVE:
        usual = min(profile.target.quantile(0.4) - 1, settings["search.max_length"] * 3 // 4)
        settings["search.min_length"] = usual
    return settings


def _flops(stage: Train, profile: Profile) -> float:
    """The FLOPs of training on one example."""
    config = stage.config.training
    cost = stage.cost(profile.vocab_size, config.source_length, config.target_length)
    assert cost is not None
    return 3 * cost.flops


def _system(stage: Train) -> PegasusSystem:
    assert isinstance(stage.config, PegasusSystem)
    return stage.config


if __name__ == "__main__":
    launch(__spec__)
