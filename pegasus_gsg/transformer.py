"""The encoder-decoder Transformer of PEGASUS. It is its own StepDecoder."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from pegasus_gsg.config import TransformerConfig
from pegasus_gsg.layers import ALL_POSITIONS, DecoderLayer, EncoderLayer, layer_norm
from sumlab.nn.attention import KeyValues
from sumlab.nn.dropout import Dropout
from sumlab.nn.masks import length_mask
from sumlab.text.subwords import SubwordTokenizer
from sumlab.training.batch import Batch


class Memory(NamedTuple):
    layers: list[KeyValues]  # The source, as each decoder layer reads it.
    mask_BS: Array


class Transformer(nnx.Module):
    def __init__(self, config: TransformerConfig, vocab_size: int, *, rngs: nnx.Rngs) -> None:
        self.config = config
        normal = nnx.initializers.normal(config.dim**-0.5)
        # One table serves both inputs and the logits.
        self.embedding = nnx.Embed(vocab_size, config.dim, embedding_init=normal, rngs=rngs)
        self.encoder = nnx.List(
            EncoderLayer(config, rngs=rngs) for _ in range(config.encoder_layers)
        )
        self.encoder_norm = layer_norm(config, rngs)
        self.decoder = nnx.List(
            DecoderLayer(config, rngs=rngs) for _ in range(config.decoder_layers)
        )
        self.decoder_norm = layer_norm(config, rngs)

    def __call__(
        self, source_BS: Array, source_length_B: Array, target_BT: Array, key: Array | None = None
    ) -> Array:
        """Teacher-forced logits [B, T, V] for `target_BT`. With a key, dropout is on."""
        dropout = Dropout(self.config.dropout, key)
        memory = self._encode(source_BS, source_length_B, dropout)
        input_BT = jnp.roll(target_BT, 1, axis=1).at[:, 0].set(SubwordTokenizer.start_id)
        width = target_BT.shape[1]
        x_BTD = self._embed_target(input_BT, jnp.arange(width), width)
        x_BTD = dropout(x_BTD, shared_axes=ALL_POSITIONS)
        for layer, source in zip(self.decoder, memory.layers, strict=True):
            x_BTD = layer(x_BTD, source, memory.mask_BS, dropout)
        return self.embedding.attend(self.decoder_norm(x_BTD))

    def start(
        self, batch: Batch, hypotheses: int, max_length: int
    ) -> tuple[Memory, list[KeyValues]]:
        memory = self._encode(batch["source"], batch["source_length"], Dropout())
        heads, dim = self.config.heads, self.config.dim
        empty = jnp.zeros((len(memory.mask_BS), hypotheses, heads, max_length, dim // heads))
        return memory, [KeyValues(empty, empty) for _ in self.decoder]

    def step(
        self, memory: Memory, state: list[KeyValues], token_BN: Array, position: Array
    ) -> tuple[Array, list[KeyValues]]:
        x_BND = self._embed_target(token_BN, position, limit=state[0].keys.shape[3])
        caches = []
        for layer, source, cache in zip(self.decoder, memory.layers, state, strict=True):
            x_BND, cache = layer.step(x_BND, source, memory.mask_BS, cache, position)
            caches.append(cache)
        return jax.nn.log_softmax(self.embedding.attend(self.decoder_norm(x_BND))), caches

    def _encode(self, source_BS: Array, length_B: Array, dropout: Dropout) -> Memory:
        mask_BS = length_mask(length_B, source_BS.shape[1])
        x_BSD = self._embed(source_BS) + sinusoids(source_BS.shape[1], self.config)
        x_BSD = dropout(x_BSD, shared_axes=ALL_POSITIONS)
        for layer in self.encoder:
            x_BSD = layer(x_BSD, mask_BS, dropout)
        x_BSD = self.encoder_norm(x_BSD)
        return Memory([layer.cross_attention.project(x_BSD) for layer in self.decoder], mask_BS)

    def _embed(self, ids: Array) -> Array:
        return self.embedding(ids) * self.config.dim**0.5

    def _embed_target(self, ids: Array, position: Array, limit: int) -> Array:
        x = self._embed(ids)
        # Hugging Face starts from the padding row, which its look-ups never train.
        start = 0.0 if self.config.start_vector == "zero" else jax.lax.stop_gradient(x)
        x = jnp.where(jnp.asarray(position)[..., None] == 0, start, x)
        return x + sinusoids(limit, self.config)[position]


def sinusoids(length: int, config: TransformerConfig) -> Array:
    """[length, dim]: sines, then cosines. Made to measure, so that no input is too long."""
    half = config.dim // 2
    frequencies = 10_000 ** (-np.arange(half) / (half - (config.sinusoids == "original")))
    angles = np.arange(length)[:, None] * frequencies
    return jnp.asarray(np.concatenate([np.sin(angles), np.cos(angles)], axis=1), jnp.float32)
