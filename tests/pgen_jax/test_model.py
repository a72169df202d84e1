"""The network's size and initial weights, and gradients that follow an edit to its equations."""

import functools
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from pgen_jax.config import CoverageConfig, PointerGeneratorConfig
from pgen_jax.model import PointerGenerator
from sumlab.nn.recurrent import LSTMCell
from sumlab.nn.weights import Blueprint, weights_of
from tests.pgen_jax.tiny import make_batch, make_task
from tests.sumlab.nn.random_weights import random_model


def blueprint(vocab_size, **settings):
    config = PointerGeneratorConfig(**settings)
    return Blueprint(lambda rngs: PointerGenerator(config, vocab_size, rngs=rngs))


def test_parameter_counts_are_the_papers():
    baseline = blueprint(50_000, pointer=False).parameter_count
    pointer = blueprint(50_000).parameter_count
    coverage = blueprint(50_000, coverage=CoverageConfig()).parameter_count
    assert (baseline, pointer - baseline, coverage - pointer) == (21_499_600, 1_153, 512)


def test_paper_initializers_have_the_stated_ranges():
    coverage = CoverageConfig(fresh_weights=True)
    sizes = {"embedding_dim": 64, "hidden_dim": 64, "attention_dim": 128}
    weights = jax.device_get(blueprint(64, coverage=coverage, **sizes).initialize(0))

    for name, x in weights.items():
        if name.startswith(("embedding", "reduce_", "output_")):
            bound, deviation = 2e-4, 0.88e-4  # A normal of 1e-4, cut at two deviations.
        elif name.endswith("bias"):
            bound = deviation = 0
        else:
            fans = {"attention.score": 2 * x.size, "attention.coverage": 1 + x.size}
            glorot = (6 / fans.get(name, sum(x.shape))) ** 0.5
            bound = 0.02 if name.startswith(("encoder", "decoder")) else glorot
            deviation = bound / 3**0.5
        assert np.abs(x).max() <= bound * (1 + 1e-6), name
        assert x.std() == pytest.approx(deviation, rel=2.5 / x.size**0.5), name


def checked_gradients(settings=None):
    """The gradients of a tiny model, after checking each against finite differences of its loss."""
    task = make_task({"model.coverage": True} | (settings or {}))
    build, batch = Blueprint(task.init).build, make_batch(task)
    weights = weights_of(random_model(task.init)[0])
    loss = jax.jit(jax.value_and_grad(lambda x: task.loss(build(x), batch, None)["loss"][0]))
    gradients = jax.device_get(loss(weights)[1])

    rng, step = np.random.default_rng(0), 4e-3  # A smaller step would drown in float32's rounding.
    for name, value in weights.items():
        direction = rng.normal(size=value.shape).astype(np.float32)
        direction /= np.linalg.norm(direction)
        up, down = (loss(weights | {name: value + x * direction})[0] for x in (step, -step))
        slope = (float(up) - float(down)) / (2 * step)
        assert (gradients[name] * direction).sum() == pytest.approx(slope, 1e-2, 1e-3), name
    return gradients


unedited_gradients = functools.cache(checked_gradients)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "weight"),
    [
        ("pgen_jax.model", "attention.key.kernel"),
        ("sumlab.nn.recurrent", "encoder.forward.recurrent.kernel"),
    ],
    ids=["attention", "lstm"],
)
def test_gradients_follow_another_activation(module, weight, monkeypatch):
    before = unedited_gradients()[weight]
    # This has the effect of replacing `jnp.tanh` in that module's source.
    monkeypatch.setattr(f"{module}.jnp", types.SimpleNamespace(**vars(jnp) | {"tanh": jax.nn.silu}))
    after = checked_gradients()[weight]
    assert np.linalg.norm(after - before) > 0.3 * np.linalg.norm(before)


def test_gradients_follow_another_use_of_the_lstms_kernel(monkeypatch):
    advance = LSTMCell.advance

    def edited(self, state, projected):
        return advance(self, (state[0], jnp.sin(2 * state[1])), projected)

    monkeypatch.setattr(LSTMCell, "advance", edited)
    checked_gradients()
