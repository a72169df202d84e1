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
from sumlab.training.config import OptimizerConfig, TrainingConfig
from sumlab_zoo.templates.config import (
    BiSetSystem,
    Re3SumSystem,
    RerankerConfig,
    RerankerSystem,
    RewriterConfig,
    RewriterSearch,
    TemplateSystem,
    TemplateTrain,
)
from sumlab_zoo.templates.library import LibraryConfig, LibraryStage

from . import pointer_generator, rules

_TUNED_ON = ("gigaword", "cnn_dailymail")


class Scale(NamedTuple):
    vocab: VocabConfig
    library: LibraryConfig
    re3sum: Re3SumSystem  # BiSET has the same network, training and search.
    reranker: RerankerConfig
    reranking: dict[str, Any]  # How the reranker's training differs.


def _adam(learning_rate: float, warmup_steps: int = 0) -> OptimizerConfig:
    return OptimizerConfig(
        learning_rate=learning_rate, warmup_steps=warmup_steps, decay="linear", clip_norm=5
    )


_PAPER = Scale(
    VocabConfig(size=50_000),
    LibraryConfig(),
    Re3SumSystem(
        training=TrainingConfig(
            steps=100_000,
            batch_size=64,
            source_length=100,
            target_length=32,
            source_buckets=3,
            optimizer=_adam(1e-3),
            validate_every=5000,
            validation_examples=8000,
        ),
        search=RewriterSearch(beam_size=5, max_length=32),
    ),
    RerankerConfig(),
    reranking={"batch_size": 48, "source_length": 50},
)

_CPU = Scale(
    VocabConfig(size=8000),
    LibraryConfig(),
    Re3SumSystem(
        model=RewriterConfig(
            embedding_dim=128, hidden_dim=128, layers=1, tied_output=True, scaled=True
        ),
        ranked=4,
        training=TrainingConfig(
            steps=4000,
            batch_size=64,
            source_length=48,
            target_length=16,
            optimizer=_adam(5e-3, warmup_steps=100),
            validate_every=500,
        ),
        search=RewriterSearch(beam_size=5, max_length=20, ban_unknown=True, batch_size=32),
    ),
    RerankerConfig(dim=64, blocks=2, dropout=0),
    reranking={"steps": 1500, "optimizer.learning_rate": 2e-3},
)

_DEMO = Scale(
    pointer_generator.SCALES["demo"].vocab,
    LibraryConfig(),
    Re3SumSystem(
        model=RewriterConfig(embedding_dim=48, hidden_dim=48, layers=1, dropout=0),
        template_length=32,
        candidates=8,
        ranked=3,
        training=TrainingConfig(
            steps=600,
            source_length=96,
            target_length=36,
            optimizer=_adam(2e-2, warmup_steps=20),
            validate_every=300,
            validation_examples=128,
        ),
        search=RewriterSearch(max_length=48, batch_size=32),
    ),
    RerankerConfig(dim=16, blocks=1),
    reranking={"steps": 200, "optimizer.learning_rate": 5e-3},
)

_TEST = Scale(
    pointer_generator.SCALES["test"].vocab,
    LibraryConfig(max_examples=32),
    Re3SumSystem(
        model=RewriterConfig(embedding_dim=8, hidden_dim=8, layers=1, dropout=0),
        template_length=8,
        candidates=3,
        ranked=2,
        training=pointer_generator.SCALES["test"].pointer.training,
        search=RewriterSearch(beam_size=2, min_length=2, max_length=8, batch_size=4),
    ),
    RerankerConfig(dim=8, blocks=1, matches=3, dropout=0),
    reranking={},
)

SCALES = {"test": _TEST, "demo": _DEMO, "cpu": _CPU, "paper": _PAPER}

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
    if scale not in ("cpu", "paper") or known.identify(data) == "gigaword":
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
