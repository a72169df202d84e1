"""Masks come from lengths, never from a padding id: PEGASUS starts decoding with that id."""

import jax.numpy as jnp
from jax import Array

# Stands for log 0. Being finite, it gives zero gradients where -inf would give NaN.
LOG_ZERO = -1e30


def length_mask(length_B: Array, width: int) -> Array:
    return jnp.arange(width) < length_B[:, None]
