"""Pre-norm Transformer layers: x + dropout(f(norm(x)))."""

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from pegasus_gsg.config import TransformerConfig
from sumlab.nn.attention import KeyValues, MultiHeadAttention
from sumlab.nn.dropout import Dropout

ALL_POSITIONS = (1,)  # PEGASUS draws one dropout mask for all of an example's positions.


def layer_norm(config: TransformerConfig, rngs: nnx.Rngs) -> nnx.LayerNorm:
    return nnx.LayerNorm(
        config.dim, epsilon=config.layer_norm_epsilon, use_fast_variance=False, rngs=rngs
    )


class FeedForward(nnx.Module):
    """The whole residual block, its norm included."""

    def __init__(self, config: TransformerConfig, *, rngs: nnx.Rngs) -> None:
        glorot = nnx.initializers.glorot_uniform()
        self.norm = layer_norm(config, rngs)
        self.expand = nnx.Linear(config.dim, config.feedforward_dim, kernel_init=glorot, rngs=rngs)
        self.shrink = nnx.Linear(config.feedforward_dim, config.dim, kernel_init=glorot, rngs=rngs)

    def __call__(self, x: Array, dropout: Dropout) -> Array:
        hidden = dropout(nnx.relu(self.expand(self.norm(x))), shared_axes=ALL_POSITIONS)
        return x + dropout(self.shrink(hidden), shared_axes=ALL_POSITIONS)


class EncoderLayer(nnx.Module):
    def __init__(self, config: TransformerConfig, *, rngs: nnx.Rngs) -> None:
        self.self_norm = layer_norm(config, rngs)
        self.self_attention = MultiHeadAttention(config.dim, config.heads, rngs=rngs)
        self.feedforward = FeedForward(config, rngs=rngs)

    def __call__(self, x_BSD: Array, mask_BS: Array, dropout: Dropout) -> Array:
        normed_BSD = self.self_norm(x_BSD)
        own = self.self_attention.project(normed_BSD)
        attended_BSD = self.self_attention(normed_BSD, own, mask_BS[:, None, None], dropout)
        return self.feedforward(x_BSD + dropout(attended_BSD, shared_axes=ALL_POSITIONS), dropout)


class DecoderLayer(nnx.Module):
    def __init__(self, config: TransformerConfig, *, rngs: nnx.Rngs) -> None:
        self.self_norm = layer_norm(config, rngs)
        self.self_attention = MultiHeadAttention(config.dim, config.heads, rngs=rngs)
        self.cross_norm = layer_norm(config, rngs)
        self.cross_attention = MultiHeadAttention(config.dim, config.heads, rngs=rngs)
        self.feedforward = FeedForward(config, rngs=rngs)

    def __call__(self, x_BTD: Array, source: KeyValues, mask_BS: Array, dropout: Dropout) -> Array:
        normed_BTD = self.self_norm(x_BTD)
        own = self.self_attention.project(normed_BTD)
        causal_TT = jnp.tri(x_BTD.shape[1], dtype=bool)
        attended_BTD = self.self_attention(normed_BTD, own, causal_TT, dropout)
        x_BTD += dropout(attended_BTD, shared_axes=ALL_POSITIONS)
        return self._read_source(x_BTD, source, mask_BS, dropout)

    def step(
        self, x_BND: Array, source: KeyValues, mask_BS: Array, cache: KeyValues, position: Array
    ) -> tuple[Array, KeyValues]:
        """One position of N hypotheses. The cache's arrays are [B, N, heads, T, head size]."""
        normed_BN1D = self.self_norm(x_BND)[:, :, None]
        cache = jax.tree.map(
            lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new, position, axis=3),
            cache,
            self.self_attention.project(normed_BN1D),
        )
        seen_T = jnp.arange(cache.keys.shape[3]) <= position
        x_BND += self.self_attention(normed_BN1D, cache, seen_T, Dropout())[:, :, 0]
        # Hypotheses stand in for positions here, so they share one copy of the source.
        return self._read_source(x_BND, source, mask_BS, Dropout()), cache

    def _read_source(
        self, x_BTD: Array, source: KeyValues, mask_BS: Array, dropout: Dropout
    ) -> Array:
        read_BTD = self.cross_attention(
            self.cross_norm(x_BTD), source, mask_BS[:, None, None], dropout
        )
        return self.feedforward(x_BTD + dropout(read_BTD, shared_axes=ALL_POSITIONS), dropout)
