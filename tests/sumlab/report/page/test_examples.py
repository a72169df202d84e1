"""Which examples the page holds, and what it marks in them."""

import itertools

import numpy as np
import pytest

from sumlab.base.example import Example
from sumlab.metrics.outputs import Source
from sumlab.report.page.examples import Article, count_wins, select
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


def test_every_pairs_biggest_wins_are_held_with_a_random_sample():
    scores = np.random.default_rng(0).integers(10_000, size=(3, 500))
    selection = select(scores, 30)
    assert len(set(selection.examples)) == 30
    assert len(selection.sample) >= 10 and set(selection.sample) <= set(selection.examples)
    assert (
        selection.sample == select(scores[:1], 30).sample[: len(selection.sample)]
    )  # By no score.

    counts = count_wins(scores, selection.examples)
    for winner, loser in itertools.permutations(range(3), 2):
        margins = scores[winner] - scores[loser]
        ranking = sorted(range(500), key=lambda example: -margins[example])
        wins, held = counts[winner][loser]
        assert (wins, held >= 3) == (sum(margins > 0), True)
        assert [index in selection.examples for index in ranking].index(False) == held


@pytest.mark.parametrize("systems", [1, 2])
def test_a_small_dataset_is_held_whole(systems):
    selection = select(np.arange(5 * systems).reshape(systems, 5), 30)
    assert sorted(selection.examples) == sorted(selection.sample) == [0, 1, 2, 3, 4]
