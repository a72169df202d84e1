"""The pointer-generator as a StepDecoder."""

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from pgen_jax.mixture import all_log_probs, first_positions
from pgen_jax.model import Memory, PointerGenerator, State
from sumlab.training.batch import Batch


class PointerGeneratorDecoder(nnx.Module):
    def __init__(self, model: PointerGenerator, *, initial_attention: bool = False) -> None:
        self.model = model
        self.initial_attention = initial_attention

    def start(
        self, batch: Batch, hypotheses: int, max_length: int
    ) -> tuple[tuple[Memory, Array], State]:
        memory, state = self.model.encode(batch["source"], batch["source_length"])
        if self.initial_attention:
            state, _ = self.model.attend(memory, state)
        state = jax.tree.map(lambda x: jnp.repeat(x, hypotheses, axis=1), state)
        return (memory, first_positions(memory.source_BS)), state

    def step(
        self, memory: tuple[Memory, Array], state: State, token_BN: Array, position: Array
    ) -> tuple[Array, State]:
        encoded, first_BS = memory
        state, readout = self.model.advance(encoded, state, self.model.embed(token_BN))
        logits_BNV, gate_BN = self.model.logits(readout), self.model.gate(readout)
        log_prob_BNV = all_log_probs(
            logits_BNV, gate_BN, readout.log_attention, encoded.source_BS, first_BS
        )
        return log_prob_BNV, state
