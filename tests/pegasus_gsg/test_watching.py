"""The attention that is shown is the attention that the Transformer used."""

import jax
import numpy as np

from pegasus_gsg import cache
from pegasus_gsg.transformer import Transformer
from pegasus_gsg.watching import cross_attention
from tests.pegasus_gsg import tiny
from tests.sumlab.nn.random_weights import random_model


def test_it_is_the_mean_of_the_weights_that_decoding_steps_use(monkeypatch):
    model, _ = random_model(lambda rngs: Transformer(tiny.MODEL, 9, rngs=rngs), scale=0.5)
    batch = {"source": np.array([[5, 4, 7, 0]]), "source_length": np.array([3])}
    weigh, used = cache.attention_weights, []
    monkeypatch.setattr(cache, "attention_weights", lambda *x: used.append(weigh(*x)) or used[-1])

    @jax.jit
    def both(model, batch):
        memory, state = model.start(batch, 1, 2)
        for position, token in enumerate([tiny.MODEL.start_id, 6]):
            _, state = model.step(memory, state, np.array([[token]]), jax.numpy.int32(position))
        return cross_attention(model, batch, jax.numpy.array([[6, 1]])), used[1::2]

    shown_BTS, steps = both(model, batch)
    np.testing.assert_allclose(shown_BTS, np.concatenate(steps, 2).mean(1), atol=1e-6)
