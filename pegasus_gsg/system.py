"""PEGASUS as a system: the Transformer and the objective that it trains on."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from pegasus_gsg.config import BASE, TransformerConfig
from pegasus_gsg.cost import estimate
from pegasus_gsg.gap_config import GapConfig
from pegasus_gsg.presets import PRESETS
from sumlab.systems import Cost, Trainable
from sumlab.text.tokenizer import Subwords, Tokenizer

if TYPE_CHECKING:
    from sumlab.training.task import Task


@dataclasses.dataclass(frozen=True, kw_only=True)
class PegasusSystem(Trainable):
    """A Transformer, with gap-sentence pretraining (Zhang et al. 2020)."""

    vocab_kinds: ClassVar[tuple[str, ...]] = ("unigram", "bpe")
    may_change: ClassVar[tuple[str, ...]] = (
        *("dropout", "attention_dropout", "activation_dropout"),
        "source_prefix",
    )

    model: TransformerConfig = BASE
    gaps: GapConfig | None = None  # With it, targets are gap sentences; without it, references.
    label_smoothing: float = 0.0
    # Training's counterpart of `search.keep_source_end`: a source that is cut still ends in EOS.
    keep_source_end: bool = False

    @property
    def presets(self) -> Mapping[str, Mapping[str, Any]]:  # type: ignore[override]
        """They are for fine-tuning, so one given to every stage passes over pretraining."""
        return {} if self.gaps else PRESETS

    def validate(self) -> None:
        self.require(0 <= self.label_smoothing < 1, "label_smoothing", "be at least 0 and below 1")

    def check_limits(self) -> None:
        self.model.check_length("training.source_length", self.training.source_length)
        self.model.check_length("training.target_length", self.training.target_length)
        self.model.check_length("search.source_length", self.search.source_length)
        self.model.check_length("search.max_length", self.search.max_length)

    def cost(self, vocab_size: int, source_length: int, target_length: int) -> Cost:
        return estimate(self, vocab_size, source_length, target_length)

    def task(self, tokenizer: Tokenizer) -> "Task":
        from pegasus_gsg.task import PegasusTask

        assert isinstance(tokenizer, Subwords)
        return PegasusTask(self, tokenizer)
