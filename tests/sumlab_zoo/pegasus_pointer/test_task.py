"""The copy head against worked values, and the loss against the search's steps."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from sumlab.nn.batch import Shape
from sumlab.nn.weights import Blueprint, weights_of
from sumlab_zoo.pegasus_pointer.config import PegasusPointerSystem
from sumlab_zoo.pegasus_pointer.task import CopyHead
from tests.pegasus_gsg import tiny
from tests.pgen_jax.tiny import example
from tests.sumlab.nn.random_weights import random_model
from tests.sumlab_zoo.stepping import log_probs_by_steps

PAIRS = [("Cats like cats. We left.", "Cats left."), ("Rain fell.", "Dogs like dogs.")]


@pytest.fixture(scope="module")
def task():
    return PegasusPointerSystem(model=tiny.MODEL, coverage_weight=2).task(tiny.tokenizer())


def batch_of(task):
    return task.collate([task.featurize(example(*pair)) for pair in PAIRS], Shape(3, 16, 12))


def test_the_head_attends_by_likeness_and_coverage_and_gates_by_state_and_context():
    head = CopyHead(1, rngs=nnx.Rngs(0))
    values = {"query": 1, "key": 1, "coverage": -2, "state_gate": 3, "context_gate": 4}
    for name, value in values.items():
        getattr(head, name).kernel[...] = jnp.full((1, 1), float(value))
    source = head.read(jnp.array([[[1.0], [0.0], [9.0]]]), jnp.array([2]))
    log_attention, gate = head(source, jnp.array([[[0.0], [0.5]]]))
    # The first step is even. The second has the logits 0.5 × 1 − 2 × 0.5 and 0.
    second = 1 / (1 + np.exp(0.5))
    expected = [[0.5, 0.5, 0], [second, 1 - second, 0]]
    np.testing.assert_allclose(np.exp(log_attention[0]), expected, rtol=1e-6)
    np.testing.assert_allclose(gate[0], [4 * 0.5, 3 * 0.5 + 4 * second], rtol=1e-6)


def test_coverage_passes_no_gradient_to_earlier_steps():
    head = CopyHead(1, rngs=nnx.Rngs(0))
    for name, value in {"query": 1, "key": 1, "coverage": -2}.items():
        getattr(head, name).kernel[...] = jnp.full((1, 1), float(value))
    source = head.read(jnp.array([[[1.0], [0.5]]]), jnp.array([2]))
    x = jnp.zeros((1, 3, 1))
    gradient = jax.grad(lambda x: head(source, x)[0][0, -1, 1])(x)[0, :, 0]
    # The last step's own: the second key, less the keys' mean under its attention.
    own = 0.5 - np.exp(head(source, x)[0][0, -1]) @ np.array([1, 0.5])
    np.testing.assert_allclose(gradient, [0, 0, own], atol=1e-6)


def test_the_loss_is_the_searchs_log_probability_plus_weighted_coverage(task):
    model, batch = random_model(task.init, 0.5)[0], batch_of(task)
    losses = jax.tree.map(float, jax.jit(task.loss)(model, batch, None))
    steps = log_probs_by_steps(model, batch, tiny.MODEL.start_id)
    nll, count = -np.concatenate(steps).sum(), sum(map(len, steps))
    assert losses["loss"] == pytest.approx((nll + 2 * losses["coverage"][0], count), rel=1e-5)
    assert 0 < losses["coverage"][0] < count - len(PAIRS)  # A first step has covered nothing.


def test_with_its_gate_shut_it_is_the_transformer_that_it_started_from(task):
    plain = tiny.make_task()
    parent = random_model(plain.init, 0.5)[0]
    blueprint = Blueprint(task.init)
    blueprint.check(weights_of(parent), task.may_be_new)
    weights = weights_of(random_model(task.init, 0.5)[0]) | weights_of(parent)
    model = blueprint.build(weights | {"copy.state_gate.bias": np.float32([50])})
    losses = jax.tree.map(float, jax.jit(task.loss)(model, batch_of(task), None))
    expected, _ = jax.jit(plain.loss)(parent, batch_of(plain), None)["loss"]
    assert losses["loss"][0] - 2 * losses["coverage"][0] == pytest.approx(float(expected), rel=1e-5)
