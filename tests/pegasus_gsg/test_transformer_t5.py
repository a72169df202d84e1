"""The Transformer in T5's form. hugging_face/ has the comparisons with `transformers`."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from pegasus_gsg import cache
from pegasus_gsg.hugging_face.architecture import FORMS
from pegasus_gsg.transformer import Transformer
from sumlab.base.config import override
from sumlab.base.errors import InputError
from sumlab.nn.batch import Shape
from sumlab.nn.weights import Blueprint, cast, weights_of
from tests.pegasus_gsg import tiny
from tests.sumlab.decoding.oracles import shuffled_steps
from tests.sumlab.nn.random_weights import random_model
from tests.test_costs import product_flops
from tests.test_same_numbers import ROWS, assert_close, products, run

_SETTINGS = FORMS["t5"] | {
    "relative_buckets": 4,
    "relative_max_distance": 3,
    "heads": 3,
    "head_dim": 2,
}
_SETTINGS |= {"gated_feedforward": True, "scale_output": True, "final_dropout": True}
SYSTEM = override(tiny.SYSTEM, {f"model.{name}": value for name, value in _SETTINGS.items()})


def test_stepwise_equals_teacher_forcing_with_a_large_cache(monkeypatch):
    monkeypatch.setattr(cache, "_FEWEST_BYTES", 1)
    model, _ = random_model(lambda rngs: Transformer(SYSTEM.model, 11, rngs=rngs), scale=0.5)
    target_BNT = np.random.default_rng(0).integers(11, size=(2, 3, 5), dtype=np.int32)
    source_BS, length_B = np.arange(10).reshape(2, 5), np.array([5, 2])
    batch = {"source": source_BS, "source_length": length_B}
    stepwise_BNTV = np.asarray(shuffled_steps(model, batch, 0, target_BNT))
    forced = jax.jit(lambda model, y: jax.nn.log_softmax(model(source_BS, length_B, y)))
    for n in range(3):
        np.testing.assert_allclose(stepwise_BNTV[:, n], forced(model, target_BNT[:, n]), atol=2e-5)


def traced(rematerialize=False, precision="float32", dropout=True):
    task = override(SYSTEM, {"training.rematerialize": rematerialize}).task(tiny.tokenizer())
    batch = task.collate(ROWS, Shape(3, 5, 4))

    def loss(weights):
        model = Blueprint(task.init).build(cast(weights, precision))
        return task.loss(model, batch, jax.random.key(0) if dropout else None)["loss"][0]

    weights = weights_of(random_model(task.init, scale=0.4)[0])
    return jax.jit(jax.value_and_grad(loss)).trace(weights), weights


@functools.cache
def expected():
    return run(*traced())


@pytest.mark.slow
def test_rematerializing_gives_the_same_with_dropout():
    assert_close(run(*traced(rematerialize=True)), expected(), 1e-5)


def test_bfloat16_reaches_every_product_and_stays_close():
    program, weights = traced(precision="bfloat16")
    for product in products(program.jaxpr):
        assert any(x.aval.dtype == jnp.bfloat16 for x in product.invars)
    assert_close(run(program, weights), expected(), 0.05)


def test_the_fused_attention_of_accelerators_equals_the_plain(monkeypatch):
    biased, fused = [], jax.nn.dot_product_attention

    def counted(*inputs, **options):
        biased.append(options["bias"] is not None)
        return fused(*inputs, **options)

    with monkeypatch.context() as patch:
        patch.setattr(jax, "default_backend", lambda: "tpu")
        patch.setattr(jax.nn, "dot_product_attention", counted)
        program, weights = traced(dropout=False)
    assert biased == [True, True, False]
    assert_close(run(program, weights), run(*traced(dropout=False)), 1e-5)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"tied_output": False, "gated_feedforward": False},
        {"attention_bias": True, "feedforward_bias": True, "norm_kind": "layer"},
    ],
)
def test_the_cost_formulas_equal_the_model(changes):
    system = override(SYSTEM, {f"model.{name}": value for name, value in changes.items()})
    init = functools.partial(Transformer, system.model, 31)

    def forward():
        return init(rngs=nnx.Rngs(0))(np.ones((1, 7), int), np.array([7]), np.ones((1, 5), int))

    cost = system.cost(31, 7, 5)
    assert cost.parameters == Blueprint(lambda rngs: init(rngs=rngs)).parameter_count
    assert cost.flops == product_flops(jax.make_jaxpr(forward)().jaxpr)


@pytest.mark.parametrize(
    ("setting", "value"), [("relative_buckets", 3), ("relative_max_distance", 2), ("head_dim", 0)]
)
def test_sizes_that_cannot_work_are_refused(setting, value):
    with pytest.raises(InputError, match=f"{setting} must"):
        override(SYSTEM, {f"model.{setting}": value})


def test_attention_by_single_heads_equals_attention_by_all(monkeypatch):
    model, _ = random_model(lambda rngs: Transformer(SYSTEM.model, 11, rngs=rngs), scale=0.5)
    inputs = np.arange(10).reshape(2, 5), np.array([5, 2]), np.arange(8).reshape(2, 4)
    expected = jax.jit(lambda model: model(*inputs))(model)
    monkeypatch.setattr("sumlab.nn.attention._MANY_PAIRS", 1)
    traced = jax.jit(lambda model: model(*inputs)).trace(model)
    assert str(traced.jaxpr).count("scan[") >= 3
    np.testing.assert_allclose(traced.lower().compile()(model), expected, atol=2e-5)
