from collections import Counter
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pegasus_gsg import importance

# Words that differ only around the end of a key's first half, or of the key, or beyond it.
WORDS = st.builds(
    lambda length, ending: ("a" * length + ending).encode(),
    st.sampled_from([0, 7, 8, 14, 15, 16, 30]),
    st.sampled_from(["a", "b", "é"]),
)


@pytest.mark.parametrize("slots", [1, 3, importance._SLOTS])
@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.lists(WORDS, max_size=12), max_size=5), st.integers(1, 6))
def test_counts_equal_plain_counters_however_words_collide(slots, sentences, candidates):
    with mock.patch.object(importance, "_SLOTS", slots):
        table = importance.SentenceWords(list(map(b" ".join, sentences)), candidates)
    tokens = [word for words in sentences for word in words]
    document = {tokens[id_]: count for id_, count in enumerate(table.document_V) if count}
    assert document == Counter(tokens)
    assert table.length_C.tolist() == list(map(len, sentences[:candidates]))
    for index, words in enumerate(sentences[:candidates]):
        ids, counts = table.of_sentence(index)
        assert dict(zip([tokens[id_] for id_ in ids], counts, strict=True)) == Counter(words)
