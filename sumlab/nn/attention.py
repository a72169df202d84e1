"""Multi-head attention, with keys and values projected apart so that they can be cached."""

from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from sumlab.nn.layers import LOG_ZERO, Dropout, Linear, length_mask
from sumlab.runtime.layout import on_own_rows

_MANY_PAIRS = 2**22  # Of a query and a key, over all rows and heads.


class KeyValues(NamedTuple):
    keys: Array  # [B, heads, positions, head size]
    values: Array


class MultiHeadAttention(nnx.Module):
    def __init__(
        self,
        dim: int,
        heads: int,
        *,
        head_size: int | None = None,  # By default, dim / heads.
        scaled: bool = True,  # Whether logits are divided by the square root of the head size.
        bias: bool = False,
        rotary: bool = False,  # Whether queries and keys are turned by their positions.
        shifted_heads: int = 0,  # This many heads take each position's key from the one before.
        dropout_rate: float | None = None,  # By default, that of the `Dropout` given to a call.
        rngs: nnx.Rngs,
    ) -> None:
        # Kernels are D × D, not D × heads × size: Adafactor factors the two differently.
        def projection(inputs: int, outputs: int, variance: float = 1.0) -> Linear:
            glorot = nnx.initializers.variance_scaling(variance, "fan_avg", "uniform")
            return Linear(inputs, outputs, use_bias=bias, kernel_init=glorot, rngs=rngs)

        size = head_size or dim // heads
        self.heads = heads
        self.scale = size**-0.5 if scaled else 1.0
        self.dropout_rate = dropout_rate
        self.rotary = rotary
        self.shifted_heads = shifted_heads
        # Unscaled logits start as small as scaled ones, as in T5.
        self.query = projection(dim, heads * size, 1.0 if scaled else 1 / size)
        self.key = projection(dim, heads * size)
        self.value = projection(dim, heads * size)
        self.output = projection(heads * size, dim)

    def project(self, x_BSD: Array, position: Array | None = None) -> KeyValues:
        """Keys and values. Given a `position`, axis S holds hypotheses, all at that position."""
        keys = self._placed(self._split_heads(self.key(x_BSD)), position)
        if count := self.shifted_heads:
            earlier = jnp.pad(keys[:, :count, :-1], ((0, 0), (0, 0), (1, 0), (0, 0)))
            keys = jnp.concatenate([earlier, keys[:, count:]], axis=1)
        return KeyValues(keys, self._split_heads(self.value(x_BSD)))

    def __call__(
        self,
        x_BTD: Array,
        memory: KeyValues,
        length_B: Array | None,
        dropout: Dropout,
        bias_HTS: Array | None = None,
    ) -> Array:
        """Reads the first `length_B` positions of the memory or, given None, causally.

        The bias, one matrix for each head or for all, is added to every row's logits.
        """
        # The fused form has no dropout, and on a CPU it is the slower.
        if jax.default_backend() != "cpu" and not dropout.is_on(self.dropout_rate):
            return self._fused(x_BTD, memory, length_B, bias_HTS)
        if length_B is None:
            mask_BTS = jnp.tri(x_BTD.shape[1], dtype=bool)[None]
        else:
            mask_BTS = length_mask(length_B, memory.keys.shape[2])[:, None]
        queries = self.queries(x_BTD)

        def attend(heads: tuple[Array, KeyValues, Array | None]) -> Array:
            return self._plain(*heads, mask_BTS, dropout)

        # Outside training, a CPU takes one head at a time, whose logits then stay in its cache.
        pairs = queries.size // queries.shape[-1] * memory.keys.shape[2]
        if pairs < _MANY_PAIRS or dropout.is_on(rate=1):
            return self.merge(attend((queries, memory, bias_HTS)))
        if bias_HTS is not None:
            bias_HTS = jnp.broadcast_to(bias_HTS, (self.heads, *bias_HTS.shape[1:]))
        heads = jax.tree.map(
            lambda x: jnp.moveaxis(x, -3, 0)[..., None, :, :], (queries, memory, bias_HTS)
        )
        return self.merge(jax.lax.map(attend, heads)[:, :, 0].swapaxes(0, 1))

    def _plain(
        self,
        queries: Array,
        memory: KeyValues,
        bias_HTS: Array | None,
        mask_BTS: Array,
        dropout: Dropout,
    ) -> Array:
        form = "bhtd,bhsd->bhts"
        logits = jnp.einsum(form, queries, memory.keys, preferred_element_type=jnp.float32)
        logits = _masked(logits, mask_BTS, bias_HTS)
        # Softmax, with its division left until the values are summed, which spares both passes a
        # sweep over every pair of positions. The maximum needs no gradient only because it cancels
        # in a softmax: remove `stop_gradient` if you replace the exponential.
        weights = jnp.exp(logits - jax.lax.stop_gradient(logits.max(-1, keepdims=True)))
        if not dropout.is_on(rate=1):  # Or XLA would hold them in memory that it maps at each call.
            weights = jax.lax.optimization_barrier(weights)
        total = weights.sum(-1, keepdims=True)
        # One mask serves the whole batch and all heads.
        weights = dropout(weights.astype(queries.dtype), shared_axes=(0, 1), rate=self.dropout_rate)
        return (weights @ memory.values / total).astype(queries.dtype)

    def queries(self, x_BTD: Array, position: Array | None = None) -> Array:
        """[B, heads, T, head size], already scaled."""
        return self._placed(self._split_heads(self.query(x_BTD)), position) * self.scale

    def merge(self, heads: Array) -> Array:
        """The output, from what each head has read."""
        return self.output(heads.swapaxes(1, 2).reshape(len(heads), heads.shape[2], -1))

    def _fused(
        self, x_BTD: Array, memory: KeyValues, length_B: Array | None, bias_HTS: Array | None
    ) -> Array:
        queries = self._placed(self._split_heads(self.query(x_BTD)))
        # cuDNN would round a bias to half precision, and not every card gives its gradient.
        implementation = _implementation(queries) if bias_HTS is None else "xla"

        def attend(bias_HTS: Array | None, rows: tuple[list[Array], Array | None]) -> Array:
            (queries, keys, values), length_B = rows
            return jax.nn.dot_product_attention(
                queries.swapaxes(1, 2),
                keys.swapaxes(1, 2),
                values.swapaxes(1, 2),
                bias=None if bias_HTS is None else bias_HTS[None],
                scale=self.scale,
                is_causal=length_B is None,
                key_value_seq_lengths=length_B,
                implementation=implementation,
            )

        # A row that only fills the batch must still have something to attend to.
        length_B = None if length_B is None else jnp.maximum(jnp.int32(length_B), 1)
        rows = [queries, *memory], length_B
        # Left to split cuDNN's call itself, JAX would give each device the whole batch's query
        # lengths, and put an address into the program that keeps it out of the compilation cache.
        alone = implementation == "cudnn"
        read = on_own_rows(attend, bias_HTS, rows) if alone else attend(bias_HTS, rows)
        return self.output(read.reshape(*x_BTD.shape[:2], -1))

    def _placed(self, x: Array, position: Array | None = None) -> Array:
        if not self.rotary:
            return x
        return _rotated(x, jnp.arange(x.shape[2]) if position is None else position)

    def _split_heads(self, x_BTD: Array) -> Array:
        return x_BTD.reshape(*x_BTD.shape[:2], self.heads, -1).swapaxes(1, 2)


def attention_weights(logits: Array, mask_BTS: Array, bias_HTS: Array | None = None) -> Array:
    return jax.nn.softmax(_masked(logits, mask_BTS, bias_HTS))


def _masked(logits: Array, mask_BTS: Array, bias_HTS: Array | None) -> Array:
    return jnp.where(mask_BTS[:, None], logits if bias_HTS is None else logits + bias_HTS, LOG_ZERO)


def _rotated(x: Array, position: Array) -> Array:
    """Rotary positions (Su et al. 2021) on half of a head. The rest matches at any distance."""
    pairs = x.shape[-1] // 4
    angles = jnp.asarray(position)[..., None] * 1000.0 ** (-jnp.arange(pairs) / pairs)
    cos, sin = jnp.cos(angles).astype(x.dtype), jnp.sin(angles).astype(x.dtype)
    left, right, rest = jnp.split(x, [pairs, 2 * pairs], axis=-1)
    return jnp.concatenate([left * cos - right * sin, left * sin + right * cos, rest], axis=-1)


def _implementation(queries: Array) -> Literal["cudnn", "xla"]:
    """cuDNN's flash attention needs an NVIDIA card from Ampere on, half precision, narrow heads."""
    device, size = jax.devices()[0], queries.shape[-1]
    suits = queries.dtype == jnp.bfloat16 and size % 8 == 0 and size <= 128
    nvidia = "NVIDIA" in device.device_kind
    return "cudnn" if suits and nvidia and float(device.compute_capability) >= 8 else "xla"
