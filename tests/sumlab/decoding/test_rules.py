import jax
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from sumlab.decoding.rules import best_candidates

SHAPE, COUNT = (2, 3, 777), 6
rank = jax.jit(best_candidates, static_argnums=1)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(0, 999), st.sampled_from([2, 300, 10**6]), st.sampled_from([0, 0.9, 0.999, 1]))
def test_ranking_by_blocks_is_a_stable_sort_with_ties_and_banned_tokens(seed, levels, banned):
    random = np.random.default_rng(seed)
    total_BNV = -np.float32(1 + random.integers(levels, size=SHAPE))
    total_BNV[random.random(SHAPE) < banned] = -np.inf
    total_BK, parent_BK, token_BK = rank(total_BNV, COUNT)

    flat = total_BNV.reshape(SHAPE[0], -1)
    expected_BK = np.argsort(-flat, kind="stable")[:, :COUNT]
    np.testing.assert_array_equal(parent_BK * SHAPE[2] + token_BK, expected_BK)
    np.testing.assert_array_equal(total_BK, np.take_along_axis(flat, expected_BK, 1))
