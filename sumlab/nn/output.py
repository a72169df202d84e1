"""The layer that gives a logit to every token of the vocabulary."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jax.typing import DTypeLike

# § Products of a large matrix with the few rows of one decoding step.
# §
# § On a CPU, XLA repacks a product's right side at every call. For `x @ kernel` that is the kernel, and
# § takes longer than the arithmetic. With the kernel transposed and on the left, it is only `x`.

ModuleT = TypeVar("ModuleT")

_FEW = 16  # The matrix has at least this many times the rows.


def times_transposed(x: Array, matrix: Array, dtype: DTypeLike | None = None) -> Array:
    """x @ matrix.mT, for one matrix or a batch of them."""
    rows = x.reshape(-1, x.shape[-1]) if matrix.ndim == 2 else x
    if jax.default_backend() != "cpu" or rows.shape[-2] * _FEW > matrix.shape[-2]:
        form = "...d,sd->...s" if matrix.ndim == 2 else "...td,...sd->...ts"
        return jnp.einsum(form, x, matrix, preferred_element_type=dtype)
    hold = jax.lax.optimization_barrier  # Or XLA would turn the product round again.
    product = hold(jnp.matmul(matrix, hold(rows.mT), preferred_element_type=dtype))
    return product.mT.reshape(*x.shape[:-1], -1)


class TransposedLinear(nnx.Module):
    def __init__(self, linear: nnx.Linear) -> None:
        self.kernel = nnx.Param(linear.kernel[...].T)
        self.bias = linear.bias

    def __call__(self, x: Array) -> Array:
        product = times_transposed(x, self.kernel[...])
        return product if self.bias is None else product + self.bias[...]


def for_few_rows(module: ModuleT) -> ModuleT:
    """A copy that computes the same, with every linear layer transposed."""

    def is_linear(part: object) -> bool:
        return isinstance(part, nnx.Linear)

    return jax.tree.map(
        lambda part: TransposedLinear(part) if is_linear(part) else part, module, is_leaf=is_linear
    )


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class OutputLayer:
    """A view of a model's weights. Its logits are float32, whatever their type."""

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
        return logits if self.bias_V is None else _add(logits, self.bias_V.astype(jnp.float32))


@jax.custom_vjp
def _add(logits: Array, bias_V: Array) -> Array:
    return logits + bias_V


def _backward(_: None, gradient: Array) -> tuple[Array, Array]:
    # On a CPU, XLA sums columns as long as a vocabulary some forty times slower than this product.
    return gradient, jnp.tensordot(jnp.ones(gradient.shape[:-1]), gradient, gradient.ndim - 1)


_add.defvjp(lambda logits, bias_V: (logits + bias_V, None), _backward)


# § Sums of a loss over a batch's real positions, without holding all of their logits at once.

Terms = dict[str, Array]
Measure = Callable[[Any, Any], Terms]

_CHUNK = 192  # Positions. Enough for products to run at full speed.


def sum_over_positions(measure: Measure, weights: Any, inputs: Any, weight_BT: Array) -> Terms:
    """Σ weight_BT × measure(weights, inputs), for each term that `measure` gives by position.

    The arrays of `inputs` are [B, T, ...], and `measure` must accept any leading axes in place of
    those two. Only the term `loss` has a gradient.

    One CPU device skips the positions that weigh nothing, and takes the rest a chunk at a time.
    Any others take all at once, since gathering positions would mix the devices' rows.
    """
    if jax.default_backend() == "cpu" and jax.device_count() == 1 and weight_BT.size > _CHUNK:
        return _in_chunks(measure, weights, inputs, weight_BT)
    loss, terms = _weigh(measure, weights, inputs, weight_BT)
    return jax.lax.stop_gradient(terms) | {"loss": loss}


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


def _forward(measure: Measure, weights: Any, inputs: Any, weight_BT: Array) -> tuple[Terms, Any]:
    """Takes each chunk's gradient at once, so its logits are neither kept nor computed again."""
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


def _sum_backward(measure: Measure, gradients: Any, of_terms: Terms) -> tuple[Any, Any, None]:
    scaled = jax.tree.map(lambda x: (of_terms["loss"] * x).astype(x.dtype), gradients)
    return scaled[0], scaled[1], None


_in_chunks.defvjp(_forward, _sum_backward)
