"""Settings and devices that change how a model computes, and must not change what."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from sumlab.nn.batch import Shape
from sumlab.nn.weights import Blueprint, cast, weights_of
from tests.pegasus_gsg import tiny as pegasus
from tests.pgen_jax import tiny as pointer
from tests.sumlab.nn.random_weights import random_model

ROWS = [{"source": [110, 2, 120, 1], "target": [115, 116, 1]}, {"source": [1], "target": [1]}]
FAMILIES = ["pointer", "pegasus"]


def traced(family, rematerialize=False, precision="float32", dropout=True):
    """The loss and the gradients as a function, and the weights to give it."""
    settings = {"training.rematerialize": rematerialize}
    if family == "pointer":
        task = pointer.make_task(settings | {"model.coverage": True})
        batch = pointer.make_batch(task)
    else:
        task = pegasus.make_task(settings)
        batch = task.collate(ROWS, Shape(3, 5, 4))  # The last row is filler.

    def loss(weights):
        model = Blueprint(task.init).build(cast(weights, precision))
        return task.loss(model, batch, jax.random.key(0) if dropout else None)["loss"][0]

    weights = weights_of(random_model(task.init, scale=0.4)[0])
    return jax.jit(jax.value_and_grad(loss)).trace(weights), weights


def run(program, weights):
    loss, gradients = program.lower().compile()(weights)
    assert {x.dtype for x in (loss, *gradients.values())} == {jnp.dtype("float32")}
    return float(loss), np.concatenate([np.ravel(x) for x in gradients.values()])


@functools.cache
def expected(family, dropout=True):
    return run(*traced(family, dropout=dropout))


def assert_close(found, wanted, tolerance):
    assert found[0] == pytest.approx(wanted[0], rel=tolerance)
    assert np.linalg.norm(found[1] - wanted[1]) < tolerance * np.linalg.norm(wanted[1])


def products(jaxpr):
    for equation in jaxpr.eqns:
        if equation.primitive.name == "dot_general":
            yield equation
        for inner in jax.tree.leaves(list(equation.params.values())):
            if hasattr(inner, "eqns"):
                yield from products(inner)


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_rematerializing_computes_more_and_gives_the_same_with_dropout(family):
    program, weights = traced(family, rematerialize=True)
    assert len(list(products(program.jaxpr))) > len(list(products(traced(family)[0].jaxpr)))
    assert_close(run(program, weights), expected(family), 1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_bfloat16_reaches_the_products_and_not_the_softmax_and_stays_close(family):
    program, weights = traced(family, precision="bfloat16")
    halved = [any(x.aval.dtype == jnp.bfloat16 for x in p.invars) for p in products(program.jaxpr)]
    # The pointer's gate (3 products), its first cell (3) and its output bias (2) stay in float32.
    assert halved.count(False) == {"pointer": 8, "pegasus": 0}[family]
    lines = [line for line in str(program.jaxpr).splitlines() if " = exp " in line]
    assert lines
    assert not [line for line in lines if "bf16" in line]
    assert_close(run(program, weights), expected(family), 0.05)


def test_the_fused_attention_of_accelerators_equals_the_plain(monkeypatch):
    wanted, calls, fused = expected("pegasus", False), [], jax.nn.dot_product_attention

    def counted(*inputs, **options):
        calls.append(options["is_causal"])
        return fused(*inputs, **options)

    with monkeypatch.context() as patch:
        patch.setattr(jax, "default_backend", lambda: "tpu")
        patch.setattr(jax.nn, "dot_product_attention", counted)
        traced("pegasus", dropout=True)
        assert calls == []  # It has no dropout.
        program, weights = traced("pegasus", dropout=False)
    assert calls == [False, True, False]
    assert_close(run(program, weights), wanted, 1e-5)
