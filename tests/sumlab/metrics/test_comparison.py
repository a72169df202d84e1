import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from sumlab.metrics import comparison
from sumlab.metrics.comparison import bootstrap_intervals, holm, paired_p_values


def interval(values, resamples=2000, seed=0):
    return next(bootstrap_intervals([np.array(values)], resamples, seed))


def p_value(values, resamples=2000, seed=0):
    return next(paired_p_values([np.array(values)], resamples, seed))


def scipys_p_value(values):
    test = stats.permutation_test(
        (values,), np.mean, permutation_type="samples", n_resamples=np.inf
    )
    return test.pvalue


def test_holm_on_a_worked_example():
    """In order: 0.005 × 4, 0.01 × 3, 0.03 × 2, and 0.04 × 1 raised to the one before it."""
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.6, 0.7]) == [1, 1]
    assert holm([0.01, 0.01]) == [0.02, 0.02]


def test_intervals_of_known_distributions():
    assert interval([7.0] * 5) == (7, 7)
    # Of 4 draws from these, all 4 are ones with a chance of 0.4%, and 3 or more with 5.1%.
    assert interval([0, 0, 0, 1]) == (0, 0.75)


@pytest.mark.parametrize("size", [1, 5, 50])
def test_no_difference_gives_p_of_1(size):
    assert (p_value([0.0] * size), interval([0.0] * size)) == (1, (0, 0))


def test_p_is_never_0():
    assert p_value([1.0] * 5) == 2 / 2**5
    assert p_value([1.0] * 100, resamples=999) == 1 / 1000


def test_rounding_does_not_break_ties():
    """Of the sums ±0.1 ±0.2 ±0.3 ±0.7, five in each direction reach 0.7."""
    assert p_value([0.1, 0.2, -0.3, 0.7]) == 10 / 16


def test_agreement_with_scipy():
    values = np.random.default_rng(0).normal(0.4, 1, 14)
    exact = scipys_p_value(values)
    assert p_value(values, resamples=2**14) == pytest.approx(exact, abs=1e-12)
    assert p_value(values, resamples=2**14 - 1) == pytest.approx(exact, abs=0.015)

    theirs = stats.bootstrap((values,), np.mean, method="percentile", n_resamples=40_000, rng=0)
    assert interval(values, 40_000) == pytest.approx(tuple(theirs.confidence_interval), abs=0.015)


def test_calibration_where_there_is_no_difference():
    """1,000 pairs of systems with one skewed distribution. The margins are 3 standard errors."""
    first, second = np.random.default_rng(0).beta(2, 5, (2, 1000, 100))
    p_values = np.array(list(paired_p_values(first - second, 2000, 0)))
    assert np.mean(p_values < 0.05) == pytest.approx(0.05, abs=0.021)
    assert np.mean(p_values < 0.5) == pytest.approx(0.5, abs=0.048)
    covered = [low <= 0 <= high for low, high in bootstrap_intervals(first - second, 2000, 0)]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.021)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.integers(-9, 9), min_size=1, max_size=20).filter(sum), st.randoms())
def test_neither_the_order_of_examples_nor_that_of_systems_matters(values, random):
    shuffled = random.sample(values, len(values))
    swapped = [-value for value in shuffled]
    assert p_value(values, 200) == p_value(shuffled, 200) == p_value(swapped, 200)
    low, high = interval(values, 200)
    assert interval(shuffled, 200) == (low, high)
    assert interval(swapped, 200) == pytest.approx((-high, -low))


def test_a_result_depends_on_the_seed_and_not_on_other_samples(monkeypatch):
    monkeypatch.setattr(comparison, "_CELLS", 1000)  # Two samples to a block, in eight chunks.
    samples = np.random.default_rng(0).normal(size=(5, 20))
    assert list(paired_p_values(samples, 400, 3)) == [p_value(one, 400, 3) for one in samples]
    np.testing.assert_allclose(
        list(bootstrap_intervals(samples, 400, 3)), [interval(one, 400, 3) for one in samples]
    )
    assert interval(samples[0], 400, 3) != interval(samples[0], 400, 4)
