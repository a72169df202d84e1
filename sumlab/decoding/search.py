"""Batched, jitted beam search over any StepDecoder."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from sumlab.decoding.config import SearchConfig
from sumlab.decoding.decoder import StepDecoder
from sumlab.training.batch import Batch


class SpecialIds(NamedTuple):
    start: int
    end: int
    unknown: int


class Hypothesis(NamedTuple):
    """One for each row."""

    tokens_BT: Array
    length_B: Array  # Tokens before the end token.
    score_B: Array  # Log-probability over the length penalty.
    finished_B: Array


class _Beam(NamedTuple):
    position: Array
    tokens_BNT: Array
    last_BN: Array
    log_prob_BN: Array  # Best first.
    state: Any
    best: Hypothesis  # The best finished one so far.
    finished_count_B: Array


@functools.partial(jax.jit, static_argnames=("config", "ids"))
def beam_search(
    decoder: StepDecoder, batch: Batch, config: SearchConfig, ids: SpecialIds
) -> Hypothesis:
    """Each row's best finished hypothesis or, if none finished, its best live one."""
    rows, width, limit = len(batch["source_length"]), config.beam_size, config.max_length
    memory, state = decoder.start(batch, width, limit)

    def advance(beam: _Beam) -> _Beam:
        next_BNV, state = decoder.step(memory, beam.state, beam.last_BN, beam.position)
        total_BNV = beam.log_prob_BN[..., None] + _ban(next_BNV, beam.position, config, ids)
        # At most N candidates end here, so 2N always leave N to go on with.
        total_BK, flat_BK = jax.lax.top_k(
            total_BNV.reshape(rows, -1), min(2 * width, total_BNV[0].size)
        )
        parent_BK, token_BK = jnp.divmod(flat_BK, total_BNV.shape[-1])
        ends_BK = token_BK == ids.end

        log_prob_BN, kept_BN = jax.lax.top_k(jnp.where(ends_BK, -jnp.inf, total_BK), width)
        parent_BN, last_BN = _pick(parent_BK, kept_BN), _pick(token_BK, kept_BN)
        return _finish(beam, total_BK, parent_BK, ends_BK, config)._replace(
            position=beam.position + 1,
            tokens_BNT=_pick(beam.tokens_BNT, parent_BN).at[..., beam.position].set(last_BN),
            last_BN=last_BN,
            log_prob_BN=log_prob_BN,
            state=jax.tree.map(lambda leaf: _pick(leaf, parent_BN), state),
        )

    zeros_B = jnp.zeros(rows, jnp.int32)
    tokens_BNT = jnp.zeros((rows, width, limit), jnp.int32)
    beam = _Beam(
        position=jnp.int32(0),
        tokens_BNT=tokens_BNT,
        last_BN=jnp.full((rows, width), ids.start, jnp.int32),
        log_prob_BN=jnp.full((rows, width), -jnp.inf).at[:, 0].set(0),  # Expand one at first.
        state=state,
        best=Hypothesis(tokens_BNT[:, 0], zeros_B, jnp.full(rows, -jnp.inf), zeros_B > 0),
        finished_count_B=zeros_B,
    )
    beam = jax.lax.while_loop(
        lambda beam: (beam.position < limit) & ~_done(beam, config).all(), advance, beam
    )
    live_score_B = beam.log_prob_BN[:, 0] / length_penalty(limit, config)
    live = Hypothesis(beam.tokens_BNT[:, 0], zeros_B + limit, live_score_B, zeros_B > 0)
    return _choose(beam.best.finished_B, beam.best, live)


def length_penalty(length: Array | int, config: SearchConfig) -> Array:
    base = {"power": length, "gnmt": (5 + length) / 6, "see": length + 1}[config.length_penalty]
    return jnp.float32(base) ** config.alpha


def _ban(log_prob_BNV: Array, position: Array, config: SearchConfig, ids: SpecialIds) -> Array:
    """Rules tokens out, without renormalising the rest."""
    token_V = jnp.arange(log_prob_BNV.shape[-1])
    banned_V = (token_V == ids.end) & (position < config.min_length)
    if config.ban_unknown:
        banned_V |= token_V == ids.unknown
    return jnp.where(banned_V, -jnp.inf, log_prob_BNV)


def _finish(
    beam: _Beam, total_BK: Array, parent_BK: Array, ends_BK: Array, config: SearchConfig
) -> _Beam:
    """Records the candidates that end at this step."""
    # A row that is done stays as it is, however long its neighbours in the batch go on.
    counts_BK = ends_BK & (total_BK > -jnp.inf) & ~_done(beam, config)[:, None]
    if config.stopping == "first_finished":
        # See et al. walk down the ranking only until the beam is full again.
        counts_BK &= jnp.cumsum(~ends_BK, axis=1) < config.beam_size
    penalty = length_penalty(beam.position + 1, config)
    score_BK = jnp.where(counts_BK, total_BK / penalty, -jnp.inf)
    parent_B1 = _pick(parent_BK, score_BK.argmax(axis=1, keepdims=True))
    rival = Hypothesis(
        tokens_BT=_pick(beam.tokens_BNT, parent_B1)[:, 0],
        length_B=jnp.full_like(beam.best.length_B, beam.position),
        score_B=score_BK.max(axis=1),
        finished_B=counts_BK.any(axis=1),
    )
    return beam._replace(
        best=_choose(rival.score_B > beam.best.score_B, rival, beam.best),
        finished_count_B=beam.finished_count_B + counts_BK.sum(axis=1),
    )


def _done(beam: _Beam, config: SearchConfig) -> Array:
    if config.stopping == "first_finished":
        return beam.finished_count_B >= config.beam_size
    # Log-probability only falls, and the penalty is monotonic, so it peaks at one end.
    kindest = jnp.maximum(
        length_penalty(beam.position + 1, config), length_penalty(config.max_length, config)
    )
    return beam.best.finished_B & (beam.best.score_B >= beam.log_prob_BN[:, 0] / kindest)


def _pick(values: Array, index_BN: Array) -> Array:
    """Indexes the second axis, row by row."""
    return jax.vmap(lambda row, index_N: row[index_N])(values, index_BN)


def _choose(first_B: Array, first: Hypothesis, second: Hypothesis) -> Hypothesis:
    return jax.tree.map(lambda a, b: jax.vmap(jnp.where)(first_B, a, b), first, second)
