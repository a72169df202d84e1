"""METEOR 1.5 for English (Denkowski and Lavie 2014), without its table of paraphrases."""

import functools
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from sumlab.errors import InputError, unknown
from sumlab.metrics import meteor_alignment, rouge_perl, score_inputs
from sumlab.metrics.meteor_tokens import FUNCTION_WORDS, tokenize
from sumlab.metrics.wordnet import WordNet
from sumlab.text.rouge_tokens import space_out

MODES = ("exact", "full")

_ALPHA = 0.85  # The weight of recall against precision.
_BETA = 0.2  # The exponent of the fragmentation penalty.
_GAMMA = 0.6  # Its largest value.
_DELTA = 0.75  # The weight of a content word. A function word has the rest.
_STEM_WEIGHT = 0.6
_SYNONYM_WEIGHT = 0.8


class _Counts(NamedTuple):
    """What the formula needs, for one example or summed over many. The first four are weighted."""

    summary_matched: float
    summary_length: float
    reference_matched: float
    reference_length: float
    matches: int
    chunks: int

    def meteor(self) -> float:
        if not self.matches:
            return 0.0
        precision = self.summary_matched / self.summary_length
        recall = self.reference_matched / self.reference_length
        mean = precision * recall / (_ALPHA * precision + (1 - _ALPHA) * recall)
        return mean * (1 - _GAMMA * (self.chunks / self.matches) ** _BETA)


class _Lexicon:
    """Which unequal words match, and how well."""

    def __init__(self, wordnet: WordNet) -> None:
        from nltk.stem.snowball import EnglishStemmer

        self._wordnet = wordnet
        self._stem = functools.cache(EnglishStemmer().stem)
        self.senses = functools.cache(self._senses)

    def weight(self, word: str, other: str) -> float:
        return _STEM_WEIGHT if self._stem(word) == self._stem(other) else _SYNONYM_WEIGHT

    def _senses(self, word: str) -> set[Hashable]:
        return {self._stem(word), *self._wordnet.synsets(word)}


def score(
    predictions: Sequence[str],
    references: Sequence[str | Sequence[str]],
    mode: Literal["exact", "full"],
    wordnet: Path | None = None,
    max_words: int | None = None,
) -> dict[str, Any]:
    """`meteor` × 100, of the counts summed over all examples, and `meteor_signature`.

    Args:
        predictions: One summary for each example.
        references: For each example one text or several, of which the best is taken.
        mode: "exact" matches equal words. "full" also matches stems and synonyms.
        wordnet: Where "full" finds WordNet, if not in one of the usual places.
        max_words: Score only this many words of each text, cut as for ROUGE.
    """
    if mode not in MODES:
        raise unknown("METEOR mode", str(mode), MODES)
    summaries, targets = score_inputs.check(predictions, references)
    lexicon, matching = None, "exact"
    if mode == "full":
        database = WordNet(wordnet)
        lexicon, matching = _Lexicon(database), f"exact+stem+synonym|wordnet:{database.version}"

    signature = f"meteor:sumlab-1.5|lang:en|match:{matching}|refs:best|agg:pooled"
    if max_words is not None:
        signature += f"|words:{max_words}"

    best = []
    for number, (summary, group) in enumerate(zip(summaries, targets, strict=True), start=1):
        tokens = _tokens(summary, max_words)
        try:
            counts = [_count(tokens, _tokens(text, max_words), lexicon) for text in group]
        except InputError as error:
            raise InputError(
                f"Prediction number {number:,}: {error}\n"
                "Check that it and its reference are summaries, or leave METEOR out."
            ) from None
        best.append(max(counts, key=_Counts.meteor))
    pooled = _Counts._make(map(sum, zip(*best, strict=True)))
    return {"meteor": 100 * pooled.meteor(), "meteor_signature": signature}


def _tokens(text: str, limit: int | None) -> list[str]:
    if limit:
        text = "\n".join(rouge_perl.truncate(map(space_out, text.split("\n")), limit))
    return tokenize(text)


def _count(summary: list[str], reference: list[str], lexicon: _Lexicon | None) -> _Counts:
    pairs = meteor_alignment.match(summary, reference, lexicon.senses if lexicon else None)
    chunks = meteor_alignment.count_chunks(summary, reference, pairs)
    if chunks == 1 and pairs.total() == len(summary) == len(reference):
        chunks = 0  # A complete match in order has no penalty.
    ours = theirs = 0.0
    for (word, other), count in pairs.items():
        weight = count * (lexicon.weight(word, other) if lexicon and word != other else 1)
        ours += weight * _length([word])
        theirs += weight * _length([other])
    return _Counts(ours, _length(summary), theirs, _length(reference), pairs.total(), chunks)


def _length(words: Iterable[str]) -> float:
    return sum(1 - _DELTA if word in FUNCTION_WORDS else _DELTA for word in words)
