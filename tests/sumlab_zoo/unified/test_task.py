"""Hsu et al.'s labels, gate and losses against worked values, and the halves against the whole."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from sumlab.base.config import override
from sumlab.nn.batch import Shape
from sumlab_zoo.unified.config import ExtractorConfig, UnifiedConfig, UnifiedSystem
from sumlab_zoo.unified.model import (
    Extractor,
    UnifiedDecoder,
    guided,
    inconsistency_loss,
    is_inconsistent,
    log_prior,
)
from sumlab_zoo.unified.task import informative
from tests.pgen_jax import tiny
from tests.sumlab.nn.random_weights import random_model
from tests.sumlab_zoo.stepping import log_probs_by_steps

SIZES = ExtractorConfig(embedding_dim=3, hidden_dim=2, sentences=3, words=4)
SYSTEM = UnifiedSystem(model=UnifiedConfig(**vars(tiny.SYSTEM.model), extractor=SIZES))
EXAMPLES = [
    tiny.example("The cat saw zed. The dog ran. Ann saw the big red cat.", "the cat saw zed"),
    tiny.example("The dog ran.", "the dog"),
]
SHAPE = Shape(3, 12, 6)


def make(**settings):
    task = override(SYSTEM, {"model.coverage": True} | settings).task(tiny.TOKENIZER)
    return task, jax.tree.map(jnp.asarray, random_model(task.init)[0])


def batch_of(task):
    return task.collate(list(map(task.featurize, EXAMPLES)), SHAPE)


@pytest.mark.parametrize(
    ("sentences", "expected"),
    [
        (["a", "x y", "a b c", "d", "b c"], [2, 3]),  # Those that add nothing are passed over.
        (["a", "b", "c", "d", "e"], [0, 1, 2, 3]),  # There is no cap of three.
        (["a b", "a b"], [0]),
        (["x"], []),
    ],
)
def test_labels_are_the_sentences_that_raise_recall(sentences, expected):
    assert informative(sentences, "a b c d") == expected


def test_a_sentences_score_is_content_plus_salience_less_novelty():
    model = Extractor(ExtractorConfig(embedding_dim=1, hidden_dim=1), 5, rngs=nnx.Rngs(0))
    for layer, value in ((model.content, 1.0), (model.salience, 2.0), (model.novelty, 3.0)):
        layer.kernel[...] = jnp.full((1, 1), value)
    found = model.score(jnp.array([[[0.5], [-1.0]]]), jnp.array([[0.25]]))
    first = 0.5 + 0.5 * 2 * 0.25
    second = -1 - 2 * 0.25 + 3 * math.tanh(0.5 / (1 + math.exp(-first)))
    np.testing.assert_allclose(found, [[first, second]], rtol=1e-6)


def test_attention_is_weighted_by_its_sentences_score_and_normalised():
    _, model = make()
    memory, state = model.abstracter.encode(jnp.array([[4, 5, 6]]), jnp.array([3]))
    plain = np.exp(model.abstracter.attend(memory, state)[1][0, 0])
    scores = np.array([0.8, 0.2])
    prior = log_prior(jnp.log(scores / (1 - scores))[None], jnp.array([[0, 0, 1]]))
    after, log = guided(model.abstracter, prior).attend(memory, state)
    expected = plain * [0.8, 0.8, 0.2] / (plain @ [0.8, 0.8, 0.2])
    np.testing.assert_allclose(np.exp(log[0, 0]), expected, rtol=1e-5)
    np.testing.assert_allclose(after.coverage_BNS[0, 0], expected, rtol=1e-5)


ATTENTION, BETA = np.array([0.4, 0.3, 0.2, 0.1]), np.array([0.1, 0.1, 0.9, 0.9])
LOG_GUIDED = np.log(ATTENTION * BETA / (ATTENTION @ BETA))[None, None]


def test_the_inconsistency_loss_takes_the_top_words_before_the_weighting():
    found = inconsistency_loss(LOG_GUIDED, np.log(BETA)[None], 3)
    np.testing.assert_allclose(found, [[-math.log((0.04 + 0.03 + 0.18) / 3)]], rtol=1e-6)


@pytest.mark.parametrize(("padding_counts", "expected"), [(False, True), (True, False)])
def test_a_step_is_inconsistent_below_the_mean_of_the_real_sentences(padding_counts, expected):
    scores = np.array([0.1, 0.9, *[0.001] * 10])
    real = np.array([True, True, *[padding_counts] * 10])
    logits = np.log(scores / (1 - scores))
    found = is_inconsistent(LOG_GUIDED, np.log(BETA)[None], logits[None], real[None])
    assert found.tolist() == [[expected]]


@pytest.mark.slow
def test_the_joint_loss_weighs_its_parts_and_agrees_with_the_search():
    task, model = make()
    batch = batch_of(task)
    losses = {k: float(v[0]) for k, v in jax.jit(task.loss)(model, batch, None).items()}
    parts = losses["nll"], losses["coverage"], 5 * losses["extraction"], losses["inconsistency"]
    assert losses["loss"] == pytest.approx(sum(parts), rel=1e-5)
    assert batch["label"].tolist() == [[1, 0, 0], [1, 0, 0], [0, 0, 0]]

    beta = jax.nn.sigmoid(model.extractor(batch["words"], batch["word_count"]))
    first = np.log([beta[0, 0], 1 - beta[0, 1], 1 - beta[0, 2]]).mean()
    assert losses["extraction"] == pytest.approx(-first - np.log(beta[1, 0]), rel=1e-5)

    steps = log_probs_by_steps(UnifiedDecoder(model), batch, tiny.TOKENIZER.start_id)
    assert losses["nll"] == pytest.approx(-sum(row.mean() for row in steps), rel=1e-5)


def test_the_abstracter_alone_trains_on_the_labelled_sentences():
    task, _ = make(trains="abstracter")
    assert task.featurize(EXAMPLES[0]) == tiny.make_task().featurize(
        tiny.example("The cat saw zed.", "the cat saw zed")
    )


@pytest.mark.parametrize(("threshold", "count"), [(0, 3), (1, 1)])
def test_the_extractor_writes_what_passes_the_threshold_or_else_its_best(threshold, count):
    task, model = make(**{"search.mode": "extractor", "search.threshold": threshold})
    long = tiny.example(f"{EXAMPLES[0].text} We left.")
    found, empty = task.summarizer(model).predict([long, tiny.example(" ")])
    assert len(found.text.split("\n")) == count and "We left" not in found.text
    assert found.source_truncated and (empty.text, empty.ending) == ("", "empty_input")
