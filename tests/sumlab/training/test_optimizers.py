import jax
import numpy as np
import pytest

from sumlab.training.config import OptimizerConfig
from sumlab.training.steps import make_optimizer, make_schedule


def descend(config, weights, gradients):
    optimizer = make_optimizer(config, steps=100)
    state, update = optimizer.init(weights), jax.jit(optimizer.update)
    for gradient in gradients:
        change, state = update(gradient, state, weights)
        weights = weights + np.asarray(change)
    return weights


def test_adagrad_clips_and_then_accumulates_from_a_tenth():
    config = OptimizerConfig(kind="adagrad", learning_rate=0.15, clip_norm=2)
    # The first gradient has norm 5, and is clipped to (1.2, 1.6). The second is left alone.
    weights = descend(config, np.ones(2, np.float32), np.float32([[3, 4], [-1, 0]]))
    expected = [1 - 0.15 * (1.2 / 1.54**0.5 - 1 / 2.54**0.5), 1 - 0.15 * 1.6 / 2.66**0.5]
    np.testing.assert_allclose(weights, expected, rtol=1e-6)


PRETRAIN = OptimizerConfig(learning_rate=0.01, decay="inverse_sqrt")
FINETUNE = OptimizerConfig(learning_rate=5e-4, decay="inverse_sqrt", warmup_steps=10_000)
LINEAR = OptimizerConfig(learning_rate=1, decay="linear", warmup_steps=20)


@pytest.mark.parametrize(
    ("config", "steps", "rates"),
    [
        (PRETRAIN, 500_000, {0: 0.01, 10_000: 0.01, 40_000: 0.005, 250_000: 0.002}),
        (FINETUNE, 50_000, {0: 5e-8, 4999: 2.5e-4, 9999: 5e-4, 40_000: 2.5e-4}),
        (LINEAR, 120, {0: 0.05, 19: 1, 20: 1, 70: 0.5, 119: 0.01}),
        (OptimizerConfig(learning_rate=0.15), 100, {0: 0.15, 99: 0.15}),
    ],
    ids=["PEGASUS pretraining", "PEGASUS fine-tuning", "linear", "constant"],
)
def test_learning_rates(config, steps, rates):
    schedule = make_schedule(config, steps)
    assert {step: float(schedule(step)) for step in rates} == pytest.approx(rates, rel=1e-5)


def rms(x):
    return np.sqrt(np.mean(x**2))


@pytest.mark.parametrize(("shape", "factored"), [((128, 130), True), ((127, 130), False)])
def test_adafactor_equals_its_equations(shape, factored):
    random = np.random.default_rng(0)
    start = random.normal(0, 0.5, shape).astype(np.float32)
    # Growing gradients make the update large enough to be clipped, and shrinking ones do not.
    gradients = [random.normal(0, scale, shape).astype(np.float32) for scale in (1, 10, 0.5)]

    expected, squares = start.astype(float), 0.0
    for step, gradient in enumerate(gradients):
        decay = 1 - (step + 1) ** -0.8
        variance = squares = decay * squares + (1 - decay) * (gradient.astype(float) ** 2 + 1e-30)
        if factored:
            variance = np.outer(squares.sum(1), squares.sum(0)) / squares.sum()
        update = gradient / np.sqrt(variance)
        expected -= 0.01 * rms(expected) * update / max(1, rms(update))

    found = descend(OptimizerConfig(kind="adafactor", learning_rate=0.01), start, gradients)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_muon_evens_out_a_layers_update_and_leaves_the_rest_to_adam():
    random = np.random.default_rng(0)
    left, right = (np.linalg.qr(random.normal(size=(size, 4)))[0] for size in (25, 4))
    gradient = np.float32(left * [1, 0.5, 0.1, 0.05] @ right.T)
    gradients = {"layer.kernel": gradient, "table.embedding": gradient, "layer.bias": gradient[0]}
    weights = jax.tree.map(np.zeros_like, gradients)
    optimizer = make_optimizer(OptimizerConfig(kind="muon", learning_rate=0.01), steps=100)
    changes, _ = jax.jit(optimizer.update)(gradients, optimizer.init(weights), weights)

    # Singular values near 1, times the rate.
    gains = np.diag(left.T @ -changes.pop("layer.kernel") @ right) / 0.01
    np.testing.assert_allclose(gains, 1, atol=0.35)
    for name, change in changes.items():
        signed = -change * np.sign(gradients[name])
        np.testing.assert_allclose(signed, signed.ravel()[0], rtol=1e-3)
