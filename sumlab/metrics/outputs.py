"""Measures what ROUGE does not show: the length of summaries, their repetition and novelty.

Repetition is how much a summary repeats itself (See et al. 2017, figure 4). Novelty is how much of
it is not in its document (their figure 6).
"""

import collections
import functools
import logging
import re
import statistics
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.metrics import reading
from sumlab.metrics.predictions import Prediction, system_figures
from sumlab.text.rouge_tokens import space_out, unicode_tokens
from sumlab.text.sentences import split_sentences
from sumlab.text.tokenizer import UNKNOWN
from sumlab.text.words import tokenize

logger = logging.getLogger(__name__)

NGRAM_NAMES = {1: "unigrams", 2: "bigrams", 3: "trigrams", 4: "fourgrams"}

# Replaced by "unk", so that an unknown word counts as one token and not three with its brackets.
_UNKNOWN_MARK = re.compile(r"\[unk\]|<unk>", re.IGNORECASE)

# With `words`, neither case nor the spacing of punctuation can make a copied phrase look new.
Tokens = Literal["words", "whitespace", "unicode"]
TOKENIZERS: dict[Tokens, Callable[[str], list[str]]] = {
    "words": lambda text: tokenize(space_out(_UNKNOWN_MARK.sub(" unk ", text))),
    "whitespace": str.split,
    "unicode": unicode_tokens,
}

_UNKNOWN = re.compile(rf"(?i:{re.escape(UNKNOWN)}|<unk>)|^UNK$")  # sumlab's mark, and other tools'.


def analyze(
    predictions: Mapping[str, Prediction], examples: Iterable[Example], tokens: Tokens = "words"
) -> tuple[dict[str, Any], dict[str, float]]:
    """The figures of the examples' predictions, and the same figures of their references.

    The examples are read once, and only one example's documents are in memory at a time.
    """
    outputs, references, undocumented = [], [], 0
    output_novelty, reference_novelty = Novelty(), Novelty()
    for example in examples:
        outputs.append(predictions[example.id])
        texts = list(map(reading.read_marks, example.references))
        references += [Prediction(text=text) for text in texts]
        if not any(map(str.strip, example.documents)):
            undocumented += 1
            continue
        source = Source(example.documents, tokens)
        output_novelty.add(outputs[-1].text, source)
        for text in texts:
            reference_novelty.add(text, source)
    if undocumented == len(outputs):
        logger.info("Novelty is left out, since it needs documents; --data gives them.")
    elif undocumented:
        reading.warn(
            f"Novelty leaves out the {undocumented} of {len(outputs)} examples with no document."
        )
    signature = {"analysis_signature": f"duplicate:whitespace|novel:{tokens}|agg:pooled"}
    return (
        describe_outputs(outputs) | output_novelty.rates() | signature,
        describe_outputs(references) | reference_novelty.rates() if references else {},
    )


def describe_outputs(predictions: Sequence[Prediction]) -> dict[str, float]:
    """The figures that need no document.

    A figure of an optional field covers the predictions that have it, and is absent if none do.
    """
    texts = [prediction.text for prediction in predictions]
    unknown = [bool(_UNKNOWN.search(word)) for text in texts for word in words_of(text)]
    figures = {
        "mean_words": len(unknown) / len(texts),
        "mean_sentences": statistics.fmean(len(_sentences_of(text)) for text in texts),
        "unknown_rate": _percent(unknown),
    }
    if cut := [p.ending == "length_limit" for p in predictions if p.ending is not None]:
        figures["cutoff_rate"] = _percent(cut)
    if truncated := [p.source_truncated for p in predictions if p.source_truncated is not None]:
        figures["source_truncated"] = _percent(truncated)
    if p_gens := [p.p_gen for p in predictions if p.p_gen is not None]:
        figures["mean_p_gen"] = statistics.fmean(p_gens)
    for field in sorted({field for p in predictions for field in p.figures}):
        figure = system_figures()[field]
        values = [p.figures[field] for p in predictions if field in p.figures]
        figures[figure.result_field] = figure.scale * statistics.fmean(values)
    return figures | describe_repetition(texts)


def describe_repetition(summaries: Sequence[str]) -> dict[str, float]:
    """`duplicate_rate` for each size of n-gram, and the same for whole sentences."""
    rates = {f"duplicate_{name}": duplicate_rate(summaries, n) for n, name in NGRAM_NAMES.items()}
    sentences = ([tuple(line.split()) for line in _sentences_of(text)] for text in summaries)
    return rates | {"duplicate_sentences": _pooled_rate(sentences)}


def duplicate_rate(summaries: Iterable[str], n: int) -> float:
    """The percentage of word n-grams that repeat an earlier one of the same summary.

    Counts are pooled over the summaries. With no n-grams at all, the rate is 0.
    """
    if isinstance(summaries, str):
        raise InputError("summaries is one string. Put it in a list: [text].")
    if n < 1:
        raise InputError(f"n must be at least 1, got {n}.")
    return _pooled_rate(list(ngrams(words_of(summary), n)) for summary in summaries)


class Source:
    """An example's documents, in which to look up phrases. No phrase spans two of them."""

    def __init__(self, documents: Sequence[str], tokens: Tokens = "words") -> None:
        self.tokenize = TOKENIZERS[tokens]
        self._documents = documents
        self._words = [self.tokenize(document) for document in documents]
        self._text = "".join(f" {' '.join(words)} \n" for words in self._words)
        self._unspaced = self._text.replace(" ", "")

    def lacks(self, words: Sequence[str], n: int) -> list[bool]:
        """Whether each n-gram of `words` is new."""
        grams = list(ngrams(words, n))
        new = set(grams).difference(*(ngrams(document, n) for document in self._words))
        return [gram in new for gram in grams]

    def contains(self, words: tuple[str, ...]) -> bool:
        return f" {' '.join(words)} " in self._text or self.has_sentence(words)

    def has_sentence(self, words: tuple[str, ...]) -> bool:
        # Splitting into sentences is slow, so a quick search for the characters comes first. It
        # ignores spaces, because a sentence can end in the middle of a token.
        return "".join(words) in self._unspaced and words in self._sentences

    @functools.cached_property
    def _sentences(self) -> set[tuple[str, ...]]:
        found = (sentence for text in self._documents for sentence in split_sentences(text))
        return {tuple(self.tokenize(sentence)) for sentence in found}


class Novelty:
    """Counts pooled over summaries, so that each document can be dropped once it is read."""

    def __init__(self) -> None:
        self._hits: collections.Counter[str] = collections.Counter()
        self._totals: collections.Counter[str] = collections.Counter()

    def add(self, summary: str, source: Source) -> None:
        words = source.tokenize(summary)
        for n, name in NGRAM_NAMES.items():
            self._count(f"novel_{name}", source.lacks(words, n))
        sentences = list(filter(None, map(tuple, map(source.tokenize, _sentences_of(summary)))))
        self._count("novel_sentences", [not source.contains(sentence) for sentence in sentences])
        self._count("copied_sentences", list(map(source.has_sentence, sentences)))

    def rates(self) -> dict[str, float]:
        """The percentages by name. A rate is left out if there was nothing to count."""
        return {name: 100 * self._hits[name] / n for name, n in self._totals.items() if n}

    def _count(self, name: str, flags: list[bool]) -> None:
        self._hits[name] += sum(flags)
        self._totals[name] += len(flags)


def ngrams(words: Sequence[str], n: int) -> Iterator[tuple[str, ...]]:
    return zip(*(words[start:] for start in range(n)), strict=False)


def words_of(summary: str) -> list[str]:
    """Splits at whitespace, and after each character of a script that is written without spaces."""
    return space_out(summary).split()


def _sentences_of(summary: str) -> list[str]:
    """A summary's lines or, if it has only one, the sentences found in that."""
    lines = [line for line in summary.split("\n") if line.strip()]
    return split_sentences(summary) if len(lines) == 1 else lines


def _pooled_rate(groups: Iterable[Sequence[Hashable]]) -> float:
    repeated = total = 0
    for group in groups:
        repeated += len(group) - len(set(group))
        total += len(group)
    return 100 * repeated / total if total else 0.0


def _percent(flags: Sequence[bool]) -> float:
    return 100 * sum(flags) / max(1, len(flags))
