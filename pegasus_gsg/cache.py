"""The keys and values that decoding steps read. They stay in place when hypotheses are reordered.

A row's N hypotheses write to one cache of C = T × N entries, N at each position. Each hypothesis
carries only a mask of the entries that its ancestors wrote, and attends through that.

On a CPU, the entries lie in a few separate blocks. XLA gives a small product only one core, so
separate blocks let several cores work at once. A block that is still empty is not read.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from sumlab.nn.attention import KeyValues, MultiHeadAttention, attention_weights
from sumlab.nn.output import times_transposed

Blocks = list[KeyValues]  # Each array is [B, 1, heads, entries, head size], which no search moves.

_MOST_BLOCKS = 4
_FEWEST_BYTES = 2**20  # The least size of a block's keys. Smaller ones gain nothing from cores.


class Cache(NamedTuple):
    layers: list[Blocks]
    mask_BNC: Array


def split(whole: KeyValues, unit: int = 1) -> Blocks:
    """Cuts keys and values into blocks whose sizes are multiples of `unit`."""
    units = whole.keys.shape[2] // unit
    size = whole.keys.size * whole.keys.dtype.itemsize
    count = min(_MOST_BLOCKS, units, size // _FEWEST_BYTES) if jax.default_backend() == "cpu" else 1
    edges = [0, *(units * n // count * unit for n in range(1, count)), None]
    return [
        KeyValues(*(x[:, None, :, start:stop] for x in whole))
        for start, stop in itertools.pairwise(edges)
    ]


def with_own_entries(mask_BNC: Array, first: Array) -> Array:
    """The mask once hypothesis n has written the entry `first + n`."""
    hypotheses, entries = mask_BNC.shape[1:]
    return mask_BNC | (jnp.arange(entries) == first + jnp.arange(hypotheses)[:, None])


def write(blocks: Blocks, new: KeyValues, first: Array) -> Blocks:
    def put(old: Array, x: Array, place: Array) -> Array:
        # Slices clamp, so a block that does not hold the place gets its own entries back.
        held = jax.lax.dynamic_slice_in_dim(old, place, x.shape[2], 3)
        inside = (place >= 0) & (place < old.shape[3])
        return jax.lax.dynamic_update_slice_in_dim(
            old, jnp.where(inside, x[:, None], held), place, 3
        )

    return [
        KeyValues(*(put(old, x, first - start) for old, x in zip(block, new, strict=True)))
        for start, block in zip(_starts(blocks), blocks, strict=False)
    ]


def read(
    attention: MultiHeadAttention,
    x_BND: Array,
    blocks: Blocks,
    mask_BNC: Array,
    last: Array | None = None,
    bias_H1C: Array | None = None,
) -> Array:
    """Attention over the blocks. For a growing cache, `last` is where this step's entries start."""
    position = None if last is None else last // x_BND.shape[1]
    queries, starts = attention.queries(x_BND, position), _starts(blocks)

    def unless_unwritten(
        start: int, product: Callable[..., Array], x: Array, entries: Array
    ) -> Array:
        def multiply(x: Array, entries: Array) -> Array:
            return product(x, entries[:, 0])

        if last is None or start == 0:
            return multiply(x, entries)
        zeros = jnp.zeros_like(jax.eval_shape(multiply, x, entries))
        return jax.lax.cond(start <= last, multiply, lambda *_: zeros, x, entries)

    def compare(queries: Array, keys: Array) -> Array:
        return times_transposed(queries, keys, jnp.float32)

    logits = [
        unless_unwritten(start, compare, queries, block.keys)
        for start, block in zip(starts, blocks, strict=False)
    ]
    weights = attention_weights(jnp.concatenate(logits, -1), mask_BNC, bias_H1C).astype(x_BND.dtype)
    sums = [
        unless_unwritten(start, jnp.matmul, weights[..., start:stop], block.values)
        for (start, stop), block in zip(itertools.pairwise(starts), blocks, strict=True)
    ]
    return attention.merge(sum(sums[1:], sums[0]))


def _starts(blocks: Blocks) -> list[int]:
    """The first entry of each block, and then the end of the last block."""
    return [0, *itertools.accumulate(block.keys.shape[3] for block in blocks)]
