"""MatchSum's networks and task: an extractor's ranking, its candidates, and the best match.

Both networks are Siamese: one function gives the vector of a document, a candidate or a reference.
Each returns [B, D] for the documents and [B, K + 1, D] for the candidates followed by the
reference. When summarizing there is no reference, and that last vector is unused.
"""

import abc
import dataclasses
import functools
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.nn.batch import Batch, Features, Shape, pad
from sumlab.nn.layers import length_mask
from sumlab.systems.models import restore
from sumlab.training.task import Losses
from sumlab_zoo.bertext.task import BertExtTask
from sumlab_zoo.encoder.encoder import Encoder
from sumlab_zoo.extractive.task import Document, Read, SentenceTask, cosine, weighted_sum
from sumlab_zoo.matchsum.candidates import Candidate, make_candidates, mean_rouge
from sumlab_zoo.matchsum.config import MatchSumSystem

# Adam moves every weight by about the same amount, and a rate that suits the few scalars would
# overfit the matrix. This slows the matrix down.
_MATRIX_SCALE = 0.01
_TYPICAL_PIECES = 64  # Of a summary.


class Match(NamedTuple):
    text: str
    sentences: Sequence[str]  # Those that the extractor saw.
    candidates: Sequence[Candidate]
    reference: str = ""


class SiameseBert(nnx.Module):
    """The paper's network, where a text's vector is the last layer at its first token."""

    def __init__(self, system: MatchSumSystem, encoder: Encoder, *, rngs: nnx.Rngs) -> None:
        self.rematerialize = system.training.choice.rematerialize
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


class SiamesePooling(nnx.Module):
    """For a frozen encoder: a text's vector is a learnt mean of its sentences', transformed.

    A sentence weighs by its length, its vector and its place in that text. Untrained, only length
    counts. Here T counts sentences.
    """

    def __init__(self, dim: int) -> None:
        self.salience_D = nnx.Param(jnp.zeros(dim))
        self.place_decay = nnx.Param(jnp.zeros(()))
        self.length_power = nnx.Param(jnp.ones(()))
        self.change_DD = nnx.Param(jnp.zeros((dim, dim)))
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


class MatchSumTask(SentenceTask):
    """A subclass for each network makes that network's inputs."""

    system: MatchSumSystem

    def __init__(self, system: MatchSumSystem, encoder: Path, extractor: Path) -> None:
        super().__init__(system, encoder)
        self._extractor_folder = extractor
        if system.tuned_parts:
            self.encoder.check_length("training.target_length", system.training.target_length)

    @abc.abstractmethod
    def _features(self, matches: Sequence[Match]) -> list[Features]:
        """Each has the number of its `candidates`, besides what the network reads."""

    def read_all(self, examples: Sequence[Example]) -> dict[int, Read]:
        """Reads as the extractor does, since candidates are made of the sentences that it sees."""
        return self._extractor[0].read_all(examples)

    def feature_settings(self) -> dict[str, Any]:
        own = {"frozen": self.system.model.frozen, **dataclasses.asdict(self.system.candidates)}
        return super().feature_settings() | own

    def labelled(self, examples: Sequence[Read]) -> list[Features]:
        """Sorts the candidates by ROUGE. Summarizing must not, or a tie would pick the best one."""
        matches = []
        for (example, _), match in zip(examples, self._matches(examples), strict=True):
            rouge_K = mean_rouge(match.sentences, match.candidates, example.references)
            best_first = [match.candidates[k] for k in np.argsort(-rouge_K, kind="stable")]
            matches.append(match._replace(candidates=best_first, reference=example.reference))
        return self._features(matches)

    def collate(self, rows: Sequence[Features], shape: Shape) -> Batch:
        counts_B1, _ = pad([row["candidates"] for row in rows], shape.rows, 1)
        return {"candidates": counts_B1[:, 0]}

    def scores(self, model: Any, batch: Batch, key: Array | None = None) -> Array:
        return cosines(model, batch, key)[:, :-1] + model.length_term(batch)

    def loss(self, model: Any, batch: Batch, key: Array | None) -> Losses:
        cosine_BK, count_B = cosines(model, batch, key), batch["candidates"]
        margins = self.system.gold_margin, self.system.rank_margin
        term_BK = model.length_term(batch)
        losses = margin_losses(cosine_BK[:, :-1], cosine_BK[:, -1], count_B, *margins, term_BK)
        scores_BK = cosine_BK[:, :-1] + term_BK
        real_BK = length_mask(count_B, scores_BK.shape[1])
        rank_B = 1 + jnp.argmax(jnp.where(real_BK, scores_BK, -jnp.inf), axis=1)
        rank = jnp.sum(rank_B, where=count_B > 0, dtype=jnp.float32)
        return losses | {"chosen_rank": (rank, losses["loss"][1])}

    def choose(self, model: Any, examples: Sequence[Read]) -> list[Candidate]:
        matches = self._matches(examples)
        scores = self.run(model, self._features(matches))
        return [
            match.candidates[int(np.argmax(scores_K[: len(match.candidates)]))]
            for match, scores_K in zip(matches, scores, strict=True)
        ]

    def _matches(self, examples: Sequence[Read]) -> list[Match]:
        (task, extractor), sizes = self._extractor, self.system.candidates
        rankings = task.rankings(extractor, [document for _, document in examples])
        return [
            Match(example.text, document.sentences, make_candidates(ranking, sizes))
            for (example, document), ranking in zip(examples, rankings, strict=True)
        ]

    @functools.cached_property
    def _extractor(self) -> tuple[BertExtTask, Any]:
        task, model = restore(self._extractor_folder)
        if not isinstance(task, BertExtTask):
            raise InputError(f"MatchSum's extractor, {self._extractor_folder}, must be a bertext.")
        return task, model


class BertTask(MatchSumTask):
    def init(self, rngs: nnx.Rngs) -> SiameseBert:
        return SiameseBert(self.system, self.encoder, rngs=rngs)

    def collate(self, rows: Sequence[Features], shape: Shape) -> Batch:
        slots, width = self.system.candidates.count + 1, shape.target_length
        texts: list[list[int]] = []
        for row in rows:
            parts = np.split(np.asarray(row["texts"], np.int32), row["text_ends"][:-1])
            *candidates, reference = (self.encoder.frame(ids.tolist(), width) for ids in parts)
            texts += [*candidates, *[[]] * (slots - len(parts)), reference]
        sources = [self.encoder.frame(row["source"], shape.source_length) for row in rows]
        batch = super().collate(rows, shape) | self.stack(rows, shape)
        batch["source"], _ = pad(sources, shape.rows, shape.source_length)
        ids_NT, length_N = pad(texts, shape.rows * slots, width)
        batch["texts"] = ids_NT.reshape(shape.rows, slots, width)
        return batch | {"text_lengths": length_N.reshape(shape.rows, slots)}

    def _features(self, matches: Sequence[Match]) -> list[Features]:
        def of(match: Match) -> Features:
            texts = [" ".join(match.sentences[i] for i in found) for found in match.candidates]
            source, *rest = (
                self.encoder.encode(" ".join(text.split()))
                for text in (match.text, *texts, match.reference)
            )
            return {
                "source": source[: self.system.training.source_length],
                "source_length": [len(source) + 2],
                "target_length": [max(map(len, rest)) + 2],
                "texts": [id_ for ids in rest for id_ in ids],
                "text_ends": np.cumsum([len(ids) for ids in rest], dtype=np.int32),
                "candidates": [len(match.candidates)],
            }

        return list(map(of, matches))


class PoolingTask(MatchSumTask):
    def init(self, rngs: nnx.Rngs) -> SiamesePooling:
        return SiamesePooling(self.encoder.dim)

    def collate(self, rows: Sequence[Features], shape: Shape) -> Batch:
        count, candidates, dim = self.system.max_sentences, self.system.candidates, self.encoder.dim
        return super().collate(rows, shape) | self.stack(
            rows,
            shape,
            pieces=(count,),
            vectors=(count, dim),
            reference_pieces=(count,),
            reference_vectors=(count, dim),
            candidate_pieces=(candidates.count, candidates.keep),
            kept_vectors=(candidates.keep, dim),
        )

    def _features(self, matches: Sequence[Match]) -> list[Features]:
        rows: list[Features] = []
        texts: list[Document] = []  # Three for each row. The encoder reads them all together.
        for match in matches:
            kept = sorted({index for found in match.candidates for index in found})
            sentences = [match.sentences[index] for index in kept]
            pool = Document(sentences, self.encoder.encode_words(sentences), 0, False)
            document, reference = self.read(match.text), self.read(match.reference)
            holds_KT = np.zeros((len(match.candidates), self.system.candidates.keep), np.float32)
            for holds_T, found in zip(holds_KT, match.candidates, strict=True):
                holds_T[: len(kept)] = np.isin(kept, found) * pool.piece_counts
            row = document.lengths | {
                "pieces": document.piece_counts,
                "reference_pieces": reference.piece_counts,
                "candidate_pieces": holds_KT.ravel(),
                "candidates": [len(match.candidates)],
            }
            rows.append(row)
            texts += [document, pool, reference]
        places = itertools.product(rows, ("vectors", "kept_vectors", "reference_vectors"))
        for (row, name), vectors_TD in zip(places, self.vectors(texts), strict=True):
            row[name] = vectors_TD.ravel()
        return rows


def margin_losses(
    scores_BK: Array,
    gold_B: Array,
    count_B: Array,
    gold_margin: float,
    rank_margin: float,
    offset_BK: Array | float = 0.0,
) -> Losses:
    """The two margin losses, as the authors' code has them.

    The first `count_B` = K candidates are real, and sorted by ROUGE, best first.

    gold: (1 / K) Σ_i max(0, f_i − f* + γ1)
    rank: Σ_g 1 / (K − g) Σ_i max(0, f_{i+g} − f_i + g γ2), a mean for each gap g

    `offset_BK` adds to f in the rank loss alone. In the other it would only tell references from
    candidates.
    """
    ranks_K = jnp.arange(scores_BK.shape[1])
    real_BK = length_mask(count_B, len(ranks_K))
    over_gold_BK = jax.nn.relu(scores_BK - gold_B[:, None] + gold_margin)
    gold = jnp.sum(over_gold_BK / jnp.maximum(count_B, 1)[:, None], where=real_BK)

    scores_BK = scores_BK + offset_BK
    gap_KK = ranks_K - ranks_K[:, None]  # From the better candidate, by row, to the worse.
    over_better_BKK = jax.nn.relu(scores_BK[:, None] - scores_BK[..., None] + gap_KK * rank_margin)
    pairs_BKK = jnp.maximum(count_B[:, None, None] - gap_KK, 1)
    rank = jnp.sum(over_better_BKK / pairs_BKK, where=(gap_KK > 0) & real_BK[:, None])

    examples = jnp.sum(count_B > 0, dtype=jnp.float32)
    return {
        "loss": (gold + rank, examples),
        "gold_loss": (gold, examples),
        "rank_loss": (rank, examples),
    }


def cosines(model: Any, batch: Batch, key: Array | None = None) -> Array:
    """[B, K + 1]: of the document with each candidate, and then with the reference."""
    document_BD, texts_BKD = model(batch, key)
    return cosine(document_BD[:, None], texts_BKD)
