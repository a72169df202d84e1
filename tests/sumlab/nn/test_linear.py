import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from sumlab.nn.layers import Linear
from tests.sumlab.nn.random_weights import random_model


@pytest.mark.parametrize("bias", [True, False])
def test_its_output_and_gradients_are_those_of_flax(bias):
    x = np.random.default_rng(0).normal(size=(2, 3, 5)).astype(np.float32)

    def results(kind):
        layer, _ = random_model(lambda rngs: kind(5, 4, use_bias=bias, rngs=rngs))
        both = jax.value_and_grad(lambda layer, x: jnp.sin(layer(x)).sum(), (0, 1))
        return jax.tree.leaves(jax.jit(both)(layer, x))

    for ours, theirs in zip(results(Linear), results(nnx.Linear), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
