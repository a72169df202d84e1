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
from sumlab.nn.batch import Batch
from sumlab.nn.layers import length_mask
from sumlab.nn.recurrent import BiGRU
from sumlab_zoo.unified.config import ExtractorConfig, UnifiedConfig

# § The hierarchical sentence scorer. Axes: N sentences, W words.


class Extractor(nnx.Module):
    """β_n = σ(w·s_n + s_n·W_sal d - s_n·W_nov tanh(Σ_{j<n} β_j s_j) + b)."""

    def __init__(self, config: ExtractorConfig, vocab_size: int, *, rngs: nnx.Rngs) -> None:
        dim = config.hidden_dim
        self.embedding = nnx.Embed(vocab_size, config.embedding_dim, rngs=rngs)
        self.words = BiGRU(config.embedding_dim, dim, rngs=rngs)
        self.sentences = BiGRU(2 * dim, dim, rngs=rngs)
        self.sentence = nnx.Linear(2 * dim, dim, rngs=rngs)
        self.document = nnx.Linear(2 * dim, dim, rngs=rngs)
        self.content = nnx.Linear(dim, 1, rngs=rngs)
        self.salience = nnx.Linear(dim, dim, use_bias=False, rngs=rngs)
        self.novelty = nnx.Linear(dim, dim, use_bias=False, rngs=rngs)

    def __call__(self, words_BNW: Array, count_BN: Array) -> Array:
        """The logits of β, [B, N]. `count_BN` has each sentence's words, and 0 for padding."""
        rows, sentences, width = words_BNW.shape
        embedded = self.embedding(words_BNW.reshape(-1, width))
        mask = length_mask(count_BN.reshape(-1), width)
        states = self.words(embedded.astype(self.embedding.embedding.dtype), mask)
        states_BND = self.sentences(_mean(states, mask).reshape(rows, sentences, -1), count_BN > 0)
        document_BD = jnp.tanh(self.document(_mean(states_BND, count_BN > 0)))
        return self.score(jnp.tanh(self.sentence(states_BND)), document_BD)

    def score(self, sentence_BND: Array, document_BD: Array) -> Array:
        def step(summary_BD: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
            sentence_BD, own_B = inputs
            seen_BD = self.novelty(jnp.tanh(summary_BD).astype(sentence_BD.dtype))
            logit_B = own_B - (sentence_BD * seen_BD).sum(-1, dtype=jnp.float32)
            return summary_BD + nnx.sigmoid(logit_B)[:, None] * sentence_BD, logit_B

        salience_BN = (sentence_BND * self.salience(document_BD)[:, None]).sum(-1)
        own_BN = (self.content(sentence_BND)[..., 0] + salience_BN).astype(jnp.float32)
        inputs = sentence_BND.swapaxes(0, 1), own_BN.T
        return jax.lax.scan(step, jnp.zeros(document_BD.shape), inputs)[1].T


def _mean(x: Array, mask: Array) -> Array:
    """Over the second axis. A row of padding gives zeros."""
    return (x * mask[..., None]).sum(1) / jnp.maximum(mask.sum(1), 1)[:, None].astype(x.dtype)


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
