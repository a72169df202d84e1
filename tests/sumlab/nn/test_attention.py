"""The form of attention that a CPU takes for large inputs, against the plain one."""

import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from sumlab.nn import attention
from sumlab.nn.layers import Dropout


@pytest.mark.parametrize("lengths", [None, [5, 3]], ids=["causal", "padded"])
@pytest.mark.parametrize("biases", [0, 1, 2], ids=["no bias", "one for all heads", "one each"])
def test_one_head_at_a_time_gives_the_same(monkeypatch, lengths, biases):
    rngs = nnx.Rngs(0)
    layer, x_BTD = attention.MultiHeadAttention(8, 2, rngs=rngs), rngs.normal((2, 5, 8))
    bias_HTS = rngs.normal((biases, 5, 5)) if biases else None
    inputs = (x_BTD, layer.project(x_BTD), lengths and jnp.array(lengths), Dropout(), bias_HTS)
    together = layer(*inputs)
    monkeypatch.setattr(attention, "_MANY_PAIRS", 0)
    np.testing.assert_allclose(layer(*inputs), together, atol=1e-6)
