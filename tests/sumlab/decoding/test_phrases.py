"""From a row's phrases to its final text, on tiny models with random weights."""

import dataclasses
import functools

import pytest

from sumlab import load
from sumlab.base.example import Example
from sumlab.decoding.beam_summarizer import Requester
from sumlab.decoding.config import SearchConfig
from sumlab.nn.weights import Blueprint, weights_of
from sumlab.text.keywords import holds
from sumlab.text.word_vocab import WordTokenizer
from tests.pegasus_gsg import tiny as pegasus
from tests.pgen_jax import tiny as pointer
from tests.sumlab.nn.random_weights import random_model

ARTICLE = "Zed saw the cat . The dog ran to Quux , and then to Yonder"
SEARCH = {"beam_size": 2, "max_length": 8, "source_length": 10, "batch_size": 3}


@functools.cache
def summarizer(tiny, **search):
    task = tiny.make_task({f"search.{name}": value for name, value in (SEARCH | search).items()})
    return task.summarizer(Blueprint(task.init).build(weights_of(random_model(task.init)[0])))


def example(*phrases, text=ARTICLE):
    return Example(id=str(phrases), documents=(text,), references=("A cat ran .",), include=phrases)


def test_the_pointer_copies_an_unknown_word_and_each_row_reports_what_cannot_be_done():
    rows = [("Quux", "ran"), (), ("Yonder", "yak", "zed saw"), ("the " * 8,), ("cat cat",)]
    predict = summarizer(pointer, no_repeat_ngram=1).predict
    found = list(predict([*(example(*row) for row in rows), example("cat", text=" ")]))
    assert [summary.include for summary in found] == [*rows, ("cat",)]
    assert holds(found[0].text, "Quux") and holds(found[0].text, "ran")
    assert holds(found[2].text, "zed saw")
    assert [summary.to_row().get("unmet") for summary in found] == [
        {},
        None,
        {
            "Yonder": "a word is neither in the vocabulary nor in the source as it was cut",
            "yak": "the model's vocabulary cannot spell it",
        },
        {"the " * 8: "search.max_length leaves 7 tokens, and it has 8"},
        {"cat cat": "the search found no summary with all of the row's phrases, so it forced none"},
        {"cat": "the input is empty"},
    ]
    assert found[1].text == found[3].text == found[4].text != found[0].text

    traces = summarizer(pointer, no_repeat_ngram=1).trace([example(*row) for row in rows])
    assert [trace.text for trace in traces] == [summary.text for summary in found[:-1]]


def test_the_transformer_writes_a_phrase_of_subwords_as_whole_words():
    texts = ["Rain fell.", "We left.", "Cats like dogs."]
    predict = summarizer(pegasus, max_length=12).predict
    assert len(pegasus.tokenizer().encode("dogs")) > 1
    for summary in predict([example("dogs", text=text) for text in texts]):
        assert holds(summary.text, "dogs") and not summary.unmet


def test_letters_continue_a_word_and_spaces_marks_and_the_end_do_not():
    tokenizer = pegasus.tokenizer()
    continues_V = Requester(tokenizer, SearchConfig(), 9, list, None).continues_V
    ids = [*tokenizer.encode("dogs."), tokenizer.end_id, tokenizer.pad_id]
    assert continues_V[ids].tolist() == [False, *[True] * (len(ids) - 4), False, False, True]


@pytest.mark.parametrize(
    ("origin", "asked", "expected"),
    [
        ("source", (), ["dog", "cat"]),
        ("source", ("Dog",), ["Dog", "cat"]),
        ("reference", (), ["cat"]),
    ],
)
def test_keywords_are_the_best_that_the_model_can_write(origin, asked, expected):
    config = SearchConfig(keywords=2, keywords_from=origin)
    request = Requester(WordTokenizer(["cat", "dog"]), config, 9, lambda _: [4], None)
    found = request(example(*asked, text="A cat saw the big dog food . It ran ."))
    assert list(found.forced) == expected


def test_only_keywords_from_the_reference_make_an_oracle():
    settings = {"no_repeat_ngram": 1, "keywords": 1}
    assert not summarizer(pointer, **settings).oracle
    oracle = summarizer(pointer, **settings, keywords_from="reference")
    [summary] = oracle.predict([example()])
    assert (summary.oracle, summary.include, summary.unmet) == (True, ("cat",), ())
    with pytest.raises(ValueError, match="oracle needs reference"):
        list(oracle.predict([dataclasses.replace(example(), references=())]))


def test_a_system_without_a_search_says_which_phrases_it_lacks(caplog):
    [summary] = load("lead1").predict([example("the cat", "dog", "ca")])
    assert dict(summary.unmet) == dict.fromkeys(
        ["dog", "ca"], "this system cannot be made to write it"
    )
    assert "lacks 'dog'" in caplog.text
