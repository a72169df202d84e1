"""MatchSum's settings."""

import dataclasses
import math
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from sumlab.base.config import UNKEYED, Config
from sumlab.base.errors import InputError
from sumlab.runs.train import Train
from sumlab.systems.system import Cost, SelectionConfig
from sumlab.text.tokenizer import Tokenizer
from sumlab_zoo.encoder.config import EncoderSize
from sumlab_zoo.extractive.config import SentenceSystem, SentenceTrain

if TYPE_CHECKING:
    from sumlab.training.task import Task

_MOST_CANDIDATES = 10_000


@dataclasses.dataclass(frozen=True, kw_only=True)
class CandidateConfig(Config):
    """Every subset of `fewest` to `most` of the `keep` best sentences is a candidate."""

    keep: int = 5  # The extractor's best sentences, from which candidates are made.
    fewest: int = 2  # The fewest sentences in a candidate.
    most: int = 3  # The most sentences in a candidate.

    def validate(self) -> None:
        self.require_at_least(1, "fewest")
        self.require(self.fewest <= self.most, "fewest", f"be at most `most` ({self.most})")
        self.require(self.most <= self.keep, "most", f"be at most `keep` ({self.keep})")
        if self.keep > _MOST_CANDIDATES or self.count > _MOST_CANDIDATES:
            raise InputError(
                f"These settings give over {_MOST_CANDIDATES:,} candidates for each document. "
                "Lower candidates.keep."
            )

    @property
    def count(self) -> int:
        """For a document with enough sentences."""
        return sum(math.comb(self.keep, size) for size in range(self.fewest, self.most + 1))


@dataclasses.dataclass(frozen=True, kw_only=True)
class MatcherConfig(Config):
    # Leave the encoder as it is, and learn how to pool its cached sentence vectors instead.
    frozen: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class MatchSumSystem(SentenceSystem):
    """Of an extractor's candidate summaries, the one most like the document (Zhong et al. 2020)."""

    parts: ClassVar[tuple[str, ...]] = ("encoder", "extractor")

    model: MatcherConfig = dataclasses.field(default_factory=MatcherConfig)
    search: SelectionConfig = dataclasses.field(default_factory=SelectionConfig, metadata=UNKEYED)  # type: ignore[assignment]
    candidates: CandidateConfig = dataclasses.field(default_factory=CandidateConfig)
    gold_margin: float = 0.0  # γ1: by which the reference should beat every candidate.
    rank_margin: float = 0.01  # γ2: by which a candidate should beat the next in ROUGE.

    def validate(self) -> None:
        super().validate()
        self.require_at_least(0, "gold_margin", "rank_margin")

    @property
    def tuned_parts(self) -> tuple[str, ...]:
        return () if self.model.frozen else ("encoder",)

    def cost_over(self, encoder: EncoderSize, source_length: int, target_length: int) -> Cost:
        dim, texts = encoder.dim, self.candidates.count + 1
        if self.model.frozen:
            vectors = (2 * self.max_sentences + self.candidates.count * self.candidates.keep) * dim
            return Cost(dim * dim + dim + 4, 2 * ((texts + 1) * dim * dim + 2 * vectors), vectors)
        document, text = encoder.cost(source_length), encoder.cost(target_length)
        kept = document.activations + texts * text.activations
        kept /= encoder.shape.layers if self.training.rematerialize else 1
        return Cost(document.parameters, document.flops + texts * text.flops, kept)

    def task(self, tokenizer: Tokenizer, **parts: Path) -> "Task":
        from sumlab_zoo.matchsum.task import BertTask, PoolingTask

        return (PoolingTask if self.model.frozen else BertTask)(self, **parts)


@dataclasses.dataclass(frozen=True, kw_only=True)
class MatchSumTrain(SentenceTrain):
    extractor: Train | None = None  # A BertExt. With `init`, that model's by default.
