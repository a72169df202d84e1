"""Siamese networks: one function gives the vector of a document, a candidate or a reference.

Each has its own features, and gives [B, D] for the documents and [B, K + 1, D] for the candidates
followed by the reference. Where there is no reference, as when summarizing, that last is unused.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from sumlab.nn.batch import Batch, Features, Shape, pad
from sumlab_zoo.encoder.encoder import Encoder
from sumlab_zoo.extractive.config import Document, frozen_vectors, piece_counts, read_document
from sumlab_zoo.extractive.task import lengths, stack, weighted_sum
from sumlab_zoo.matchsum.candidates import Candidate
from sumlab_zoo.matchsum.config import MatchSumSystem

# Adam moves every weight alike, and a rate that suits two lone scalars would overfit a matrix.
_MATRIX_SCALE = 0.01
_TYPICAL_PIECES = 64  # Of a summary.


class Match(NamedTuple):
    text: str
    sentences: Sequence[str]  # Those that the extractor saw.
    candidates: Sequence[Candidate]
    reference: str = ""


class SiameseBert(nnx.Module):
    """The paper's: a text's vector is the last layer at its first token."""

    def __init__(self, system: MatchSumSystem, encoder: Encoder, *, rngs: nnx.Rngs) -> None:
        self.rematerialize = system.training.rematerialize
        self.encoder = encoder.module(rngs)

    def __call__(self, batch: Batch, key: Array | None) -> tuple[Array, Array]:
        keys = (None, None) if key is None else jax.random.split(key)
        ids_BKT = batch["texts"]
        document_BD = self._vectors(batch["source"], batch["source_length"], keys[0])
        texts_ND = self._vectors(
            ids_BKT.reshape(-1, ids_BKT.shape[-1]), batch["text_lengths"].ravel(), keys[1]
        )
        return document_BD, texts_ND.reshape(*ids_BKT.shape[:2], -1)

    def length_term(self, batch: Batch) -> Array:
        """None is needed, since the encoder reads each text whole."""
        return jnp.zeros_like(batch["text_lengths"][:, :-1], jnp.float32)

    def _vectors(self, ids_NS: Array, length_N: Array, key: Array | None) -> Array:
        return self.encoder(ids_NS, length_N, key, rematerialize=self.rematerialize)[:, 0]

    @staticmethod
    def features(
        matches: Sequence[Match], system: MatchSumSystem, encoder: Encoder
    ) -> list[Features]:
        def of(match: Match) -> Features:
            texts = [" ".join(match.sentences[i] for i in found) for found in match.candidates]
            source, *rest = (
                encoder.encode(" ".join(text.split()))
                for text in (match.text, *texts, match.reference)
            )
            return {
                "source": source[: system.training.source_length],
                "source_length": [len(source) + 2],
                "target_length": [max(map(len, rest)) + 2],
                "texts": [id_ for ids in rest for id_ in ids],
                "text_ends": np.cumsum([len(ids) for ids in rest], dtype=np.int32),
            }

        return list(map(of, matches))

    @staticmethod
    def collate(
        rows: Sequence[Features], shape: Shape, system: MatchSumSystem, encoder: Encoder
    ) -> Batch:
        slots, width = system.candidates.count + 1, shape.target_length
        texts: list[list[int]] = []
        for row in rows:
            parts = np.split(np.asarray(row["texts"], np.int32), row["text_ends"][:-1])
            *candidates, reference = (encoder.frame(ids.tolist(), width) for ids in parts)
            texts += [*candidates, *[[]] * (slots - len(parts)), reference]
        sources = [encoder.frame(row["source"], shape.source_length) for row in rows]
        batch = lengths(rows, shape)
        batch["source"], _ = pad(sources, shape.rows, shape.source_length)
        ids_NT, length_N = pad(texts, shape.rows * slots, width)
        batch["texts"] = ids_NT.reshape(shape.rows, slots, width)
        return batch | {"text_lengths": length_N.reshape(shape.rows, slots)}


class SiamesePooling(nnx.Module):
    """For a frozen encoder: a text's vector is a learnt mean of its sentences', transformed.

    A sentence weighs by its length, its vector and its place in that text. Untrained, only length
    counts. Here T counts sentences.
    """

    def __init__(self, system: MatchSumSystem, encoder: Encoder, *, rngs: nnx.Rngs) -> None:
        self.salience_D = nnx.Param(jnp.zeros(encoder.dim))
        self.place_decay = nnx.Param(jnp.zeros(()))
        self.length_power = nnx.Param(jnp.ones(()))
        self.change_DD = nnx.Param(jnp.zeros((encoder.dim, encoder.dim)))
        self.length_weights = nnx.Param(jnp.zeros(2))

    def __call__(self, batch: Batch, key: Array | None) -> tuple[Array, Array]:
        each_candidate = jax.vmap(self._vector, in_axes=(None, 1), out_axes=1)
        candidates_BKD = each_candidate(batch["kept_vectors"], batch["candidate_pieces"])
        reference_BD = self._vector(batch["reference_vectors"], batch["reference_pieces"])
        texts_BKD = jnp.concatenate([candidates_BKD, reference_BD[:, None]], axis=1)
        return self._vector(batch["vectors"], batch["pieces"]), texts_BKD

    def length_term(self, batch: Batch) -> Array:
        """[B, K]: a parabola in each candidate's log length, which a mean of vectors hides.

        Without it the longest candidates win, since more sentences are always more like the whole.
        """
        log_BK = jnp.log(jnp.maximum(batch["candidate_pieces"].sum(-1), 1) / _TYPICAL_PIECES)
        return self.length_weights[0] * log_BK + self.length_weights[1] * log_BK**2

    def _vector(self, vectors_BTD: Array, pieces_BT: Array) -> Array:
        """A sentence of no pieces is not in the text."""
        place_BT = jnp.maximum(jnp.cumsum(pieces_BT > 0, axis=-1), 1)
        logits_BT = vectors_BTD @ self.salience_D[...] - self.place_decay * jnp.log(place_BT)
        logits_BT += self.length_power * jnp.log(jnp.maximum(pieces_BT, 1))
        mean_BD = weighted_sum(jax.nn.softmax(logits_BT, where=pieces_BT > 0), vectors_BTD)
        return mean_BD + _MATRIX_SCALE * mean_BD @ self.change_DD[...]

    @staticmethod
    def features(
        matches: Sequence[Match], system: MatchSumSystem, encoder: Encoder
    ) -> list[Features]:
        limits = system.training.source_length, system.max_sentences
        rows: list[Features] = []
        texts: list[tuple[Features, str, Document]] = []
        for match in matches:
            kept = sorted({index for found in match.candidates for index in found})
            sentences = [match.sentences[index] for index in kept]
            pool = Document(sentences, encoder.encode_words(sentences), 0, False)
            document = read_document(match.text, encoder, *limits)
            reference = read_document(match.reference, encoder, *limits)
            holds_KT = np.zeros((len(match.candidates), system.candidates.keep), np.float32)
            for holds_T, found in zip(holds_KT, match.candidates, strict=True):
                holds_T[: len(kept)] = np.isin(kept, found) * piece_counts(pool)
            row = {
                "source_length": [document.length],
                "target_length": [0],
                "pieces": piece_counts(document),
                "reference_pieces": piece_counts(reference),
                "candidate_pieces": holds_KT.ravel(),
            }
            rows.append(row)
            texts += [(row, "", document), (row, "kept_", pool), (row, "reference_", reference)]
        vectors = frozen_vectors(encoder, [document for _, _, document in texts])
        for (row, prefix, _), vectors_TD in zip(texts, vectors, strict=True):
            row[f"{prefix}vectors"] = vectors_TD.ravel()
        return rows

    @staticmethod
    def collate(
        rows: Sequence[Features], shape: Shape, system: MatchSumSystem, encoder: Encoder
    ) -> Batch:
        sentences, keep = system.max_sentences, system.candidates.keep
        sizes = {
            "pieces": (sentences,),
            "vectors": (sentences, encoder.dim),
            "reference_pieces": (sentences,),
            "reference_vectors": (sentences, encoder.dim),
            "candidate_pieces": (system.candidates.count, keep),
            "kept_vectors": (keep, encoder.dim),
        }
        arrays = {name: stack(rows, name, (shape.rows, *size)) for name, size in sizes.items()}
        return lengths(rows, shape) | arrays
