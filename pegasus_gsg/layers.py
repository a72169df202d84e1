"""The Transformer's layers (Vaswani et al. 2017).

A layer is a few residual blocks. With the norm first, as in PEGASUS and T5, a block is
x + dropout(f(norm(x))). With the norm last, as in BART, it is norm(x + dropout(f(x))).
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from pegasus_gsg.cache import Blocks, read_own, read_source, write
from pegasus_gsg.config import Activation, TransformerConfig
from sumlab.nn.attention import KeyValues, MultiHeadAttention
from sumlab.nn.layers import Dropout, Linear

Branch = Callable[[Array], Array]  # The f of a residual block.

ALL_POSITIONS = (1,)  # PEGASUS draws one dropout mask for all of an example's positions.

ACTIVATIONS: dict[Activation, Callable[[Array], Array]] = {
    "relu": jax.nn.relu,
    "gelu": functools.partial(jax.nn.gelu, approximate=False),
    "gelu_tanh": functools.partial(jax.nn.gelu, approximate=True),
    "silu": jax.nn.silu,
}


class Norm(nnx.LayerNorm):
    """Layer normalization, or by the config its root-mean-square form. Both sum in float32."""

    def __init__(self, config: TransformerConfig, *, rngs: nnx.Rngs) -> None:
        centred = config.norm_kind == "layer"
        super().__init__(
            config.dim,
            epsilon=config.layer_norm_epsilon,
            use_bias=centred,
            use_fast_variance=False,
            rngs=rngs,
        )

    def __call__(self, x: Array, *, mask: Array | None = None) -> Array:
        if self.use_bias:
            return super().__call__(x, mask=mask)
        assert self.scale is not None
        wide = x.astype(jnp.float32)
        mean_square = jnp.square(wide).mean(-1, keepdims=True, where=mask)
        return (wide * jax.lax.rsqrt(mean_square + self.epsilon) * self.scale[...]).astype(x.dtype)


class BlockNorm(Norm):
    """The norm of a residual block. It runs the block, since it may come first or last in it."""

    def __init__(self, config: TransformerConfig, *, rngs: nnx.Rngs) -> None:
        super().__init__(config, rngs=rngs)
        self.first = config.norm == "pre"

    def residual(self, x: Array, f: Branch, dropout: Dropout) -> Array:
        if self.first:
            return x + dropout(f(self(x)), shared_axes=ALL_POSITIONS)
        return self(x + dropout(f(x), shared_axes=ALL_POSITIONS))


class FeedForward(nnx.Module):
    """The residual block around f(h) = activation(h W_expand) W_shrink."""

    def __init__(self, config: TransformerConfig, *, rngs: nnx.Rngs) -> None:
        linear = functools.partial(
            Linear,
            use_bias=config.feedforward_bias,
            kernel_init=nnx.initializers.glorot_uniform(),
            rngs=rngs,
        )
        self.config = config
        self.norm = BlockNorm(config, rngs=rngs)
        self.expand = linear(config.dim, config.feedforward_dim)
        gated = config.gated_feedforward
        self.gated = linear(config.dim, config.feedforward_dim) if gated else None
        self.shrink = linear(config.feedforward_dim, config.dim)

    def __call__(self, x: Array, dropout: Dropout) -> Array:
        def f(h: Array) -> Array:
            hidden = ACTIVATIONS[self.config.activation](self.expand(h))
            if self.gated:
                hidden *= self.gated(h)
            rate = self.config.activation_dropout
            return self.shrink(dropout(hidden, shared_axes=ALL_POSITIONS, rate=rate))

        return self.norm.residual(x, f, dropout)


class EncoderLayer(nnx.Module):
    def __init__(self, config: TransformerConfig, *, rotary: bool = False, rngs: nnx.Rngs) -> None:
        self.self_norm = BlockNorm(config, rngs=rngs)
        self.self_attention = _attention(config, rngs, rotary=rotary)
        self.feedforward = FeedForward(config, rngs=rngs)

    def __call__(
        self, x_BSD: Array, length_B: Array, dropout: Dropout, bias: Array | None = None
    ) -> Array:
        """`bias` is added to the logits of self-attention, and is [heads, S, S]."""

        def attend(h: Array) -> Array:
            return self.self_attention(h, self.self_attention.project(h), length_B, dropout, bias)

        x_BSD = self.self_norm.residual(x_BSD, attend, dropout)
        return self.feedforward(x_BSD, dropout)


class DecoderLayer(nnx.Module):
    """Training and decoding both run `_blocks`. They differ only in where attention finds keys."""

    def __init__(self, config: TransformerConfig, *, rotary: bool = False, rngs: nnx.Rngs) -> None:
        self.self_norm = BlockNorm(config, rngs=rngs)
        self.self_attention = _attention(config, rngs, rotary=rotary)
        self.cross_norm = BlockNorm(config, rngs=rngs)
        self.cross_attention = _attention(config, rngs, shifted_heads=config.shifted_heads)
        self.feedforward = FeedForward(config, rngs=rngs)

    def _blocks(self, x: Array, to_target: Branch, to_source: Branch, dropout: Dropout) -> Array:
        x = self.self_norm.residual(x, to_target, dropout)
        x = self.cross_norm.residual(x, to_source, dropout)
        return self.feedforward(x, dropout)

    def __call__(
        self,
        x_BTD: Array,
        encoded_BSD: Array,
        length_B: Array,
        dropout: Dropout,
        bias: Array | None = None,
    ) -> Array:
        """All positions at once. `bias` is that of self-attention, and is [heads, T, T]."""

        def to_target(h: Array) -> Array:
            return self.self_attention(h, self.self_attention.project(h), None, dropout, bias)

        def to_source(h: Array) -> Array:
            source = self.cross_attention.project(encoded_BSD)
            return self.cross_attention(h, source, length_B, dropout)

        return self._blocks(x_BTD, to_target, to_source, dropout)

    def step(
        self,
        x_BND: Array,
        source: Blocks,
        mask_B1S: Array,
        own: KeyValues,
        mask_BNC: Array,
        first: Array,
        bias_H1C: Array | None,
    ) -> tuple[Array, KeyValues]:
        """One position of N hypotheses, which write to the cache `own` from entry `first` on."""

        def to_target(h: Array) -> Array:
            nonlocal own
            position = first // h.shape[1]
            own = write(own, self.self_attention.project(h, position), first)
            return read_own(self.self_attention, h, own, mask_BNC, position, bias_H1C)

        def to_source(h: Array) -> Array:
            return read_source(self.cross_attention, h, source, mask_B1S)

        x_BND = self._blocks(x_BND, to_target, to_source, Dropout())
        return x_BND, own


def _attention(
    config: TransformerConfig, rngs: nnx.Rngs, *, rotary: bool = False, shifted_heads: int = 0
) -> MultiHeadAttention:
    return MultiHeadAttention(
        config.dim,
        config.heads,
        head_size=config.head_size,
        scaled=config.scale_attention,
        bias=config.attention_bias,
        rotary=rotary,
        shifted_heads=shifted_heads,
        dropout_rate=config.attention_dropout,
        rngs=rngs,
    )
