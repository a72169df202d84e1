"""One step: its precision, its random draws, its buffers, its lowering, and its optimizer."""

import re
import types
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from sumlab.base.config import override
from sumlab.base.errors import InputError
from sumlab.decoding.config import SearchConfig
from sumlab.decoding.rules import SpecialIds
from sumlab.decoding.search import beam_search
from sumlab.nn.weights import Blueprint
from sumlab.training import logs
from sumlab.training.config import OptimizerConfig, TrainingConfig
from sumlab.training.steps import Steps, make_optimizer, make_schedule
from tests.sumlab.training import layouts

SEED = np.uint32(0)


def toy_steps(task, **settings):
    blueprint = Blueprint(task.init)
    steps = Steps(task, blueprint, override(TrainingConfig(batch_size=5), settings))
    state = steps.initial_state(layouts.stored_weights(blueprint))
    return steps, state, layouts.make_batch(task, steps.rows)


def test_the_model_sees_bfloat16_and_the_state_stays_float32(toy_task):
    seen = []

    class Watched(toy_task):
        def loss(self, model, batch, key):
            seen.append(model.values[...].dtype)
            return super().loss(model, batch, key)

    steps, state, batch = toy_steps(Watched(), precision="bfloat16")
    after, _ = jax.eval_shape(steps.update, state, batch, SEED, 1)
    jax.eval_shape(steps.validate, state.weights, batch)
    assert seen == [jnp.bfloat16] * 2
    assert {leaf.dtype.name for leaf in jax.tree.leaves(after) if leaf.ndim} == {"float32"}


@pytest.mark.parametrize("config", [TrainingConfig(), SearchConfig()])
def test_float16_is_refused_with_its_cure(config):
    with pytest.raises(InputError, match=r"overflow.*Use bfloat16"):
        override(config, {"precision": "float16"})


@pytest.mark.parametrize("microbatches", [0, 17])
def test_microbatches_must_fit_the_batch(microbatches):
    with pytest.raises(InputError, match=r"microbatches must lie between 1 and batch_size \(16\)"):
        TrainingConfig(microbatches=microbatches)


def test_the_seed_is_data_and_gives_the_draws_of_stored_runs(toy_task):
    task = toy_task(dropout=0.5)
    steps, state, batch = toy_steps(task, seed=5)
    programs = {
        each.update.lower(state, batch, SEED, 3).as_text() for each in (steps, toy_steps(task)[0])
    }
    assert len(programs) == 1
    key = jax.random.fold_in(jax.random.key(5 + 2**31), 3)
    expected = float(jax.jit(steps.gradients)(state.weights, batch, key)[1]["loss"][0])
    assert float(steps.train(state, batch, 3)[1]["loss"][0]) == pytest.approx(expected)


def test_validation_in_microbatches_is_that_of_the_whole_batch(toy_task):
    found = []
    for microbatches in (1, 3):
        steps, state, batch = toy_steps(toy_task(), microbatches=microbatches)
        found.append(jax.device_get(steps.validate(state.weights, batch)["loss"]))
    np.testing.assert_allclose(*found, rtol=1e-6)


def test_the_state_is_updated_in_place(toy_task):
    steps, state, batch = toy_steps(toy_task(shape=(100, 30)))
    program = steps.update.lower(state, batch, SEED, 1).compile()
    assert program.memory_analysis().alias_size_in_bytes >= 3 * state.weights["values"].nbytes
    assert not re.search(r"f32\[100,30\]\S* copy\(", program.as_text())


def test_memory_is_known_before_any_weights_and_costs_no_second_compilation(toy_task, caplog):
    task = toy_task(shape=(100, 30))
    blueprint = Blueprint(task.init)
    steps = Steps(task, blueprint, TrainingConfig(batch_size=5))
    batch, size = layouts.make_batch(task, steps.rows), 4 * 100 * 30
    with jax.log_compiles():
        # Weights and Adam's two moments are counted once, though they are also the results.
        assert 3 * size < steps.memory(batch) < 6 * size
        assert not [array for array in jax.live_arrays() if array.shape == (100, 30)]
        state = steps.initial_state(layouts.stored_weights(blueprint))
        for step in (1, 2):
            state, _ = steps.train(state, batch, step)
    assert sum("XLA compilation of jit(_update)" in line for line in caplog.messages) == 1


def assert_lowers_in_bfloat16(function, *arguments):
    """Exporting also refuses a program that calls back to the host."""
    # Layers choose their form by the backend, which here must not be the CPU's.
    with mock.patch.object(jax, "default_backend", return_value="tpu"):
        exported = jax.export.export(function, platforms=["cuda", "tpu"])(*arguments)
    assert re.search(r"dot_general.*xbf16>", exported.mlir_module())


@pytest.mark.parametrize("family", ["pointer", "pegasus"])
def test_training_lowers_for_accelerators(family):
    task = layouts.FAMILIES[family]({"training.rematerialize": True})
    blueprint = Blueprint(task.init)
    config = TrainingConfig(batch_size=5, precision="bfloat16", microbatches=2)
    steps = Steps(task, blueprint, config)
    state = jax.eval_shape(steps.initial_state, layouts.stored_weights(blueprint))
    assert_lowers_in_bfloat16(steps.update, state, layouts.make_batch(task, steps.rows), SEED, 1)


@pytest.mark.parametrize("family", ["pointer", "pegasus"])
def test_the_search_lowers_for_accelerators(family):
    task = layouts.FAMILIES[family](layouts.SEARCH | {"search.precision": "bfloat16"})
    blueprint = Blueprint(task.init)
    summarizer = task.summarizer(blueprint.build(layouts.stored_weights(blueprint)))
    search = jax.jit(lambda *given: beam_search(*given, summarizer._config, SpecialIds(2, 3, 1)))
    assert_lowers_in_bfloat16(search, summarizer._decoder, layouts.make_batch(task, 5))


@pytest.mark.parametrize(
    ("kind", "peak_tflops", "flops", "more"),
    [
        ("TPU v4", None, 1e12, {"flops_per_second": 33e12, "flops_utilization": 33 / 550}),
        ("TPU v4", 100, 1e12, {"flops_per_second": 33e12, "flops_utilization": 33 / 200}),
        ("cpu", None, 1e12, {"flops_per_second": 33e12}),
        ("TPU v4", None, None, {}),
    ],
)
def test_throughput_counts_real_tokens(monkeypatch, kind, peak_tflops, flops, more):
    monkeypatch.setattr(logs, "time", types.SimpleNamespace(monotonic=iter([0, 2]).__next__))
    devices = [types.SimpleNamespace(device_kind=kind)] * 2
    meter = logs.Throughput(lambda s, t: flops and flops * (s * t + 1), devices, peak_tflops)
    meter.add({"source_length": np.array([5, 0, 10]), "target_length": np.array([2, 0, 1])})
    assert meter.result() == pytest.approx({"steps_per_second": 0.5, "tokens_per_second": 9} | more)


def test_a_batch_without_lengths_has_no_rate_of_tokens():
    meter = logs.Throughput(lambda s, t: 1, jax.devices(), None)
    meter.add({"ids": np.ones((2, 3))})
    assert list(meter.result()) == ["steps_per_second"]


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
