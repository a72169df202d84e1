import collections
import dataclasses
import math
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sumlab
from sumlab.data import synthetic
from sumlab.data.sources import open_dataset
from sumlab.systems.system import Baseline, find_system, system_names
from sumlab.text.sentences import split_sentences
from sumlab_zoo.baselines import TextRank, plain_words, sentence_scores

BLIND = ["lead3", "random", "textrank"]
EXAMPLES = [synthetic.generate("test", index) for index in range(12)]
SIX = "\n".join(f"Line {number} is here." for number in range(6))


def predict(name, examples, **settings):
    return list(sumlab.load(name, settings).predict(examples))


def test_no_baseline_but_the_oracle_gains_from_references():
    kinds = {name: find_system(name) for name in system_names()}
    summarizers = {
        n: kind().summarizer() for n, kind in kinds.items() if issubclass(kind, Baseline)
    }
    assert [name for name, summarizer in summarizers.items() if summarizer.oracle] == ["oracle"]
    bare = [dataclasses.replace(example, references=()) for example in EXAMPLES]
    for name in summarizers.keys() - {"oracle"}:
        # `generate` is shown the references, which `predict` would have stripped.
        assert list(summarizers[name].generate(EXAMPLES)) == predict(name, bare)


def test_optional_fields_are_in_a_row_only_when_set():
    row = {"id": "1", "summary": "a", "ending": "stop", "source_truncated": False}
    assert sumlab.Summary(id="1", text="a").to_row() == row
    marked = sumlab.Summary(id="1", text="a", oracle=True, p_gen=0.0)
    assert marked.to_row() == row | {"oracle": True, "p_gen": 0.0}


@pytest.mark.parametrize("name", [*BLIND, "oracle"])
@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.text("ab A.!\n字。\ud800", max_size=40), st.integers(1, 4))
def test_a_summary_is_sentences_of_the_text_in_order(name, text, count):
    example = sumlab.Example(id="0", documents=(text,), references=("a b 字",))
    [summary] = predict(name, [example], sentences=count)
    lines, sentences = summary.text.splitlines(), split_sentences(text)
    remaining = iter(sentences)
    assert all(line in remaining for line in lines)
    assert len(lines) <= count if name == "oracle" else len(lines) == min(count, len(sentences))
    assert summary.ending == ("stop" if sentences else "empty_input")


@pytest.mark.parametrize("name", BLIND)
def test_degenerate_documents(name):
    texts = ["", "...", "One.", "Owls hoot. " * 5]
    assert sumlab.load(name).summarize(texts) == [*texts[:3], "\n".join(["Owls hoot."] * 3)]


@pytest.mark.parametrize("name", BLIND)
def test_a_word_budget_is_filled_exactly(name):
    summaries = predict(name, EXAMPLES, sentences="none", max_words=25)
    assert {(len(s.text.split()), s.ending) for s in summaries} == {(25, "length_limit")}


@pytest.mark.parametrize(
    ("words", "text", "ending"),
    [
        (2, "Line 0", "length_limit"),
        (4, "Line 0 is here.", "length_limit"),
        (5, "Line 0 is here.\nLine", "length_limit"),
        (8, "Line 0 is here.\nLine 1 is here.", "stop"),
    ],
)
def test_the_tighter_limit_holds(words, text, ending):
    example = sumlab.Example(id="0", documents=(SIX,))
    [summary] = predict("lead3", [example], sentences=2, max_words=words)
    assert (summary.text, summary.ending) == (text, ending)


def test_lead_reads_documents_end_to_end_or_in_turn():
    example = sumlab.Example(
        id="0", documents=("Ants dig. Bees hum. Cats nap.", "", "Dogs run. Eels swim.")
    )
    assert predict("lead3", [example])[0].text == "Ants dig.\nBees hum.\nCats nap."
    assert predict("lead3", [example], interleave=True)[0].text == "Ants dig.\nBees hum.\nDogs run."


def test_random_depends_on_the_seed_and_the_text_alone():
    texts = [example.text for example in EXAMPLES]
    summaries = sumlab.load("random").summarize(texts)
    assert sumlab.load("random").summarize(texts[:3:-1]) == summaries[:3:-1]
    assert sumlab.load("random", {"seed": 1}).summarize(texts) != summaries


def test_random_draws_evenly_and_the_same_in_every_process():
    kind = find_system("random")
    drawn = [kind(seed=seed, sentences=1).summarize([SIX])[0] for seed in range(600)]
    counts = collections.Counter(drawn)
    assert len(counts) == 6
    assert all(70 < count < 130 for count in counts.values())  # 100 ± 3.3 standard deviations.
    assert "".join(line[5] for line in drawn[:8]) == "45411404"


def test_words_are_found_in_any_script():
    assert plain_words("-LRB- The U.S. team-mate’s _ café -RRB-") == plain_words(
        "(the US team mate s café)"
    )
    assert plain_words("हिन्दी भाषा। Мир! 東京へ2回。") == ["हिन्दी", "भाषा", "мир", *"東京へ2回"]
    assert plain_words("Cafe\u0301") == ["café"]


TEXT = "Dr. Okoye left the U.S. on Friday. She paid $3.50 for tea. Was it good? It was not."
SENTENCES = ["Dr. Okoye left the U.S. on Friday.", "She paid $3.50 for tea.", "Was it good?"]


def test_lead3_is_the_first_three_sentences_one_a_line():
    assert sumlab.load("lead3").summarize([TEXT, "Only one."]) == [
        "\n".join(SENTENCES),
        "Only one.",
    ]


def test_the_number_of_sentences_is_a_setting():
    assert sumlab.load("lead3", {"sentences": 1}).summarize([TEXT]) == SENTENCES[:1]
    with pytest.raises(sumlab.InputError, match="sentences must be at least 1"):
        sumlab.load("lead3", {"sentences": 0})


def test_an_empty_document_gets_a_flagged_row():
    summaries = sumlab.load("lead3").predict([sumlab.Example(id="x", documents=(" \n",))])
    assert list(summaries) == [sumlab.Summary(id="x", text="", ending="empty_input")]


@pytest.mark.slow
@pytest.mark.skipif(not os.environ.get("SUMLAB_DATA_DIR"), reason="needs SUMLAB_DATA_DIR")
def test_lead3_on_cnn_dailymail():
    examples = list(open_dataset("cnn_dailymail").examples("test"))
    summaries = [summary.text for summary in sumlab.load("lead3").predict(examples)]
    references = [example.references for example in examples]
    scores, perl = (sumlab.score(summaries, references, rouge=kind) for kind in ("python", "perl"))
    published = pytest.approx([40.34, 17.70, 36.57], abs=0.2)
    assert [perl["rouge1"], perl["rouge2"], perl["rougeLsum"]] == published
    assert scores["count"] == 11_490
    assert scores["rouge1"] == pytest.approx(40.08, abs=0.1)


def test_another_number_in_the_name_is_the_number_of_sentences():
    assert sumlab.load("lead2").summarize([TEXT]) == ["\n".join(SENTENCES[:2])]
    for name in ("lead", "textrank2", "pegasus3"):
        with pytest.raises(sumlab.InputError, match="not a trained model"):
            sumlab.load(name)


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
