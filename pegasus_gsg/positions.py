"""Position encodings: how the Transformer learns where its tokens stand.

An encoding can act in three places, which are the fields of `Scheme`. The Transformer asks
`position_encoding` for them, and holds no branch on the kind of encoding itself. The user's own
`PositionEncoding` acts through `OwnPositions`.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from pegasus_gsg.config import PositionEncoding, Stack, TransformerConfig
from pegasus_gsg.layers import ALL_POSITIONS, Norm
from sumlab.base import plugins, slots
from sumlab.base.config import resolve
from sumlab.nn.layers import Dropout


class Scheme(NamedTuple):
    stack_input: type["StackInput"]  # Adds a vector to each embedded token.
    attention_bias: type["RelativePositions"] | None = None  # Adds to self-attention's logits.
    rotary: bool = False  # Turns self-attention's queries and keys.


def position_encoding(config: TransformerConfig) -> Scheme:
    """Sinusoids, unless the config asks for one or more of the other encodings."""
    if own := resolve(config, "positions"):
        return Scheme(StackInput, rotary=config.rotary and own.keeps_rotary)
    if not (config.learned_positions or config.relative_buckets or config.rotary):
        return Scheme(SinusoidInput)
    return Scheme(
        stack_input=LearnedInput if config.learned_positions else StackInput,
        attention_bias=RelativePositions if config.relative_buckets else None,
        rotary=config.rotary,
    )


class StackInput(nnx.Module):
    """The input of a stack's first layer: dropout(norm(x + p)). Subclasses supply p."""

    def __init__(self, config: TransformerConfig, *, rngs: nnx.Rngs) -> None:
        self.config = config
        self.norm = Norm(config, rngs=rngs) if config.embedding_norm else None

    def __call__(self, x: Array, position: Array, limit: int, dropout: Dropout) -> Array:
        x = self.add_positions(x, position, limit)
        return dropout(self.norm(x) if self.norm else x, shared_axes=ALL_POSITIONS)

    def add_positions(self, x: Array, position: Array, limit: int) -> Array:
        """`position` is [T] for a whole text, or a scalar for one step. It is below `limit`."""
        return x


class SinusoidInput(StackInput):
    """The fixed waves of Vaswani et al. (2017), which PEGASUS uses."""

    def add_positions(self, x: Array, position: Array, limit: int) -> Array:
        return x + jnp.asarray(sinusoids(limit, self.config), jnp.result_type(x))[position]


class LearnedInput(StackInput):
    """A trained vector for each position, as in BART."""

    def __init__(self, config: TransformerConfig, *, rngs: nnx.Rngs) -> None:
        assert config.learned_positions
        shape = (config.position_offset + config.learned_positions, config.dim)
        self.positions = nnx.Param(config.dim**-0.5 * rngs.params.normal(shape))
        super().__init__(config, rngs=rngs)

    def add_positions(self, x: Array, position: Array, limit: int) -> Array:
        return x + jnp.asarray(self.positions[...])[position + self.config.position_offset]


class RelativePositions(nnx.Module):
    """T5's encoding: each head adds a trained number to a logit, by how far apart the tokens are.

    Near distances have a bucket each, and the rest share buckets that are spaced logarithmically
    (Raffel et al. 2020, section 2.1). One table serves all the layers of a stack.
    """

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
        """The bias [heads, 1, C] of one decoding step, whose keys lie under `limit` before it."""
        return self._look_up(-np.arange(limit))[:, None, jnp.maximum(distance_C, 0)]

    def _look_up(self, offsets: np.ndarray) -> Array:
        table = jnp.asarray(self.table[...], jnp.float32)
        return table[buckets(offsets, len(table), self.max_distance, causal=self.causal)].T


class OwnPositions(nnx.Module):
    """The user's encoding in one stack, with its weights."""

    def __init__(self, config: TransformerConfig, *, causal: bool, rngs: nnx.Rngs) -> None:
        self.encoding: PositionEncoding = resolve(config, "positions")
        self.sizes = (config.dim, config.heads, causal)
        self.causal = causal
        make = self.encoding.initial_weights
        with self._as_users_code():
            weights = make(rngs.params(), Stack(*self.sizes, {}))
            if not (isinstance(weights, Mapping) and all(isinstance(k, str) for k in weights)):
                raise slots.wrong_result(make, "a dictionary of named arrays", weights)
            arrays = {name: jnp.asarray(value, jnp.float32) for name, value in weights.items()}
        self.names = tuple(arrays)
        for name, array in arrays.items():
            setattr(self, f"own_{name}", nnx.Param(array))

    def add(self, x: Array, position: Array) -> Array:
        """`position` is [T] for a whole text, or a scalar for one step."""
        vector = self._checked(self.encoding.vector, "dim", self.sizes[0])
        vectors_TD = jax.vmap(vector)(jnp.atleast_1d(position))
        return x if vectors_TD is None else x + vectors_TD.astype(x.dtype)

    def bias(self, query_T: Array, key_S: Array) -> Array | None:
        """[heads, T, S], in float32."""
        of_pair = self._checked(self.encoding.bias, "heads", self.sizes[1])

        def of_query(query: Array) -> Array | None:
            # Later keys are masked, but a NaN there would still reach the gradients.
            seen_S = jnp.minimum(key_S, query) if self.causal else key_S
            return jax.vmap(of_pair, (None, 0))(query, seen_S)

        bias_TSH = jax.vmap(of_query)(query_T)
        return None if bias_TSH is None else bias_TSH.transpose(2, 0, 1)

    def _checked(self, method: Any, name: str, size: int) -> Callable[..., Array | None]:
        weights = {k: jnp.asarray(getattr(self, f"own_{k}")[...], jnp.float32) for k in self.names}

        def call(*positions: Array) -> Array | None:
            with self._as_users_code():
                result = method(*positions, Stack(*self.sizes, weights))
            if result is not None and getattr(result, "shape", None) != (size,):
                raise slots.wrong_result(method, f"an array of shape ({name},) = ({size},)", result)
            return None if result is None else jnp.asarray(result, jnp.float32)

        return call

    def _as_users_code(self) -> Any:
        return plugins.as_users_code(slots.spec_of(self.encoding))


def buckets(offsets: np.ndarray, count: int, max_distance: int, *, causal: bool) -> np.ndarray:
    """The bucket of each offset, which is the key's position less the query's.

    Unless attention is causal, the upper half of the buckets is for keys after the query.
    """
    count = count if causal else count // 2
    distances = np.maximum(-offsets, 0) if causal else abs(offsets)
    exact = count // 2
    share = np.log(np.maximum(distances, exact) / exact) / np.log(max_distance / exact)
    # A distance that lies just on an edge, such as 16, must not be rounded to below it.
    far = np.minimum(exact + (share * (count - exact) + 1e-9).astype(int), count - 1)
    return np.where(distances < exact, distances, far) + count * ((offsets > 0) & (not causal))


def sinusoids(length: int, config: TransformerConfig) -> np.ndarray:
    """[length, dim]: sines, then cosines. Computed for each length, so no input is too long."""
    half = config.dim // 2
    frequencies = 10_000 ** (-np.arange(half) / (half - (config.sinusoids == "original")))
    angles = np.arange(length)[:, None] * frequencies
    return np.concatenate([np.sin(angles), np.cos(angles)], axis=1).astype(np.float32)
