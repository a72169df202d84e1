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

from sumlab.nn.batch import positions_at_once
from sumlab.runtime.layout import on_own_rows, whole

ModuleT = TypeVar("ModuleT")
Terms = dict[str, Array]
Measure = Callable[[Any, Any], Terms]

_CHUNK = 192  # Positions that a CPU takes at once, enough for products to run at full speed.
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
        product = _wide_product if self.kernel.dtype == jnp.float32 else _narrow_backwards
        return self._biased(product(form, hidden, whole(self.kernel)))

    def of_few(self, hidden: Array) -> Array:
        """The same, for the few rows of a decoding step."""
        if self.transposed and jax.default_backend() == "cpu":
            return self._biased(times_transposed(hidden, whole(self.kernel), jnp.float32))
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

    Each device takes its own positions a chunk at a time. A CPU skips those that weigh nothing.
    """

    def own_sums(weights: Any, rows: tuple[Any, Array]) -> Terms:
        inputs, weight_BT = rows
        if weight_BT.size > _chunk_size(weight_BT):
            terms = _in_chunks(measure, weights, inputs, weight_BT)
        else:
            loss, terms = _weigh(measure, weights, inputs, weight_BT)
            terms = jax.lax.stop_gradient(terms) | {"loss": loss}
        return {name: total[None] for name, total in terms.items()}

    sums = on_own_rows(own_sums, weights, (inputs, jax.lax.stop_gradient(weight_BT)))
    return {name: totals.sum() for name, totals in sums.items()}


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
        product = times_transposed(x, whole(self.kernel[...]))
        return product if self.bias is None else product + self.bias[...]


def _wide_product(form: str, hidden: Array, kernel: Array) -> Array:
    return jnp.einsum(form, hidden, kernel, preferred_element_type=jnp.float32)


def _narrow_gradients(form: str, inputs: tuple[Array, Array], of_logits: Array) -> Any:
    """Rounds the logits' gradient to the inputs' type, or both products would be in float32."""
    narrow, backwards = jax.vjp(functools.partial(jnp.einsum, form), *inputs)
    return backwards(of_logits.astype(narrow.dtype))


_narrow_backwards = jax.custom_vjp(_wide_product, nondiff_argnums=(0,))
_narrow_backwards.defvjp(lambda form, *x: (_wide_product(form, *x), x), _narrow_gradients)


def _chunk_size(weight_BT: Array) -> int:
    return _CHUNK if jax.default_backend() == "cpu" else positions_at_once(weight_BT.size)


def _weigh(measure: Measure, weights: Any, inputs: Any, weight: Array) -> tuple[Array, Terms]:
    terms = {name: (x * weight).sum() for name, x in measure(weights, inputs).items()}
    return terms["loss"], terms


def _fold(
    add: Callable[[Any, Any, Array, Any], Any], start: Any, inputs: Any, weight_BT: Array
) -> Any:
    """Calls add(total, a chunk's inputs, its weights, its indices) until no position is left."""
    each = _chunk_size(weight_BT)
    chunks = -(-weight_BT.size // each)
    # Spare places lie beyond the last row, so they weigh nothing and writing to them does nothing.
    inputs, weight_BT = jax.tree.map(jnp.asarray, (inputs, weight_BT))
    rows, columns = jnp.nonzero(weight_BT, size=chunks * each, fill_value=(len(weight_BT), 0))

    def step(chunk: Array, total: Any) -> Any:
        where = tuple(x.reshape(-1, each)[chunk] for x in (rows, columns))
        weight = weight_BT.at[where].get(mode="fill", fill_value=0)
        return add(
            total, jax.tree.map(lambda x: x.at[where].get(mode="clip"), inputs), weight, where
        )

    # A GPU would wait for the host at each turn of a loop whose length depends on the data.
    if jax.default_backend() == "cpu":
        return jax.lax.fori_loop(0, -(-jnp.count_nonzero(weight_BT) // each), step, start)
    return jax.lax.fori_loop(0, chunks, step, start)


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

    # The chunks' gradients are added up in float32, whatever the type of the weights.
    of_weights = jax.tree.map(lambda x: jnp.zeros(x.shape, jnp.float32), weights)
    start = ((_zeros(measure, weights, inputs), of_weights), jax.tree.map(jnp.zeros_like, real))
    (terms, of_weights), of_inputs = _fold(add, start, inputs, weight_BT)
    of_weights = jax.tree.map(lambda x, weight: x.astype(weight.dtype), of_weights, weights)
    return terms, (of_weights, dict.fromkeys(inputs) | of_inputs)


def _scale_gradients(measure: Measure, gradients: Any, of_terms: Terms) -> tuple[Any, Any, None]:
    scaled = jax.tree.map(lambda x: (of_terms["loss"] * x).astype(x.dtype), gradients)
    return scaled[0], scaled[1], None


_in_chunks.defvjp(_sums_and_gradients, _scale_gradients)
