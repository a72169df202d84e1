import pytest

import sumlab
from sumlab.metrics.absent import find_absent

SOURCE = (
    "José Varnek, a Syrian, flew from the U.S. to London on Monday with both sons. He paid "
    "£5,000,000 for 1,200 acres, twenty-five cows and a 3.50 m wall, his 2nd purchase."
)
TOKENIZED = (
    "josé varnek , a syrian , flew from the u.s. to london on monday with both sons . he paid "
    "£ 5,000,000 for 1,200 acres , twenty - five cows and a 3.50 m wall , his 2nd purchase ."
)


@pytest.mark.parametrize("source", [SOURCE, TOKENIZED])
@pytest.mark.parametrize(
    ("summary", "absent"),
    [
        ("Jose Varnek's trip from Syria took him to the US. Yesterday he left.", []),
        ("He paid £5m, or 5 million, for 1200 acres, 25 cows, two sons and one 3.5 wall.", []),
        ("he bought 1 , 200 acres -lrb- [UNK] -rrb- in #### .", []),
        ("Then Mr. Tolbrek met Ana Quillon in Paris.", ["Tolbrek", "Ana Quillon", "Paris"]),
        ("Paris was his goal. “Nothing else,” he said.", ["Paris"]),
        ("varnek flew to paris on tuesday with david .", ["paris", "tuesday", "david"]),
        ("Farmer Buys Huge Estate in France", ["France"]),
        ("He paid £5bn for 120 acres and six cows in 2019.", ["5bn", "120", "six", "2019"]),
        ("He met Varn and Lond.", ["Varn", "Lond"]),
        ("", []),
    ],
)
def test_what_the_source_lacks_is_found_with_its_place(source, summary, absent):
    found = find_absent(summary, [source])
    assert [mention.text for mention in found] == absent
    assert [summary[mention.start : mention.end] for mention in found] == absent


def test_the_metrics_count_summaries_and_say_what_lowercase_hides():
    summaries = ["he saw paris and france .", "he has 7 sons .", "he saw london .", "he has 9 ."]
    scores = sumlab.score(summaries, documents=[SOURCE] * 4, metrics="absent_names,absent_numbers")
    assert (scores["absent_names"], scores["absent_numbers"]) == (25, 50)
    assert "knows only common names" in scores["warnings"][0]


@pytest.mark.parametrize(
    ("summary", "source", "warning"),
    [
        ("Große Häuser müssen länger stehen.", SOURCE, "The summaries are not English"),
        ("He flew.", "Große Häuser müssen länger stehen.", "The documents are not English"),
        (" ", SOURCE, "1 of 1 summaries are empty"),
    ],
)
def test_texts_that_it_would_misjudge_get_a_warning(summary, source, warning):
    scores = sumlab.score([summary], ["He flew."], documents=[source], metrics=["absent_names"])
    assert any(found.startswith(warning) for found in scores["warnings"])
