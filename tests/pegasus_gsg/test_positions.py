import dataclasses

import jax
import numpy as np
import pytest
from flax import nnx

from pegasus_gsg.positions import RelativePositions, buckets
from tests.pegasus_gsg.tiny import MODEL

RELATIVE = dataclasses.replace(MODEL, relative_buckets=4, relative_max_distance=3)


def test_buckets_are_exact_when_near_and_logarithmic_when_far():
    offsets = np.array([0, -1, -7, -8, -11, -12, -15, -16, -90, -91, -999, 1, 16, 999])
    both_ways = [0, 1, 7, 8, 8, 9, 9, 10, 14, 15, 15, 17, 26, 31]
    assert buckets(offsets, 32, 128, causal=False).tolist() == both_ways
    backwards = [0, 1, 7, 8, 11, 12, 15, 16, 29, 29, 31, 0, 0, 0]
    assert buckets(offsets, 32, 128, causal=True).tolist() == backwards


@pytest.mark.parametrize("length", [1, 2, 7])
def test_the_bias_equals_a_look_up_of_every_pair(length):
    positions = RelativePositions(RELATIVE, causal=False, rngs=nnx.Rngs(0))
    offsets = np.arange(length) - np.arange(length)[:, None]
    expected = np.asarray(positions.table[...]).T[:, buckets(offsets, 4, 3, causal=False)]
    np.testing.assert_array_equal(jax.jit(lambda part: part(length))(positions), expected)
