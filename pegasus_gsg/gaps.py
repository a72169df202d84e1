"""Gap-sentence generation: the sentences that best sum up a text become its target.

Zhang et al. 2020, section 3.1. Sentences are scored by plain ROUGE-1, as the paper describes;
the released code also drops stop words.
"""

import dataclasses
import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Literal

from sumlab.config import Config
from sumlab.text.sentences import split_sentences
from sumlab.text.words import word_character

MASK = "<mask_1>"

# Chinese and Japanese put no spaces between words, so each of their characters counts as one.
_UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af]")


@dataclasses.dataclass(frozen=True, kw_only=True)
class GapConfig(Config):
    strategy: Literal["ind_orig"] = "ind_orig"
    ratio: float = 0.3  # Share of a document's sentences that become the target.
    # Keep only the first sentences, up to this many words but at least two. Gaps are chosen
    # before truncation, so without this a long document's mostly lie beyond the source limit.
    max_words: int | None = None

    def validate(self) -> None:
        self.require(0 < self.ratio < 1, "ratio", "lie strictly between 0 and 1")
        self.require_at_least(1, "max_words")


@dataclasses.dataclass(frozen=True)
class Gaps:
    """A text's sentences, and the indices of those that the model has to generate."""

    sentences: tuple[str, ...]
    selected: tuple[int, ...]

    @property
    def input(self) -> str:
        """The text with one mask in place of each selected sentence."""
        selected = set(self.selected)
        return " ".join(
            MASK if index in selected else sentence for index, sentence in enumerate(self.sentences)
        )

    @property
    def target(self) -> str:
        """The selected sentences in document order."""
        return " ".join(self.sentences[index] for index in self.selected)


def make_gaps(text: str, config: GapConfig) -> Gaps:
    """Splits `text` into sentences and selects its gaps."""
    sentences = tuple(split_sentences(text))
    if config.max_words is not None:
        totals = itertools.accumulate(len(sentence.split()) for sentence in sentences)
        sentences = sentences[: max(2, sum(total <= config.max_words for total in totals))]
    return Gaps(sentences, select_gaps(sentences, config))


def select_gaps(sentences: Sequence[str], config: GapConfig) -> tuple[int, ...]:
    """The ascending indices of max(1, floor(n * ratio)) of n sentences; none if n is 0."""
    if not sentences:
        return ()
    # The ratio as it was written: in floating point, 100 * 0.29 falls short of 29.
    count = max(1, math.floor(len(sentences) * Fraction(str(config.ratio))))
    return tuple(sorted(_STRATEGIES[config.strategy](sentences, count)))


def independent_scores(sentences: Sequence[str]) -> list[Fraction]:
    """Each sentence's ROUGE1-F1 against all of the others, exact so that ties stay ties."""
    bags = [Counter(_words(sentence)) for sentence in sentences]
    document: Counter[str] = Counter()
    for bag in bags:
        document.update(bag)
    # F1 = 2 * overlap / (length of the sentence + length of the rest).
    length = max(document.total(), 1)
    return [
        Fraction(2 * sum(min(own, document[word] - own) for word, own in bag.items()), length)
        for bag in bags
    ]


def _words(sentence: str) -> list[str]:
    """rouge-score's unstemmed tokens for ASCII text, and their like in every other script."""
    text = _UNSPACED.sub(r" \g<0> ", sentence.lower().replace("_", " "))
    return re.findall(f"{word_character()}+", text)


def _ind_orig(sentences: Sequence[str], count: int) -> list[int]:
    scores = independent_scores(sentences)
    # The sort is stable, so a tie goes to the later sentence.
    return sorted(range(len(sentences)), key=scores.__getitem__)[-count:]


_STRATEGIES: dict[str, Callable[[Sequence[str], int], list[int]]] = {"ind_orig": _ind_orig}
