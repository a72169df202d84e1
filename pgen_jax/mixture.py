"""P(w) = p_gen P_vocab(w) + (1 - p_gen) Σ_{i: w_i = w} a_i, in log space.

The gate is p_gen's logit; None stands for no pointer. No probability is formed and then logged,
so neither a saturated gate nor vanishing attention can give NaN.
"""

import jax
import jax.numpy as jnp
from jax import Array

from sumlab.nn.layers import LOG_ZERO


def copy_log_prob(log_attention_BTS: Array, source_BS: Array, target_BT: Array) -> Array:
    """The log of the attention on each target token's word."""
    holds_BTS = source_BS[:, None] == target_BT[..., None]
    return jax.nn.logsumexp(jnp.where(holds_BTS, log_attention_BTS, LOG_ZERO), -1)


def gold_log_prob(logits: Array, target: Array, gate: Array | None, copy: Array | None) -> Array:
    """log P of the target tokens alone, as training needs. `copy` is their `copy_log_prob`."""
    generate = _lookup(logits, target[..., None])[..., 0] - jax.nn.logsumexp(logits, -1)
    return generate if gate is None or copy is None else _mix(gate, generate, copy)


def all_log_probs(
    logits_BNV: Array,
    gate_BN: Array | None,
    log_attention_BNS: Array,
    source_BS: Array,
    first_BS: Array,
) -> Array:
    """log P over V + S ids, which is room for an article of unknown words only.

    `first_BS` is `first_positions(source_BS)`. Ids that the article does not use get -inf.
    """
    generate_BNV = jax.nn.log_softmax(logits_BNV)
    if gate_BN is None:
        return generate_BNV
    copy_BNS = jax.vmap(_pool_by_word)(log_attention_BNS, first_BS)
    mixed_BNS = _mix(gate_BN[..., None], _lookup(generate_BNV, source_BS[:, None]), copy_BNS)
    extended_BNV = jnp.pad(
        jax.nn.log_sigmoid(gate_BN)[..., None] + generate_BNV,
        ((0, 0), (0, 0), (0, source_BS.shape[1])),
        constant_values=-jnp.inf,
    )
    # The positions of one word all write the same value.
    write = jax.vmap(lambda row_NV, source_S, mixed_NS: row_NV.at[:, source_S].set(mixed_NS))
    return write(extended_BNV, source_BS, mixed_BNS)


def first_positions(source_BS: Array) -> Array:
    """For each position, the first one that holds the same word."""
    return (source_BS[:, :, None] == source_BS[:, None]).argmax(-1)


def _mix(gate: Array, generate: Array, copy: Array) -> Array:
    return jnp.logaddexp(jax.nn.log_sigmoid(gate) + generate, jax.nn.log_sigmoid(-gate) + copy)


def _lookup(scores: Array, ids: Array) -> Array:
    """Scores by id along the last axis; log 0 for the article's own words."""
    return jnp.take_along_axis(scores, ids, -1, mode="fill", fill_value=LOG_ZERO)


def _pool_by_word(log_attention_NS: Array, first_S: Array) -> Array:
    """At each position, the log of the attention on all positions of its word."""
    log_SN, size = log_attention_NS.T, len(first_S)
    peak_SN = jax.ops.segment_max(log_SN, first_S, size)[first_S]
    total_SN = jax.ops.segment_sum(jnp.exp(log_SN - peak_SN), first_S, size)[first_S]
    return (peak_SN + jnp.log(total_SN)).T
