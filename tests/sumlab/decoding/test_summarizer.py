import types
from typing import NamedTuple

import jax
import jax.numpy as jnp
import pytest

from sumlab.base.example import Example
from sumlab.decoding.beam_summarizer import BeamSummarizer
from sumlab.decoding.config import SearchConfig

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
