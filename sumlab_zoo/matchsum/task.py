"""MatchSum's pipeline: the extractor's ranking, its candidates, and the match among them."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from sumlab.base.errors import InputError
from sumlab.nn.batch import Batch, Features, Shape, pad
from sumlab.nn.layers import length_mask
from sumlab.systems.models import restore
from sumlab.training.task import Losses
from sumlab_zoo.bertext.task import BertExtTask
from sumlab_zoo.encoder.encoder import Encoder
from sumlab_zoo.extractive.config import Document
from sumlab_zoo.extractive.task import Read, SentenceTask, cosine
from sumlab_zoo.matchsum.candidates import Candidate, make_candidates, mean_rouge
from sumlab_zoo.matchsum.config import MatchSumSystem
from sumlab_zoo.matchsum.matchers import Match, SiameseBert, SiamesePooling

# § The two margin losses, as the authors' code has them.


def margin_losses(
    scores_BK: Array,
    gold_B: Array,
    count_B: Array,
    gold_margin: float,
    rank_margin: float,
    offset_BK: Array | float = 0.0,
) -> Losses:
    """The first `count_B` = K candidates are real, and sorted by ROUGE, best first.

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


class MatchSumTask(SentenceTask):
    system: MatchSumSystem

    def __init__(self, system: MatchSumSystem, encoder: Encoder, extractor: Path) -> None:
        super().__init__(system, encoder)
        self._extractor_folder = extractor
        self._matcher = SiamesePooling if system.model.frozen else SiameseBert
        if not system.model.frozen:
            encoder.check_length("training.source_length", system.training.source_length)
            encoder.check_length("training.target_length", system.training.target_length)

    def init(self, rngs: nnx.Rngs) -> nnx.Module:
        return self._matcher(self.system, self.encoder, rngs=rngs)

    def read(self, text: str) -> Document:
        """As the extractor does, since candidates are made of the sentences that it sees."""
        return self._extractor[0].read(text)

    def feature_settings(self) -> dict[str, Any]:
        own = {"frozen": self.system.model.frozen, **dataclasses.asdict(self.system.candidates)}
        return super().feature_settings() | own

    def labelled(self, examples: Sequence[Read]) -> list[Features]:
        """Only here are candidates sorted by ROUGE: at test time a tie would then be an oracle."""
        matches = []
        for (example, _), match in zip(examples, self._matches(examples), strict=True):
            rouge_K = mean_rouge(match.sentences, match.candidates, example.references)
            best_first = [match.candidates[k] for k in np.argsort(-rouge_K, kind="stable")]
            matches.append(match._replace(candidates=best_first, reference=example.reference))
        return self._features(matches)

    def collate(self, rows: Sequence[Features], shape: Shape) -> Batch:
        counts_B1, _ = pad([row["candidates"] for row in rows], shape.rows, 1)
        batch = self._matcher.collate(rows, shape, self.system, self.encoder)
        return batch | {"candidates": counts_B1[:, 0]}

    def scores(self, model: Any, batch: Batch, key: Array | None = None) -> Array:
        return cosines(model, batch, key)[:, :-1] + model.length_term(batch)

    def loss(self, model: Any, batch: Batch, key: Array | None) -> Losses:
        cosine_BK, count_B = cosines(model, batch, key), batch["candidates"]
        margins = self.system.gold_margin, self.system.rank_margin
        term_BK = model.length_term(batch)
        losses = margin_losses(cosine_BK[:, :-1], cosine_BK[:, -1], count_B, *margins, term_BK)
        scores_BK = cosine_BK[:, :-1] + term_BK
        real_BK = jnp.arange(scores_BK.shape[1]) < count_B[:, None]
        rank_B = 1 + jnp.argmax(jnp.where(real_BK, scores_BK, -jnp.inf), axis=1)
        rank = jnp.sum(rank_B, where=count_B > 0, dtype=jnp.float32)
        return losses | {"chosen_rank": (rank, losses["loss"][1])}

    def choose(self, model: Any, examples: Sequence[Read]) -> list[Candidate]:
        matches = self._matches(examples)
        return [
            match.candidates[int(np.argmax(scores_K[: len(match.candidates)]))]
            for match, scores_K in zip(
                matches, self.run(model, self._features(matches)), strict=True
            )
        ]

    def _matches(self, examples: Sequence[Read]) -> list[Match]:
        task, extractor = self._extractor
        rankings = task.rankings(extractor, [document for _, document in examples])
        return [
            Match(
                example.text, document.sentences, make_candidates(ranking, self.system.candidates)
            )
            for (example, document), ranking in zip(examples, rankings, strict=True)
        ]

    def _features(self, matches: Sequence[Match]) -> list[Features]:
        rows = self._matcher.features(matches, self.system, self.encoder)
        return [
            row | {"candidates": [len(match.candidates)]}
            for row, match in zip(rows, matches, strict=True)
        ]

    @functools.cached_property
    def _extractor(self) -> tuple[BertExtTask, Any]:
        task, model = restore(self._extractor_folder)
        if not isinstance(task, BertExtTask):
            raise InputError(f"MatchSum's extractor, {self._extractor_folder}, must be a bertext.")
        return task, model


def cosines(model: Any, batch: Batch, key: Array | None = None) -> Array:
    """[B, K + 1]: of the document with each candidate, and then with the reference."""
    document_BD, texts_BKD = model(batch, key)
    return cosine(document_BD[:, None], texts_BKD)
