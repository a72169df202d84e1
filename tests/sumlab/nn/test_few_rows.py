import jax
import numpy as np
import pytest
from flax import nnx

from sumlab.nn.output import for_few_rows, times_transposed
from tests.sumlab.nn.random_weights import random_model

RANDOM = np.random.default_rng(0)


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
