"""Faults of summaries that ROUGE does not show."""

from collections.abc import Sequence
from typing import Any

from sumlab.metrics.repetition import duplicate_rate
from sumlab.text.tokenizer import UNKNOWN


def describe_outputs(rows: Sequence[dict[str, Any]]) -> dict[str, float]:
    """Percentages over rows as `Summary.to_row` makes them. Words are split at whitespace."""
    texts = [row["summary"] for row in rows]
    words = [word for text in texts for word in text.split()]
    return {
        "duplicate_trigrams": duplicate_rate(texts, 3),
        "unknown_rate": _percent([UNKNOWN in word for word in words]),
        "cutoff_rate": _percent([row["ending"] == "length_limit" for row in rows]),
        "source_truncated": _percent([row["source_truncated"] for row in rows]),
    }


def _percent(flags: Sequence[bool]) -> float:
    return 100 * sum(flags) / max(1, len(flags))
