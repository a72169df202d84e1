"""The two ways to choose evidence. K numbers the sentences, and Q the question's tokens."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jax import Array

from sumlab.nn.batch import Batch
from sumlab.nn.layers import LOG_ZERO
from sumlab.nn.recurrent import GRUCell

END = 0  # The candidate that ends the evidence. The sentences follow it.


class Evidence(NamedTuple):
    """What the reader offers to choose from."""

    sentences_BKD: Array
    mask_BK: Array
    query_BQD: Array
    mask_BQ: Array


class IndependentExtractor(nnx.Module):
    def __init__(self, dim: int, *, rngs: nnx.Rngs) -> None:
        self.logit = nnx.Linear(dim, 1, rngs=rngs)

    def __call__(self, evidence: Evidence) -> Array:
        logits_BK = self.logit(evidence.sentences_BKD)[..., 0].astype(jnp.float32)
        return jnp.where(evidence.mask_BK, logits_BK, LOG_ZERO)

    def losses(self, evidence: Evidence, gold_BK: Array, steps: int) -> dict[str, Array]:
        """Each row's mean cross-entropy over its sentences."""
        entropy_BK = optax.sigmoid_binary_cross_entropy(self(evidence), gold_BK)
        return {"evidence": entropy_BK.sum(1) / jnp.maximum(evidence.mask_BK.sum(1), 1)}


class _Memory(NamedTuple):
    candidates_BKD: Array
    keys_BKD: Array
    query_BQD: Array
    mask_BQ: Array


class _State(NamedTuple):
    summary_BND: Array
    open_BNK: Array


class RecurrentExtractor(nnx.Module):
    """QFE. It is a `StepDecoder` whose vocabulary is `END` and the sentences."""

    def __init__(self, dim: int, *, glimpse: bool, rngs: nnx.Rngs) -> None:
        def linear(outputs: int = dim) -> nnx.Linear:
            return nnx.Linear(dim, outputs, use_bias=False, rngs=rngs)

        self.end = nnx.Param(0.1 * rngs.normal((dim,)))
        self.first = nnx.Linear(dim, dim, rngs=rngs)
        self.cell = GRUCell(dim, dim, rngs=rngs)
        self.sentence, self.summary, self.score = linear(), linear(), linear(1)
        self.has_glimpse = glimpse
        if glimpse:
            self.query, self.glimpse_summary, self.glimpse_score = linear(), linear(), linear(1)
            self.glimpse = linear()

    def start(self, batch: Batch, hypotheses: int, max_length: int) -> tuple[_Memory, _State]:
        sentences_BKD, mask_BK, query_BQD, mask_BQ = batch["evidence"]
        end_B1D = jnp.broadcast_to(self.end[...], sentences_BKD[:, :1].shape)
        candidates_BKD = jnp.concatenate([end_B1D, sentences_BKD], 1)
        query_BQD = self.query(query_BQD) if self.has_glimpse else query_BQD
        memory = _Memory(candidates_BKD, self.sentence(candidates_BKD), query_BQD, mask_BQ)
        state = _State(
            masked_max(self.first(sentences_BKD), mask_BK),
            jnp.pad(mask_BK, ((0, 0), (1, 0)), constant_values=True),
        )
        return memory, jax.tree.map(lambda x: x[:, None].repeat(hypotheses, 1), state)

    def step(
        self, memory: _Memory, state: _State, token_BN: Array, position: Array
    ) -> tuple[Array, _State]:
        state = self._absorb(memory, state, token_BN)
        return jnp.where(state.open_BNK, self._point(memory, state)[0], -jnp.inf), state

    def losses(self, evidence: Evidence, gold_BK: Array, steps: int) -> dict[str, Array]:
        """Each row's sums over its steps. Evidence is a set, so the teacher takes whichever gold
        sentence the model likes best of those left, and then `END`."""
        memory, state = self.start({"evidence": evidence}, 1, steps)
        wanted_BK = jnp.pad(gold_BK, ((0, 0), (1, 0)))

        def teach(carry: tuple[_State, Array], _: None) -> tuple[tuple[_State, Array], Array]:
            state, coverage_BQ = carry
            log_BK, attention_BQ = (x[:, 0] for x in self._point(memory, state))
            left_BK = wanted_BK & state.open_BNK[:, 0]
            taken_B1 = jnp.where(left_BK, log_BK, -jnp.inf).argmax(1, keepdims=True)  # Else END.
            surprise_B = -jnp.take_along_axis(log_BK, taken_B1, 1)[:, 0]
            terms_2B = jnp.stack([surprise_B, jnp.minimum(coverage_BQ, attention_BQ).sum(1)])
            return (self._absorb(memory, state, taken_B1), coverage_BQ + attention_BQ), terms_2B

        _, terms_T2B = jax.lax.scan(teach, (state, jnp.zeros(evidence.mask_BQ.shape)), length=steps)
        real_T1B = jnp.arange(steps)[:, None, None] <= gold_BK.sum(1)
        surprise_B, coverage_B = (terms_T2B * real_T1B).sum(0)
        return {"evidence": surprise_B} | ({"coverage": coverage_B} if self.has_glimpse else {})

    def _absorb(self, memory: _Memory, state: _State, taken_BN: Array) -> _State:
        """`END`, which is also what the search starts with, changes nothing."""
        sentence_BND = jnp.take_along_axis(memory.candidates_BKD, taken_BN[..., None], 1)
        moved_BN1 = (taken_BN != END)[..., None]
        taken_BNK = jnp.arange(state.open_BNK.shape[2]) == taken_BN[..., None]
        return _State(
            jnp.where(moved_BN1, self.cell(state.summary_BND, sentence_BND), state.summary_BND),
            state.open_BNK & ~(taken_BNK & moved_BN1),
        )

    def _point(self, memory: _Memory, state: _State) -> tuple[Array, Array]:
        """log Pr of each candidate, and the glimpse's attention over the question."""
        wish_BND = self.summary(state.summary_BND)
        attention_BNQ = jnp.zeros((*wish_BND.shape[:2], memory.mask_BQ.shape[1]))
        if self.has_glimpse:
            need_BND = self.glimpse_summary(state.summary_BND)
            attention_BNQ = jax.nn.softmax(
                _additive(self.glimpse_score, memory.query_BQD, need_BND, memory.mask_BQ[:, None])
            )
            wish_BND += self.glimpse(attention_BNQ.astype(wish_BND.dtype) @ memory.query_BQD)
        logits_BNK = _additive(self.score, memory.keys_BKD, wish_BND, state.open_BNK)
        return jax.nn.log_softmax(logits_BNK), attention_BNQ


def _additive(score: nnx.Linear, keys_BKD: Array, wish_BND: Array, mask_BNK: Array) -> Array:
    logits_BNK = score(jnp.tanh(keys_BKD[:, None] + wish_BND[:, :, None]))[..., 0]
    return jnp.where(mask_BNK, logits_BNK.astype(jnp.float32), LOG_ZERO)


def masked_max(values_BSD: Array, mask_BS: Array) -> Array:
    """Zero for a row with no real position."""
    highest_BD = jnp.where(mask_BS[..., None], values_BSD, LOG_ZERO).max(1)
    return jnp.where(mask_BS.any(1, keepdims=True), highest_BD, 0)
