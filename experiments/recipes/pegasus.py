"""PEGASUS's pretraining and fine-tuning. docs/departures.md lists how each scale departs."""

from pathlib import Path
from typing import Any, NamedTuple

from pegasus_gsg.config import BASE, TransformerConfig
from pegasus_gsg.gap_config import GapConfig
from pegasus_gsg.presets import DOWNSTREAM
from pegasus_gsg.system import PegasusSystem
from sumlab.config import override, override_known
from sumlab.data import catalog
from sumlab.decoding.config import SearchConfig
from sumlab.models import open_model
from sumlab.stages.train import Train, sized_like
from sumlab.stages.vocab import Vocab
from sumlab.systems import Trainable
from sumlab.text.vocab import VocabConfig
from sumlab.training.config import OptimizerConfig, TrainingConfig

from . import pegasus_rules, rules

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


def _copying(**sizes: Any) -> TransformerConfig:
    """PEGASUS's own architecture needs far more steps to learn to copy than two cores give."""
    return TransformerConfig(
        **sizes, decoder_layers=2, heads=2, dropout=0, rotary=True, shifted_heads=1, init="copying"
    )


def _muon(learning_rate: float) -> OptimizerConfig:
    return OptimizerConfig(
        kind="muon", learning_rate=learning_rate, warmup_steps=20, decay="linear", clip_norm=1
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
        model=_copying(encoder_layers=2, dim=128, feedforward_dim=384),
        gaps=GapConfig(max_words=160, visible=0.5),
        training=TrainingConfig(
            steps=1500,
            batch_size=16,
            source_length=192,
            target_length=96,
            optimizer=_muon(0.02),
            validation_examples=256,
        ),
        search=SearchConfig(beam_size=8, max_length=112, no_repeat_ngram=4),
    ),
    finetune={"training.steps": 2700, "training.optimizer.learning_rate": 0.015},
)

_DEMO = Scale(
    VocabConfig(kind="bpe", size=1600, lowercase=False, max_examples=1000),
    PegasusSystem(
        model=_copying(encoder_layers=1, dim=64, feedforward_dim=128),
        gaps=GapConfig(),
        training=TrainingConfig(
            steps=500,
            batch_size=16,
            source_length=128,
            target_length=64,
            optimizer=_muon(0.02),
            validate_every=500,
            validation_examples=128,
        ),
        search=SearchConfig(max_length=72, length_penalty="gnmt", alpha=0.8, batch_size=32),
    ),
    finetune={"training.steps": 300},
)

_TEST = Scale(
    VocabConfig(kind="unigram", size=150, flexible=True, max_examples=32),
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
    system = SCALES[scale].pretrain
    if init:
        return _stage("pretrain", scale, data, sized_like(system, init), init=init)
    return _stage("pretrain", scale, data, system, vocab=vocab(scale, data))


def finetune(scale: str, data: str, init: Train | Vocab | Path | None = None) -> Train:
    """Fine-tunes PEGASUS on summaries; with no --init, pretrains on the same documents first."""
    sizes = SCALES[scale]
    changes = {"gaps": False, "label_smoothing": 0.1, **sizes.finetune, **_published(scale, data)}
    system = sized_like(sizes.pretrain, init) if isinstance(init, Path) else sizes.pretrain
    system = override(system, changes)
    if isinstance(init, Vocab):  # From random weights.
        return _stage("finetune", scale, data, system, vocab=init)
    return _stage("finetune", scale, data, system, init=init or pretrain(scale, data))


def _stage(name: str, scale: str, data: str, system: Trainable, **start: Any) -> Train:
    rule = rules.where_untuned(pegasus_rules.lengths, scale, data)
    if scale in ("demo", "cpu") and _is_checkpoint(system):
        repeats = open_model(start["init"]).system().search.no_repeat_ngram or 3
        system = override_known(system, _CHECKPOINT | {"search.no_repeat_ngram": repeats})
        rule = pegasus_rules.checkpoint if scale == "cpu" else rule
    elif scale == "cpu":
        rule = pegasus_rules.small
    return Train(name=name, config=system, data=data, rule=rule, **start)


def _is_checkpoint(system: Trainable) -> bool:
    """Whether --init is a larger model than these recipes train, which their rates would wreck."""
    model, own = system.model, _CPU.pretrain.model
    assert isinstance(model, TransformerConfig)
    return model.dim > own.dim and model.init != own.init


def _published(scale: str, data: str) -> dict[str, Any]:
    """The paper's settings for a dataset that it used."""
    paper = DOWNSTREAM.get(catalog.identify(data) or "")
    return paper.settings() if paper and scale == "paper" else {}
