"""A copying model's next word, in a form that need not be spelled out for the whole vocabulary."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from sumlab.decoding.rules import best_in_each


class Copying(NamedTuple):
    """Each word of the source has a log p of its own, and any other has its logit plus a shift.

    Copying may only make a word likelier. Ids from V up name words that only the source has.
    """

    logits_BNV: Array
    shift_BN1: Array
    source_BS: Array
    is_first_BS: Array  # Whether no earlier position holds the same word.
    source_log_prob_BNS: Array

    def log_probs(self) -> Array:
        """Over V + S ids, enough even if the whole source is unknown. Unused ones get -inf."""
        unused_BNS = jnp.full_like(self.source_log_prob_BNS, -jnp.inf)
        extended_BNV = jnp.concatenate([self.logits_BNV + self.shift_BN1, unused_BNS], -1)
        # The positions of one word all write the same value.
        write = jax.vmap(lambda row_NV, source_S, own_NS: row_NV.at[:, source_S].set(own_NS))
        return write(extended_BNV, self.source_BS, self.source_log_prob_BNS)

    def shortlist(self, count: int) -> tuple[Array, Array]:
        """log p and ids [B, N, K] of words that include each hypothesis's `count` likeliest.

        They are the source's words and those with the highest logits. A repeat gets -inf.
        """
        logits_BNK, token_BNK = best_in_each(self.logits_BNV, count)
        in_source_BNK = (token_BNK[..., None] == self.source_BS[:, None, None]).any(-1)
        log_probs = [
            jnp.where(in_source_BNK, -jnp.inf, logits_BNK + self.shift_BN1),
            jnp.where(self.is_first_BS[:, None], self.source_log_prob_BNS, -jnp.inf),
        ]
        source_BNS = jnp.broadcast_to(self.source_BS[:, None], self.source_log_prob_BNS.shape)
        return jnp.concatenate(log_probs, -1), jnp.concatenate([token_BNK, source_BNS], -1)
