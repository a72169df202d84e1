"""Sums by chunks and transposed products against their plain forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from sumlab.nn.layers import length_mask
from sumlab.nn.output import OutputLayer, for_few_rows, sum_over_positions, times_transposed
from tests.sumlab.nn.random_weights import random_model

RANDOM = np.random.default_rng(0)
KERNEL, BIAS, HIDDEN = (np.float32(RANDOM.normal(size=s)) for s in [(3, 5), 5, (4, 110, 3)])
GOLD = RANDOM.integers(5, size=(4, 110))


def terms(logits, gold):
    log_prob = jnp.take_along_axis(jax.nn.log_softmax(logits), gold[..., None], -1)[..., 0]
    return {"loss": -log_prob, "peak": logits.max(-1)}


def chunked(kernel, bias, hidden, weight_BT):
    def measure(layer, inputs):
        return terms(layer(inputs["hidden"]), inputs["gold"])

    inputs = {"hidden": hidden, "gold": jnp.asarray(GOLD)}
    return sum_over_positions(measure, OutputLayer(kernel, bias), inputs, weight_BT)


def plain(kernel, bias, hidden, weight_BT):
    return {name: (x * weight_BT).sum() for name, x in terms(hidden @ kernel + bias, GOLD).items()}


@jax.jit
def compute(weight_BT):
    def both(total):
        def loss(*inputs):
            sums = total(*inputs, weight_BT)
            return 0.3 * sums["loss"], sums

        inputs = (KERNEL, BIAS, HIDDEN)
        return total(*inputs, weight_BT), jax.grad(loss, (0, 1, 2), has_aux=True)(*inputs)

    return both(chunked), both(plain)


# No chunk, part of one, exactly one, one position more, and every position.
@pytest.mark.parametrize(
    "lengths", [(0, 0, 0, 0), (5, 0, 1, 0), (110, 0, 81, 1), (110, 1, 81, 1), (110, 110, 110, 110)]
)
def test_sums_and_gradients_equal_those_over_the_padded_batch(lengths):
    weight_BT = length_mask(np.array(lengths), 110) * np.float32([[1], [2], [0.5], [3]])
    found, expected = compute(weight_BT)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-4, 1e-4), found, expected)


@pytest.mark.parametrize(
    ("rows", "matrix", "turned"),
    [
        ((2, 3, 5), (99, 5), True),
        ((2, 3, 2, 5), (2, 3, 40, 5), True),
        ((2, 9, 5), (2, 7, 5), False),
    ],
)
def test_either_way_round_is_the_same_product(rows, matrix, turned):
    x, matrix = (np.float32(RANDOM.normal(size=shape)) for shape in (rows, matrix))
    assert ("barrier" in str(jax.make_jaxpr(times_transposed)(x, matrix))) == turned
    np.testing.assert_allclose(jax.jit(times_transposed)(x, matrix), x @ matrix.mT, atol=1e-5)


def test_a_transposed_copy_computes_the_same_and_leaves_the_original():
    def init(rngs):
        return nnx.Sequential(
            nnx.Linear(4, 50, rngs=rngs), nnx.Linear(50, 3, use_bias=False, rngs=rngs)
        )

    model, x = random_model(init)[0], np.float32(RANDOM.normal(size=(2, 4)))
    copy, call = for_few_rows(model), jax.jit(lambda model: model(x))
    assert (model.layers[0].kernel.shape, copy.layers[0].kernel.shape) == ((4, 50), (50, 4))
    np.testing.assert_allclose(call(copy), call(model), atol=1e-5)
