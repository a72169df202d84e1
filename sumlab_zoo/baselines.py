"""The systems that pick whole sentences without training: lead, random and TextRank."""

import abc
import dataclasses
import random
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar

import numpy as np
import regex

from sumlab.base.example import Example
from sumlab.decoding.summarizer import Summarizer, Summary
from sumlab.systems.system import Baseline
from sumlab.text.rouge_tokens import unicode_tokens
from sumlab.text.sentences import split_sentences
from sumlab.text.words import WORD, tokenize

_PUNCTUATION = regex.compile(r"[\p{P}\p{S}]")

_DAMPING = 0.85


@dataclasses.dataclass(frozen=True, kw_only=True)
class SentencePicker(Baseline, Summarizer):
    """Takes the best sentences until a limit is reached, and writes them in document order."""

    max_candidates: ClassVar[int | None] = None  # Later sentences are not considered.

    sentences: int | None = 3  # The most sentences to take.
    max_words: int | None = None  # The last sentence taken is cut to fit, as DUC cuts summaries.

    def validate(self) -> None:
        self.require_at_least(1, "sentences", "max_words")

    @abc.abstractmethod
    def rank(self, sentences: Sequence[str], example: Example) -> Sequence[int]:
        """Indices into `sentences`, best first. Those left out are never taken."""

    def split(self, example: Example) -> list[str]:
        return split_sentences(example.text)

    def summarizer(self) -> Summarizer:
        return self

    def generate(self, examples: Iterable[Example]) -> Iterator[Summary]:
        return map(self._summarize_one, examples)

    def _summarize_one(self, example: Example) -> Summary:
        sentences = self.split(example)
        if not sentences:
            return Summary(id=example.id, text="", ending="empty_input")
        candidates = sentences[: self.max_candidates]
        best = self.rank(candidates, example)[: self.sentences]
        whole = [sentences[index] for index in best]
        taken = whole if self.max_words is None else list(cut_to_words(whole, self.max_words))
        return Summary(
            id=example.id,
            text="\n".join(sentence for _, sentence in sorted(zip(best, taken, strict=False))),
            ending="stop" if taken == whole else "length_limit",
            source_truncated=len(candidates) < len(sentences),
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Lead(SentencePicker):
    """The first three sentences of the article; lead1, lead5 and so on take other numbers."""

    numbered: ClassVar[str | None] = "sentences"

    # Of several documents, take every first sentence before any second one.
    interleave: bool = False

    def split(self, example: Example) -> list[str]:
        if not self.interleave:
            return super().split(example)
        return [sentence for text in example.documents for sentence in split_sentences(text)]

    def rank(self, sentences: Sequence[str], example: Example) -> Sequence[int]:
        if not self.interleave:
            return range(len(sentences))
        depths = [i for text in example.documents for i, _ in enumerate(split_sentences(text))]
        return sorted(range(len(sentences)), key=depths.__getitem__)


@dataclasses.dataclass(frozen=True, kw_only=True)
class RandomSentences(SentencePicker):
    """Three sentences drawn at random, the same for the same seed and text."""

    seed: int = 0  # Seeds the choice.

    def rank(self, sentences: Sequence[str], example: Example) -> Sequence[int]:
        generator = random.Random(f"{self.seed}\n{example.text}".encode(errors="surrogatepass"))
        # Python keeps the sequence of `random` across versions, but not that of `shuffle`.
        draws = [generator.random() for _ in sentences]
        return sorted(range(len(sentences)), key=draws.__getitem__)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TextRank(SentencePicker):
    """The three sentences most central in a graph of shared words."""

    max_candidates: ClassVar[int] = 4000  # The graph is dense: this is 128 MB a matrix.

    def rank(self, sentences: Sequence[str], example: Example) -> Sequence[int]:
        # Rounded, so that equals tie whatever the order of summation, and the earlier one wins.
        return np.argsort(-sentence_scores(sentences).round(8), kind="stable").tolist()


def cut_to_words(sentences: Iterable[str], budget: int) -> Iterator[str]:
    """The sentences up to `budget` words in all. The last one is cut after a word."""
    for sentence in sentences:
        ends = [word.end() for word in WORD.finditer(sentence)][:budget]
        if not ends:
            return
        yield sentence[: ends[-1]]
        budget -= len(ends)


def plain_words(text: str) -> list[str]:
    """Words with their punctuation deleted, as in PreSumm: "U.S." is one, where ROUGE has two."""
    return unicode_tokens(_PUNCTUATION.sub("", " ".join(tokenize(text))))


def sentence_scores(sentences: Sequence[str]) -> np.ndarray:
    """TextRank for sentences (Mihalcea and Tarau 2004).

    It solves directly for the fixed point of S_i = (1 - d) + d Σ_j S_j w_ji / Σ_k w_jk.
    """
    system_SS = _similarities([plain_words(sentence) for sentence in sentences])
    totals_S = system_SS.sum(axis=0)
    system_SS *= -_DAMPING / np.where(totals_S > 0, totals_S, 1)
    np.fill_diagonal(system_SS, 1)
    return np.linalg.solve(system_SS, np.full(len(sentences), 1 - _DAMPING))


def _similarities(sentences: Sequence[Sequence[str]]) -> np.ndarray:
    """w_ij = |words in both| / (log |S_i| + log |S_j|), with no edge from a sentence to itself."""
    from scipy import sparse

    ids: dict[str, int] = {}
    rows = [{ids.setdefault(word, len(ids)) for word in words} for words in sentences]
    columns = np.array([column for row in rows for column in row], dtype=int)
    starts = np.cumsum([0, *map(len, rows)])
    holds_SV = sparse.csr_array((np.ones(len(columns)), columns, starts), (len(rows), len(ids)))
    weights_SS = (holds_SV @ holds_SV.T).toarray()
    logs_S = np.log([max(len(words), 1) for words in sentences])
    # The paper's divisor is 0 between sentences of one word; they get the next smallest one.
    weights_SS /= np.maximum(logs_S[:, None] + logs_S, np.log(2))
    np.fill_diagonal(weights_SS, 0)
    return weights_SS
