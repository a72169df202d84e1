"""The settings of reading a document as sentences, and the stage that trains such a system."""

import abc
import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sumlab.base.errors import InputError
from sumlab.systems.system import Cost, Trainable
from sumlab.text.sentences import split_sentences
from sumlab_zoo.encoder.config import EncoderSize
from sumlab_zoo.encoder.encoder import Encoder
from sumlab_zoo.encoder.stage import EncoderTrain

# § A document as the sentences that a system can see.


class Document(NamedTuple):
    sentences: list[str]
    pieces: list[list[int]]  # Of each sentence, whole.
    length: int  # Tokens of all its sentences, seen or not, with two special ones for each.
    truncated: bool


def read_document(text: str, encoder: Encoder, max_tokens: int, max_sentences: int) -> Document:
    """A sentence is seen if its [CLS], its first piece and a [SEP] fit within `max_tokens`."""
    sentences = split_sentences(text)
    pieces = encoder.encode_words(sentences)
    *starts, length = itertools.accumulate((len(ids) + 2 for ids in pieces), initial=0)
    seen = min(sum(start + 3 <= max_tokens for start in starts), max_sentences)
    truncated = seen < len(sentences) or length > max_tokens
    return Document(sentences[:seen], pieces[:seen], length, truncated)


def frozen_vectors(encoder: Encoder, documents: Sequence[Document]) -> list[np.ndarray]:
    """[sentences, D] for each. Every sentence is encoded alone."""
    vectors_ND = encoder.sentence_vectors([ids for found in documents for ids in found.pieces])
    return np.split(vectors_ND, np.cumsum([len(d.pieces) for d in documents], dtype=int))[:-1]


def piece_counts(document: Document) -> np.ndarray:
    return np.array([len(ids) for ids in document.pieces], np.float32)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SentenceSystem(Trainable):
    """Reads the sentences that start within `training.source_length` tokens."""

    max_sentences: int = 64  # And no more than these.

    def validate(self) -> None:
        self.require_at_least(1, "max_sentences")

    @property
    def parts(self) -> tuple[str, ...]:
        return ("encoder",)

    @abc.abstractmethod
    def cost_over(self, encoder: EncoderSize, source_length: int, target_length: int) -> Cost:
        """Of all that is trained, so without the encoder if that is frozen."""

    def check_limits(self) -> None:
        if self.training.schedule:
            raise InputError(
                "Sentences are labelled for one length limit, so training.schedule must be empty."
            )
        if min(self.training.source_length, self.training.target_length) < 3:
            raise InputError(
                "The encoder's two special tokens count as tokens, so training.source_length and "
                "training.target_length must be at least 3."
            )


@dataclasses.dataclass(frozen=True, kw_only=True)
class SentenceTrain(EncoderTrain):
    config: SentenceSystem

    def cost(self, vocab_size: int, source_length: int, target_length: int) -> Cost | None:
        size = self.encoder and self.encoder.size()
        return self.config.cost_over(size, source_length, target_length) if size else None

    def frozen_cost(self) -> Cost | None:
        """Sentences are read one by one, so attention costs next to nothing."""
        size = self.encoder and self.encoder.size()
        if not size or self.config.tuned_parts:
            return None
        token = size.cost(1)
        return token._replace(flops=token.flops * self.config.training.source_length)
