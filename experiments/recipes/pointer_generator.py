"""See et al.'s three models. docs/pointer-generator.md lists how each scale departs from them."""

from pathlib import Path
from typing import Any, NamedTuple

from pgen_jax.config import PointerGeneratorConfig, PointerGeneratorSystem, PointerSearchConfig
from sumlab.base.config import override
from sumlab.runs.train import Train, sized_like
from sumlab.runs.vocab import Vocab
from sumlab.text.vocab import VocabConfig
from sumlab.training.config import OptimizerConfig, TrainingConfig

from . import rules

TUNED_ON = ("cnn_dailymail",)


class Scale(NamedTuple):
    vocab: VocabConfig
    pointer: PointerGeneratorSystem
    coverage: dict[str, Any]  # How the second phase differs.
    seq2seq: dict[str, Any]  # How the baseline differs, besides having no pointer.


_PAPER = Scale(
    VocabConfig(size=50_000),
    PointerGeneratorSystem(
        training=TrainingConfig(
            steps=230_000,
            batch_size=16,
            source_length=400,
            target_length=100,
            # The paper raises its limits in stages but lists none. These are Hsu et al.'s (2018).
            schedule="+".join(
                f"{limits}:10000"
                for limits in ("50/15", "100/25", "150/40", "200/50", "250/60", "300/80", "350/100")
            ),
            source_buckets=4,
            optimizer=OptimizerConfig(kind="adagrad", learning_rate=0.15, clip_norm=2),
            validate_every=5000,
            validation_examples=13_368,
            sample_examples=64,
        ),
        search=PointerSearchConfig(
            beam_size=4,
            min_length=35,
            max_length=120,
            length_penalty="see",
            stopping="first_finished",
            initial_attention=True,
        ),
    ),
    coverage={
        "model.coverage.fresh_weights": True,
        "training.steps": 3000,
        "training.validate_every": 500,
    },
    seq2seq={"training.steps": 600_000},
)

_CPU = Scale(
    VocabConfig(size=6000),
    PointerGeneratorSystem(
        model=PointerGeneratorConfig(
            embedding_dim=96,
            hidden_dim=128,
            attention_dim=64,
            tied_output=True,
            initialization="scaled",
        ),
        training=TrainingConfig(
            steps=4500,
            batch_size=32,
            source_length=200,
            target_length=80,
            schedule="100/50:50%",
            target_buckets=3,
            optimizer=OptimizerConfig(
                learning_rate=4e-3, warmup_steps=100, decay="linear", clip_norm=2
            ),
            validate_every=1000,
            validation_examples=512,
            sample_examples=32,
        ),
        search=PointerSearchConfig(min_length=35, max_length=100, ban_unknown=True, batch_size=32),
    ),
    coverage={
        "training.steps": 500,
        "training.validate_every": 250,
        "training.optimizer.learning_rate": 2e-3,
        "training.optimizer.warmup_steps": 20,
    },
    seq2seq={},
)

_DEMO = Scale(
    VocabConfig(size=600),
    PointerGeneratorSystem(
        model=PointerGeneratorConfig(
            embedding_dim=32,
            hidden_dim=48,
            attention_dim=32,
            tied_output=True,
            initialization="scaled",
        ),
        training=TrainingConfig(
            steps=500,
            batch_size=16,
            source_length=96,
            target_length=36,
            optimizer=OptimizerConfig(
                learning_rate=1e-2, warmup_steps=20, decay="linear", clip_norm=2
            ),
            validate_every=250,
            validation_examples=128,
        ),
        search=PointerSearchConfig(max_length=48, batch_size=32),
    ),
    coverage={"training.steps": 150, "training.optimizer.learning_rate": 5e-3},
    seq2seq={},
)

_TEST = Scale(
    VocabConfig(size=100, max_examples=32),
    PointerGeneratorSystem(
        model=PointerGeneratorConfig(embedding_dim=8, hidden_dim=8, attention_dim=8),
        training=TrainingConfig(
            steps=4,
            batch_size=4,
            source_length=16,
            target_length=8,
            max_examples=32,
            validation_examples=4,
        ),
        search=PointerSearchConfig(beam_size=2, min_length=2, max_length=8, batch_size=4),
    ),
    coverage={},
    seq2seq={},
)

SCALES = {"test": _TEST, "demo": _DEMO, "cpu": _CPU, "paper": _PAPER}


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
