from collections import Counter

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from pegasus_gsg.importance import WordCounts

# Words that differ only just before, at or beyond the end of a key.
WORDS = st.builds(
    lambda length, ending: ("a" * length + ending).encode(),
    st.sampled_from([0, 6, 7, 8, 15, 30]),
    st.sampled_from(["a", "b", "é"]),
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.lists(WORDS, max_size=12), max_size=5), st.integers(1, 6))
def test_counts_equal_plain_counters(sentences, candidates):
    table = WordCounts(list(map(b" ".join, sentences)), candidates)
    counters = list(map(Counter, sentences))
    assert table.length_C.tolist() == list(map(len, sentences[:candidates]))

    # Ids are arbitrary, so a word is known by its counts: in the document, then in each candidate.
    columns = np.zeros((len(table.length_C), len(table.document_V)), int)
    for index, column in enumerate(columns):
        ids, counts = table.of_sentence(index)
        column[ids] = counts
    expected = [
        (total, *(counter[word] for counter in counters[:candidates]))
        for word, total in sum(counters, Counter()).items()
    ]
    assert sorted(zip(table.document_V, *columns, strict=True)) == sorted(expected)
