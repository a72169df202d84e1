"""The network of See et al. (2017), as their code has it.

Ids from `vocab_size` up name the article's own out-of-vocabulary words (see extended_vocab.py).
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from pgen_jax.attention import CoverageAttention
from pgen_jax.config import PointerGeneratorConfig
from pgen_jax.mixture import gold_log_prob
from sumlab.nn.lstm import BiLSTM, LSTMCell, LSTMState
from sumlab.nn.masks import length_mask
from sumlab.text.word_vocab import WordTokenizer


class Memory(NamedTuple):
    source_BS: Array
    mask_BS: Array
    values_BSD: Array
    keys_BSD: Array


class State(NamedTuple):
    lstm: LSTMState
    context_BND: Array
    coverage_BNS: Array


class Readout(NamedTuple):
    """What a step leaves for the output layers, which can then take all steps at once."""

    cell: Array
    output: Array
    context: Array
    merged_input: Array
    log_attention: Array


class TeacherForced(NamedTuple):
    log_prob_BT: Array  # Of the gold tokens.
    attention_BTS: Array
    p_gen_BT: Array


class PointerGenerator(nnx.Module):
    def __init__(self, config: PointerGeneratorConfig, vocab_size: int, *, rngs: nnx.Rngs) -> None:
        width, hidden = config.embedding_dim, config.hidden_dim
        glorot, zeros = nnx.initializers.glorot_uniform(), nnx.initializers.zeros
        lstm: nnx.Initializer = glorot
        small = glorot
        embedding, small_bias = nnx.initializers.normal(width**-0.5), zeros
        if config.initialization == "paper":
            embedding = small = small_bias = nnx.initializers.truncated_normal(1e-4)
            lstm = _paper_lstm_init

        def linear(inputs: int, outputs: int) -> nnx.Linear:
            return nnx.Linear(inputs, outputs, kernel_init=glorot, rngs=rngs)

        def reduction() -> nnx.Linear:
            return nnx.Linear(
                2 * hidden, hidden, kernel_init=small, bias_init=small_bias, rngs=rngs
            )

        self.vocab_size = vocab_size
        self.embedding = nnx.Embed(vocab_size, width, embedding_init=embedding, rngs=rngs)
        self.encoder = BiLSTM(width, hidden, kernel_init=lstm, rngs=rngs)
        self.reduce_cell = reduction()
        self.reduce_output = reduction()
        self.merge = linear(width + 2 * hidden, width)
        self.decoder = LSTMCell(width, hidden, kernel_init=lstm, rngs=rngs)
        self.attention = CoverageAttention(
            2 * hidden, config.attention_dim, config.coverage, rngs=rngs
        )
        self.project = linear(3 * hidden, width if config.tied_output else hidden)
        self.output_kernel = (
            None if config.tied_output else nnx.Param(small(rngs.params(), (hidden, vocab_size)))
        )
        self.output_bias = nnx.Param(small_bias(rngs.params(), (vocab_size,)))
        self.switch = linear(4 * hidden + width, 1) if config.pointer else None

    def __call__(self, source_BS: Array, source_length_B: Array, target_BT: Array) -> TeacherForced:
        """Scores `target_BT`. Only its own tokens' probabilities are ever formed."""
        memory, state = self.encode(source_BS, source_length_B)
        input_BT = jnp.roll(target_BT, 1, axis=1).at[:, 0].set(WordTokenizer.start_id)
        embedded_TB1D = self.embed(input_BT.T[..., None])
        step = jax.checkpoint(lambda state, x: self.advance(memory, state, x), prevent_cse=False)
        _, steps = jax.lax.scan(step, state, embedded_TB1D)
        readout = jax.tree.map(lambda x: x[:, :, 0].swapaxes(0, 1), steps)

        logits_BTV, gate_BT = self.logits(readout), self.gate(readout)
        return TeacherForced(
            gold_log_prob(logits_BTV, gate_BT, readout.log_attention, source_BS, target_BT),
            jnp.exp(readout.log_attention),
            jnp.ones(target_BT.shape) if gate_BT is None else nnx.sigmoid(gate_BT),
        )

    def embed(self, ids: Array) -> Array:
        return self.embedding(jnp.where(ids < self.vocab_size, ids, WordTokenizer.unknown_id))

    def encode(self, source_BS: Array, length_B: Array) -> tuple[Memory, State]:
        """The memory, and the first state for one hypothesis."""
        mask_BS = length_mask(length_B, source_BS.shape[1])
        values_BSD, (cell_BD, output_BD) = self.encoder(self.embed(source_BS), mask_BS)
        lstm = (nnx.relu(self.reduce_cell(cell_BD)), nnx.relu(self.reduce_output(output_BD)))
        state = State(lstm, jnp.zeros_like(output_BD), jnp.zeros(mask_BS.shape))
        memory = Memory(source_BS, mask_BS, values_BSD, self.attention.key(values_BSD))
        return memory, jax.tree.map(lambda x: x[:, None], state)

    def attend(self, memory: Memory, state: State) -> tuple[State, Array]:
        """Renews the context and adds to coverage. Also gives the log attention weights."""
        query_BND = jnp.concatenate(state.lstm, -1)
        log_BNS = self.attention(query_BND, memory.keys_BSD, state.coverage_BNS, memory.mask_BS)
        weight_BNS = jnp.exp(log_BNS)
        context_BND = weight_BNS @ memory.values_BSD
        return State(state.lstm, context_BND, state.coverage_BNS + weight_BNS), log_BNS

    def advance(self, memory: Memory, state: State, embedded_BND: Array) -> tuple[State, Readout]:
        merged_BND = self.merge(jnp.concatenate([embedded_BND, state.context_BND], -1))
        state = state._replace(lstm=self.decoder(state.lstm, merged_BND))
        state, log_attention_BNS = self.attend(memory, state)
        return state, Readout(*state.lstm, state.context_BND, merged_BND, log_attention_BNS)

    def logits(self, readout: Readout) -> Array:
        hidden = self.project(jnp.concatenate([readout.output, readout.context], -1))
        if self.output_kernel is None:
            return self.embedding.attend(hidden) + self.output_bias[...]
        return hidden @ self.output_kernel[...] + self.output_bias[...]

    def gate(self, readout: Readout) -> Array | None:
        """The logit of p_gen, or None without the pointer."""
        if self.switch is None:
            return None
        inputs = [readout.context, readout.cell, readout.output, readout.merged_input]
        return self.switch(jnp.concatenate(inputs, -1))[..., 0]


def _paper_lstm_init(key: Array, shape: Any, dtype: Any = float, out_sharding: Any = None) -> Array:
    return jax.random.uniform(key, shape, dtype, -0.02, 0.02)
