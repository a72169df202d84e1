import pytest

from sumlab.base.errors import InputError
from sumlab.metrics.outputs import describe_repetition, duplicate_rate


@pytest.mark.parametrize(("n", "rate"), [(1, 100 * 2 / 6), (2, 100 * 1 / 4), (3, 0), (9, 0)])
def test_repeats_count_within_a_summary_and_are_pooled(n, rate):
    assert duplicate_rate(iter(["a b\na b", "a b", ""]), n) == pytest.approx(rate)


@pytest.mark.parametrize(("summaries", "n"), [("a a", 1), (["a a"], 0)])
def test_mistaken_arguments(summaries, n):
    with pytest.raises(InputError):
        duplicate_rate(summaries, n)


@pytest.mark.parametrize("space", ["\n", "\n\n", " "])
def test_sentences_repeat_with_or_without_line_breaks(space):
    summaries = [space.join(["Rain fell hard.", "Rain fell hard.", "Snow came."]), "Snow came."]
    assert describe_repetition(summaries) == pytest.approx(
        {
            "duplicate_unigrams": 100 * 3 / 10,
            "duplicate_bigrams": 100 * 2 / 8,
            "duplicate_trigrams": 100 * 1 / 6,
            "duplicate_fourgrams": 0,
            "duplicate_sentences": 100 * 1 / 4,
        }
    )
