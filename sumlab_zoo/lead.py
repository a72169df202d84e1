"""The lead baseline: an article's first sentences."""

import dataclasses
from collections.abc import Iterable, Iterator

from sumlab.data.example import Example
from sumlab.summarizer import Summarizer, Summary
from sumlab.systems import Baseline
from sumlab.text.sentences import split_sentences


@dataclasses.dataclass(frozen=True, kw_only=True)
class Lead(Baseline, Summarizer):
    """The first three sentences of the article."""

    sentences: int = 3

    def validate(self) -> None:
        self.require_at_least(1, "sentences")

    def summarizer(self) -> Summarizer:
        return self

    def generate(self, examples: Iterable[Example]) -> Iterator[Summary]:
        for example in examples:
            lead = split_sentences(example.text)[: self.sentences]
            yield Summary(
                id=example.id, text="\n".join(lead), ending="stop" if lead else "empty_input"
            )
