"""Dropout's masks, and the linear layer against Flax's."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from sumlab.nn.layers import Dropout, Linear
from tests.sumlab.nn.random_weights import random_model

ONES = np.ones((40, 3, 50), np.float32)


def test_it_is_off_without_a_key_or_a_rate():
    assert Dropout(0.5)(ONES) is ONES
    assert Dropout(0.0, jax.random.key(0))(ONES) is ONES


def test_each_call_draws_a_rescaled_mask_that_shared_axes_repeat():
    @jax.jit
    def twice():
        dropout = Dropout(0.2, jax.random.key(0))
        return dropout(ONES, shared_axes=(1,)), dropout(ONES, shared_axes=(1,))

    first, second = jax.device_get(twice())
    assert np.unique(first).tolist() == [0, 1.25]
    assert first.mean() == pytest.approx(1, abs=0.04)
    assert (first == first[:, :1]).all()
    assert (first != first[:1]).any()
    assert (first != second).any()


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_a_large_mask_has_its_rate_and_no_pattern(rate):
    draw = jax.jit(lambda key: Dropout(rate, key)(np.ones((3, 301, 293), np.float32)))
    first, again, other = (np.asarray(draw(jax.random.key(s))).ravel() == 0 for s in (0, 0, 1))
    assert first.mean() == pytest.approx(rate, abs=0.004)
    np.testing.assert_array_equal(first, again)
    for moved in (other, *(np.roll(first, by) for by in (1, 2, 64, 293, 512, 301 * 293))):
        assert (first & moved).mean() == pytest.approx(rate**2, abs=0.004)


@pytest.mark.parametrize("bias", [True, False])
def test_its_output_and_gradients_are_those_of_flax(bias):
    x = np.random.default_rng(0).normal(size=(2, 3, 5)).astype(np.float32)

    def results(kind):
        layer, _ = random_model(lambda rngs: kind(5, 4, use_bias=bias, rngs=rngs))
        both = jax.value_and_grad(lambda layer, x: jnp.sin(layer(x)).sum(), (0, 1))
        return jax.tree.leaves(jax.jit(both)(layer, x))

    for ours, theirs in zip(results(Linear), results(nnx.Linear), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
