"""How well sentences sum up the rest of their document, by ROUGE1-F1.

With c the word counts of a set of sentences and d those of all the others,
F = 2 Σ min(c, d) / (Σ c + Σ d). The paper calls this Orig. Its Uniq caps every count at 1 first.
Adding a sentence to the set changes only the terms of its own words, so one pass over the document
scores every sentence that could be added.

`released` follows the official code where its paper is silent: it drops stop words, and computes F
from a precision and a recall in float32.

Array names end in their axes: T for the document's tokens, V for its distinct words, C for the
candidate sentences, and E for the distinct pairs of a candidate and a word.
"""

import functools
from collections.abc import Sequence

import numpy as np

from sumlab.text.rouge_tokens import spaced_tokens, unicode_tokens

STOP_WORDS = frozenset(
    """
    a about above after again against all am an and any are as at be because been before being below
    between both but by can did do does doing don down during each few for from further had has have
    having he her here hers herself him himself his how i if in into is it its itself just me more
    most my myself no nor not now of off on once only or other our ours ourselves out over own s
    same she should so some such t than that the their theirs them themselves then there these they
    this those through to too under until up very was we were what when where which while who whom
    why will with you your yours yourself yourselves
    """.split()  # noqa: SIM905 (a list would take 127 lines)
)

_KEY_BYTES = 8
# Entry n keeps the first n bytes of a key.
_MASKS = np.array([256**n - 1 for n in range(_KEY_BYTES + 1)], np.uint64)

# For each candidate, the three sums of F if it joined the set: Σ min(c, d), Σ c and Σ d.
_Sums = tuple[np.ndarray, np.ndarray, np.ndarray]


def independent_scores(
    sentences: Sequence[str], *, unique: bool = False, released: bool = False
) -> np.ndarray:
    """Each sentence's score against all of the others."""
    words = WordCounts(_spaced(sentences, released), len(sentences))
    return _f1(*(_UniqSet(words) if unique else _OrigSet(words)).sums(), released)


def greedy_order(
    sentences: Sequence[str], count: int, candidates: int, *, unique: bool, released: bool
) -> list[int]:
    """Picks `count` of the first `candidates` sentences, one after another.

    Each pick is the sentence that gives the picked set its best score, even if that score falls.
    """
    words = WordCounts(_spaced(sentences, released), candidates)
    chosen = _UniqSet(words) if unique else _OrigSet(words)
    order: list[int] = []
    for _ in range(count):
        sums = chosen.sums()
        scores = _f1(*sums, released)
        scores.put(order, -1)
        order.append(len(scores) - 1 - int(scores[::-1].argmax()))  # A tie goes to the later.
        chosen.add(order[-1], sums)
    return order


def content_words(sentence: str) -> list[str]:
    """The official code's words: runs of ASCII letters and digits, less the stop words.

    That code gives 0 to a sentence in another script. Here such a sentence keeps its own words.
    """
    words = unicode_tokens(sentence.encode("ascii", "replace").decode())
    if not sentence.isascii():
        everything = unicode_tokens(sentence)
        if 2 * sum(map(len, words)) < sum(map(len, everything)):
            words = everything
    return [word for word in words if word not in STOP_WORDS]


class WordCounts:
    """How often each word occurs in a document, and in each of its first `candidates` sentences.

    A sentence is given as its words in UTF-8, with spaces between them. Words are counted by
    sorting numbers, since a Python object for every token makes selection a fifth slower.
    """

    def __init__(self, sentences: Sequence[bytes], candidates: int) -> None:
        text = b" ".join([b"", *sentences, b" " * _KEY_BYTES])
        in_word = np.frombuffer(text, np.uint8) != ord(" ")
        edges = (in_word[1:] != in_word[:-1]).nonzero()[0] + 1
        start_T, end_T = edges[::2], edges[1::2]
        self.tokens = len(start_T)

        key_T = _word_keys(text, start_T, end_T)
        by_word = key_T.argsort()
        _, self.document_V = _runs(key_T[by_word])
        word_T = np.arange(len(self.document_V)).repeat(self.document_V)

        # The number of tokens before each sentence, and after the last.
        bounds = start_T.searchsorted(np.array([0, *[len(s) + 1 for s in sentences]]).cumsum())
        lengths = bounds[1:] - bounds[:-1]
        self.length_C = lengths[:candidates]
        pair_T = (np.arange(len(lengths)) << 32).repeat(lengths)[by_word] | word_T
        pair_T.sort()
        pair_E, self.count_E = _runs(pair_T[: bounds[len(self.length_C)]])
        self.sentence_E, self.word_E = pair_E >> 32, pair_E & 0xFFFFFFFF

    def sum_by_sentence(self, value_E: np.ndarray) -> np.ndarray:
        return np.bincount(self.sentence_E, value_E, len(self.length_C))

    def of_sentence(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """The distinct words of a candidate, and their counts."""
        own = slice(self._firsts[index], self._firsts[index + 1])
        return self.word_E[own], self.count_E[own]

    @functools.cached_property
    def _firsts(self) -> list[int]:
        return self.sentence_E.searchsorted(np.arange(len(self.length_C) + 1)).tolist()


class _OrigSet:
    """A growing set of sentences, in which every occurrence of a word counts."""

    def __init__(self, words: WordCounts) -> None:
        self._words = words
        self._lead_V = words.document_V.copy()  # d - c.
        self._overlap, self._inside, self._outside = 0, 0, words.tokens

    def sums(self) -> _Sums:
        words, count_E = self._words, self._words.count_E
        # Moving n occurrences into the set raises min(c, d) by d - c - n, kept within ±n.
        gain_E = np.maximum(np.minimum(self._lead_V[words.word_E] - count_E, count_E), -count_E)
        overlap_C = self._overlap + words.sum_by_sentence(gain_E)
        return overlap_C, self._inside + words.length_C, self._outside - words.length_C

    def add(self, sentence: int, sums: _Sums) -> None:
        own, counts = self._words.of_sentence(sentence)
        self._lead_V[own] -= 2 * counts
        self._overlap, self._inside, self._outside = [sum_C.item(sentence) for sum_C in sums]


class _UniqSet:
    """A growing set of sentences, in which a word counts once."""

    def __init__(self, words: WordCounts) -> None:
        self._words = words
        self._rest_V = words.document_V.copy()  # d.
        self._document_E = words.document_V[words.word_E]
        self._distinct = len(words.document_V)
        self._inside, self._outside = 0, self._distinct

    def sums(self) -> _Sums:
        words = self._words
        rest_E = self._rest_V[words.word_E]
        inside_C = self._inside + words.sum_by_sentence(rest_E == self._document_E)
        outside_C = self._outside - words.sum_by_sentence(rest_E == words.count_E)
        return inside_C + outside_C - self._distinct, inside_C, outside_C

    def add(self, sentence: int, sums: _Sums) -> None:
        own, counts = self._words.of_sentence(sentence)
        self._rest_V[own] -= counts
        self._inside, self._outside = sums[1][sentence], sums[2][sentence]


def _spaced(sentences: Sequence[str], released: bool) -> list[bytes]:
    if released:
        return [" ".join(content_words(sentence)).encode() for sentence in sentences]
    return list(map(spaced_tokens, sentences))


def _word_keys(text: bytes, start_T: np.ndarray, end_T: np.ndarray) -> np.ndarray:
    """A number for each token. Two tokens get the same number only if they are the same word.

    A word of up to eight bytes is its own number. A dict numbers the few longer words, with a zero
    in the lowest byte, where a short word has its first letter.
    """
    length_T = end_T - start_T
    from_each_byte = np.ndarray(len(text) - _KEY_BYTES + 1, "<u8", text, strides=1)
    key_T = from_each_byte[start_T] & _MASKS.take(length_T, mode="clip")
    long = (length_T > _KEY_BYTES).nonzero()[0]
    numbers: dict[bytes, int] = {}
    spans = zip(start_T[long].tolist(), end_T[long].tolist(), strict=True)
    key_T[long] = [numbers.setdefault(text[start:end], start << 8) for start, end in spans]
    return key_T


def _runs(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values of a sorted array, and their counts. `np.unique` would sort it again."""
    changes = np.ones(len(ordered) + 1, bool)
    changes[1:-1] = ordered[1:] != ordered[:-1]
    bounds = changes.nonzero()[0]
    return ordered[bounds[:-1]], bounds[1:] - bounds[:-1]


def _f1(
    overlap_C: np.ndarray, inside_C: np.ndarray, outside_C: np.ndarray, released: bool
) -> np.ndarray:
    if not released:  # One division of whole numbers, so that ties stay ties.
        return 2 * overlap_C / np.maximum(inside_C + outside_C, 1)
    precision = (overlap_C / np.maximum(inside_C, 1)).astype(np.float32)
    recall = (overlap_C / np.maximum(outside_C, 1)).astype(np.float32)
    return 2 * precision * recall / np.where(overlap_C > 0, precision + recall, np.float32(1))
