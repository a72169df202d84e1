"""Dropout whose randomness is an argument, so that modules hold parameters only."""

import jax
import jax.numpy as jnp
from jax import Array


class Dropout:
    """Draws a new mask at each call. Make one for each forward pass; with no key it is off."""

    def __init__(self, rate: float = 0.0, key: Array | None = None) -> None:
        self._rate = rate
        self._key = key

    def __call__(self, x: Array, *, shared_axes: tuple[int, ...] = ()) -> Array:
        if self._key is None or self._rate == 0:
            return x
        self._key, key = jax.random.split(self._key)
        shape = [1 if axis in shared_axes else size for axis, size in enumerate(x.shape)]
        return jnp.where(jax.random.bernoulli(key, 1 - self._rate, shape), x / (1 - self._rate), 0)
