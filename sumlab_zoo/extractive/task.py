"""The task of a system whose summaries are sentences of the document, and its helpers."""

import abc
import functools
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from more_itertools import chunked

from sumlab.base.example import Example
from sumlab.decoding.summarizer import Summarizer, Summary
from sumlab.nn.batch import MIN_WIDTH, Batch, Features, Shape, length_of, power_of_two
from sumlab.runtime.layout import Layout, fetch
from sumlab.text.sentences import split_sentences
from sumlab.training.task import Task
from sumlab_zoo.encoder.encoder import Encoder
from sumlab_zoo.extractive.config import SentenceSystem
from sumlab_zoo.wrapper import Windowed

_WINDOW = 64  # Examples whose sentences the encoder sorts and batches together.


class Document(NamedTuple):
    """The sentences of a document that a system can see."""

    sentences: list[str]
    pieces: list[list[int]]  # Each sentence's token ids, uncut.
    length: int  # Tokens of all its sentences, seen or not, with two special ones for each.
    truncated: bool

    @property
    def piece_counts(self) -> np.ndarray:
        return np.array([len(ids) for ids in self.pieces], np.float32)

    @property
    def lengths(self) -> Features:
        """The token counts that batches are planned by, for features that may hold no tokens."""
        return {"source_length": [self.length], "target_length": [0]}


Read = tuple[Example, Document]  # The document has one sentence or more.


class SentenceTask(Task):
    """Training and choosing share `collate` and `scores`. Only `labelled` reads references."""

    def __init__(self, system: SentenceSystem, encoder: Path) -> None:
        self.system = system
        self.encoder = Encoder(encoder)
        if system.tuned_parts:  # Then the encoder reads each document in one piece.
            self.encoder.check_length("training.source_length", system.training.source_length)

    @abc.abstractmethod
    def labelled(self, examples: Sequence[Read]) -> Sequence[Features | None]:
        """The features of examples that have a reference."""

    @abc.abstractmethod
    def scores(self, model: Any, batch: Batch, key: Array | None = None) -> Array:
        """For each row, a number for each sentence or candidate."""

    @abc.abstractmethod
    def choose(self, model: Any, examples: Sequence[Read]) -> Sequence[Sequence[int]]:
        """The indices of each summary's sentences."""

    def read(self, text: str) -> Document:
        """A sentence is seen if its [CLS], its first piece and a [SEP] fit within the limit."""
        sentences, limit = split_sentences(text), self.system.training.source_length
        pieces = self.encoder.encode_words(sentences)
        *starts, length = itertools.accumulate((len(ids) + 2 for ids in pieces), initial=0)
        seen = min(sum(start + 3 <= limit for start in starts), self.system.max_sentences)
        truncated = seen < len(sentences) or length > limit
        return Document(sentences[:seen], pieces[:seen], length, truncated)

    def vectors(self, documents: Sequence[Document]) -> list[np.ndarray]:
        """An array [sentences, D] for each document. Every sentence is encoded alone."""
        vectors_ND = self.encoder.sentence_vectors([ids for d in documents for ids in d.pieces])
        return np.split(vectors_ND, np.cumsum([len(d.pieces) for d in documents], dtype=int))[:-1]

    @staticmethod
    def stack(rows: Sequence[Features], shape: Shape, **sizes: tuple[int, ...]) -> Batch:
        """The token counts that the trainer logs, and each named feature as an array [B, *size].

        Features are stored flat. They are filled with zeros along the first axis of their size.
        """
        batch = {}
        for name, limit in (("source", shape.source_length), ("target", shape.target_length)):
            counts = [min(length_of(row, name), limit) for row in rows]
            batch[f"{name}_length"] = np.array(counts + [0] * (shape.rows - len(rows)), np.int32)
        for name, size in sizes.items():
            batch[name] = np.zeros((shape.rows, *size), np.float32)
            for index, row in enumerate(rows):
                values = np.reshape(row.get(name, ()), (-1, *size[1:]))
                batch[name][index, : len(values)] = values
        return batch

    def feature_settings(self) -> dict[str, Any]:
        return {"limits": [self.system.training.source_length, self.system.max_sentences]}

    def featurize(self, example: Example) -> Features | None:
        return self.featurize_many([example])[0]

    def featurize_many(self, examples: Sequence[Example]) -> list[Features | None]:
        usable = self.read_all(examples)
        usable = {i: pair for i, pair in usable.items() if pair[0].reference}
        found = dict(zip(usable, self.labelled(list(usable.values())), strict=True))
        return [found.get(index) for index in range(len(examples))]

    def read_all(self, examples: Sequence[Example]) -> dict[int, Read]:
        """The examples that have a sentence, by their index."""
        pairs = ((example, self.read(example.text)) for example in examples)
        return {index: pair for index, pair in enumerate(pairs) if pair[1].sentences}

    def run(self, model: Any, rows: Sequence[Features]) -> list[np.ndarray]:
        """The `scores` of each row, padding included."""
        layout, limit = Layout(self.system.search.layout), self.system.training.source_length
        size = layout.rows(min(self.system.search.batch_size, power_of_two(len(rows))))
        found: list[np.ndarray] = []
        for group in chunked(rows, size):
            longest = (max(length_of(row, name) for row in group) for name in ("source", "target"))
            widths = (min(limit, max(MIN_WIDTH, power_of_two(length))) for length in longest)
            batch = layout.place_rows(self.collate(group, Shape(size, *widths)))
            found += list(fetch(self._jitted_scores(model, batch))[: len(group)])
        return found

    def summarizer(self, model: Any) -> Summarizer:
        return Windowed(functools.partial(self._extract, model), _WINDOW, oracle=self.system.oracle)

    def _extract(self, model: Any, examples: Sequence[Example]) -> list[Summary]:
        summaries = [Summary(id=e.id, text="", ending="empty_input") for e in examples]
        read = self.read_all(examples)
        chosen = self.choose(model, list(read.values()))
        for (index, (example, document)), indices in zip(read.items(), chosen, strict=True):
            text = "\n".join(document.sentences[i] for i in sorted(indices))
            summaries[index] = Summary(
                id=example.id, text=text, source_truncated=document.truncated
            )
        return summaries

    @functools.cached_property
    def _jitted_scores(self) -> Any:
        return jax.jit(self.scores)


def unit(x: Array) -> Array:
    """Scales to length 1. The gradient stays finite where a padding vector is zero."""
    x = x.astype(jnp.float32)
    return x * jax.lax.rsqrt(jnp.sum(x * x, axis=-1, keepdims=True) + 1e-12)


def cosine(x: Array, y: Array) -> Array:
    """The cosine along the last axis. The other axes broadcast."""
    return jnp.sum(unit(x) * unit(y), axis=-1)


def weighted_sum(weights_BS: Array, vectors_BSD: Array) -> Array:
    return jnp.einsum("bs,bsd->bd", weights_BS, vectors_BSD)
