import pytest

import sumlab
from sumlab import Example
from sumlab.metrics.length import CorrectedRouge

# Every sentence has one word of the reference in four, so chance does not depend on the draw.
DOCUMENT = "Ash aa bb cc.\nBeech dd ee ff.\nCedar gg hh ii.\nDamson jj kk ll."
REFERENCE = "ash beech cedar damson"


def corrected(summary):
    scores = sumlab.score([summary], [REFERENCE], documents=[DOCUMENT], metrics=["corrected_rouge"])
    return scores["rouge1"], scores["corrected_rouge"]


def test_length_alone_raises_rouge_and_leaves_the_corrected_score_at_chance():
    lines = DOCUMENT.split("\n")
    assert corrected(lines[0]) == pytest.approx((25, 100))
    assert corrected("\n".join(lines[:3])) == pytest.approx((37.5, 100))
    assert corrected("ash , beech , cedar , damson .") == pytest.approx((100, 400))
    assert corrected("") == (0, 0)


def test_the_examples_average_to_the_ratio_of_the_means_in_any_order():
    examples = [Example(id="", documents=(DOCUMENT,), references=(REFERENCE,))] * 2
    summaries = [REFERENCE, DOCUMENT]
    values = CorrectedRouge().measure(summaries, examples)
    assert sum(values) / 2 == pytest.approx(100 * (100 + 40) / (25 + 40))
    assert CorrectedRouge().measure(summaries[::-1], examples) == values[::-1]


def test_an_empty_summary_is_set_against_one_of_the_references_length():
    examples = [Example(id="", documents=(DOCUMENT,), references=(REFERENCE,))] * 2
    assert sum(CorrectedRouge().measure([REFERENCE, ""], examples)) / 2 == pytest.approx(200)
