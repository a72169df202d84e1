import pytest

from sumlab.metrics.outputs import describe_outputs
from sumlab.summarizer import Summary


def test_rates_are_percentages_of_trigrams_words_and_rows():
    summaries = [
        Summary(id="0", text="a b c\na b c", ending="length_limit", source_truncated=True),
        Summary(id="1", text="[UNK] met [UNK].", source_truncated=True),
        Summary(id="2", text="", ending="empty_input"),
        Summary(id="3", text="Done."),
    ]
    assert describe_outputs([summary.to_row() for summary in summaries]) == pytest.approx(
        {"duplicate_trigrams": 20, "unknown_rate": 20, "cutoff_rate": 25, "source_truncated": 50}
    )


def test_empty_summaries_give_zeros():
    row = Summary(id="0", text="", ending="empty_input").to_row()
    assert set(describe_outputs([row]).values()) == {0}
