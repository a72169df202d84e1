"""How much summaries repeat themselves (See et al. 2017, figure 4)."""

from collections.abc import Iterable

from sumlab.errors import InputError


def duplicate_rate(summaries: Iterable[str], n: int) -> float:
    """The percentage of whitespace n-grams that repeat an earlier one of the same summary.

    Counts are pooled over the summaries. With no n-grams at all, the rate is 0.
    """
    if isinstance(summaries, str):
        raise InputError("summaries is one string. Put it in a list: [text].")
    if n < 1:
        raise InputError(f"n must be at least 1, got {n}.")
    repeated = total = 0
    for summary in summaries:
        words = summary.split()
        ngrams = [tuple(words[start : start + n]) for start in range(len(words) - n + 1)]
        repeated += len(ngrams) - len(set(ngrams))
        total += len(ngrams)
    return 100 * repeated / total if total else 0.0
