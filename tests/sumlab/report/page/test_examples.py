"""Which examples the page holds, and what it marks in them."""

import itertools

import numpy as np
import pytest

from sumlab.base.example import Example
from sumlab.metrics.outputs import Source
from sumlab.report.page.marks import Article, not_entailed, with_absent_facts
from sumlab.report.page.selection import select, standings
from sumlab.text.words import tokenize

DOCUMENTS = ("🙂 The cat (Tom) sat on the mat, then ran.", "A dog sat on the log")


@pytest.mark.parametrize(
    ("summary", "copied", "novel"),
    [
        ("the cat -LRB- tom -RRB- slept well", ["The cat (Tom)"], ["slept well"]),
        ("🙂 Sat on the log, then ran", ["sat on the log", ", then ran"], []),
        ("the mat\n, then", [], []),  # Neither line has three tokens.
        ("ran. A dog <b>", [], ["<b>"]),  # Nor has either document.
        ("", [], []),
    ],
)
def test_marks(summary, copied, novel):
    example = Example(id="0", documents=DOCUMENTS)
    marks = Article(example).mark(summary)
    assert [example.text[start:end] for *_, start, end in marks["copied"]] == copied
    assert [summary[start:end] for start, end in marks["novel"]] == novel
    for start, end, *there in marks["copied"]:
        assert tokenize(summary[start:end]) == tokenize(example.text[slice(*there)])
    assert len(tokenize(" ".join(novel))) == sum(Source(DOCUMENTS).lacks(tokenize(summary), 1))


def test_a_sentence_with_an_absent_name_or_number_is_unsupported():
    summary = "🙂 Tom sat. Then Tom met Zelda and 12 dogs.\nA dog sat 3 times"
    found = [(summary[a:b], why) for a, b, why in with_absent_facts(summary, DOCUMENTS)]
    assert found == [
        ("Then Tom met Zelda and 12 dogs.", "the article lacks “Zelda”, “12”"),
        ("A dog sat 3 times", "the article lacks “3”"),
    ]


def test_a_repeated_sentence_that_is_not_entailed_is_placed_each_time():
    judged = [["It flew.", 12.4], ["Cut off.", 1], ["It flew.", 12.4]]
    assert list(not_entailed("It flew. It sat. It flew.", judged)) == [
        (0, 8, "entailment 12%"),
        (17, 25, "entailment 12%"),
    ]


def test_the_extremes_of_every_metric_are_held_with_a_random_sample():
    scores = np.random.default_rng(0).random((2, 3, 500))
    selection = select(scores, [2, 0], 80)
    assert len(set(selection.examples)) == 80
    assert set(selection.sample[:20]) <= set(selection.examples)
    assert selection.sample == select(-scores[:1, :1], [0], 80).sample  # By no score.
    margins = np.argsort(scores[0, 2] - scores[0, 0])
    assert {*margins[:10], *margins[-10:]} <= set(selection.examples)
    assert {*scores.argmin(-1).flat, *scores.argmax(-1).flat} <= set(selection.examples)

    table = standings(scores, selection.examples)
    for winner, loser in itertools.permutations(range(3), 2):
        margins = scores[0, winner] - scores[0, loser]
        wins, biggest_absent = table[0][winner][loser]
        assert wins == sum(margins > 0)
        assert biggest_absent == np.delete(margins, selection.examples).max() < margins.max()


@pytest.mark.parametrize("systems", [1, 2])
def test_a_small_dataset_is_held_whole_even_if_a_system_lacks_a_metric(systems):
    scores = np.arange(10.0 * systems).reshape(2, systems, 5)
    scores[1, 0] = np.nan
    selection = select(scores, range(systems), 30)
    assert sorted(selection.examples) == sorted(selection.sample) == [0, 1, 2, 3, 4]
    assert standings(scores, range(5))[1][0][systems] == (0, None)
