import numpy as np
import pytest

from experiments.serve import spans
from sumlab.decoding.summarizer import Replay


@pytest.mark.parametrize(
    ("text", "tokens", "spelt"),
    [
        ("“Rain” -LRB- U.S.", ['"', "rain", '"', "(", "u.s."], ["“", "Rain", "”", "-LRB-", "U.S."]),
        (
            "The sea:\nit rose.",
            [" summarize", ":", " The", " s", "ea", ":", " it", " rose", ".", "[STOP]"],
            ["", "", "The", "s", "ea", ":", "it", "rose", ".", ""],
        ),
        (
            "a ☃☃ b 雨 cafe\u0301",
            [" a", "[UNK]", " b", "[UNK]", " café"],
            ["a", "", "b", "", "cafe\u0301"],
        ),
        ("😀 ﬁne", ["\ufffd", "\ufffd", " f", "ine"], ["", "", "ﬁ", "ne"]),
        ("“Go” now", [' "', "go", '"', " ", "now"], ["“", "Go", "”", "", "now"]),
    ],
)
def test_tokens_are_found_where_the_text_spells_them(text, tokens, spelt):
    assert [text[start:end] for start, end in spans.locate(tokens, text)] == spelt


def test_attention_to_what_is_not_in_the_text_is_left_out():
    source, weights = ["task", " Rain", " fell", "[STOP]"], np.arange(8.0).reshape(2, 4)
    replay = Replay("Rain", [" Rain", "[STOP]"], np.zeros(2), source, weights, None)
    trace = spans.trace(replay, "Rain fell all day")
    assert (trace.words, trace.source) == ([(0, 4), (4, 4)], [(0, 4), (5, 9)])
    assert trace.attention_TS.tolist() == [[1, 2], [5, 6]]
    assert spans.trace(replay, "雨") is None


def test_phrases_are_found_as_whole_words_in_any_case():
    found = spans.find_phrases(["art", "sea wall", " "], "Art, an article, the Sea\nwall, art")
    assert found == [(0, 3), (31, 34), (21, 29)]
