"""HotpotQA's baseline reader (Yang et al. 2018), and the two extractors that choose evidence.

An extractor works on the reader's sentence vectors. K numbers the sentences, and Q the question's
tokens.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jax import Array

from sumlab.nn.batch import Batch
from sumlab.nn.layers import LOG_ZERO, Dropout, length_mask
from sumlab.nn.recurrent import BiGRU, GRUCell
from sumlab_zoo.qfe.config import QfeConfig
from sumlab_zoo.qfe.inputs import ANSWER_TYPES, CHARACTERS, MATCHES

_CHARACTER_DIM, _FILTER_WIDTH = 8, 5

END = 0  # The candidate that ends the evidence. The sentences follow it.


class Answer(NamedTuple):
    """Logits, in float32."""

    type_BA: Array
    start_BS: Array
    end_BS: Array


class Evidence(NamedTuple):
    """What the reader offers to choose from."""

    sentences_BKD: Array
    mask_BK: Array
    query_BQD: Array
    mask_BQ: Array


class Reader(nnx.Module):
    def __init__(
        self, config: QfeConfig, vocab_size: int, frozen_dim: int | None, *, rngs: nnx.Rngs
    ) -> None:
        self.config = config
        dim, filters = config.dim, config.character_filters
        if frozen_dim is None:
            self.words = nnx.Embed(vocab_size, config.embedding_dim, rngs=rngs)
        if filters:
            self.characters = nnx.Embed(256, _CHARACTER_DIM, rngs=rngs)
            self.spelling = nnx.Linear(_FILTER_WIDTH * _CHARACTER_DIM, filters, rngs=rngs)
        if config.word_matches:  # Added to the GRU's states too, where a few inputs are soon lost.
            self.matches = nnx.Linear(MATCHES, 2 * dim, use_bias=False, rngs=rngs)
        inputs = (frozen_dim or config.embedding_dim) + filters + MATCHES * config.word_matches
        self.context = BiGRU(inputs, dim, rngs=rngs)
        self.matching = BiAttention(2 * dim, dim, rngs=rngs)
        self.modelling = BiGRU(dim, dim, rngs=rngs)
        self.self_matching = BiAttention(2 * dim, dim, rngs=rngs)
        self.sentences = BiGRU(dim, dim, rngs=rngs)
        self.answer = nnx.List([BiGRU(3 * dim, dim, rngs=rngs) for _ in Answer._fields])
        self.start, self.end = (nnx.Linear(2 * dim, 1, rngs=rngs) for _ in range(2))
        self.type = nnx.Linear(2 * dim, len(ANSWER_TYPES), rngs=rngs)
        self.extractor = (
            RecurrentExtractor(2 * dim, glimpse=config.glimpse, rngs=rngs)
            if config.extractor == "recurrent"
            else IndependentExtractor(2 * dim, rngs=rngs)
        )

    def __call__(self, batch: Batch, dropout: Dropout) -> tuple[Answer, Evidence]:
        def drop(inputs_BSD: Array) -> Array:
            return dropout(inputs_BSD, shared_axes=(1,))  # One mask for all positions.

        def encode(side: str) -> tuple[Array, Array]:
            mask_BS = length_mask(batch[f"{side}_length"], batch[side].shape[1])
            words_BSD = drop(self._embed(batch, side))
            if not self.config.word_matches:
                return self.context(words_BSD, mask_BS), mask_BS
            matches_BSF = batch[f"{side}_matches"].astype(words_BSD.dtype)
            states_BSD = self.context(jnp.concatenate([words_BSD, matches_BSF], -1), mask_BS)
            return states_BSD + self.matches(matches_BSF), mask_BS

        (text_BSD, mask_BS), (query_BQD, mask_BQ) = encode("source"), encode("query")
        text_BSD = self.matching(drop(text_BSD), drop(query_BQD), mask_BS, mask_BQ)
        states_BSD = drop(self.modelling(drop(text_BSD), mask_BS))
        text_BSD += self.self_matching(states_BSD, states_BSD, mask_BS, mask_BS)

        forward_BSD, backward_BSD = jnp.split(self.sentences(drop(text_BSD), mask_BS), 2, -1)
        ends = [_gather(backward_BSD, batch["first"]), _gather(forward_BSD, batch["last"])]
        sentences_BKD = jnp.concatenate(ends, -1)
        mask_BK = length_mask(batch["sentences"], sentences_BKD.shape[1])

        outputs = [_gather(jnp.pad(sentences_BKD, ((0, 0), (1, 0), (0, 0))), batch["sentence"])]
        for layer in self.answer:
            outputs.append(layer(drop(jnp.concatenate([text_BSD, outputs[-1]], -1)), mask_BS))
        start_BS, end_BS = (
            jnp.where(batch["line"] > 0, head(states)[..., 0].astype(jnp.float32), LOG_ZERO)
            for head, states in ((self.start, outputs[1]), (self.end, outputs[2]))
        )
        type_BA = self.type(_masked_max(outputs[3], mask_BS)).astype(jnp.float32)
        evidence = Evidence(sentences_BKD, mask_BK, query_BQD, mask_BQ)
        return Answer(type_BA, start_BS, end_BS), evidence

    def _embed(self, batch: Batch, side: str) -> Array:
        """An `nnx.Embed` looks up in float32, so a frequent id's gradients add up precisely."""
        dtype = self.type.kernel[...].dtype
        if f"{side}_vectors" in batch:
            words_BSD = batch[f"{side}_vectors"].astype(dtype)
        else:
            words_BSD = self.words(batch[side]).astype(dtype)
        if not self.config.character_filters:
            return words_BSD
        letters = self.characters(batch[f"{side}_characters"].astype(jnp.int32)).astype(dtype)
        count = CHARACTERS - _FILTER_WIDTH + 1
        windows = jnp.concatenate([letters[:, :, i : i + count] for i in range(_FILTER_WIDTH)], -1)
        return jnp.concatenate([words_BSD, self.spelling(windows).max(2)], -1)


class BiAttention(nnx.Module):
    """A_ij = w1·c_i + w2·q_j + (w3 ⊙ c_i)·q_j, and a ReLU layer over what it gathers."""

    def __init__(self, input_dim: int, dim: int, *, rngs: nnx.Rngs) -> None:
        self.own = nnx.Linear(input_dim, 1, use_bias=False, rngs=rngs)
        self.other = nnx.Linear(input_dim, 1, use_bias=False, rngs=rngs)
        self.product = nnx.Param(jnp.full(input_dim, input_dim**-0.5))
        self.output = nnx.Linear(4 * input_dim, dim, rngs=rngs)

    def __call__(self, own_BSD: Array, other_BTD: Array, mask_BS: Array, mask_BT: Array) -> Array:
        # w1·c_i is the same for every j, so only the second softmax sees it.
        offset_BT = jnp.where(mask_BT, self.other(other_BTD)[..., 0].astype(jnp.float32), LOG_ZERO)
        products_BST = jnp.einsum("bsd,btd->bst", own_BSD * self.product[...], other_BTD)
        logits_BST = products_BST + offset_BT[:, None]
        gathered_BSD = jax.nn.softmax(logits_BST).astype(own_BSD.dtype) @ other_BTD

        best_BS = logits_BST.max(2) + self.own(own_BSD)[..., 0]
        weight_BS = jax.nn.softmax(jnp.where(mask_BS, best_BS, LOG_ZERO)).astype(own_BSD.dtype)
        gist_B1D = weight_BS[:, None] @ own_BSD
        # HotpotQA's code has the gist times the gathered vector, where BiDAF has it times c_i.
        blocks = [own_BSD, gathered_BSD, own_BSD * gathered_BSD, gist_B1D * gathered_BSD]
        return nnx.relu(self.output(jnp.concatenate(blocks, -1)))


class IndependentExtractor(nnx.Module):
    """HotpotQA's baseline, which classifies each sentence alone."""

    def __init__(self, dim: int, *, rngs: nnx.Rngs) -> None:
        self.logit = nnx.Linear(dim, 1, rngs=rngs)

    def __call__(self, evidence: Evidence) -> Array:
        logits_BK = self.logit(evidence.sentences_BKD)[..., 0].astype(jnp.float32)
        return jnp.where(evidence.mask_BK, logits_BK, LOG_ZERO)

    def losses(self, evidence: Evidence, gold_BK: Array, steps: int) -> dict[str, Array]:
        """Each row's mean cross-entropy over its sentences."""
        entropy_BK = optax.sigmoid_binary_cross_entropy(self(evidence), gold_BK)
        return {"evidence": entropy_BK.sum(1) / jnp.maximum(evidence.mask_BK.sum(1), 1)}


class _Memory(NamedTuple):
    candidates_BKD: Array
    keys_BKD: Array
    query_BQD: Array
    mask_BQ: Array


class _State(NamedTuple):
    summary_BND: Array
    open_BNK: Array


class RecurrentExtractor(nnx.Module):
    """QFE. It is a `StepDecoder` whose vocabulary is `END` and the sentences."""

    def __init__(self, dim: int, *, glimpse: bool, rngs: nnx.Rngs) -> None:
        def linear(outputs: int = dim) -> nnx.Linear:
            return nnx.Linear(dim, outputs, use_bias=False, rngs=rngs)

        self.end = nnx.Param(0.1 * rngs.normal((dim,)))
        self.first = nnx.Linear(dim, dim, rngs=rngs)
        self.cell = GRUCell(dim, dim, rngs=rngs)
        self.sentence, self.summary, self.score = linear(), linear(), linear(1)
        self.has_glimpse = glimpse
        if glimpse:
            self.query, self.glimpse_summary, self.glimpse_score = linear(), linear(), linear(1)
            self.glimpse = linear()

    def start(self, batch: Batch, hypotheses: int, max_length: int) -> tuple[_Memory, _State]:
        sentences_BKD, mask_BK, query_BQD, mask_BQ = batch["evidence"]
        end_B1D = jnp.broadcast_to(self.end[...], sentences_BKD[:, :1].shape)
        candidates_BKD = jnp.concatenate([end_B1D, sentences_BKD], 1)
        query_BQD = self.query(query_BQD) if self.has_glimpse else query_BQD
        memory = _Memory(candidates_BKD, self.sentence(candidates_BKD), query_BQD, mask_BQ)
        state = _State(
            _masked_max(self.first(sentences_BKD), mask_BK),
            jnp.pad(mask_BK, ((0, 0), (1, 0)), constant_values=True),
        )
        return memory, jax.tree.map(lambda x: x[:, None].repeat(hypotheses, 1), state)

    def step(
        self, memory: _Memory, state: _State, token_BN: Array, position: Array
    ) -> tuple[Array, _State]:
        state = self._absorb(memory, state, token_BN)
        return jnp.where(state.open_BNK, self._point(memory, state)[0], -jnp.inf), state

    def losses(self, evidence: Evidence, gold_BK: Array, steps: int) -> dict[str, Array]:
        """Each row's sums over its steps. Evidence is a set, so the teacher takes whichever gold
        sentence the model likes best of those left, and then `END`."""
        memory, state = self.start({"evidence": evidence}, 1, steps)
        wanted_BK = jnp.pad(gold_BK, ((0, 0), (1, 0)))

        def teach(carry: tuple[_State, Array], _: None) -> tuple[tuple[_State, Array], Array]:
            state, coverage_BQ = carry
            log_BK, attention_BQ = (x[:, 0] for x in self._point(memory, state))
            left_BK = wanted_BK & state.open_BNK[:, 0]
            taken_B1 = jnp.where(left_BK, log_BK, -jnp.inf).argmax(1, keepdims=True)  # Else END.
            surprise_B = -jnp.take_along_axis(log_BK, taken_B1, 1)[:, 0]
            terms_2B = jnp.stack([surprise_B, jnp.minimum(coverage_BQ, attention_BQ).sum(1)])
            return (self._absorb(memory, state, taken_B1), coverage_BQ + attention_BQ), terms_2B

        _, terms_T2B = jax.lax.scan(teach, (state, jnp.zeros(evidence.mask_BQ.shape)), length=steps)
        real_T1B = jnp.arange(steps)[:, None, None] <= gold_BK.sum(1)
        surprise_B, coverage_B = (terms_T2B * real_T1B).sum(0)
        return {"evidence": surprise_B} | ({"coverage": coverage_B} if self.has_glimpse else {})

    def _absorb(self, memory: _Memory, state: _State, taken_BN: Array) -> _State:
        """`END`, which is also what the search starts with, changes nothing."""
        sentence_BND = jnp.take_along_axis(memory.candidates_BKD, taken_BN[..., None], 1)
        moved_BN1 = (taken_BN != END)[..., None]
        taken_BNK = jnp.arange(state.open_BNK.shape[2]) == taken_BN[..., None]
        return _State(
            jnp.where(moved_BN1, self.cell(state.summary_BND, sentence_BND), state.summary_BND),
            state.open_BNK & ~(taken_BNK & moved_BN1),
        )

    def _point(self, memory: _Memory, state: _State) -> tuple[Array, Array]:
        """log Pr of each candidate, and the glimpse's attention over the question."""
        wish_BND = self.summary(state.summary_BND)
        attention_BNQ = jnp.zeros((*wish_BND.shape[:2], memory.mask_BQ.shape[1]))
        if self.has_glimpse:
            need_BND = self.glimpse_summary(state.summary_BND)
            attention_BNQ = jax.nn.softmax(
                _additive(self.glimpse_score, memory.query_BQD, need_BND, memory.mask_BQ[:, None])
            )
            wish_BND += self.glimpse(attention_BNQ.astype(wish_BND.dtype) @ memory.query_BQD)
        logits_BNK = _additive(self.score, memory.keys_BKD, wish_BND, state.open_BNK)
        return jax.nn.log_softmax(logits_BNK), attention_BNQ


def best_span(answer: Answer, line_BS: Array, longest: int) -> tuple[Array, Array]:
    """The first and last token with the highest sum of logits, both in the same line."""
    rows, width = line_BS.shape
    last_SL = jnp.minimum(jnp.arange(width)[:, None] + jnp.arange(min(longest, width)), width - 1)
    sums_BSL = answer.start_BS[..., None] + answer.end_BS[:, last_SL]
    sums_BSL = jnp.where(line_BS[..., None] == line_BS[:, last_SL], sums_BSL, -jnp.inf)
    first_B, extra_B = jnp.unravel_index(sums_BSL.reshape(rows, -1).argmax(1), last_SL.shape)
    return first_B, last_SL[first_B, extra_B]


def _gather(values_BSD: Array, index_BK: Array) -> Array:
    return jax.vmap(lambda values_SD, index_K: values_SD[index_K])(values_BSD, index_BK)


def _additive(score: nnx.Linear, keys_BKD: Array, wish_BND: Array, mask_BNK: Array) -> Array:
    logits_BNK = score(jnp.tanh(keys_BKD[:, None] + wish_BND[:, :, None]))[..., 0]
    return jnp.where(mask_BNK, logits_BNK.astype(jnp.float32), LOG_ZERO)


def _masked_max(values_BSD: Array, mask_BS: Array) -> Array:
    """Zero for a row with no real position."""
    highest_BD = jnp.where(mask_BS[..., None], values_BSD, LOG_ZERO).max(1)
    return jnp.where(mask_BS.any(1, keepdims=True), highest_BD, 0)
