import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sumlab.decoding.copying import Copying
from sumlab.decoding.rules import best_candidates, log_normalizer

COUNT = 6
rank = jax.jit(best_candidates, static_argnums=2)


# Blocks divide 777 tokens, and 787 need padding.
@pytest.mark.parametrize("size", [777, 787])
@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(0, 999), st.sampled_from([2, 300, 10**6]), st.sampled_from([0, 0.9, 0.999, 1]))
def test_ranking_by_blocks_is_a_stable_sort_with_ties_and_banned_tokens(size, seed, levels, banned):
    random, shape = np.random.default_rng(seed), (2, 3, size)
    next_BNV, so_far_BN = (-np.float32(random.integers(levels, size=x)) for x in (shape, shape[:2]))
    next_BNV[random.random(shape) < banned] = -np.inf
    total_BK, parent_BK, token_BK = rank(next_BNV, so_far_BN, COUNT)

    flat = (so_far_BN[..., None] + next_BNV).reshape(shape[0], -1)
    expected_BK = np.argsort(-flat, kind="stable")[:, :COUNT]
    np.testing.assert_array_equal(parent_BK * size + token_BK, expected_BK)
    np.testing.assert_array_equal(total_BK, np.take_along_axis(flat, expected_BK, 1))


@pytest.mark.parametrize("size", [2500, 2503])
def test_the_normalizer_by_blocks_is_the_log_of_the_sum(size):
    logits_BNV = np.random.default_rng(0).normal(100, 3, (2, 3, size)).astype(np.float32)
    expected_BN1 = np.log(np.exp(np.float64(logits_BNV)).sum(-1, keepdims=True))
    np.testing.assert_allclose(jax.jit(log_normalizer)(logits_BNV), expected_BN1, rtol=2e-7)


def test_a_shortlist_has_the_likeliest_words_once_each():
    random = np.random.default_rng(0)
    logits_BNV = random.normal(size=(2, 3, 777)).astype(np.float32)
    # Each source repeats the first hypothesis's likeliest word, and has one of its own.
    source_BS = np.array([[best, 777, best, 5] for best in logits_BNV[:, 0].argmax(-1)])
    own_BNS = np.take_along_axis(logits_BNV, source_BS[:, None] % 777, 2) + np.array([0, 2, 0, 3])
    is_first_BS = np.array([[True, True, False, True]] * 2)
    word = Copying(logits_BNV, -np.ones((2, 3, 1)), source_BS, is_first_BS, own_BNS - 1)
    all_BNV, (log_prob_BNK, token_BNK) = jax.jit(lambda x: (x.log_probs(), x.shortlist(COUNT)))(
        word
    )

    best_BNK = np.argsort(-log_prob_BNK)[..., :COUNT]
    expected_BNK = np.argsort(-all_BNV)[..., :COUNT]
    np.testing.assert_array_equal(np.take_along_axis(token_BNK, best_BNK, 2), expected_BNK)
    np.testing.assert_array_equal(
        np.sort(log_prob_BNK)[..., -COUNT:], np.sort(all_BNV)[..., -COUNT:]
    )
