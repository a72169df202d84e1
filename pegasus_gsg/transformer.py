"""The encoder-decoder Transformer of PEGASUS. Its settings also make it BART or T5.

`encode` and `force` are the forward pass. `start` and `step` run the same layers a token at a time,
which makes the model a StepDecoder for the beam search.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from pegasus_gsg.cache import Blocks, Cache, split, with_own_entries
from pegasus_gsg.config import TransformerConfig
from pegasus_gsg.layers import ALL_POSITIONS, DecoderLayer, EncoderLayer, Norm
from pegasus_gsg.positions import OwnPositions, position_encoding
from pegasus_gsg.watching import cross_attention
from sumlab.decoding.rules import log_normalizer
from sumlab.nn.attention import KeyValues, MultiHeadAttention
from sumlab.nn.batch import Batch
from sumlab.nn.layers import Dropout, length_mask
from sumlab.nn.output import OutputLayer
from sumlab.runtime.layout import whole

# For `init="copying"`. See `_start_copying`.
_BRANCH = 0.1  # All other branches start small, so that a position's vector stays near its token's.
_READ = 0.7  # The weight of a token that is read, relative to the one just written.
_GAIN = 0.8  # The scale of the logits.


class Memory(NamedTuple):
    layers: list[Blocks]  # The source, as each decoder layer reads it.
    mask_B1S: Array


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class ScaledOutputLayer(OutputLayer):
    """Divides its input by the root of its width, which costs less than dividing the table."""

    def __call__(self, hidden: Array) -> Array:
        return self._plain(hidden * hidden.shape[-1] ** -0.5)

    def of_few(self, hidden: Array) -> Array:
        return self._plain.of_few(hidden * hidden.shape[-1] ** -0.5)

    @property
    def _plain(self) -> OutputLayer:
        return OutputLayer(self.kernel, self.bias_V, self.transposed)


class Transformer(nnx.Module):
    def __init__(self, config: TransformerConfig, vocab_size: int, *, rngs: nnx.Rngs) -> None:
        config.require(config.start_id < vocab_size, "start_id", f"be below {vocab_size}")
        self.config = config
        normal = nnx.initializers.normal(config.dim**-0.5)
        # One table serves both inputs, and the logits if they are tied.
        self.embedding = nnx.Embed(vocab_size, config.dim, embedding_init=normal, rngs=rngs)
        stack_input, relative, rotary = position_encoding(config)
        self.encoder_input = stack_input(config, rngs=rngs)
        self.encoder = nnx.List(
            EncoderLayer(config, rotary=rotary, rngs=rngs) for _ in range(config.encoder_layers)
        )
        self.encoder_norm = Norm(config, rngs=rngs) if config.norm == "pre" else None
        self.decoder_input = stack_input(config, rngs=rngs)
        self.decoder = nnx.List(
            DecoderLayer(config, rotary=rotary, rngs=rngs) for _ in range(config.decoder_layers)
        )
        self.decoder_norm = Norm(config, rngs=rngs) if config.norm == "pre" else None
        if config.logits_bias:
            self.logits_bias = nnx.Param(jnp.zeros(vocab_size))
        if not config.tied_output:
            self.output_embedding = nnx.Param(normal(rngs.params(), (vocab_size, config.dim)))
        self.encoder_relative = relative(config, causal=False, rngs=rngs) if relative else None
        self.decoder_relative = relative(config, causal=True, rngs=rngs) if relative else None
        if config.init == "copying":
            _start_copying(self, rngs)
        # These come last, so that all other weights start the same with any such encoding.
        own = OwnPositions if config.positions else None
        self.encoder_positions = own(config, causal=False, rngs=rngs) if own else None
        self.decoder_positions = own(config, causal=True, rngs=rngs) if own else None

    def __call__(
        self, source_BS: Array, source_length_B: Array, target_BT: Array, key: Array | None = None
    ) -> Array:
        """Teacher-forced logits [B, T, V] for `target_BT`. With a key, dropout is on."""
        encoded_BSD = self.encode(source_BS, source_length_B, key)
        return self.decode(encoded_BSD, source_length_B, target_BT, key)

    def encode(
        self,
        source_BS: Array,
        length_B: Array,
        key: Array | None = None,
        *,
        rematerialize: bool = False,
    ) -> Array:
        """The encoder's output, [B, S, D]."""
        width, dropout = source_BS.shape[1], self._dropout(key)
        self.config.check_length("training.source_length or search.source_length", width)
        x_BSD, position_S = self._embed(source_BS), jnp.arange(width)
        bias = self.encoder_relative(width) if self.encoder_relative else None
        if own := self.encoder_positions:
            x_BSD, bias = own.add(x_BSD, position_S), own.bias(position_S, position_S)
        x_BSD = self.encoder_input(x_BSD, position_S, width, dropout)
        for layer in self.encoder:
            x_BSD = _run(layer, (x_BSD, length_B), bias, dropout, rematerialize)
        return self._stack_output(x_BSD, self.encoder_norm, dropout)

    def decode(
        self, encoded_BSD: Array, length_B: Array, target_BT: Array, key: Array | None = None
    ) -> Array:
        """Teacher-forced logits [B, T, V]. Given `encode`'s key, it still draws other masks."""
        return self.logits(self.force(encoded_BSD, length_B, target_BT, key))

    def force(
        self,
        encoded_BSD: Array,
        length_B: Array,
        target_BT: Array,
        key: Array | None = None,
        *,
        rematerialize: bool = False,
    ) -> Array:
        """The decoder's output under teacher forcing, [B, T, D]."""
        width, dropout = target_BT.shape[1], self._dropout(key)
        self.config.check_length("training.target_length", width)
        # The encoder draws at most so many masks from the same key, and none may be used twice.
        dropout.skip(1 + 4 * self.config.encoder_layers + self.config.final_dropout)
        input_BT = jnp.roll(target_BT, 1, axis=1).at[:, 0].set(self.config.start_id)
        x_BTD = self._embed_target(input_BT, jnp.arange(width), width, dropout)
        bias = self.decoder_relative(width) if self.decoder_relative else None
        if self.decoder_positions:
            bias = self.decoder_positions.bias(jnp.arange(width), jnp.arange(width))
        for layer in self.decoder:
            x_BTD = _run(layer, (x_BTD, encoded_BSD, length_B), bias, dropout, rematerialize)
        return self._stack_output(x_BTD, self.decoder_norm, dropout)

    def logits(self, x: Array) -> Array:
        """[..., V] from either stack's output, [..., D]."""
        return self.output_layer(x)

    @property
    def output_layer(self) -> OutputLayer:
        bias_V = jax.lax.stop_gradient(self.logits_bias[...]) if self.config.logits_bias else None
        table_VD = self.embedding.embedding if self.config.tied_output else self.output_embedding
        layer = ScaledOutputLayer if self.config.scale_output else OutputLayer
        return layer(table_VD[...], bias_V, transposed=True)

    def start(self, batch: Batch, hypotheses: int, max_length: int) -> tuple[Memory, Cache]:
        length_B = batch["source_length"]
        return self._start(self.encode(batch["source"], length_B), length_B, hypotheses, max_length)

    def step(
        self, memory: Memory, state: Cache, token_BN: Array, position: Array
    ) -> tuple[Array, Cache]:
        logits_BNV, state = self.step_logits(memory, state, token_BN, position)
        return logits_BNV - log_normalizer(logits_BNV), state

    def step_logits(
        self, memory: Memory, state: Cache, token_BN: Array, position: Array
    ) -> tuple[Array, Cache]:
        x_BND, state = self._advance(memory, state, token_BN, position)
        return self.output_layer.of_few(x_BND), state

    def attention_along(self, batch: Batch, target_BT: Array) -> tuple[Array, Array | None]:
        return cross_attention(self, batch, target_BT), None

    def _start(
        self, encoded_BSD: Array, length_B: Array, hypotheses: int, max_length: int
    ) -> tuple[Memory, Cache]:
        self.config.check_length("search.max_length", max_length)
        heads = self.config.heads
        sources = [split(layer.cross_attention.project(encoded_BSD)) for layer in self.decoder]
        rows, entries = len(length_B), max_length * hypotheses
        empty = jnp.zeros((rows, 1, heads, entries, self.config.head_size), encoded_BSD.dtype)
        own = [KeyValues(empty, empty) for _ in self.decoder]
        memory = Memory(sources, length_mask(length_B, encoded_BSD.shape[1])[:, None])
        return memory, Cache(own, jnp.zeros((rows, hypotheses, entries), bool))

    def _advance(
        self, memory: Memory, state: Cache, token_BN: Array, position: Array
    ) -> tuple[Array, Cache]:
        """The decoder's output for one step, [B, N, D], and the cache with that step in it."""
        hypotheses, entries = state.mask_BNC.shape[1:]
        limit, first, layers = entries // hypotheses, position * hypotheses, []
        x_BND = self._embed_target(token_BN, position, limit, Dropout())
        bias = None
        if self.decoder_relative:
            bias = self.decoder_relative.behind(position - jnp.arange(entries) // hypotheses, limit)
        if self.decoder_positions:
            key_C = jnp.arange(entries) // hypotheses
            bias = self.decoder_positions.bias(jnp.atleast_1d(position), key_C)
        mask_BNC = with_own_entries(state.mask_BNC, first)
        for layer, source, own in zip(self.decoder, memory.layers, state.layers, strict=True):
            x_BND, own = layer.step(x_BND, source, memory.mask_B1S, own, mask_BNC, first, bias)
            layers.append(own)
        return self._stack_output(x_BND, self.decoder_norm, Dropout()), Cache(layers, mask_BNC)

    def _stack_output(self, x: Array, norm: Norm | None, dropout: Dropout) -> Array:
        x = norm(x) if norm else x
        return dropout(x, shared_axes=ALL_POSITIONS) if self.config.final_dropout else x

    def _dropout(self, key: Array | None) -> Dropout:
        return Dropout(self.config.dropout, key, share=self.config.share_dropout_masks)

    def _embed(self, ids: Array) -> Array:
        # The look-up is in float32, so that a frequent token's gradients are summed in float32.
        table_VD = whole(self.embedding.embedding[...])
        x = jnp.take(table_VD.astype(jnp.float32), ids, axis=0) * self.config.embedding_scale
        return x.astype(table_VD.dtype)

    def _embed_target(self, ids: Array, position: Array, limit: int, dropout: Dropout) -> Array:
        x = self._embed(ids)
        if self.config.start_vector != "token_embedding":
            # Hugging Face starts from the padding row, which its look-ups never train.
            start = 0.0 if self.config.start_vector == "zero" else jax.lax.stop_gradient(x)
            x = jnp.where(jnp.asarray(position)[..., None] == 0, start, x)
        if self.decoder_positions:
            x = self.decoder_positions.add(x, position)
        return self.decoder_input(x, position, limit, dropout)


def _run(
    layer: EncoderLayer | DecoderLayer,
    inputs: tuple[Array, ...],
    bias: Array | None,
    dropout: Dropout,
    rematerialize: bool,
) -> Array:
    """layer(*inputs, dropout, bias). If asked, the backward pass recomputes its activations."""
    # Rematerializing needs the weights and the bias as one pytree, which Partial is.
    run = jax.tree_util.Partial(type(layer).__call__, layer, bias=bias)
    return dropout.rematerialized(run, *inputs) if rematerialize else run(*inputs, dropout)


def _start_copying(model: Transformer, rngs: nnx.Rngs) -> None:
    """Changes fresh weights into ones from which a small Transformer can copy.

    To go on with a passage, cross-attention must find the token just written in the source, and
    read the one after it. Learning that takes more steps than a small budget has. A shifted head
    (`model.shifted_heads`) only has to match like with like and pass on what it reads, so the
    weights start as those two maps. Olsson et al. (2022) shift keys in this way, and Trockman and
    Kolter (2023) start attention near the identity.
    """
    for stack in (model.encoder, model.decoder):
        for layer in stack:
            layer.self_attention.output.kernel[...] *= _BRANCH
            layer.feedforward.shrink.kernel[...] *= _BRANCH
    # A tied embedding would predict the token just written. With half of the last norm's gains
    # negative that cancels out, while what is read gets the same signs twice, and stays.
    signs_D = jnp.where(jnp.arange(model.config.dim) % 2, -1.0, 1.0)
    for layer in model.decoder:
        _match_and_read(layer.cross_attention, signs_D, rngs)
    last = model.decoder_norm or model.decoder[-1].feedforward.norm
    assert last.scale is not None
    last.scale[...] *= _GAIN * signs_D


def _match_and_read(attention: MultiHeadAttention, signs_D: Array, rngs: nnx.Rngs) -> None:
    shape, orthogonal = attention.key.kernel.shape, jax.nn.initializers.orthogonal()
    compared, carried = orthogonal(rngs.params(), shape), orthogonal(rngs.params(), shape)
    attention.key.kernel[...] = compared
    # This gives the same logits whether or not attention scales them.
    attention.query.kernel[...] = compared * (shape[1] / attention.heads) ** -0.5 / attention.scale
    attention.value.kernel[...] = carried
    attention.output.kernel[...] = _READ * carried.T * signs_D
