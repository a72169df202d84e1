"""BERT's network, and `Encoder`, which opens a stored one to fine-tune it or to read with it."""

import dataclasses
import functools
import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import nnx
from jax import Array

from pegasus_gsg.layers import EncoderLayer, Norm
from sumlab.base.errors import InputError
from sumlab.base.files import hash_files
from sumlab.base.formats import write_record
from sumlab.nn.batch import pad
from sumlab.nn.layers import Dropout
from sumlab.nn.weights import Blueprint
from sumlab.runtime import hosts
from sumlab.runtime.layout import Layout, fetch
from sumlab.runtime.memo import remembered
from sumlab.systems.models import CONFIG, WEIGHTS, read_weights, write_weights
from sumlab.text.tokenizer import Subwords, Tokenizer
from sumlab.text.vocab import load_tokenizer, save_tokenizer
from sumlab.text.words import BRACKETS
from sumlab_zoo.encoder.config import Architecture, read_architecture

_SPECIAL_TOKENS = 2
_BATCH_TOKENS = 1024  # On each device.
_WIDTHS = (16, 24, 32, 40, 48, 64, 96, 128, 192, 256, 384)  # Each compiles once.

# The Penn Treebank's escapes, which no pretrained encoder has seen and only some corpora use.
_ESCAPES = BRACKETS | {"``": '"', "''": '"', "`": "'"}
_ESCAPE = re.compile(rf"(?<!\S)(?:{'|'.join(_ESCAPES)})(?!\S)", re.IGNORECASE | re.ASCII)
_SURROGATE = re.compile("[\ud800-\udfff]")

_REMEMBERED_BYTES = 1 << 30  # Of the latest sentence vectors.


class Bert(nnx.Module):
    """The network of BERT (Devlin et al. 2019), which is RoBERTa's too."""

    def __init__(self, shape: Architecture, vocab_size: int, *, rngs: nnx.Rngs) -> None:
        def table(rows: int, deviation: float) -> nnx.Param:
            return nnx.Param(deviation * rngs.normal((rows, shape.dim)))

        self.dropout_rate = shape.dropout
        # Words outweigh the rest, so that even a random encoder tells texts apart by their words.
        self.words = table(vocab_size, 0.1)
        self.positions = table(shape.positions, 0.02)
        self.segments = table(shape.segments, 0.02)
        self.norm = Norm(shape.layer(), rngs=rngs)
        self.layers = nnx.List(EncoderLayer(shape.layer(), rngs=rngs) for _ in range(shape.layers))

    def __call__(
        self,
        ids_BS: Array,
        length_B: Array,
        key: Array | None = None,
        segment_BS: Array | None = None,
        *,
        rematerialize: bool = False,
    ) -> Array:
        """The last layer, [B, S, D]. `key` is for dropout. RoBERTa has one segment for all."""
        dropout = Dropout(self.dropout_rate, key, share=False)
        # The look-ups are in float32, so that a frequent id's many gradients add up precisely.
        words, segments = (table[...].astype("float32") for table in (self.words, self.segments))
        x_BSD = words[ids_BS] + self.positions[: ids_BS.shape[1]]
        x_BSD += segments[0 if segment_BS is None else segment_BS % len(segments)]
        x_BSD = dropout(self.norm(x_BSD.astype(self.words.dtype)))
        for layer in self.layers:
            if rematerialize:
                x_BSD = dropout.rematerialized(layer, x_BSD, length_B)
            else:
                x_BSD = layer(x_BSD, length_B, dropout)
        return x_BSD


class Encoder:
    """An encoder's folder: its tokenizer, and weights that are read when they are first needed."""

    def __init__(self, folder: Path) -> None:
        self.shape = read_architecture(folder)
        self.dim, self.positions = self.shape.dim, self.shape.positions
        tokenizer = load_tokenizer(folder)
        assert isinstance(tokenizer, Subwords)
        self.tokenizer = tokenizer
        self._folder = folder

    def encode(self, text: str) -> list[int]:
        """Pieces, with no special token."""
        return self.tokenizer.encode(_plain(text))

    def encode_words(self, words: Sequence[str]) -> list[list[int]]:
        """The pieces of each word or sentence, as in running text. Each gets at least one."""
        pieces = self.tokenizer.encode_sentences([_plain(word) for word in words])
        return [ids or [self.tokenizer.unknown_id] for ids in pieces]

    def frame(self, ids: Sequence[int], limit: int | None = None) -> list[int]:
        """[CLS] ids [SEP], cut to `limit` tokens in all, and to the encoder's positions."""
        room = min(limit or self.positions, self.positions) - _SPECIAL_TOKENS
        return [self.tokenizer.start_id, *ids[: max(room, 0)], self.tokenizer.end_id]

    def check_length(self, name: str, length: int) -> None:
        if length > self.positions:
            raise InputError(
                f"This encoder has {self.positions} positions, too few for {length} tokens. "
                f"Lower {name}."
            )

    def module(self, rngs: nnx.Rngs) -> Bert:
        """The network with random weights. Training loads the stored ones, as a tuned part."""
        return Bert(self.shape, self.tokenizer.size, rngs=rngs)

    def token_vectors(self, sequences: Sequence[Sequence[int]]) -> list[np.ndarray]:
        """[len(ids), D] for each. What exceeds the positions is read in consecutive windows."""
        room = self.positions - _SPECIAL_TOKENS
        starts = [range(0, max(len(ids), 1), room) for ids in sequences]
        windows = [
            ids[i : i + room] for ids, own in zip(sequences, starts, strict=True) for i in own
        ]
        vectors = dict(self._read(windows))
        ordered = (vectors[index][1:-1] for index in range(len(windows)))
        return [np.concatenate([next(ordered) for _ in own]) for own in starts]

    def sentence_vectors(self, sequences: Sequence[Sequence[int]]) -> np.ndarray:
        """[N, D]: the mean of each one's tokens, at unit length, as sentence-transformers pools."""
        keys = [
            hashlib.sha256(self._identity + np.array(ids, np.int32).tobytes()).digest()
            for ids in sequences
        ]
        new = {key: ids for key, ids in zip(keys, sequences, strict=True) if key not in remembered}
        new_keys = list(new)
        for index, tokens_SD in self._read(list(new.values())):
            mean_D = tokens_SD.mean(axis=0)
            remembered[new_keys[index]] = mean_D / max(np.linalg.norm(mean_D), 1e-12)
        vectors_ND = np.zeros((len(keys), self.dim), np.float32)
        for row, key in enumerate(keys):
            vectors_ND[row] = remembered[key]
            remembered.move_to_end(key)
        entry_bytes = 4 * self.dim + 300  # With its key and Python's overhead.
        while len(remembered) * entry_bytes > _REMEMBERED_BYTES:
            remembered.popitem(last=False)
        return vectors_ND

    def _read(self, sequences: Sequence[Sequence[int]]) -> Iterator[tuple[int, np.ndarray]]:
        """Each sequence's index and last layer, with the special tokens. Batches go by length."""
        framed = [self.frame(ids) for ids in sequences]
        order = sorted(range(len(framed)), key=lambda index: len(framed[index]))
        while order:
            longest = len(framed[order[-1]])
            width = min(w for w in (*_WIDTHS, self.positions) if w >= longest)
            rows = max(1, _BATCH_TOKENS // width) * len(self._layout.devices)
            indices = order[-rows:]
            del order[-rows:]
            batch = self._layout.place_rows(pad([framed[index] for index in indices], rows, width))
            vectors_BSD = fetch(_last_layer(self._network, *batch))
            for index, vectors_SD in zip(indices, vectors_BSD, strict=False):
                yield index, vectors_SD[: len(framed[index])]

    @functools.cached_property
    def _layout(self) -> Layout:
        with hosts.alone():  # Hosts remember different sentences, so they cannot share batches.
            return Layout("data_parallel")

    @functools.cached_property
    def _network(self) -> Bert:
        blueprint, weights = Blueprint(self.module), read_weights(self._folder)
        blueprint.check(weights)
        return blueprint.build(self._layout.place(weights))

    @functools.cached_property
    def _identity(self) -> bytes:
        return hash_files([self._folder / CONFIG, self._folder / WEIGHTS]).encode()


def save_encoder(
    folder: Path,
    shape: Architecture,
    tokenizer: Tokenizer,
    weights: Mapping[str, Any] | None = None,
) -> None:
    """With no weights given, they are random, and always the same."""
    blueprint = Blueprint(lambda rngs: Bert(shape, tokenizer.size, rngs=rngs))
    save_tokenizer(tokenizer, folder)
    write_weights(folder, weights or blueprint.initialize(0))
    write_record(folder / CONFIG, {"encoder": dataclasses.asdict(shape)})


@jax.jit
def _last_layer(bert: Bert, ids_BS: Array, length_B: Array) -> Array:
    return bert(ids_BS, length_B)


def _plain(text: str) -> str:
    return _ESCAPE.sub(lambda found: _ESCAPES[found[0].lower()], _SURROGATE.sub(" ", text))
