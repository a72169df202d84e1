"""PEGASUS as a system: its config, the paper's fine-tuning presets, and its cost by formula."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from pegasus_gsg.config import BASE, TransformerConfig
from pegasus_gsg.gaps import GapConfig
from sumlab.systems.system import Cost, Trainable
from sumlab.text.tokenizer import Subwords, Tokenizer

if TYPE_CHECKING:
    from sumlab.training.task import Task


class Downstream(NamedTuple):
    """How PEGASUS was fine-tuned on one dataset. docs/pegasus.md gives the sources."""

    source_length: int
    target_length: int
    alpha: float
    learning_rate: float
    steps: int

    def settings(self) -> dict[str, Any]:
        return {
            "label_smoothing": 0.1,
            "training.steps": self.steps,
            "training.batch_size": 256,
            "training.source_length": self.source_length,
            "training.target_length": self.target_length,
            "training.validate_every": 2000,
            **_adafactor(self.learning_rate, warmup_steps=10_000),
            "search.beam_size": 8,
            "search.min_length": 0,
            "search.max_length": self.target_length,
            "search.length_penalty": "gnmt",
            "search.alpha": self.alpha,
        }


def _adafactor(learning_rate: float, warmup_steps: int) -> dict[str, Any]:
    return {
        "training.optimizer.kind": "adafactor",
        "training.optimizer.learning_rate": learning_rate,
        "training.optimizer.warmup_steps": warmup_steps,
        "training.optimizer.decay": "inverse_sqrt",
    }


def _low_resource(examples: int) -> dict[str, Any]:
    return {
        "training.max_examples": examples,
        "training.steps": 2000,
        "training.batch_size": min(256, examples),  # Repeats within a batch would add nothing.
        "training.validate_every": 100,
        **_adafactor(5e-4, warmup_steps=0),
    }


DOWNSTREAM = {
    "xsum": Downstream(512, 64, 0.6, 1e-4, 130_000),
    "cnn_dailymail": Downstream(1024, 128, 0.8, 5e-5, 220_000),
    "newsroom": Downstream(512, 128, 0.8, 4e-4, 104_000),
    "multi_news": Downstream(1024, 256, 0.8, 5e-5, 80_000),
    "gigaword": Downstream(128, 32, 0.6, 8e-4, 90_000),
    "wikihow": Downstream(512, 256, 0.6, 8e-4, 50_000),
    "reddit_tifu": Downstream(512, 128, 0.6, 1e-4, 12_000),
    "big_patent": Downstream(1024, 256, 0.7, 5e-3, 300_000),
    "arxiv": Downstream(1024, 256, 0.8, 8e-4, 74_000),
    "pubmed": Downstream(1024, 256, 0.8, 2e-4, 100_000),
    "aeslc": Downstream(512, 32, 0.6, 2e-4, 16_000),
    "billsum": Downstream(1024, 256, 0.6, 2e-4, 100_000),
}

PRESETS = {name: downstream.settings() for name, downstream in DOWNSTREAM.items()} | {
    f"low_resource_{examples}": _low_resource(examples) for examples in (10, 100, 1000, 10_000)
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class PegasusSystem(Trainable):
    """A Transformer, with gap-sentence pretraining (Zhang et al. 2020)."""

    vocab_kinds: ClassVar[tuple[str, ...]] = ("unigram", "bpe")
    may_change: ClassVar[tuple[str, ...]] = (
        *("dropout", "attention_dropout", "activation_dropout"),
        "source_prefix",
    )

    model: TransformerConfig = BASE
    gaps: GapConfig | None = None  # With it, targets are gap sentences; without it, references.
    label_smoothing: float = 0.0  # The share of a target's probability that all tokens split.
    # Training's counterpart of `search.keep_source_end`: a source that is cut still ends in EOS.
    keep_source_end: bool = False

    @property
    def presets(self) -> Mapping[str, Mapping[str, Any]]:  # type: ignore[override]
        """Pretraining has none, so a preset given to every stage changes only fine-tuning."""
        return {} if self.gaps else PRESETS

    def validate(self) -> None:
        self.require(0 <= self.label_smoothing < 1, "label_smoothing", "be at least 0 and below 1")

    def check_limits(self) -> None:
        self.model.check_length("training.source_length", self.training.source_length)
        self.model.check_length("training.target_length", self.training.target_length)
        self.model.check_length("search.source_length", self.search.source_length)
        self.model.check_length("search.max_length", self.search.max_length)

    def cost(self, vocab_size: int, source_length: int, target_length: int) -> Cost:
        return _estimate(self, vocab_size, source_length, target_length)

    def task(self, tokenizer: Tokenizer) -> "Task":
        from pegasus_gsg.task import PegasusTask

        assert isinstance(tokenizer, Subwords)
        return PegasusTask(self, tokenizer)


class _Block(NamedTuple):
    """What a part of the Transformer costs for one example."""

    products: int  # Multiply-adds.
    kept: int  # Numbers kept for the backward pass.
    wide: int  # Those of them that are float32 in any precision.


def _estimate(system: PegasusSystem, vocab_size: int, source: int, target: int) -> Cost:
    """The size and the arithmetic by formula, so that planning needs no JAX.

    FLOPs are those of matrix products on a full-length example, two for each multiply-add.
    """
    model, gaps = system.model, system.gaps
    dim, inner, heads = model.dim, model.feedforward_dim, model.heads
    width, expansions = heads * model.head_size, 1 + model.gated_feedforward
    decoders = 0 if gaps and gaps.strategy == "none" else model.decoder_layers
    outputs = (target if decoders else 0) + (gaps.mlm_ratio * source if gaps else 0)

    # Every block keeps its norm's input, which is float32, and its norm's output.
    def attention(queries: int, keys: int) -> _Block:
        # The scores are kept before dropout in float32, and after it. So is what the heads read,
        # before and after the softmax's division. A fused kernel would keep no scores.
        wide = queries * (dim + heads * keys + width)
        products = 2 * (queries + keys) * dim * width + 2 * queries * keys * width
        return _Block(products, 2 * wide + (queries + 2 * keys) * width, wide)

    def feedforward(length: int) -> _Block:
        products = (expansions + 1) * length * dim * inner
        return _Block(products, 2 * length * (dim + expansions * inner), length * dim)

    encoder = _sum([attention(source, source), feedforward(source)])
    decoder = _sum([attention(target, target), attention(target, source), feedforward(target)])
    layers = [encoder] * model.encoder_layers + [decoder] * decoders
    products, kept, wide = _sum(layers)
    if system.training.rematerialize:  # Each layer's input, and the inside of one layer at a time.
        _, kept, wide = max(layers, key=lambda layer: layer.kept)
        kept += (model.encoder_layers * source + decoders * target) * dim
    beams = system.search.beam_size
    keys_and_values = 2 * model.decoder_layers * (source + beams * target) * width
    return Cost(
        parameters=_parameters(model, vocab_size),
        flops=2 * (products + outputs * dim * vocab_size),
        activations=kept,
        wide_activations=wide,
        search_state=max(encoder.kept, keys_and_values + beams * vocab_size),
        positions=outputs,
        vocab_size=vocab_size,
        table=vocab_size * dim,
    )


def _sum(blocks: list[_Block]) -> _Block:
    return _Block(*map(sum, zip(*blocks, strict=True)))


def _parameters(model: TransformerConfig, vocab_size: int) -> int:
    dim, width = model.dim, model.heads * model.head_size
    norm = dim if model.norm_kind == "rms" else 2 * dim
    attention = norm + 4 * dim * width + model.attention_bias * (3 * width + dim)
    expanded = (1 + model.gated_feedforward) * model.feedforward_dim
    feedforward = norm + dim * (expanded + model.feedforward_dim)
    feedforward += model.feedforward_bias * (expanded + dim)
    positions = model.learned_positions + model.position_offset if model.learned_positions else 0
    stack = positions * dim + norm * (model.embedding_norm + (model.norm == "pre"))
    stack += (model.relative_buckets or 0) * model.heads
    tables = 1 if model.tied_output else 2
    return (
        vocab_size * (tables * dim + model.logits_bias)
        + 2 * stack
        + model.encoder_layers * (attention + feedforward)
        + model.decoder_layers * (2 * attention + feedforward)
    )
