"""Trains the capsule network on pairs from articles with summaries, and scores pairs with it."""

import itertools
import random
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array

from pgen_jax.task import likelihood
from sumlab.data.example import Example
from sumlab.errors import InputError
from sumlab.formats import read_record
from sumlab.model_files import CONFIG
from sumlab.nn.dropout import Dropout
from sumlab.nn.masks import length_mask
from sumlab.nn.positions import sum_over_positions
from sumlab.summarizer import Summarizer
from sumlab.text.sentences import split_sentences
from sumlab.text.word_vocab import WordTokenizer
from sumlab.text.words import CLITICS
from sumlab.training.batch import Batch, Features, Shape
from sumlab.training.task import Losses, Task
from sumlab_zoo.dpp.capsules import CapsuleNetwork, Encoded
from sumlab_zoo.dpp.cluster import STOP_WORDS
from sumlab_zoo.dpp.config import CapsuleSystem
from sumlab_zoo.oracle import greedy_selection

# A row's sentences: the summary's, the article's that is most like it, and another of those.
_ROLES = ("target", "source", "other")


def mine_triples(example: Example) -> list[tuple[str, str, str]]:
    """The sentences of `_ROLES`, for each of the summary's that shares a word with the article."""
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
