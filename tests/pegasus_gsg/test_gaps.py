import collections
import subprocess
import sys
import typing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rouge_score import rouge_scorer, tokenize

from pegasus_gsg import GapConfig, importance, make_gaps, select_gaps
from pegasus_gsg.gaps import STRATEGIES, Gaps, Strategy, StrategyName, draw_gaps
from pegasus_gsg.importance import independent_scores
from sumlab.base.config import override
from sumlab.base.errors import InputError

SENTENCES = st.lists(st.text("abcAB1_-'.   ", max_size=14), min_size=1, max_size=9)
ROUGE_STRATEGIES = ["ind_orig", "ind_uniq", "seq_orig", "seq_uniq"]
WORKED = ["a a b", "a b c", "a a d", "c e"]
TWENTY = [f"Sentence {n} has {' '.join(map(str, range(n)))}." for n in range(20)]
SCORER = rouge_scorer.RougeScorer(["rouge1"])


def preset(name, **others):
    return override(GapConfig(), {"preset": name, **others})


def brute_force_score(sentences, chosen, unique):
    sides = [
        " ".join(text for index, text in enumerate(sentences) if (index in chosen) == inside)
        for inside in (False, True)
    ]
    if unique:
        sides = [" ".join(set(tokenize.tokenize(side, None))) for side in sides]
    return round(SCORER.score(*sides)["rouge1"].fmeasure, 9)  # So that ties are ties.


def brute_force(sentences, count, strategy):
    chosen = set()
    for _ in range(count):
        kept = chosen if strategy.startswith("seq") else set()
        scored = [
            (brute_force_score(sentences, kept | {index}, strategy.endswith("uniq")), index)
            for index in range(len(sentences))
            if index not in chosen
        ]
        chosen.add(max(scored)[1])
    return tuple(sorted(chosen))


@pytest.mark.parametrize("strategy", ROUGE_STRATEGIES)
@settings(derandomize=True, max_examples=150, deadline=None)
@given(SENTENCES, st.integers(1, 99))
def test_equals_brute_force_on_rouge_score(strategy, sentences, percent):
    config = GapConfig(strategy=strategy, ratio=percent / 100)
    count = max(1, len(sentences) * percent // 100)
    assert select_gaps(sentences, config) == brute_force(sentences, count, strategy)
    alone = [brute_force_score(sentences, {i}, "uniq" in strategy) for i in range(len(sentences))]
    assert independent_scores(sentences, unique="uniq" in strategy).tolist() == pytest.approx(alone)


def test_worked_scores():
    assert independent_scores(WORKED).tolist() == [6 / 11, 6 / 11, 4 / 11, 2 / 11]
    unique = independent_scores(WORKED, unique=True)
    assert unique.tolist() == [4 / 7, 3 / 4, 1 / 3, 1 / 3]


@pytest.mark.parametrize("strategy", ["lead", *ROUGE_STRATEGIES])
def test_worked_selection(strategy):
    selected = select_gaps(WORKED, GapConfig(strategy=strategy, ratio=0.5))
    assert selected == ((1, 2) if strategy.startswith("seq") else (0, 1))


@pytest.mark.parametrize(
    ("total", "ratio", "count"), [(0, 0.3, 0), (1, 0.3, 1), (9, 0.3, 2), (100, 0.29, 29)]
)
@pytest.mark.parametrize("strategy", ["ind_orig", "seq_orig"])
def test_count_is_an_exact_floor_and_ties_go_to_the_later(strategy, total, ratio, count):
    selected = select_gaps(["Same again."] * total, GapConfig(strategy=strategy, ratio=ratio))
    assert selected == tuple(range(total - count, total))


@pytest.mark.parametrize("scoring", ["plain", "released"])
@pytest.mark.parametrize(
    "sentences",
    [
        ["Кот спит.", "КОТ и пёс.", "Пёс лает.", "Дождь."],
        ["猫睡觉。", "猫和狗。", "狗叫。", "下雨。"],
        ["बिल्ली सोई", "बिल्ली और कुत्ता", "कुत्ता भौंका", "बारिश"],
        ["แมวนอน", "แมวกับปลา", "ปลาโต", "ฝึก"],
    ],
)
def test_words_of_other_scripts_count(sentences, scoring):
    assert select_gaps(sentences, GapConfig(scoring=scoring)) == (1,)


def test_seq_chooses_and_counts_among_its_candidates_but_scores_against_everything():
    sentences = ["x", "y", "z", "w", "y y", "y"]
    config = GapConfig(strategy="seq_orig", seq_candidates=4, ratio=0.4)
    assert select_gaps(sentences, config) == (1,)


def test_an_enormous_document_is_scored_whole_by_ind_and_in_part_by_seq():
    sentences = [f"w{n} w{n + 1}" for n in range(20_000)]
    assert len(select_gaps(sentences, GapConfig())) == 6000
    selected = select_gaps(sentences, GapConfig(strategy="seq_uniq"))
    assert len(selected) == 300
    assert max(selected) < 1000


def test_a_document_without_punctuation_has_a_sentence_for_each_line():
    assert make_gaps("rain fell all day and we left", GapConfig()).input == "<mask_1>"
    assert make_gaps("Rain fell\nWe left", GapConfig()).sentences == ("Rain fell", "We left")


def test_released_rules_split_at_abbreviations_and_not_at_line_breaks():
    sentences = make_gaps("The U.S. economy grew?! A\nb 3.5 c.\n\n猫。狗。", preset("released"))
    assert sentences.sentences == ("The U.S.", "economy grew?!", "A\nb 3.5 c.", "猫。", "狗。")


def test_released_rules_drop_stop_words_and_split_at_accents():
    sentences = ["It is of the essence.", "Cats purr.", "It is of the sea, cats.", "Cats purr!"]
    assert select_gaps(sentences, GapConfig()) == (2,)
    assert select_gaps(sentences, preset("released")) == (3,)
    assert importance.content_words("The Zürich café's") == ["z", "rich", "caf"]
    assert len(importance.STOP_WORDS) == 127


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.text("xyzw  ", max_size=20), min_size=1, max_size=9))
def test_released_scores_are_built_from_float32_precision_and_recall(sentences):
    expected = []
    for index, sentence in enumerate(sentences):
        score = SCORER.score(" ".join(sentences[:index] + sentences[index + 1 :]), sentence)
        precision, recall = np.float32(score["rouge1"][:2])
        expected.append(2 * precision * recall / (precision + recall) if recall else 0)
    assert independent_scores(sentences, released=True).tolist() == expected


def draws(config, count=2000):
    priorities = np.linspace(0.5, 1, 20)
    return [draw_gaps(priorities, config, np.random.default_rng(n)) for n in range(count)]


def test_random_takes_every_sentence_equally_often():
    counts = collections.Counter(i for s, _ in draws(GapConfig(strategy="random")) for i in s)
    assert counts.total() == 2000 * 6
    assert list(counts.values()) == pytest.approx([600] * 20, abs=70)


def test_a_drawn_ratio_is_uniform_between_its_bounds():
    counts = collections.Counter(len(s) for s, _ in draws(GapConfig(min_ratio=0.15, ratio=0.45)))
    assert counts == pytest.approx(dict.fromkeys(range(3, 9), 2000 / 6), abs=55)


def test_visible_sentences_are_that_share_of_the_selected():
    drawn = draws(GapConfig(visible=0.2))
    assert all(set(visible) <= set(selected) == set(range(14, 20)) for selected, visible in drawn)
    assert np.mean([len(visible) / 6 for _, visible in drawn]) == pytest.approx(0.2, abs=0.01)


@pytest.mark.parametrize(
    ("kind", "noise", "upsets"),
    # The chance that 0.9 (1 + noise z) exceeds 1 + noise z', worked out for each distribution.
    [("uniform", 0.2, 0.28**2 / (2 * 0.36 * 0.4)), ("uniform", 0.05, 0), ("normal", 0.04, 0.0316)],
)
def test_noise_upsets_a_ranking_as_often_as_its_distribution_says(kind, noise, upsets):
    config, random = GapConfig(noise=noise, noise_kind=kind), np.random.default_rng(0)
    first = [draw_gaps(np.array([0.9, 1]), config, random)[0] == (0,) for _ in range(4000)]
    assert np.mean(first) == pytest.approx(upsets, rel=0.2)


def test_a_draw_depends_on_the_seed_the_document_and_the_epoch_alone():
    config = GapConfig(strategy="random")
    first = select_gaps(TWENTY, config)
    others = [
        select_gaps(TWENTY, config, seed=1),
        select_gaps(TWENTY, config, epoch=1),
        select_gaps([*TWENTY[:-1], "Another."], config),
    ]
    assert len({first, *others}) == 4
    assert make_gaps(" ".join(TWENTY), config).selected == first


def test_each_hidden_gap_gets_its_own_mask():
    gaps = make_gaps("Rain fell. Cats like dogs. Dogs like cats.\nWe left.", GapConfig(ratio=0.5))
    assert gaps.selected == (1, 2)
    assert gaps.input == "Rain fell. <mask_1> <mask_1> We left."
    assert gaps.target == "Cats like dogs. Dogs like cats."
    shown = Gaps(gaps.sentences, gaps.selected, visible=(2,))
    assert (shown.input, shown.target) == (
        "Rain fell. <mask_1> Dogs like cats. We left.",
        gaps.target,
    )


@pytest.mark.parametrize("name", GapConfig.presets)
@pytest.mark.parametrize("text", [" \n", ""])
def test_empty_text_has_no_gaps(name, text):
    gaps = make_gaps(text, preset(name))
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


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"strategy": "best"}, "ind_orig"),
        ({"strategy": "none"}, "mlm_ratio must be positive"),
        ({"strategy": "lead", "noise": 0.1}, "strategy must be ind_orig or ind_uniq"),
        ({"min_ratio": 0.5}, "min_ratio must .* at most ratio"),
        ({"visible": 20}, "visible must"),
    ],
)
def test_settings_that_cannot_work_are_refused(fields, message):
    with pytest.raises(InputError, match=message):
        GapConfig(**fields)


def test_the_table_has_a_strategy_for_every_name():
    assert tuple(STRATEGIES) == typing.get_args(StrategyName)


def test_a_strategy_needs_only_to_rank(monkeypatch):
    class Longest(Strategy):
        def rank(self, sentences, config):
            return np.array([float(len(sentence)) for sentence in sentences])

    monkeypatch.setitem(STRATEGIES, "lead", Longest())
    assert select_gaps(["a", "b b b", "c", "d d"], GapConfig(strategy="lead", ratio=0.5)) == (1, 3)


def test_importing_does_not_load_jax():
    code = "import sys, pegasus_gsg.gaps, sumlab.text.detokenize; sys.exit('jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
