"""How well sentences sum up the rest of their document, by ROUGE1-F1.

With c the word counts of a set of sentences and d those of all the others,
F = 2 Σ min(c, d) / (Σ c + Σ d). Uniq caps every count at 1 first. Adding a sentence to the set
changes only its own words' terms, so all candidates are scored in one pass over the document.
"""

import functools
import itertools
import re
from collections.abc import Sequence

import numpy as np

from pegasus_gsg.gap_config import GapConfig
from sumlab.text.rouge_tokens import spaced_tokens, unicode_tokens

# § How the official code reads text, which its paper does not say.

# The official code has no rule for the full-width marks, and so never splits Chinese or Japanese.
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])(?![。！？])", re.ASCII)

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


def split_as_released(text: str) -> list[str]:
    """Abbreviations end a sentence, and a bare line break does not."""
    return list(filter(None, map(str.strip, _SENTENCE_END.split(text))))


def content_words(sentence: str) -> list[str]:
    """Runs of ASCII letters and digits, less the stop words.

    A sentence mostly in another script, which the official code scores 0, keeps its own words.
    """
    words = unicode_tokens(sentence.encode("ascii", "replace").decode())
    if not sentence.isascii():
        everything = unicode_tokens(sentence)
        if 2 * sum(map(len, words)) < sum(map(len, everything)):
            words = everything
    return [word for word in words if word not in STOP_WORDS]


# § How often each word occurs in each sentence, without a Python object for every word.
# §
# § T counts a document's tokens, C its candidate sentences, and E the distinct pairs of a candidate and
# § a word. V counts word ids, of which some go unused.

_KEY_BYTES = 16
# Row n keeps the first n bytes of a key.
_MASKS = (np.tri(_KEY_BYTES + 1, _KEY_BYTES, -1, np.uint8) * 255).view(np.uint64)
_SLOTS = 16381  # A prime, well above the distinct words of an article.


class SentenceWords:
    """A sparse table of counts for the first `candidates` sentences, in their order.

    A sentence is given as its words in UTF-8, with spaces between them.
    """

    def __init__(self, sentences: Sequence[bytes], candidates: int) -> None:
        text = b" ".join([b"", *sentences, b" " * _KEY_BYTES])
        in_word = np.frombuffer(text, np.uint8) != ord(" ")
        edges = (in_word[1:] != in_word[:-1]).nonzero()[0] + 1
        start_T, end_T = edges[::2], edges[1::2]

        word_T = _word_ids(text, start_T, end_T)
        self.document_V = np.bincount(word_T)

        sizes = [len(sentence) + 1 for sentence in sentences[:candidates]]
        bounds = start_T.searchsorted(list(itertools.accumulate(sizes, initial=0)), "right")
        self.length_C = bounds[1:] - bounds[:-1]
        pairs = (np.arange(len(sizes)) << 32).repeat(self.length_C) | word_T[: bounds[-1]]
        pair_E, self.count_E = _count(pairs)
        self.sentence_E, self.word_E = pair_E >> 32, pair_E & 0xFFFFFFFF

    def sum_by_sentence(self, value_E: np.ndarray) -> np.ndarray:
        return np.bincount(self.sentence_E, value_E, len(self.length_C))

    def of_sentence(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """Its distinct words, and their counts."""
        own = slice(self._firsts[index], self._firsts[index + 1])
        return self.word_E[own], self.count_E[own]

    @functools.cached_property
    def _firsts(self) -> list[int]:
        return self.sentence_E.searchsorted(np.arange(len(self.length_C) + 1)).tolist()


def _word_ids(text: bytes, start_T: np.ndarray, end_T: np.ndarray) -> np.ndarray:
    """For each token, the position of the one token that stands for its word.

    A hash table keyed by a word's own bytes settles most. A dict takes the few words that are too
    long for a key, or lose their slot to another.
    """
    length_T = end_T - start_T
    windows = np.ndarray(len(text) - _KEY_BYTES + 1, f"V{_KEY_BYTES}", text, strides=1)
    key_T2 = windows[start_T].view(np.uint64).reshape(-1, 2) & _MASKS.take(length_T, 0, mode="clip")
    head_T, tail_T = key_T2.T
    slot_T = ((head_T ^ tail_T) % _SLOTS).view(np.int64)
    table = np.empty(_SLOTS, np.int64)
    table[slot_T] = np.arange(len(slot_T))
    word_T = table[slot_T]

    lost_T = (head_T[word_T] != head_T) | (tail_T[word_T] != tail_T)
    rest = (lost_T | (length_T >= _KEY_BYTES)).nonzero()[0]
    spans = zip(rest.tolist(), start_T[rest].tolist(), end_T[rest].tolist(), strict=True)
    ids: dict[bytes, int] = {}
    word_T[rest] = [ids.setdefault(text[start:end], place) for place, start, end in spans]
    return word_T


def _count(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with counts, less its overhead, which is large beside so small an array."""
    ordered = np.sort(values)
    changes = np.ones(len(ordered) + 1, bool)
    changes[1:-1] = ordered[1:] != ordered[:-1]
    bounds = changes.nonzero()[0]
    return ordered[bounds[:-1]], bounds[1:] - bounds[:-1]


# For each candidate, the three sums of F with it in the set: Σ min(c, d), Σ c and Σ d.
_Sums = tuple[np.ndarray, np.ndarray, np.ndarray]


def independent_scores(sentences: Sequence[str], config: GapConfig) -> np.ndarray:
    """Each sentence's score against all of the others."""
    return _f1(*_empty_set(sentences, len(sentences), config).sums(), config)


def greedy_order(sentences: Sequence[str], count: int, config: GapConfig) -> list[int]:
    """Adds the sentence that gives the set its best score, `count` times, even if that falls."""
    chosen = _empty_set(sentences, config.seq_candidates, config)
    order: list[int] = []
    for _ in range(count):
        sums = chosen.sums()
        scores = _f1(*sums, config)
        scores.put(order, -1)
        order.append(len(scores) - 1 - int(scores[::-1].argmax()))  # A tie goes to the later.
        chosen.add(order[-1], sums)
    return order


class _OrigSet:
    """A growing set of sentences, in which every occurrence of a word counts."""

    def __init__(self, words: SentenceWords) -> None:
        self._words = words
        self._lead_V = words.document_V.copy()  # d - c.
        self._overlap, self._inside, self._outside = 0, 0, words.document_V.sum()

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

    def __init__(self, words: SentenceWords) -> None:
        self._words = words
        self._rest_V = words.document_V.copy()  # d.
        self._document_E = words.document_V[words.word_E]
        self._distinct = np.count_nonzero(words.document_V)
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


def _empty_set(sentences: Sequence[str], candidates: int, config: GapConfig) -> _OrigSet | _UniqSet:
    if config.scoring == "released":
        spaced = [" ".join(content_words(sentence)).encode() for sentence in sentences]
    else:
        spaced = list(map(spaced_tokens, sentences))
    kind = _UniqSet if config.strategy.endswith("uniq") else _OrigSet
    return kind(SentenceWords(spaced, candidates))


def _f1(
    overlap_C: np.ndarray, inside_C: np.ndarray, outside_C: np.ndarray, config: GapConfig
) -> np.ndarray:
    if config.scoring != "released":  # One division of whole numbers, so that ties stay ties.
        return 2 * overlap_C / np.maximum(inside_C + outside_C, 1)
    precision = (overlap_C / np.maximum(inside_C, 1)).astype(np.float32)
    recall = (overlap_C / np.maximum(outside_C, 1)).astype(np.float32)
    return 2 * precision * recall / np.where(overlap_C > 0, precision + recall, np.float32(1))
