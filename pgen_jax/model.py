"""The network of See et al. (2017), as their code has it. Equation numbers are the paper's.

Training, the search and the reports all run the same three methods: `encode` once, then `advance`
and `read` for each word. JAX differentiates them, so an edit needs no matching edit to a gradient
(docs/changing-a-model.md). mixture.py turns what `read` gives into P(w).

Axes: B batch, N hypotheses, S source positions, T target positions, D width. Ids from `vocab_size`
up name the article's own unknown words.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from pgen_jax.config import PointerGeneratorConfig
from pgen_jax.mixture import copy_log_prob, likelihood
from sumlab.nn.layers import LOG_ZERO, length_mask
from sumlab.nn.output import OutputLayer, times_transposed
from sumlab.nn.recurrent import BiLSTM, LSTMCell, LSTMState
from sumlab.text.word_vocab import WordTokenizer

_GLOROT = nnx.initializers.glorot_uniform()
_PART = 32  # See `_dot_in_parts`.


class Memory(NamedTuple):
    """What the encoder leaves for the decoder. It is the same at every step."""

    source_BS: Array
    mask_BS: Array
    values_BDS: Array  # h_i, the encoder's outputs.
    keys_BSD: Array  # W_h h_i.
    feeds_BSD: Array  # h_i times the rows of `merge` that take the context.


class State(NamedTuple):
    """What one decoder step passes to the next."""

    lstm: LSTMState  # s_t.
    feed_BND: Array  # The last context's share of the next input.
    coverage_BNS: Array  # c_t.


class Step(NamedTuple):
    """What `advance` leaves for `read`, which can then take all steps of a target at once."""

    lstm: LSTMState
    lstm_input: Array  # x_t.
    log_attention: Array


class TeacherForced(NamedTuple):
    """The network's results along a given target.

    The logits of a whole batch are large, so `log_prob_BT` is computed only on request. The loss
    applies the same `likelihood` to a few positions at a time.
    """

    output_layer: OutputLayer
    positions: dict[str, Array]  # The inputs of `likelihood`, each [B, T, ...].
    log_attention_BTS: Array

    @property
    def log_prob_BT(self) -> Array:
        return -likelihood(self.output_layer, self.positions)["loss"]

    @property
    def attention_BTS(self) -> Array:
        return jnp.exp(self.log_attention_BTS)

    @property
    def p_gen_BT(self) -> Array:
        gate_BT = self.positions.get("gate")
        return jnp.ones(self.positions["target"].shape) if gate_BT is None else nnx.sigmoid(gate_BT)


class PointerGenerator(nnx.Module):
    def __init__(self, config: PointerGeneratorConfig, vocab_size: int, *, rngs: nnx.Rngs) -> None:
        width, hidden = config.embedding_dim, config.hidden_dim
        lstm: nnx.Initializer = _GLOROT
        embedding = nnx.initializers.normal(width**-0.5)
        small, small_bias = _GLOROT, nnx.initializers.zeros
        if config.initialization == "paper":
            embedding = small = small_bias = nnx.initializers.truncated_normal(1e-4)
            lstm = _paper_lstm_init

        def linear(inputs: int, outputs: int) -> nnx.Linear:
            return nnx.Linear(inputs, outputs, kernel_init=_GLOROT, rngs=rngs)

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
        self.attention = CoverageAttention(config, rngs=rngs)
        self.project = linear(3 * hidden, width if config.tied_output else hidden)
        self.output_kernel = (
            None if config.tied_output else nnx.Param(small(rngs.params(), (hidden, vocab_size)))
        )
        self.output_bias = nnx.Param(small_bias(rngs.params(), (vocab_size,)))
        self.switch = linear(4 * hidden + width, 1) if config.pointer else None

    def __call__(
        self,
        source_BS: Array,
        source_length_B: Array,
        target_BT: Array,
        *,
        rematerialize: bool = False,  # Whether the backward pass runs the encoder again.
    ) -> TeacherForced:
        encode = jax.checkpoint(self.encode) if rematerialize else self.encode
        memory, state = encode(source_BS, source_length_B)
        return self.force(memory, state, target_BT)

    def encode(self, source_BS: Array, length_B: Array) -> tuple[Memory, State]:
        """Reads the article. Gives the memory, and the first state of one hypothesis."""
        mask_BS = length_mask(length_B, source_BS.shape[1])
        values_BSD, (cell_BD, output_BD) = self.encoder(self.embed(source_BS), mask_BS)
        feeds_BSD = values_BSD @ self.merge.kernel[self.embedding.features :]
        memory = Memory(
            source_BS, mask_BS, values_BSD.mT, self.attention.key(values_BSD), feeds_BSD
        )
        lstm = (nnx.relu(self.reduce_cell(cell_BD)), nnx.relu(self.reduce_output(output_BD)))
        state = State(lstm, jnp.zeros_like(feeds_BSD[:, 0]), jnp.zeros(mask_BS.shape))
        return memory, jax.tree.map(lambda x: x[:, None], state)

    def advance(self, memory: Memory, state: State, word_BND: Array) -> tuple[State, Step]:
        """One step of the decoder, from the embedding of the word before."""
        # x_t = merge([word, last context]). Since `merge` is linear, `encode` has applied its
        # context's rows to each h_i, and the loop then sums vectors a quarter as wide.
        kernel, bias = self.merge.kernel[: self.embedding.features], self.merge.bias
        assert bias is not None
        input_BND = word_BND @ kernel + state.feed_BND + bias
        state = state._replace(lstm=self.decoder(state.lstm, input_BND))
        state, log_attention_BNS = self.attend(memory, state)
        return state, Step(state.lstm, input_BND, log_attention_BNS)

    def attend(self, memory: Memory, state: State) -> tuple[State, Array]:
        """Gives log a_t, and a state whose context and coverage (equation 10) include it."""
        state_BND = jnp.concatenate(state.lstm, -1, dtype=memory.keys_BSD.dtype)
        log_BNS = self.attention(state_BND, memory.keys_BSD, state.coverage_BNS, memory.mask_BS)
        attention_BNS = jnp.exp(log_BNS)
        feed_BND = attention_BNS.astype(memory.feeds_BSD.dtype) @ memory.feeds_BSD
        return State(state.lstm, feed_BND, state.coverage_BNS + attention_BNS), log_BNS

    def read(self, memory: Memory, step: Step) -> tuple[Array, Array | None]:
        """The output layer's input (equation 4), and the logit of p_gen (equation 8) if any."""
        cell, output = step.lstm
        attention = jnp.exp(step.log_attention).astype(output.dtype)
        context = times_transposed(attention, memory.values_BDS)  # Σ_i a_i h_i (equation 3).
        hidden = self.project(jnp.concatenate([output, context], -1))
        if self.switch is None:
            return hidden, None
        # The cell is always float32, so the gate is too.
        gate = self.switch(jnp.concatenate([context, cell, output, step.lstm_input], -1))
        return hidden, gate[..., 0]

    def force(self, memory: Memory, state: State, target_BT: Array) -> TeacherForced:
        """Runs the decoder along `target_BT`, giving each step the target's word before."""
        input_BT = jnp.roll(target_BT, 1, axis=1).at[:, 0].set(WordTokenizer.start_id)
        words_TB1D = self.embed(input_BT.T[..., None])
        _, steps = jax.lax.scan(functools.partial(self.advance, memory), state, words_TB1D)
        steps = jax.tree.map(lambda x_TB1: x_TB1[:, :, 0].swapaxes(0, 1), steps)
        hidden_BTD, gate_BT = self.read(memory, steps)
        positions = {"hidden": hidden_BTD, "target": target_BT}
        if gate_BT is not None:
            copy_BT = copy_log_prob(steps.log_attention, memory.source_BS, target_BT)
            positions |= {"gate": gate_BT, "copy": copy_BT}
        return TeacherForced(self.output_layer, positions, steps.log_attention)

    def embed(self, ids: Array) -> Array:
        # The look-up is in float32, so that the many gradients of a frequent word add up precisely.
        embedded = self.embedding(jnp.where(ids < self.vocab_size, ids, WordTokenizer.unknown_id))
        return embedded.astype(self.embedding.embedding.dtype)

    @property
    def output_layer(self) -> OutputLayer:
        bias_V = self.output_bias[...]
        if self.output_kernel is None:
            return OutputLayer(self.embedding.embedding[...], bias_V, transposed=True)
        return OutputLayer(self.output_kernel[...], bias_V)


class CoverageAttention(nnx.Module):
    """a = softmax(e), where e_i = v · tanh(W_h h_i + W_s s + w_c c_i + b) (equations 2 and 11)."""

    def __init__(self, config: PointerGeneratorConfig, *, rngs: nnx.Rngs) -> None:
        inputs, dim, coverage = 2 * config.hidden_dim, config.attention_dim, config.coverage
        self.key = nnx.Linear(inputs, dim, use_bias=False, kernel_init=_GLOROT, rngs=rngs)
        self.query = nnx.Linear(inputs, dim, kernel_init=_GLOROT, rngs=rngs)
        # Glorot's bound as TensorFlow has it, where a vector's length counts as both of its fans.
        self.score = nnx.Param(_uniform(rngs.params(), dim, (3 / dim) ** 0.5))
        key = rngs.params()  # Drawn either way, so that coverage changes no other initial weight.
        bound = (6 / (1 + dim)) ** 0.5 if coverage and coverage.fresh_weights else 0.0
        self.coverage = nnx.Param(_uniform(key, dim, bound)) if coverage else None

    def __call__(
        self, state_BND: Array, keys_BSD: Array, coverage_BNS: Array, mask_BS: Array
    ) -> Array:
        """log a, [B, N, S]. `keys_BSD` is `self.key` of the encoder's outputs."""

        def features(query_BND: Array, coverage_BNS: Array, part: slice = slice(None)) -> Array:
            ones_BNS = jnp.ones_like(coverage_BNS)
            sum_BNSD = keys_BSD[:, None, :, part] + _outer(ones_BNS, query_BND[..., part])
            if self.coverage is not None:
                sum_BNSD += _outer(coverage_BNS, self.coverage[part])
            return jnp.tanh(sum_BNSD)

        # The features are too large to keep for every step, so the backward pass repeats them.
        @functools.partial(jax.checkpoint, prevent_cse=False)
        def scores(query_BND: Array, coverage_BNS: Array) -> Array:
            inputs = query_BND, coverage_BNS
            if state_BND.shape[1] > 1 and jax.default_backend() == "cpu":
                return _dot_in_parts(functools.partial(features, *inputs), self.score[...], mask_BS)
            return _dot(features(*inputs), self.score[...])

        scores_BNS = scores(self.query(state_BND), coverage_BNS.astype(keys_BSD.dtype))
        scores_BNS = jnp.where(mask_BS[:, None], scores_BNS.astype(jnp.float32), LOG_ZERO)
        return jax.nn.log_softmax(scores_BNS)


def coverage_loss(attention_BTS: Array) -> Array:
    """Σ_i min(a_i, c_i) at each step (equation 12), where c sums the earlier steps' attention."""
    coverage_BTS = jnp.pad(jnp.cumsum(attention_BTS, axis=1), ((0, 0), (1, 0), (0, 0)))[:, :-1]
    return jnp.minimum(attention_BTS, coverage_BTS).sum(-1)


def _outer(x_BNS: Array, vector: Array) -> Array:
    """x[..., None] * vector, for a vector [D] or one for each hypothesis, [B, N, D].

    The gradient of a product is a product, and that of broadcasting is a sum. On a CPU, the
    attention trains twice as fast with the products.
    """
    vector_BND = jnp.broadcast_to(vector, (*x_BNS.shape[:2], vector.shape[-1]))
    return jnp.einsum("bns,bnd->bnsd", x_BNS, vector_BND)


def _dot(x_BNSD: Array, vector_D: Array) -> Array:
    """x @ vector, as a batch of products. XLA would give a single product only one CPU core."""
    vector_BND = jnp.broadcast_to(vector_D, (*x_BNSD.shape[:2], len(vector_D)))
    return jnp.einsum("bnsd,bnd->bns", x_BNSD, vector_BND)


def _dot_in_parts(x: Callable[[slice], Array], vector_D: Array, mask_BS: Array) -> Array:
    """The same for a search on a CPU, where `x` gives any part of the width.

    XLA adds the parts up as it computes them, and so never stores the whole. The mask keeps that
    work out of its library for sums, which is twice as slow at it.
    """
    width = _PART if len(vector_D) % _PART == 0 else len(vector_D)
    parts = [slice(start, start + width) for start in range(0, len(vector_D), width)]
    terms_BNSD = sum(x(part).astype(jnp.float32) * vector_D[part] for part in parts)
    return jnp.where(mask_BS[:, None, :, None], terms_BNSD, 0).sum(-1)


def _uniform(key: Array, size: int, bound: float) -> Array:
    return jax.random.uniform(key, (size,), minval=-bound, maxval=bound)


def _paper_lstm_init(key: Array, shape: Any, dtype: Any = float, out_sharding: Any = None) -> Array:
    return jax.random.uniform(key, shape, dtype, -0.02, 0.02)
