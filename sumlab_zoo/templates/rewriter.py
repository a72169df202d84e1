"""The LSTM encoder and decoder of both papers, with input feeding and bilinear attention.

It is a StepDecoder. A subclass says how a template changes what the decoder attends to.
"""

import abc
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from sumlab.nn.dropout import Dropout
from sumlab.nn.lstm import BiLSTM, LSTMCell, LSTMState
from sumlab.nn.masks import LOG_ZERO, length_mask
from sumlab.nn.output import OutputLayer
from sumlab.text.word_vocab import WordTokenizer
from sumlab.training.batch import Batch
from sumlab_zoo.templates.config import RewriterConfig


class Encoded(NamedTuple):
    states_BSD: Array
    mask_BS: Array
    final: list[LSTMState]  # Of each layer.

    @property
    def vector_BD(self) -> Array:
        """The last forward state and the first backward one."""
        return self.final[-1][1]


class Memory(NamedTuple):
    values_BSD: Array
    keys_BSD: Array
    mask_BS: Array


class State(NamedTuple):
    layers: list[LSTMState]
    feed_BND: Array  # The last step's output.


def uniform(key: Array, shape: Any, dtype: Any = float, out_sharding: Any = None) -> Array:
    return jax.random.uniform(key, shape, dtype, -0.1, 0.1)


class Rewriter(nnx.Module):
    def __init__(self, config: RewriterConfig, vocab_size: int, *, rngs: nnx.Rngs) -> None:
        width, dim = config.embedding_dim, config.hidden_dim
        self.config = config
        self.embedding = nnx.Embed(vocab_size, width, embedding_init=uniform, rngs=rngs)
        self.encoder = nnx.List(
            BiLSTM(dim if layer else width, dim // 2, kernel_init=uniform, rngs=rngs)
            for layer in range(config.layers)
        )
        self.decoder = nnx.List(
            LSTMCell(dim if layer else width + dim, dim, kernel_init=uniform, rngs=rngs)
            for layer in range(config.layers)
        )
        self.key = nnx.Linear(dim, dim, use_bias=False, kernel_init=uniform, rngs=rngs)
        self.combine = nnx.Linear(2 * dim, dim, use_bias=False, kernel_init=uniform, rngs=rngs)
        self.output_kernel = (
            None if config.tied_output else nnx.Param(uniform(rngs.params(), (dim, vocab_size)))
        )
        self.output_bias = nnx.Param(jnp.zeros(vocab_size))

    @abc.abstractmethod
    def fuse(self, article: Encoded, template: Encoded) -> tuple[Array, Array]:
        """The states that the decoder attends to, and their mask."""

    def read(self, batch: Batch, dropout: Dropout) -> tuple[Encoded, Encoded]:
        """The articles, and the K templates of each as B × K rows."""
        ids_BKR, length_BK = batch["templates"], batch["template_length"]
        return (
            self.encode(batch["source"], batch["source_length"], dropout),
            self.encode(ids_BKR.reshape(length_BK.size, -1), length_BK.reshape(-1), dropout),
        )

    def encode(self, ids_BS: Array, length_B: Array, dropout: Dropout) -> Encoded:
        x_BSD, mask_BS, final = self._embed(ids_BS), length_mask(length_B, ids_BS.shape[1]), []
        for index, layer in enumerate(self.encoder):
            x_BSD, state = layer(dropout(x_BSD) if index else x_BSD, mask_BS)
            final.append(state)
        return Encoded(x_BSD, mask_BS, final)

    def force(
        self, article: Encoded, templates: Encoded, target_BT: Array, dropout: Dropout
    ) -> Array:
        """The output layer's input along the targets, with each row's first template."""
        memory, state = self._prepare(article, templates, 1)
        input_BT = jnp.roll(target_BT, 1, axis=1).at[:, 0].set(WordTokenizer.start_id)
        embedded_TB1D = self._embed(input_BT.T[..., None])
        shape = (len(embedded_TB1D), self.config.layers, *state.feed_BND.shape)
        keep = dropout(jnp.ones(shape, embedded_TB1D.dtype))

        def step(state: State, inputs: tuple[Array, Array]) -> tuple[State, Array]:
            state = self._advance(memory, state, *inputs)
            return state, state.feed_BND[:, 0]

        return jax.lax.scan(step, state, (embedded_TB1D, keep))[1].swapaxes(0, 1)

    def start(self, batch: Batch, hypotheses: int, max_length: int) -> tuple[Memory, State]:
        return self._prepare(*self.read(batch, Dropout()), hypotheses)

    def step(
        self, memory: Memory, state: State, token_BN: Array, position: Array
    ) -> tuple[Array, State]:
        state = self._advance(memory, state, self._embed(token_BN), [1] * self.config.layers)
        return jax.nn.log_softmax(self.output_layer(state.feed_BND)), state

    @property
    def output_layer(self) -> OutputLayer:
        if self.output_kernel is None:
            return OutputLayer(self.embedding.embedding[...], self.output_bias[...], True)
        return OutputLayer(self.output_kernel[...], self.output_bias[...])

    def _embed(self, ids: Array) -> Array:
        embedded = self.embedding(ids).astype(self.embedding.embedding.dtype)
        return embedded * self.config.embedding_dim**0.5 if self.config.scaled else embedded

    def _tempered(self, products: Array) -> Array:
        return products * self.config.hidden_dim**-0.5 if self.config.scaled else products

    def _prepare(
        self, article: Encoded, templates: Encoded, hypotheses: int
    ) -> tuple[Memory, State]:
        each = len(templates.mask_BS) // len(article.mask_BS)
        values_BSD, mask_BS = self.fuse(article, jax.tree.map(lambda x: x[::each], templates))
        state = State(article.final, jnp.zeros_like(article.vector_BD))
        state = jax.tree.map(lambda x: jnp.repeat(x[:, None], hypotheses, 1), state)
        return Memory(values_BSD, self.key(values_BSD), mask_BS), state

    def _advance(self, memory: Memory, state: State, embedded_BND: Array, keep: Any) -> State:
        """`keep` is a dropout mask for each layer's output. The last applies after attention."""
        x_BND, layers = jnp.concatenate([embedded_BND, state.feed_BND], -1), []
        for index, (cell, before) in enumerate(zip(self.decoder, state.layers, strict=True)):
            layers.append(cell(before, x_BND * keep[index - 1] if index else x_BND))
            x_BND = layers[-1][1]
        logits_BNS = self._tempered((x_BND @ memory.keys_BSD.swapaxes(1, 2)).astype(jnp.float32))
        weight_BNS = jax.nn.softmax(jnp.where(memory.mask_BS[:, None], logits_BNS, LOG_ZERO))
        context_BND = weight_BNS.astype(x_BND.dtype) @ memory.values_BSD
        output_BND = jnp.tanh(self.combine(jnp.concatenate([context_BND, x_BND], -1)))
        return State(layers, output_BND * keep[-1])
