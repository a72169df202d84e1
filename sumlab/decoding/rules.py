"""When a candidate counts as finished, and when a row's search is over."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from sumlab.decoding.config import SearchConfig

# § Which tokens may come next: bans, n-gram blocking and forced tokens.


class SpecialIds(NamedTuple):
    start: int
    end: int
    unknown: int


def restrict(
    log_prob_BNV: Array, tokens_BNT: Array, position: Array, config: SearchConfig, ids: SpecialIds
) -> Array:
    """Rules tokens out, without renormalising the rest. A forced token costs nothing."""
    size = log_prob_BNV.shape[-1]
    token_V = jnp.arange(size)
    banned_V = (token_V == ids.end) & (position < config.min_length)
    if config.ban_unknown:
        banned_V |= token_V == ids.unknown
    log_prob_BNV = jnp.where(banned_V, -jnp.inf, log_prob_BNV)
    if 0 < config.no_repeat_ngram <= config.max_length:
        # Hugging Face counts the start token as part of the text.
        history_BNT = jnp.roll(tokens_BNT, 1, axis=-1).at[..., 0].set(ids.start)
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


def _block_repeats(log_prob_V: Array, history_T: Array, length: Array, n: int) -> Array:
    """Bans the last token of each earlier n-gram (G) that begins as the history now ends."""
    start_G = jnp.arange(len(history_T) - n + 1)
    stems = history_T[start_G[:, None] + jnp.arange(n - 1)]
    ending = jax.lax.dynamic_slice_in_dim(history_T, jnp.maximum(length - n + 1, 0), n - 1)
    repeats_G = (stems == ending).all(axis=1) & (start_G + n <= length)
    return log_prob_V.at[history_T[n - 1 :]].min(jnp.where(repeats_G, -jnp.inf, jnp.inf))


# § The best continuations of a beam.

_BLOCK = 128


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
    base = {"power": length, "gnmt": (5 + length) / 6, "see": length + 1}[config.length_penalty]
    return jnp.float32(base) ** config.alpha


def finishing(ends_BK: Array, position: Array, config: SearchConfig) -> Array:
    """Which of a step's candidates, best first, join the finished ones."""
    if config.stopping == "bound":
        return ends_BK
    if config.stopping == "first_finished":
        # See et al. walk down the ranking only until the beam is full again.
        return ends_BK & (jnp.cumsum(~ends_BK, axis=1) < config.beam_size)
    # Hugging Face looks at the best N only, and lets those that the limit cuts off compete.
    leading_K = jnp.arange(ends_BK.shape[1]) < config.beam_size
    return leading_K & (ends_BK | (position == config.max_length - 1))


def done(finished_BN: Array, live_B: Array, steps: Array, config: SearchConfig) -> Array:
    """Takes the best finished scores, padded with -inf, and the best live log-probability."""
    best_B, worst_B = finished_BN[:, 0], finished_BN[:, -1]
    full_B = worst_B > -jnp.inf
    if config.stopping == "bound":
        # Log-probability only falls, and the penalty is monotonic, so it peaks at one end.
        kindest = jnp.maximum(
            length_penalty(steps + 1, config), length_penalty(config.max_length, config)
        )
        return (best_B > -jnp.inf) & (best_B >= live_B / kindest)
    # With one beam, Hugging Face searches greedily whatever its other settings.
    if config.stopping in ("first_finished", "hugging_face_early") or config.beam_size == 1:
        return full_B
    longest = config.stopping == "hugging_face_never" and config.alpha > 0
    penalty = length_penalty(config.max_length if longest else steps, config)
    return full_B & (worst_B >= live_B / penalty)
