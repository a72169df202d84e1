"""A vocabulary of whole words, with the ids of See et al. (2017)."""

import collections
from collections.abc import Iterable, Sequence
from typing import ClassVar, Self

from sumlab.text.tokenizer import UNKNOWN
from sumlab.text.words import VERSION, tokenize

RESERVED = (UNKNOWN, "[PAD]", "[START]", "[STOP]")


class WordTokenizer:
    kind: ClassVar[str] = "word"
    filename: ClassVar[str] = "words.txt"
    unknown_id: ClassVar[int] = 0
    pad_id: ClassVar[int] = 1
    start_id: ClassVar[int] = 2
    end_id: ClassVar[int] = 3

    def __init__(self, words: Sequence[str], version: int = VERSION) -> None:
        self.version = version  # Of the rules that found these words.
        self.words = (*RESERVED, *words)
        self.ids = {word: index for index, word in enumerate(self.words)}

    @classmethod
    def train(cls, texts: Iterable[str], size: int) -> Self:
        """The most frequent words, up to `size` ids in all. Ties go by spelling."""
        counts: collections.Counter[str] = collections.Counter()
        for text in texts:
            counts.update(tokenize(text))
        ranked = sorted(counts.keys() - RESERVED, key=lambda word: (-counts[word], word))
        return cls(ranked[: size - len(RESERVED)])

    @property
    def size(self) -> int:
        return len(self.words)

    def split(self, text: str) -> list[str]:
        """The tokens of `text`, as a model with this vocabulary reads them."""
        return tokenize(text, self.version)

    def to_bytes(self) -> bytes:
        return "".join(f"{word}\n" for word in self.words[len(RESERVED) :]).encode()

    @classmethod
    def from_bytes(cls, stored: bytes, version: int = VERSION) -> Self:
        return cls(stored.decode().split(), version)
