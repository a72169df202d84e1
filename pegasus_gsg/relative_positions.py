"""T5's positions: each head adds a trained number to a logit, by the distance from query to key.

Distances share buckets: near ones have one each, and the rest are spaced logarithmically
(Raffel et al. 2020, 2.1). One table serves all the layers of a stack.
"""

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from pegasus_gsg.config import TransformerConfig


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
