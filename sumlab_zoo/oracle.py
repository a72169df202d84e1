"""The greedy extractive oracle of Liu and Lapata (2019)."""

import dataclasses
import itertools
from collections.abc import Sequence
from fractions import Fraction

from sumlab.base.example import Example
from sumlab_zoo.baselines import SentencePicker, plain_words

_Ngrams = tuple[set[str], set[tuple[str, str]]]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Oracle(SentencePicker):
    """Up to three sentences chosen greedily to match the reference, which it is shown."""

    oracle = True

    def rank(self, sentences: Sequence[str], example: Example) -> Sequence[int]:
        return greedy_selection(sentences, example.references, self.sentences)


def greedy_selection(
    sentences: Sequence[str], references: Sequence[str], limit: int | None = 3
) -> list[int]:
    """Indices in the order chosen: each time the sentence that most raises ROUGE-1 + ROUGE-2.

    It stops at `limit` or when none gains, and ties go to the earlier sentence. As in PreSumm, the
    F1 scores are of unstemmed n-gram sets, and only a reference has bigrams across sentences.
    The scores against several references are added.
    """
    candidates = [_ngrams(sentence) for sentence in sentences]
    targets = [_ngrams(reference) for reference in references]
    chosen: list[int] = []
    words, pairs = _ngrams("")
    best = Fraction(0)
    while candidates and len(chosen) != limit:
        scores = [_score((words | new[0], pairs | new[1]), targets) for new in candidates]
        if max(scores) <= best:  # A sentence already chosen adds nothing, so none comes twice.
            break
        best = max(scores)
        chosen.append(scores.index(best))
        words |= candidates[chosen[-1]][0]
        pairs |= candidates[chosen[-1]][1]
    return chosen


def _ngrams(text: str) -> _Ngrams:
    words = plain_words(text)
    return set(words), set(itertools.pairwise(words))


def _score(summary: _Ngrams, targets: Sequence[_Ngrams]) -> Fraction:
    """Exact, so that rounding decides no tie."""
    scores = (_f1(summary[0], words) + _f1(summary[1], pairs) for words, pairs in targets)
    return sum(scores, Fraction(0))


def _f1(found: set, wanted: set) -> Fraction:
    return Fraction(2 * len(found & wanted), len(found) + len(wanted) or 1)
