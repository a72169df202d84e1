import pytest

from sumlab.errors import InputError
from sumlab.metrics.repetition import duplicate_rate


@pytest.mark.parametrize(("n", "rate"), [(1, 100 * 2 / 6), (2, 100 * 1 / 4), (3, 0), (9, 0)])
def test_repeats_count_within_a_summary_and_are_pooled(n, rate):
    assert duplicate_rate(iter(["a b\na b", "a b", ""]), n) == pytest.approx(rate)


@pytest.mark.parametrize(("summaries", "n"), [("a a", 1), (["a a"], 0)])
def test_mistaken_arguments(summaries, n):
    with pytest.raises(InputError):
        duplicate_rate(summaries, n)
