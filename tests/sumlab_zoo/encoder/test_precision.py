"""The encoder's gradients in bfloat16."""

import jax
import numpy as np

from sumlab.nn.weights import Blueprint, cast
from sumlab_zoo.encoder.config import Architecture
from sumlab_zoo.encoder.encoder import Bert


def test_a_frequent_ids_gradients_are_summed_in_float32():
    shape = Architecture(layers=1, dim=8, feedforward_dim=8, heads=2)
    blueprint = Blueprint(lambda rngs: Bert(shape, 4, rngs=rngs))
    ids_BS = np.zeros((256, 16), np.int32)

    def loss(weights, precision):
        model = blueprint.build(cast(weights, precision))
        return model(ids_BS, np.full(256, 16), segment_BS=ids_BS)[..., 0].astype("float32").sum()

    gradients, weights = jax.jit(jax.grad(loss), static_argnums=1), blueprint.initialize(0)
    exact, narrow = (gradients(weights, precision) for precision in ("float32", "bfloat16"))
    for name in ("words", "segments"):
        assert np.linalg.norm(narrow[name] - exact[name]) < 0.05 * np.linalg.norm(exact[name])
