"""What a seeded sample of a dataset's training rows says about them all."""

import dataclasses
import functools
import heapq
import itertools
import math
import zlib
from collections.abc import Callable, Iterator, Sequence

from sumlab.data.cache import CachedDataset
from sumlab.data.dataset import Dataset
from sumlab.data.example import Example
from sumlab.stages.splits import training_split
from sumlab.text.rouge_tokens import unicode_tokens
from sumlab.text.sentences import split_sentences

_ROWS = 500
_FIRST_ROWS = 200_000  # Of a longer split, the rest is neither sampled nor counted.
_HEAD = 3000  # Characters of a text that are tokenized. The rest counts at their rate.
_SEARCHED = 30_000  # Characters of a document in which its summary's bigrams are looked up.
_SPLIT_ROWS = 100  # Rows whose sentences are found, which is slow.


@dataclasses.dataclass(frozen=True)
class Lengths:
    """Of the sample's texts, in order. False if it has none, and then every figure is 0."""

    values: tuple[int, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.values)

    def quantile(self, share: float) -> int:
        """The shortest length that this share of the texts stay within."""
        return self.values[max(0, math.ceil(share * len(self.values)) - 1)] if self else 0

    def mean(self) -> float:
        return sum(self.values) / max(1, len(self.values))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Profile:
    """Words are ROUGE's, so in Chinese each character is one.

    Tokens are those of the stage's tokenizer, with the end token. Where the stage has none to
    ask, as a vocabulary has not, they are words.
    """

    examples: int  # Training rows, within `training.max_examples`; at most 200,000.
    words: int  # In those rows' documents and summaries together.
    distinct_words: int  # In the sample, so the data has at least as many.
    source: Lengths  # In tokens.
    target: Lengths  # Of the references, in tokens. Gap sentences are not measured.
    summary_words: Lengths
    sentence_words: float  # The mean of the documents' sentences.
    extractive: float  # The share of the references' bigrams that are in their documents, 0 to 1.
    vocab_size: int = 0  # The number of ids, as `Trainable.cost` takes it, or 0 if not known.

    def of_first(self, limit: int | None) -> "Profile":
        examples = min(self.examples, limit or self.examples)
        words = self.words * examples // self.examples
        return dataclasses.replace(self, examples=examples, words=words)


@dataclasses.dataclass(frozen=True)
class Sample:
    rows: tuple[Example, ...]  # Those with a document, in random order.
    examples: int  # That they stand for.

    @classmethod
    def of(cls, dataset: Dataset) -> "Sample":
        """Rows are drawn by position, so that a cache need not be read through."""
        split = training_split(dataset)
        if isinstance(dataset, CachedDataset):
            store = dataset.store(split)
            count = min(len(store), _FIRST_ROWS)
            rows = [store[index] for index in heapq.nsmallest(_ROWS, range(count), key=_lot)]
        else:
            positions = itertools.count()
            numbered = zip(dataset.examples(split, _FIRST_ROWS), positions, strict=False)
            rows = [row for row, _ in heapq.nsmallest(_ROWS, numbered, lambda p: _lot(p[1]))]
            count = next(positions)
        return cls(tuple(row for row in rows if row.text.strip()), count)

    def texts(self, characters: int) -> list[str]:
        """The beginnings of documents and references, up to about so many characters."""
        found, left = [], characters
        for text in self._texts():
            if left <= 0:
                break
            found.append(text[:_HEAD])
            left -= len(found[-1])
        return found

    def is_whole(self, characters: int) -> bool:
        """Whether `texts` is all the text that the data has."""
        return self.examples <= _ROWS and self.texts(characters) == list(self._texts())

    def in_tokens(self, count: Callable[[str], int]) -> Profile:
        return dataclasses.replace(
            self.in_words,
            source=_lengths([row.text for row in self.rows], count),
            target=_lengths([row.reference for row in self.rows], count),
        )

    @functools.cached_property
    def in_words(self) -> Profile:
        def count(text: str) -> int:
            return len(unicode_tokens(text))

        source = _lengths([row.text for row in self.rows], count)
        target = _lengths([row.reference for row in self.rows], count)
        heads = [row.text[:_HEAD] for row in self.rows[:_SPLIT_ROWS]]
        sentences = [sentence for head in heads for sentence in split_sentences(head)]
        return Profile(
            examples=self.examples,
            words=self.examples * (sum(source.values) + sum(target.values)) // len(self.rows),
            distinct_words=len({w for text in self._texts() for w in unicode_tokens(text[:_HEAD])}),
            source=source,
            target=target,
            summary_words=target,
            sentence_words=_lengths(sentences, count).mean(),
            extractive=self._extractive(),
        )

    def _texts(self) -> Iterator[str]:
        return (text for row in self.rows for text in (*row.documents, *row.references))

    def _extractive(self) -> float:
        found = total = 0
        for row in self.rows:
            if bigrams := list(itertools.pairwise(unicode_tokens(row.reference[:_HEAD]))):
                document = set(itertools.pairwise(unicode_tokens(row.text[:_SEARCHED])))
                found += sum(bigram in document for bigram in bigrams)
                total += len(bigrams)
        return found / max(1, total)


def pooled(one: Profile, other: Profile) -> Profile:
    """`one`, with the amount of text of both."""
    return dataclasses.replace(
        one,
        examples=one.examples + other.examples,
        words=one.words + other.words,
        distinct_words=max(one.distinct_words, other.distinct_words),
    )


def _lot(position: int) -> int:
    return zlib.crc32(b"%d" % (position * 2_654_435_761))


def _lengths(texts: Sequence[str], count: Callable[[str], int]) -> Lengths:
    lengths = (round(count(text[:_HEAD]) * max(1, len(text) / _HEAD)) for text in texts if text)
    return Lengths(tuple(sorted(lengths)))
