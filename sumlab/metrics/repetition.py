"""How much summaries repeat themselves (See et al. 2017, figure 4)."""

from collections.abc import Hashable, Iterable, Iterator, Sequence

from sumlab.errors import InputError
from sumlab.text.rouge_tokens import space_out
from sumlab.text.sentences import split_sentences

NGRAM_NAMES = {1: "unigrams", 2: "bigrams", 3: "trigrams", 4: "fourgrams"}


def duplicate_rate(summaries: Iterable[str], n: int) -> float:
    """The percentage of word n-grams that repeat an earlier one of the same summary.

    Counts are pooled over the summaries. With no n-grams at all, the rate is 0.
    """
    if isinstance(summaries, str):
        raise InputError("summaries is one string. Put it in a list: [text].")
    if n < 1:
        raise InputError(f"n must be at least 1, got {n}.")
    return _pooled_rate(list(ngrams(words_of(summary), n)) for summary in summaries)


def describe_repetition(summaries: Sequence[str]) -> dict[str, float]:
    """`duplicate_rate` for each size of n-gram, and the same for whole sentences."""
    rates = {f"duplicate_{name}": duplicate_rate(summaries, n) for n, name in NGRAM_NAMES.items()}
    sentences = ([tuple(line.split()) for line in sentences_of(text)] for text in summaries)
    return rates | {"duplicate_sentences": _pooled_rate(sentences)}


def ngrams(words: Sequence[str], n: int) -> Iterator[tuple[str, ...]]:
    return zip(*(words[start:] for start in range(n)), strict=False)


def words_of(summary: str) -> list[str]:
    """Split at whitespace, and after each character in a script that has none."""
    return space_out(summary).split()


def sentences_of(summary: str) -> list[str]:
    """A summary's lines or, if it has only one, the sentences found in that."""
    lines = [line for line in summary.split("\n") if line.strip()]
    return split_sentences(summary) if len(lines) == 1 else lines


def _pooled_rate(groups: Iterable[Sequence[Hashable]]) -> float:
    repeated = total = 0
    for group in groups:
        repeated += len(group) - len(set(group))
        total += len(group)
    return 100 * repeated / total if total else 0.0
