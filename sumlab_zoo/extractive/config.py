"""The settings that the sentence extractors share, and the stage that trains one."""

import abc
import dataclasses
from collections.abc import Mapping
from typing import ClassVar

from sumlab.base.errors import InputError
from sumlab.systems.system import Cost, Trainable
from sumlab_zoo.encoder.config import EncoderSize
from sumlab_zoo.encoder.stage import EncoderTrain


@dataclasses.dataclass(frozen=True, kw_only=True)
class SentenceSystem(Trainable):
    """Reads the sentences that start within `training.source_length` tokens."""

    ceilings: ClassVar[Mapping[str, int]] = {"max_sentences": 2**16}
    parts: ClassVar[tuple[str, ...]] = ("encoder",)

    max_sentences: int = 64  # The most sentences that are read.

    def validate(self) -> None:
        self.require_at_least(1, "max_sentences")

    @abc.abstractmethod
    def cost_over(self, encoder: EncoderSize, source_length: int, target_length: int) -> Cost:
        """The cost of everything that is trained, which leaves out a frozen encoder."""

    def check_limits(self) -> None:
        if self.training.schedule:
            raise InputError(
                "Sentences are labelled for one length limit, so training.schedule must be empty."
            )
        if min(self.training.source_length, self.training.target_length) < 3:
            raise InputError(
                "The encoder's two special tokens count as tokens, so training.source_length and "
                "training.target_length must be at least 3."
            )


@dataclasses.dataclass(frozen=True, kw_only=True)
class SentenceTrain(EncoderTrain):
    config: SentenceSystem

    def cost(self, vocab_size: int, source_length: int, target_length: int) -> Cost | None:
        size = self.encoder and self.encoder.size()
        return self.config.cost_over(size, source_length, target_length) if size else None

    def frozen_cost(self) -> Cost | None:
        """Sentences are read one by one, so attention costs next to nothing."""
        size = self.encoder and self.encoder.size()
        if not size or self.config.tuned_parts:
            return None
        token = size.cost(1)
        return token._replace(flops=token.flops * self.config.training.source_length)
