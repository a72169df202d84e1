"""Additive attention with coverage."""

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from pgen_jax.config import CoverageConfig
from sumlab.nn.masks import LOG_ZERO

_GLOROT = nnx.initializers.glorot_uniform()


class CoverageAttention(nnx.Module):
    """e_i = v · tanh(W_h h_i + W_s s + w_c c_i + b) (See et al. 2017, equation 11)."""

    def __init__(
        self, input_dim: int, dim: int, coverage: CoverageConfig | None, *, rngs: nnx.Rngs
    ) -> None:
        self.key = nnx.Linear(input_dim, dim, use_bias=False, kernel_init=_GLOROT, rngs=rngs)
        self.query = nnx.Linear(input_dim, dim, kernel_init=_GLOROT, rngs=rngs)
        # TensorFlow takes a vector's length as both of its fans.
        self.score = nnx.Param(_uniform(rngs.params(), dim, (3 / dim) ** 0.5))
        key = rngs.params()  # Drawn either way, so that coverage changes no other initial weight.
        bound = (6 / (1 + dim)) ** 0.5 if coverage and coverage.fresh_weights else 0.0
        self.coverage = nnx.Param(_uniform(key, dim, bound)) if coverage else None

    def __call__(
        self, state_BND: Array, keys_BSD: Array, coverage_BNS: Array, mask_BS: Array
    ) -> Array:
        """Log attention weights [B, N, S]. `keys_BSD` is `self.key` of the encoder's output."""
        hidden_BNSD = keys_BSD[:, None] + self.query(state_BND)[:, :, None]
        if self.coverage is not None:
            hidden_BNSD += coverage_BNS[..., None] * self.coverage[...]
        logits_BNS = jnp.tanh(hidden_BNSD) @ self.score[...]
        return jax.nn.log_softmax(jnp.where(mask_BS[:, None], logits_BNS, LOG_ZERO))


def coverage_loss(attention_BTS: Array) -> Array:
    """Σ_i min(a_i, c_i) at each step, where c sums the attention of earlier steps only."""
    coverage_BTS = jnp.pad(jnp.cumsum(attention_BTS, axis=1), ((0, 0), (1, 0), (0, 0)))[:, :-1]
    return jnp.minimum(attention_BTS, coverage_BTS).sum(-1)


def _uniform(key: Array, size: int, bound: float) -> Array:
    return jax.random.uniform(key, (size,), minval=-bound, maxval=bound)
