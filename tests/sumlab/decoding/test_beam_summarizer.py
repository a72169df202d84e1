"""Batching on a model that echoes, and a row's phrases on tiny models with random weights."""

import dataclasses
import functools
import types
from typing import NamedTuple

import jax
import jax.numpy as jnp
import pytest

from sumlab import load
from sumlab.base.example import Example
from sumlab.decoding.beam_summarizer import BeamSummarizer, Requester
from sumlab.decoding.config import SearchConfig
from sumlab.nn.weights import Blueprint, weights_of
from sumlab.text.keywords import holds
from sumlab.text.word_vocab import WordTokenizer
from tests.pegasus_gsg import tiny as pegasus
from tests.pgen_jax import tiny as pointer
from tests.sumlab.nn.random_weights import random_model

END = 10


class Echo(NamedTuple):
    """Repeats its source, a string of digits, so each output shows which input it came from."""

    def start(self, batch, hypotheses, max_length):
        return batch, jnp.zeros((len(batch["source"]), hypotheses))

    def step(self, memory, state, token_BN, position):
        next_B = jnp.where(position < memory["source_length"], memory["source"][:, position], END)
        log_prob_BV = jnp.log(jax.nn.one_hot(next_B, END + 1))
        return log_prob_BV[:, None] + state[..., None], state


def predict(texts, seen=None, trained_source_length=6, **search):
    def encode(example):
        if seen is not None:
            seen.append(example)
        return list(map(int, example.text))

    summarizer = BeamSummarizer(
        Echo(),
        types.SimpleNamespace(start_id=11, end_id=END, unknown_id=12),
        SearchConfig(beam_size=2, max_length=5, batch_size=4, **search),
        trained_source_length=trained_source_length,
        encode=encode,
        render=lambda example, ids: "".join([*example.references, *map(str, ids)]),
    )
    examples = (
        Example(id=f"row{n}", documents=(text,), references=("secret",))
        for n, text in enumerate(texts)
    )
    return list(summarizer.predict(examples))


@pytest.mark.parametrize("count", [0, 5, 70])  # 70 are more than one window of sorted batches.
def test_each_example_gives_one_row_in_order(count):
    texts = [str(7919 * n % 10 ** (4 - n % 4)) for n in range(1, count + 1)]
    found = [(summary.id, summary.text) for summary in predict(texts)]
    assert found == [(f"row{n}", text) for n, text in enumerate(texts)]


def test_each_row_says_why_it_ended_and_whether_its_source_was_cut():
    found = predict(["1234", "12345", "123456", "1234567", ""])
    assert [(summary.text, summary.ending, summary.source_truncated) for summary in found] == [
        ("1234", "stop", False),
        ("12345", "length_limit", False),
        ("12345", "length_limit", False),
        ("12345", "length_limit", True),
        ("", "empty_input", False),
    ]


def test_the_source_is_cut_as_in_training():
    assert [s.text for s in predict(["123", "45", "6"], trained_source_length=2)] == [
        "12",
        "45",
        "6",
    ]


def test_a_source_that_is_cut_can_keep_its_last_token():
    found = predict(["12349", "129", "19"], trained_source_length=3, keep_source_end=True)
    assert [(s.text, s.source_truncated) for s in found] == [
        ("129", True),
        ("129", False),
        ("19", False),
    ]


def test_references_are_hidden_from_the_system():
    seen = []
    assert [summary.text for summary in predict(["1", "2", "3"], seen)] == ["1", "2", "3"]
    assert [example.references for example in seen] == [()] * 3


ARTICLE = "Zed saw the cat . The dog ran to Quux , and then to Yonder"
SEARCH = {"beam_size": 2, "max_length": 8, "source_length": 10, "batch_size": 3}


@functools.cache
def summarizer(tiny, **search):
    task = tiny.make_task({f"search.{name}": value for name, value in (SEARCH | search).items()})
    return task.summarizer(Blueprint(task.init).build(weights_of(random_model(task.init)[0])))


def example(*phrases, text=ARTICLE):
    return Example(id=str(phrases), documents=(text,), references=("A cat ran .",), include=phrases)


@pytest.mark.slow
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
