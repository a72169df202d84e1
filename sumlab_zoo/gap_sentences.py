"""PEGASUS's pretraining target as a summary, to measure how close it is to a real one."""

import dataclasses
from collections.abc import Iterable, Iterator

from pegasus_gsg.gaps import GapConfig, make_gaps
from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.decoding.summarizer import Summarizer, Summary
from sumlab.systems.system import Baseline


@dataclasses.dataclass(frozen=True, kw_only=True)
class GapSentences(Baseline, Summarizer):
    """The sentences that PEGASUS's pretraining would mask, by the settings under `gaps`."""

    gaps: GapConfig = dataclasses.field(default_factory=GapConfig)
    seed: int = 0  # Seeds a strategy that draws at random.

    def validate(self) -> None:
        self.require_at_least(0, "seed")
        if self.gaps.strategy == "none":
            raise InputError("gaps.strategy=none selects no sentence. Choose another strategy.")

    def summarizer(self) -> Summarizer:
        return self

    def generate(self, examples: Iterable[Example]) -> Iterator[Summary]:
        for example in examples:
            gaps = make_gaps(example.text, self.gaps, seed=self.seed)
            text = "\n".join(gaps.sentences[index] for index in gaps.selected)
            yield Summary(id=example.id, text=text, ending="stop" if text else "empty_input")
