"""Sums by chunks and transposed products against their plain forms."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from sumlab.nn.batch import positions_at_once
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


@pytest.mark.parametrize(
    ("count", "size"), [(0, 0), (1600, 1600), (2048, 2048), (2049, 1025), (8192, 2048)]
)
def test_an_accelerators_chunks_are_equal_and_bounded(count, size):
    assert positions_at_once(count) == size


def test_an_accelerator_holds_a_chunks_logits_and_multiplies_them_in_bfloat16(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr("sumlab.nn.batch._MOST_POSITIONS", 7)  # 63 chunks, the last not full.
    weight_BT = np.float32(length_mask(np.array([110, 1, 81, 110]), 110))
    kernel, hidden = jnp.bfloat16(KERNEL), jnp.bfloat16(HIDDEN)

    def gradients(total):
        return jax.jit(jax.grad(lambda k, h: total(k, BIAS, h, weight_BT)["loss"], (0, 1)))

    program = gradients(chunked).lower(kernel, hidden).as_text()
    assert "7x5xf32" in program
    assert "110x5x" not in program
    assert not re.search(r"dot_general.*\(tensor<7x5xf32>, tensor<\w+xbf16>", program)
    assert re.search(r"dot_general.*\(tensor<7x5xbf16>, tensor<3x5xbf16>", program)
    expected = gradients(plain)(jnp.float32(kernel), jnp.float32(hidden))
    # Adding the chunks up in bfloat16 would miss by more than this.
    for found, wanted in zip(gradients(chunked)(kernel, hidden), expected, strict=True):
        np.testing.assert_allclose(np.float32(found), wanted, atol=0.005 * abs(wanted).max())
