"""What the baselines that pick whole sentences share."""

import abc
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar

import regex

from sumlab.data.example import Example
from sumlab.summarizer import Summarizer, Summary
from sumlab.systems import Baseline
from sumlab.text.rouge_tokens import unicode_tokens
from sumlab.text.sentences import split_sentences
from sumlab.text.words import WORD, tokenize

_PUNCTUATION = regex.compile(r"[\p{P}\p{S}]")


@dataclasses.dataclass(frozen=True, kw_only=True)
class SentencePicker(Baseline, Summarizer):
    """Takes the best sentences until a limit is reached, and writes them in document order."""

    max_candidates: ClassVar[int | None] = None  # Later sentences are not considered.

    sentences: int | None = 3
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


def cut_to_words(sentences: Iterable[str], budget: int) -> Iterator[str]:
    for sentence in sentences:
        ends = [word.end() for word in WORD.finditer(sentence)][:budget]
        if not ends:
            return
        yield sentence[: ends[-1]]
        budget -= len(ends)


def plain_words(text: str) -> list[str]:
    """Words with their punctuation deleted, as in PreSumm: "U.S." is one, where ROUGE has two."""
    return unicode_tokens(_PUNCTUATION.sub("", " ".join(tokenize(text))))
