"""The pointer-generator as a StepDecoder."""

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from pgen_jax.mixture import all_log_probs, first_positions
from pgen_jax.model import Memory, PointerGenerator, State
from sumlab.decoding.search import Hypothesis
from sumlab.training.batch import Batch


class PointerGeneratorDecoder(nnx.Module):
    def __init__(self, model: PointerGenerator, *, initial_attention: bool = False) -> None:
        self.model = model
        self.initial_attention = initial_attention

    def encode(self, batch: Batch) -> tuple[Memory, State]:
        return self.model.encode(batch["source"], batch["source_length"])

    def start(
        self, batch: Batch, hypotheses: int, max_length: int
    ) -> tuple[tuple[Memory, Array], State]:
        memory, state = self.encode(batch)
        if self.initial_attention:
            state, _ = self.model.attend(memory, state)
        state = jax.tree.map(lambda x: jnp.repeat(x, hypotheses, axis=1), state)
        return (memory, first_positions(memory.source_BS)), state

    def step(
        self, memory: tuple[Memory, Array], state: State, token_BN: Array, position: Array
    ) -> tuple[Array, State]:
        encoded, first_BS = memory
        state, trace = self.model.advance(encoded, state, self.model.embed(token_BN))
        hidden_BND, gate_BN = self.model.read(encoded, trace)
        logits_BNV = self.model.output_layer(hidden_BND)
        log_prob_BNV = all_log_probs(
            logits_BNV, gate_BN, trace.log_attention, encoded.source_BS, first_BS
        )
        return log_prob_BNV, state


@jax.jit
def mean_p_gen(decoder: PointerGeneratorDecoder, batch: Batch, output: Hypothesis) -> Array:
    """Over the steps that wrote each output. Replaying them needs no output layer, so is cheap."""
    (memory, _), state = decoder.start(batch, 1, output.tokens_BT.shape[1])
    (_, gate_BT), _ = decoder.model.follow(memory, state, output.tokens_BT)
    assert gate_BT is not None
    return jax.nn.sigmoid(gate_BT).mean(axis=1, where=output.taken_BT)
