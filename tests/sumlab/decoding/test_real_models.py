"""The search and the summarizer on a tiny pointer-generator and a tiny Transformer."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from pegasus_gsg.transformer import Transformer
from pgen_jax.config import CoverageConfig, PointerGeneratorConfig
from pgen_jax.decoder import PointerGeneratorDecoder
from pgen_jax.model import PointerGenerator
from sumlab.base.example import Example
from sumlab.decoding.config import SearchConfig
from sumlab.decoding.search import SpecialIds, beam_search
from sumlab.nn.batch import pad
from sumlab.nn.weights import Blueprint, weights_of
from tests.pegasus_gsg import tiny as pegasus
from tests.pgen_jax import tiny as pointer
from tests.sumlab.decoding import oracles
from tests.sumlab.nn.random_weights import random_model

# With 6 ids the last step has 5 ** 3 * 6 candidates, and a beam of N looks at 2N.
WIDE = SearchConfig(beam_size=375, min_length=1, max_length=4, alpha=1.5)
SOURCES = [[5, 4, 5, 0], [4, 5], [5], [0, 4, 4, 5]]


def assert_exhaustive(decoder, ids, teacher_force):
    sequences = oracles.finished_sequences(6, ids.end, WIDE)
    target_BT, target_length_B = pad(sequences, len(sequences), WIDE.max_length)
    source_BS, length_B = pad(SOURCES, len(SOURCES), 4)
    batch = {"source": source_BS, "source_length": length_B}
    best = jax.device_get(beam_search(decoder, batch, WIDE, ids))

    for row, found in enumerate(oracles.found_tokens(best)):
        copies = [row] * len(sequences)
        log_prob_BT = np.asarray(teacher_force(source_BS[copies], length_B[copies], target_BT))
        totals = [x[:n].sum() for x, n in zip(log_prob_BT, target_length_B, strict=True)]
        tokens, score = oracles.exhaustive(sequences, totals, WIDE)
        assert (found, best.score_B[row]) == (tokens, pytest.approx(score, rel=1e-4))


def test_a_wide_beam_equals_exhaustive_search_on_the_pointer_generator():
    sizes = {"embedding_dim": 5, "hidden_dim": 4, "attention_dim": 6}
    config = PointerGeneratorConfig(coverage=CoverageConfig(), **sizes)
    model, _ = random_model(lambda rngs: PointerGenerator(config, 5, rngs=rngs))  # 5 is copied.
    force = jax.jit(lambda *inputs: jax.tree.map(jnp.asarray, model)(*inputs).log_prob_BT)
    assert_exhaustive(PointerGeneratorDecoder(model), SpecialIds(2, 3, 0), force)


def test_a_wide_beam_equals_exhaustive_search_on_the_transformer():
    model, _ = random_model(lambda rngs: Transformer(pegasus.MODEL, 6, rngs=rngs), scale=0.5)

    @jax.jit
    def force(source_BS, length_B, target_BT):
        log_prob_BTV = jax.nn.log_softmax(model(source_BS, length_B, target_BT))
        return jnp.take_along_axis(log_prob_BTV, target_BT[..., None], -1)[..., 0]

    assert_exhaustive(model, SpecialIds(0, 1, 2), force)


TEXTS = ["Cats like zed .", "dog", "We saw the quux .", "Rain fell . the cat ran", "Dogs left ."]
EXAMPLES = [Example(id=text, documents=(text,)) for text in TEXTS]
# Wider than the narrowest batch, so that its neighbours get more padding than they do alone.
LONG = Example(id="long", documents=("the cat saw dogs . " * 40,))
SEARCH = {"beam_size": 2, "min_length": 1, "max_length": 8, "source_length": 140, "batch_size": 8}


@functools.cache
def summarizer(system, stopping):
    settings = {f"search.{k}": v for k, v in (SEARCH | {"stopping": stopping}).items()}
    if system == "pointer":
        task = pointer.make_task(settings | {"model.coverage": True})
        weights = weights_of(random_model(task.init)[0])
        weights["output_bias"][pointer.TOKENIZER.end_id] += 2
    else:
        task = pegasus.make_task(settings)
        weights = weights_of(random_model(task.init)[0])
        table = weights["embedding.embedding"]
        table[2:105] = 0  # The reserved ids print nothing, and would hide a difference.
        table[pegasus.tokenizer().end_id] *= 3
        for name in weights:
            if name.endswith("bias"):
                weights[name] *= 0.1  # Large biases would give every source the same summary.
    return task.summarizer(Blueprint(task.init).build(weights))


@pytest.mark.parametrize("stopping", ["bound", "first_finished"])
@pytest.mark.parametrize("system", ["pointer", "pegasus"])
def test_a_summary_is_the_same_alone_padded_and_in_any_batch(system, stopping):
    predict = summarizer(system, stopping).predict
    alone = {example.id: next(predict([example])) for example in EXAMPLES}
    assert len({summary.text for summary in alone.values()}) > 2
    assert len({(len(summary.text), summary.ending) for summary in alone.values()}) > 1

    for batch in ([*EXAMPLES, LONG], [LONG, *EXAMPLES[::-1]], [*EXAMPLES[1:], LONG, LONG]):
        found = list(predict(batch))
        assert [summary.id for summary in found] == [example.id for example in batch]
        for summary in found:
            if summary.id == "long":
                assert summary.source_truncated
                continue
            expected = alone[summary.id]
            # p_gen is a float, summed in another order in a wider batch.
            p_gen = expected.p_gen and pytest.approx(expected.p_gen, rel=1e-5)
            assert summary == dataclasses.replace(expected, p_gen=p_gen)


@pytest.mark.parametrize("system", ["pointer", "pegasus"])
def test_an_empty_article_gives_a_flagged_row(system):
    predict = summarizer(system, "bound").predict
    empty = [Example(id=str(n), documents=(text,)) for n, text in enumerate(["", " \n"])]
    first, *others, last = predict([empty[0], *EXAMPLES, LONG, empty[1]])
    assert [(s.id, s.text, s.ending) for s in (first, last)] == [
        ("0", "", "empty_input"),
        ("1", "", "empty_input"),
    ]
    assert others == list(predict([*EXAMPLES, LONG]))
