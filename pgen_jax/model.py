"""The network of See et al. (2017), as their code has it.

Ids from `vocab_size` up name the article's own out-of-vocabulary words (see extended_vocab.py).
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from pgen_jax.config import CoverageConfig, PointerGeneratorConfig
from pgen_jax.mixture import copy_log_prob, gold_log_prob
from sumlab.nn.layers import LOG_ZERO, length_mask
from sumlab.nn.output import OutputLayer
from sumlab.nn.recurrent import BiLSTM, LSTMCell, LSTMState
from sumlab.text.word_vocab import WordTokenizer

# § Additive attention with coverage.

_GLOROT = nnx.initializers.glorot_uniform()


class CoverageAttention(nnx.Module):
    """e_i = v · tanh(W_h h_i + W_s s + w_c c_i + b) (See et al. 2017, equation 11)."""

    def __init__(
        self, input_dim: int, dim: int, coverage: CoverageConfig | None, *, rngs: nnx.Rngs
    ) -> None:
        self.key = nnx.Linear(input_dim, dim, use_bias=False, kernel_init=_GLOROT, rngs=rngs)
        self.query = nnx.Linear(input_dim, dim, kernel_init=_GLOROT, rngs=rngs)
        # TensorFlow takes a vector's length as both of its fans.
        self.score = nnx.Param(_uniform(rngs.params(), dim, (3 / dim) ** 0.5))
        key = rngs.params()  # Drawn either way, so that coverage changes no other initial weight.
        bound = (6 / (1 + dim)) ** 0.5 if coverage and coverage.fresh_weights else 0.0
        self.coverage = nnx.Param(_uniform(key, dim, bound)) if coverage else None

    def __call__(
        self, state_BND: Array, keys_BSD: Array, coverage_BNS: Array, mask_BS: Array
    ) -> Array:
        """Log attention weights [B, N, S]. `keys_BSD` is `self.key` of the encoder's output."""
        weight_D = None if self.coverage is None else self.coverage[...]
        coverage_BNS = coverage_BNS.astype(keys_BSD.dtype)
        logits_BNS = _logits(
            keys_BSD, self.query(state_BND), coverage_BNS, weight_D, self.score[...]
        )
        logits_BNS = logits_BNS.astype(jnp.float32)
        return jax.nn.log_softmax(jnp.where(mask_BS[:, None], logits_BNS, LOG_ZERO))


def _hidden(
    keys_BSD: Array, query_BND: Array, coverage_BNS: Array, weight_D: Array | None
) -> Array:
    sum_BNSD = keys_BSD[:, None] + query_BND[:, :, None]
    return jnp.tanh(sum_BNSD if weight_D is None else sum_BNSD + coverage_BNS[..., None] * weight_D)


def _dot(x_BNSD: Array, vector_D: Array) -> Array:
    """As a batch of products, which XLA spreads over the cores. It gives a single product one."""
    vector_BND = jnp.broadcast_to(vector_D, (*x_BNSD.shape[:2], len(vector_D)))
    return jnp.einsum("bnsd,bnd->bns", x_BNSD, vector_BND)


@jax.custom_vjp
def _logits(*inputs: Any) -> Array:
    return _dot(_hidden(*inputs[:-1]), inputs[-1])


def _backward(inputs: Any, gradient_BNS: Array) -> tuple[Array | None, ...]:
    """Recomputes the tanh, which is too large to keep, and takes each sum over it as a product."""

    def total(weight_BNS: Array, x_BNSD: Array) -> Array:
        return jnp.einsum("bns,bnsd->bnd", weight_BNS, x_BNSD)

    _, _, coverage_BNS, weight_D, score_D = inputs
    hidden_BNSD = _hidden(*inputs[:-1])
    slope_BNSD = 1 - hidden_BNSD**2
    of_keys = (gradient_BNS[..., None] * slope_BNSD).sum(1) * score_D
    of_query = total(gradient_BNS, slope_BNSD) * score_D
    of_score = total(gradient_BNS, hidden_BNSD).sum((0, 1))
    if weight_D is None:
        return of_keys, of_query, None, None, of_score
    of_coverage = gradient_BNS * _dot(slope_BNSD, score_D * weight_D)
    of_weight = total(gradient_BNS * coverage_BNS, slope_BNSD).sum((0, 1)) * score_D
    return of_keys, of_query, of_coverage, of_weight, of_score


_logits.defvjp(lambda *inputs: (_logits(*inputs), inputs), _backward)


def coverage_loss(attention_BTS: Array) -> Array:
    """Σ_i min(a_i, c_i) at each step, where c sums the attention of earlier steps only."""
    coverage_BTS = jnp.pad(jnp.cumsum(attention_BTS, axis=1), ((0, 0), (1, 0), (0, 0)))[:, :-1]
    return jnp.minimum(attention_BTS, coverage_BTS).sum(-1)


def _uniform(key: Array, size: int, bound: float) -> Array:
    return jax.random.uniform(key, (size,), minval=-bound, maxval=bound)


class Memory(NamedTuple):
    source_BS: Array
    mask_BS: Array
    values_BSD: Array
    keys_BSD: Array
    # The values times the context's rows of `merge`. The recurrence needs only these narrower ones.
    feeds_BSD: Array
    # The log of a factor on each position's attention, which is then normalised anew.
    log_prior_BS: Array | None = None


class State(NamedTuple):
    lstm: LSTMState
    feed_BND: Array  # The last context's share of the next input.
    coverage_BNS: Array


class Trace(NamedTuple):
    """What a step leaves for the output layers, which can then take all steps at once."""

    cell: Array
    output: Array
    merged_input: Array
    log_attention: Array


class Readout(NamedTuple):
    hidden: Array  # The output layer's input.
    gate: Array | None  # The logit of p_gen, or None without the pointer.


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
        (hidden_BTD, gate_BT), log_BTS = self.follow(memory, state, target_BT)
        copy_BT = copy_log_prob(log_BTS, source_BS, target_BT)
        return TeacherForced(
            gold_log_prob(self.output_layer(hidden_BTD), target_BT, gate_BT, copy_BT),
            jnp.exp(log_BTS),
            jnp.ones(target_BT.shape) if gate_BT is None else nnx.sigmoid(gate_BT),
        )

    def follow(self, memory: Memory, state: State, target_BT: Array) -> tuple[Readout, Array]:
        """Every step along `target_BT`, short of the output layer, and its log attention."""
        input_BT = jnp.roll(target_BT, 1, axis=1).at[:, 0].set(WordTokenizer.start_id)
        embedded_TB1D = self.embed(input_BT.T[..., None])
        _, steps = jax.lax.scan(functools.partial(self.advance, memory), state, embedded_TB1D)
        trace = jax.tree.map(lambda x: x[:, :, 0].swapaxes(0, 1), steps)
        return self.read(memory, trace), trace.log_attention

    def embed(self, ids: Array) -> Array:
        # The look-up is in float32, so that a frequent word's gradient adds up in that.
        embedded = self.embedding(jnp.where(ids < self.vocab_size, ids, WordTokenizer.unknown_id))
        return embedded.astype(self.embedding.embedding.dtype)

    def encode(self, source_BS: Array, length_B: Array) -> tuple[Memory, State]:
        """The memory, and the first state for one hypothesis."""
        mask_BS = length_mask(length_B, source_BS.shape[1])
        values_BSD, (cell_BD, output_BD) = self.encoder(self.embed(source_BS), mask_BS)
        feeds_BSD = values_BSD @ self.merge.kernel[self.embedding.features :]
        lstm = (nnx.relu(self.reduce_cell(cell_BD)), nnx.relu(self.reduce_output(output_BD)))
        state = State(lstm, jnp.zeros_like(feeds_BSD[:, 0]), jnp.zeros(mask_BS.shape))
        memory = Memory(source_BS, mask_BS, values_BSD, self.attention.key(values_BSD), feeds_BSD)
        return memory, jax.tree.map(lambda x: x[:, None], state)

    def attend(self, memory: Memory, state: State) -> tuple[State, Array]:
        """Renews the context and adds to coverage. Also gives the log attention weights."""
        query_BND = jnp.concatenate(state.lstm, -1, dtype=memory.keys_BSD.dtype)
        log_BNS = self.attention(query_BND, memory.keys_BSD, state.coverage_BNS, memory.mask_BS)
        if memory.log_prior_BS is not None:
            log_BNS = jax.nn.log_softmax(log_BNS + memory.log_prior_BS[:, None])
        weight_BNS = jnp.exp(log_BNS)
        feed_BND = weight_BNS.astype(query_BND.dtype) @ memory.feeds_BSD
        return State(state.lstm, feed_BND, state.coverage_BNS + weight_BNS), log_BNS

    def advance(self, memory: Memory, state: State, embedded_BND: Array) -> tuple[State, Trace]:
        # This is merge([embedded, context]).
        kernel, bias = self.merge.kernel[: self.embedding.features], self.merge.bias
        assert bias is not None
        merged_BND = embedded_BND @ kernel + state.feed_BND + bias
        state = state._replace(lstm=self.decoder(state.lstm, merged_BND))
        state, log_attention_BNS = self.attend(memory, state)
        return state, Trace(*state.lstm, merged_BND, log_attention_BNS)

    def read(self, memory: Memory, trace: Trace) -> Readout:
        dtype = trace.output.dtype
        context = jnp.exp(trace.log_attention).astype(dtype) @ memory.values_BSD
        hidden = self.project(jnp.concatenate([trace.output, context], -1))
        if self.switch is None:
            return Readout(hidden, None)
        inputs = [context, trace.cell, trace.output, trace.merged_input]
        return Readout(hidden, self.switch(jnp.concatenate(inputs, -1))[..., 0])  # In float32.

    @property
    def output_layer(self) -> OutputLayer:
        if self.output_kernel is None:
            return OutputLayer(
                self.embedding.embedding[...], self.output_bias[...], transposed=True
            )
        return OutputLayer(self.output_kernel[...], self.output_bias[...])


def _paper_lstm_init(key: Array, shape: Any, dtype: Any = float, out_sharding: Any = None) -> Array:
    return jax.random.uniform(key, shape, dtype, -0.02, 0.02)
