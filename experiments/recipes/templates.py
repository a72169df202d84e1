"""Re3Sum and BiSET. docs/other-systems.md lists how each scale departs from the papers."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

from sumlab.base.config import flatten, override
from sumlab.base.errors import InputError
from sumlab.data import known
from sumlab.runs.sizing import Profile
from sumlab.runs.train import Train, sized_like
from sumlab.systems.models import open_model
from sumlab.systems.system import Trainable, name_of
from sumlab.text.vocab import VocabConfig
from sumlab_zoo.templates.config import (
    BiSetSystem,
    Re3SumSystem,
    RerankerConfig,
    RerankerSystem,
    TemplateSystem,
    TemplateTrain,
)
from sumlab_zoo.templates.library import LibraryConfig, LibraryStage

from ..cli import launch
from . import pointer_generator, rules
from .scales import by_scale, column

_TUNED_ON = ("gigaword", "cnn_dailymail")


class Scale(NamedTuple):
    vocab: VocabConfig
    library: LibraryConfig
    re3sum: Re3SumSystem  # BiSET has the same network, training and search.
    reranker: RerankerConfig
    reranking: dict[str, Any]  # How the reranker's training differs.


SCALES = by_scale(
    Scale,
    vocab={                                # test        demo      cpu       paper
        "size":                             (100,        600,      8000,     50_000),
        "max_examples":                     (32,         None,     None,     None),
    },
    library={
        "max_examples":                     (32,         None,     None,     None),
    },
    re3sum={
        "model.embedding_dim":              (8,          48,       128,      500),
        "model.hidden_dim":                 (8,          48,       128,      500),
        "model.layers":                     (1,          1,        1,        2),
        "model.dropout":                    (0,          0,        0.3,      0.3),
        "model.tied_output":                (False,      False,    True,     False),
        "model.scaled":                     (False,      False,    True,     False),
        "training.steps":                   (4,          600,      4000,     100_000),
        "training.batch_size":              (4,          16,       64,       64),
        "training.source_length":           (16,         96,       48,       100),
        "training.target_length":           (8,          36,       16,       32),
        "training.source_buckets":          (1,          1,        1,        3),
        "training.optimizer.learning_rate": (1e-3,       0.02,     5e-3,     1e-3),
        "training.optimizer.warmup_steps":  (0,          20,       100,      0),
        "training.optimizer.decay":         ("constant", "linear", "linear", "linear"),
        "training.optimizer.clip_norm":     (None,       5,        5,        5),
        "training.max_examples":            (32,         None,     None,     None),
        "training.validate_every":          (1000,       120,      500,      5000),
        "training.validation_examples":     (4,          128,      1000,     8000),
        "search.beam_size":                 (2,          4,        5,        5),
        "search.min_length":                (2,          0,        0,        0),
        "search.max_length":                (8,          48,       20,       32),
        "search.ban_unknown":               (False,      False,    True,     False),
        "search.batch_size":                (4,          32,       32,       16),
        "template_length":                  (8,          32,       15,       15),
        "candidates":                       (3,          8,        30,       30),
        "ranked":                           (2,          3,        4,        30),
    },
    reranker={
        "dim":                              (8,          16,       64,       300),
        "blocks":                           (1,          1,        2,        4),
        "matches":                          (3,          10,       10,       10),
        "dropout":                          (0,          0.1,      0,        0.1),
    },
    reranking={
        "steps":                            (...,        200,      1500,     ...),
        "validate_every":                   (...,        40,       300,      ...),
        "batch_size":                       (...,        ...,      ...,      48),
        "source_length":                    (...,        ...,      ...,      50),
        "optimizer.learning_rate":          (...,        5e-3,     2e-3,     ...),
    },
)  # fmt: skip

# The papers write headlines. Any other data gets the pointer-generator's limits, in fewer steps.
_FOR_ARTICLES = {"cpu": {"training.steps": 2000, "training.batch_size": 32, "ranked": 3}}
_LIMITS = (
    *("training.source_length", "training.target_length", "training.target_buckets"),
    *("search.min_length", "search.max_length"),
)


def re3sum(scale: str, data: str, init: Path | None = None) -> Train:
    """Re3Sum: retrieves training summaries, reranks them, and rewrites with the best."""
    library = None if init else _library(scale, data)
    return _stage("re3sum", _sized(scale, data), scale, data, init, library=library)


def biset(scale: str, data: str, init: Path | None = None) -> Train:
    """BiSET: a reranker picks a training summary, which gates the encoded article."""
    like = _sized(scale, data)
    system = BiSetSystem(**{f.name: getattr(like, f.name) for f in dataclasses.fields(BiSetSystem)})
    ranker = None if init else reranker(scale, data)
    return _stage("biset", system, scale, data, init, reranker=ranker)


def reranker(scale: str, data: str) -> Train:
    """BiSET's reranker, which as a summarizer gives the template that it picks."""
    sizes, like = SCALES[scale], _sized(scale, data)
    system = RerankerSystem(
        model=sizes.reranker,
        training=override(like.training, sizes.reranking),
        **{name: getattr(like, name) for name in ("template_length", "candidates", "ranked")},
    )
    return _stage("reranker", system, scale, data, None, library=_library(scale, data))


def _sized(scale: str, data: str) -> Re3SumSystem:
    system = SCALES[scale].re3sum
    if column(scale) not in ("cpu", "paper") or known.identify(data) == "gigaword":
        return system
    pointer = flatten(pointer_generator.SCALES[scale].pointer)
    limits = {path: pointer[path] for path in _LIMITS}
    limits |= {"template_length": pointer["training.target_length"], "search.no_repeat_ngram": 3}
    return override(system, limits | _FOR_ARTICLES.get(scale, {}))


def _lengths(stage: Train, profile: Profile) -> dict[str, Any]:
    """A template is a summary, so it needs no more room than a target does."""
    assert isinstance(stage.config, TemplateSystem)
    settings, own = rules.lengths(stage, profile), stage.config.template_length
    return settings | {"template_length": min(own, settings.get("training.target_length", own))}


def _library(scale: str, data: str) -> LibraryStage:
    return LibraryStage(config=SCALES[scale].library, data=data)


def _stage(
    name: str, system: Trainable, scale: str, data: str, init: Path | None, **parts: Any
) -> Train:
    rule = rules.where_untuned(_lengths, scale, data, _TUNED_ON)
    if init:
        # `sized_like` would not notice the other system, since both have the same sizes.
        if type(stored := open_model(init).system()) is not type(system):
            raise InputError(f"{init} is a {name_of(stored)} model, and this recipe trains {name}.")
        system = sized_like(system, init)
        return TemplateTrain(name=name, config=system, data=data, init=init, rule=rule)
    vocab = rules.sized_vocab(SCALES[scale].vocab, scale, data, _TUNED_ON)
    return TemplateTrain(name=name, config=system, data=data, vocab=vocab, rule=rule, **parts)


if __name__ == "__main__":
    launch(__spec__)
