"""Transformer layers. A block is x + dropout(f(norm(x))), or norm(x + dropout(f(x)))."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from pegasus_gsg.cache import Blocks, read, write
from pegasus_gsg.config import TransformerConfig
from sumlab.nn.attention import MultiHeadAttention
from sumlab.nn.layers import Dropout, Linear

# § T5's positions: each head adds a trained number to a logit, by the distance from query to key.
# §
# § Distances share buckets: near ones have one each, and the rest are spaced logarithmically
# § (Raffel et al. 2020, 2.1). One table serves all the layers of a stack.


class RelativePositions(nnx.Module):
    def __init__(self, config: TransformerConfig, *, causal: bool, rngs: nnx.Rngs) -> None:
        assert config.relative_buckets
        self.causal = causal
        self.max_distance = config.relative_max_distance
        shape = (config.relative_buckets, config.heads)
        self.table = nnx.Param(config.dim**-0.5 * rngs.params.normal(shape))

    def __call__(self, length: int) -> Array:
        """The bias [heads, queries, keys], in float32.

        Looking up every pair would make the gradient a scatter of length² rows. So each offset is
        looked up once, into a ring, and the ring is repeated and cut into rows that are one short
        of it, which shifts every row by one more place.
        """
        ring = self._look_up(np.r_[:length, -length:0])
        repeated = jnp.tile(ring, length)[:, :-length]
        return repeated.reshape(len(ring), length, -1)[..., :length]

    def behind(self, distance_C: Array, limit: int) -> Array:
        """[heads, 1, C], for one query and keys that lie less than `limit` before it."""
        return self._look_up(-np.arange(limit))[:, None, jnp.maximum(distance_C, 0)]

    def _look_up(self, offsets: np.ndarray) -> Array:
        table = jnp.asarray(self.table[...], jnp.float32)
        return table[buckets(offsets, len(table), self.max_distance, causal=self.causal)].T


def buckets(offsets: np.ndarray, count: int, max_distance: int, *, causal: bool) -> np.ndarray:
    """An offset is the key's position less the query's. Later keys take the upper half, if seen."""
    count = count if causal else count // 2
    distances = np.maximum(-offsets, 0) if causal else abs(offsets)
    exact = count // 2
    share = np.log(np.maximum(distances, exact) / exact) / np.log(max_distance / exact)
    # A distance that lies just on an edge, such as 16, must not be rounded to below it.
    far = np.minimum(exact + (share * (count - exact) + 1e-9).astype(int), count - 1)
    return np.where(distances < exact, distances, far) + count * ((offsets > 0) & (not causal))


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
