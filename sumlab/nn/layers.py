"""Dropout whose randomness is an argument, so that modules hold parameters only."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

# § Masks come from lengths, never from a padding id: PEGASUS starts decoding with that id.

# Stands for log 0. Being finite, it gives zero gradients where -inf would give NaN.
LOG_ZERO = -1e30


def length_mask(length_B: Array, width: int) -> Array:
    return jnp.arange(width) < length_B[:, None]


# § A linear layer whose backward pass suits a CPU.
# §
# § For a kernel's gradient, XLA makes a transposed copy of the output's gradient, and computes all that
# § leads up to it once more for that copy. Here it is told to take the gradient as it lies.


class Linear(nnx.Linear):
    def __call__(self, inputs: Array, out_sharding: None = None) -> Array:
        if jax.default_backend() != "cpu":
            return super().__call__(inputs)
        rows = _product(inputs.reshape(-1, self.in_features), self.kernel[...])
        rows = rows if self.bias is None else rows + self.bias[...]
        return rows.reshape(*inputs.shape[:-1], self.out_features)


@jax.custom_vjp
def _product(x: Array, kernel: Array) -> Array:
    return x @ kernel


def _backward(operands: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    x, kernel = operands
    gradient = jax.lax.optimization_barrier(gradient)
    of_kernel = jnp.einsum("ni,no->io", x, gradient)
    return (gradient @ kernel.T).astype(x.dtype), of_kernel.astype(kernel.dtype)


_product.defvjp(lambda x, kernel: (x @ kernel, (x, kernel)), _backward)


_LARGE = 2**16  # Elements of a mask.


class Dropout:
    """Draws a new mask at each call. Make one for each forward pass; with no key it is off."""

    def __init__(self, rate: float = 0.0, key: Array | None = None, *, share: bool = True) -> None:
        self._rate = rate
        self._key = key
        self._share = share  # If not, every element is drawn alone, whatever `shared_axes` says.

    def __call__(
        self, x: Array, *, shared_axes: tuple[int, ...] = (), rate: float | None = None
    ) -> Array:
        rate = self._rate if rate is None else rate
        if self._key is None or rate == 0:
            return x
        self._key, key = jax.random.split(self._key)
        shared_axes = shared_axes if self._share else ()
        shape = [1 if axis in shared_axes else size for axis, size in enumerate(x.shape)]
        return jnp.where(_kept(key, rate, shape), x / (1 - rate), 0)

    def is_on(self, rate: float | None = None) -> bool:
        return self._key is not None and (self._rate if rate is None else rate) > 0

    def rematerialized(self, layer: Callable[..., Array], *inputs: Any) -> Array:
        """layer(*inputs, self), run again with the same masks for the backward pass."""

        @jax.checkpoint
        def run(layer: Callable[..., Array], inputs: Any, key: Any) -> tuple[Array, Any]:
            inner = Dropout(self._rate, key, share=self._share)
            return layer(*inputs, inner), inner._key

        output, self._key = run(layer, inputs, self._key)
        return output

    def skip(self, draws: int) -> None:
        """Passes over the masks that so many calls would draw."""
        if self._key is not None:
            for _ in range(draws):
                self._key, _ = jax.random.split(self._key)


def _kept(key: Array, rate: float, shape: list[int]) -> Array:
    """On a CPU, JAX's cipher and XLA's Philox each take a seventh of a step to draw large masks.

    A keyed hash of each element's index, after MurmurHash3's finalizer, costs next to nothing.
    """
    size = math.prod(shape)
    if jax.default_backend() != "cpu" or size < _LARGE:
        return jax.random.bernoulli(key, 1 - rate, shape)
    bits = jnp.arange(size, dtype=jnp.uint32).reshape(shape) * np.uint32(0x9E3779B9)
    for seed, factor in zip(jax.random.bits(key, (2,)), (0x85EBCA6B, 0xC2B2AE35), strict=True):
        bits += seed
        bits = (bits ^ bits >> 15) * np.uint32(factor)
    return bits >= np.uint32(rate * 2**32)
