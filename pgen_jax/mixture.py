"""The extended vocabulary of an article, and the mixture of generating and copying over it.

    P(w) = p_gen P_vocab(w) + (1 - p_gen) Σ_{i: w_i = w} a_i    (See et al. 2017, equation 9)

Training needs P of the target words alone (`gold_log_prob`), and the search needs all of it
(`next_word`). Both take `gate`, the logit of p_gen, which is None for a model with no pointer.
Everything stays in log space, so neither a saturated gate nor vanishing attention can give NaN.
"""

from collections.abc import Iterable

import jax
import jax.numpy as jnp
from jax import Array

from sumlab.decoding.copying import Copying
from sumlab.decoding.rules import log_normalizer
from sumlab.nn.layers import LOG_ZERO
from sumlab.nn.output import OutputLayer
from sumlab.text.word_vocab import WordTokenizer


class ExtendedVocab:
    """The V fixed words, then the article's unknown words, numbered as they first appear.

    Cutting the article short therefore renumbers nothing, and one encoding serves every limit.
    """

    def __init__(self, tokenizer: WordTokenizer, article: str) -> None:
        self._tokenizer = tokenizer
        fixed, size = tokenizer.ids, tokenizer.size
        own: dict[str, int] = {}
        # `or` would also skip id 0, but that is [UNK], which no lowercased word can equal.
        words = tokenizer.split(article)
        self.source = [fixed.get(word) or own.setdefault(word, size + len(own)) for word in words]
        self._own_ids, self._own_words = own, list(own)

    def encode(self, words: Iterable[str]) -> list[int]:
        fixed, own, unknown = self._tokenizer.ids, self._own_ids, self._tokenizer.unknown_id
        return [fixed[word] if word in fixed else own.get(word, unknown) for word in words]

    def decode(self, ids: Iterable[int]) -> list[str]:
        fixed = self._tokenizer
        return [
            fixed.words[id_] if id_ < fixed.size else self._own_words[id_ - fixed.size]
            for id_ in ids
            if id_ not in (fixed.pad_id, fixed.start_id)
        ]


def likelihood(output_layer: OutputLayer, inputs: dict[str, Array]) -> dict[str, Array]:
    """-log P of each target word, in the form that `sum_over_positions` takes.

    `inputs` has `hidden` and `target`, and also `gate` and `copy` if the model has a pointer.
    """
    logits, gate, copy = output_layer(inputs["hidden"]), inputs.get("gate"), inputs.get("copy")
    return {"loss": -gold_log_prob(logits, inputs["target"], gate, copy)}


def copy_log_prob(log_attention_BTS: Array, source_BS: Array, target_BT: Array) -> Array:
    """For each target token, the log of the attention on the positions that hold its word."""
    holds_BTS = source_BS[:, None] == target_BT[..., None]
    return jax.nn.logsumexp(jnp.where(holds_BTS, log_attention_BTS, LOG_ZERO), -1)


def gold_log_prob(logits: Array, target: Array, gate: Array | None, copy: Array | None) -> Array:
    """log P of the target tokens alone, as training needs. `copy` is their `copy_log_prob`."""
    generate = _lookup(logits, target[..., None])[..., 0] - jax.nn.logsumexp(logits, -1)
    return generate if gate is None or copy is None else _mix(gate, generate, copy)


def next_word(
    logits_BNV: Array,
    gate_BN: Array | None,
    log_attention_BNS: Array,
    source_BS: Array,
    first_BS: Array,
) -> Copying:
    """P of every word. `first_BS` is `first_positions(source_BS)`."""
    normalizer_BN1 = log_normalizer(logits_BNV)
    is_first_BS = first_BS == jnp.arange(first_BS.shape[1])
    if gate_BN is None:
        no_source = (x[..., :0] for x in (source_BS, is_first_BS, log_attention_BNS))
        return Copying(logits_BNV, -normalizer_BN1, *no_source)
    generate_BNS = _lookup(logits_BNV, source_BS[:, None]) - normalizer_BN1
    copy_BNS = jax.vmap(_pool_by_word)(log_attention_BNS, first_BS)
    mixed_BNS = _mix(gate_BN[..., None], generate_BNS, copy_BNS)
    # A word that is not in the article has only the first term of the mixture.
    shift_BN1 = jax.nn.log_sigmoid(gate_BN)[..., None] - normalizer_BN1
    return Copying(logits_BNV, shift_BN1, source_BS, is_first_BS, mixed_BNS)


def first_positions(source_BS: Array) -> Array:
    """For each position, the first one that holds the same word."""
    return (source_BS[:, :, None] == source_BS[:, None]).argmax(-1)


def _mix(gate: Array, generate: Array, copy: Array) -> Array:
    return jnp.logaddexp(jax.nn.log_sigmoid(gate) + generate, jax.nn.log_sigmoid(-gate) + copy)


def _lookup(scores: Array, ids: Array) -> Array:
    """Picks scores by id along the last axis. An id beyond the fixed words gets log 0."""
    return jnp.take_along_axis(scores, ids, -1, mode="fill", fill_value=LOG_ZERO)


def _pool_by_word(log_attention_NS: Array, first_S: Array) -> Array:
    """At each position, the log of the attention on all positions of its word."""
    log_SN, size = log_attention_NS.T, len(first_S)
    peak_SN = jax.ops.segment_max(log_SN, first_S, size)[first_S]
    total_SN = jax.ops.segment_sum(jnp.exp(log_SN - peak_SN), first_S, size)[first_S]
    return (peak_SN + jnp.log(total_SN)).T
