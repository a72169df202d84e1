import jax
import numpy as np
import pytest

from sumlab.nn.dropout import Dropout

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
