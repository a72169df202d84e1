import itertools
import os
import weakref
from pathlib import Path

import pytest

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.data.sources import open_dataset
from sumlab.metrics.outputs import (
    Novelty,
    Source,
    analyze,
    describe_outputs,
    describe_repetition,
    duplicate_rate,
)
from sumlab.metrics.prediction_files import read_predictions
from sumlab.metrics.predictions import Prediction
from sumlab.text.sentences import split_sentences

DATA_DIR = os.environ.get("SUMLAB_DATA_DIR")
SIZES = ["unigrams", "bigrams", "trigrams", "fourgrams", "sentences"]


def test_rates_are_percentages_of_trigrams_words_and_rows():
    figures = describe_outputs(
        [
            Prediction(
                text="a b c\na b c", ending="length_limit", source_truncated=True, p_gen=0.1
            ),
            Prediction(text="[UNK] met [UNK].", ending="stop", source_truncated=True, p_gen=0.8),
            Prediction(text="", ending="empty_input", source_truncated=False),
            Prediction(text="Done.", ending="stop", source_truncated=False, p_gen=0.0),
        ]
    )
    expected = {"duplicate_trigrams": 20, "unknown_rate": 20, "cutoff_rate": 25}
    expected |= {"source_truncated": 50, "mean_p_gen": 0.3, "mean_words": 2.5, "mean_sentences": 1}
    assert {name: figures[name] for name in expected} == pytest.approx(expected)


def test_other_tools_unknown_words_count():
    text = "<unk> UNK [unk] JUNK unk"
    assert describe_outputs([Prediction(text=text)])["unknown_rate"] == 60


def test_empty_summaries_give_zeros_and_absent_fields_give_nothing():
    figures = describe_outputs([Prediction(text="")])
    assert set(figures.values()) == {0}
    assert figures.keys().isdisjoint({"cutoff_rate", "source_truncated", "mean_p_gen"})


def test_both_sides_are_measured_against_the_documents_that_there_are(caplog):
    examples = [
        Example(id="1", documents=("a b",), references=("a x", "x y")),
        Example(id="2", documents=("",), references=("z z z z z",)),
    ]
    predictions = {"2": Prediction(text="q"), "1": Prediction(text="a b a")}
    ours, theirs = analyze(predictions, examples)
    assert (ours["novel_unigrams"], ours["novel_bigrams"], ours["mean_words"]) == (0, 50, 2)
    assert (theirs["novel_unigrams"], theirs["mean_words"]) == (75, 3)
    assert "the 1 of 2 examples with no document" in caplog.text
    assert "novel_unigrams" not in analyze(predictions, examples[1:])[0]


def test_documents_are_let_go():
    alive = weakref.WeakSet()

    def examples():
        for index in range(5):
            assert len(alive) <= 1
            example = Example(id=str(index), documents=("a",), references=("a",))
            alive.add(example)
            yield example

    figures, _ = analyze(dict.fromkeys("01234", Prediction(text="a")), examples())
    assert figures["novel_unigrams"] == 0


@pytest.mark.slow
@pytest.mark.skipif(not DATA_DIR, reason="needs SUMLAB_DATA_DIR")
def test_a_tenth_of_the_outputs_of_see_et_al_is_near_the_whole():
    """The figures are those of all 11,490. The margin is for sampling."""
    listing = read_predictions(Path(DATA_DIR, "outputs/cnndm_see2017"), "outputs.pointer-gen-cov")
    predictions = dict(zip(listing.ids, listing.items, strict=True))
    examples = open_dataset("cnn_dailymail", DATA_DIR).examples("test")
    found = [
        side[f"{kind}_{size}"]
        for side in analyze(predictions, itertools.islice(examples, 0, None, 10), "whitespace")
        for kind in ("duplicate", "novel")
        for size in SIZES
    ]
    expected = [23.6, 3.4, 1.5, 1.0, 0.1, 0.1, 2.2, 6.0, 9.7, 50.1]
    expected += [22.3, 1.8, 0.3, 0.1, 0.0, 11.0, 47.9, 68.6, 78.5, 98.0]
    assert found == pytest.approx(expected, rel=0.05, abs=0.3)


@pytest.mark.parametrize(("n", "rate"), [(1, 100 * 2 / 6), (2, 100 * 1 / 4), (3, 0), (9, 0)])
def test_repeats_count_within_a_summary_and_are_pooled(n, rate):
    assert duplicate_rate(iter(["a b\na b", "a b", ""]), n) == pytest.approx(rate)


@pytest.mark.parametrize(("summaries", "n"), [("a a", 1), (["a a"], 0)])
def test_mistaken_arguments(summaries, n):
    with pytest.raises(InputError):
        duplicate_rate(summaries, n)


@pytest.mark.parametrize("space", ["\n", "\n\n", " "])
def test_sentences_repeat_with_or_without_line_breaks(space):
    summaries = [space.join(["Rain fell hard.", "Rain fell hard.", "Snow came."]), "Snow came."]
    assert describe_repetition(summaries) == pytest.approx(
        {
            "duplicate_unigrams": 100 * 3 / 10,
            "duplicate_bigrams": 100 * 2 / 8,
            "duplicate_trigrams": 100 * 1 / 6,
            "duplicate_fourgrams": 0,
            "duplicate_sentences": 100 * 1 / 4,
        }
    )


DOCUMENT = "The mayor's plan, long delayed, didn't pass. Rain fell on Dr. Ito (again)."


def rates(summary, *documents, tokens="words"):
    novelty = Novelty()
    novelty.add(summary, Source(documents, tokens))
    return novelty.rates()


def test_known_rates():
    """The first line is a whole sentence, the second part of one, and the third new."""
    assert rates("a b .\nd e\nx a", "a b . c d e .") == pytest.approx(
        {
            "novel_unigrams": 100 / 7,
            "novel_bigrams": 100 * 3 / 6,
            "novel_trigrams": 100 * 4 / 5,
            "novel_fourgrams": 100,
            "novel_sentences": 100 / 3,
            "copied_sentences": 100 / 3,
        }
    )


@pytest.mark.parametrize(
    "copy",
    [
        DOCUMENT,
        "\n".join(split_sentences(DOCUMENT)),
        "the mayor 's plan , long delayed , did n't pass .\n"
        "rain fell on dr. ito -lrb- again -rrb- .",
    ],
)
def test_a_copy_is_not_novel_however_it_is_cased_and_spaced(copy):
    found = rates(copy, DOCUMENT)
    assert found.pop("copied_sentences") == 100
    assert list(found.values()) == [0] * 5


def test_whitespace_tokens_take_the_text_as_it_is():
    assert rates("rain fell", DOCUMENT, tokens="whitespace")["novel_unigrams"] == 50


def test_a_phrase_matches_whole_words_of_one_document():
    assert rates("b c", "a b", "c d") == {
        "novel_unigrams": 0,
        "novel_bigrams": 100,
        "novel_sentences": 100,
        "copied_sentences": 0,
    }
    assert rates("ain fel", "rain fell")["novel_sentences"] == 100


def test_counts_are_pooled_and_nothing_gives_no_rate():
    novelty = Novelty()
    novelty.add("", Source(["a"]))
    assert novelty.rates() == {}
    novelty.add("a a a", Source(["a"]))
    novelty.add("a", Source(["b"]))
    assert novelty.rates()["novel_unigrams"] == 25


def test_a_document_is_split_only_if_a_sentence_may_be_copied(monkeypatch):
    monkeypatch.setattr("sumlab.metrics.outputs.split_sentences", None)
    found = rates("Rain fell hard.\nThe plan failed.", DOCUMENT)
    assert (found["novel_sentences"], found["copied_sentences"]) == (100, 0)


@pytest.mark.parametrize("unknown", ["[UNK]", "<unk>"])
def test_an_unknown_word_counts_once(unknown):
    novelty = Novelty()
    novelty.add(f"the {unknown} ran.", Source(["the dog ran."]))
    assert novelty.rates()["novel_unigrams"] == 25
