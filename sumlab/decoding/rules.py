"""The rules of a search step: which tokens may come next, which are best, and when to stop."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from sumlab.decoding.config import LengthPenalty, SearchConfig, StoppingName

_BLOCK = 128  # `best_candidates` first ranks blocks of about this many tokens.
_GROUP = 16  # `log_normalizer` first sums groups of up to this many blocks.
# The f(n) of `SearchConfig.length_penalty`.
_PENALTY_BASES: dict[LengthPenalty, Callable[[Array | int], Array | float]] = {
    "power": lambda length: length,
    "gnmt": lambda length: (5 + length) / 6,
    "see": lambda length: length + 1,
}


class SpecialIds(NamedTuple):
    start: int
    end: int
    unknown: int


def restrict(
    log_prob_BNV: Array, tokens_BNT: Array, position: Array, config: SearchConfig, ids: SpecialIds
) -> Array:
    """Bans and forces tokens, without renormalising the rest. A forced token has log p = 0."""
    size = log_prob_BNV.shape[-1]
    token_V = jnp.arange(size)
    for token, banned in fixed_bans(position, config, ids):
        # This is written in place, since a pass over the whole vocabulary is slow.
        log_prob_BNV = log_prob_BNV.at[..., token].min(jnp.where(banned, -jnp.inf, jnp.inf))
    if 0 < config.no_repeat_ngram <= config.max_length:
        history_BNT = _history(tokens_BNT, ids)
        block = functools.partial(_block_repeats, length=position + 1, n=config.no_repeat_ngram)
        log_prob_BNV = jax.vmap(jax.vmap(block))(log_prob_BNV, history_BNT)

    def force(token: int, step: int) -> Array:
        only_V = jnp.where(token_V == token, 0.0, -jnp.inf)
        return jnp.where(position == step, only_V, log_prob_BNV)

    if config.first_token is not None:
        config.require(config.first_token < size, "first_token", f"be an id below {size}")
        log_prob_BNV = force(config.first_token, 0)
    if config.force_end:
        log_prob_BNV = force(ids.end, config.max_length - 1)
    return log_prob_BNV


def fixed_bans(
    position: Array, config: SearchConfig, ids: SpecialIds
) -> list[tuple[int, Array | bool]]:
    """The tokens that may be banned whatever has been written, each with whether it is now."""
    bans: list[tuple[int, Array | bool]] = [(ids.unknown, True)] if config.ban_unknown else []
    return [*bans, (ids.end, position < config.min_length)] if config.min_length else bans


def has_only_fixed_bans(config: SearchConfig) -> bool:
    """Whether neither `restrict` nor a penalty does anything else."""
    forces = config.force_end or config.first_token is not None
    return not (forces or config.no_repeat_ngram or config.repetition_penalty != 1)


def penalize_repeats(
    score_BNV: Array, tokens_BNT: Array, position: Array, penalty: float, ids: SpecialIds
) -> Array:
    """Lowers the logit or log p of each token so far, by the rule of Keskar et al. (2019)."""
    written_T = jnp.arange(tokens_BNT.shape[-1]) <= position

    def penalize(score_V: Array, history_T: Array) -> Array:
        old_T = score_V[history_T]
        new_T = jnp.where(old_T < 0, old_T * penalty, old_T / penalty)
        return score_V.at[jnp.where(written_T, history_T, len(score_V))].set(new_T, mode="drop")

    return jax.vmap(jax.vmap(penalize))(score_BNV, _history(tokens_BNT, ids))


def _history(tokens_BNT: Array, ids: SpecialIds) -> Array:
    """Hugging Face counts the start token as part of the text."""
    return jnp.roll(tokens_BNT, 1, axis=-1).at[..., 0].set(ids.start)


def _block_repeats(log_prob_V: Array, history_T: Array, length: Array, n: int) -> Array:
    """Bans the last token of each earlier n-gram (G) that begins as the history now ends."""
    start_G = jnp.arange(len(history_T) - n + 1)
    stems = history_T[start_G[:, None] + jnp.arange(n - 1)]
    ending = jax.lax.dynamic_slice_in_dim(history_T, jnp.maximum(length - n + 1, 0), n - 1)
    repeats_G = (stems == ending).all(axis=1) & (start_G + n <= length)
    return log_prob_V.at[history_T[n - 1 :]].min(jnp.where(repeats_G, -jnp.inf, jnp.inf))


def best_candidates(next_BNV: Array, so_far_BN: Array, count: int) -> tuple[Array, Array, Array]:
    """Each row's highest totals, best first, with their hypotheses and tokens: three of [B, K].

    A tie goes to the lower index. The K best lie in the K blocks with the highest maxima, and
    finding those is quicker than ranking a whole vocabulary, or even adding it up.
    """
    rows, hypotheses, size = next_BNV.shape
    if size < count * _BLOCK:
        total = (so_far_BN[..., None] + next_BNV).reshape(rows, -1)
        total_BK, flat_BK = jax.lax.top_k(total, min(count, total.shape[1]))
        return total_BK, *jnp.divmod(flat_BK, size)
    blocks = _blocks(next_BNV)
    block, peaks = blocks.shape[-1], blocks.max(-1).reshape(rows, hypotheses, -1)
    each, peaks = peaks.shape[-1], (so_far_BN[..., None] + peaks).reshape(rows, -1)
    block_BK = jnp.sort(jax.lax.top_k(peaks, count)[1])
    chosen = jnp.take_along_axis(blocks.reshape(rows, -1, block), block_BK[..., None], 1)
    chosen += jnp.take_along_axis(so_far_BN, block_BK // each, 1)[..., None]
    total_BK, place_BK = jax.lax.top_k(chosen.reshape(rows, -1), count)
    parent_BK, block_BK = jnp.divmod(jnp.take_along_axis(block_BK, place_BK // block, 1), each)
    return total_BK, parent_BK, block_BK * block + place_BK % block


def best_in_each(score_BNV: Array, count: int) -> tuple[Array, Array]:
    """Each hypothesis's highest scores, best first, and their tokens: two of [B, N, K]."""
    *shape, size = score_BNV.shape
    apart = score_BNV.reshape(-1, 1, size)
    score, _, token = best_candidates(apart, jnp.zeros((len(apart), 1)), count)
    return score.reshape(*shape, -1), token.reshape(*shape, -1)


def log_normalizer(logits_BNV: Array) -> Array:
    """logsumexp, [B, N, 1]. A CPU takes it in two rounds, since one long sum gets one core."""
    if jax.default_backend() != "cpu" or logits_BNV.shape[-1] < _GROUP * _BLOCK:
        return jax.nn.logsumexp(logits_BNV, -1, keepdims=True)
    hold = jax.lax.optimization_barrier  # Or XLA would merge the rounds.
    blocks = _blocks(logits_BNV)  # As they have one shape, a ranking shares them and their maxima.
    peak = hold(blocks.max(-1)).max((1, 2))
    total = hold(jnp.exp(blocks - peak[:, None, None, None]).sum((2, 3))).sum(1)
    return (peak + jnp.log(total)).reshape(*logits_BNV.shape[:-1], 1)


def _blocks(score_BNV: Array) -> Array:
    """[B × N, groups, blocks, tokens]. It avoids padding if it can, since that takes a copy."""
    size = score_BNV.shape[-1]
    block = min(range(_BLOCK // 2, 2 * _BLOCK), key=lambda n: (size % n > 0, abs(n - _BLOCK)))
    spare = -size % block
    score = jnp.pad(score_BNV.reshape(-1, size), ((0, 0), (0, spare)), constant_values=-jnp.inf)
    group = max(n for n in range(1, _GROUP + 1) if (size + spare) // block % n == 0)
    return score.reshape(len(score), -1, group, block)


def length_penalty(length: Array | int, config: SearchConfig) -> Array:
    return jnp.float32(_PENALTY_BASES[config.length_penalty](length)) ** config.alpha


class StoppingRule(NamedTuple):
    # (ends_BK, position, config): which of a step's candidates, best first, count as finished.
    finishing: Callable[[Array, Array, SearchConfig], Array]
    # (finished_BN, live_B, steps, config): which rows are done. It gets the finished scores, best
    # first and padded with -inf, and the best live log-probability.
    done: Callable[[Array, Array, Array, SearchConfig], Array]


def _all_that_end(ends_BK: Array, position: Array, config: SearchConfig) -> Array:
    return ends_BK


def _until_refilled(ends_BK: Array, position: Array, config: SearchConfig) -> Array:
    """See et al. walk down the ranking only until the beam is full again."""
    return ends_BK & (jnp.cumsum(~ends_BK, axis=1) < config.beam_size)


def _within_the_beam(ends_BK: Array, position: Array, config: SearchConfig) -> Array:
    """Hugging Face looks at the best N only, and lets those that the limit cuts off compete."""
    leading_K = jnp.arange(ends_BK.shape[1]) < config.beam_size
    return leading_K & (ends_BK | (position == config.max_length - 1))


def _none_can_win(finished_BN: Array, live_B: Array, steps: Array, config: SearchConfig) -> Array:
    # Log-probability only falls, and the penalty is monotonic, so it peaks at one end.
    kindest = jnp.maximum(
        length_penalty(steps + 1, config), length_penalty(config.max_length, config)
    )
    return (finished_BN[:, 0] > -jnp.inf) & (finished_BN[:, 0] >= live_B / kindest)


def _n_finished(
    finished_BN: Array, live_B: Array, steps: Array | int, config: SearchConfig
) -> Array:
    return finished_BN[:, -1] > -jnp.inf


def _n_lead(finished_BN: Array, live_B: Array, steps: Array | int, config: SearchConfig) -> Array:
    """Whether N have finished, and none is worse than the best live one would be at `steps`."""
    full_B = _n_finished(finished_BN, live_B, steps, config)
    if config.beam_size == 1:  # Hugging Face then searches greedily, whatever its other settings.
        return full_B
    return full_B & (finished_BN[:, -1] >= live_B / length_penalty(steps, config))


def _n_lead_at_limit(
    finished_BN: Array, live_B: Array, steps: Array, config: SearchConfig
) -> Array:
    length = config.max_length if config.alpha > 0 else steps
    return _n_lead(finished_BN, live_B, length, config)


STOPPING_RULES: dict[StoppingName, StoppingRule] = {
    "bound": StoppingRule(_all_that_end, _none_can_win),
    "first_finished": StoppingRule(_until_refilled, _n_finished),
    "hugging_face_early": StoppingRule(_within_the_beam, _n_finished),
    "hugging_face": StoppingRule(_within_the_beam, _n_lead),
    "hugging_face_never": StoppingRule(_within_the_beam, _n_lead_at_limit),
}
