"""The Transformer's settings. Where PEGASUS and its Hugging Face port differ, the port wins."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, NamedTuple

from sumlab.base.config import Config
from sumlab.base.errors import InputError
from sumlab.base.slots import Slot, Stored

Activation = Literal["relu", "gelu", "gelu_tanh", "silu"]  # Each is in layers.ACTIVATIONS.


class Stack(NamedTuple):
    """What a position encoding is told of the encoder or the decoder that it serves."""

    dim: int
    heads: int
    causal: bool  # True in the decoder, where no key comes after its query.
    weights: Mapping[str, Any]  # What `initial_weights` gave, as trained so far.


@dataclasses.dataclass(frozen=True, kw_only=True)
class PositionEncoding(Config):
    """A position encoding of your own. Its fields are settings under `model.positions`.

    Write `vector`, `bias` or both, with `jax.numpy`. Each sees one position or one pair, counted
    from 0, and sumlab maps it over the rest. So training and decoding cannot come to differ.
    """

    keeps_rotary: ClassVar[bool] = False  # Whether `model.rotary` still applies beside it.

    def initial_weights(self, key: Any, stack: Stack) -> Mapping[str, Any]:
        """Named arrays to train, drawn with a JAX `key`. Each stack gets its own."""
        return {}

    def vector(self, position: Any, stack: Stack) -> Any:
        """[dim], which is added to the embedded token at that position, or None."""
        return None

    def bias(self, query: Any, key: Any, stack: Stack) -> Any:
        """[heads], which is added to the pair's logits in every self-attention, or None."""
        return None


_ENCODING = Slot("position encoding", PositionEncoding)


def _sizes(*, layers: int, dim: int, heads: int) -> dict[str, int]:
    return {
        "encoder_layers": layers,
        "decoder_layers": layers,
        "dim": dim,
        "feedforward_dim": 4 * dim,
        "heads": heads,
    }


@dataclasses.dataclass(frozen=True, kw_only=True)
class TransformerConfig(Config):
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "small": _sizes(layers=6, dim=512, heads=8),  # The base model of Vaswani et al. (2017).
        "base": _sizes(layers=12, dim=768, heads=12),
        "large": _sizes(layers=16, dim=1024, heads=16),
    }
    ceilings: ClassVar[Mapping[str, int]] = {
        "relative_buckets": 2**16,
        "learned_positions": 2**20,
        "position_offset": 2**20,
    }

    encoder_layers: int = 12  # Layers that read the source.
    decoder_layers: int = 12  # Layers that write the summary.
    dim: int = 768  # The width of embeddings and of every layer's output.
    feedforward_dim: int = 3072  # The inner width of a feed-forward block.
    heads: int = 12  # Heads of each attention.
    dropout: float = 0.1  # The share of activations that training drops.
    # Frequencies are 10000 ** (-k / n), with n = dim / 2, or in the original dim / 2 - 1.
    sinusoids: Literal["hugging_face", "original"] = "hugging_face"
    layer_norm_epsilon: float = 1e-5  # What a norm adds to the variance.
    # The decoder's first input is the embedding's row `start_id`. It is trained as an input with
    # "token_embedding" (BART), and not with "pad_embedding". The original PEGASUS uses "zero".
    start_vector: Literal["pad_embedding", "zero", "token_embedding"] = "pad_embedding"
    start_id: int = 0  # The token that the decoder starts from.
    # Whether a block's norm comes first or last (BART). "pre" also ends each stack with a norm.
    norm: Literal["pre", "post"] = "pre"
    embedding_norm: bool = False  # Normalizes each stack's input.
    scale_embedding: bool = True  # Multiplies embeddings by the root of `dim`.
    # A trained table of this many positions in place of sinusoids, and unused rows before them.
    learned_positions: int | None = None
    position_offset: int = 0  # The unused rows of that table.
    activation: Activation = "relu"  # That of the feed-forward blocks.
    attention_bias: bool = False  # Whether the projections of attention add a bias.
    logits_bias: bool = False  # Adds a constant to the logits, which training leaves alone.
    attention_dropout: float | None = None  # Of attention weights. By default, `dropout`.
    activation_dropout: float | None = None  # In feed-forward blocks. By default, `dropout`.
    # PEGASUS draws one mask for all positions, and in attention one for all rows and heads.
    share_dropout_masks: bool = True
    # In place of sinusoids, self-attention turns its queries and keys. With this, `shifted_heads`
    # and `init`, a small model learns to copy. The first two cannot be exported.
    rotary: bool = False
    shifted_heads: int = 0  # Heads of each cross-attention that take the key one position back.
    init: Literal["glorot", "copying"] = "glorot"  # "copying" starts from weights that nearly copy.
    # "rms", as in T5, neither centres nor adds a bias.
    norm_kind: Literal["layer", "rms"] = "layer"
    # In place of sinusoids, self-attention gets a trained bias for so many ranges of distance.
    relative_buckets: int | None = None
    relative_max_distance: int = 128  # All distances from here on share the last bucket.
    head_dim: int | None = None  # By default, dim / heads.
    scale_attention: bool = True  # Divides its logits by the root of a head's size.
    gated_feedforward: bool = False  # The activation is multiplied by a second projection.
    feedforward_bias: bool = True  # Whether the feed-forward projections add a bias.
    tied_output: bool = True  # Whether the embedding gives the logits too.
    scale_output: bool = False  # Divides the logits by the root of `dim`.
    final_dropout: bool = False  # Applies dropout to each stack's output.
    # Words that the model expects before every source, such as "summarize:". A space follows them.
    source_prefix: str = ""
    # Your own position encoding as FILE.py:NAME, in place of sinusoids and rotary positions.
    positions: str | PositionEncoding | Stored | None = dataclasses.field(
        default=None, metadata={"own": _ENCODING}
    )

    def validate(self) -> None:
        self.require_at_least(1, "encoder_layers", "decoder_layers", "feedforward_dim", "heads")
        self.require(self.dim >= 4 and self.dim % 2 == 0, "dim", "be even and at least 4")
        if self.head_dim is None:
            self.require(self.dim % self.heads == 0, "heads", f"divide dim ({self.dim})")
        for name in ("dropout", "attention_dropout", "activation_dropout"):
            self.require(0 <= (getattr(self, name) or 0) < 1, name, "be at least 0 and below 1")
        self.require(self.layer_norm_epsilon > 0, "layer_norm_epsilon", "be positive")
        self.require_at_least(0, "start_id", "position_offset", "shifted_heads")
        rule = f"be at most heads ({self.heads})"
        self.require(self.shifted_heads <= self.heads, "shifted_heads", rule)
        self.require(
            not self.rotary or self.head_size >= 4, "rotary", "have heads of size 4 or more"
        )
        for name in ("learned_positions", "relative_buckets") if self.positions else ():
            self.require(not getattr(self, name), name, "be none with your own `positions`")
        used = not (self.rotary or self.relative_buckets)
        rule = "keep its default with rotary or relative positions, which use none"
        self.require(used or self.sinusoids == "hugging_face", "sinusoids", rule)
        self.require_at_least(1, "learned_positions", "head_dim")
        self.require_at_least(4, "relative_buckets")
        if self.relative_buckets:
            exact = self.relative_buckets // 2
            rule = f"exceed half of relative_buckets ({exact})"
            self.require(self.relative_max_distance > exact, "relative_max_distance", rule)

    @property
    def head_size(self) -> int:
        return self.head_dim or self.dim // self.heads

    @property
    def embedding_scale(self) -> float:
        return self.dim**0.5 if self.scale_embedding else 1.0

    def check_length(self, name: str, length: int | None) -> None:
        """Refuses a length beyond the position table, which JAX would read without complaint."""
        if self.learned_positions and length and length > self.learned_positions:
            raise InputError(
                f"This model has {self.learned_positions} positions, too few for {length} tokens. "
                f"Lower {name}."
            )


BASE = TransformerConfig()
LARGE = TransformerConfig(**TransformerConfig.presets["large"])
