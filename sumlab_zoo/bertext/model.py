"""Sentence vectors, a Transformer over them, and a logit for each."""

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from pegasus_gsg.layers import EncoderLayer, Norm
from pegasus_gsg.transformer import sinusoids
from sumlab.nn.dropout import Dropout
from sumlab.nn.masks import length_mask
from sumlab.training.batch import Batch
from sumlab_zoo.bertext.config import BertExtConfig
from sumlab_zoo.encoder.encoder import Encoder
from sumlab_zoo.extractive.vectors import cosine, weighted_sum

_TYPICAL_PIECES = 25


class BertExt(nnx.Module):
    """Here T counts sentences."""

    def __init__(self, config: BertExtConfig, encoder: Encoder, *, rngs: nnx.Rngs) -> None:
        layer = config.layer()
        self.config = config
        self.encoder = None if config.frozen else encoder.module(rngs)
        self.context = nnx.Linear(2, config.dim, rngs=rngs) if config.frozen else None
        resized = config.frozen or config.dim != encoder.dim
        self.project = nnx.Linear(encoder.dim, config.dim, rngs=rngs) if resized else None
        self.layers = nnx.List(EncoderLayer(layer, rngs=rngs) for _ in range(config.layers))
        self.norm = Norm(layer, rngs=rngs)
        self.score = nnx.Linear(config.dim, 1, rngs=rngs)

    def __call__(self, batch: Batch, key: Array | None, rematerialize: bool = False) -> Array:
        """Logits, [B, T]."""
        keys = (None, None) if key is None else jax.random.split(key)
        dropout = Dropout(self.config.dropout, keys[0], share=False)
        if self.encoder is None:
            x_BTD = self._from_vectors(batch["vectors"], batch["pieces"], dropout)
        else:
            x_BTD = self._from_tokens(batch, keys[1], rematerialize)
        x_BTD += sinusoids(x_BTD.shape[1], self.config.layer()).astype(x_BTD.dtype)
        for layer in self.layers:
            x_BTD = layer(x_BTD, batch["sentences"], dropout)
        return self.score(self.norm(x_BTD))[..., 0].astype(jnp.float32)

    def _from_tokens(self, batch: Batch, key: Array | None, rematerialize: bool) -> Array:
        """Each sentence's [CLS], from one pass over the document with alternating segments."""
        assert self.encoder is not None
        ids_BS, start_BT = batch["source"], batch["starts"]
        begun_BST = jnp.arange(ids_BS.shape[1])[:, None] >= start_BT[:, None]
        real_BT = length_mask(batch["sentences"], start_BT.shape[1])
        segment_BS = (jnp.sum(begun_BST & real_BT[:, None], axis=-1) - 1) % 2
        tokens_BSD = self.encoder(
            ids_BS, batch["source_length"], key, segment_BS, rematerialize=rematerialize
        )
        x_BTD = jnp.take_along_axis(tokens_BSD, start_BT[..., None], axis=1)
        return x_BTD if self.project is None else self.project(x_BTD)

    def _from_vectors(self, vectors_BTD: Array, pieces_BT: Array, dropout: Dropout) -> Array:
        """A unit vector of a lone sentence shows neither its length nor how central it is."""
        assert self.project is not None and self.context is not None
        centrality_BT = cosine(vectors_BTD, weighted_sum(pieces_BT, vectors_BTD)[:, None])
        length_BT = jnp.log(jnp.maximum(pieces_BT, 1) / _TYPICAL_PIECES)
        dtype = self.project.kernel.dtype
        context_BT2 = jnp.stack([4 * (centrality_BT - 0.5), length_BT], axis=-1).astype(dtype)
        return self.project(dropout(vectors_BTD.astype(dtype))) + self.context(context_BT2)
