"""The keys and values that decoding steps read. They stay in place when hypotheses are reordered.

A row's N hypotheses write to one cache of C = T × N entries, N at each position. Each hypothesis
carries only a mask of the entries that its ancestors wrote, and attends through that.

On a CPU, reading them is much of a step, so large ones have forms of their own. Each head of the
source is a separate array, and of the cache only the entries that some hypothesis needs are read.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from sumlab.nn.attention import KeyValues, MultiHeadAttention, attention_weights
from sumlab.nn.layers import LOG_ZERO
from sumlab.nn.output import times_transposed

Blocks = list[KeyValues]  # Some heads each.

_FEWEST_BYTES = 2**20  # Keys that are smaller gain nothing from the CPU's forms.
_FEWEST_HEADS = 10  # XLA shares products among cores only if so many are ready at once.
_CHUNK = 32  # The fewest entries of the cache that a CPU reads at a time.


class Cache(NamedTuple):
    layers: list[KeyValues]  # Each array is [B, 1, heads, C, head size], which no search moves.
    mask_BNC: Array


def split(source: KeyValues) -> Blocks:
    """Parts the heads where that helps, since XLA gives a batch of small products one core."""
    heads = source.keys.shape[1]
    count = heads if heads >= _FEWEST_HEADS and _is_large_on_cpu(source.keys) else 1
    return list(map(KeyValues, *(jnp.split(x, count, 1) for x in source)))


def with_own_entries(mask_BNC: Array, first: Array) -> Array:
    """The mask once hypothesis n has written the entry `first + n`."""
    hypotheses, entries = mask_BNC.shape[1:]
    return mask_BNC | (jnp.arange(entries) == first + jnp.arange(hypotheses)[:, None])


def write(own: KeyValues, new: KeyValues, first: Array) -> KeyValues:
    return jax.tree.map(
        lambda old, x: jax.lax.dynamic_update_slice_in_dim(old, x[:, None], first, 3), own, new
    )


def read_source(
    attention: MultiHeadAttention, x_BND: Array, source: Blocks, mask_B1S: Array
) -> Array:
    pairs = zip(jnp.split(attention.queries(x_BND), len(source), 1), source, strict=True)
    return attention.merge(jnp.concatenate([_attend(*pair, mask_B1S) for pair in pairs], 1))


def read_own(
    attention: MultiHeadAttention,
    x_BND: Array,
    own: KeyValues,
    mask_BNC: Array,
    position: Array,
    bias_H1C: Array | None,
) -> Array:
    queries = attention.queries(x_BND, position)
    if _is_large_on_cpu(own.keys):
        return attention.merge(_attend_to_needed(queries, own, mask_BNC, bias_H1C))
    whole = KeyValues(*(x[:, 0] for x in own))
    return attention.merge(_attend(queries, whole, mask_BNC, bias_H1C))


def _attend(
    queries: Array, entries: KeyValues, mask_BNC: Array, bias_H1C: Array | None = None
) -> Array:
    logits = times_transposed(queries, entries.keys, jnp.float32)
    return attention_weights(logits, mask_BNC, bias_H1C).astype(queries.dtype) @ entries.values


def _attend_to_needed(
    queries: Array, own: KeyValues, mask_BNC: Array, bias_H1C: Array | None
) -> Array:
    """The same, but skips the entries that are unwritten or whose hypotheses have all died out.

    It gathers the others a chunk (E) at a time, and keeps a running softmax of what it has seen.
    """
    hypotheses, entries = mask_BNC.shape[1:]
    size, needed_BC = max(_CHUNK, 4 * hypotheses), mask_BNC.any(1)
    room = -(-entries // size) * size
    places = jax.vmap(lambda x: jnp.flatnonzero(x, size=room, fill_value=entries))(needed_BC)
    masks = jnp.take_along_axis(mask_BNC, places[:, None], 2, mode="fill", fill_value=False)

    def add(chunk: Array, so_far: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        peak, total, sums = so_far
        place_BE, mask_BNE = (
            jax.lax.dynamic_slice_in_dim(x, chunk * size, size, -1) for x in (places, masks)
        )
        take = jax.vmap(lambda x, place_E: jnp.take(x[0], place_E, 1, mode="clip"))
        keys, values = (take(x, place_BE) for x in own)
        logits = jnp.einsum("bhnd,bhed->bhne", queries, keys, preferred_element_type=jnp.float32)
        if bias_H1C is not None:
            logits += jnp.moveaxis(jnp.take(bias_H1C, place_BE, 2, mode="clip"), 2, 0)
        logits = jnp.where(mask_BNE[:, None], logits, LOG_ZERO)
        higher = jnp.maximum(peak, logits.max(-1, keepdims=True))
        weights, fade = jnp.exp(logits - higher), jnp.exp(peak - higher)
        # Without the barrier, XLA would compute the weights once for each of their two uses.
        weights = jax.lax.optimization_barrier(weights)
        more = jnp.matmul(weights.astype(values.dtype), values, preferred_element_type=jnp.float32)
        return higher, fade * total + weights.sum(-1, keepdims=True), fade * sums + more

    zeros = jnp.zeros((*queries.shape[:3], 1))
    start = zeros + LOG_ZERO, zeros, jnp.zeros(queries.shape)
    _, total, sums = jax.lax.fori_loop(0, -(-needed_BC.sum(1).max() // size), add, start)
    return (sums / total).astype(queries.dtype)


def _is_large_on_cpu(keys: Array) -> bool:
    return jax.default_backend() == "cpu" and keys.size * keys.dtype.itemsize >= _FEWEST_BYTES
