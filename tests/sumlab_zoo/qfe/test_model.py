import itertools
import types

import jax
import numpy as np
import pytest
from flax import nnx

from sumlab.nn.recurrent import BiGRU
from sumlab.nn.weights import Blueprint
from sumlab_zoo.qfe.config import QfeSearchConfig
from sumlab_zoo.qfe.model import (
    Answer,
    BiAttention,
    Evidence,
    IndependentExtractor,
    RecurrentExtractor,
    best_span,
)
from sumlab_zoo.qfe.task import choose

DIM = 4


def built(init, scale=1.0):
    blueprint, random = Blueprint(init), np.random.default_rng(0)
    weights = {
        name: scale * random.normal(size=shape).astype(np.float32)
        for name, shape in blueprint.shapes.items()
    }
    return blueprint.build(weights), weights


def recurrent(scale=1.0):
    return built(lambda rngs: RecurrentExtractor(DIM, glimpse=True, rngs=rngs), scale)


def offered(rows):
    """Three sentences and two tokens of a question, each with one place of padding."""
    random = np.random.default_rng(1)
    sentences, query = (random.normal(size=(rows, n, DIM)).astype(np.float32) for n in (4, 3))
    masks = (np.tile(np.arange(n) < n - 1, (rows, 1)) for n in (4, 3))
    return Evidence(sentences, next(masks), query, next(masks))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def gru(weights, name, state, x):
    inputs = np.split(x @ weights[f"{name}.input.kernel"] + weights[f"{name}.input.bias"], 3)
    own = np.split(state @ weights[f"{name}.recurrent.kernel"], 3)
    reset, keep = (1 / (1 + np.exp(-inputs[i] - own[i])) for i in (1, 2))
    return keep * state + (1 - keep) * np.tanh(inputs[0] + reset * own[0])


def literal_step(weights, evidence, row, taken):
    """The paper's probabilities by candidate, and its attention, after the sentences `taken`."""
    w = {name.removesuffix(".kernel"): value for name, value in weights.items()}
    x = np.vstack([w["end"], evidence.sentences_BKD[row, :3]])
    y = evidence.query_BQD[row, :2] @ w["query"]
    z = (x[1:] @ w["first"] + w["first.bias"]).max(0)
    for index in taken:
        z = gru(weights, "cell", z, x[index])
    attention = softmax(np.tanh(y + z @ w["glimpse_summary"]) @ w["glimpse_score"][:, 0])
    hidden = np.tanh(x @ w["sentence"] + attention @ y @ w["glimpse"] + z @ w["summary"])
    left = [index for index in range(4) if index not in taken]
    return dict(zip(left, softmax(hidden[left] @ w["score"][:, 0]), strict=True)), attention


@jax.jit
def losses(extractor, evidence, gold):
    return extractor.losses(evidence, gold, 4)


GOLD = np.array([[1, 0, 1, 0], [0, 1, 0, 0], [1, 1, 1, 0]], bool)


def test_the_recurrent_loss_of_a_uniform_model_has_its_worked_value():
    found = losses(recurrent(scale=0)[0], offered(3), GOLD)
    # It chooses among 4, then 3, then 2 and 1. Each step after the first repeats all its attention.
    np.testing.assert_allclose(found["evidence"], np.log([4 * 3 * 2, 4 * 3, 4 * 3 * 2]), rtol=1e-6)
    np.testing.assert_allclose(found["coverage"], [2, 1, 3], rtol=1e-6)


def test_the_teacher_takes_the_gold_sentence_that_the_model_likes_best():
    (extractor, weights), evidence = recurrent(), offered(3)
    found, orders = losses(extractor, evidence, GOLD), []
    for row, gold in enumerate(GOLD):
        taken, coverage, surprise, repeated = [], 0, 0, 0
        while 0 not in taken:
            chances, attention = literal_step(weights, evidence, row, taken)
            left = [index for index in np.flatnonzero(gold) + 1 if index not in taken]
            taken.append(max(left, key=chances.get, default=0))
            surprise -= np.log(chances[taken[-1]])
            repeated += np.minimum(coverage, attention).sum()
            coverage = coverage + attention
        assert found["evidence"][row] == pytest.approx(surprise, rel=1e-4)
        assert found["coverage"][row] == pytest.approx(repeated, rel=1e-4)
        orders.append(taken[:-1])
    assert any(order != sorted(order) for order in orders)


def test_a_wide_beam_finds_the_evidence_with_the_best_mean_log_probability():
    (extractor, weights), evidence = recurrent(), offered(6)
    model, search = types.SimpleNamespace(extractor=extractor), QfeSearchConfig(beam_size=6)
    chosen, _ = jax.jit(lambda evidence: choose(model, evidence, search))(evidence)
    orders = [order for size in (1, 2, 3) for order in itertools.permutations((1, 2, 3), size)]
    for row in range(6):

        def mean(order, row=row):
            steps = enumerate((*order, 0))
            return np.mean(
                [np.log(literal_step(weights, evidence, row, order[:t])[0][i]) for t, i in steps]
            )

        assert set(np.flatnonzero(chosen[row]) + 1) == set(max(orders, key=mean))


def test_the_independent_extractor_has_its_worked_loss_and_a_threshold():
    extractor = IndependentExtractor(1, rngs=nnx.Rngs(0))
    extractor.logit.kernel[...] = np.ones((1, 1), np.float32)
    chances = np.array([[0.8, 0.2, 0.4, 0.9], [0.1, 0.25, 0.2, 0.9]], np.float32)
    evidence = offered(2)._replace(sentences_BKD=np.log(chances / (1 - chances))[..., None])
    expected = -np.log([0.8 * 0.8 * 0.4, 0.9 * 0.25 * 0.8]) / 3
    np.testing.assert_allclose(losses(extractor, evidence, GOLD[:2])["evidence"], expected, 1e-5)
    model = types.SimpleNamespace(extractor=extractor)
    chosen, _ = jax.jit(lambda evidence: choose(model, evidence, QfeSearchConfig()))(evidence)
    np.testing.assert_array_equal(chosen, GOLD[:2])  # The second has its best, though it is low.


def test_a_bigru_runs_each_way_over_the_real_tokens():
    layer, weights = built(lambda rngs: BiGRU(DIM, 2, rngs=rngs))
    inputs, mask, *_ = offered(1)
    found = jax.jit(BiGRU.__call__)(layer, inputs, mask)[0]
    for name, order, part in (
        ("forward", (0, 1, 2), slice(2)),
        ("backward", (2, 1, 0), slice(2, 4)),
    ):
        state = np.zeros(2)
        for position in order:
            state = gru(weights, name, state, inputs[0, position])
            np.testing.assert_allclose(found[position, part], state, atol=1e-5)


def test_bi_attention_follows_its_equations():
    layer, w = built(lambda rngs: BiAttention(DIM, 5, rngs=rngs))
    text, mask, query, query_mask = offered(1)
    found = jax.jit(BiAttention.__call__)(layer, text, query, mask, query_mask)[0, :3]
    c, q = text[0, :3], query[0, :2]
    logits = c @ w["own.kernel"] + (q @ w["other.kernel"]).T + (c * w["product"]) @ q.T
    u, m = softmax(logits) @ q, softmax(logits.max(1)) @ c
    expected = np.hstack([c, u, c * u, m * u]) @ w["output.kernel"] + w["output.bias"]
    np.testing.assert_allclose(found, expected.clip(0), atol=1e-4)


def test_a_span_runs_forwards_within_its_line_and_its_limit():
    start, end = (
        np.array([[0, 5, 0, 0, 0, 1]] * 2, float),
        np.array([[7, 0, 1, 2, 3, 0]] * 2, float),
    )
    start[:, 0] = -9
    lines = np.array([[1, 1, 1, 1, 1, 1], [1, 1, 1, 2, 2, 2]])
    first, last = jax.jit(best_span, static_argnums=2)(Answer(None, start, end), lines, 3)
    assert (first.tolist(), last.tolist()) == ([1, 1], [3, 2])
