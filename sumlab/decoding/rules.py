"""The rules of a search step: which tokens may come next, which are best, and when to stop."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from sumlab.decoding.config import LengthPenalty, SearchConfig, StoppingName

_BLOCK = 128  # `best_candidates` first ranks blocks of this many tokens.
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
    banned_V = (token_V == ids.end) & (position < config.min_length)
    if config.ban_unknown:
        banned_V |= token_V == ids.unknown
    log_prob_BNV = jnp.where(banned_V, -jnp.inf, log_prob_BNV)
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


def best_candidates(total_BNV: Array, count: int) -> tuple[Array, Array, Array]:
    """Each row's highest totals, best first, with their hypotheses and tokens: three of [B, K].

    A tie goes to the lower index. The K best lie in the K blocks with the highest maxima, and
    finding those is quicker than ranking a whole vocabulary.
    """
    rows, _, size = total_BNV.shape
    if size < count * _BLOCK:
        total_BK, flat_BK = jax.lax.top_k(
            total_BNV.reshape(rows, -1), min(count, total_BNV[0].size)
        )
        return total_BK, *jnp.divmod(flat_BK, size)
    flat = total_BNV.reshape(rows, -1)
    padded = jnp.pad(flat, ((0, 0), (0, -flat.shape[1] % _BLOCK)), constant_values=-jnp.inf)
    blocks = jax.lax.optimization_barrier(padded.reshape(rows, -1, _BLOCK))  # Computed once.
    block_BK = jnp.sort(jax.lax.top_k(blocks.max(-1), count)[1])
    chosen = jnp.take_along_axis(blocks, block_BK[..., None], 1)
    total_BK, place_BK = jax.lax.top_k(chosen.reshape(rows, -1), count)
    flat_BK = jnp.take_along_axis(block_BK, place_BK // _BLOCK, 1) * _BLOCK + place_BK % _BLOCK
    return total_BK, *jnp.divmod(flat_BK, size)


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
