"""The unified model: an extractor's sentence scores β guide a pointer-generator's attention a.

The abstracter attends with â_i = a_i β_n(i) / Σ_j a_j β_n(j), where n(i) is the sentence of word i.
Arrays named `log_prior_BS` hold log β_n(i). In the extractor, axis N is sentences and W is words.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from pgen_jax.decoder import PointerGeneratorDecoder
from pgen_jax.model import CoverageAttention, PointerGenerator, TeacherForced
from sumlab.decoding.copying import Copying
from sumlab.decoding.search import Hypothesis
from sumlab.nn.batch import Batch
from sumlab.nn.layers import length_mask
from sumlab.nn.recurrent import BiGRU
from sumlab_zoo.unified.config import ExtractorConfig, UnifiedConfig


class Unified(nnx.Module):
    def __init__(self, config: UnifiedConfig, vocab_size: int, *, rngs: nnx.Rngs) -> None:
        self.abstracter = PointerGenerator(config, vocab_size, rngs=rngs)
        self.extractor = Extractor(config.extractor, vocab_size, rngs=rngs)


class Extractor(nnx.Module):
    """Scores each sentence s_n by its content, its salience in the document d, and its novelty.

    β_n = σ(w·s_n + s_n·W_sal d - s_n·W_nov tanh(Σ_{j<n} β_j s_j) + b)
    """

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


class GuidedAttention(nnx.Module):
    """Stands in for the abstracter's attention for one batch, and gives log â."""

    def __init__(self, attention: CoverageAttention, log_prior_BS: Array) -> None:
        self.attention = attention
        self.log_prior_BS = log_prior_BS

    def key(self, values_BSD: Array) -> Array:
        return self.attention.key(values_BSD)

    def __call__(self, *inputs: Array) -> Array:
        return jax.nn.log_softmax(self.attention(*inputs) + self.log_prior_BS[:, None])


class UnifiedDecoder(PointerGeneratorDecoder):
    """Scores the sentences once, keeps the prior in its memory, and steps the guided abstracter."""

    def __init__(self, model: Unified, *, initial_attention: bool = False) -> None:
        super().__init__(model.abstracter, initial_attention=initial_attention)
        self.extractor = model.extractor

    def start(self, batch: Batch, hypotheses: int, max_length: int) -> tuple[Any, Any]:
        log_prior_BS = self._log_prior(batch)
        memory, state = self._guided(log_prior_BS).start(batch, hypotheses, max_length)
        return (memory, log_prior_BS), state

    def step_copying(
        self, memory: Any, state: Any, token_BN: Array, position: Array
    ) -> tuple[Copying, Any]:
        memory, log_prior_BS = memory
        return self._guided(log_prior_BS).step_copying(memory, state, token_BN, position)

    def replay(self, batch: Batch, tokens_BT: Array) -> TeacherForced:
        return self._guided(self._log_prior(batch)).replay(batch, tokens_BT)

    def _log_prior(self, batch: Batch) -> Array:
        return log_prior(self.extractor(batch["words"], batch["word_count"]), batch["sentence"])

    def _guided(self, log_prior_BS: Array) -> PointerGeneratorDecoder:
        model = guided(self.model, log_prior_BS)
        return PointerGeneratorDecoder(model, initial_attention=self.initial_attention)


def log_prior(logit_BN: Array, sentence_BS: Array) -> Array:
    """log β of each word's sentence."""
    return jnp.take_along_axis(jax.nn.log_sigmoid(logit_BN), sentence_BS, 1)


def guided(abstracter: PointerGenerator, log_prior_BS: Array) -> PointerGenerator:
    """A view of the abstracter, with the same weights, that attends with â."""
    model: Any = nnx.clone(abstracter)
    model.attention = GuidedAttention(model.attention, log_prior_BS)
    return model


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
    """For each row, the share of inconsistent steps among those that wrote its output."""
    log_BTS = decoder.replay(batch, output.tokens_BT).log_attention_BTS
    logit_BN = decoder.extractor(batch["words"], batch["word_count"])
    log_prior_BS = log_prior(logit_BN, batch["sentence"])
    found_BT = is_inconsistent(log_BTS, log_prior_BS, logit_BN, batch["word_count"] > 0)
    return found_BT.mean(axis=1, where=output.taken_BT, dtype=jnp.float32)


def _unguided(log_attention_BTS: Array, log_prior_BS: Array) -> Array:
    """Recovers log a from log â."""
    return jax.nn.log_softmax(log_attention_BTS - log_prior_BS[:, None])


def _mean(x: Array, mask: Array) -> Array:
    """The mean over the second axis. A row of padding gives zeros."""
    return (x * mask[..., None]).sum(1) / jnp.maximum(mask.sum(1), 1)[:, None].astype(x.dtype)
