import subprocess
import sys
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rouge_score import rouge_scorer

from pegasus_gsg.gaps import GapConfig, Gaps, independent_scores, make_gaps, select_gaps
from sumlab.errors import InputError

SENTENCES = st.lists(st.text("abAB1_-'.  ", max_size=12), min_size=1, max_size=10)


def test_worked_example():
    sentences = ["a a b", "a b c", "a a d", "c e"]
    assert independent_scores(sentences) == [Fraction(n, 11) for n in (6, 6, 4, 2)]
    assert select_gaps(sentences, GapConfig(ratio=0.5)) == (0, 1)
    assert select_gaps(sentences, GapConfig(ratio=0.25)) == (1,)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(SENTENCES, st.integers(1, 99))
def test_equals_brute_force_on_rouge_score(sentences, percent):
    scorer = rouge_scorer.RougeScorer(["rouge1"])
    scores = [
        scorer.score(" ".join(sentences[:i] + sentences[i + 1 :]), sentence)["rouge1"].fmeasure
        for i, sentence in enumerate(sentences)
    ]
    ranked = sorted(range(len(scores)), key=lambda i: (-round(scores[i], 9), -i))
    expected = sorted(ranked[: max(1, len(sentences) * percent // 100)])

    assert list(map(float, independent_scores(sentences))) == pytest.approx(scores)
    assert list(select_gaps(sentences, GapConfig(ratio=percent / 100))) == expected


@pytest.mark.parametrize(
    ("total", "ratio", "count"), [(0, 0.3, 0), (1, 0.3, 1), (9, 0.3, 2), (100, 0.29, 29)]
)
def test_count_is_an_exact_floor_and_ties_go_to_the_later(total, ratio, count):
    selected = select_gaps(["Same again."] * total, GapConfig(ratio=ratio))
    assert selected == tuple(range(total - count, total))


@pytest.mark.parametrize(
    "sentences",
    [
        ["Кот спит.", "КОТ и пёс.", "Пёс лает.", "Дождь."],
        ["猫睡觉。", "猫和狗。", "狗叫。", "下雨。"],
        ["बिल्ली सोई", "बिल्ली और कुत्ता", "कुत्ता भौंका", "बारिश"],
    ],
)
def test_words_of_other_scripts_count(sentences):
    assert select_gaps(sentences, GapConfig()) == (1,)


def test_each_gap_gets_its_own_mask():
    gaps = make_gaps("Rain fell. Cats like dogs. Dogs like cats.\nWe left.", GapConfig(ratio=0.5))
    assert gaps.selected == (1, 2)
    assert gaps.input == "Rain fell. <mask_1> <mask_1> We left."
    assert gaps.target == "Cats like dogs. Dogs like cats."


def test_empty_text_has_no_gaps():
    gaps = make_gaps(" \n", GapConfig())
    assert (gaps, gaps.input, gaps.target) == (Gaps((), ()), "", "")


@pytest.mark.parametrize(("max_words", "kept"), [(1, 2), (7, 2), (8, 3), (10, 4), (None, 4)])
def test_max_words_keeps_whole_leading_sentences_and_at_least_two(max_words, kept):
    sentences = ("Rain fell.", "Cats like dogs.", "Dogs like cats.", "We left.")[:kept]
    text = "Rain fell. Cats like dogs. Dogs like cats. We left."
    gaps = make_gaps(text, GapConfig(max_words=max_words))
    assert gaps == Gaps(sentences, select_gaps(sentences, GapConfig()))


@pytest.mark.parametrize("ratio", [0, 1, -0.1, 30, float("nan"), "0.3", None, True])
def test_a_bad_ratio_is_refused(ratio):
    with pytest.raises(InputError, match="ratio must"):
        GapConfig(ratio=ratio)


def test_an_unknown_strategy_names_the_known_ones():
    with pytest.raises(InputError, match="ind_orig"):
        GapConfig(strategy="best")


def test_importing_does_not_load_jax():
    code = "import sys, pegasus_gsg.gaps, sumlab.text.detokenize; sys.exit('jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
