"""BertExt's settings."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from pegasus_gsg.config import TransformerConfig
from sumlab.base.config import UNKEYED, Config
from sumlab.systems.system import Cost, SelectionConfig
from sumlab.text.tokenizer import Tokenizer
from sumlab_zoo.encoder.config import EncoderSize, layers_cost
from sumlab_zoo.extractive.config import SentenceSystem

if TYPE_CHECKING:
    from sumlab.training.task import Task


@dataclasses.dataclass(frozen=True, kw_only=True)
class BertExtConfig(Config):
    """The Transformer over sentences. The defaults are PreSumm's."""

    # Leave the encoder as it is, and have it read each sentence alone, once, into the cache.
    frozen: bool = False
    layers: int = 2  # Layers of the Transformer over sentences.
    dim: int = 768  # Sentence vectors are projected if the encoder has another width.
    feedforward_dim: int = 2048  # The inner width of its feed-forward blocks.
    heads: int = 8  # Its attention heads.
    dropout: float = 0.1  # The share of activations that training drops.

    def validate(self) -> None:
        self.require_at_least(0, "layers")
        self.layer()

    def layer(self) -> TransformerConfig:
        return TransformerConfig(
            dim=self.dim,
            feedforward_dim=self.feedforward_dim,
            heads=self.heads,
            dropout=self.dropout,
            activation="gelu_tanh",
            attention_bias=True,
            layer_norm_epsilon=1e-6,
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class BertExtSearch(SelectionConfig):
    sentences: int = 3  # The most sentences to take.
    # Pass over a sentence that shares a run of this many words with one taken before. 0 is off.
    no_repeat_ngram: int = 3

    def validate(self) -> None:
        super().validate()
        self.require_at_least(1, "sentences")
        self.require_at_least(0, "no_repeat_ngram")


@dataclasses.dataclass(frozen=True, kw_only=True)
class BertExtSystem(SentenceSystem):
    """Scores each sentence with BERT, and takes the best (Liu and Lapata 2019)."""

    may_change: ClassVar[tuple[str, ...]] = ("dropout",)

    model: BertExtConfig = dataclasses.field(default_factory=BertExtConfig)
    search: BertExtSearch = dataclasses.field(default_factory=BertExtSearch, metadata=UNKEYED)  # type: ignore[assignment]
    oracle_sentences: int = 3  # The most that the greedy oracle labels in one document.

    def validate(self) -> None:
        super().validate()
        self.require_at_least(1, "oracle_sentences")

    @property
    def tuned_parts(self) -> tuple[str, ...]:
        return () if self.model.frozen else ("encoder",)

    def cost_over(self, encoder: EncoderSize, source_length: int, target_length: int) -> Cost:
        model, count = self.model, self.max_sentences
        costs = [layers_cost(model.layers, model.dim, model.feedforward_dim, model.heads, count)]
        inputs = encoder.dim * (model.frozen or model.dim != encoder.dim) + 2 * model.frozen
        biases = (bool(inputs) + model.frozen + 2) * model.dim + 1
        kernels = (inputs + 1) * model.dim
        costs.append(Cost(kernels + biases, 2 * count * kernels, count * (inputs + model.dim)))
        costs += [] if model.frozen else [encoder.cost(source_length)]
        return Cost(*map(sum, zip(*costs, strict=True)))

    def task(self, tokenizer: Tokenizer, **parts: Path) -> "Task":
        from sumlab_zoo.bertext.task import BertExtTask

        return BertExtTask(self, parts["encoder"])
