"""STRASS's transform, loss and choice of sentences. The encoder is always frozen.

T counts sentences. A sentence of no words is padding.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from sumlab.nn.batch import Batch, Features, Shape
from sumlab.text.rouge_tokens import unicode_tokens
from sumlab.training.task import Losses
from sumlab_zoo.extractive.task import Document, Read, SentenceTask, cosine, unit, weighted_sum
from sumlab_zoo.strass.config import Anchor, StrassSystem

_LEAST_VARIANCE = 1e-10  # Equal sentences, or a lone one, all score 1.


class Transform(nnx.Module):
    """f(d) = W d + b. It starts as the identity, and so as the untrained baseline."""

    def __init__(self, dim: int) -> None:
        self.kernel = nnx.Param(jnp.eye(dim))
        self.bias = nnx.Param(jnp.zeros(dim))

    def __call__(self, document_BD: Array) -> Array:
        return document_BD @ self.kernel[...] + self.bias[...]


class StrassTask(SentenceTask):
    system: StrassSystem

    def init(self, rngs: nnx.Rngs) -> Transform:
        return Transform(self.encoder.dim)

    def labelled(self, examples: Sequence[Read]) -> list[Features]:
        references = [self.read(example.reference) for example, _ in examples]
        vectors, rows = self.vectors(references), self._inputs(examples)
        for row, reference, vectors_TD in zip(rows, references, vectors, strict=True):
            row["reference"] = _words(reference) @ vectors_TD
        return rows

    def collate(self, rows: Sequence[Features], shape: Shape) -> Batch:
        count, dim = self.system.max_sentences, self.encoder.dim
        return self.stack(rows, shape, words=(count,), vectors=(count, dim), reference=(dim,))

    def scores(self, model: Transform, batch: Batch, key: Array | None = None) -> Array:
        return _similarity(model, batch, self.system.search.anchor)

    def loss(self, model: Transform, batch: Batch, key: Array | None) -> Losses:
        system = self.system
        margin_BT = _similarity(model, batch, "transformed") - system.model.threshold
        return selection_loss(
            jax.nn.sigmoid(system.sharpness * margin_BT),
            batch["vectors"],
            batch["words"],
            batch["reference"],
            system.compression_weight,
        )

    def choose(self, model: Transform, examples: Sequence[Read]) -> list[list[int]]:
        threshold = self.system.search.threshold
        threshold = self.system.model.threshold if threshold is None else threshold
        rows = self.labelled(examples) if self.system.oracle else self._inputs(examples)
        return [
            np.flatnonzero(similarity_T[: len(row["words"])] > threshold).tolist()
            for row, similarity_T in zip(rows, self.run(model, rows), strict=True)
        ]

    def _inputs(self, examples: Sequence[Read]) -> list[Features]:
        documents = [document for _, document in examples]
        return [
            document.lengths | {"words": _words(document), "vectors": vectors_TD.ravel()}
            for document, vectors_TD in zip(documents, self.vectors(documents), strict=True)
        ]


def normalized_similarity(vectors_BTD: Array, words_BT: Array, anchor_BD: Array) -> Array:
    """ncos = r / max r, with r = 0.5 + (c − mean c) / std c over a document's cosines c.

    The paper first maps c to (c + 1) / 2, which standardising undoes.
    """
    real_BT, cosines_BT = words_BT > 0, cosine(vectors_BTD, anchor_BD[:, None])

    def mean(x_BT: Array) -> Array:
        count_B1 = jnp.maximum(real_BT.sum(axis=1, keepdims=True), 1)
        return jnp.sum(x_BT, axis=1, keepdims=True, where=real_BT) / count_B1

    centred_BT = jnp.where(real_BT, cosines_BT - mean(cosines_BT), 0)
    variance_B1 = mean(centred_BT**2)
    scale_B1 = jax.lax.rsqrt(jnp.maximum(variance_B1, _LEAST_VARIANCE))
    relative_BT = 0.5 + jnp.where(variance_B1 > _LEAST_VARIANCE, centred_BT * scale_B1, 0)
    # The gradient of `max` looks for equal values, and is NaN if XLA recomputes them another way.
    best_B1 = relative_BT.argmax(axis=1, keepdims=True)
    return relative_BT / jnp.take_along_axis(relative_BT, best_B1, axis=1)


def selection_loss(
    selected_BT: Array,
    vectors_BTD: Array,
    words_BT: Array,
    reference_BD: Array,
    compression_weight: float,
) -> Losses:
    """λ words(summary) / words(d) + (1 − λ) (1 − cos(ŷ, y)), with ŷ = Σ words(s) sel(s) s."""
    taken_BT, words_B = selected_BT * words_BT, words_BT.sum(axis=1)
    compression = jnp.sum(taken_BT.sum(axis=1) / jnp.maximum(words_B, 1))
    distance_B = 1 - cosine(weighted_sum(taken_BT, vectors_BTD), reference_BD)
    distance = jnp.sum(distance_B, where=words_B > 0)
    loss = compression_weight * compression + (1 - compression_weight) * distance
    examples = jnp.sum(words_B > 0, dtype=jnp.float32)
    return {
        "loss": (loss, examples),
        "compression": (compression, examples),
        "distance": (distance, examples),
    }


def _similarity(model: Transform, batch: Batch, anchor: Anchor) -> Array:
    vectors_BTD, words_BT = batch["vectors"], batch["words"]
    # Each sentence weighs by its words, as sent2vec's vector of a text is a mean over words.
    document_BD = unit(weighted_sum(words_BT, vectors_BTD))
    anchor_BD = batch["reference"] if anchor == "reference" else document_BD
    anchor_BD = model(anchor_BD) if anchor == "transformed" else anchor_BD
    return normalized_similarity(vectors_BTD, words_BT, anchor_BD)


def _words(document: Document) -> np.ndarray:
    """Counts words without punctuation, so that a tokenized text has as many as a raw one."""
    return np.array([max(len(unicode_tokens(text)), 1) for text in document.sentences], np.float32)
