"""How much of a summary is not in its document (See et al. 2017, figure 6)."""

import collections
import functools
import re
from collections.abc import Callable, Sequence

from sumlab.metrics.repetition import NGRAM_NAMES, ngrams, sentences_of
from sumlab.text.rouge_tokens import space_out, unicode_tokens
from sumlab.text.sentences import split_sentences
from sumlab.text.words import tokenize

_UNKNOWN = re.compile(r"\[unk\]|<unk>", re.IGNORECASE)


def _words(text: str) -> list[str]:
    """An unknown word is one word, and not three with its brackets."""
    return tokenize(space_out(_UNKNOWN.sub(" unk ", text)))


# With `words`, neither case nor the spacing of punctuation can make a copied phrase look new.
TOKENIZERS: dict[str, Callable[[str], list[str]]] = {
    "words": _words,
    "whitespace": str.split,
    "unicode": unicode_tokens,
}


class Source:
    """An example's documents, in which to look up phrases. No phrase spans two of them."""

    def __init__(self, documents: Sequence[str], tokens: str = "words") -> None:
        self.tokenize = TOKENIZERS[tokens]
        self._documents = documents
        self._words = [self.tokenize(document) for document in documents]
        self._text = "".join(f" {' '.join(words)} \n" for words in self._words)
        self._unspaced = self._text.replace(" ", "")

    def lacks(self, words: Sequence[str], n: int) -> list[bool]:
        """Whether each n-gram of `words` is new."""
        grams = list(ngrams(words, n))
        new = set(grams).difference(*(ngrams(document, n) for document in self._words))
        return [gram in new for gram in grams]

    def contains(self, words: tuple[str, ...]) -> bool:
        return f" {' '.join(words)} " in self._text or self.has_sentence(words)

    def has_sentence(self, words: tuple[str, ...]) -> bool:
        # Splitting is slow, so it waits until the characters are known to be there. The tokens
        # may not be: a sentence can end where there is no space.
        return "".join(words) in self._unspaced and words in self._sentences

    @functools.cached_property
    def _sentences(self) -> set[tuple[str, ...]]:
        found = (sentence for text in self._documents for sentence in split_sentences(text))
        return {tuple(self.tokenize(sentence)) for sentence in found}


class Novelty:
    """Counts pooled over summaries, so that each document can be dropped once it is read."""

    def __init__(self) -> None:
        self._hits: collections.Counter[str] = collections.Counter()
        self._totals: collections.Counter[str] = collections.Counter()

    def add(self, summary: str, source: Source) -> None:
        words = source.tokenize(summary)
        for n, name in NGRAM_NAMES.items():
            self._count(f"novel_{name}", source.lacks(words, n))
        sentences = list(filter(None, map(tuple, map(source.tokenize, sentences_of(summary)))))
        self._count("novel_sentences", [not source.contains(sentence) for sentence in sentences])
        self._count("copied_sentences", list(map(source.has_sentence, sentences)))

    def rates(self) -> dict[str, float]:
        """Percentages. One with nothing to count is left out."""
        return {name: 100 * self._hits[name] / n for name, n in self._totals.items() if n}

    def _count(self, name: str, flags: list[bool]) -> None:
        self._hits[name] += sum(flags)
        self._totals[name] += len(flags)
