"""What a summary and a reference have in common, counted alike for every kind of ROUGE.

Axes: R the references of all examples, M metrics, C counts or scores.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from rouge_score_rs import RougeScorer
from rouge_score_rs.tokenizers import DefaultTokenizer

from sumlab.base.errors import InputError

METRICS = ("rouge1", "rouge2", "rougeL", "rougeLsum")

# rougeLsum fills a table of four bytes for each pair of tokens: 400 MB at this limit.
MAX_TOKEN_PAIRS = 100_000_000

Tokenizer = Callable[[str], list[str]]

porter_stems: Tokenizer = DefaultTokenizer(use_stemmer=True).tokenize
_SCORER = RougeScorer(list(METRICS))
_LINE_SCORER = RougeScorer(list(METRICS[:-1]))
_SUMMARY_SCORER = RougeScorer(["rougeLsum"])


class Encoded(NamedTuple):
    """A text in its lines, each token spelled as a number, and how many tokens there are."""

    text: str
    length: int


class Encoder(dict[str, str]):
    """Numbers the tokens, so that one fast scorer serves every tokenizer and stemmer.

    No token spans a space, so each distinct run of other characters is tokenized only once.
    """

    def __init__(self, tokenize: Tokenizer) -> None:
        super().__init__({"\n": "\n"})
        self._tokenize = tokenize
        self._numbers: dict[str, int] = {}

    def __missing__(self, chunk: str) -> str:
        spelled = ""
        for token in self._tokenize(chunk):
            spelled += f"{self._numbers.setdefault(token, len(self._numbers)):x} "
        self[chunk] = spelled
        return spelled

    def encode(self, lines: Iterable[str]) -> Encoded:
        text = "".join(map(self.__getitem__, " \n ".join(lines).split(" ")))
        return Encoded(text, text.count(" "))


def check_size(summary: Encoded, reference: Encoded, index: int) -> None:
    if summary.length * reference.length > MAX_TOKEN_PAIRS:
        raise InputError(
            f"Prediction number {index + 1:,} has {summary.length:,} tokens and its reference "
            f"{reference.length:,}; ROUGE takes a product of up to {MAX_TOKEN_PAIRS:,}.\n"
            "Check that both are summaries, or score their beginnings with --max_words."
        )


def overlaps(pairs: Iterable[tuple[Encoded, Encoded]], *, su4: bool) -> np.ndarray:
    """The counts of each (summary, reference) by metric: METRICS, then ROUGE-SU4 if asked for.

    The last axis has how many units match, how many the summary has and how many the reference.
    """
    recalls, lengths, skips = [], [], []
    for summary, reference in pairs:
        lined = "\n" in summary.text or "\n" in reference.text  # Or else rougeLsum is rougeL.
        scores = (_SCORER if lined else _LINE_SCORER).score(reference.text, summary.text)
        recalls += [scores[name].recall for name in METRICS[:-1]]
        recalls.append(scores["rougeLsum" if lined else "rougeL"].recall)
        lengths += [summary.length, reference.length]
        if su4:
            ours, theirs = _skip_bigrams(summary), _skip_bigrams(reference)
            hits = sum(min(ours[unit], theirs[unit]) for unit in ours.keys() & theirs.keys())
            skips += [hits, ours.total(), theirs.total()]
    # A text has one bigram fewer than it has tokens.
    fewer_M = np.array([name == "rouge2" for name in METRICS])
    units_RMC = np.maximum(np.reshape(lengths, (-1, 1, 2)) - fewer_M[:, None], 0)
    hits_RMC = np.rint(np.reshape(recalls, (-1, len(METRICS), 1)) * units_RMC[..., 1:])
    overlaps_RMC = np.concatenate([hits_RMC, units_RMC], axis=-1)
    return np.hstack([overlaps_RMC, np.reshape(skips, (-1, 1, 3))]) if su4 else overlaps_RMC


def summary_recall(summary: Encoded, reference: Encoded) -> float:
    """The recall of rougeLsum alone, which is faster for labelling that calls it very often."""
    check_size(summary, reference, 0)
    return _SUMMARY_SCORER.score(reference.text, summary.text)["rougeLsum"].recall


def best(overlaps_RMC: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
    """Each example's scores against its first reference with the highest F1, as in rouge-score.

    The examples have `sizes` references. The result is precision, recall and F1 on the last axis.
    """
    precision, recall = np.moveaxis(ratios(overlaps_RMC), -1, 0)
    scores_RMC = np.stack([precision, recall, f1(precision, recall)], axis=-1)
    examples_RM = np.broadcast_to(np.repeat(range(len(sizes)), sizes)[:, None], precision.shape)
    order_RM = np.lexsort((-scores_RMC[..., 2], examples_RM), axis=0)
    return np.take_along_axis(scores_RMC, order_RM[first_rows(sizes), :, None], axis=0)


def first_rows(sizes: Sequence[int]) -> np.ndarray:
    return np.cumsum(sizes) - sizes


def ratios(overlaps: np.ndarray) -> np.ndarray:
    """Precision and recall, on the last axis."""
    return overlaps[..., :1] / np.maximum(overlaps[..., 1:], 1)


def f1(precision: np.ndarray, recall: np.ndarray) -> np.ndarray:
    total = precision + recall
    return 2 * precision * recall / np.where(total > 0, total, 1)


def _skip_bigrams(encoded: Encoded) -> Counter[str | tuple[str, str]]:
    tokens = encoded.text.split()
    # ROUGE-1.5.5 adds a word where it starts pairs from it, and so never the last one.
    units: Counter[str | tuple[str, str]] = Counter(tokens[:-1])
    for gap in range(5):
        units.update(zip(tokens, tokens[gap + 1 :], strict=False))
    return units
