"""The capsule network that tells whether two sentences say the same, and its task.

It trains on pairs of sentences that are mined from articles with summaries.
P is a sentence's positions, C its channels and J the output capsules.
"""

import itertools
import random
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array

from pgen_jax.mixture import likelihood
from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.base.formats import read_record
from sumlab.decoding.summarizer import Summarizer
from sumlab.nn.batch import Batch, Features, Shape
from sumlab.nn.layers import Dropout, length_mask
from sumlab.nn.output import OutputLayer, sum_over_positions
from sumlab.nn.recurrent import LSTMCell, LSTMState
from sumlab.systems.models import CONFIG
from sumlab.text.sentences import split_sentences
from sumlab.text.word_vocab import WordTokenizer
from sumlab.text.words import CLITICS
from sumlab.training.task import Losses, Task
from sumlab_zoo.dpp.config import WIDTHS, CapsuleConfig, CapsuleSystem
from sumlab_zoo.dpp.task import STOP_WORDS
from sumlab_zoo.oracle import greedy_selection

# The three sentences of a training row: one of the summary, the article's sentence that is most
# like it, and another sentence of the article.
_ROLES = ("target", "source", "other")


class Encoded(NamedTuple):
    """All that can be known of a sentence before its partner is. The leading axes are free."""

    votes_P2JD: Array  # As a pair's first sentence, and as its second.
    energy_P: Array  # The squared norm of each position's channels.
    pooled_C: Array
    keys_P: Array  # Equal for equal words, and 0 for stop words and padding.


class CapsuleNetwork(nnx.Module):
    def __init__(self, config: CapsuleConfig, vocab_size: int, *, rngs: nnx.Rngs) -> None:
        self.config = config
        width, channels = config.embedding_dim, len(WIDTHS) * config.filters
        self.words = nnx.Embed(vocab_size, width, rngs=rngs)
        self.convolutions = nnx.List(
            [nnx.Linear(size * width, config.filters, rngs=rngs) for size in WIDTHS]
        )
        votes = 2 * config.capsules * config.capsule_dim
        self.votes = nnx.Linear(channels, votes, use_bias=False, rngs=rngs)
        inputs = config.capsule_dim + 4 * channels + 2 * config.words
        self.hidden = nnx.Linear(inputs, config.hidden_dim, rngs=rngs)
        self.logit = nnx.Linear(config.hidden_dim, 1, rngs=rngs)
        self.decoder_start = nnx.Linear(channels, 2 * config.decoder_dim, rngs=rngs)
        glorot = nnx.initializers.glorot_uniform()
        self.decoder = LSTMCell(width, config.decoder_dim, kernel_init=glorot, rngs=rngs)
        self.output = nnx.Linear(config.decoder_dim, vocab_size, rngs=rngs)

    @property
    def output_layer(self) -> OutputLayer:
        assert self.output.bias is not None
        return OutputLayer(self.output.kernel[...], self.output.bias[...])

    def embed(self, ids_BP: Array) -> Array:
        embedded_BPD = self.words(ids_BP).astype(self.words.embedding.dtype)
        return jax.lax.stop_gradient(embedded_BPD) if self.config.glove else embedded_BPD

    def encode(self, embedded_BPD: Array, keys_BP: Array) -> Encoded:
        """The positions are a start mark, the words, an end mark and padding."""
        maps_BPC = jnp.concatenate(
            [
                convolution(_neighbourhoods(embedded_BPD, size))
                for size, convolution in zip(WIDTHS, self.convolutions, strict=True)
            ],
            axis=-1,
        )
        votes_BP2JD = self.votes(maps_BPC).reshape(*keys_BP.shape, 2, self.config.capsules, -1)
        return Encoded(votes_BP2JD, (maps_BPC**2).sum(-1), maps_BPC.max(1), keys_BP)

    def compare(self, first: Encoded, second: Encoded, dropout: Dropout) -> Array:
        """The logit of being alike. The two sides' leading axes broadcast."""
        # Squashing only scales the joined channels, so each side's votes are formed once.
        scale_P = _squash_scale(first.energy_P + second.energy_P)
        votes_PJD = first.votes_P2JD[..., 0, :, :] + second.votes_P2JD[..., 1, :, :]
        capsules_JD = _route(votes_PJD * scale_P[..., None, None], self.config.routings)

        u_C, v_C = jnp.broadcast_arrays(first.pooled_C, second.pooled_C)
        ours_P1, theirs_1P = first.keys_P[..., 1:-1, None], second.keys_P[..., None, 1:-1]
        same_PP = (ours_P1 == theirs_1P) & (ours_P1 != 0)
        inputs = [dropout(capsules_JD).max(-2), u_C, v_C, u_C * v_C, jnp.abs(u_C - v_C)]
        inputs += [same_PP.any(-1), same_PP.any(-2)]
        hidden = nnx.relu(self.hidden(jnp.concatenate(inputs, -1)))
        return self.logit(hidden)[..., 0].astype(jnp.float32)

    def reconstruct(self, pooled_BC: Array, embedded_BPD: Array) -> Array:
        """The decoder's output after each position, from which the next word is predicted."""

        def step(state: LSTMState, word_BD: Array) -> tuple[LSTMState, Array]:
            state = self.decoder(state, word_BD)
            return state, state[1]

        cell_BD, output_BD = jnp.split(nnx.relu(self.decoder_start(pooled_BC)), 2, axis=-1)
        start = (cell_BD.astype(jnp.float32), output_BD)
        return jax.lax.scan(step, start, embedded_BPD.swapaxes(0, 1))[1].swapaxes(0, 1)


class PairTask(Task):
    """A row is one of an article's triples, and so a positive and a negative pair."""

    is_random = True
    needs = "a summary, and a document of two or more sentences"

    def __init__(self, system: CapsuleSystem, tokenizer: WordTokenizer, words: Path | None) -> None:
        self._system = system
        self._tokenizer = tokenizer
        if words and (dim := read_record(words / CONFIG)["dim"]) != system.model.embedding_dim:
            raise InputError(f"The word vectors have {dim} values. Set model.embedding_dim={dim}.")

    def init(self, rngs: nnx.Rngs) -> CapsuleNetwork:
        return CapsuleNetwork(self._system.model, self._tokenizer.size, rngs=rngs)

    def feature_settings(self) -> dict[str, Any]:
        return {}

    def featurize(self, example: Example) -> Features | None:
        sentences = [self._read(text) for triple in mine_triples(example) for text in triple]
        if not sentences:
            return None
        lengths = [len(words_T2) for words_T2 in sentences]
        return {
            "words": np.concatenate(sentences).ravel(),
            "ends": np.cumsum(lengths, dtype=np.int32),
            "target_length": [max(lengths[::3])],
            "source_length": [max(lengths[1::3] + lengths[2::3])],
        }

    def draw(self, features: Features, seed: int, epoch: int) -> Features:
        """Successive epochs take an article's triples in turn."""
        sentences = np.split(features["words"].reshape(-1, 2), features["ends"][:-1])
        start = 3 * ((seed + epoch + len(features["words"]) // 2) % (len(sentences) // 3))
        return dict(zip(_ROLES, sentences[start : start + 3], strict=True))

    def collate(self, rows: Sequence[Features], shape: Shape) -> Batch:
        batch = {}
        for role in _ROLES:
            limit = shape.target_length if role == "target" else shape.source_length
            sentences = [row[role][:limit] for row in rows]
            batch[role], batch[f"{role}_length"] = self._frame(sentences, shape.rows)
        return batch

    def loss(self, model: CapsuleNetwork, batch: Batch, key: Array | None) -> Losses:
        """For each pair, its cross-entropy plus a weight times each sentence's reconstruction's."""
        dropout = Dropout(self._system.model.dropout, key)
        words_BP2 = jnp.concatenate([batch[role] for role in _ROLES])
        length_B = jnp.concatenate([batch[f"{role}_length"] for role in _ROLES])
        embedded_BPD = dropout(model.embed(words_BP2[..., 0]), shared_axes=(1,))
        encoded = model.encode(embedded_BPD, words_BP2[..., 1])
        by_role = jax.tree.map(lambda x: x.reshape(3, -1, *x.shape[1:]), encoded)
        articles, target = (jax.tree.map(lambda x, i=i: x[i], by_role) for i in (np.s_[1:], 0))
        logits_2B = model.compare(articles, target, dropout)

        real_B, labels_21 = batch["target_length"] > 0, jnp.array([[1.0], [0.0]])
        pairs = (optax.sigmoid_binary_cross_entropy(logits_2B, labels_21) * real_B).sum()
        sums = {"loss": pairs, "accuracy": (((logits_2B > 0) == labels_21) * real_B).sum()}
        if weight := self._system.reconstruction_weight:
            uses_B = jnp.outer(jnp.array([2, 1, 1]), real_B).ravel()  # The summary's is in both.
            steps_BT = length_mask(length_B + 1, words_BP2.shape[1] - 1)
            inputs = {
                "hidden": model.reconstruct(encoded.pooled_C, embedded_BPD[:, :-1]),
                "target": words_BP2[:, 1:, 0],
            }
            weight_BT = steps_BT * (uses_B / (length_B + 1))[:, None]
            terms = sum_over_positions(likelihood, model.output_layer, inputs, weight_BT)
            sums |= {"loss": pairs + weight * terms["loss"], "reconstruction": terms["loss"] / 2}
        return {name: (total, 2 * real_B.sum()) for name, total in sums.items()}

    def summarizer(self, model: CapsuleNetwork) -> Summarizer:
        raise InputError(
            "This is the capsule network, which only compares sentences. "
            "Give the path that `sumlab train --recipe=dpp` prints last."
        )

    def scores(self, model: CapsuleNetwork, sentences: Sequence[str], rows: int) -> np.ndarray:
        """For every ordered pair, the probability of being alike; `rows` squared at a time."""
        read = [self._read(text)[: self._system.model.words] for text in sentences]
        blocks = [
            _encode(model, self._frame(read[start : start + rows], rows)[0])
            for start in range(0, len(read), rows)
        ]
        found = [np.asarray(_compare(model, *pair)) for pair in itertools.product(blocks, repeat=2)]
        by_block = np.reshape(found, (len(blocks), len(blocks), rows, rows)).swapaxes(1, 2)
        return by_block.reshape(len(blocks) * rows, -1)[: len(read), : len(read)]

    def _read(self, sentence: str) -> np.ndarray:
        """Each word's id and its key, which tells apart words outside the vocabulary too."""
        ids, unknown = self._tokenizer.ids, self._tokenizer.unknown_id
        words = [(ids.get(word, unknown), _key(word)) for word in self._tokenizer.split(sentence)]
        return np.array(words, np.int32).reshape(-1, 2)

    def _frame(self, sentences: Sequence[np.ndarray], rows: int) -> tuple[np.ndarray, np.ndarray]:
        tokenizer, length_B = self._tokenizer, np.zeros(rows, np.int32)
        words_BP2 = np.zeros((rows, self._system.model.words + 2, 2), np.int32)
        words_BP2[:, 0, 0], words_BP2[:, 1:, 0] = tokenizer.start_id, tokenizer.pad_id
        for row, words_T2 in enumerate(sentences):
            length_B[row] = length = len(words_T2)
            words_BP2[row, 1 : length + 1] = words_T2
            words_BP2[row, length + 1, 0] = tokenizer.end_id
        return words_BP2, length_B


def mine_triples(example: Example) -> list[tuple[str, str, str]]:
    """A triple (see `_ROLES`) for each summary sentence that shares a word with the article."""
    sentences = list(dict.fromkeys(split_sentences(example.text)))
    if len(sentences) < 2 or not example.reference:
        return []
    triples = []
    for target in split_sentences(example.reference):
        for best in greedy_selection(sentences, [target], limit=1):
            draw = random.Random(f"{example.id}\n{target}").random()
            other = (best + 1 + int(draw * (len(sentences) - 1))) % len(sentences)
            triples.append((target, sentences[best], sentences[other]))
    return triples


def _route(votes_PJD: Array, iterations: int) -> Array:
    """Routing by agreement (Sabour et al. 2017). Returns the output capsules [..., J, D]."""
    logits_PJ = jnp.zeros(votes_PJD.shape[-3:-1], votes_PJD.dtype)
    for _ in range(iterations):
        total_JD = (jax.nn.softmax(logits_PJ)[..., None] * votes_PJD).sum(-3)
        capsules_JD = total_JD * _squash_scale((total_JD**2).sum(-1, keepdims=True))
        logits_PJ = logits_PJ + (capsules_JD[..., None, :, :] * votes_PJD).sum(-1)
    return capsules_JD


def _squash_scale(energy: Array) -> Array:
    """squash(z) = z ‖z‖ / (1 + ‖z‖²), given ‖z‖²."""
    return jnp.sqrt(energy + 1e-12) / (1 + energy)


def _neighbourhoods(inputs_PD: Array, size: int) -> Array:
    """Each position's neighbours side by side, padded as in a convolution that keeps the length."""
    length = inputs_PD.shape[-2]
    padding = [*[(0, 0)] * (inputs_PD.ndim - 2), ((size - 1) // 2, size // 2), (0, 0)]
    padded_PD = jnp.pad(inputs_PD, padding)
    return jnp.concatenate([padded_PD[..., i : i + length, :] for i in range(size)], axis=-1)


def _key(word: str) -> int:
    if word in STOP_WORDS or word in CLITICS or not any(map(str.isalnum, word)):
        return 0
    return zlib.crc32(word.encode(errors="surrogatepass")) >> 1 or 1


@jax.jit
def _encode(model: CapsuleNetwork, words_BP2: Array) -> Encoded:
    return model.encode(model.embed(words_BP2[..., 0]), words_BP2[..., 1])


@jax.jit
def _compare(model: CapsuleNetwork, first: Encoded, second: Encoded) -> Array:
    first = jax.tree.map(lambda x: x[:, None], first)
    return nnx.sigmoid(model.compare(first, second, Dropout()))
