"""Counts and lengths that show what a split holds before anything trains on it."""

import hashlib
import math
import statistics
from collections.abc import Sequence
from typing import Any

from sumlab.data.dataset import Dataset


def audit(dataset: Dataset, split: str, limit: int | None = None) -> dict[str, Any]:
    """Describes a split in one pass, keeping none of its text.

    Lengths are in whitespace-separated words. An example's documents count as one text; each of
    its references that is not blank counts by itself. A duplicate has the words of an earlier
    document, whatever the spacing; empty documents are not counted as duplicates too.
    """
    document_lengths: list[int] = []
    summary_lengths: list[int] = []
    distinct: set[bytes] = set()
    without_summary = 0
    for example in dataset.examples(split, limit):
        words = example.text.split()
        document_lengths.append(len(words))
        if words:
            distinct.add(hashlib.sha256(" ".join(words).encode()).digest())
        lengths = [length for text in example.references if (length := len(text.split()))]
        summary_lengths += lengths
        without_summary += not lengths
    count, empty = len(document_lengths), document_lengths.count(0)
    return {
        "count": count,
        "empty_documents": empty,
        "without_summary": without_summary,
        "duplicate_documents": count - empty - len(distinct),
        "document_words": _describe(document_lengths),
        "summary_words": _describe(summary_lengths),
    }


def _describe(lengths: Sequence[int]) -> dict[str, float] | None:
    if not lengths:
        return None
    ordered = sorted(lengths)
    return {
        "mean": statistics.fmean(ordered),
        "median": statistics.median(ordered),
        # Nearest rank: the smallest length limit that leaves 95% of the texts whole.
        "p95": ordered[math.ceil(95 * len(ordered) / 100) - 1],
        "max": ordered[-1],
    }
