"""The small parts that every network uses: padding masks, a linear layer and dropout."""

import copy
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from sumlab.runtime.layout import whole

# Stands for log 0. Being finite, it gives zero gradients where -inf would give NaN.
LOG_ZERO = -1e30
_LARGE_MASK = 2**16  # Elements.


def length_mask(length_B: Array, width: int) -> Array:
    """True at real positions. No padding id could tell them: PEGASUS starts decoding with it."""
    return jnp.arange(width) < length_B[:, None]


class Linear(nnx.Linear):
    """Flax's linear layer, with the same results and a backward pass that is faster on a CPU.

    A kernel that is split among devices is whole only while it is multiplied.
    """

    gathers_twice = False  # Whether the backward pass gathers it anew. `gathered` sets this.

    def __call__(self, inputs: Array, out_sharding: None = None) -> Array:
        on_cpu = jax.default_backend() == "cpu"
        times = jax.checkpoint(_times) if self.gathers_twice else _times
        rows = times(inputs.reshape(-1, self.in_features) if on_cpu else inputs, self.kernel[...])
        rows = _stored_gradient(rows) if on_cpu else rows
        rows = rows if self.bias is None else rows + self.bias[...]
        return rows.reshape(*inputs.shape[:-1], self.out_features)


def gathered(model: Any) -> Any:
    """A copy of a model with split weights, in which no split can spread to the activations.

    Each `Linear` gathers its own kernel, once for each pass. All other weights are made whole here.
    """

    def gather(part: Any) -> Any:
        if not isinstance(part, Linear):
            return whole(part)
        part = copy.copy(part)
        part.gathers_twice = True
        return part

    return jax.tree.map(gather, model, is_leaf=lambda part: isinstance(part, Linear))


class Dropout:
    """Draws a new mask at each call, and does nothing if it has no key.

    Make one for each forward pass and hand it to the layers, so that modules hold parameters only.
    """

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
        """Moves on as if it had been called `draws` times."""
        if self._key is not None:
            for _ in range(draws):
                self._key, _ = jax.random.split(self._key)


def _times(x: Array, kernel: Array) -> Array:
    return x @ whole(kernel)


@jax.custom_vjp
def _stored_gradient(x: Array) -> Array:
    """The identity, in both passes. It only makes XLA compute the gradient of `x` once.

    Otherwise XLA makes a transposed copy of that gradient for the kernel's, and repeats for the
    copy all the work that leads up to it.
    """
    return x


_stored_gradient.defvjp(
    lambda x: (x, None), lambda _, gradient: (jax.lax.optimization_barrier(gradient),)
)


def _kept(key: Array, rate: float, shape: list[int]) -> Array:
    """True for each element that dropout keeps.

    On a CPU, each of JAX's generators (threefry, rbg and unsafe_rbg) makes a Transformer's layers
    train about 40% slower than this keyed hash of each element's index, which is modelled on
    MurmurHash3's finalizer. Small masks and other devices use JAX's generator.
    """
    size = math.prod(shape)
    if jax.default_backend() != "cpu" or size < _LARGE_MASK:
        return jax.random.bernoulli(key, 1 - rate, shape)
    bits = jnp.arange(size, dtype=jnp.uint32).reshape(shape) * np.uint32(0x9E3779B9)
    for seed, factor in zip(jax.random.bits(key, (2,)), (0x85EBCA6B, 0xC2B2AE35), strict=True):
        bits += seed
        bits = (bits ^ bits >> 15) * np.uint32(factor)
    return bits >= np.uint32(rate * 2**32)
