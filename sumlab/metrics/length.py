"""ROUGE corrected for length: divided by that of random sentences of the same length.

The idea is from Sun et al. (2019). A score of 100 is no better than chance.
"""

import dataclasses
import itertools
import random
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

import numpy as np

from sumlab.base.errors import InputError
from sumlab.base.example import Example, digest_document
from sumlab.metrics import reading, rouge
from sumlab.metrics.metric import Metric
from sumlab.metrics.outputs import words_of
from sumlab.text.sentences import split_sentences


@dataclasses.dataclass(frozen=True, kw_only=True)
class CorrectedRouge(Metric):
    """A system's mean F1 over the mean F1 of its random summaries, × 100."""

    needs_references: ClassVar[bool] = True
    needs_documents: ClassVar[bool] = True
    ceilings: ClassVar[Mapping[str, int]] = {"draws": 1000}

    of: Literal["rouge1", "rouge2", "rougeL", "rougeLsum"] = "rouge1"  # The score to correct.
    draws: int = 10  # Random summaries for each example.

    def validate(self) -> None:
        self.require_at_least(1, "draws")

    def signature(self) -> Mapping[str, Any]:
        return {**super().signature(), "rouge": "python", "agg": "ratio-of-means"}

    def measure(self, summaries: Sequence[str], examples: Sequence[Example]) -> list[float]:
        def score(texts: Sequence[str]) -> np.ndarray:
            references = [example.references for example in examples]
            return rouge.per_example(texts, references, rouge.RougeConfig())[self.of]

        drawn = map(self._draw, summaries, examples)
        with reading.silenced():  # ROUGE itself has said what there is to say.
            own_B = score(summaries)
            chance_B = np.mean([score(texts) for texts in zip(*drawn, strict=True)], axis=0)
        if not own_B.any():
            return own_B.tolist()
        if not chance_B.any():
            raise InputError(
                f"Random sentences of the sources have a {self.of} of 0, so there is nothing to "
                "divide by. Score more examples, or leave out corrected_rouge."
            )
        # One example's own ratio is often undefined. Each gets the ratio of the means plus its own
        # pull on that ratio, so that their mean is the ratio and their spread is its uncertainty.
        ratio = own_B.mean() / chance_B.mean()
        return (100 * (ratio + (own_B - ratio * chance_B) / chance_B.mean())).tolist()

    def _draw(self, summary: str, example: Example) -> list[str]:
        """Shuffled sentences, cut to the summary's words. Every system gets the same shuffles."""
        sentences = [_words(s) for text in example.documents for s in split_sentences(text)]
        shuffle = random.Random(digest_document(example.text)).shuffle
        # Against empty random summaries, writing nothing would cost nothing.
        length = len(_words(summary)) or len(_words(example.references[0]))
        texts = []
        for _ in range(self.draws):
            shuffle(sentences)
            starts = itertools.accumulate(map(len, sentences), initial=0)
            placed = zip(sentences, starts, strict=False)
            texts.append("\n".join(" ".join(s[: length - n]) for s, n in placed if n < length))
        return texts


def _words(text: str) -> list[str]:
    """Punctuation is no word, so that tokenized text is no longer than raw."""
    return [word for word in words_of(text) if word.isalnum() or any(map(str.isalnum, word))]
