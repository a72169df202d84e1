"""Batched, jitted beam search over any StepDecoder.

With a grid, it keeps a beam on each level. A sample is a beam of one whose token is drawn.
"""

import dataclasses
import functools
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from sumlab.decoding.config import SearchConfig
from sumlab.decoding.grid import Grid, Progress
from sumlab.decoding.rules import (
    STOPPING_RULES,
    SpecialIds,
    best_candidates,
    fixed_bans,
    has_only_fixed_bans,
    length_penalty,
    penalize_repeats,
    restrict,
)
from sumlab.decoding.sampling import Apart, draw, last_p_gen
from sumlab.nn.batch import Batch
from sumlab.nn.layers import length_mask


class StepDecoder(Protocol):
    """All that the search knows of a model. The model must be a pytree, as any `nnx.Module` is.

    More methods are optional. `attention_along(batch, target_BT)` gives the attention
    [B, T, S] behind each token of a target, and p_gen [B, T] or None. `step_logits` is `step`
    before the softmax, where Hugging Face applies a repetition penalty unless it keeps a beam.
    `last_p_gen(state)` gives the p_gen [B, N] of the step that made the state, for `mean_p_gen`.
    `step_copying` is `step` with its result as a `Copying`, which a plain search ranks faster.
    """

    def start(self, batch: Batch, hypotheses: int, max_length: int) -> tuple[Any, Any]:
        """Reads the source and returns (memory, state).

        The memory's arrays are [B, ...], and are never tiled or reordered. The state's arrays are
        [B, N, ...], and are reordered with their hypotheses. One that is [B, 1, ...] is shared by
        a row's hypotheses, and is never moved.
        """

    def step(self, memory: Any, state: Any, token_BN: Array, position: Array) -> tuple[Array, Any]:
        """Takes the token at `position`; returns log p [B, N, V] of the next, and the state."""


class Hypothesis(NamedTuple):
    """The text that the search chose for each row. With several, the arrays are [B, K, ...]."""

    tokens_BT: Array
    length_B: Array  # Tokens before the end token.
    score_B: Array  # Log-probability divided by the length penalty.
    finished_B: Array  # Whether it chose to end, rather than being cut off by the limit.
    p_gen_sum_B: Array  # Over the steps that wrote it. It is 0 if the decoder has no `last_p_gen`.

    @property
    def taken_BT(self) -> Array:
        """A mask of the steps that wrote it, including the step that chose to end."""
        return length_mask(self.length_B + self.finished_B, self.tokens_BT.shape[1])


class _Beam(NamedTuple):
    position: Array
    tokens_BNT: Array
    last_BN: Array
    log_prob_BN: Array  # Level by level from 0, and best first within each.
    p_gen_sum_BN: Array
    state: Any
    progress: Progress | None
    best: Hypothesis  # The best finished one so far.
    finished_BN: Array  # The best finished scores, best first.
    done_B: Array
    pool: Hypothesis | None  # If several are wanted, the hypotheses that have those scores.


@functools.partial(jax.jit, static_argnames=("config", "ids", "several"))
def beam_search(
    decoder: StepDecoder,
    batch: Batch,
    config: SearchConfig,
    ids: SpecialIds,
    grid: Grid | None = None,
    *,
    several: bool = False,
    key_B2: Array | None = None,  # Only `sample` gives these.
) -> Hypothesis:
    """Each row's best finished hypothesis or, if none finished, its best live one.

    With a grid, the result holds the row's phrases, or else its score is -inf.

    `several` gives 2N for each row: the N best finished ones and, if fewer finished, the N live
    ones, each group best first. A score of -inf marks an empty place.
    """
    rows, width, limit = len(batch["source_length"]), config.beam_size, config.max_length
    hypotheses = width * (grid.levels if grid else 1)
    memory, state = decoder.start(batch, hypotheses, limit)

    def advance(beam: _Beam) -> _Beam:
        # At most `width` candidates end here, so taking twice as many leaves a full beam.
        if grid and beam.progress:
            next_BNV, state = _step(decoder, memory, beam, config, ids)
            total_BNV = beam.log_prob_BN[..., None] + next_BNV
            candidates = grid.candidates(total_BNV, beam.progress, 2 * width, ids.end)
        elif key_B2 is not None:
            next_BNV, state = _step(decoder, memory, beam, config, ids)
            drawn_B11 = draw(next_BNV[:, 0], key_B2, beam.position, config)[:, None, None]
            total_B11 = beam.log_prob_BN[..., None] + jnp.take_along_axis(next_BNV, drawn_B11, 2)
            candidates = total_B11, 0 * drawn_B11, drawn_B11
        else:
            best, state = _step_to_best(decoder, memory, beam, config, ids, 2 * width)
            candidates = jax.tree.map(lambda x: x[:, None], best)
        p_gen_sum_BN = beam.p_gen_sum_BN + last_p_gen(decoder, state)
        total_BLK, parent_BLK, token_BLK = candidates

        live_BLK = jnp.where(token_BLK == ids.end, -jnp.inf, total_BLK)
        _, kept = jax.lax.top_k(live_BLK, width)
        log_prob_BN, parent_BN, last_BN = (
            jnp.take_along_axis(x, kept, 2).reshape(rows, hypotheses)
            for x in (live_BLK, parent_BLK, token_BLK)
        )
        beam = _finish(beam, [x[:, 0] for x in candidates], p_gen_sum_BN, config, ids.end)
        done = STOPPING_RULES[config.stopping].done
        # If several are wanted, a live hypothesis need only beat the last of them.
        to_beat_BN = beam.finished_BN[:, -1:] if several else beam.finished_BN
        done_B = done(to_beat_BN, log_prob_BN.max(axis=1), beam.position + 1, config)
        return beam._replace(
            position=beam.position + 1,
            tokens_BNT=_pick(beam.tokens_BNT, parent_BN).at[..., beam.position].set(last_BN),
            last_BN=last_BN,
            log_prob_BN=log_prob_BN,
            p_gen_sum_BN=_pick(p_gen_sum_BN, parent_BN),
            state=jax.tree.map(lambda x: _pick(x, parent_BN) if x.shape[1] > 1 else x, state),
            progress=grid and beam.progress and grid.advance(beam.progress, parent_BN, last_BN),
            done_B=beam.done_B | done_B,
        )

    zeros_B, never_B = jnp.zeros(rows, jnp.int32), jnp.full(rows, -jnp.inf)
    tokens_BNT = jnp.zeros((rows, hypotheses, limit), jnp.int32)
    beam = _Beam(
        position=jnp.int32(0),
        tokens_BNT=tokens_BNT,
        last_BN=jnp.full((rows, hypotheses), ids.start, jnp.int32),
        # The search begins with a single hypothesis, on the highest level.
        log_prob_BN=jnp.full((rows, hypotheses), -jnp.inf).at[:, -width].set(0),
        p_gen_sum_BN=jnp.zeros((rows, hypotheses)),
        state=state,
        progress=grid and grid.start(hypotheses),
        best=Hypothesis(tokens_BNT[:, 0], zeros_B, never_B, zeros_B > 0, jnp.zeros(rows)),
        finished_BN=jnp.full((rows, width), -jnp.inf),
        done_B=zeros_B > 0,
        pool=None,
    )
    if several:
        beam = beam._replace(pool=jax.tree.map(lambda x: x[:, None].repeat(width, 1), beam.best))
    beam = jax.lax.while_loop(
        lambda beam: (beam.position < limit) & ~beam.done_B.all(), advance, beam
    )
    live = _live(beam, config)
    if beam.pool:
        # A row whose pool is not full was never done, so its live hypotheses reach the limit.
        full_B1 = beam.pool.score_B[:, -1:] > -jnp.inf
        return _joined(beam.pool, live._replace(score_B=jnp.where(full_B1, -jnp.inf, live.score_B)))
    return _choose(beam.best.score_B > -jnp.inf, beam.best, jax.tree.map(lambda x: x[:, 0], live))


@functools.partial(jax.jit, static_argnames=("config", "ids"))
def sample(
    decoder: StepDecoder, batch: Batch, config: SearchConfig, ids: SpecialIds, key_BN2: Array
) -> Hypothesis:
    """One sample for each key, [B, N, ...]. Temperature, top-k and top-p do not enter its score."""
    rows, count, _ = key_BN2.shape
    # This rule stops at the first end token, or else at the limit.
    config = dataclasses.replace(config, beam_size=1, stopping="hugging_face_early")
    apart = {"source_length": batch["source_length"].repeat(count), "shared": batch}
    found = beam_search(Apart(decoder), apart, config, ids, key_B2=key_BN2.reshape(-1, 2))
    return jax.tree.map(lambda x: x.reshape(rows, count, *x.shape[1:]), found)


@jax.jit
def mean_p_gen(batch: Batch, output: Hypothesis) -> Array:
    """For each row, the mean of its decoder's `last_p_gen` over the steps that wrote its output."""
    return output.p_gen_sum_B / output.taken_BT.sum(1)


def _step(
    decoder: StepDecoder, memory: Any, beam: _Beam, config: SearchConfig, ids: SpecialIds
) -> tuple[Array, Any]:
    """log p of each next token after the config's penalty and bans, and the decoder's state."""
    penalty = config.repetition_penalty
    on_logits = penalty != 1 and config.beam_size == 1
    step = getattr(decoder, "step_logits", decoder.step) if on_logits else decoder.step
    next_BNV, state = step(memory, beam.state, beam.last_BN, beam.position)
    if penalty != 1:
        next_BNV = penalize_repeats(next_BNV, beam.tokens_BNT, beam.position, penalty, ids)
    if on_logits:
        next_BNV = jax.nn.log_softmax(next_BNV)
    return restrict(next_BNV, beam.tokens_BNT, beam.position, config, ids), state


def _step_to_best(
    decoder: Any, memory: Any, beam: _Beam, config: SearchConfig, ids: SpecialIds, count: int
) -> tuple[tuple[Array, Array, Array], Any]:
    """The `best_candidates` of a step, and the decoder's state."""
    if not (hasattr(decoder, "step_copying") and has_only_fixed_bans(config)):
        next_BNV, state = _step(decoder, memory, beam, config, ids)
        return best_candidates(next_BNV, beam.log_prob_BN, count), state
    copying, state = decoder.step_copying(memory, beam.state, beam.last_BN, beam.position)
    bans = fixed_bans(beam.position, config, ids)
    next_BNK, token_BNK = copying.shortlist(count + len(bans))
    for token, banned in bans:
        next_BNK = jnp.where(banned & (token_BNK == token), -jnp.inf, next_BNK)
    total_BK, parent_BK, place_BK = best_candidates(next_BNK, beam.log_prob_BN, count)
    token_BK = jax.vmap(lambda token_NK, *place: token_NK[place])(token_BNK, parent_BK, place_BK)
    return (total_BK, parent_BK, token_BK), state


def _finish(
    beam: _Beam, candidates: list[Array], p_gen_sum_BN: Array, config: SearchConfig, end: int
) -> _Beam:
    """Records the candidates that finish at this step. `p_gen_sum_BN` includes the step."""
    total_BK, parent_BK, token_BK = candidates
    counts_BK = STOPPING_RULES[config.stopping].finishing(token_BK == end, beam.position, config)
    # A row that is done stays as it is, however long its neighbours in the batch go on.
    counts_BK &= ~beam.done_B[:, None]
    penalty = length_penalty(beam.position + 1, config)
    score_BK = jnp.where(counts_BK, total_BK / penalty, -jnp.inf)
    ends_BK, forced = token_BK == end, config.force_end & (beam.position == config.max_length - 1)
    rivals = Hypothesis(
        tokens_BT=_pick(beam.tokens_BNT, parent_BK).at[..., beam.position].set(token_BK),
        length_B=beam.position + ~ends_BK,
        score_B=score_BK,
        finished_B=ends_BK & ~forced,
        p_gen_sum_B=_pick(jnp.where(forced, beam.p_gen_sum_BN, p_gen_sum_BN), parent_BK),
    )
    rival = jax.tree.map(lambda x: _pick(x, score_BK.argmax(axis=1)), rivals)
    scores = jnp.concatenate([beam.finished_BN, score_BK], axis=1)
    if beam.pool:
        kept_BN = jax.lax.top_k(scores, config.beam_size)[1]
        pool = jax.tree.map(lambda x: _pick(x, kept_BN), _joined(beam.pool, rivals))
        beam = beam._replace(pool=pool)
    return beam._replace(
        best=_choose(rival.score_B > beam.best.score_B, rival, beam.best),
        finished_BN=jax.lax.top_k(scores, config.beam_size)[0],
    )


def _live(beam: _Beam, config: SearchConfig) -> Hypothesis:
    """The live hypotheses of level 0, as cut off by the limit."""
    score_BN = beam.log_prob_BN / length_penalty(config.max_length, config)
    length_BN = jnp.full(score_BN.shape, config.max_length, jnp.int32)
    live = Hypothesis(beam.tokens_BNT, length_BN, score_BN, length_BN < 0, beam.p_gen_sum_BN)
    return jax.tree.map(lambda x: x[:, : config.beam_size], live)


def _joined(first: Hypothesis, second: Hypothesis) -> Hypothesis:
    return jax.tree.map(lambda a, b: jnp.concatenate([a, b], axis=1), first, second)


def _pick(values: Array, index_BN: Array) -> Array:
    """Indexes the second axis, row by row."""
    return jax.vmap(lambda row, index_N: row[index_N])(values, index_BN)


def _choose(first_B: Array, first: Hypothesis, second: Hypothesis) -> Hypothesis:
    return jax.tree.map(lambda a, b: jax.vmap(jnp.where)(first_B, a, b), first, second)
