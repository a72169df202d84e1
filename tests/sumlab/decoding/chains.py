"""Toy Markov models, whose every sequence can be scored by hand."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from sumlab.decoding.rules import SpecialIds

IDS = SpecialIds(start=2, end=1, unknown=0)
STATES = 31
ROWS = 60


class Markov(NamedTuple):
    """One chain for each row. Its state hashes the whole prefix, so a stale one is noticed."""

    table_BHV: np.ndarray  # H: states.

    def start(self, batch, hypotheses, max_length):
        return self.table_BHV, jnp.zeros((len(self.table_BHV), hypotheses), jnp.int32)

    def step(self, memory, state, token_BN, position):
        state = (3 * state + token_BN + position) % STATES
        return jnp.take_along_axis(memory, state[..., None], axis=1), state

    def next_log_probs(self, row, prefix):
        state = 0
        for position, token in enumerate((IDS.start, *prefix)):
            state = (3 * state + token + position) % STATES
        return np.float64(self.table_BHV[row, state])

    def log_probs(self, sequence):
        """For every row at once."""
        return sum(
            self.next_log_probs(slice(None), sequence[:n])[:, token]
            for n, token in enumerate(sequence)
        )


def chains(size, favour=None):
    logits = 2 * np.random.default_rng(size).normal(size=(ROWS, STATES, size))
    for token, bias in (favour or {}).items():
        logits[..., token] += bias
    return Markov(np.float32(logits - np.log(np.exp(logits).sum(-1, keepdims=True))))
