import logging

import numpy as np
import pytest
from flax import nnx

from sumlab.base.errors import InputError
from sumlab.nn.weights import Blueprint, weights_of
from sumlab.runtime.layout import Layout
from sumlab.training.steps import warm_weights

STORED = {"kernel": np.arange(6.0).reshape(2, 3), "bias": np.ones(3)}


def warm_start(blueprint, stored, seed):
    return warm_weights(blueprint, Layout("data_parallel"), seed, stored, ("kernel",))


@pytest.fixture(scope="module")
def blueprint():
    return Blueprint(lambda rngs: nnx.Linear(2, 3, rngs=rngs))


def test_loaded_weights_are_the_ones_used(blueprint):
    model = blueprint.build(STORED)
    np.testing.assert_array_equal(model(np.array([1.0, 2.0])), [7, 10, 13])
    np.testing.assert_array_equal(weights_of(model)["kernel"], STORED["kernel"])
    assert blueprint.parameter_count == 9


@pytest.mark.parametrize(
    ("stored", "problem"),
    [
        ({"kernel": STORED["kernel"]}, "bias is missing"),
        (STORED | {"extra": np.ones(1)}, "extra has no place"),
        (STORED | {"bias": np.ones(4)}, r"bias has shape \(4,\), not \(3,\)"),
    ],
)
def test_a_mismatch_is_named(blueprint, stored, problem):
    with pytest.raises(InputError, match=problem):
        blueprint.check(stored)
    with pytest.raises(InputError, match=problem):
        warm_start(blueprint, stored, 0)


def test_warm_start_keeps_stored_weights_and_lists_new_ones(blueprint, caplog):
    with caplog.at_level(logging.INFO, "sumlab"):
        weights = warm_start(blueprint, {"bias": STORED["bias"]}, 3)
    np.testing.assert_array_equal(weights["bias"], STORED["bias"])
    np.testing.assert_array_equal(weights["kernel"], blueprint.initialize(3)["kernel"])
    assert not np.array_equal(weights["kernel"], blueprint.initialize(4)["kernel"])
    assert "New parameters: kernel" in caplog.text
