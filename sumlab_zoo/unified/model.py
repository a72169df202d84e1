"""The two halves, and how the one's sentence scores β meet the other's word attention a.

The abstracter attends with â_i = a_i β_n(i) / Σ_j a_j β_n(j), where n(i) is the sentence of word i.
"""

import math

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from pgen_jax.decoder import PointerGeneratorDecoder
from pgen_jax.model import Memory, PointerGenerator, State
from sumlab.decoding.search import Hypothesis
from sumlab.training.batch import Batch
from sumlab_zoo.unified.config import UnifiedConfig
from sumlab_zoo.unified.extractor import Extractor


class Unified(nnx.Module):
    def __init__(self, config: UnifiedConfig, vocab_size: int, *, rngs: nnx.Rngs) -> None:
        self.abstracter = PointerGenerator(config, vocab_size, rngs=rngs)
        self.extractor = Extractor(config.extractor, vocab_size, rngs=rngs)


class UnifiedDecoder(PointerGeneratorDecoder):
    def __init__(self, model: Unified, *, initial_attention: bool = False) -> None:
        super().__init__(model.abstracter, initial_attention=initial_attention)
        self.extractor = model.extractor

    def encode(self, batch: Batch) -> tuple[Memory, State]:
        memory, state = super().encode(batch)
        logit_BN = self.extractor(batch["words"], batch["word_count"])
        return guided(memory, logit_BN, batch["sentence"]), state


def guided(memory: Memory, logit_BN: Array, sentence_BS: Array) -> Memory:
    log_BS = jnp.take_along_axis(jax.nn.log_sigmoid(logit_BN), sentence_BS, 1)
    return memory._replace(log_prior_BS=log_BS)


def inconsistency_loss(log_attention_BTS: Array, log_prior_BS: Array, top_words: int) -> Array:
    """-log of the mean of a_i β_n(i) over each step's K most attended words, given log â."""
    log_BTS = _unguided(log_attention_BTS, log_prior_BS)
    top_BTK, place_BTK = jax.lax.top_k(log_BTS, min(top_words, log_BTS.shape[-1]))
    prior_BTK = jnp.take_along_axis(log_prior_BS[:, None], place_BTK, -1)
    return math.log(top_words) - jax.nn.logsumexp(top_BTK + prior_BTK, -1)


def is_inconsistent(log_BTS: Array, log_prior_BS: Array, logit_BN: Array, real_BN: Array) -> Array:
    """Whether a step's most attended word lies in a sentence of below-average β, given log â."""
    place_BT = _unguided(log_BTS, log_prior_BS).argmax(-1)
    mean_B1 = jnp.exp(jax.nn.log_sigmoid(logit_BN)).mean(1, where=real_BN, keepdims=True)
    return jnp.exp(jnp.take_along_axis(log_prior_BS, place_BT, 1)) < mean_B1


@jax.jit
def inconsistency_rate(decoder: UnifiedDecoder, batch: Batch, output: Hypothesis) -> Array:
    """Over the steps that wrote each output."""
    (memory, _), state = decoder.start(batch, 1, output.tokens_BT.shape[1])
    _, log_BTS = decoder.model.follow(memory, state, output.tokens_BT)
    logit_BN = decoder.extractor(batch["words"], batch["word_count"])
    assert memory.log_prior_BS is not None
    found_BT = is_inconsistent(log_BTS, memory.log_prior_BS, logit_BN, batch["word_count"] > 0)
    return found_BT.mean(axis=1, where=output.taken_BT, dtype=jnp.float32)


def _unguided(log_attention_BTS: Array, log_prior_BS: Array) -> Array:
    return jax.nn.log_softmax(log_attention_BTS - log_prior_BS[:, None])
