"""The levels of grid beam search (Hokamp and Liu 2017), which hold it to a row's phrases.

A row's phrases have C tokens in all. A hypothesis's level is the number of them that it still
lacks, and each of the L = C + 1 levels has a beam of its own. Only level 0 may end.

The paper counts a phrase only where it was forced. Here the level follows from the tokens alone:
a phrase counts however it came, may overlap another, and may be begun and given up. So no text is
in the grid twice, and a wide grid is an exhaustive search.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from sumlab.decoding.rules import best_in_each


class Phrases(NamedTuple):
    """Each row's phrases, end to end."""

    token_BC: Array
    depth_BC: Array  # The token's place in its phrase, from 1. Padding has 0.
    last_BC: Array  # Where its phrase's last token is.

    @classmethod
    def of(cls, rows: Sequence[Sequence[Sequence[int]]], size: int = 0) -> Self:
        """Every row must have as many tokens as the others, or at most `size`.

        Padding repeats the first token, and counts as met from the start.
        """

        def columns(phrases: Sequence[Sequence[int]]) -> list[tuple[int, int, int]]:
            found: list[tuple[int, int, int]] = []
            for phrase in phrases:
                last = len(found) + len(phrase) - 1
                found += [(token, depth, last) for depth, token in enumerate(phrase, 1)]
            return found + [(phrases[0][0], 0, 0)] * (size - len(found))

        return cls(*np.array([columns(row) for row in rows], np.int32).transpose(2, 0, 1))


class Progress(NamedTuple):
    matched_BNC: Array  # Whether the text ends in this token's phrase, as far as this token.
    met_BNC: Array  # Whether this token's phrase has occurred, and its last word has ended.


class Grid(NamedTuple):
    phrases: Phrases
    # With subwords, the tokens that lengthen a word. "article" does not hold the word "art".
    continues_V: Array | np.ndarray | None = None

    @property
    def levels(self) -> int:
        return self.phrases.token_BC.shape[1] + 1

    def start(self, hypotheses: int) -> Progress:
        nothing_BNC = jnp.zeros((len(self.phrases.token_BC), hypotheses, self.levels - 1), bool)
        return Progress(nothing_BNC, nothing_BNC | (self.phrases.depth_BC[:, None] == 0))

    def advance(self, progress: Progress, parent_BN: Array, token_BN: Array) -> Progress:
        """The progress of the hypotheses that add these tokens to these parents."""
        token_B1C, depth_B1C, last_B1C = (x[:, None] for x in self.phrases)
        matched_BNC, met_BNC = (jnp.take_along_axis(x, parent_BN[..., None], 1) for x in progress)
        whole_BNC = jnp.take_along_axis(matched_BNC, last_B1C, 2)
        if self.continues_V is not None:
            whole_BNC &= ~jnp.asarray(self.continues_V)[token_BN][..., None]
        awaited_BNC = (depth_B1C == 1) | jnp.roll(matched_BNC, 1, 2)
        return Progress(awaited_BNC & (token_BN[..., None] == token_B1C), met_BNC | whole_BNC)

    def level(self, progress: Progress) -> Array:
        """The number of phrase tokens that each hypothesis still lacks.

        Of the phrases under way, only the furthest counts. Its next token then always leads one
        level down, so level 0 can be reached within C steps.
        """
        lacking_BNC = ~progress.met_BNC
        depth_BNC = jnp.where(progress.matched_BNC & lacking_BNC, self.phrases.depth_BC[:, None], 0)
        return lacking_BNC.sum(2) - depth_BNC.max(2, initial=0)

    def candidates(
        self, total_BNV: Array, progress: Progress, count: int, end: int
    ) -> tuple[Array, Array, Array]:
        """Each level's highest totals, best first, with their parents and tokens: [B, L, K]."""
        rows, hypotheses, _ = total_BNV.shape
        total_BM, token_BM = (x.reshape(rows, -1) for x in self._offers(total_BNV, count))
        parent_M = jnp.repeat(jnp.arange(hypotheses), total_BM.shape[1] // hypotheses)
        level_BM = self.level(self.advance(progress, parent_M[None], token_BM))
        total_BM = jnp.where((token_BM == end) & (level_BM > 0), -jnp.inf, total_BM)
        on_level_BLM = level_BM[:, None] == jnp.arange(self.levels)[:, None]
        total_BLM = jnp.where(on_level_BLM, total_BM[:, None], -jnp.inf)
        total_BLK, place_BLK = jax.lax.top_k(total_BLM, count)
        return total_BLK, parent_M[place_BLK], jnp.take_along_axis(token_BM[:, None], place_BLK, 2)

    def _offers(self, total_BNV: Array, count: int) -> tuple[Array, Array]:
        """The totals and tokens, [B, N, M], that could be among a level's best.

        They are the phrases' tokens, and the best of the others. Those others all lead to one
        level, or to two if some of them continue a word.
        """
        token_BC = self.phrases.token_BC
        repeated_BC = jnp.tril(token_BC[:, :, None] == token_BC[:, None], -1).any(2)
        own_BNC = jnp.take_along_axis(total_BNV, token_BC[:, None], 2)
        totals = [jnp.where(repeated_BC[:, None], -jnp.inf, own_BNC)]
        tokens = [jnp.broadcast_to(token_BC[:, None], own_BNC.shape)]
        for kind_V in (
            (True,) if self.continues_V is None else (self.continues_V, ~self.continues_V)
        ):
            of_kind_BNV = jnp.where(kind_V, total_BNV, -jnp.inf)
            total_BNK, token_BNK = best_in_each(of_kind_BNV, count + self.levels - 1)
            offered_BNK = (token_BNK[..., None] == token_BC[:, None, None]).any(3)
            totals.append(jnp.where(offered_BNK, -jnp.inf, total_BNK))
            tokens.append(token_BNK)
        return jnp.concatenate(totals, 2), jnp.concatenate(tokens, 2)
