"""A vocabulary of whole words, with the ids of See et al. (2017).

It is learned from text, or read from their `vocab` file, which has a word and a count on each line.
"""

import collections
import logging
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import ClassVar, Self

from sumlab.base import streams
from sumlab.base.errors import InputError
from sumlab.text.tokenizer import UNKNOWN
from sumlab.text.words import VERSION, tokenize

logger = logging.getLogger(__name__)

RESERVED = (UNKNOWN, "[PAD]", "[START]", "[STOP]")
_FORBIDDEN = frozenset({*RESERVED, "<s>", "</s>"})
# ASCII spaces only: the Stanford tokenizer keeps "1 1/2" as one word, with a no-break space.
_FIELD = re.compile(r"\S+", re.ASCII)


class WordTokenizer:
    kind: ClassVar[str] = "word"
    filename: ClassVar[str] = "words.txt"
    unknown_id = 0
    pad_id = 1
    start_id = 2
    end_id = 3

    def __init__(self, words: Sequence[str], version: int = VERSION) -> None:
        self.version = version  # The version of the tokenizing rules that found these words.
        self.words = (*RESERVED, *words)
        self.size = len(self.words)
        self.ids = {word: index for index, word in enumerate(self.words)}

    @classmethod
    def train(cls, texts: Iterable[str], size: int) -> Self:
        counts: collections.Counter[str] = collections.Counter()
        for text in texts:
            counts.update(tokenize(text))
        return cls.most_frequent(counts, size)

    @classmethod
    def most_frequent(cls, counts: collections.Counter[str], size: int) -> Self:
        """The most frequent words, up to `size` ids with the reserved ones. Ties go by spelling."""
        ranked = sorted(counts.keys() - RESERVED, key=lambda word: (-counts[word], word))
        return cls(ranked[: size - len(RESERVED)])

    def split(self, text: str) -> list[str]:
        """The tokens of `text`, as a model with this vocabulary reads them."""
        return tokenize(text, self.version)

    def to_bytes(self) -> bytes:
        return "".join(f"{word}\n" for word in self.words[len(RESERVED) :]).encode()

    @classmethod
    def from_bytes(cls, stored: bytes, version: int = VERSION) -> Self:
        return cls(stored.decode().split(), version)


def read_vocab_file(path: Path | str, size: int) -> WordTokenizer:
    """The most frequent words of a `vocab` file, up to `size` ids with the reserved ones.

    The file's Penn Treebank spellings, such as -lrb-, `` and well-known, are not tokens here. Each
    entry's count goes to the tokens that it becomes, as if its corpus had been counted anew.
    """
    if size <= len(RESERVED):
        raise InputError(f"The vocabulary's size must be at least {len(RESERVED) + 1}, got {size}.")
    counts: collections.Counter[str] = collections.Counter()
    for word, count in _read_counts(Path(path)).items():
        for token in tokenize(word):
            counts[token] += count
    return WordTokenizer.most_frequent(counts, size)


def _read_counts(path: Path) -> dict[str, int]:
    streams.refuse_web_page(path)
    counts: dict[str, int] = {}
    skipped = []
    for number, line in enumerate(streams.read_lines(path), start=1):
        fields = _FIELD.findall(line)
        if len(fields) != 2:
            skipped += [number] if fields else []
            continue
        word, count = fields
        where = f"{path}, line {number}"
        if not re.fullmatch(r"[0-9]{1,18}", count):
            raise InputError(f"{where}: {count[:40]!r} is not a count. Write lines like `the 120`.")
        if word in _FORBIDDEN or word in counts:
            fault = "occurs twice" if word in counts else "is reserved"
            raise InputError(f"{where}: {word!r} {fault}. Remove that line.")
        counts[word] = int(count)
    if not counts:
        raise InputError(f"{path} has no line with a word and its count, like `the 120`.")
    if skipped:
        logger.warning(
            "Skipping the lines of %s that are not a word and a count: %d, from line %d.",
            path,
            len(skipped),
            skipped[0],
        )
    return counts
