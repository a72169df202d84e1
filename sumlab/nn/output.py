"""The layer that gives a logit to every token of the vocabulary, and its two costly uses.

Training sums a loss over a batch's positions without holding all their logits at once
(`sum_over_positions`). A search multiplies large matrices by only a few rows, which on a CPU is
faster the other way round (`OutputLayer.of_few`, and `for_few_rows` for the layers before it).
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jax.typing import DTypeLike

ModuleT = TypeVar("ModuleT")
Terms = dict[str, Array]
Measure = Callable[[Any, Any], Terms]

_CHUNK = 192  # Positions taken at once, which is enough for products to run at full speed.
_FEW = 16  # Rows are few if the matrix has at least this many times as many.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class OutputLayer:
    """A view of a model's weights. The logits are float32, whatever the type of the weights."""

    kernel: Array  # [D, V], or [V, D] if transposed, as an embedding is.
    bias_V: Array | None = None
    transposed: bool = dataclasses.field(default=False, metadata={"static": True})

    def __call__(self, hidden: Array) -> Array:
        form = "...d,vd->...v" if self.transposed else "...d,dv->...v"
        return self._biased(
            jnp.einsum(form, hidden, self.kernel, preferred_element_type=jnp.float32)
        )

    def of_few(self, hidden: Array) -> Array:
        """The same, for the few rows of a decoding step."""
        if self.transposed and jax.default_backend() == "cpu":
            return self._biased(times_transposed(hidden, self.kernel, jnp.float32))
        return self(hidden)

    def _biased(self, logits: Array) -> Array:
        if self.bias_V is None:
            return logits
        # The bias is repeated by a product with ones, so that its gradient is a product too. On a
        # CPU, XLA is some forty times slower to sum the columns, as broadcasting would have it.
        ones = jnp.ones(logits.shape[:-1], jnp.float32)
        bias_V = self.bias_V.astype(jnp.float32)
        return logits + jnp.tensordot(ones, bias_V, 0, precision="highest")


def sum_over_positions(measure: Measure, weights: Any, inputs: Any, weight_BT: Array) -> Terms:
    """Σ weight_BT × measure(weights, inputs), for each term that `measure` gives by position.

    The arrays of `inputs` are [B, T, ...], and `measure` must accept any leading axes in place of
    those two. Only the term `loss` has a gradient, and none of it reaches `weight_BT`.

    One CPU device skips the positions that weigh nothing, and takes the rest a chunk at a time.
    Other devices take all at once, since gathering positions would mix the devices' rows.
    """
    weight_BT = jax.lax.stop_gradient(weight_BT)
    if jax.default_backend() == "cpu" and jax.device_count() == 1 and weight_BT.size > _CHUNK:
        return _in_chunks(measure, weights, inputs, weight_BT)
    loss, terms = _weigh(measure, weights, inputs, weight_BT)
    return jax.lax.stop_gradient(terms) | {"loss": loss}


def for_few_rows(module: ModuleT) -> ModuleT:
    """A copy that computes the same, with every linear layer transposed."""

    def is_linear(part: object) -> bool:
        return isinstance(part, nnx.Linear)

    return jax.tree.map(
        lambda part: _TransposedLinear(part) if is_linear(part) else part, module, is_leaf=is_linear
    )


def times_transposed(x: Array, matrix: Array, dtype: DTypeLike | None = None) -> Array:
    """x @ matrix.mT, for one matrix or a batch of them.

    On a CPU, XLA repacks a product's right side at every call. For a few rows times a large matrix,
    that takes longer than the arithmetic, so the matrix goes on the left.
    """
    rows = x.reshape(-1, x.shape[-1]) if matrix.ndim == 2 else x
    if jax.default_backend() != "cpu" or rows.shape[-2] * _FEW > matrix.shape[-2]:
        form = "...d,sd->...s" if matrix.ndim == 2 else "...td,...sd->...ts"
        return jnp.einsum(form, x, matrix, preferred_element_type=dtype)
    hold = jax.lax.optimization_barrier  # Or XLA would turn the product round again.
    product = hold(jnp.matmul(matrix, hold(rows.mT), preferred_element_type=dtype))
    return product.mT.reshape(*x.shape[:-1], -1)


class _TransposedLinear(nnx.Module):
    def __init__(self, linear: nnx.Linear) -> None:
        self.kernel = nnx.Param(linear.kernel[...].T)
        self.bias = linear.bias

    def __call__(self, x: Array) -> Array:
        product = times_transposed(x, self.kernel[...])
        return product if self.bias is None else product + self.bias[...]


def _weigh(measure: Measure, weights: Any, inputs: Any, weight: Array) -> tuple[Array, Terms]:
    terms = {name: (x * weight).sum() for name, x in measure(weights, inputs).items()}
    return terms["loss"], terms


def _fold(
    add: Callable[[Any, Any, Array, Any], Any], start: Any, inputs: Any, weight_BT: Array
) -> Any:
    """Calls add(total, a chunk's inputs, its weights, its indices) until no position is left."""
    size = -(-weight_BT.size // _CHUNK) * _CHUNK
    # Spare places lie beyond the last row, so they weigh nothing and writing to them does nothing.
    inputs, weight_BT = jax.tree.map(jnp.asarray, (inputs, weight_BT))
    rows, columns = jnp.nonzero(weight_BT, size=size, fill_value=(len(weight_BT), 0))

    def step(chunk: Array, total: Any) -> Any:
        where = tuple(x.reshape(-1, _CHUNK)[chunk] for x in (rows, columns))
        weight = weight_BT.at[where].get(mode="fill", fill_value=0)
        return add(
            total, jax.tree.map(lambda x: x.at[where].get(mode="clip"), inputs), weight, where
        )

    return jax.lax.fori_loop(0, -(-jnp.count_nonzero(weight_BT) // _CHUNK), step, start)


def _zeros(measure: Measure, weights: Any, inputs: Any) -> Terms:
    return {name: jnp.zeros(()) for name in jax.eval_shape(measure, weights, inputs)}


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _in_chunks(measure: Measure, weights: Any, inputs: Any, weight_BT: Array) -> Terms:
    def add(totals: Terms, chunk: Any, weight: Array, where: Any) -> Terms:
        return jax.tree.map(jnp.add, totals, _weigh(measure, weights, chunk, weight)[1])

    return _fold(add, _zeros(measure, weights, inputs), inputs, weight_BT)


def _sums_and_gradients(
    measure: Measure, weights: Any, inputs: Any, weight_BT: Array
) -> tuple[Terms, Any]:
    """Takes each chunk's gradient right away, so its logits are neither kept nor computed again.

    The gradient is `jax.grad` of `measure` itself, so it follows any edit to that function.
    """
    real = {name: x for name, x in inputs.items() if jnp.issubdtype(x.dtype, jnp.floating)}

    def add(total: Any, chunk: Any, weight: Array, where: Any) -> Any:
        def weigh(weights: Any, varied: Any) -> tuple[Array, Terms]:
            return _weigh(measure, weights, chunk | varied, weight)

        varied = {name: chunk[name] for name in real}
        (of_weights, of_chunk), terms = jax.grad(weigh, (0, 1), has_aux=True)(weights, varied)
        sums, of_inputs = total
        return (
            jax.tree.map(jnp.add, sums, (terms, of_weights)),
            jax.tree.map(lambda x, part: x.at[where].set(part), of_inputs, of_chunk),
        )

    of_weights, of_inputs = jax.tree.map(jnp.zeros_like, (weights, real))
    start = ((_zeros(measure, weights, inputs), of_weights), of_inputs)
    (terms, of_weights), of_inputs = _fold(add, start, inputs, weight_BT)
    return terms, (of_weights, dict.fromkeys(inputs) | of_inputs)


def _scale_gradients(measure: Measure, gradients: Any, of_terms: Terms) -> tuple[Any, Any, None]:
    scaled = jax.tree.map(lambda x: (of_terms["loss"] * x).astype(x.dtype), gradients)
    return scaled[0], scaled[1], None


_in_chunks.defvjp(_sums_and_gradients, _scale_gradients)
