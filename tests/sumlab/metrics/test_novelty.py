import pytest

from sumlab.metrics.outputs import Novelty, Source
from sumlab.text.sentences import split_sentences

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
