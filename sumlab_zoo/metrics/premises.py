"""Finds, for a sentence of a summary, the part of a source of any length that should support it."""

import itertools
import re
from collections.abc import Iterable, Sequence

from sumlab.text.words import tokenize

_WORD = re.compile(r"\w+")
_SPARE_SPACE = re.compile(
    r" (?=[,.;:!?%)\]]|n't\b|'(?:s|d|m|re|ve|ll)\b|- )|(?<=[(\[$£€]) |(?<= -) "
)
# Words to keep on each side of the match in a longer sentence. Captions, lists and transcripts can
# run on for pages without a full stop.
_CONTEXT = 15
_COMMON = frozenset(
    """a an the and or but of to in on at by for from with as is are was were be been has have had
    will would he she it they his her its their who that this s after says said""".split()  # noqa: SIM905
)

_Grams = set[tuple[str, ...]]


def plain(sentences: Iterable[str]) -> list[str]:
    """Those with a word, spelt the same whatever their case, tokenization and quotation marks."""
    words = ((word for word in tokenize(text) if word not in ('"', "'")) for text in sentences)
    return [text for own in words if _WORD.search(text := _SPARE_SPACE.sub("", " ".join(own)))]


class Source:
    """Its sentences, as `plain` gives them."""

    def __init__(self, sentences: Iterable[str]) -> None:
        self.sentences = list(dict.fromkeys(sentences))
        self._grams = list(map(_grams, self.sentences))
        self._whole = {text.rstrip(".") for text in self.sentences}

    def has(self, claim: str) -> bool:
        return claim.rstrip(".") in self._whole

    def premise(self, claim: str, most: int) -> str:
        """Up to `most` sentences, in their own order.

        The first shares the most words and pairs of words with the claim. Each further one has a
        word of the claim that is still missing, and of equals it is the nearest.
        """
        wanted, chosen = _grams(claim), dict[int, str]()
        fitting: Sequence[int] = range(len(self.sentences))
        while fitting and len(chosen) < most:
            near = next(iter(chosen), 0) - 0.5  # A pronoun refers backwards.
            index = max(fitting, key=lambda i: (len(wanted & self._grams[i]), -abs(i - near)))
            chosen[index] = _excerpt(self.sentences[index], wanted, len(claim.split()))
            wanted -= _grams(chosen[index])
            missing = {gram for gram in wanted if len(gram) == 1 and gram[0] not in _COMMON}
            fitting = [i for i in fitting if i != index and not missing.isdisjoint(self._grams[i])]
        return " ".join(chosen[index] for index in sorted(chosen))


def _grams(text: str) -> _Grams:
    words = _WORD.findall(text)
    return {*zip(words, strict=True), *itertools.pairwise(words)}


def _excerpt(sentence: str, wanted: _Grams, length: int) -> str:
    """The `length` words that hold the most of what is wanted, with their context."""
    words = sentence.split()
    if len(words) <= length + 2 * _CONTEXT:
        return sentence
    starts = range(0, len(words) - length + 1, 1 + length // 16)
    start = max(starts, key=lambda i: len(wanted & _grams(" ".join(words[i : i + length]))))
    return " ".join(words[max(0, start - _CONTEXT) : start + length + _CONTEXT])
