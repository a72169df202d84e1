"""Transformer layers. A block is x + dropout(f(norm(x))), or norm(x + dropout(f(x)))."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from pegasus_gsg.cache import Blocks, read, write
from pegasus_gsg.config import TransformerConfig
from sumlab.nn.attention import MultiHeadAttention
from sumlab.nn.dropout import Dropout
from sumlab.nn.linear import Linear

ALL_POSITIONS = (1,)  # PEGASUS draws one dropout mask for all of an example's positions.

_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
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
    """A residual block's norm, which acts either on entering the block or on leaving it."""

    def __init__(self, config: TransformerConfig, *, rngs: nnx.Rngs) -> None:
        super().__init__(config, rngs=rngs)
        self.first = config.norm == "pre"

    def enter(self, x: Array) -> Array:
        return self(x) if self.first else x

    def leave(self, x: Array, branch: Array, dropout: Dropout) -> Array:
        x += dropout(branch, shared_axes=ALL_POSITIONS)
        return x if self.first else self(x)


def _attention(
    config: TransformerConfig, rngs: nnx.Rngs, *, cross: bool = False
) -> MultiHeadAttention:
    return MultiHeadAttention(
        config.dim,
        config.heads,
        head_size=config.head_size,
        scaled=config.scale_attention,
        bias=config.attention_bias,
        rotary=config.rotary and not cross,
        shifted_heads=config.shifted_heads if cross else 0,
        dropout_rate=config.attention_dropout,
        rngs=rngs,
    )


class FeedForward(nnx.Module):
    """The whole residual block, its norm included."""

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
        if config.gated_feedforward:
            self.gated = linear(config.dim, config.feedforward_dim)
        self.shrink = linear(config.feedforward_dim, config.dim)

    def __call__(self, x: Array, dropout: Dropout) -> Array:
        entered = self.norm.enter(x)
        hidden = _ACTIVATIONS[self.config.activation](self.expand(entered))
        if self.config.gated_feedforward:
            hidden *= self.gated(entered)
        hidden = dropout(hidden, shared_axes=ALL_POSITIONS, rate=self.config.activation_dropout)
        return self.norm.leave(x, self.shrink(hidden), dropout)


class EncoderLayer(nnx.Module):
    def __init__(self, config: TransformerConfig, *, rngs: nnx.Rngs) -> None:
        self.self_norm = BlockNorm(config, rngs=rngs)
        self.self_attention = _attention(config, rngs)
        self.feedforward = FeedForward(config, rngs=rngs)

    def __call__(
        self, x_BSD: Array, length_B: Array, dropout: Dropout, bias: Array | None = None
    ) -> Array:
        """`bias` is that of self-attention, [heads, S, S]."""
        input_BSD = self.self_norm.enter(x_BSD)
        own = self.self_attention.project(input_BSD)
        attended_BSD = self.self_attention(input_BSD, own, length_B, dropout, bias)
        return self.feedforward(self.self_norm.leave(x_BSD, attended_BSD, dropout), dropout)


class DecoderLayer(nnx.Module):
    def __init__(self, config: TransformerConfig, *, rngs: nnx.Rngs) -> None:
        self.self_norm = BlockNorm(config, rngs=rngs)
        self.self_attention = _attention(config, rngs)
        self.cross_norm = BlockNorm(config, rngs=rngs)
        self.cross_attention = _attention(config, rngs, cross=True)
        self.feedforward = FeedForward(config, rngs=rngs)

    def __call__(
        self,
        x_BTD: Array,
        encoded_BSD: Array,
        length_B: Array,
        dropout: Dropout,
        bias: Array | None = None,
    ) -> Array:
        """`bias` is that of self-attention, [heads, T, T]."""
        input_BTD = self.self_norm.enter(x_BTD)
        own = self.self_attention.project(input_BTD)
        x_BTD = self.self_norm.leave(
            x_BTD, self.self_attention(input_BTD, own, None, dropout, bias), dropout
        )
        source = self.cross_attention.project(encoded_BSD)
        read_BTD = self.cross_attention(self.cross_norm.enter(x_BTD), source, length_B, dropout)
        return self.feedforward(self.cross_norm.leave(x_BTD, read_BTD, dropout), dropout)

    def step(
        self,
        x_BND: Array,
        source: Blocks,
        mask_B1S: Array,
        own: Blocks,
        mask_BNC: Array,
        first: Array,
        bias_H1C: Array | None,
    ) -> tuple[Array, Blocks]:
        """One position of N hypotheses, which write their entries from `first` on."""
        input_BND, off = self.self_norm.enter(x_BND), Dropout()
        own = write(own, self.self_attention.project(input_BND, first // x_BND.shape[1]), first)
        x_BND = self.self_norm.leave(
            x_BND, read(self.self_attention, input_BND, own, mask_BNC, first, bias_H1C), off
        )
        read_BND = read(self.cross_attention, self.cross_norm.enter(x_BND), source, mask_B1S)
        return self.feedforward(self.cross_norm.leave(x_BND, read_BND, off), off), own
