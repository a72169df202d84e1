"""A control for pretraining: a corpus's words and lengths, without its grammar."""

import dataclasses
import hashlib
import random
from collections.abc import Iterator
from pathlib import Path

from sumlab.data.dataset import Dataset
from sumlab.data.example import Example

PREFIX = "shuffled:"


class Shuffled(Dataset):
    """`source`, with the words of each sentence of its documents in a fixed random order."""

    def __init__(self, source: Dataset) -> None:
        super().__init__(f"shuffled {source.name}", source.splits, synthetic=source.synthetic)
        self._source = source
        self.reader_version = source.reader_version

    def files(self) -> list[Path]:
        return self._source.files()

    def at_random(self, split: str) -> Iterator[Example] | None:
        rows = self._source.at_random(split)
        return None if rows is None else map(_shuffled, rows)

    def _read(self, split: str) -> Iterator[Example]:
        return map(_shuffled, self._source.examples(split))

    def _hash(self, split: str) -> str:
        return hashlib.sha256(f"{PREFIX}{self._source.fingerprint(split)}".encode()).hexdigest()


def _shuffled(example: Example) -> Example:
    return dataclasses.replace(example, documents=tuple(map(_shuffle, example.documents)))


def _shuffle(text: str) -> str:
    from sumlab.text.sentences import split_sentences

    # Python keeps the sequence of `random` across versions, but not that of `shuffle`.
    draw = random.Random(text.encode(errors="surrogatepass")).random
    lines = []
    for sentence in split_sentences(text):
        *words, last = sentence.split() or [""]  # The last stays, and so still ends the sentence.
        lines.append(" ".join([*sorted(words, key=lambda _: draw()), last]))
    return "\n".join(lines)
