"""PEGASUS's pretraining and fine-tuning. docs/departures.md lists how each scale departs."""

from pathlib import Path
from typing import Any, NamedTuple

from pegasus_gsg.config import BASE, TransformerConfig
from pegasus_gsg.gap_config import GapConfig
from pegasus_gsg.presets import DOWNSTREAM
from pegasus_gsg.system import PegasusSystem
from sumlab.config import override
from sumlab.data import catalog
from sumlab.decoding.config import SearchConfig
from sumlab.stages.profile import Profile
from sumlab.stages.sizing import adjusted
from sumlab.stages.stage import Rule
from sumlab.stages.train import Train, sized_like
from sumlab.stages.vocab import Vocab
from sumlab.systems import Trainable
from sumlab.text.vocab import VocabConfig
from sumlab.training.config import OptimizerConfig, TrainingConfig

from . import rules

_LARGE_DIM = 512
_MOST_EPOCHS = 30
_FEWEST_STEPS = 100


class Scale(NamedTuple):
    vocab: VocabConfig
    pretrain: PegasusSystem
    finetune: dict[str, Any]  # How fine-tuning differs, besides its targets and label smoothing.


def _adafactor(learning_rate: float, warmup_steps: int) -> OptimizerConfig:
    return OptimizerConfig(
        kind="adafactor", learning_rate=learning_rate, warmup_steps=warmup_steps, decay="linear"
    )


_PAPER = Scale(
    VocabConfig(kind="unigram", size=96_000, lowercase=False, max_examples=500_000),
    PegasusSystem(
        model=BASE,
        gaps=GapConfig(),
        training=TrainingConfig(
            steps=500_000,
            batch_size=256,
            source_length=512,
            target_length=256,
            optimizer=OptimizerConfig(kind="adafactor", learning_rate=0.01, decay="inverse_sqrt"),
            validate_every=5000,
            validation_examples=4096,
        ),
        search=SearchConfig(beam_size=8, max_length=256, length_penalty="gnmt", alpha=0.8),
    ),
    finetune={
        "training.steps": 50_000,
        "training.validate_every": 2000,
        "training.optimizer.learning_rate": 5e-4,
        "training.optimizer.warmup_steps": 10_000,
    },
)

_CPU = Scale(
    VocabConfig(kind="unigram", size=4000, max_examples=3000),
    PegasusSystem(
        model=TransformerConfig(
            encoder_layers=2, decoder_layers=2, dim=128, feedforward_dim=384, heads=2, dropout=0
        ),
        gaps=GapConfig(max_words=140),
        training=TrainingConfig(
            steps=3000,
            batch_size=16,
            source_length=160,
            target_length=64,
            optimizer=_adafactor(0.02, warmup_steps=100),
            validation_examples=256,
        ),
        search=SearchConfig(max_length=64, length_penalty="gnmt", alpha=0.8, batch_size=32),
    ),
    finetune={
        "model.dropout": 0.1,
        "training.steps": 600,
        "training.validate_every": 100,
        "training.optimizer.learning_rate": 0.01,
        "training.optimizer.warmup_steps": 20,
    },
)

_DEMO = Scale(
    VocabConfig(kind="bpe", size=1600, lowercase=False, max_examples=1000),
    PegasusSystem(
        model=TransformerConfig(
            encoder_layers=1, decoder_layers=2, dim=64, feedforward_dim=128, heads=2, dropout=0
        ),
        gaps=GapConfig(),
        training=TrainingConfig(
            steps=1000,
            batch_size=16,
            source_length=128,
            target_length=64,
            optimizer=_adafactor(0.03, warmup_steps=30),
            validate_every=500,
            validation_examples=128,
        ),
        search=SearchConfig(max_length=72, length_penalty="gnmt", alpha=0.8, batch_size=32),
    ),
    finetune={"training.steps": 300},
)

_TEST = Scale(
    VocabConfig(kind="unigram", size=150, max_examples=32),
    PegasusSystem(
        model=TransformerConfig(
            encoder_layers=1, decoder_layers=1, dim=8, feedforward_dim=16, heads=2
        ),
        gaps=GapConfig(),
        training=TrainingConfig(
            steps=4,
            batch_size=4,
            source_length=16,
            target_length=8,
            optimizer=OptimizerConfig(learning_rate=0.01),  # Adam compiles faster than Adafactor.
            max_examples=32,
            validation_examples=4,
        ),
        search=SearchConfig(beam_size=2, min_length=2, max_length=8, batch_size=4),
    ),
    finetune={},
)

SCALES = {"test": _TEST, "demo": _DEMO, "cpu": _CPU, "paper": _PAPER}


def vocab(scale: str, corpus: str) -> Vocab:
    rule = rules.where_untuned(rules.vocabulary, scale, corpus)
    return Vocab(config=SCALES[scale].vocab, data=corpus, rule=rule)


def pretrain(scale: str, data: str, init: Path | None = None) -> Train:
    """PEGASUS's gap-sentence pretraining, on documents alone."""
    system, rule = SCALES[scale].pretrain, _rule(scale, data)
    if init:
        config = _careful(sized_like(system, init), scale)
        return Train(name="pretrain", config=config, data=data, init=init, rule=rule)
    return Train(name="pretrain", config=system, data=data, vocab=vocab(scale, data), rule=rule)


def finetune(scale: str, data: str, init: Train | Vocab | Path | None = None) -> Train:
    """Fine-tunes PEGASUS on summaries; with no --init, pretrains on the same documents first."""
    sizes = SCALES[scale]
    changes = {"gaps": False, "label_smoothing": 0.1, **sizes.finetune, **_fitted(scale, data)}
    system = sized_like(sizes.pretrain, init) if isinstance(init, Path) else sizes.pretrain
    config, rule = _careful(override(system, changes), scale), _rule(scale, data)
    if isinstance(init, Vocab):  # From random weights.
        return Train(name="finetune", config=config, data=data, vocab=init, rule=rule)
    init = init or pretrain(scale, data)
    return Train(name="finetune", config=config, data=data, init=init, rule=rule)


def _careful(system: Trainable, scale: str) -> Trainable:
    """The smaller scales' rates suit their own tiny models, and would wreck a large --init."""
    assert isinstance(system.model, TransformerConfig)
    if scale == "paper" or system.model.dim < _LARGE_DIM:
        return system
    return override(system, {"training.optimizer.learning_rate": 1e-4})


def _fitted(scale: str, data: str) -> dict[str, Any]:
    """The paper's settings for a dataset that it used."""
    paper = DOWNSTREAM.get(catalog.identify(data) or "")
    return paper.settings() if paper and scale == "paper" else {}


def _rule(scale: str, data: str) -> Rule | None:
    return _cpu_rule if scale == "cpu" else rules.where_untuned(_lengths, scale, data)


def _lengths(stage: Train, profile: Profile) -> dict[str, Any]:
    assert isinstance(stage.config, PegasusSystem)
    return (rules.source_length if stage.config.gaps else rules.lengths)(stage, profile)


def _cpu_rule(stage: Train, profile: Profile) -> dict[str, Any]:
    """Lengths from the data, and the steps that the recipe's FLOPs then buy, up to some epochs."""

    def flops(stage: Train) -> float:
        config = stage.config.training
        cost = stage.cost(profile.vocab_size, config.source_length, config.target_length)
        assert cost is not None
        return cost.flops

    settings, own = _lengths(stage, profile), stage.config.training
    affordable = int(own.steps * flops(stage) / flops(adjusted(stage, settings)))
    enough = max(_FEWEST_STEPS, _MOST_EPOCHS * profile.examples // own.batch_size)
    return settings | {"training.steps": min(affordable, enough)}
