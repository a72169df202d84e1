"""What the core needs of a tokenizer."""

import abc
import functools
from collections.abc import Iterable, Sequence
from typing import ClassVar, Protocol, Self

import numpy as np

UNKNOWN = "[UNK]"  # How every system spells a token that it cannot name.


class Tokenizer(Protocol):
    kind: ClassVar[str]
    filename: ClassVar[str]
    size: int  # The number of ids, reserved ones included.
    start_id: int
    end_id: int
    unknown_id: int

    def to_bytes(self) -> bytes: ...

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self: ...


class Subwords(Tokenizer):
    """A tokenizer that a Transformer can read, write and be pretrained with."""

    pad_id: int
    sentence_mask_id: int
    word_mask_id: int
    prefix_ids: tuple[int, ...]  # What goes before every source and target, such as BART's <s>.

    @property
    @abc.abstractmethod
    def spellings(self) -> list[bytes]:
        """By id, the UTF-8 bytes that the token spells. Special tokens spell nothing."""

    @abc.abstractmethod
    def encode(self, text: str) -> list[int]:
        """Ids without the prefix and the end token. Text that spells a special token is text."""

    @abc.abstractmethod
    def encode_sentences(self, sentences: Sequence[str]) -> list[list[int]]:
        """Each sentence's ids as they would be inside running text."""

    @abc.abstractmethod
    def decode(self, ids: Iterable[int]) -> str: ...

    @functools.cached_property
    def byte_lengths(self) -> np.ndarray:
        return np.array([len(spelling) for spelling in self.spellings])

    @functools.cached_property
    def ordinary_ids(self) -> np.ndarray:
        """The ids that are not special, in order."""
        return np.flatnonzero(self.byte_lengths)

    @functools.cached_property
    def starts_word(self) -> np.ndarray:
        """By id, whether the token begins a word."""
        return np.array([spelling[:1].isspace() for spelling in self.spellings])
