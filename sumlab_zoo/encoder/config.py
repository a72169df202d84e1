"""Which encoder to use, the shape that it turns out to have, and its cost."""

import dataclasses
from pathlib import Path
from typing import Literal, NamedTuple

from pegasus_gsg.config import TransformerConfig
from sumlab.base.config import Config, from_dict
from sumlab.base.errors import InputError
from sumlab.base.formats import read_record
from sumlab.systems.models import CONFIG
from sumlab.systems.system import Cost
from sumlab.text.vocab import VocabConfig


@dataclasses.dataclass(frozen=True, kw_only=True)
class EncoderConfig(Config):
    name: str | None = None  # A Hugging Face name or folder. With none, the weights are random.
    layers: int | None = None  # Keep only the first so many. A random encoder has one by default.
    # The width of a random encoder, whose vocabulary is learnt from the training data.
    dim: int = 32
    heads: int = 2  # The attention heads of a random encoder.
    vocab: VocabConfig = dataclasses.field(default_factory=VocabConfig)

    def validate(self) -> None:
        self.require(self.name != "", "name", "be a Hugging Face name or folder, or none")
        self.require_at_least(1, "layers", "heads")
        self.require(self.dim >= 4 and self.dim % 2 == 0, "dim", "be even and at least 4")
        self.require(self.dim % self.heads == 0, "heads", f"divide dim ({self.dim})")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Architecture(Config):
    """Stored in the encoder's folder. The defaults are BERT-base's."""

    layers: int = 12
    dim: int = 768
    feedforward_dim: int = 3072
    heads: int = 12
    positions: int = 512
    segments: int = 2
    activation: Literal["relu", "gelu", "gelu_tanh", "silu"] = "gelu"
    layer_norm_epsilon: float = 1e-12
    dropout: float = 0.1
    attention_dropout: float = 0.1

    def validate(self) -> None:
        self.require_at_least(3, "positions")
        self.require_at_least(1, "layers", "segments")
        self.layer()

    def layer(self) -> TransformerConfig:
        """BERT's layer is BART's encoder layer, with no dropout inside the feed-forward block."""
        return TransformerConfig(
            dim=self.dim,
            feedforward_dim=self.feedforward_dim,
            heads=self.heads,
            norm="post",
            activation=self.activation,
            attention_bias=True,
            layer_norm_epsilon=self.layer_norm_epsilon,
            attention_dropout=self.attention_dropout,
            activation_dropout=0,
        )


def read_architecture(folder: Path) -> Architecture:
    record = read_record(folder / CONFIG)
    if not isinstance(record.get("encoder"), dict):
        raise InputError(f"{folder / CONFIG} does not describe an encoder; restore it.")
    return from_dict(Architecture, record["encoder"])


class EncoderSize(NamedTuple):
    """An encoder's size, from which its cost is known without downloading it."""

    shape: Architecture
    vocab_size: int

    @property
    def dim(self) -> int:
        return self.shape.dim

    def cost(self, tokens: int) -> Cost:
        """The cost of reading one text."""
        shape = self.shape
        cost = layers_cost(shape.layers, shape.dim, shape.feedforward_dim, shape.heads, tokens)
        tables = (self.vocab_size + shape.positions + shape.segments + 2) * shape.dim
        return cost._replace(parameters=cost.parameters + tables)


KNOWN = {
    "sentence-transformers/all-MiniLM-L6-v2": EncoderSize(
        Architecture(layers=6, dim=384, feedforward_dim=1536), 30_522
    ),
    "google-bert/bert-base-uncased": EncoderSize(Architecture(), 30_522),
    "FacebookAI/roberta-base": EncoderSize(Architecture(segments=1), 50_265),
}


def layers_cost(layers: int, dim: int, feedforward_dim: int, heads: int, length: int) -> Cost:
    kernels = 4 * dim * dim + 2 * dim * feedforward_dim
    return Cost(
        parameters=layers * (kernels + 9 * dim + feedforward_dim),
        flops=2 * layers * length * (kernels + 2 * length * dim),
        activations=layers * length * (8 * dim + 2 * feedforward_dim + 2 * heads * length),
    )
