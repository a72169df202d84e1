import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sumlab
from sumlab_zoo.baselines import TextRank, sentence_scores


def iterated(sentences):
    """The paper's equations, as they are written."""
    nodes = range(len(sentences))
    weights = [
        [
            0 if i == j else len(set(a) & set(b)) / (math.log(len(a)) + math.log(len(b)))
            for j, b in enumerate(sentences)
        ]
        for i, a in enumerate(sentences)
    ]
    scores = [1.0 for _ in nodes]
    for _ in range(150):
        scores = [
            0.15
            + 0.85
            * sum(weights[j][i] / sum(weights[j]) * scores[j] for j in nodes if weights[j][i])
            for i in nodes
        ]
    return scores


SENTENCE = st.lists(st.sampled_from("abcdefghij"), min_size=2, max_size=6)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(SENTENCE, min_size=1, max_size=6))
def test_scores_are_the_limit_of_the_papers_iteration(sentences):
    scores = sentence_scores([" ".join(words) for words in sentences])
    assert scores.tolist() == pytest.approx(iterated(sentences), abs=1e-8)


def test_sentences_of_one_word_or_none_have_finite_scores():
    assert sentence_scores(["Yes.", "...", "Yes!", "No."]).tolist() == pytest.approx(
        [1, 0.15, 1, 0.15]
    )


@pytest.mark.parametrize(
    "sentences",
    [
        ["Owls hoot.", "Mice hide.", "Owls hunt mice."],
        ["Совы кричат.", "Мыши спят.", "Совы и мыши."],
        ["猫在睡。", "狗跑了。", "猫追狗。"],
    ],
)
def test_the_sentence_that_links_the_others_wins(sentences):
    assert TextRank(sentences=1).summarize([" ".join(sentences)]) == sentences[2:]


def test_equal_scores_go_to_the_earlier_sentence():
    lines = [f"The same words and number {number}." for number in range(200)]
    assert TextRank().summarize(["\n".join(lines)]) == ["\n".join(lines[:3])]


def test_only_the_start_of_an_enormous_document_is_ranked(monkeypatch):
    monkeypatch.setattr(TextRank, "max_candidates", 2)
    example = sumlab.Example(id="0", documents=("Owls hoot. Mice hide. Owls hunt mice.",))
    [summary] = TextRank(sentences=1).predict([example])
    assert summary == sumlab.Summary(id="0", text="Owls hoot.", source_truncated=True)
