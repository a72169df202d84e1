"""A StepDecoder made to write a batch's targets."""

import jax
import jax.numpy as jnp
import numpy as np


def log_probs_by_steps(decoder, batch, start_id):
    """Of each real row's target tokens."""
    target_BT = batch["target"]

    @jax.jit
    def run(decoder):
        memory, state = decoder.start(batch, 1, target_BT.shape[1])

        def step(carry, inputs):
            (state, token_B), (position, gold_B) = carry, inputs
            log_BNV, state = decoder.step(memory, state, token_B[:, None], position)
            return (state, gold_B), jnp.take_along_axis(log_BNV[:, 0], gold_B[:, None], 1)[:, 0]

        first_B, positions = jnp.full(len(target_BT), start_id), jnp.arange(target_BT.shape[1])
        return jax.lax.scan(step, (state, first_B), (positions, target_BT.T))[1].T

    rows = zip(np.asarray(run(decoder)), batch["target_length"], strict=True)
    return [row[:length] for row, length in rows if length]
